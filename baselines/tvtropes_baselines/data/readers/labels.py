"""Decide whether a table's labels come from its label column, or from its inline marks and span offsets.

The decision holds for all rows of all splits. Made row by row, it could leak the label into the text.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tvtropes_books import Span
from tvtropes_books.marks import MarkedText, MarkParser, Marks, is_decidable, read_marks, select_markups
from tvtropes_books.text.spans import normalize_spans

logger = logging.getLogger(__name__)

_PARSER = MarkParser("labels")


class LabelPolicy(NamedTuple):
    """How to read the rows of one corpus.

    Attributes:
        markups: The markups whose marks and escapes are removed from the text.
        has_spans: Whether the labels follow from spans, and not from the label column.
        label_hides_row: Whether a true label adds a span over the entire row, as in Goodreads' export.
    """

    markups: Sequence[str]
    has_spans: bool
    label_hides_row: bool

    def parse_row(
        self, source: str, spans: Sequence[tuple[int, int]], label: bool | None
    ) -> MarkedText | None:
        """Return `source` without marks, and its spans. Return None if its marks leave those undecidable."""
        if self.label_hides_row and label:
            spans = [Span(0, len(source))]
        elif self.has_spans and self.markups and not is_decidable(_PARSER.parse_text(source), self.markups):
            return None
        if self.markups:
            return read_marks(source, *self.markups, hidden=spans)
        return MarkedText(source, normalize_spans(source, sorted(spans)))


class _RowType(NamedTuple):
    marks: Marks  # without offsets
    has_marks: bool
    has_offsets: bool
    label: bool | None


class LabelSurvey:
    """Counts the labelled rows of a corpus by their marks and labels, to choose its `LabelPolicy`."""

    def __init__(self) -> None:
        self._row_counts: Counter[_RowType] = Counter()
        self._first_locations: dict[_RowType, str] = {}

    def add_row(self, source: str, has_offsets: bool, label: bool | None, location: str) -> None:
        """Count the row at `location`. It `has_offsets` if its spans column is not empty."""
        marks = _PARSER.parse_text(source)
        row_type = _RowType(marks._replace(spans=(), delimiters=()), bool(marks.spans), has_offsets, label)
        self._row_counts[row_type] += 1
        self._first_locations.setdefault(row_type, location)

    def choose_policy(self, label_hides_row: bool) -> LabelPolicy:
        """Use the spans if there are any, unless a label contradicts them. See `LabelPolicy`."""
        markup_counts: Counter[str] = Counter()
        for row, count in self._row_counts.items():
            markup_counts.update(dict.fromkeys(row.marks.markups, count))
        markups = select_markups(markup_counts)
        counts: Counter[tuple[bool, bool | None]] = Counter()
        conflicts = []
        for row, count in self._row_counts.items():
            if is_decidable(row.marks, markups):
                # Bars inside a word, as in "a||b||c", are marks only in a corpus that uses Discord's markup.
                has_spans = (
                    row.has_offsets or bool(row.marks.markups) or (row.has_marks and "discord" in markups)
                )
                counts[has_spans, row.label] += count
                if row.label not in (None, has_spans):
                    conflicts.append(self._first_locations[row])
        has_spans = any(row_has_spans for row_has_spans, _ in counts)
        if has_spans and conflicts and not label_hides_row:
            has_spans, marked_count = False, counts[True, True]
            is_mostly_marked = marked_count > counts[False, True]
            advice = " To read the spans instead, pass --label-column ''." if is_mostly_marked else ""
            logger.warning(
                f"{conflicts[0]}: the label disagrees with the marks or spans, so only labels are read. "
                f"{marked_count:,} of the {marked_count + counts[False, True]:,} rows labelled as spoilers "
                f"have a span.{advice}"
            )
        return LabelPolicy(markups, has_spans, label_hides_row)
