"""Character spans, and their offsets before and after a text is edited."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter

from tvtropes_books.records import Span


class OffsetMap:
    """Records edits to a text, and converts offsets between the source text and the edited text.

    Example:
        >>> offsets = OffsetMap()
        >>> offsets.apply_edits("It was ||Ann||.", [(7, 9, ""), (12, 14, "")])
        'It was Ann.'
        >>> offsets.to_target(9), offsets.to_source(7)
        (7, 9)
    """

    __slots__ = ("_stages",)

    def __init__(self) -> None:
        # For each editing pass: the start of every copied segment in its input, and in its output.
        # The second sequence ends with the length of the output.
        self._stages: list[tuple[Sequence[int], Sequence[int]]] = []

    def apply_edits(self, text: str, edits: Iterable[tuple[int, int, str]]) -> str:
        """Return `text` with each sorted, disjoint `(start, end, replacement)` applied."""
        segments, source_starts, target_starts = [], [0], [0]
        for start, end, replacement in edits:
            segments.append(text[source_starts[-1] : start] + replacement)
            source_starts.append(end)
            target_starts.append(target_starts[-1] + len(segments[-1]))
        text = "".join([*segments, text[source_starts[-1] :]])
        self._stages.append((source_starts, [*target_starts, len(text)]))
        return text

    def apply_slice(self, text: str, start: int, end: int) -> str:
        """Return `text[start:end]`, where 0 <= `start` <= `end` <= `len(text)`."""
        self._stages.append(((0, start), (0, 0, end - start)))
        return text[start:end]

    def to_target(self, offset: int) -> int:
        """Convert a source offset. An offset in deleted text maps to the next character that was kept."""
        for source_starts, target_starts in self._stages:
            index = bisect_right(source_starts, offset) - 1
            offset = min(target_starts[index] + offset - source_starts[index], target_starts[index + 1])
        return offset

    def to_source(self, offset: int) -> int:
        """Return the source offset of the character at `offset` in the edited text."""
        for source_starts, target_starts in reversed(self._stages):
            index = bisect_right(target_starts, offset, hi=len(source_starts)) - 1
            offset += source_starts[index] - target_starts[index]
        return offset

    def to_target_spans(self, spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """Convert source spans. A span that covered only deleted text becomes empty."""
        return [(self.to_target(start), self.to_target(end)) for start, end in spans]

    def to_source_span(self, start: int, end: int) -> Span:
        """Return the source span that a non-empty span of the edited text came from."""
        return Span(self.to_source(start), self.to_source(end - 1) + 1)


def normalize_spans(text: str, spans: Iterable[tuple[int, int]]) -> tuple[Span, ...]:
    """Strip whitespace from sorted `spans`, drop empty ones, and merge those separated only by whitespace."""
    normalized: list[Span] = []
    for start, end in spans:
        covered = text[start:end]
        if not (stripped := covered.strip()):
            continue
        start += len(covered) - len(covered.lstrip())
        end = start + len(stripped)
        if normalized and not text[normalized[-1].end : start].strip():
            normalized[-1] = Span(normalized[-1].start, max(end, normalized[-1].end))
        else:
            normalized.append(Span(start, end))
    return tuple(normalized)


def clip_spans(spans: Sequence[Span], start: int, end: int) -> list[tuple[int, int]]:
    """Return the intersections of normalized `spans` with `[start, end)`, as offsets from `start`."""
    first, last = bisect_right(spans, start, key=itemgetter(1)), bisect_left(spans, end, key=itemgetter(0))
    return [(max(span[0], start) - start, min(span[1], end) - start) for span in spans[first:last]]


def slice_with_spans(text: str, spans: Sequence[Span], start: int, end: int) -> tuple[str, tuple[Span, ...]]:
    """Return `text[start:end]` and the normalized `spans` clipped to it."""
    text = text[start:end]
    return text, normalize_spans(text, clip_spans(spans, start, end))
