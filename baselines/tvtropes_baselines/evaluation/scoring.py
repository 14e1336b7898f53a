"""The evaluation set, and the metrics of any model's predictions on it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from tvtropes_baselines.data.corpus import Corpus
from tvtropes_baselines.data.decontamination import filter_sentences
from tvtropes_baselines.data.document import compute_overlap_mask, find_words
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.evaluation import metrics, published_results
from tvtropes_baselines.modeling.calibration import Mask
from tvtropes_baselines.modeling.scorer import FloatArray
from tvtropes_books import UserError

MIN_SENTENCE_COUNT = 200  # a smaller split is reported as toy data


class PredictionLike(Protocol):
    """One sentence's prediction. `spans` is None if the model predicts no spans."""

    @property
    def probability(self) -> float: ...
    @property
    def is_spoiler(self) -> bool: ...
    @property
    def spans(self) -> Sequence[tuple[int, int]] | None: ...


@dataclass(frozen=True)
class LabeledPredictions:
    """A model's predictions with the gold labels. Each array has one row for each sentence."""

    probabilities: FloatArray
    predicted_labels: Mask
    labels: Mask
    work_indices: NDArray[np.int32]
    document_indices: NDArray[np.int64]
    word_counts: FloatArray | None  # None unless both the model and the corpus have spans
    by_review: bool  # whether the gold labels apply to entire reviews

    @classmethod
    def collect(cls, documents: DocumentStore, predictions: Iterable[Sequence[PredictionLike]]) -> Self:
        """Align `predictions`, one sequence for each of `documents`, with their labels and spans."""
        size, has_spans = (
            int(documents.sentence_counts.sum()),
            documents.has_spans and not documents.by_review,
        )
        probabilities, predicted_labels = np.empty(size), np.empty(size, dtype=bool)
        counts = np.zeros((size * has_spans, metrics.WORD_STATISTIC_COUNT))
        row = 0
        for document, document_predictions in zip(documents, predictions, strict=True):
            for index, prediction in enumerate(document_predictions):
                probabilities[row], predicted_labels[row] = prediction.probability, prediction.is_spoiler
                has_spans &= prediction.spans is not None
                if has_spans and (prediction.spans or document.spans[index]):
                    words = find_words(document.sentences[index])
                    predicted = np.array(compute_overlap_mask(words, prediction.spans or ()), bool)
                    gold = np.array(compute_overlap_mask(words, document.spans[index]), bool)
                    counts[row] = metrics.count_word_overlaps(predicted, gold)
                row += 1
        indices = np.repeat(np.arange(len(documents)), documents.sentence_counts)
        columns = (
            probabilities,
            predicted_labels,
            documents.labels,
            documents.work_indices[indices],
            indices,
        )
        return cls(*columns, counts if has_spans else None, documents.by_review)

    def take(self, rows: NDArray[Any]) -> "LabeledPredictions":
        """Keep the sentences that `rows`, a mask or an index array, selects."""
        columns = (value[rows] if isinstance(value, np.ndarray) else value for value in vars(self).values())
        return LabeledPredictions(*columns)

    def get_labeled_units(self) -> tuple[NDArray[Any], ...]:
        """Return the probabilities, predicted labels, labels and work indices, max-pooled if `by_review`."""
        columns = (self.probabilities, self.predicted_labels, self.labels, self.work_indices)
        if not self.by_review:
            return columns
        starts = np.flatnonzero(np.diff(self.document_indices, prepend=-1))
        return tuple(np.maximum.reduceat(column, starts) for column in columns)

    def bootstrap_metrics(self) -> dict[str, FloatArray]:
        """Return each metric's observed value, followed by its values on resamples of the works."""
        probabilities, predicted_labels, labels, work_indices = self.get_labeled_units()
        distinct_works, works = np.unique(work_indices, return_inverse=True)
        functions = [metrics.make_sentence_metric(probabilities, labels, predicted_labels, works)]
        if self.word_counts is not None:
            functions.append(metrics.make_word_metric(self.word_counts, works))
        return metrics.bootstrap_scores(functions, len(distinct_works))

    def count_items(self) -> dict[str, int]:
        return {
            "works": len(np.unique(self.work_indices)),
            "documents": len(np.unique(self.document_indices)),
            "sentences": len(self.labels),
            "spoilers": int(self.get_labeled_units()[2].sum()),
        }


def compute_metrics(predictions: LabeledPredictions, threshold: float | None) -> dict[str, Any]:
    """Return the metrics of `predictions` by name, with their `intervals`, `threshold` and item counts."""
    scores, intervals = metrics.summarize_bootstrap(predictions.bootstrap_metrics())
    threshold = threshold and round(threshold, 5)
    return {**scores, "intervals": intervals, "threshold": threshold, **predictions.count_items()}


@dataclass(frozen=True)
class EvaluationSet:
    """Documents of one split. `unseen_mask` selects the sentences that no evaluated model was trained on."""

    corpus: Corpus
    split: str
    documents: DocumentStore
    unseen_mask: Mask

    def __post_init__(self) -> None:
        if len(set(self.documents.labels[self.unseen_mask].tolist())) == 1 and not self.unseen_mask.all():
            raise UserError(f"{self.name}: has only one class once the training data is excluded.")

    @property
    def name(self) -> str:
        """The file or split, as messages name it."""
        return self.corpus.describe_split(self.split)

    @cached_property
    def unseen_documents(self) -> DocumentStore:
        """The documents, without the sentences that a model was trained on."""
        return filter_sentences(self.documents, self.unseen_mask)

    def get_metadata(self, tropes: bool, model_type: str = "") -> dict[str, Any]:
        """Describe the set for a metrics file, with the paper's scores for `model_type` if they apply."""
        full_split = self.corpus.load_split(self.split)
        published = published_results.identify_test_set(self.corpus, self.split)
        return {
            "split": self.split,
            "sampled": len(self.documents) < len(full_split),
            "left_out": int((~self.unseen_mask).sum()),
            "by_review": self.documents.by_review,
            "toy": bool(full_split.sentence_counts.sum() < MIN_SENTENCE_COUNT),
            "trope_names": tropes and self.documents.has_tropes,
            "paper": published_results.TEST_SCORES[published, model_type == "han"] if published else None,
            "data": self.corpus.get_identity(),
        }
