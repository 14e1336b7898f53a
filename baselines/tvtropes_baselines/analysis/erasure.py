"""The paper's Figures 7 and 8: comprehensiveness and sufficiency of the gold spoiler spans.

Comprehensiveness is the change in a sentence's probability when its span is deleted. Sufficiency is the
change when the sentence is replaced by the span. A random span with as many words is the control.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tvtropes_baselines.data.document import Document, compute_overlap_mask, find_words
from tvtropes_baselines.evaluation import metrics
from tvtropes_baselines.modeling.calibration import PlattScaler
from tvtropes_baselines.modeling.scorer import FloatArray
from tvtropes_baselines.modeling.tokenization import split_into_chunks
from tvtropes_baselines.prediction.predictor import Predictor
from tvtropes_baselines.prediction.results import Prediction
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_books import Span
from tvtropes_books.text.normalization import normalize_whitespace

MAX_SPAN_FRACTION = 0.9  # a span is partial if it covers less than this fraction of its sentence
MIN_RETAINED_FRACTION = 0.9  # of the original probability, for the "mostly_kept" statistics
_BIN_EDGES = np.linspace(-1, 1, 41).round(2)


class ErasureCase(NamedTuple):
    """A sentence with exactly one partial spoiler span.

    Attributes:
        context: The sentences that are in the same model input, including this one.
        position: The index of the sentence in `context`.
        span: The gold span.
        control: The random span.
        probability: The predicted probability of the unmodified sentence.
    """

    context: Document
    position: int
    span: Span
    control: Span
    probability: float

    @property
    def text(self) -> str:
        """The unmodified sentence."""
        return self.context.sentences[self.position]

    def iter_variants(self) -> Iterator[Document]:
        """Yield `context` with the span deleted, with only the span kept, and likewise for the control."""
        for start, end in (self.span, self.control):
            for text in (self.text[:start] + self.text[end:], self.text[start:end]):
                sentences = list(self.context.sentences)
                sentences[self.position] = normalize_whitespace(text)
                yield replace(self.context, sentences=sentences)


def find_erasure_cases(
    document: Document, predictions: Sequence[Prediction], settings: ModelSettings
) -> Iterator[ErasureCase]:
    """Yield the cases of `document`, each with the context that a model with `settings` takes as input."""
    count = len(document.spans)
    # Each member of a blend chunks the sentences differently, so a blend gets the complete document.
    is_blend = settings.kind == "blend"
    for chunk in (
        [range(count)] if is_blend else split_into_chunks(count, settings.context, settings.chunking)
    ):
        for position, index in enumerate(chunk):
            text, spans = document.sentences[index], document.spans[index]
            if len(spans) != 1 or (span := spans[0]).end - span.start >= MAX_SPAN_FRACTION * len(text):
                continue
            if control := sample_control_span(text, span):
                context = document.select_sentences(chunk)
                yield ErasureCase(context, position, span, control, predictions[index].probability)


def sample_control_span(text: str, span: Span) -> Span | None:
    """Return a random span of `text` with as many words as `span` and a different start. They may overlap.

    Return None if `span` covers no word or all words.
    """
    words = find_words(text)
    mask = compute_overlap_mask(words, [span])
    if not 0 < (word_count := sum(mask)) < len(words):
        return None
    # Seeded by the text, so that a sentence has the same control in every sample and for every model.
    first = Random(text).choice([i for i in range(len(words) - word_count + 1) if i != mask.index(True)])
    return Span(words[first][0], words[first + word_count - 1][1])


def score_erasures(predictor: Predictor, cases: Sequence[ErasureCase]) -> FloatArray:
    """Return the probabilities of the gold and the control spans, with shape [2, 3, case].

    The second axis is the unmodified sentence, the sentence without the span, and the span alone.
    """
    outputs = predictor.predict_documents(variant for case in cases for variant in case.iter_variants())
    rows = [
        [case.probability, *(predictions[case.position].probability for predictions in islice(outputs, 4))]
        for case in tqdm(cases, "Erasing spans", unit=" sentences", delay=2, disable=None)
    ]
    return np.array(rows).T.take([[0, 1, 2], [0, 3, 4]], axis=0)


def summarize_erasures(
    cases: Sequence[ErasureCase], scores: FloatArray, scaler: PlattScaler
) -> dict[str, Any]:
    """Return the report's `erasure` section, from the `scores` of `score_erasures` and the run's `scaler`."""
    work_names, works = np.unique([case.context.work for case in cases], return_inverse=True)
    # The fraction of each control span that is inside the gold span.
    overlaps = [len(set(range(*c.span)) & set(range(*c.control))) / len(range(*c.control)) for c in cases]
    return {
        "sentences": len(cases),
        "works": len(work_names),
        "control_overlap": round(float(np.mean(overlaps)), 4),
        "spoiler": _compute_statistics(scores[0], scaler, works),
        "control": _compute_statistics(scores[1], scaler, works),
        "bin_edges": _BIN_EDGES.tolist(),
    }


def _compute_statistics(
    scores: FloatArray, scaler: PlattScaler, works: metrics.WorkIndices
) -> dict[str, Any]:
    """Return means, bootstrap intervals over `works`, and histograms, for `scores` of shape [3, case]."""
    original, without_span, span_only = scores
    # The paper uses uncalibrated probabilities. Calibration preserves their order, but not their ratios.
    with np.errstate(divide="ignore"):
        logits = (np.log(scores) - np.log1p(-scores) - scaler.intercept) / scaler.slope
    raw_original, _, raw_span_only = PlattScaler(1, 0).to_probabilities(logits)
    columns = {
        "lower_without_span": without_span < original,
        "higher_with_span_alone": span_only > original,
        "mostly_kept_with_span_alone": span_only >= MIN_RETAINED_FRACTION * original,
        "mostly_kept_uncalibrated": raw_span_only >= MIN_RETAINED_FRACTION * raw_original,
        "mean_change_without_span": without_span - original,
        "mean_change_with_span_alone": span_only - original,
    }
    totals, sizes = {name: np.bincount(works, values) for name, values in columns.items()}, np.bincount(works)

    def compute_means(work_weights: FloatArray) -> dict[str, float]:
        return {name: float(total @ work_weights / (sizes @ work_weights)) for name, total in totals.items()}

    means, intervals = metrics.summarize_bootstrap(metrics.bootstrap_scores([compute_means], len(sizes)), 4)
    return {
        **means,
        "intervals": intervals,
        "changes_without_span": np.histogram(without_span - original, _BIN_EDGES)[0].tolist(),
        "changes_with_span_alone": np.histogram(span_only - original, _BIN_EDGES)[0].tolist(),
    }
