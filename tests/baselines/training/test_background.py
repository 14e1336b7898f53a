"""Additional training text: work descriptions and unlabelled background reviews."""

import json
import random

import pytest

from tests.baselines import tiny
from tvtropes_baselines import runs
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.export.model import export_run
from tvtropes_baselines.prediction import Predictor
from tvtropes_baselines.recipes import make_settings
from tvtropes_baselines.training.background import read_background
from tvtropes_baselines.training.inputs import load_splits
from tvtropes_books import UserError, load_works
from tvtropes_books.build import SAMPLE, Settings, build


def generate_reviews(seed, count):
    """Yield sentences from a vocabulary that the corpus lacks. Every 33rd is an unmarked spoiler."""
    rng = random.Random(seed)
    for index in range(count):
        words = rng.choices(tiny.GENRE_WORDS, k=5) + ["dies"] * (index % 33 == 0)
        yield " ".join(words).capitalize() + "."


@pytest.fixture
def background(tmp_path):
    (path := tmp_path / "reviews.txt").write_text("\n".join(generate_reviews(0, 700)))
    return path


@pytest.mark.slow
def test_adapted_run_finds_spoilers_in_the_background_domain(tagger_run, entries, background, cli, tmp_path):
    run, options = tmp_path / "run", ["--learning-rate", "1e-3", "--no-mixed-precision"]
    inputs = ["--from", tagger_run, "--background", background, "--data", entries]
    assert "background" in cli("baseline", "adapt", *inputs, "--out", run, *options).stdout
    results = list(Predictor.load(run).stream(generate_reviews(1, 330)))
    assert all(result.has_spoiler for result in results[::33])
    assert sum(result.has_spoiler for result in results) < 30
    assert sum(result.probability for result in results) / 330 == pytest.approx(0.03, abs=0.015)
    assert str(tmp_path) not in json.dumps(runs.read_json(run / runs.METRICS_FILE))
    with pytest.raises(UserError, match="--tune-on"):
        Predictor.load(run, recall=0.8)
    export_run(run, tmp_path / "export")
    assert "license: other" in (tmp_path / "export/README.md").read_text()


def test_background_excludes_duplicates_and_marked_sentences(background):
    initial_count = len(read_background(background))
    background.write_text(background.read_text() + "\nGood fun. ||Ann dies. Bob|| too. GOOD FUN! The end.")
    assert [d.sentences[0] for d in read_background(background)][initial_count:] == ["Good fun.", "The end."]


def test_background_is_added_to_training_without_held_out_sentences(entries, background):
    corpus = open_corpus(entries)
    background.write_text(
        "\n".join([background.read_text(), *(d.sentences[0] for d in corpus.load_split("test"))])
    )
    splits = load_splits(corpus, make_settings("linear", "entries", background=str(background)), [], [], True)
    assert splits.test.unseen_mask.all()
    assert len(splits.seen_fingerprints) > corpus.load_split("train").sentence_counts.sum() + 500


def test_short_or_missing_background_is_rejected(entries, background, tmp_path):
    background.write_text("One review. And no more.")
    with pytest.raises(UserError, match=r"reviews\.txt: has 2 distinct sentences"):
        train_baseline("linear", entries, tmp_path / "run", background=str(background))
    with pytest.raises(UserError, match="adapt requires --from"):
        train_baseline("adapt", entries, tmp_path / "run")


def test_descriptions_are_added_for_training_works_only(entries, tmp_path):
    build([SAMPLE], tmp_path, Settings(workers=1))
    splits = load_splits(open_corpus(tmp_path), make_settings("tagger", "entries"), [], [], True)
    descriptions = [document for document in splits.train if not document.id]
    works = {work.work: work for work in load_works(tmp_path) if work.split == "train" and work.description}
    assert {document.work for document in descriptions} == set(works)
    assert all(document.sentences[0] in works[document.work].description for document in descriptions)
    with pytest.raises(UserError, match="has no descriptions"):
        train_baseline("linear", entries, tmp_path / "run", descriptions=True)
