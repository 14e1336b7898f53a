"""Spoiler marks that an input document does not show by itself: those of earlier lines and earlier output."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tvtropes_baselines.data.segmentation import Text
from tvtropes_books import Span
from tvtropes_books.marks import MarkParser, Marks
from tvtropes_books.text.spans import clip_spans, normalize_spans

logger = logging.getLogger(__name__)


def parse_stream_marks(batches: Iterable[list[str]], unit: str, path: str | Path) -> Iterator[list[Text]]:
    """Parse the marks of consecutive documents, in which a mark stays open until a later one closes it.

    Args:
        batches: The documents of one input, in order.
        unit: What each document is: `line` or `paragraph`.
        path: The name of the input, for the warnings about unmatched marks.

    Yields:
        Each batch as texts with their marks, without reading ahead.
    """
    parser, document_count, first_hidden = MarkParser("lines"), 0, 1
    remedy = "Pass --input paragraphs" if unit == "line" else "Pass each whole text as a row of JSON Lines"

    def warn_unclosed() -> None:
        logger.warning(
            f"{path}, {unit} {first_hidden}: a spoiler mark is not closed, so later {unit}s are hidden. "
            "To keep unrelated texts apart, pass them as JSON Lines or as a table."
        )

    for sources in batches:
        texts = []
        for source in sources:
            document_count += 1
            texts.append(Text(source, marks=(marks := parser.parse_text(source))))
            if marks.has_unmatched_close and document_count > 1:
                logger.warning(
                    f"{path}, {unit} {document_count}: a closing spoiler mark has no opening mark, "
                    f"so earlier {unit}s may show part of the spoiler. {remedy}."
                )
            if unit == "paragraph":
                parser.parse_text("")
            if not parser.has_open_mark:
                if first_hidden < document_count and source.strip() and not (marks.spans or marks.delimiters):
                    warn_unclosed()  # a possible separator has expired
                first_hidden = document_count + 1
        yield texts
    if first_hidden < document_count:
        warn_unclosed()


def restore_marks(row: Mapping[str, Any], field: str | None, full_text: str) -> Marks | None:
    """Add the `marked_spans` that an earlier `predict` wrote in `row` to the marks of its text.

    Args:
        row: An input row.
        field: The key of `row` that holds the text.
        full_text: That text. A list of sentences is joined by spaces.

    Returns:
        The combined marks, or None if `row` has no `marked_spans` for `field`.

    Raises:
        TypeError, ValueError: `marked_spans` is not a list of offset pairs.
    """
    is_output = "predicted_spans" in row or "has_spoiler" in row
    if not (is_output and field in ("text", "sentences") and (stored := row.get("marked_spans"))):
        return None
    # In CSV, the offsets do not count the apostrophe that escapes a formula.
    shift = isinstance(stored, str) and full_text.startswith("'")
    pairs = json.loads(stored) if isinstance(stored, str) else stored
    spans: Sequence[tuple[int, int]] = sorted((max(int(start), 0), int(end) + shift) for start, end in pairs)
    if isinstance(row[field], list):
        spans = list(_iter_joined_spans(row[field], [Span(*span) for span in spans]))
    marks = MarkParser().parse_text(full_text)
    return marks._replace(spans=normalize_spans(full_text, sorted([*marks.spans, *spans])))


def _iter_joined_spans(sentences: list[Any], spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    """Convert `spans` of the original text to offsets into its predicted `sentences`, joined by spaces."""
    offset = 0
    for sentence in sentences:
        match sentence:
            case {"text": str(text), "start": int(start)}:
                yield from ((offset + a, offset + b) for a, b in clip_spans(spans, start, start + len(text)))
                offset += len(text) + 1
