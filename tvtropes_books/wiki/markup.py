"""Conversion of an article's HTML to passages of text, with the offsets of their spoilers, links and notes.

Every selector for the inside of an article is in this module.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from lxml import etree

from tvtropes_books.records import SentenceType
from tvtropes_books.text.spans import OffsetMap

Element: TypeAlias = etree._Element

_LISTS = frozenset({"ul", "ol"})
_HEADINGS = frozenset({"h1", "h2", "h3", "h4"})
_BLOCKS = (
    _LISTS
    | _HEADINGS
    | {"li", "div", "p", "br", "hr", "dl", "dt", "dd", "blockquote", "table", "tr", "td", "th"}
)
_TITLE_TAGS = frozenset({"a", "em", "i"})
_NOT_TEXT_TAGS = frozenset(
    {"script", "style", "noscript", "iframe", "img", "svg", "video", "button", "template", "ins"}
)
_NOT_TEXT_CLASSES = frozenset(
    {"notelabel", "tiptag", "folderlabel", "ad-caption", "square_ad", "outer_ads_by_salon_wrapper"}
)
_ADVERTISEMENT_CLASS = re.compile(r"-ad-unit\b|\bhtlad-|\bad-container\b")
_ALPHABETICAL_RANGE = re.compile(
    r"(?i)(?:tropes\W*(?:from\s)?)?(?:[a-z#0-9]|0-9|numbers?)(?:\s?(?:[-–—,&/]+|to|through|and)\s?[a-z])*(?:\stropes)?\W*"
    r"(?<!\d)"
)
_MAX_LABEL_LENGTH = 300
_WORD_JOINT = re.compile(r"(?<=[^\W_]|[.,;:!?)”])(?:[^\W_]|[(“])")
TROPE_LIST_HEADING = re.compile(r"(?i)\b(?:tropes|examples)\b")
_INVISIBLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)

# The symbol after an image link, and unbalanced wiki markup, which the site displays literally.
STRAY_MARKUP = re.compile(r"◊|''|\[\[(?:(?i:spoiler):|/?(?:label)?note\]\])?|\]\]|\[=|=\]")


@dataclass(slots=True)
class Passage:
    """Text that no sentence crosses: a list item, a line of a quotation, or a note.

    The spans are offsets into `text`, whose whitespace is not yet normalized.
    """

    kind: SentenceType
    text: str = ""
    spoiler_spans: list[tuple[int, int]] = field(default_factory=list)
    titles: list[tuple[int, int]] = field(
        default_factory=list
    )  # italics and links, which may be names of works
    links: list[tuple[int, int, str]] = field(default_factory=list)  # start, end and URL
    notes: list[tuple[int, list["Passage"]]] = field(default_factory=list)


class ItemList(NamedTuple):
    """The items of a top-level list, with the labels above it."""

    items: list[Element]
    section: str  # the nearest heading or folder label, ignoring alphabetical ranges such as "A-M"
    character: str  # the label that names the character, if the page is a character sheet


def get_plain_text(element: Element) -> str:
    """Return all text inside `element`, with whitespace collapsed."""
    return " ".join(etree.tostring(element, method="text", encoding="unicode", with_tail=False).split())


def iter_item_lists(parent: Element, section: str = "", character: str = "") -> Iterator[ItemList]:
    """Yield the lists under `parent` that are not nested in another list, including those in folders.

    The site interrupts a list with advertisements, so lists with no text between them are joined.
    """
    folder_label = ""
    items: list[Element] = []
    for child in parent:
        if child.tag in _LISTS:
            items += iter_list_items(child)
            continue
        if _is_not_text(child) and "folderlabel" not in child.get("class", ""):
            continue
        if items and (child.tag != "p" or len(child) or (child.text or "").strip()):
            yield ItemList(items, section, character)
            items = []
        classes = child.get("class", "").split()
        if "folderlabel" in classes:
            folder_label = get_label_text(read_passages(child))
        elif child.tag in _HEADINGS:
            heading = get_label_text(read_passages(child))
            section = _choose_section(section, heading)
            # "Tropes in the sequel" subdivides one character's list; it does not name another character.
            if not character or not TROPE_LIST_HEADING.search(heading):
                character = heading
        elif "folder" in classes and folder_label:
            yield from iter_item_lists(child, _choose_section(section, folder_label), folder_label)
        elif len(child):
            yield from iter_item_lists(child, section, character)
    if items:
        yield ItemList(items, section, character)


def get_label_text(passages: list[Passage]) -> str:
    """Join `passages` into one line, truncated because every entry below the label repeats it."""
    return " ".join(" ".join(passage.text for passage in passages).split())[:_MAX_LABEL_LENGTH]


def _choose_section(outer_section: str, label: str) -> str:
    return outer_section if not label or _ALPHABETICAL_RANGE.fullmatch(label) else label


def iter_list_items(parent: Element) -> Iterator[Element]:
    """Yield the outermost `li` elements under `parent`, skipping advertisements."""
    for child in parent:
        if child.tag == "li":
            yield child
        elif not _is_not_text(child):
            yield from iter_list_items(child)


def _is_not_text(element: Element) -> bool:
    return element.tag in _NOT_TEXT_TAGS or _is_non_text_class(element.get("class", ""))


@lru_cache(maxsize=1 << 8)
def _is_non_text_class(classes: str) -> bool:
    return not _NOT_TEXT_CLASSES.isdisjoint(classes.split()) or bool(_ADVERTISEMENT_CLASS.search(classes))


def read_passages(element: Element, *, lists: bool = True) -> list[Passage]:
    """Return the passages inside `element` in document order. With `lists=False`, skip nested lists."""
    return _PassageReader("body", is_in_spoiler=False, includes_lists=lists).read_element(element)


class _PassageReader:
    """Walks an element tree, accumulating the current passage until a block element ends it."""

    __slots__ = ("fragments", "includes_lists", "length", "passage", "passages", "spoiler_start")

    def __init__(self, kind: SentenceType, is_in_spoiler: bool, includes_lists: bool) -> None:
        self.passages: list[Passage] = []
        self.passage = Passage(kind)
        self.fragments: list[str] = []  # the current passage's text so far
        self.length = 0  # the total length of `fragments`
        self.spoiler_start = 0 if is_in_spoiler else None
        self.includes_lists = includes_lists

    def read_element(self, element: Element) -> list[Passage]:
        self._read_content(element)
        self._end_passage(None)
        return self.passages

    def _read_content(self, element: Element) -> None:
        fragments = self.fragments
        if text := element.text:
            fragments.append(text)
            self.length += len(text)
        for child in element:
            tag, classes = child.tag, child.get("class")
            if not (classes == "twikilink" or (tag == "em" and not classes)):
                self._read_child(child, tag, classes.split() if classes else [])
            elif len(child) or not (text := child.text):
                self._read_title(child, tag)
            else:  # fast path for most elements: a link or italics around plain text
                start = self.length
                self.length = end = start + len(text)
                fragments.append(text)
                self.passage.titles.append((start, end))
                if tag == "a":
                    self.passage.links.append((start, end, child.get("href", "")))
            if text := child.tail:
                fragments.append(text)
                self.length += len(text)

    def _read_child(self, element: Element, tag: object, classes: list[str]) -> None:
        if "inlinefolder" in classes:
            reader = _PassageReader(
                "note", self.spoiler_start is not None or "spoiler" in classes, self.includes_lists
            )
            self.passage.notes.append((self.length, reader.read_element(element)))
        elif tag in _NOT_TEXT_TAGS or (classes and _is_not_text(element)):
            return
        elif "spoiler" in classes and self.spoiler_start is None:
            self.spoiler_start = self.length
            self._read_child(element, tag, classes)
            self.passage.spoiler_spans.append((self.spoiler_start, self.length))
            self.spoiler_start = None
        elif tag in _BLOCKS:
            outer_type = self.passage.kind
            is_quote = outer_type == "body" and ("indent" in classes or tag == "blockquote")
            self._end_passage("quote" if is_quote else outer_type)
            if self.includes_lists or tag not in _LISTS:
                self._read_content(element)
            self._end_passage(outer_type)
        elif tag in _TITLE_TAGS:
            self._read_title(element, tag)
        elif not _INVISIBLE.search(element.get("style", "")):
            self._read_content(element)

    def _read_title(self, element: Element, tag: object) -> None:
        """Read a link or italics, and record its span unless a block element inside it ended the passage."""
        passage, start = self.passage, self.length
        self._read_content(element)
        if self.passage is passage:
            passage.titles.append((start, self.length))
            if tag == "a":
                passage.links.append((start, self.length, element.get("href", "")))

    def _end_passage(self, next_type: SentenceType | None) -> None:
        """Store the current passage unless it is blank, and start one of `next_kind` if that is given."""
        passage = self.passage
        if not self.length and not passage.notes:
            passage.kind = next_type or passage.kind
            return
        if self.spoiler_start is not None:  # the spoiler continues in the next passage
            passage.spoiler_spans.append((self.spoiler_start, self.length))
            self.spoiler_start = 0
        passage.text = "".join(self.fragments)
        if passage.notes:
            _insert_spaces_at_notes(passage)
        if passage.notes or not passage.text.isspace():
            self.passages.append(passage)
        if next_type:
            self.passage, self.length = Passage(next_type), 0
            self.fragments.clear()


def _insert_spaces_at_notes(passage: Passage) -> None:
    """Insert a space wherever only a note's label separated two words."""
    note_offsets = sorted({offset for offset, _ in passage.notes if _WORD_JOINT.match(passage.text, offset)})
    offsets = OffsetMap()
    passage.text = offsets.apply_edits(passage.text, [(offset, offset, " ") for offset in note_offsets])
    passage.spoiler_spans = offsets.to_target_spans(passage.spoiler_spans)
    passage.titles = offsets.to_target_spans(passage.titles)
    passage.links = [
        (offsets.to_target(start), offsets.to_target(end), url) for start, end, url in passage.links
    ]
    passage.notes = [(offsets.to_target(offset), note) for offset, note in passage.notes]
