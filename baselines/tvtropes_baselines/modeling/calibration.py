"""Platt scaling and decision thresholds, which are fitted on validation data.

The field names of the three dataclasses are the keys of `calibration.json`.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tvtropes_baselines.modeling.scorer import FloatArray

CALIBRATION_FILE = "calibration.json"
Mask = NDArray[np.bool_]
_MAX_CURVE_POINTS = 201
_MAX_FINGERPRINTS = 256
_MIN_OVERLAP_DENOMINATOR = 8  # in a smaller sample, one or two common phrases would look like a large overlap


@dataclass(frozen=True)
class PlattScaler:
    """An affine map from logits to calibrated log odds, with a decision threshold.

    Attributes:
        slope: The positive factor of the logit.
        intercept: The log odds at a logit of 0.
        threshold: The probability from which a sentence or a word is predicted to be a spoiler.
    """

    slope: float
    intercept: float
    threshold: float = 0.5

    def to_log_odds(self, logits: FloatArray) -> FloatArray:
        """Return the calibrated log odds of `logits`."""
        return self.slope * logits + self.intercept

    def to_probabilities(self, logits: FloatArray) -> FloatArray:
        """Return the calibrated probabilities of `logits`, with a sigmoid that cannot overflow."""
        return np.exp(-np.logaddexp(0, -self.to_log_odds(logits)))


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """A subsampled precision-recall curve, with a sketch that identifies the data without containing it.

    Attributes:
        points: Tuples of threshold, recall and precision, by decreasing threshold.
        fingerprints: The smallest hashes of the data's sentences (a bottom-k sketch).
    """

    points: list[tuple[float, float, float]]
    fingerprints: list[int]

    @classmethod
    def from_scores(cls, probabilities: FloatArray, labels: Mask, fingerprints: ArrayLike = ()) -> Self:
        """Compute the curve at evenly spaced ranks among the scores at which recall increases.

        Each threshold lies halfway to the next lower score, so rounding errors change no prediction.

        Args:
            probabilities: The calibrated probability of each example.
            labels: Whether each example is a spoiler. At least one must be.
            fingerprints: The hashes of the examples' sentences.

        Returns:
            The curve.
        """
        negated_scores, ranks = np.unique(-probabilities, return_inverse=True)
        positive_counts = np.bincount(ranks, labels)
        true_positives, predicted_counts = positive_counts.cumsum(), np.bincount(ranks).cumsum()
        thresholds = -(negated_scores + np.append(negated_scores[1:], 0)) / 2
        recalls, precisions = true_positives / true_positives[-1], true_positives / predicted_counts
        points = np.column_stack([thresholds, recalls, precisions])[positive_counts > 0]
        points = points[np.unique(np.linspace(0, len(points) - 1, _MAX_CURVE_POINTS).round().astype(int))]
        return cls(list(map(tuple, points.tolist())), np.unique(fingerprints)[:_MAX_FINGERPRINTS].tolist())

    def estimate_overlap(self, fingerprints: NDArray[np.uint64]) -> float:
        """Estimate the overlap coefficient of the curve's sentences and those with these `fingerprints`.

        That is the fraction of the smaller set that is also in the larger one.
        """
        sketch = np.array(self.fingerprints, np.uint64)
        other_sketch = np.unique(fingerprints[fingerprints <= sketch.max()])
        smaller_size = min(len(sketch), len(other_sketch))
        return len(np.intersect1d(sketch, other_sketch)) / max(smaller_size, _MIN_OVERLAP_DENOMINATOR)


@dataclass(frozen=True)
class Calibration:
    """The contents of a run's `calibration.json`.

    Attributes:
        sentences: The scaler for sentence logits.
        words: The scaler for word logits, if the model tags words.
        validation: The curve on validation data. None if the run was calibrated on background text, or was
            saved without a curve.
    """

    sentences: PlattScaler
    words: PlattScaler | None = None
    validation: PrecisionRecallCurve | None = None

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Convert the parsed JSON `stored`. Raise `KeyError` or `TypeError` if it is malformed."""
        words = PlattScaler(**stored["words"]) if stored["words"] else None
        curve = PrecisionRecallCurve(**stored["validation"]) if stored.get("validation") else None
        return cls(PlattScaler(**stored["sentences"]), words, curve)


def fit_platt_scaler(logits: FloatArray, labels: Mask) -> PlattScaler:
    """Fit a logistic regression of `labels` on `logits` (Platt, 1999).

    Platt's smoothed targets keep the slope finite when the classes are separable. The slope is constrained to
    be positive, so calibration never changes the ranking.

    Args:
        logits: The model's output for each example.
        labels: Whether each example is a spoiler.

    Returns:
        A scaler with the default threshold.
    """
    from scipy.optimize import minimize

    positive_count, negative_count = labels.sum(), (~labels).sum()
    targets = np.where(labels, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2))
    mean, deviation = logits.mean(), logits.std() or 1.0
    standardized = (logits - mean) / deviation

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        scaler = PlattScaler(*parameters)
        log_odds, errors = scaler.to_log_odds(standardized), scaler.to_probabilities(standardized) - targets
        loss = np.mean(np.logaddexp(0, log_odds) - targets * log_odds)
        return loss, np.array([np.mean(errors * standardized), errors.mean()])

    bounds = [(1e-3, None), (None, None)]
    slope, intercept = minimize(compute_loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds).x
    return PlattScaler(float(slope / deviation), float(intercept - slope * mean / deviation))


def find_best_threshold(probabilities: FloatArray, both_classes: bool) -> float:
    """Find the threshold that maximizes the expected F1.

    True positives are estimated as sums of probabilities. Counting labels instead would overfit a small
    validation set.

    Args:
        probabilities: The calibrated probabilities of at least two examples.
        both_classes: Maximize the macro F1 of both classes, instead of the F1 of the spoiler class.

    Returns:
        The midpoint of the two probabilities at the best split.
    """
    descending = np.sort(probabilities)[::-1]
    predicted_counts, true_positives = np.arange(1, len(descending)), descending.cumsum()[:-1]
    positive_count, count = descending.sum(), len(descending)
    scores = 2 * true_positives / (predicted_counts + positive_count)
    if both_classes:
        true_negatives = count - predicted_counts - (positive_count - true_positives)
        scores += 2 * true_negatives / (2 * count - predicted_counts - positive_count)
    best_index = int(scores.argmax())
    return float(descending[best_index : best_index + 2].mean())
