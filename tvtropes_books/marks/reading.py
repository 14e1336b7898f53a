"""Convert text with spoiler marks to plain text and spans."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tvtropes_books.marks.markups import MARKUPS, Escape, get_markup
from tvtropes_books.marks.parser import MarkParser, Marks
from tvtropes_books.marks.tokenizer import SYNTAXES
from tvtropes_books.records import Span
from tvtropes_books.text.spans import OffsetMap, normalize_spans

_INPUT_MARKUPS = {syntax.markup for syntax in SYNTAXES}
_PUNCTUATION_MARKUPS = ("reddit", "discord", "anilist")
_MIN_RELATIVE_FREQUENCY = 0.1


class MarkedText(NamedTuple):
    """Text without marks, and the spans of it that they hid."""

    text: str
    spans: tuple[Span, ...]


def read_marks(source: str, *markups: str, hidden: Iterable[tuple[int, int]] = ()) -> MarkedText:
    """Remove the spoiler marks from `source`, and return the spans that they certainly hide.

    Doubtful marks, as in `Blog || Photos || News`, stay in the text. To hide all that they might mean,
    use `remove_marks(source, MarkParser().parse_text(source))`.

    Args:
        source: Text with inline marks.
        markups: Parse only these markups, and also decode their escapes, which reverses `hide`.
            By default all markups are parsed, and nothing but the marks is removed.
        hidden: Additional spans, as offsets into `source`.

    Returns:
        The text, and its sorted, disjoint spans.

    Raises:
        ValueError: If a markup is unknown.
    """
    names = [name.lower() for name in markups]
    rules = [get_markup(name) for name in names if name in MARKUPS or name not in _INPUT_MARKUPS]
    marks = MarkParser("labels", ["html" if name == "goodreads" else name for name in names]).parse_text(
        source
    )
    return remove_marks(source, marks, hidden, [escape for markup in rules for escape in markup.escapes])


def remove_marks(
    source: str, marks: Marks, hidden: Iterable[tuple[int, int]] = (), escapes: Sequence[Escape] = ()
) -> MarkedText:
    """Delete `marks` from `source`, decode `escapes`, and convert the marked and `hidden` spans."""
    offsets = OffsetMap()
    text = offsets.apply_edits(source, _iter_edits(source, marks.delimiters, escapes))
    return MarkedText(text, normalize_spans(text, offsets.to_target_spans(sorted([*marks.spans, *hidden]))))


def _iter_edits(
    source: str, delimiters: Sequence[Span], escapes: Sequence[Escape]
) -> Iterator[tuple[int, int, str]]:
    """Yield in order the edits that delete `delimiters`, and that decode the `escapes` between them."""
    cursor = 0
    for start, end in [*delimiters, (len(source), len(source))]:
        edits = [
            (*match.span(), decode(match))
            for pattern, decode in escapes
            for match in re.compile(pattern).finditer(source, cursor, start)
        ]
        for edit in sorted(edits):
            if edit[0] >= cursor:
                yield edit
                cursor = edit[1]
        yield start, end, ""
        cursor = end


def select_markups(row_counts: Counter[str]) -> list[str]:
    """Return a corpus's markups, from the `row_counts` of `Marks.markups`.

    Marks that are only punctuation also occur by accident, so such a markup is excluded if it is rare.
    """
    min_count = _MIN_RELATIVE_FREQUENCY * max(row_counts.values(), default=0)
    return sorted(
        name for name, n in row_counts.items() if n >= min_count or name not in _PUNCTUATION_MARKUPS
    )


def is_decidable(marks: Marks, corpus_markups: Collection[str]) -> bool:
    """Return whether a row's `marks` are all in `corpus_markups`, and none of those is ambiguous."""
    return marks.markups.issubset(corpus_markups) and marks.ambiguous_markups.isdisjoint(corpus_markups)
