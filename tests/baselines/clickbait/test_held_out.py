import json
import random

import numpy as np
import pytest

from tests.baselines.clickbait.support import (
    FILLER,
    REASON,
    StubNetwork,
    get_error,
    get_output,
    make_post,
    predict_records,
)
from tests.baselines.tiny import write_json_lines
from tvtropes_baselines.clickbait.data import TRAINED, compute_fingerprints, is_seen, load_seen_fingerprints
from tvtropes_baselines.clickbait.metrics import compute_micro_average
from tvtropes_baselines.clickbait.modeling.encoding import encode_article, score_articles
from tvtropes_baselines.clickbait.posts import Post, read_posts
from tvtropes_baselines.clickbait.recipes import DecodingSettings
from tvtropes_baselines.clickbait.training import HeldOutScores, compute_cross_validated_bleu, make_fold_masks


def test_cross_validation_removes_epoch_selection_bias(tmp_path):
    rng, posts = random.Random(0), [Post(str(number)) for number in range(40)]
    best, cross_validated = [], []
    for trial in range(20):
        (directory := tmp_path / str(trial)).mkdir()
        held_out = HeldOutScores(posts, compute_micro_average, directory)
        best.append(max(held_out.record_epoch(rng.choices([0.0, 1.0], k=40)) for _ in range(10)))
        cross_validated.append(held_out.estimate_score(10))
    assert np.mean(best) > 0.6
    assert np.mean(cross_validated) == pytest.approx(0.5, abs=0.05)


def test_recorded_epochs_survive_a_restart(tmp_path):
    posts = [Post(str(number)) for number in range(10)]
    for correct_count in (2, 9, 4):
        HeldOutScores(posts, compute_micro_average, tmp_path).record_epoch(
            [1.0] * correct_count + [0.0] * (10 - correct_count)
        )
    assert HeldOutScores(posts, compute_micro_average, tmp_path).estimate_score(3) == 0.9
    assert HeldOutScores(posts, compute_micro_average, tmp_path).estimate_score(4) is None


def test_duplicate_posts_are_in_the_same_fold():
    assert [fold.tolist() for fold in make_fold_masks([Post("Who"), Post("Why"), Post(" WHO")])] == [
        [True, False, True],
        [False, True, False],
    ]


@pytest.mark.slow
def test_ranking_is_not_fitted_on_the_scored_fold():
    network = StubNetwork({"rusty": (-6, -20), "heavy": (-20, -6)})

    def compute_scores(texts):
        article = (FILLER[0], REASON, FILLER[1])
        posts = [Post(text, article, type="passage", spoiler=(REASON,)) for text in texts]
        score_articles(network, articles := [encode_article(network, post, rewrite=False) for post in posts])
        return compute_cross_validated_bleu(network, articles, DecodingSettings())

    assert min(compute_scores(f"Guess {number}" for number in range(30))) == 1
    assert max(compute_scores(["Guess"] * 30)) < 0.9


def test_fingerprint_ignores_formatting_but_not_the_article():
    seen = compute_fingerprints(
        [Post("You won't believe it", (REASON, FILLER[0])), Post("Guess who took it")]
    )
    assert is_seen(Post("You Won’t  Believe It!", (f"By Ann. {REASON} {FILLER[0]}",)), seen)
    assert not is_seen(Post("You won't believe it", (FILLER[1],)), seen)
    assert is_seen(Post("Guess who took it", (FILLER[1],)), seen)


@pytest.mark.slow
def test_training_posts_are_excluded_from_scores(clickbait_run, tmp_path):
    def make_score_arguments(post_numbers):
        gold = write_json_lines(
            tmp_path / "gold", (make_post(n) | {"uuid": f"renamed-{n}"} for n in post_numbers)
        )
        return (
            "score",
            write_json_lines(tmp_path / "run", predict_records(clickbait_run, gold)),
            "--gold",
            gold,
        )

    mixed = make_score_arguments(range(115, 123))
    scores = json.loads(get_output(*mixed, "--json"))
    assert (scores["posts"], scores["seen_left_out"]) == (3, 5)
    assert "Training posts excluded: 5" in get_output(*mixed)
    all_seen = make_score_arguments(range(20))
    assert "the run was trained on 20 of its 20 posts" in get_error(*all_seen)
    assert "which inflate these scores: 20" in get_output(*all_seen, "--keep-seen")


@pytest.mark.slow
def test_training_posts_of_initial_encoder_count_as_seen(
    clickbait_run, training_file, train_arguments, tmp_path
):
    trained = load_seen_fingerprints(clickbait_run / "spoilers", TRAINED)
    seen_posts = [make_post(n) for n, post in enumerate(read_posts(training_file)) if is_seen(post, trained)]
    file = write_json_lines(tmp_path / "seen_posts", seen_posts)
    metrics = json.loads(
        get_output(*train_arguments, "--data", file, "--model", clickbait_run / "spoilers/encoder")
    )
    assert metrics["types"]["held_out_balanced_accuracy"] is metrics["spoilers"]["held_out_bleu"] is None
    assert all(record["seenInTraining"] for record in predict_records(tmp_path / "run", file))
