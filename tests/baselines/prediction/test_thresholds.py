"""Choice of a threshold for a target recall or precision, and its guards against leakage."""

import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest

from tvtropes_baselines.evaluation import evaluate
from tvtropes_baselines.modeling.calibration import Calibration, PlattScaler, PrecisionRecallCurve
from tvtropes_baselines.prediction import Predictor
from tvtropes_baselines.prediction.predictor import ThresholdOptions
from tvtropes_baselines.prediction.thresholds import choose_threshold
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_books import UserError


def choose_from_curve(curve, **options):
    """Choose a threshold for `options` from `curve`, after a round trip through JSON."""
    calibration = Calibration(PlattScaler(1, 0), validation=curve)
    stored = Calibration.from_stored(json.loads(json.dumps(asdict(calibration))))
    return choose_threshold(
        Predictor(ModelSettings(kind="linear"), None, stored), "run", ThresholdOptions(**options)
    )


def test_threshold_is_highest_for_recall_and_lowest_for_precision():
    curve = PrecisionRecallCurve.from_scores(
        np.array([0.9, 0.8, 0.6, 0.6, 0.4, 0.2]), np.array([0, 1, 1, 1, 0, 1], bool), [1]
    )
    assert [choose_from_curve(curve, recall=r) for r in (0.25, 0.5, 1)] == pytest.approx([0.7, 0.5, 0.1])
    assert [choose_from_curve(curve, precision=p) for p in (0.6, 0.75)] == pytest.approx([0.1, 0.5])
    with pytest.raises(UserError, match=r"The highest is 0\.750"):
        choose_from_curve(curve, precision=0.8)


def test_large_curve_is_subsampled_and_identifies_its_data():
    rng = np.random.default_rng(0)
    probabilities, fingerprints = rng.random(20_000), rng.integers(2**64, size=40_000, dtype=np.uint64)
    labels = rng.random(20_000) < probabilities
    curve = PrecisionRecallCurve.from_scores(probabilities, labels, fingerprints[:20_000])
    assert len(json.dumps(asdict(curve))) < 20_000
    assert 0.9 <= (probabilities[labels] >= choose_from_curve(curve, recall=0.9)).mean() < 0.91
    assert curve.estimate_overlap(fingerprints) == curve.estimate_overlap(fingerprints[:2000]) == 1
    assert curve.estimate_overlap(fingerprints[19_500:]) < 0.1


def test_predict_and_evaluate_choose_same_threshold(linear_run, entries, cli):
    threshold = Predictor.load(linear_run, recall=0.5).threshold
    assert threshold > Predictor.load(linear_run).threshold
    assert Predictor.load(linear_run, recall=0.5, tune_on=entries).threshold == pytest.approx(
        threshold, abs=0.01
    )
    scores = json.loads(cli("evaluate", linear_run, "--data", entries, "--recall", 0.5, "--json").stdout)
    assert scores["threshold"] == pytest.approx(threshold, abs=1e-5) and 0.2 < scores["recall"] < 0.9
    assert evaluate(linear_run, entries, threshold=0)["recall"] == 1


def test_tune_on_accepts_table_with_custom_columns(linear_run, cli, tmp_path):
    rows = ["Ann dies at sea.,1", "A quiet walk home.,1", "Bob sings well.,0"]
    (table := tmp_path / "table.csv").write_text("\n".join(["words,bad", *rows]))
    (texts := tmp_path / "in.txt").write_text("A quiet walk home.")
    options = ("--recall", 1, "--tune-on", table, "--text-column", "words", "--label-column", "bad")
    assert not json.loads(cli("predict", linear_run, texts).stdout)["has_spoiler"]
    result = cli("predict", linear_run, texts, *options)
    assert json.loads(result.stdout)["has_spoiler"] and "Using --threshold" in result.stderr


def test_threshold_is_not_fitted_on_training_or_evaluated_data(linear_run, entries, cli, tmp_path):
    copy = shutil.copy(entries / "validation.jsonl", tmp_path / "reviews.jsonl")
    for options in (
        ("--data", entries, "--split", "validation", "--limit", 10),
        ("--data", copy),
        ("--data", entries, "--tune-on", entries / "test.jsonl"),
    ):
        assert "holds the text being scored" in cli("evaluate", linear_run, "--recall", 0.9, *options).stderr
    with pytest.raises(UserError, match="in the training data"):
        Predictor.load(linear_run, recall=0.9, tune_on=entries / "train.jsonl")


def test_run_without_validation_curve_requires_tune_on(linear_run, entries, tmp_path):
    run = shutil.copytree(linear_run, tmp_path / "run")
    calibration = json.loads((run / "calibration.json").read_text())
    del calibration["validation"]
    (run / "calibration.json").write_text(json.dumps(calibration))
    with pytest.raises(UserError, match="--tune-on"):
        Predictor.load(run, recall=0.5)
    expected = Predictor.load(linear_run, recall=0.5).threshold
    assert Predictor.load(run, recall=0.5, tune_on=entries).threshold == pytest.approx(expected, abs=0.01)


def test_invalid_threshold_options_are_rejected(linear_run, entries):
    for options in ({"recall": 0.9, "threshold": 0.2}, {"recall": 90}, {"tune_on": entries}):
        with pytest.raises(UserError, match="recall"):
            Predictor.load(linear_run, **options)
    with pytest.raises(UserError, match="scored as it is"):
        evaluate(linear_run / "predictions.jsonl", entries, recall=0.9)
