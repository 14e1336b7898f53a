"""The last stage of training: calibrate the saved model on validation data, and evaluate it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from tvtropes_baselines import runs
from tvtropes_baselines.data.decontamination import compute_fingerprints, write_seen_fingerprints
from tvtropes_baselines.data.document import compute_overlap_mask, find_words
from tvtropes_baselines.evaluation.plots import save_curves
from tvtropes_baselines.evaluation.prediction_files import write_predictions
from tvtropes_baselines.evaluation.scoring import EvaluationSet, LabeledPredictions, compute_metrics
from tvtropes_baselines.modeling.calibration import (
    CALIBRATION_FILE,
    Calibration,
    Mask,
    PlattScaler,
    PrecisionRecallCurve,
    find_best_threshold,
    fit_platt_scaler,
)
from tvtropes_baselines.modeling.loading import prepare_scorer
from tvtropes_baselines.modeling.scorer import FloatArray, Logits, compute_sentence_logits, score_documents
from tvtropes_baselines.prediction import Predictor
from tvtropes_baselines.prediction.results import Prediction
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_baselines.training.background import recalibrate_on_background
from tvtropes_baselines.training.inputs import TrainingSplits


def calibrate_and_evaluate(
    directory: Path, splits: TrainingSplits, summary: dict[str, Any]
) -> dict[str, Any]:
    """Complete a staged run with its calibration, predictions, plots and metrics.

    The model is loaded from its saved files, so that `evaluate` reproduces the metrics.

    Args:
        directory: The staging directory, which holds the settings and the trained weights.
        splits: The run's data.
        summary: The training statistics to store under `training`.

    Returns:
        The contents of `metrics.json`.
    """
    stored_settings = runs.read_json(directory / runs.SETTINGS_FILE)
    settings, validation = ModelSettings.from_stored(stored_settings), splits.validation
    write_seen_fingerprints(directory, splits.seen_fingerprints, splits.parent_runs)
    scorer = prepare_scorer(directory, settings, validation.unseen_documents)
    outputs = score_documents(scorer, validation.documents.iterate("Scoring validation"))
    validation_logits = [logits for _, logits in outputs]
    calibration = fit_calibration(validation, validation_logits)
    if splits.background:
        background_logits = compute_sentence_logits(scorer, splits.background.iterate("Scoring background"))
        calibration = recalibrate_on_background(calibration, background_logits)
    runs.write_json(directory / CALIBRATION_FILE, asdict(calibration))
    predictor, reported_split = Predictor(settings, scorer, calibration), splits.test or validation

    def evaluate_split(split: EvaluationSet, predictions: Iterator[list[Prediction]]) -> dict[str, Any]:
        """Return the metrics of `split`. Save its predictions and plots if it is the one to report."""
        if split is reported_split:
            predictions = write_predictions(directory / runs.PREDICTIONS_FILE, split, predictions)
        labeled = LabeledPredictions.collect(split.documents, predictions).take(split.unseen_mask)
        if split is reported_split:
            probabilities, _, labels, _ = labeled.get_labeled_units()
            save_curves(directory, probabilities, labels, stored_settings["recipe"], split.split)
        return compute_metrics(labeled, predictor.threshold)

    predictions = map(predictor.decode_predictions, validation.documents, validation_logits)
    scores = validation_scores = evaluate_split(validation, predictions)
    if test := splits.test:
        scores = evaluate_split(test, predictor.predict_documents(test.documents.iterate("Scoring test")))
    metrics = {
        **scores,
        **reported_split.get_metadata(settings.trope, settings.kind),
        "validation": validation_scores,
        "training": summary,
        "settings": runs.strip_absolute_paths(stored_settings),
    }
    runs.write_json(directory / runs.METRICS_FILE, metrics)
    return metrics


def fit_calibration(validation: EvaluationSet, logits: Sequence[Logits]) -> Calibration:
    """Fit scalers and thresholds on the unseen sentences of `validation`, given each document's `logits`."""
    documents, mask = validation.unseen_documents, validation.unseen_mask
    scores = documents.max_pool_by_document(np.concatenate([output.sentences for output in logits])[mask])
    labels = documents.annotated_labels
    scaler = _fit_scaler(scores, labels, both_classes=True)
    probabilities = scaler.to_probabilities(scores)
    curve = PrecisionRecallCurve.from_scores(probabilities, labels, compute_fingerprints(documents))
    if not (logits[0].words and documents.has_spans):
        return Calibration(scaler, None, curve)
    sentences = chain.from_iterable(zip(d.sentences, d.spans, strict=True) for d in documents)
    word_labels = chain.from_iterable(compute_overlap_mask(find_words(s), spans) for s, spans in sentences)
    word_logits = np.concatenate(list(compress(chain.from_iterable(output.words for output in logits), mask)))
    word_scaler = _fit_scaler(word_logits, np.fromiter(word_labels, bool), both_classes=False)
    return Calibration(scaler, word_scaler, curve)


def _fit_scaler(logits: FloatArray, labels: Mask, both_classes: bool) -> PlattScaler:
    """Fit Platt scaling, with the threshold of best expected F1: macro if `both_classes`, else positive."""
    scaler = fit_platt_scaler(logits, labels)
    return replace(scaler, threshold=find_best_threshold(scaler.to_probabilities(logits), both_classes))
