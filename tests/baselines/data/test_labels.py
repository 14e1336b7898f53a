"""Inline marks as the labels of a table."""

import csv

import pytest

from tvtropes_baselines.data.corpus import open_corpus


@pytest.fixture
def read_rows(tmp_path):
    def read_documents(*rows):
        with (path := tmp_path / "corpus.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([row] if isinstance(row, str) else row for row in rows)
        return open_corpus(path).load_split("all")

    return read_documents


def get_span_texts(documents):
    return [
        [text[start:end] for text, spans in zip(d.sentences, d.spans, strict=True) for start, end in spans]
        for d in documents
    ]


def test_separators_are_no_span_and_a_truncated_mark_is_one(read_rows):
    documents = read_rows(
        "text", "Site || Shop || Mail.", "So <spoiler>Ann dies</spoiler>.", "And <spoiler>Bob di"
    )
    assert get_span_texts(documents) == [[], ["Ann dies"], ["Bob di"]]
    assert documents[0].sentences == ["Site || Shop || Mail."]


def test_rows_with_ambiguous_marks_are_excluded_and_counted(read_rows, caplog):
    documents = read_rows(
        "text", "Emma || Austen. So ||Ann dies||.", "So || Bob dies || too.", "So ||Cy di", "Tea."
    )
    assert get_span_texts(documents) == [["Ann dies"], []]
    assert "2 rows with ambiguous spoiler marks" in caplog.text


@pytest.mark.parametrize(("marked_count", "is_advised"), [(1, False), (3, True)])
def test_ignoring_the_labels_is_advised_only_if_most_spoilers_are_marked(
    read_rows, caplog, marked_count, is_advised
):
    rows = [(f"So [spoiler]{index} dies[/spoiler].", 1) for index in range(marked_count)]
    documents = read_rows(("text", "label"), *rows, ("Ann dies.", 1), ("Bob dies.", 1), ("Tea.", 0))
    assert documents.has_spoiler.tolist() == [True] * (marked_count + 2) + [False]
    assert f"{marked_count} of the {marked_count + 2} rows" in caplog.text
    assert ("--label-column" in caplog.text) == is_advised


def test_the_flag_of_a_goodreads_export_hides_the_entire_review(read_rows):
    rows = [("So <spoiler>Ann dies</spoiler>.", "false"), ("Tea.", "false"), ("Bob dies. Cy too.", "true")]
    documents = read_rows(("My Review", "Spoiler"), *rows)
    assert get_span_texts(documents) == [["Ann dies"], [], ["Bob dies.", "Cy too."]]
