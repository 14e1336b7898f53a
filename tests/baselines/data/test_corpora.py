import shutil
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.baselines import tiny
from tvtropes_baselines.data import sampling
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.readers.tabular import format_trope_name
from tvtropes_baselines.training.objectives.examples import ChunkDataset
from tvtropes_books import UserError
from tvtropes_books.io.text import read_json_lines

SPLITS = ("train", "validation", "test")
TABLE = (
    "sentence,spoiler,verb,page,trope\r\n"
    '"Ann,  the\r\ncook , dies.",True,True,Show,TheMole\r\n'
    "Tea.,False,True,Show,Gag\r\n"
)


def load_documents(path, split="all"):
    return list(open_corpus(path).load_split(split))


def test_each_corpus_is_recognised(entries, movies, tmp_path):
    books, goodreads = tiny.write_books(tmp_path / "b"), tiny.write_goodreads(tmp_path / "g")
    corpora = list(map(open_corpus, (entries, books, movies, goodreads)))
    assert [corpus.name for corpus in corpora] == ["entries", "books", "movies", "goodreads"]
    assert [len(corpus.load_split("validation")) for corpus in corpora] == [40, 40, 60, 30]
    assert [corpus.load_split("test").has_spans for corpus in corpora] == [True, True, False, False]


def test_parquet_and_the_published_layout_give_the_same_documents(entries, tmp_path):
    rows = [row for _, row in read_json_lines(entries / "test.jsonl")]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "test.parquet")
    expected = load_documents(entries, "test")
    assert load_documents(tmp_path, "test") == expected
    published = load_documents(tiny.write_books(tmp_path / "books"), "test")
    assert [(d.sentences, d.spans) for d in published] == [(d.sentences, d.spans) for d in expected]


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\r\n", "\n"),
        TABLE.replace("\r\n", "\r"),
        "My export\n\n" + TABLE.replace("sentence,spoiler", "Sentence,SPOILER") + ",,,,\n\n",
        TABLE.replace("True", "TRUE").replace("False", "0"),
        *(
            TABLE.replace(",", separator).replace(f"Ann{separator}", "Ann,").replace(f" {separator} ", " , ")
            for separator in ";\t"
        ),
    ],
)
def test_table_dialects_give_the_same_documents(content, tmp_path):
    (path := tmp_path / "Movies.CSV").write_bytes(content.encode())
    rows = [(d.sentences, d.labels, d.trope, d.work) for d in load_documents(path)]
    assert rows == [
        (["Ann, the cook, dies."], [True], "The Mole", "Show"),
        (["Tea."], [False], "Gag", "Show"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "has no rows"),
        ("a.csv", "sentence,spoiler\n", "has no rows"),
        ("a.csv", "sentence,spoiler\nTea.,False\nAnn.,maybe\n", "line 3: spoiler is 'maybe'"),
        ("a.csv", "sentence,spoiler\nTea, then.,False\n", "line 2: 3 cells"),
        ("a.csv", 'sentence,spoiler\n"Tea.,False\n', "line 2: a quotation mark"),
        ("a.jsonl", "\n", "has no rows"),
        ("a.jsonl", '{"text": "Tea."}', "no usual label column.* Its columns are: text"),
        ("a.jsonl", '{"book_id": 1, "review_sentences": []}\n{"book_id": 1, "revi', "line 2: not valid JSON"),
        ("a.jsonl", '{"book_id": 1, "review_sentences": [["Tea.", 0]]}', "line 1: not a valid review"),
        ("a.jsonl", '{"review_sentences": [[0, "Tea."]]}', "line 1: the field 'book_id' is missing"),
        ("a.jsonl", '{"book_id": 1, "review_sentences": [], "genres": {"jazz": 1}}', "'jazz' is not one of"),
        ("a.json.gz", "plain text", "not valid JSON"),
    ],
)
def test_invalid_data_is_rejected_with_its_cause(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        load_documents(tmp_path / name)


def test_two_candidate_files_for_a_split_are_rejected(movies, tmp_path):
    directory = shutil.copytree(movies, tmp_path / "movies")
    shutil.copy(directory / "test.balanced.csv", directory / "old-test.csv")
    with pytest.raises(UserError, match="cannot tell which is the test file"):
        open_corpus(directory)


@pytest.mark.parametrize(
    ("identifier", "name"),
    [("YouHave48Hours", "You Have 48 Hours"), ("ItTakesAThief.html", "It Takes A Thief"), ("BFG", "BFG")],
)
def test_trope_names_are_spaced(identifier, name):
    assert format_trope_name(identifier) == name


def test_one_file_of_entries_is_split_by_work(entries):
    corpus = open_corpus(entries / "train.jsonl")
    works = [{document.work for document in corpus.load_split(split)} for split in SPLITS]
    assert list(map(len, works)) == [10, 1, 1]
    assert len(set.union(*works)) == 12


def test_goodreads_is_split_80_10_10_in_each_class_and_balanced_within_its_splits(tmp_path):
    corpus = open_corpus(tiny.write_goodreads(tmp_path) / "goodreads_reviews_spoiler.json.gz")
    splits = [corpus.load_split(split) for split in SPLITS]
    assert [(len(s), s.has_spoiler.sum()) for s in splits] == [(240, 80), (30, 10), (30, 10)]
    assert sorted(repr(d) for s in splits for d in s) == sorted(map(repr, corpus.load_split("all")))
    assert [(len(s), s.has_spoiler.sum()) for s in map(sampling.balance_classes, splits)] == [
        (160, 80),
        (20, 10),
        (20, 10),
    ]
    assert {d.work: d.genres for d in splits[0]}["1"] == {"poetry": 7, "fiction": 2}


def test_sample_keeps_the_spoiler_fraction_and_consistent_arrays(tmp_path):
    sample = sampling.sample_documents(open_corpus(tiny.write_goodreads(tmp_path)).load_split("train"), 30)
    assert (len(sample), sample.has_spoiler.sum()) == (30, 10)
    assert sample.labels.tolist() == [label for document in sample for label in document.labels]
    assert [s for chunk in ChunkDataset(sample, 2, "even") for s in chunk.sentences] == [
        s for d in sample for s in d.sentences
    ]


def test_the_text_of_a_corpus_stays_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("tvtropes_books.io.text.BLOCK_BYTES", 50_000)
    rows = ({"book_id": number % 9, "review_sentences": [[0, "tea" * 40]] * 13} for number in range(3000))
    path = tiny.write_json_lines(tmp_path / "reviews.jsonl", rows)
    tracemalloc.start()
    documents = open_corpus(path).load_split("train")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(documents) == 2400
    assert peak < path.stat().st_size / 4
