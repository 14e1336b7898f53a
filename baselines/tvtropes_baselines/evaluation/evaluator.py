"""Evaluation of saved runs and prediction files on one corpus."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tvtropes_baselines import runs
from tvtropes_baselines.data import sampling
from tvtropes_baselines.data.corpus import ALL_SPLIT, Corpus, open_corpus
from tvtropes_baselines.data.decontamination import (
    choose_held_out_split,
    compute_fingerprints,
    compute_unseen_mask,
)
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.evaluation.metrics import summarize_bootstrap, summarize_difference
from tvtropes_baselines.evaluation.prediction_files import count_predictions, read_predictions
from tvtropes_baselines.evaluation.scoring import EvaluationSet, LabeledPredictions, compute_metrics
from tvtropes_baselines.modeling.calibration import Mask
from tvtropes_baselines.modeling.loading import load_settings
from tvtropes_baselines.modeling.scorer import Logits, score_documents
from tvtropes_baselines.prediction.predictor import Predictor, ThresholdOptions
from tvtropes_baselines.prediction.thresholds import MAX_SHARED_FRACTION, choose_threshold
from tvtropes_baselines.runs import hub
from tvtropes_books import UserError

logger = logging.getLogger(__name__)


class ModelEvaluation(NamedTuple):
    """One model's predictions on an evaluation set."""

    path: Path
    predictions: LabeledPredictions
    settings: dict[str, Any]  # a run's stored settings; empty for a prediction file
    threshold: float | None = None
    without_retrieval: LabeledPredictions | None = None  # set only if `predictions` used retrieval

    def take(self, mask: Mask) -> "ModelEvaluation":
        """Keep only the sentences that `mask` selects."""
        without_retrieval = self.without_retrieval and self.without_retrieval.take(mask)
        return self._replace(predictions=self.predictions.take(mask), without_retrieval=without_retrieval)


def evaluate(
    model: str | Path, data: str | Path | Corpus, *, tropes: bool = True, **options: Any
) -> dict[str, Any]:
    """Compute the metrics of a run or a prediction file, excluding sentences that it was trained on.

    Args:
        model: A run directory, an `hf://owner/name` reference or a prediction file.
        data: The corpus: a directory of splits, or one file.
        tropes: Whether a model that was trained with trope names receives them.
        **options: The options of the `evaluate` command: `split`, `limit`, `balanced`, `exact`, `known`,
            `threshold`, `recall`, `precision`, `tune_on` and `whole_sentences`.

    Returns:
        The metrics by name, their 95% `intervals`, and a description of the model and the evaluation set.

    Raises:
        UserError: The model or the corpus cannot be read, or the split is mostly training data.

    Example:
        >>> evaluate("runs/linear", "data", split="validation")["roc_auc"]  # doctest: +SKIP
    """
    evaluation_set, [evaluation] = score_models([model], data, tropes=tropes, **options)
    settings = evaluation.settings
    metrics = compute_metrics(evaluation.predictions, evaluation.threshold)
    metrics |= evaluation_set.get_metadata(tropes and settings.get("trope", False), settings.get("kind", ""))
    if not settings:
        return metrics | {"predictions": evaluation.path.name}
    if evaluation.without_retrieval:
        baseline = evaluation.without_retrieval.bootstrap_metrics()
        gains, intervals = summarize_difference(evaluation.predictions.bootstrap_metrics(), baseline)
        metrics["paper"] = None  # the paper's models use no retrieval, so its scores are not comparable
        metrics["known"] = {"plain": summarize_bootstrap(baseline)[0], "gains": gains, "intervals": intervals}
    training = runs.read_json(evaluation.path / runs.METRICS_FILE)["training"]
    return metrics | {"training": training, "settings": runs.strip_absolute_paths(settings)}


def score_models(
    models: Sequence[str | Path],
    data: str | Path | Corpus,
    *,
    split: str | None = None,
    limit: int | None = None,
    balanced: bool = False,
    tropes: bool = True,
    exact: bool = False,
    known: str | Path | None = None,
    **threshold_options: Any,
) -> tuple[EvaluationSet, list[ModelEvaluation]]:
    """Collect the predictions of `models` for the sentences of `data` that none of them was trained on."""
    paths, options = list(map(hub.resolve_run, models)), ThresholdOptions(**threshold_options)
    run_directories = [path for path in paths if path.is_dir()]
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such run or prediction file.")
        if not path.is_dir() and (options != ThresholdOptions() or (known and not run_directories)):
            raise UserError(
                f"{path}: a prediction file is scored as it is. Only runs take threshold options and --known."
            )
    corpus = open_corpus(data)
    evaluation_set = build_evaluation_set(run_directories, corpus, split, limit, balanced)
    corpus.check_classes(evaluation_set.split, evaluation_set.documents)
    evaluations, unseen_mask = {}, evaluation_set.unseen_mask
    # Prediction files come first, so that an invalid one is reported before any slow inference.
    for path in sorted(dict.fromkeys(paths), key=Path.is_dir):
        if path.is_dir():
            evaluations[path] = _score_run(path, evaluation_set, options, tropes, exact, known)
            continue
        covered = _select_covered_documents(path, evaluation_set)
        stored = read_predictions(path, covered, evaluation_set.name, corpus.name == "books")
        rows = evaluation_set.documents.get_sentence_indices(covered)
        is_trained_on = np.array([sentence.trained_on for document in stored for sentence in document])
        unseen_mask = unseen_mask & ~is_trained_on[rows]
        evaluations[path] = ModelEvaluation(path, LabeledPredictions.collect(covered, stored).take(rows), {})
    evaluation_set = replace(evaluation_set, unseen_mask=unseen_mask)
    return evaluation_set, [evaluations[path].take(unseen_mask) for path in paths]


def _select_covered_documents(path: Path, evaluation_set: EvaluationSet) -> DocumentStore:
    """Return the split, its sample or the entire corpus, whichever has a document for each row of `path`."""
    corpus, row_count = evaluation_set.corpus, count_predictions(path)
    split = corpus.load_split(evaluation_set.split)
    if evaluation_set.split == ALL_SPLIT and len(split) != row_count == len(corpus.load_split("test")):
        raise UserError(f"{path}: has as many rows as the test split of {corpus.path}. Pass --split test.")
    candidates = [split, evaluation_set.documents]
    if ALL_SPLIT in corpus.files:
        candidates.append(corpus.load_split(ALL_SPLIT))
    return next((documents for documents in candidates if len(documents) == row_count), split)


def _score_run(
    run: Path,
    evaluation_set: EvaluationSet,
    options: ThresholdOptions,
    tropes: bool,
    exact: bool,
    known: str | Path | None,
) -> ModelEvaluation:
    """Predict `evaluation_set` with `run`; given `known`, both with and without retrieved evidence."""
    predictor = Predictor.load(run, exact=exact).attach_retriever(known, evaluating=True)
    check_work_coverage(predictor, evaluation_set)
    documents, threshold = evaluation_set.documents, options.threshold
    curve = None if evaluation_set.split == "validation" else predictor.calibration.validation
    if options.needs_labels:
        full_split = evaluation_set.corpus.load_split(evaluation_set.split)
        threshold = choose_threshold(predictor, run, options, compute_fingerprints(full_split), tropes)
    elif curve and curve.estimate_overlap(compute_fingerprints(documents)) > MAX_SHARED_FRACTION:
        logger.warning(f"{evaluation_set.name} holds the validation data that {run} was tuned on.")
    predictor = predictor.override_threshold(threshold, options.whole_sentences)

    def collect_predictions(logits: Iterable[Logits]) -> LabeledPredictions:
        predictions = map(partial(predictor.decode_predictions, words=False), documents, logits)
        return LabeledPredictions.collect(documents, predictions)

    outputs = score_documents(predictor.scorer, documents.iterate(f"Scoring {run}", tropes))
    logits: Iterable[Logits] = (logits for _, logits in outputs)
    without_retrieval = None
    if predictor.retriever:
        without_retrieval = collect_predictions(logits := list(logits))
        logits = (adjusted for adjusted, _ in map(predictor.apply_retrieved_evidence, documents, logits))
    labeled = collect_predictions(logits)
    return ModelEvaluation(run, labeled, runs.read_settings(run), predictor.threshold, without_retrieval)


def check_work_coverage(predictor: Predictor, evaluation_set: EvaluationSet) -> None:
    """Log how many works of `evaluation_set` the retriever cannot find. Raise `UserError` if none match."""
    if not (retriever := predictor.retriever):
        return
    documents = evaluation_set.documents
    titles = [documents.work_names[index] for index in np.unique(documents.work_indices)]
    unknown = [title for title in titles if retriever.find_work(title) is None]
    if len(unknown) == len(titles):
        hint = " A table needs a column of their titles: name it with --work-column."
        hint = hint if evaluation_set.corpus.tabular_reader else ""
        raise UserError(f"{retriever.data} knows none of the works of {evaluation_set.name}.{hint}")
    if unknown:
        logger.warning(
            f"{evaluation_set.name}: {len(unknown):,} of {len(titles):,} works, such as {unknown[0]!r}, "
            "are unknown or ambiguous, and get the plain score."
        )


def build_evaluation_set(
    run_directories: Sequence[Path],
    corpus: Corpus,
    split: str | None,
    limit: int | None,
    balanced: bool = False,
) -> EvaluationSet:
    """Sample `split` of `corpus`, and mask the runs' training sentences unless `split` is "train".

    Without a `split`, `choose_held_out_split` selects one.
    """
    uses_genres = [load_settings(run).genres != "none" for run in run_directories]
    split = split or choose_held_out_split(corpus, run_directories)
    documents = corpus.load_split(split)
    if any(uses_genres):
        corpus.check_genres(documents)
    if balanced:
        documents = sampling.balance_classes(documents)
    documents = sampling.sample_documents(documents, limit)
    trained_runs = [] if split == "train" else run_directories
    unseen_mask = compute_unseen_mask(documents, corpus.describe_split(split), trained_runs)
    return EvaluationSet(corpus, split, documents, unseen_mask)
