import html
from collections import Counter
from itertools import islice

import orjson
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pages import extract_entries, format_entry, format_list
from tvtropes_books import Entry, Sentence, load
from tvtropes_books.dataset import parquet
from tvtropes_books.dataset.rows import parse_entry_row, to_paper_row, to_row
from tvtropes_books.dataset.splits import assign_split, iter_stratified_splits
from tvtropes_books.sentences import split_sentences
from tvtropes_books.text.normalization import normalize_whitespace, normalize_with_spans
from tvtropes_books.text.spans import normalize_spans

WORDS = [
    "Ann",
    "the",
    "The",
    "cook",
    "window",
    "Dr.",
    "B.",
    "Vol.",
    "2",
    "'s",
    "n't",
    "é",
    "𝔄",
    "asked",
    "<",
    "&",
]
SEPARATORS = [
    " ",
    " ",
    " ",
    " ",
    "  ",
    "\n",
    "\xa0",
    ".",
    ". ",
    "...",
    "!",
    "? ",
    ",",
    '"',
    "“",
    "”",
    "(",
    ")",
    "—",
    "/",
    "\u200b",
]
texts = st.lists(st.sampled_from(WORDS + SEPARATORS), max_size=40).map("".join)


@st.composite
def draw_tagged_text(draw, text=texts):
    """Draw a text and spoiler ranges at arbitrary offsets."""
    text = draw(text)
    offsets = sorted(draw(st.lists(st.integers(0, len(text)), max_size=8)))
    return text, list(zip(offsets[::2], offsets[1::2], strict=False))


def as_html(text, ranges):
    offsets = [0, *(offset for pair in ranges for offset in pair), len(text)]
    segments = [html.escape(text[start:end]) for start, end in zip(offsets, offsets[1:], strict=False)]  # noqa: RUF007
    return "".join(f"<s>{segment}</s>" if number % 2 else segment for number, segment in enumerate(segments))


def extract_sentences(*tagged_texts):
    body = format_entry(
        "Start {}<n>{}</n>{}<q>{}</q>".format(*(as_html(*tagged_text) for tagged_text in tagged_texts))
    )
    return extract_entries(format_list(body))[0].sentences


def strip_invisible(text):
    return "".join(text.replace("\u200b", "").split())


@given(draw_tagged_text(), draw_tagged_text(), draw_tagged_text(), draw_tagged_text())
def test_spoiler_tags_never_change_text_or_sentence_boundaries(before, note, after, quote):
    tagged_texts = [before, note, after, quote]
    with_tags, without = (
        extract_sentences(*tagged_texts),
        extract_sentences(*((text, []) for text, _ in tagged_texts)),
    )

    assert [(s.text, s.kind) for s in with_tags] == [(s.text, s.kind) for s in without]
    assert not any(s.is_spoiler for s in without)


@given(draw_tagged_text())
def test_spans_cover_exactly_the_tagged_letters(tagged_text):
    text, ranges = tagged_text
    [item] = extract_entries(format_list(format_entry("Start " + as_html(text, ranges))))

    assert strip_invisible("".join(s.text for s in item.sentences)) == "Start" + strip_invisible(text)
    spoiler_text = "".join(segment for s in item.sentences for segment in s.spoilers)
    assert list(filter(str.isalnum, spoiler_text)) == [c for a, b in ranges for c in text[a:b] if c.isalnum()]


@pytest.mark.slow
@given(st.one_of(texts, st.text()))
def test_sentences_cover_the_text_in_order(text):
    sentence_ranges = split_sentences(text)

    assert [offset for sentence_range in sentence_ranges for offset in sentence_range] == sorted(
        offset for sentence_range in sentence_ranges for offset in sentence_range
    )
    assert all(text[a:b] == text[a:b].strip() != "" for a, b in sentence_ranges)
    assert "".join("".join(text[a:b].split()) for a, b in sentence_ranges) == "".join(text.split())


@given(draw_tagged_text())
def test_whitespace_normalization_preserves_span_text(tagged_text):
    text, ranges = tagged_text
    normalized_text, spans = normalize_with_spans(text, ranges)

    assert normalized_text == normalize_whitespace(text) == normalized_text.strip()
    assert "  " not in normalized_text
    assert strip_invisible("".join(normalized_text[a:b] for a, b in spans)) == strip_invisible(
        "".join(text[a:b] for a, b in ranges)
    )


sentences = st.builds(
    lambda tagged_text, kind: Sentence(tagged_text[0], normalize_spans(*tagged_text), kind),
    draw_tagged_text(st.text(min_size=1).filter(str.strip)),
    st.sampled_from(["body", "quote", "note"]),
)
entries = st.builds(
    Entry,
    **dict.fromkeys(["id", "work"], st.text(min_size=1)),
    **dict.fromkeys(["page", "trope", "title", "character"], st.text()),
    spoiler_warning=st.booleans(),
    sentences=st.lists(sentences, min_size=1, max_size=3).map(tuple),
)


@pytest.mark.slow
@given(entries)
def test_entries_round_trip_through_jsonl_and_parquet(tmp_path_factory, entry):
    directory = tmp_path_factory.getbasetemp()
    line = orjson.dumps(to_row(entry)) + b"\n"
    (directory / "trip.jsonl").write_bytes(line)
    pq.write_table(parquet.parse_json_lines(line), directory / "trip.parquet")

    assert list(load(directory / "trip.jsonl")) == list(load(directory / "trip.parquet")) == [entry]


@given(draw_tagged_text())
def test_entries_round_trip_through_the_published_format(tagged_text):
    [item] = extract_entries(format_list(format_entry("Start " + as_html(*tagged_text))))
    original = Entry(
        id="1", page="Literature/Emma", work="Literature/Emma", trope="T", sentences=item.sentences
    )
    loaded_entry = parse_entry_row(to_paper_row(to_row(original)))

    def get_content(entry):
        return [(strip_invisible(s.text), strip_invisible("".join(s.spoilers))) for s in entry.sentences]

    assert (loaded_entry.work, loaded_entry.trope, get_content(loaded_entry)) == (
        original.work,
        "T",
        get_content(original),
    )


def test_works_keep_their_splits_in_every_release():
    works = [
        "Literature/Emma",
        "Literature/Frankenstein",
        "Literature/TreasureIsland",
        "LITERATURE/treasureisland",
    ]
    assert list(map(assign_split, works)) == ["train", "validation", "test", "test"]


def test_splits_are_eighty_ten_ten():
    by_work = Counter(assign_split(f"Literature/Book{number}") for number in range(20_000))
    assert [round(by_work[split] / 20_000, 2) for split in ("train", "validation", "test")] == [0.8, 0.1, 0.1]
    assert Counter(islice(iter_stratified_splits("x"), 100)) == {"train": 80, "validation": 10, "test": 10}
