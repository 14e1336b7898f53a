"""Sentence segmentation of informal text and HTML."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvtropes_books
from tvtropes_baselines.data.segmentation import segment_text
from tvtropes_books.build import SAMPLE, Settings, build
from tvtropes_books.text.normalization import normalize_whitespace


@pytest.mark.parametrize(
    "source",
    [
        "It drags.|The pilot is lost at the end.|I wept.|A pity.|I'm cursor",
        "The pilot drowns.|Altogether a good read!|Ann agrees.",
        'She says "go."|He goes (at last).|Worth 8/10.|Buy it...|The end.',
        "adored it. |the pilot is lost. |why? |so sad! |oh well",
        "it ends so.|it was fine.|the pilot died.|i wept",
        "Good fun. |but he is 12. |sad",
        "mr. reed meets dr. hart in st. louis at 5 p.m. sharp, with hats etc. and tea",
        "Mr.Reed reads J.K.Hart A.K.A Ann ...And Bob in the U.S.A. for a Ph.D at 2.50 a page",
        "See Books.Com, notes.txt, www.a.org/b.The or https://a.org/x?Id=1 or ann.Reed@a.org",
        'They stage Oklahoma! in a barn... and "why?" she asks',
    ],
)
def test_informal_boundaries_are_split_and_abbreviations_are_not(source):
    text = source.replace("|", "")
    segments = segment_text(text)
    assert [text[segment.start : segment.end] for segment in segments] == [
        sentence.strip() for sentence in source.split("|")
    ]
    assert all(segment.normalized == text[segment.start : segment.end] for segment in segments)


def test_html_breaks_end_a_sentence_and_tags_are_removed():
    text = "<p>My review<BR>A <i>good</i> read.<br /><br/>I <3 it <sigh></p>"
    segments = segment_text(text)
    assert [segment.normalized for segment in segments] == ["My review", "A good read.", "I <3 it <sigh>"]
    assert (
        text[segments[1].start : segments[1].end],
        segments[1].start,
        segments[1].to_source_span(2, 6),
    ) == (
        "A <i>good</i> read.",
        16,
        (5, 9),
    )


@given(
    st.lists(st.sampled_from([*'ab."(),! \n\t\u200b\xad\x85😀', "It ends. ", "The "]), max_size=20).map(
        "".join
    )
)
def test_sentences_cover_the_text_in_order(text):
    cursor = 0
    for segment in segment_text(text):
        start, end = segment.start, segment.end
        assert segment.to_source_span(0, len(segment.normalized)) == (0, end - start)
        assert cursor <= start < end and not normalize_whitespace(text[cursor:start])
        assert "".join(normalize_whitespace(text[start:end]).split()) == "".join(segment.normalized.split())
        cursor = end
    assert not normalize_whitespace(text[cursor:])


def test_sentence_boundaries_match_those_of_build(tmp_path):
    build([SAMPLE], tmp_path, Settings(workers=1))
    entries = [e for e in tvtropes_books.load(tmp_path / "train.jsonl") if len(e.sentences) > 1]
    texts = [[s.text for s in e.sentences] for e in entries if {s.kind for s in e.sentences} == {"body"}]
    assert len(texts) > 5
    assert [[segment.normalized for segment in segment_text(" ".join(text))] for text in texts] == texts


def test_an_empty_line_ends_a_sentence_and_wrapping_does_not():
    segments = segment_text("My review\r\n\r\nI liked\nAnn")
    assert [segment.normalized for segment in segments] == ["My review", "I liked Ann"]
