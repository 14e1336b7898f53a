import json
import math
import random

import numpy as np
import pytest
from nltk.translate.bleu_score import sentence_bleu
from sklearn.metrics import balanced_accuracy_score

from tests.baselines.clickbait.support import get_error, get_output
from tests.baselines.tiny import write_json_lines
from tvtropes_baselines.clickbait.bleu import compute_bleu, tokenize_for_bleu
from tvtropes_baselines.clickbait.metrics import compute_macro_average, score_files
from tvtropes_baselines.clickbait.posts import TYPES


# The expected tokens are those of NLTK's `word_tokenize` and stop word list, with its data installed.
@pytest.mark.parametrize(
    ("segments", "words"),
    [
        (["The otter and the heron"], "the otter heron"),
        (["It broke. Nobody knew."], "it broke nobody knew"),
        (["1. Oil it", "2. Dust\nit"], "1 oil 2 dust"),
        (["Dr. Otter left the U.S. in Jan. 2016."], "dr. otter left u.s. jan. 2016"),
        (["Back to the U.S. The rest stayed"], "back u.s the rest stayed"),
        (['"Don\'t," she said... ($5)'], "`` do n't '' said ... 5"),
        (["otter’s () -- #1"], "otter ’ -- 1"),
    ],
)
def test_tokenization_matches_nltk(segments, words):
    assert tokenize_for_bleu(segments) == words.split()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_bleu_matches_nltk_unsmoothed_bleu():
    rng, intermediate_count = random.Random(0), 0
    for _ in range(500):
        prediction, reference = (rng.choices(["otter", "heron"], k=rng.randrange(9)) for _ in range(2))
        order = max(1, min(4, len(prediction), len(reference)))
        expected = sentence_bleu([reference], prediction, [1 / order] * order)
        assert compute_bleu(prediction, reference) == pytest.approx(expected, abs=1e-12)
        intermediate_count += 0.01 < expected < 0.99
    assert intermediate_count > 100


def test_balanced_accuracy_matches_scikit_learn():
    rng = random.Random(0)
    gold, predicted = rng.choices(TYPES, [5, 3, 1], k=200), rng.choices(TYPES, k=200)
    actual = compute_macro_average(np.array(gold), np.equal(gold, predicted))
    assert actual == pytest.approx(balanced_accuracy_score(gold, predicted))


@pytest.fixture
def gold(tmp_path):
    rows = [("a", "phrase", ["grey otter"]), ("b", "phrase", ["heron"]), ("c", "multi", ["oil", "dust"])]
    return write_json_lines(
        tmp_path / "gold.jsonl", [{"uuid": u, "tags": [t], "spoiler": s} for u, t, s in rows]
    )


def test_missing_prediction_scores_zero_overall_and_by_type(tmp_path, gold):
    rows = [
        {"uuid": "c", "spoilerType": "multi", "spoiler": "oil\ndust"},
        {"uuid": "a", "spoilerType": "phrase", "spoiler": ["otter"]},
        {"uuid": "z", "spoilerType": "phrase", "spoiler": "badger"},
    ]
    predictions = write_json_lines(tmp_path / "run.jsonl", rows)
    scores = json.loads(get_output("score", predictions, "--gold", gold, "--json"))
    assert scores["balanced_accuracy"] == 0.75
    assert scores["bleu"] == pytest.approx((math.exp(-1) + 0 + 1) / 3)
    assert scores["bleu_interval"] is None
    assert scores["by_type"] == {
        "phrase": {"posts": 2, "accuracy": 0.5, "bleu": pytest.approx(math.exp(-1) / 2)},
        "multi": {"posts": 1, "accuracy": 1, "bleu": 1},
    }
    assert (scores["missing"], scores["not_in_gold"]) == (1, 1)
    table = get_output("score", predictions, "--gold", gold)
    assert "0.456  too few posts" in table
    assert "no prediction, which score 0: 1" in table


def test_interval_matches_binomial_interval(tmp_path):
    gold = [{"uuid": n, "tags": "phrase", "spoiler": "otter"} for n in range(100)]
    answers = [{"uuid": n, "spoiler": ["otter", "heron"][n % 2]} for n in range(100)]
    scores = score_files(
        write_json_lines(tmp_path / "run", answers), write_json_lines(tmp_path / "gold", gold)
    )
    assert scores["bleu_interval"] == pytest.approx([0.4, 0.6], abs=0.015)


@pytest.mark.parametrize(
    ("answer", "scored", "unscored"),
    [
        ({"spoilerType": "phrase"}, "balanced_accuracy", "bleu"),
        ({"spoiler": None}, "bleu", "balanced_accuracy"),
        ({"spoilerType": "phrase", "typeGiven": True, "spoiler": "otter"}, "bleu", "balanced_accuracy"),
    ],
)
def test_only_answered_tasks_are_scored(tmp_path, gold, answer, scored, unscored):
    predictions = write_json_lines(tmp_path / "run.jsonl", [{"uuid": "a", **answer}])
    scores = json.loads(get_output("score", predictions, "--gold", gold, "--json"))
    assert scored in scores
    assert unscored not in scores


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"uuid": "a", "spoiler": "x"}] * 2, "run.jsonl, line 2: the uuid 'a' is already on line 1"),
        ([{"uuid": "z", "spoiler": "x"}], "none of its uuids"),
        ([{"uuid": "a", "answer": "x"}], 'no line has a predicted "spoilerType" or a "spoiler"'),
        ([{"uuid": "a", "spoilerType": "list"}], "line 1: \"spoilerType\" is 'list'"),
        ([], "run.jsonl: the file is empty"),
    ],
)
def test_invalid_predictions_are_rejected(tmp_path, gold, rows, message):
    assert message in get_error("score", write_json_lines(tmp_path / "run.jsonl", rows), "--gold", gold)
