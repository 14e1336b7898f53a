"""The paper's Table 15: whether the spans with the largest sufficiency changes are named entities."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from tvtropes_baselines.analysis.erasure import ErasureCase
from tvtropes_baselines.data.document import compute_overlap_mask, find_words
from tvtropes_baselines.modeling.scorer import FloatArray
from tvtropes_books import Span, UserError

NER_MODEL = "dslim/bert-base-NER"
TOP_K_VALUES = (1000, 100)

EntityRecognizer = Callable[[set[str]], dict[str, list[Span]]]
"""A function that maps each of a set of texts to the spans of its named entities."""


def load_entity_recognizer(name: str, exact: bool = False) -> EntityRecognizer:
    """Load the token classification model with the hub id or directory `name`, in float32 if `exact`.

    Raises:
        UserError: The model cannot be loaded, or is not a named-entity model.
    """
    import transformers

    from tvtropes_baselines.modeling import devices, encoders

    device = devices.get_best_device()
    dtype = devices.get_fast_dtype(device, not exact)
    model = encoders.load_encoder(name, transformers.AutoModelForTokenClassification, dtype)
    if "O" not in (model.config.id2label or {}).values():
        raise UserError(f'{name}: not a named-entity model (it has no label "O")')
    tokenizer: Any = encoders.load_tokenizer(name)
    tokenizer.model_max_length = encoders.get_max_positions(model)
    pipeline: Any = transformers.pipeline("token-classification", model, tokenizer=tokenizer, device=device)
    stride = tokenizer.model_max_length // 8  # the overlap between the windows of a long sentence

    def find_entities(texts: set[str]) -> dict[str, list[Span]]:
        ordered = sorted(texts, key=lambda text: (len(text), text))  # to minimize padding
        rows = pipeline(
            (text for text in ordered), batch_size=16, aggregation_strategy="first", stride=stride
        )
        spans = ([Span(entity["start"], entity["end"]) for entity in row] for row in rows)
        progress = tqdm(ordered, "Finding entities", unit=" sentences", delay=2, disable=None)
        return dict(zip(progress, spans, strict=True))

    return find_entities


def compute_entity_table(
    cases: Sequence[ErasureCase], changes: FloatArray, find_entities: EntityRecognizer
) -> list[dict[str, Any]]:
    """Return the fractions of spans that contain an entity and that are one, among the largest changes.

    Args:
        cases: The sentences and their spoiler spans.
        changes: For each case, the probability of the span alone minus that of the sentence.
        find_entities: Is applied to complete sentences, because it needs the context of a span.

    Returns:
        A row for each of `TOP_K_VALUES` and each sign. Its fractions are None if no change has that sign.
    """
    order = np.argsort(-changes, kind="stable")
    indices = {"positive": order[changes[order] > 0], "negative": order[changes[order] < 0][::-1]}
    ranked = {sign: [cases[index] for index in indices[sign][: max(TOP_K_VALUES)]] for sign in indices}
    entities = find_entities({case.text for sign in ranked for case in ranked[sign]})
    rows = []
    for top, sign in product(TOP_K_VALUES, ranked):
        flags = [classify_entity_overlap(c.text, c.span, entities[c.text]) for c in ranked[sign][:top]]
        contains_entity, is_entity = np.mean(flags, axis=0).round(4).tolist() if flags else (None, None)
        fractions = {"contains_entity": contains_entity, "is_entity": is_entity}
        rows.append({"change": sign, "top": top, "sentences": len(flags), **fractions})
    return rows


def classify_entity_overlap(text: str, span: Span, entities: Sequence[Span]) -> tuple[bool, bool]:
    """Return whether any word of `span` overlaps one of `entities`, and whether all overlap the same one."""
    words = [(span.start + start, span.start + end) for start, end in find_words(text[span.start : span.end])]
    masks = [compute_overlap_mask(words, [entity]) for entity in entities]
    return any(map(any, masks)), any(map(all, masks))
