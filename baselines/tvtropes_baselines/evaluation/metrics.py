"""Metrics, with 95% intervals from a bootstrap over works, because one work's sentences are correlated."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvtropes_baselines.modeling.calibration import Mask
from tvtropes_baselines.modeling.scorer import FloatArray

RESAMPLE_COUNT = 1000
MIN_WORK_COUNT = 10  # fewer works give no reliable interval
WORD_STATISTIC_COUNT = 9  # the length of the result of `count_word_overlaps`
WorkIndices = NDArray[np.intp]
WeightedMetric = Callable[[FloatArray], dict[str, float]]
"""Maps the weight of each work in a resample to metric values by name."""
Summary = tuple[dict[str, float], dict[str, list[float]]]
"""Observed metric values, and their 95% intervals."""


def make_sentence_metric(
    probabilities: FloatArray, labels: Mask, predicted: Mask, works: WorkIndices
) -> WeightedMetric:
    """Return the sentence-level metrics as a function of work weights.

    The arguments have one element for each sentence. Sorting happens once, so a resample takes linear time.
    """
    _, ranks = np.unique(-probabilities, return_inverse=True)
    rank_count = int(ranks.max()) + 1
    positive_ranks, positive_works = ranks[labels], works[labels]
    negative_ranks, negative_works = ranks[~labels], works[~labels]
    columns = (labels & predicted, predicted, labels, labels == predicted, (probabilities - labels) ** 2)
    totals, sizes = _sum_by_work(works, *columns), np.bincount(works)
    concordant, pairs = _count_pairs_within_works(ranks, labels, works)

    def compute_values(weights: FloatArray) -> dict[str, float]:
        positives = np.bincount(positive_ranks, weights[positive_works], rank_count)
        negatives = np.bincount(negative_ranks, weights[negative_works], rank_count)
        tp, fp = positives.cumsum(), negatives.cumsum()  # true and false positives at each threshold
        hit_count, predicted_count, positive_count, correct_count, squared_error = totals @ weights
        return {
            "roc_auc": (negatives @ (tp - positives / 2)) / (tp[-1] * fp[-1]),
            **({"within_work_roc_auc": (concordant @ weights) / (pairs @ weights)} if pairs.any() else {}),
            "pr_auc": positives @ (tp / np.maximum(tp + fp, 1)) / tp[-1],
            "accuracy": correct_count / (sizes @ weights),
            **_compute_f1(
                "", _divide_or_zero(hit_count, predicted_count), _divide_or_zero(hit_count, positive_count)
            ),
            "brier": squared_error / (sizes @ weights),
        }

    return compute_values


def _count_pairs_within_works(ranks: WorkIndices, labels: Mask, works: WorkIndices) -> tuple[Any, Any]:
    """Count each work's concordant (spoiler, non-spoiler) pairs, and all its pairs. A tie counts half."""
    rank_count = int(ranks.max()) + 1
    keys, groups = np.unique(works * rank_count + ranks, return_inverse=True)
    group_works = keys // rank_count
    positives, negatives = np.bincount(groups, labels), np.bincount(groups, ~labels)
    totals = np.bincount(group_works, positives)
    positives_above = positives.cumsum() - (totals.cumsum() - totals)[group_works] - positives / 2
    return np.bincount(group_works, negatives * positives_above), totals * np.bincount(group_works, negatives)


def make_word_metric(counts: FloatArray, works: WorkIndices) -> WeightedMetric:
    """Return the word and span metrics as a function of work weights.

    `counts` has a row from `count_word_overlaps` for each sentence. `span_precision` is the mean fraction of
    a predicted span's words that are tagged, and `span_recall` the mean fraction of a tagged span's words
    that are predicted. `span_exact_f1` requires both boundaries to match. `spans_hidden_whole` is the
    fraction of tagged spans whose words are all predicted.
    """
    totals = _sum_by_work(works, *counts.T)

    def compute_values(weights: FloatArray) -> dict[str, float]:
        hits, predicted, gold, predicted_spans, gold_spans, exact, covered, *overlaps = totals @ weights
        return {
            **_compute_f1("word_", _divide_or_zero(hits, predicted), _divide_or_zero(hits, gold)),
            **_compute_f1("span_", *map(_divide_or_zero, overlaps, (predicted_spans, gold_spans))),
            "span_exact_f1": _divide_or_zero(2 * exact, predicted_spans + gold_spans),
            "spans_hidden_whole": _divide_or_zero(covered, gold_spans),
        }

    return compute_values


def bootstrap_scores(metrics: Sequence[WeightedMetric], work_count: int) -> dict[str, FloatArray]:
    """Return each metric's observed value, followed by its value on each resample.

    The resamples depend only on `work_count`, so the results of two models on one split are paired.
    """
    rng = np.random.default_rng(0)
    resample_count = RESAMPLE_COUNT if work_count >= MIN_WORK_COUNT else 0
    samples = chain(
        [np.arange(work_count)], (rng.integers(work_count, size=work_count) for _ in range(resample_count))
    )
    weights = (np.bincount(sample, minlength=work_count).astype(float) for sample in samples)
    with np.errstate(invalid="ignore"):  # the AUC of a resample with only one class is NaN
        rows = [{name: value for metric in metrics for name, value in metric(w).items()} for w in weights]
    return {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}


def summarize_bootstrap(resampled: Mapping[str, FloatArray], digits: int = 5) -> Summary:
    """Reduce the result of `bootstrap_scores` to observed values and, if it has resamples, 95% intervals."""
    return {name: round(float(values[0]), digits) for name, values in resampled.items()}, {
        name: np.nanpercentile(values[1:], [2.5, 97.5]).round(digits).tolist()
        for name, values in resampled.items()
        if not np.isnan(values[1:]).all()
    }


def summarize_difference(resampled: Mapping[str, FloatArray], baseline: Mapping[str, FloatArray]) -> Summary:
    """Summarize the paired differences `resampled - baseline` of the metrics that both have."""
    return summarize_bootstrap(
        {name: resampled[name] - baseline[name] for name in resampled if name in baseline}
    )


def count_word_overlaps(predicted: Mask, gold: Mask) -> tuple[float, ...]:
    """Return one sentence's sufficient statistics for `make_word_metric`, from two masks over its words."""
    predicted_spans, gold_spans = _find_spans(predicted), _find_spans(gold)
    return (
        (predicted & gold).sum(),
        predicted.sum(),
        gold.sum(),
        len(predicted_spans),
        len(gold_spans),
        len(set(predicted_spans) & set(gold_spans)),
        sum(bool(predicted[start:end].all()) for start, end in gold_spans),
        sum(gold[start:end].mean() for start, end in predicted_spans),
        sum(predicted[start:end].mean() for start, end in gold_spans),
    )


def _find_spans(mask: Mask) -> list[tuple[int, int]]:
    """Return the start and end of each maximal run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _sum_by_work(works: WorkIndices, *columns: np.ndarray) -> FloatArray:
    return np.array([np.bincount(works, column) for column in columns])


def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


def _compute_f1(prefix: str, precision: float, recall: float) -> dict[str, float]:
    f1 = _divide_or_zero(2 * precision * recall, precision + recall)
    return {f"{prefix}f1": f1, f"{prefix}precision": precision, f"{prefix}recall": recall}
