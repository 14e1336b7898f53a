"""Extraction of an article's description: the prose above its trope list."""

import re
from collections.abc import Iterator
from copy import copy
from itertools import islice

from lxml import etree

from tvtropes_books.records import Span
from tvtropes_books.text.normalization import normalize_with_offsets
from tvtropes_books.text.spans import normalize_spans
from tvtropes_books.wiki.entries import has_entries
from tvtropes_books.wiki.markup import STRAY_MARKUP, Element, Passage, get_plain_text, read_passages

_DIVIDERS = frozenset({"hr", "h1", "h2", "h3", "h4"})
_FLOATING_CLASS = re.compile(r"acaption|quote(?:right|left)|floatbox")
_LIST_INTRODUCTION = re.compile(r"(?i).{0,150}\b(?:tropes|examples)\b[^.!?]{0,100}:|tropes|examples")
_WORD_CHARACTER = re.compile(r"\w")
_MAX_WARNING_LENGTH = 200
_SAMPLED_ITEM_COUNT = 8


def read_description(article: Element) -> list[Passage]:
    """Return the paragraphs of the first section of `article` that has prose, with normalized whitespace.

    Image captions, epigraphs and notes are excluded. The list is empty if no prose precedes the trope list.
    """
    return next(filter(None, map(_read_paragraphs, _iter_sections(article))), [])


def join_paragraphs(paragraphs: list[Passage]) -> tuple[str, tuple[Span, ...]]:
    """Return the text of `paragraphs`, one to a line, and the spoiler spans in that text."""
    spans, offset = [], 0
    for paragraph in paragraphs:
        for start, end in (
            normalize_spans(paragraph.text, paragraph.spoiler_spans) if paragraph.spoiler_spans else ()
        ):
            spans.append(Span(offset + start, offset + end))
        offset += len(paragraph.text) + 1
    return "\n".join(paragraph.text for paragraph in paragraphs), tuple(spans)


def _iter_sections(article: Element) -> Iterator[Element]:
    """Yield a copy of each part of `article` between rules and headings, up to the trope list."""
    section = etree.Element("div")
    section.text = article.text
    for child in article:
        if _is_trope_list_start(child):
            break
        if child.tag in _DIVIDERS:
            yield section
            section = etree.Element("div")
            section.text = child.tail
        elif _FLOATING_CLASS.search(child.get("class", "")):
            etree.SubElement(section, "br").tail = child.tail
        else:
            section.append(copy(child))  # lxml copies the subtree
    yield section


def _is_trope_list_start(element: Element) -> bool:
    """Return whether `element` is the trope list's heading, its first folder or the list itself."""
    if element.tag in _DIVIDERS:
        heading = get_plain_text(element).lower()
        return ("tropes" in heading or "examples" in heading) and "spoiler" not in heading
    if next(element.iter("div", "li"), None) is None:  # an ordinary paragraph
        return False
    if any("folderlabel" in div.get("class", "") for div in element.iter("div")):
        return True
    first_items = list(islice(element.iter("li"), _SAMPLED_ITEM_COUNT))
    if not first_items:
        return False
    sample = etree.Element("div")
    etree.SubElement(sample, "ul").extend(map(copy, first_items))
    return has_entries(sample)


def _read_paragraphs(section: Element) -> list[Passage]:
    """Return no paragraphs if `section` is only an epigraph, a spoiler warning or a list's introduction."""
    paragraphs: list[Passage] = []
    for passage in read_passages(section):
        if paragraphs or passage.kind == "body":
            paragraph = _normalize_passage(passage)
            if _WORD_CHARACTER.search(paragraph.text):
                paragraphs.append(paragraph)
    if paragraphs and _LIST_INTRODUCTION.fullmatch(paragraphs[-1].text):
        paragraphs.pop()
    texts = (paragraph.text for paragraph in paragraphs)
    is_warning = all(len(text) < _MAX_WARNING_LENGTH and "spoiler" in text.lower() for text in texts)
    return [] if is_warning else paragraphs


def _normalize_passage(passage: Passage) -> Passage:
    """Normalize the whitespace of `passage`, and adjust its offsets. Its notes are dropped."""
    text, offsets = normalize_with_offsets(passage.text, STRAY_MARKUP)
    to_target = offsets.to_target
    return Passage(
        passage.kind,
        text,
        spoiler_spans=[(to_target(start), to_target(end)) for start, end in passage.spoiler_spans],
        titles=[(to_target(start), to_target(end)) for start, end in passage.titles],
        links=[(to_target(start), to_target(end), url) for start, end, url in passage.links],
    )
