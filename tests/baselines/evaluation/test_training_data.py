"""Evaluation excludes training data, and shows the paper's scores only for the paper's test sets."""

import gzip
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.baselines import tiny
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data import decontamination
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.evaluation import evaluate, published_results
from tvtropes_books import UserError
from tvtropes_books.dataset.rows import to_row

TRAIN, TEST = list(tiny.make_entries("train", 160)), list(tiny.make_entries("test", 40))


def count_sentences(entries):
    return sum(len(entry.sentences) for entry in entries)


def copy_with_test_set(entries, directory, test):
    shutil.copytree(entries, directory)
    return tiny.write_json_lines(directory / "test.jsonl", map(to_row, test)).parent


@pytest.mark.parametrize("command", ["evaluate", "analyze"])
@pytest.mark.parametrize("name", ["train.jsonl", "other.jsonl.gz"])
def test_training_data_is_rejected_in_any_file(command, name, cli, linear_run, tmp_path):
    renamed = (replace(entry, id="", work=f"Film/X{n % 20}") for n, entry in enumerate(reversed(TRAIN)))
    result = cli(command, linear_run, "--data", tiny.write_json_lines(tmp_path / name, map(to_row, renamed)))
    assert result.exit_code == 1 and not result.stdout
    assert (
        f"{name}: {count_sentences(TRAIN)} of its {count_sentences(TRAIN)} sentences are in the training"
        in result.stderr
    )


def test_the_training_split_is_scored_when_asked_for_and_labelled_as_such(cli, linear_run, entries):
    printed = cli("evaluate", linear_run, "--data", entries, "--split", "train").stdout
    assert f"{count_sentences(TRAIN)} sentences" in printed and "scores on training data" in printed


def test_training_sentences_are_excluded_and_counted_by_every_command(cli, linear_run, entries, tmp_path):
    data = copy_with_test_set(entries, tmp_path / "data", [*TEST, *TRAIN[:10]])
    commands = [
        ("evaluate", linear_run),
        ("analyze", linear_run, "--no-entities", "--out", tmp_path),
        ("baseline", "linear", "--out", tmp_path / "run"),
        ("blend", linear_run, tmp_path / "run", "--out", tmp_path / "blend"),
        ("evaluate", tmp_path / "run/predictions.jsonl"),
    ]
    for command in commands:
        scores = json.loads(cli(*command, "--data", data, "--json").stdout)
        assert (scores["sentences"], scores["left_out"]) == (
            count_sentences(TEST),
            count_sentences(TRAIN[:10]),
        )


def test_a_test_set_that_is_training_data_is_rejected_before_training(entries, tmp_path):
    with pytest.raises(UserError, match=r"test\.jsonl: .* too few to evaluate"):
        train_baseline(
            "electra", copy_with_test_set(entries, tmp_path / "data", TRAIN[:40]), tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


def test_the_held_out_split_of_a_single_file_is_identified_by_content(entries, tmp_path):
    metrics = train_baseline("linear", entries / "train.jsonl", tmp_path / "run", limit=100)
    (compressed := tmp_path / "copy.jsonl.gz").write_bytes(
        gzip.compress((entries / "train.jsonl").read_bytes())
    )
    again = evaluate(tmp_path / "run", compressed)
    assert (again["split"], again["sentences"]) == ("test", metrics["sentences"])
    assert evaluate(tmp_path / "run", entries / "test.jsonl")["documents"] == 40


@pytest.mark.parametrize(
    ("recurring", "left_out"),
    [
        (["What could go wrong?"], 0),
        (["I was sent this book by its publisher in return for a review."] * 9, 0),
        (["The cook poisons the tea and blames it on the vicar."], 1),
        ([f"Suspect {number} did it." for number in range(9)], 9),
    ],
)
def test_a_stock_phrase_is_no_leak(recurring, left_out):
    texts = [*recurring, *(f"New sentence {number}." for number in range(50))]
    documents = DocumentStore(Document([text], work=str(number)) for number, text in enumerate(texts))
    seen = decontamination.compute_fingerprints([Document([text.upper() for text in recurring])])
    assert (~decontamination.compute_unseen_mask(documents, "test", [], seen)).sum() == left_out


@pytest.mark.parametrize(
    "frame", ["The Mole: {}", "It opens well. {} Then it ends.", "Big Bad: It opens. {}"]
)
def test_a_training_sentence_is_detected_inside_a_longer_one(frame):
    trained = "The cook poisons the tea and blames it on the vicar."
    documents = DocumentStore(
        Document([text]) for text in (frame.format(trained), "Fine.", frame.format("New."))
    )
    seen = decontamination.compute_fingerprints([Document([trained, "It opens well."])])
    assert decontamination.compute_unseen_mask(documents, "test", [], seen).tolist() == [False, True, True]


@pytest.mark.slow
def test_an_encoder_from_a_run_inherits_its_training_fingerprints(tagger_run, entries, tmp_path):
    data = copy_with_test_set(entries, tmp_path / "data", list(tiny.make_entries("train", 300))[200:])
    with pytest.raises(UserError, match=r"training data of \S+tagger, which leaves too few"):
        train_baseline("minilm", data, tmp_path / "run", model=str(tagger_run / "encoder"))


def test_validation_data_is_reported_in_any_file(cli, linear_run, entries, tmp_path):
    copy = shutil.copy(entries / "validation.jsonl", tmp_path / "mine.jsonl")
    assert "holds the validation data" in cli("evaluate", linear_run, "--data", copy).stderr
    assert "inflates" in cli("evaluate", linear_run, "--data", entries, "--split", "validation").stdout


def test_the_papers_score_is_shown_only_for_its_test_set(
    cli, linear_run, entries, movies, tmp_path, monkeypatch
):
    for data in (
        entries,
        movies,
        tiny.write_books(tmp_path / "books"),
        tiny.write_goodreads(tmp_path / "reviews"),
    ):
        printed = cli("evaluate", linear_run, "--data", data, "--split", "test").stdout
        assert "ROC AUC" in printed and "Paper" not in printed and "toy data" in printed
    fingerprints = decontamination.compute_fingerprints(open_corpus(movies).load_split("test"))
    monkeypatch.setattr(
        published_results, "MOVIES_TEST", (len(fingerprints), int(np.unique(fingerprints).sum()))
    )
    assert "0.812" in cli("evaluate", linear_run, "--data", movies).stdout
    assert "Paper" not in cli("evaluate", linear_run, "--data", movies, "--split", "validation").stdout
