"""A built dataset's entries get their genres from its works table."""

import json
import shutil

import pytest

from tvtropes_baselines.analysis import analyze
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_books import UserError
from tvtropes_books.build import SAMPLE, Settings, build


@pytest.fixture(scope="module")
def sample_dataset(tmp_path_factory):
    build([SAMPLE], directory := tmp_path_factory.mktemp("sample"), Settings(workers=1))
    return directory


@pytest.fixture
def data(sample_dataset, tmp_path):
    return shutil.copytree(sample_dataset, tmp_path / "data")


def get_genres(corpus, split):
    return {document.work: document.genres for document in corpus.load_split(split)}


def test_entries_get_genres_whether_the_corpus_is_a_directory_or_a_file(data):
    genres_by_work = get_genres(open_corpus(data), "train")
    assert genres_by_work["Literature/Emma"] == {"fiction": 1, "romance": 1}
    (data / "works.jsonl").unlink()  # works.parquet is used instead
    assert get_genres(open_corpus(data / "train.jsonl"), "all") == genres_by_work


def test_works_and_tropes_tables_are_not_splits(data, tmp_path):
    assert set(open_corpus(data).files) == {"train", "validation", "test", "unlabelled"}
    (directory := tmp_path / "unsplit").mkdir()
    for name, new_name in [("train", "entries"), ("works", "works"), ("tropes", "tropes")]:
        shutil.copy(data / f"{name}.jsonl", directory / f"{new_name}.jsonl")
    assert open_corpus(directory).files == {"all": directory / "entries.jsonl"}


def test_identity_depends_on_genres_only_for_a_model_that_uses_them(data):
    def get_identities_after(change):
        rows = [json.loads(line) | change for line in (data / "works.jsonl").read_bytes().splitlines()]
        (data / "works.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return open_corpus(data).get_identity(), open_corpus(data).get_identity(reads_genres=True)

    without_genres, with_genres = get_identities_after({})
    assert get_identities_after({"title": "Other"}) == (without_genres, with_genres)
    assert get_identities_after({"genres": ["poetry"]})[1] != with_genres
    assert get_identities_after({"genres": None}) == (without_genres, without_genres)


def test_unrelated_works_file_is_ignored_and_missing_genres_are_reported(data):
    (data / "works.jsonl").write_text('{"work": "To read"}')
    corpus = open_corpus(data)
    with pytest.raises(UserError, match=r"works\.jsonl"):
        corpus.check_genres(corpus.load_split("train"))


@pytest.mark.slow
def test_genre_attention_is_analyzed_on_a_built_dataset(sample_dataset, encoder, tmp_path):
    run = tmp_path / "run"
    train_baseline(
        "bert", sample_dataset, run, model=encoder(), genres="append", epochs=1, mixed_precision=False
    )
    rows = analyze(run, sample_dataset, exact=True)["attention"]["rows"]
    assert {row["class"] for row in rows} == {"both", "non-spoiler", "spoiler"}
    assert all(0 < row["real"] < 1 for row in rows)
