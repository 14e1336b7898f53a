"""Domain adaptation with background text: a user's unlabelled reviews, treated as negative examples."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from more_itertools import unique_everseen

from tvtropes_baselines.data import sampling
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.modeling.calibration import Calibration, PlattScaler, find_best_threshold
from tvtropes_baselines.modeling.scorer import FloatArray
from tvtropes_baselines.prediction.readers import read_input_batches
from tvtropes_books import UserError
from tvtropes_books.text.spans import clip_spans

SPOILER_FRACTION = 0.03
"""The assumed fraction of background sentences that are spoilers: that of the Goodreads corpus."""
MIN_SENTENCE_COUNT = 500


def read_background(path: Path) -> DocumentStore:
    """Read `path` as `predict` does, and return each distinct sentence as a document labelled False.

    Sentences that overlap an inline spoiler mark are excluded.

    Raises:
        UserError: Fewer than `MIN_SENTENCE_COUNT` sentences remain.
    """
    sentences = unique_everseen(_read_unmarked_sentences(path), lambda text: sampling.hash_text([text]))
    documents = DocumentStore(Document([text], labels=[False], spans=[()]) for text in sentences)
    if len(documents) < MIN_SENTENCE_COUNT:
        raise UserError(
            f"{path}: has {len(documents):,} distinct sentences without spoiler marks. --background requires "
            f"at least {MIN_SENTENCE_COUNT}, and several thousand are better."
        )
    return documents


def _read_unmarked_sentences(path: Path) -> Iterator[str]:
    for record in chain.from_iterable(read_input_batches(path)):
        document = Document.from_text(record.text)
        for start, end, text, _ in document.segments:
            if text and not clip_spans(document.marked_spans, start, end):
                yield text


def split_background(background: DocumentStore, limit: int | None) -> tuple[DocumentStore, DocumentStore]:
    """Sample `limit` sentences (`MIN_SENTENCE_COUNT` at least), split 4:1 into training and calibration."""
    background = sampling.sample_documents(background, limit and max(limit, MIN_SENTENCE_COUNT))
    calibration_mask = np.arange(len(background)) % 5 == 0
    return background.take(~calibration_mask), background.take(calibration_mask)


def recalibrate_on_background(calibration: Calibration, logits: FloatArray) -> Calibration:
    """Shift the intercepts of `calibration` until the mean probability of `logits` is `SPOILER_FRACTION`.

    Training on background text as negatives lowers all logits in that domain, including those of spoilers.
    The sentence threshold is chosen again. The precision-recall curve is dropped, because it was measured
    on the labelled corpus.

    Args:
        calibration: The calibration fitted on the labelled validation split.
        logits: The model's sentence logits on held-out background text.
    """
    from scipy.optimize import brentq  # slow to import

    def shift_scaler(scaler: PlattScaler, shift: float) -> PlattScaler:
        return replace(scaler, intercept=scaler.intercept + shift)

    def compute_probabilities(shift: float) -> FloatArray:
        return shift_scaler(calibration.sentences, shift).to_probabilities(logits)

    shift = brentq(lambda shift: compute_probabilities(shift).mean() - SPOILER_FRACTION, -1000, 1000)
    threshold = find_best_threshold(compute_probabilities(shift), both_classes=True)
    sentence_scaler = replace(shift_scaler(calibration.sentences, shift), threshold=threshold)
    return Calibration(sentence_scaler, calibration.words and shift_scaler(calibration.words, shift))
