"""A prediction file is scored like a run, and can be compared with runs."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.baselines import tiny
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.evaluation import compare, evaluate, metrics
from tvtropes_baselines.prediction import Predictor
from tvtropes_books import UserError

ENTRIES = list(tiny.make_entries("test", 40))
SCORES = ("roc_auc", "within_work_roc_auc", "pr_auc", "f1", "word_f1", "span_f1", "span_exact_f1")


def make_predictions(noise=0.0, seed=0):
    """Return the true labels as probabilities, mixed with a fraction `noise` of random values."""
    rng = np.random.default_rng(seed)
    return [
        {
            "id": entry.id,
            "sentences": [
                {"probability": (1 - noise) * s.is_spoiler + noise * rng.random()} for s in entry.sentences
            ],
        }
        for entry in ENTRIES
    ]


@pytest.mark.parametrize("name", ["linear_run", pytest.param("tagger_run", marks=pytest.mark.slow)])
@pytest.mark.parametrize("options", [{}, {"balanced": True, "limit": 30}])
def test_predict_output_scores_the_same_as_its_run(name, options, request, cli, entries, tmp_path):
    run = request.getfixturevalue(name)
    lines = cli("predict", run, entries / "test.jsonl", "--exact").stdout.splitlines()
    (file := tmp_path / "mine.jsonl").write_text("\n".join(reversed(lines)))
    file_scores, run_scores = (
        evaluate(file, entries, **options),
        evaluate(run, entries, exact=True, **options),
    )
    for score in SCORES:
        assert [file_scores[score], *file_scores["intervals"][score]] == pytest.approx(
            [run_scores[score], *run_scores["intervals"][score]], abs=2e-3
        )


def test_probabilities_in_order_suffice_without_ids_and_no_threshold_is_fitted(tmp_path):
    rows = [{"sentences": [{"probability": 0.4 * s.is_spoiler} for s in e.sentences]} for e in ENTRIES]
    scores = evaluate(tiny.write_json_lines(tmp_path / "mine.jsonl", rows), tiny.write_books(tmp_path / "b"))
    assert (scores["roc_auc"], scores["f1"]) == (1, 0)
    assert "word_f1" not in scores


@pytest.mark.parametrize(
    ("corrupt_rows", "message"),
    [
        (lambda rows: rows.pop(3), "lacks 1 of the 40 rows of .*test.jsonl. The first is the row 'test3'"),
        (lambda rows: rows.clear(), "lacks 40 of the 40"),
        (lambda rows: rows.append(rows[0]), "line 41: the id 'test0' is a duplicate"),
        (lambda rows: rows[2].update(id="train2"), "line 3: .* has no row with the id 'train2'"),
        (lambda rows: [row.pop("id") for row in rows], "has ids and .* has none"),
        (lambda rows: rows[1]["sentences"].pop(), "line 2: has . sentences, where the row 'test1' has"),
        (
            lambda rows: rows[0]["sentences"][0].update(text="Other."),
            "line 1: has the (text|sentence) 'Other.",
        ),
        (lambda rows: rows[0]["sentences"][0].update(probability=3.2), "from 0 to 1, not 3.2"),
        (lambda rows: rows[0]["sentences"][0].update(spans=[[0, 999]]), "spans has .* outside"),
        (lambda rows: rows[0]["sentences"][0].update(spans=[]), "only some sentences have spans"),
    ],
)
def test_misaligned_or_invalid_rows_are_rejected(corrupt_rows, message, entries, tmp_path):
    corrupt_rows(rows := make_predictions())
    with pytest.raises(UserError, match=f"mine.jsonl.*{message}"):
        evaluate(tiny.write_json_lines(tmp_path / "mine.jsonl", rows), entries)


@pytest.mark.slow
def test_predictions_are_scored_without_the_baselines_extra(entries, tmp_path):
    file = tiny.write_json_lines(tmp_path / "mine.jsonl", make_predictions())
    extra = "torch transformers tokenizers safetensors sklearn scipy matplotlib".split()
    program = (
        f"import sys; sys.modules |= dict.fromkeys({extra}); from tvtropes_books.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "evaluate", file, "--data", entries, "--json"]
    assert json.loads(subprocess.check_output(command))["roc_auc"] == 1


def write_reviews(path, **columns):
    """Sixty reviews of two sentences, of which the odd ones are spoilers."""
    rows = (
        {"text": f"Part{n} opens{n}. Part{n} ends{n}.", "label": n % 2, "book": n % 15}
        | {name: value(n) for name, value in columns.items()}
        for n in range(60)
    )
    return tiny.write_json_lines(path / "reviews.jsonl", rows)


@pytest.mark.parametrize("split", [None, "test"])
@pytest.mark.parametrize("name", [int, float, lambda n: n // 2], ids=["plain", "pandas", "repeated"])
def test_one_probability_for_each_review_of_a_whole_file(name, split, tmp_path):
    order = sorted(range(60), key=lambda n: -(n // 2))
    rows = ({"id": int(name(n)), "probability": n % 2} for n in order)
    scores = evaluate(
        tiny.write_json_lines(tmp_path / "mine", rows), write_reviews(tmp_path, id=name), split=split
    )
    assert (scores["roc_auc"], scores["by_review"], scores["documents"]) == (1, True, 8 if split else 60)


@pytest.mark.parametrize(
    ("mark", "message"),
    [
        (lambda n: {"id": n}, "has ids and .* has none"),
        (lambda n: {"text": f"Part{n} ends{n}."}, "has the text"),
    ],
)
def test_shuffled_rows_are_rejected_if_the_data_has_no_ids(mark, message, tmp_path):
    rows = (mark(n) | {"probability": n % 2} for n in reversed(range(60)))
    with pytest.raises(UserError, match=message):
        evaluate(tiny.write_json_lines(tmp_path / "mine", rows), write_reviews(tmp_path))


@pytest.mark.parametrize("column", ["review_id", "Comment ID", "uuid"])
def test_rows_are_matched_by_any_id_column(column, tmp_path):
    data = write_reviews(tmp_path, **{column: lambda n: f"r{n}"})
    rows = ({column: f"r{n}", "Probability": n % 2} for n in reversed(range(60)))
    assert evaluate(tiny.write_json_lines(tmp_path / "mine", rows), data)["roc_auc"] == 1


def test_surplus_row_is_rejected(tmp_path):
    path = tiny.write_json_lines(tmp_path / "mine", [{"probability": 0.5}] * 61)
    with pytest.raises(UserError, match="line 61: a row too many"):
        evaluate(path, write_reviews(tmp_path))


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "parquet"])
def test_every_output_format_of_predict_is_read(suffix, has_ids, cli, linear_run, tmp_path):
    rng = random.Random(0)
    texts = ["", *(f"- {entry.sentences[-1].text}" for entry in ENTRIES)]
    rows = [{"review": text, "label": rng.random() < 0.5} for text in texts]
    rows = [row | {"review_id": f"-a{n}"} for n, row in enumerate(rows)] if has_ids else rows
    data = tiny.write_json_lines(tmp_path / "reviews.jsonl", rows)
    cli("predict", linear_run, data, "--out", output := tmp_path / f"out.{suffix}")
    predictor = Predictor.load(linear_run)
    probabilities = [round(predictor.predict(text).probability, 6) for text in texts[1:]]
    expected = roc_auc_score([row["label"] for row in rows[1:]], probabilities)
    assert evaluate(output, data)["roc_auc"] == pytest.approx(expected, abs=1e-4)


def test_table_output_cannot_be_scored_against_sentence_labels(cli, linear_run, entries, tmp_path):
    cli("predict", linear_run, entries / "test.jsonl", "--out", tmp_path / "out.csv")
    with pytest.raises(UserError, match="Run predict with --format jsonl"):
        evaluate(tmp_path / "out.csv", entries)


def test_stored_predictions_of_a_sampled_run_reproduce_its_score(entries, tmp_path):
    stored = train_baseline("linear", entries, tmp_path, limit=30)
    assert evaluate(tmp_path / "predictions.jsonl", entries, limit=30)["roc_auc"] == stored["roc_auc"]


def test_page_and_book_columns_are_ambiguous(tmp_path):
    with pytest.raises(UserError, match="the work could be in book or page"):
        evaluate(tmp_path, write_reviews(tmp_path, page=int))


def test_differences_are_paired(entries, tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLE_COUNT", 200)
    noises = {"noisy": 0.8, "twin": 0.8, "better": 0.7}
    files = [
        tiny.write_json_lines(tmp_path / name, make_predictions(noise)) for name, noise in noises.items()
    ]
    noisy, twin, better = compare(files, entries)["rows"]
    assert twin["difference_intervals"]["roc_auc"] == [0, 0]
    assert better["differences"]["roc_auc"] == pytest.approx(better["roc_auc"] - noisy["roc_auc"], abs=2e-5)
    # The two intervals overlap, and yet one model is surely the better.
    assert better["intervals"]["roc_auc"][0] < noisy["intervals"]["roc_auc"][1]
    assert better["difference_intervals"]["roc_auc"][0] > 0


@pytest.mark.parametrize(
    ("style", "name"), [("text", "a|b_1&c"), ("markdown", r"| a\|b\_1\&c"), ("latex", r"b\_1\&c")]
)
def test_model_name_is_escaped_in_each_table_format(style, name, cli, linear_run, entries, tmp_path):
    file = tiny.write_json_lines(tmp_path / "a|b_1&c", make_predictions())
    printed = cli("evaluate", linear_run, file, "--data", entries, "--format", style).stdout
    assert name in printed and "difference" in printed and str(tmp_path) not in printed


@pytest.mark.slow
def test_each_seed_is_trained_once_and_all_make_one_row(cli, encoder, linear_run, entries, tmp_path):
    command = ("baseline", "minilm", "--data", entries, "--model", encoder(), "--epochs", 1, "--limit", 40)
    command += ("--out", tmp_path / "small", "--seed", 1, "--seed", 2)
    assert "small (2 seeds)" in cli(*command).stdout
    assert "Training" not in cli(*command).stderr
    runs = [tmp_path / "small-seed-1", linear_run, tmp_path / "small-seed-2"]
    small, linear = compare(runs, entries)["rows"]
    seed_scores = [evaluate(run, entries)["roc_auc"] for run in runs[::2]]
    assert (small["seeds"], linear["deviations"]) == ([1, 2], {})
    assert [small["roc_auc"], small["deviations"]["roc_auc"]] == pytest.approx(
        [np.mean(seed_scores), np.std(seed_scores, ddof=1)], abs=2e-5
    )
    assert "takes one" in cli("pretrain", "--seed", 1, "--seed", 2).stderr


def test_predictions_from_marked_text_are_rejected_with_a_remedy(cli, linear_run, tmp_path):
    corpus, output_path = tmp_path / "marked.csv", tmp_path / "predictions.jsonl"
    corpus.write_text("id,text\n1,In the end <spoiler>Ann drowns</spoiler>.\n2,A short book.\n")
    cli("predict", linear_run, corpus, "--out", output_path)
    assert "evaluate RUN --data FILE" in cli("evaluate", output_path, "--data", corpus).stderr
    assert cli("evaluate", linear_run, "--data", corpus).exit_code == 0
