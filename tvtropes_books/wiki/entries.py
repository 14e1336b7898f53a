"""Extraction of trope entries from an article's lists."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypedDict

from tvtropes_books.records import SentenceType, Span
from tvtropes_books.sentences import Splitter, split_sentences
from tvtropes_books.text.normalization import normalize_with_offsets
from tvtropes_books.text.spans import clip_spans, normalize_spans
from tvtropes_books.wiki import names
from tvtropes_books.wiki.headings import Heading, has_trope_name, parse_heading
from tvtropes_books.wiki.markup import (
    STRAY_MARKUP,
    TROPE_LIST_HEADING,
    Element,
    ItemList,
    Passage,
    get_label_text,
    iter_item_lists,
    iter_list_items,
    read_passages,
)

_MAX_LIST_DEPTH = 3  # anthology, story, trope
_TOPIC_NAMESPACES = ("Myth/", "UsefulNotes/")  # editors list these pages like tropes
_WORD_CHARACTER = re.compile(r"\w")
_ONLY_PUNCTUATION = re.compile(r"[\s.,:;*/–—-]*")


class SentenceRow(TypedDict):
    """A `records.Sentence` in its stored form, which is several times faster to create and serialize."""

    text: str
    is_spoiler: bool
    spans: tuple[Span, ...]
    kind: SentenceType


@dataclass(slots=True)
class PageEntry:
    """A trope entry as its page shows it, before the page is assigned to a work."""

    trope: str
    trope_id: str
    trope_is_spoiler: bool
    section: str
    character: str
    sentences: list[SentenceRow]


@dataclass(slots=True)
class TropeList:
    """The result of `extract_trope_list`. Every list item is in exactly one of these."""

    entries: list[PageEntry] = field(default_factory=list)
    bare_tropes: list[PageEntry] = field(default_factory=list)  # a name with no text
    continuation_count: int = 0  # items whose text was appended to the preceding entry
    non_entry_count: int = 0


def extract_trope_list(article: Element, splitter: Splitter = split_sentences) -> TropeList:
    """Extract the entries of `article`, and split their text into sentences with `splitter`."""
    result = TropeList()
    for item_list in iter_item_lists(article):
        _add_entries(result, item_list, splitter, depth=1)
    result.bare_tropes = [entry for entry in result.entries if not entry.sentences]
    result.entries = [entry for entry in result.entries if entry.sentences]
    return result


def has_entries(element: Element) -> bool:
    """Return whether any list under `element` has an entry or a bare trope."""
    trope_list = extract_trope_list(element, splitter=lambda text, titles: [])
    return bool(trope_list.entries or trope_list.bare_tropes)


def _add_entries(result: TropeList, item_list: ItemList, splitter: Splitter, depth: int) -> None:
    """Append the entries of `item_list` to `result`, and count its other items."""
    contents = [read_passages(element) for element in item_list.items]
    headings = [parse_heading(passages[0]) if passages else None for passages in contents]
    is_trope_list = _is_trope_list(headings, item_list.section)
    previous_entry: PageEntry | None = None
    for element, passages, heading in zip(item_list.items, contents, headings, strict=True):
        if heading and _is_entry(heading, is_trope_list):
            previous_entry = _create_entry(passages, heading, item_list, splitter)
            result.entries.append(previous_entry)
        elif is_trope_list and previous_entry and passages and not (heading and heading.is_delimited):
            previous_entry.sentences += _split_passages(passages, splitter)
            result.continuation_count += 1
        else:
            result.non_entry_count += 1
            if passages:
                previous_entry = None
            if len(passages) > 1 and depth < _MAX_LIST_DEPTH:  # an anthology nests a list under each story
                title = get_label_text(passages[:1])
                nested = TropeList()
                _add_entries(
                    nested,
                    item_list._replace(items=list(iter_list_items(element)), section=title),
                    splitter,
                    depth + 1,
                )
                result.entries += nested.entries


def _is_trope_list(headings: list[Heading | None], section: str) -> bool:
    """Return whether most items link to a trope. A cast list does too, but behind characters' names."""
    linked = [heading for heading in headings if heading and heading.links_to_trope]
    if 2 * len(linked) <= len(headings):
        return False
    if TROPE_LIST_HEADING.search(section) or (len(linked) == 1 and linked[0].has_colon):
        return True
    return 2 * sum(map(has_trope_name, linked)) >= len(linked)


def _is_entry(heading: Heading, is_trope_list: bool) -> bool:
    if not is_trope_list:
        return heading.links_to_trope and heading.has_colon and has_trope_name(heading, exact=True)
    if heading.links_to_trope or heading.has_colon or heading.link.startswith(_TOPIC_NAMESPACES):
        return True
    return heading.is_delimited and not names.is_trope_subpage(heading.link)


def _create_entry(
    passages: list[Passage], heading: Heading, item_list: ItemList, splitter: Splitter
) -> PageEntry:
    first, name = passages[0], heading.name
    sentences = _split_passage(first, splitter, heading.end)
    if len(passages) > 1:
        sentences += _split_passages(passages[1:], splitter)
    return PageEntry(
        _normalize_trope_name(name),
        names.get_title(heading.link) if heading.links_to_trope else heading.link,
        bool(first.spoiler_spans) and any(name[start:end].strip() for start, end in first.spoiler_spans),
        item_list.section,
        item_list.character,
        sentences,
    )


@lru_cache(maxsize=1 << 15)
def _normalize_trope_name(name: str) -> str:
    return normalize_with_offsets(name, STRAY_MARKUP)[0]


def _split_passages(passages: list[Passage], splitter: Splitter) -> list[SentenceRow]:
    return [sentence for passage in passages for sentence in _split_passage(passage, splitter)]


def _split_passage(passage: Passage, splitter: Splitter, text_start: int = 0) -> list[SentenceRow]:
    """Return the sentences of `passage.text[text_start:]`, each followed by the sentences of its notes."""
    text, offsets = normalize_with_offsets(passage.text, STRAY_MARKUP, text_start)
    to_target, kind = offsets.to_target, passage.kind
    boundaries = []
    if not _ONLY_PUNCTUATION.fullmatch(text):
        titles = ((to_target(start), to_target(end)) for start, end in passage.titles if end > text_start)
        boundaries = splitter(text, titles)
    if not passage.spoiler_spans and not passage.notes:
        return [
            {"text": text[start:end], "is_spoiler": False, "spans": (), "kind": kind}
            for start, end in boundaries
        ]

    spoiler_spans = normalize_spans(text, offsets.to_target_spans(passage.spoiler_spans))
    complete_spans = set(spoiler_spans)
    notes = [(to_target(offset), note) for offset, note in reversed(passage.notes)]
    sentences: list[SentenceRow] = []
    for next_index, (start, end) in enumerate(boundaries, start=1):
        sentence_text = text[start:end]
        # A tag that opens just before the previous sentence's period does not make that sentence a spoiler.
        clipped = [
            span
            for span in clip_spans(spoiler_spans, start, end)
            if _WORD_CHARACTER.search(sentence_text, *span)
            or span == (0, end - start)
            or (start + span[0], start + span[1]) in complete_spans
        ]
        spans = normalize_spans(sentence_text, clipped)
        sentences.append({"text": sentence_text, "is_spoiler": bool(spans), "spans": spans, "kind": kind})
        while notes and next_index < len(boundaries) and notes[-1][0] <= boundaries[next_index][0]:
            sentences += _split_passages(notes.pop()[1], splitter)
    for _, note in reversed(notes):
        sentences += _split_passages(note, splitter)
    return sentences
