import numpy as np
import pytest
from sklearn import metrics as reference

from tvtropes_baselines.evaluation.metrics import (
    bootstrap_scores,
    count_word_overlaps,
    make_sentence_metric,
    make_word_metric,
    summarize_bootstrap,
)
from tvtropes_baselines.modeling.calibration import find_best_threshold, fit_platt_scaler


def parse_masks(*patterns):
    return [np.array([mark == "x" for mark in pattern], dtype=bool) for pattern in patterns]


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_those_of_scikit_learn_with_ties_and_resampled_works(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.random(300).round(1)
    labels, predicted, works = rng.random(300) < probabilities, probabilities > 0.5, np.arange(300) % 10
    weights = rng.integers(0, 3, 10).astype(float)
    scores = make_sentence_metric(probabilities, labels, predicted, works)(weights)
    for name, function, outputs in [
        ("roc_auc", reference.roc_auc_score, probabilities),
        ("pr_auc", reference.average_precision_score, probabilities),
        ("accuracy", reference.accuracy_score, predicted),
        ("f1", reference.f1_score, predicted),
        ("brier", reference.brier_score_loss, probabilities),
    ]:
        assert scores[name] == pytest.approx(function(labels, outputs, sample_weight=weights[works]))


def test_word_and_span_scores():
    predicted, gold = (
        parse_masks("xx..", ".xxxx", "...", "x", ""),
        parse_masks("xx..", "xx...", "..x", ".", ""),
    )
    scores = make_word_metric(
        np.array(list(map(count_word_overlaps, predicted, gold))), np.zeros(5, dtype=int)
    )(np.ones(1))
    assert scores["word_f1"] == pytest.approx(2 * 3 / (7 + 5))
    assert scores["span_precision"] == pytest.approx((1 + 1 / 4 + 0) / 3)
    assert scores["span_recall"] == pytest.approx((1 + 1 / 2 + 0) / 3)
    assert scores["span_exact_f1"] == pytest.approx(1 / 3)
    assert scores["spans_hidden_whole"] == pytest.approx(1 / 3)


def test_a_span_is_fully_covered_even_if_the_prediction_is_longer():
    counts = np.array([count_word_overlaps(*parse_masks("xxxxxx.", ".xx.xxx"))])
    assert make_word_metric(counts, np.zeros(1, dtype=int))(np.ones(1))["spans_hidden_whole"] == 0.5


def test_intervals_resample_works_so_copies_of_a_sentence_do_not_narrow_them():
    rng = np.random.default_rng(0)
    probabilities = rng.random(40)
    columns = (probabilities, rng.random(40) < probabilities, probabilities > 0.5, np.arange(40))
    scores, once = summarize_bootstrap(bootstrap_scores([make_sentence_metric(*columns)], 40))
    _, repeated = summarize_bootstrap(
        bootstrap_scores([make_sentence_metric(*(np.repeat(c, 50) for c in columns))], 40)
    )
    assert once["roc_auc"][0] < scores["roc_auc"] < once["roc_auc"][1]
    assert repeated["roc_auc"] == pytest.approx(once["roc_auc"])


def test_calibration_inverts_an_affine_transform():
    rng = np.random.default_rng(0)
    gold = rng.normal(-1.5, 1.5, 50_000)
    scale = fit_platt_scaler(3 * gold + 6, rng.random(50_000) < 1 / (1 + np.exp(-gold)))
    assert (scale.slope, scale.intercept) == pytest.approx((1 / 3, -2), rel=0.05)


@pytest.mark.parametrize("logits", [[-9, -8, 8, 9], [9, 8, -8, -9], [1, 1, 1, 1]])
def test_calibration_stays_finite_and_keeps_the_order(logits):
    scale = fit_platt_scaler(np.array(logits, dtype=float), np.array([False, False, True, True]))
    assert 0 < scale.slope < 10
    assert np.isfinite(scale.intercept)


def test_thresholds_for_evenly_spread_probabilities():
    probabilities = np.linspace(0, 1, 10_001)
    assert find_best_threshold(probabilities, both_classes=True) == pytest.approx(0.5, abs=1e-3)
    # The best threshold for F1 is half of that F1, which here solves t² - 3t + 1 = 0.
    assert find_best_threshold(probabilities, both_classes=False) == pytest.approx((3 - 5**0.5) / 2, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_within_a_work_only_that_works_sentences_are_compared(seed):
    rng = np.random.default_rng(seed)
    probabilities, labels, works = rng.random(90).round(1), rng.random(90) < 0.3, np.arange(90) % 9
    labels[works == 4] = False
    weights = rng.integers(1, 3, 9).astype(float)
    pairs = (works[:, None] == works) & labels[:, None] & ~labels
    wins = (np.sign(probabilities[:, None] - probabilities) + 1) / 2
    expected = np.average(wins, weights=pairs * weights[works])
    # An offset for each work, such as its editors' tagging rate, has no effect.
    for shifted in (probabilities, probabilities + works):
        scores = make_sentence_metric(shifted, labels, labels, works)(weights)
        assert scores["within_work_roc_auc"] == pytest.approx(expected)


@pytest.mark.parametrize(("works", "has_intervals"), [(2, False), (9, False), (10, True)])
def test_too_few_works_give_no_interval(works, has_intervals):
    labels = np.arange(80) < 40
    measure = make_sentence_metric(np.linspace(0, 1, 80), labels, labels, np.arange(80) % works)
    assert bool(summarize_bootstrap(bootstrap_scores([measure], works))[1]) == has_intervals
