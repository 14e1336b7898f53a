import csv
import json
import tempfile
from pathlib import Path

import click
import pandas as pd
import pytest
from click.testing import CliRunner

from tests.baselines import tiny
from tvtropes_baselines.cli import options
from tvtropes_baselines.data import sampling
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.readers.columns import Columns
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_books import Span, UserError
from tvtropes_books.marks import MARKUPS, hide

SPLITS = ("train", "validation", "test")
REVIEWS = [
    {"id": 7, "Review Text": 'A café, "slow". Mr. Hyde dies.', "isSpoiler": True, "movie_id": "tt1"},
    {"id": 8, "Review Text": '"Lovely" music.', "isSpoiler": False, "movie_id": "tt2"},
]


def load_documents(path, **columns):
    return open_corpus(path, columns=Columns(**columns)).load_split("all")


def write_table(directory, *rows, name="mine.csv"):
    with (directory / name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return directory / name


def get_span_texts(documents):
    return [
        [
            (text, [text[start:end] for start, end in spans])
            for text, spans in zip(d.sentences, d.spans, strict=True)
        ]
        for d in documents
    ]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", lambda frame, path: frame.to_csv(path)),
        ("a.csv.gz", lambda frame, path: frame.to_csv(path, index=False, sep=";")),
        ("a.csv", lambda frame, path: frame.to_csv(path, index=False, encoding="cp1252")),
        ("a.csv", lambda frame, path: path.write_text("Review\n\n" + frame.to_csv(), "utf-8")),
        ("a.txt", lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16")),
        (
            "a.tsv",
            lambda frame, path: frame.to_csv(
                path, index=False, sep="\t", quoting=csv.QUOTE_NONE, quotechar="'"
            ),
        ),
        ("a.json", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("a.json", lambda frame, path: frame.to_json(path, orient="records", indent=2)),
        ("a.json", lambda frame, path: frame.to_json(path)),
        ("a.json", lambda frame, path: frame.to_json(path, orient="table", indent=2)),
        ("a.xlsx", lambda frame, path: frame.to_excel(path)),
        ("a.parquet", lambda frame, path: frame.to_parquet(path)),
    ],
)
def test_review_labels_are_read_from_every_format(name, save, tmp_path):
    save(pd.DataFrame(REVIEWS), tmp_path / name)
    documents = load_documents(tmp_path)
    assert [(d.id, d.work, d.sentences, d.labels) for d in documents] == [
        ("7", "tt1", ['A café, "slow".', "Mr. Hyde dies."], [True, True]),
        ("8", "tt2", ['"Lovely" music.'], [False]),
    ]
    assert (documents.by_review, documents.has_spans) == (True, False)


def test_sampling_keeps_reviews_complete(tmp_path):
    documents = load_documents(tiny.write_json_lines(tmp_path / "a.jsonl", REVIEWS))
    for sample in (
        sampling.balance_classes(documents),
        sampling.split_into_sentences(documents),
        documents.take([0, 1]),
    ):
        assert sample.by_review
        assert sample.sentence_counts.tolist() == [2, 1]


@pytest.mark.parametrize(("column", "text"), [("text", "Mr. Hyde dies."), ("Sentence", "He dies. Yes.")])
def test_a_sentence_in_each_row_is_not_by_review(column, text, tmp_path):
    documents = load_documents(
        write_table(tmp_path, (column, "label"), (text, "yes"), ("Tea.", "not spoiler"))
    )
    assert [(d.sentences, d.labels) for d in documents] == [([text], [True]), (["Tea."], [False])]
    assert not documents.by_review


def test_all_splits_share_one_label_policy(tmp_path):
    write_table(tmp_path, ("text", "label"), ("Ann dies. Bob too.", 1), name="train.csv")
    write_table(tmp_path, ("TEXT", "Label"), ("Tea.", 0), name="test.csv")
    write_table(tmp_path, ("text",), ("Cake.",), name="unlabelled.csv")
    corpus = open_corpus(tmp_path)
    assert corpus.load_split("test").by_review
    assert corpus.load_split("unlabelled")[0].sentences == ["Cake."]


@pytest.mark.parametrize("markup", MARKUPS)
def test_marks_become_spans_and_are_removed(markup, tmp_path):
    """Escapes go in the rows without marks too, or they would tell those rows apart."""
    text = "So [sic] & *Mr. McCoy* dies. Ann too! It's <sad>."
    marked = hide(text, [Span(text.index("McCoy"), text.index(" too"))], markup)
    documents = load_documents(write_table(tmp_path, ("text",), (marked,), (hide(text, [], markup),)))
    sentences = ["So [sic] & *Mr. McCoy* dies.", "Ann too!", "It's <sad>."]
    assert get_span_texts(documents) == [
        list(zip(sentences, [["McCoy* dies."], ["Ann"], []], strict=True)),
        [(sentence, []) for sentence in sentences],
    ]
    assert documents.labels.tolist() == [True, True, False, False, False, False]
    assert not documents.by_review


def test_padded_and_mixed_marks_beside_labels_that_agree(tmp_path):
    rows = [("It is  ( >! Ann !< ) .", 1), ("He leaves||. Bob dies||.", 1), ("Tea.", 0)]
    assert get_span_texts(load_documents(write_table(tmp_path, ("text", "label"), *rows))) == [
        [("It is (Ann).", ["Ann"])],
        [("He leaves.", []), ("Bob dies.", ["Bob dies"])],
        [("Tea.", [])],
    ]


def test_stray_marks_do_not_overrule_the_labels(tmp_path, caplog):
    path = write_table(tmp_path, ("text", "label"), ("Good ||acting||. See it.", 0), ("Ann dies.", 1))
    documents = load_documents(path)
    assert (documents[0].sentences, documents.has_spoiler.tolist()) == (
        ["Good acting.", "See it."],
        [False, True],
    )
    assert "line 2: the label disagrees" in caplog.text
    assert load_documents(path, label="").has_spoiler.tolist() == [True, False]


@pytest.mark.parametrize(
    "spans", ["[[10, 13]]", "[(10, 13)]", "[{'start': 10, 'end': 13}]", '[[10, 14, "SPOILER"]]']
)
def test_offsets_refer_to_the_unnormalized_text(spans, tmp_path):
    path = write_table(tmp_path, ("text", "spans"), ("🙂  Tea.\r\n\nAnn dies.", spans), ("Cake.", ""))
    assert get_span_texts(load_documents(path)) == [
        [("🙂 Tea.", []), ("Ann dies.", ["Ann"])],
        [("Cake.", [])],
    ]


def test_empty_label_is_false_where_the_only_other_value_is_true(tmp_path):
    path = write_table(tmp_path, ("My Review", "Spoiler"), ("Tea.", ""), ("Ann dies.", "true"), ("", ""))
    assert load_documents(path).labels.tolist() == [False, True]


def test_library_export_combines_marks_and_the_spoiler_flag(tmp_path):
    rows = [("So <spoiler>Ann dies</spoiler>.", ""), ("Tea.", ""), ("Bob dies.", "true")]
    assert get_span_texts(load_documents(write_table(tmp_path, ("My Review", "Spoiler"), *rows))) == [
        [("So Ann dies.", ["Ann dies"])],
        [("Tea.", [])],
        [("Bob dies.", ["Bob dies."])],
    ]


@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: {"version": 1, "data": rows}])
def test_rows_may_hold_labelled_sentences(wrap, tmp_path):
    sentences = [{"text": "Tea. Cake.", "is_spoiler": False}, {"text": "Ann dies.", "is_spoiler": True}]
    (path := tmp_path / "a.json").write_text(json.dumps(wrap([{"movie_id": "tt1", "sentences": sentences}])))
    documents = load_documents(path)
    assert [(d.work, d.sentences, d.labels) for d in documents] == [
        ("tt1", ["Tea. Cake.", "Ann dies."], [False, True])
    ]
    assert not documents.by_review


def test_copies_of_a_split_must_have_the_same_rows(tmp_path):
    frame = pd.DataFrame(REVIEWS)
    frame.to_csv(tmp_path / "test.csv")
    frame.to_parquet(tmp_path / "test.parquet")
    assert len(open_corpus(tmp_path).load_split("test")) == 2
    frame[:1].to_csv(tmp_path / "test.csv")
    with pytest.raises(UserError, match=r"test\.parquet and .*test\.csv have different rows"):
        open_corpus(tmp_path)


def test_rows_without_text_are_counted(tmp_path, caplog):
    rows = [{"text": None, "label": None}, {"text": "Tea.", "label": 0}, {"text": " ", "label": 1}]
    assert len(load_documents(tiny.write_json_lines(tmp_path / "a.jsonl", rows))) == 1
    assert "excluded 2 rows" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "My notes\nwords;verdict\nTea, cake;0",
            "no usual text column. Its columns are: words, verdict",
        ),
        (
            "a.csv",
            "text,review,label\na,b,0",
            "text or review. Its columns are: text, review, label.*--text-column",
        ),
        ("a.csv", "text,label,is_spoiler\na,0,1", "label or is_spoiler.*--label-column"),
        ("a.csv", "text,label,book_id,movie_id\na,0,1,2", "book_id or movie_id.*--work-column"),
        ("a.csv", "text,label\na,-1", "line 2: label is '-1'"),
        ("a.csv", "text,label\nb,0\na,\nc,1", "line 3: label is empty"),
        ("a.csv", 'text,spans\nTea.,"[[2, 9]]"', r"line 2: spans has \[2, 9\], which is outside"),
        ("a.csv", "text,spans\nTea.,0-3", "line 2: spans has '0-3', not a list"),
        ("a.jsonl", '{"text": ["a"], "label": 0}', "line 1: text is a list"),
        ("a.jsonl", '{"text": "a", "label": 0}\n{"label": 1}', "line 2: the field 'text' is missing"),
        ("a.json", '[{"text": "a", "label": 0}, {"text": "b', "not valid JSON"),
        ("a.json", '[{"text": "a", "label": 0}, 3]', "row 2: each row must be"),
        ("a.json", r'[{"text": "a \ud83d", "label": 0}]', "row 1: text has the unpaired surrogate"),
        ("a.json", "[]", "has no rows"),
        ("a.xlsx", "PK", "Save it as CSV"),
    ],
)
def test_ambiguous_or_invalid_table_is_rejected(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        load_documents(tmp_path / name)


def test_identity_includes_the_columns_except_for_movies(tmp_path):
    path = write_table(tmp_path, ("sentence", "spoiler", "mine", "film"), ("Tea.", 0, 1, "Emma"))
    choices = [{}, {"text": "SENTENCE"}, {"label": "mine"}, {"work": "film"}, {"work": ""}]
    usual, same, *others = (open_corpus(path, columns=Columns(**c)).get_identity() for c in choices)
    assert usual == same == {"corpus": "movies", "sha256": open_corpus(path).checksums}
    assert [other["corpus"] for other in others] == ["table"] * 3
    assert len(set(map(repr, others))) == 3


def test_a_table_that_stored_runs_were_trained_on_keeps_its_splits(tmp_path):
    path = write_table(
        tmp_path, ("Title",), ("sentence", "spoiler"), *((f"Row {n}.", n % 2) for n in range(30))
    )
    assert [d.sentences[0] for d in open_corpus(path).load_split("test")] == ["Row 13.", "Row 18.", "Row 26."]


@pytest.mark.parametrize("works", [0, 3])
def test_duplicate_texts_share_a_split_when_works_are_few(works, tmp_path):
    rows = [(form.format(n), n % 2, n % 3) for form in ("Take {}. Cut.", "TAKE {}, cut!") for n in range(40)]
    corpus = open_corpus(write_table(tmp_path, ("text", "label", "film" if works else "day"), *rows))
    splits = [corpus.load_split(split) for split in SPLITS]
    assert [len({sampling.hash_text(d.sentences) for d in split}) for split in splits] == [32, 4, 4]
    assert [(len(split), split.has_spoiler.sum()) for split in splits] == [(64, 32), (8, 4), (8, 4)]
    assert corpus.load_split("all").get_summary()["works"] == (works or 40)


def test_reviews_are_split_by_their_works(tmp_path):
    rows = ({"review_text": f"Take {n}.", "is_spoiler": n % 3 == 0, "movie_id": n % 20} for n in range(100))
    tiny.write_json_lines(tmp_path / "IMDB_reviews.json", rows)
    tiny.write_json_lines(tmp_path / "IMDB_movie_details.json", [{"movie_id": 0}])
    corpus = open_corpus(tmp_path)
    assert [len({d.work for d in corpus.load_split(split)}) for split in SPLITS] == [16, 2, 2]


def test_work_names_ignore_letter_case(tmp_path):
    path = write_table(tmp_path, ("text", "label", "book"), ("Tea.", 0, "Emma"), ("Cake.", 0, " EMMA"))
    assert load_documents(path).work_names == ["Emma"]


def test_column_options_apply_to_the_tables_that_have_them(entries, movies, tmp_path):
    @click.command()
    @options.data_option
    @options.exclude_option
    @options.reader_options
    def command(data, exclude, **values):
        click.echo(json.dumps([corpus.name for corpus in options.open_corpora([data, *exclude], values)]))

    def invoke_command(*arguments):
        return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).stdout

    mine = write_table(tmp_path, ("words", "label"), ("Tea.", 0))
    names = invoke_command(
        "--data", entries, "--exclude", movies, "--exclude", mine, "--text-column", "Words"
    )
    assert json.loads(names) == ["entries", "movies", "table"]
    with pytest.raises(UserError, match=r"has no column 'wrods'\. Its columns are: words, label"):
        invoke_command("--data", mine, "--exclude", movies, "--text-column", "wrods")
    with pytest.raises(UserError, match="no columns to name"):
        invoke_command("--data", entries, "--work-column", "title")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("count", [1, 5000])
def test_full_temporary_directory_is_reported(count, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(UserError, match=r"temporary (folder|directory).*No space left.*TMPDIR") as error_info:
        DocumentStore([Document(["Tea."])] * count)
    assert str(error_info.value).startswith(tempfile.gettempdir())
