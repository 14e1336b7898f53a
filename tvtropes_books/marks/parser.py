"""Pair spoiler marks, in a document or incrementally in the lines of a stream."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Literal, NamedTuple

from tvtropes_books.marks.tokenizer import SYNTAXES, UNFINISHED_MARK, Syntax, Token
from tvtropes_books.records import Span
from tvtropes_books.text.spans import normalize_spans

Mode = Literal["document", "lines", "labels"]

# The longest Discord message. A `||` that may be a separator hides no line that starts later than this.
MAX_MESSAGE_LENGTH = 4000
_KEYWORDS = tuple({keyword for syntax in SYNTAXES for keyword in syntax.keywords})
_ADJACENT_WORD = re.compile(r"[^\s\w|]*+\w")


class Marks(NamedTuple):
    """The spoiler marks of one text, as offsets into it.

    Attributes:
        spans: The hidden text, without the marks.
        delimiters: The marks themselves.
        markups: The markups that mark a span.
        ambiguous_markups: In `labels` mode, the markups whose marks could be paired in several ways.
        has_unmatched_close: Whether an unmistakable closing mark has no opening mark.
    """

    spans: tuple[Span, ...] = ()
    delimiters: tuple[Span, ...] = ()
    markups: frozenset[str] = frozenset()
    ambiguous_markups: frozenset[str] = frozenset()
    has_unmatched_close: bool = False


NO_MARKS = Marks()


class MarkParser:
    """Finds what the marks in a text hide, in linear time.

    Args:
        mode: `document` and `lines` fail closed: they return all that any plausible pairing of the marks
            hides. In `lines` mode, each text is the next line of one stream, and a mark stays open until a
            later line closes it. `labels` returns only the spans that are certain.
            Only `lines` keeps state between texts, so threads may share a parser in another mode.
        markups: The input markups to parse. The default is all.
    """

    def __init__(self, mode: Mode = "document", markups: Collection[str] = ()) -> None:
        self._mode = mode
        self._syntaxes = [syntax for syntax in SYNTAXES if not markups or syntax.markup in markups]
        self._open_matchers: dict[Syntax, _Matcher] = {}
        self._offset = 0
        self._unfinished_mark = ""

    @property
    def has_open_mark(self) -> bool:
        """Whether a mark from an earlier line hides the next line."""
        return bool(self._open_matchers)

    def parse_text(self, source: str) -> Marks:
        """Return the marks of `source`."""
        prefix, offset = self._unfinished_mark, self._offset
        text = prefix + source
        lowercase = text.lower()
        if self._mode == "lines":
            self._offset += len(text) + 1
            mark = UNFINISHED_MARK.search(text)
            self._unfinished_mark = f"{mark[0]}\n" if mark else ""
        if not self._open_matchers and not any(map(lowercase.__contains__, _KEYWORDS)):
            return NO_MARKS
        matchers = []
        for syntax in self._syntaxes:
            matcher = self._open_matchers.pop(syntax, None)
            if matcher or any(map(lowercase.__contains__, syntax.keywords)):
                matcher_type = _BarMatcher if syntax.markup == "discord" else _PairMatcher
                matchers.append(matcher := matcher or matcher_type(syntax, self._mode))
                if matcher.match_text(text, offset) and self._mode == "lines":
                    self._open_matchers[syntax] = matcher
        mask = bytearray(len(source))
        _fill_mask(mask, b"h", (span for m in matchers for span in m.spans), offset + len(prefix))
        _fill_mask(mask, b"d", (span for m in matchers for span in m.delimiters), offset + len(prefix))
        return Marks(
            normalize_spans(source, (run.span() for run in re.finditer(b"h+", mask))),
            tuple(Span(*run.span()) for run in re.finditer(b"d+", mask)),
            frozenset(m.syntax.markup for m in matchers if m.spans and m.is_distinctive),
            frozenset(m.syntax.markup for m in matchers if m.is_ambiguous),
            any(m.has_unmatched_close for m in matchers),
        )


def _fill_mask(mask: bytearray, value: bytes, spans: Iterable[tuple[int, int]], offset: int) -> None:
    """Write `value` over `spans` in a `mask` that starts at `offset`. Overlaps are written once."""
    cursor = offset
    for start, end in sorted(spans):
        if end > (start := max(start, cursor)):
            mask[start - offset : end - offset] = value * (end - start)
            cursor = end


class _Matcher:
    """Pairs the tokens of one syntax. Its offsets count from the start of the stream.

    `is_distinctive` is false if the marks of `spans` could all be punctuation, as in `a||b||c`.
    """

    def __init__(self, syntax: Syntax, mode: Mode) -> None:
        self.syntax, self.mode = syntax, mode
        self.spans: list[tuple[int, int]] = []
        self.delimiters: list[tuple[int, int]] = []
        self.is_ambiguous = False
        self.is_distinctive = True
        self.has_unmatched_close = False

    def match_text(self, text: str, offset: int) -> bool:
        """Set `spans` and `delimiters` for `text`, at `offset`, and return whether a mark stays open."""
        raise NotImplementedError


class _PairMatcher(_Matcher):
    """Pairs distinct opening and closing marks, with one stack for each tag name."""

    def __init__(self, syntax: Syntax, mode: Mode) -> None:
        super().__init__(syntax, mode)
        self._stacks: defaultdict[str, list[Token]] = defaultdict(list)
        self._blocks: list[Token] = []
        self._possible: list[Token] = []
        self._unclosed: set[Token] = set()
        self._span_ends: dict[str, int] = {}

    def match_text(self, text: str, offset: int) -> bool:
        self.spans, self.delimiters, self._possible, self._span_ends = [], [], [], {}
        self.has_unmatched_close = False
        openings, cursor, text_end = [], offset, offset + len(text)
        for role, start, end, name in self.syntax.tokenize(text):
            if (token := Token(role, offset + start, offset + end, name)).start < cursor:
                continue
            if role == "omit":
                self.delimiters.append((token.start, token.end))
            elif role == "paragraph_end":
                self._close_all(self._blocks, Token(role, token.start, token.start))
            elif role.endswith("open"):
                self._open_mark(token)
                openings.append(token)
                cursor = token.end
            elif role.endswith("close") and self._close_mark(token, offset):
                cursor = token.end
        if self.mode != "lines":
            self._close_all(self._blocks, Token("close", text_end, text_end))
        openings = [token for token in openings if token in self._unclosed]
        if len(self._unclosed) > len(openings):
            self.spans.append((offset, text_end))
        for token in openings:
            if self.mode == "labels" and token.role != "open":
                self.is_ambiguous = True
            else:
                self._add_span([token], Token("close", text_end, text_end))
        return bool(self._unclosed)

    def _open_mark(self, opening: Token) -> None:
        """Store `opening` until a closing mark, or the end of its paragraph, pairs with it."""
        # Without look-ahead, ">!word" may be Reddit's mark, which a later paragraph closes.
        if opening.role == "block_open" or (opening.role == "unspaced_block_open" and self.mode != "lines"):
            self._blocks.append(opening)
        elif opening.role == "possible_open" and not self.syntax.can_nest:
            self._possible.append(opening)
        else:
            self._stacks[opening.name].append(opening)
        if opening.role not in ("possible_open", "nested_open"):
            self._unclosed.add(opening)

    def _close_mark(self, closing: Token, offset: int) -> bool:
        """Apply `closing` in the text that starts at `offset`, and return whether it has a partner."""
        stack, blocks = self._stacks[closing.name], self._blocks
        if closing.role == "possible_close" and not stack and (not blocks or blocks[-1].role == "block_open"):
            return False
        if partners := [stack.pop()] if stack else blocks:
            self.is_ambiguous |= bool(self._possible)
            if self.mode != "labels":
                partners += self._possible
            self._possible = []
        if partners := partners or self._possible:
            self._close_all(partners, closing)
            return True
        self.has_unmatched_close |= closing.role == "certain_close"
        # The previous closing mark may have been text, or else the opening mark was lost.
        start = self._span_ends.get(closing.name, offset if closing.role == "certain_close" else None)
        if start is not None:
            self.is_ambiguous = True
            if self.mode != "labels":
                self._add_span([Token("open", start, start)], closing)
        return False

    def _close_all(self, openings: list[Token], closing: Token) -> None:
        """Pair all of `openings` with `closing`, and empty that list."""
        if openings and openings[0].role != "nested_open":
            self._add_span(openings, closing)
        self._unclosed.difference_update(openings)
        openings.clear()

    def _add_span(self, openings: list[Token], closing: Token) -> None:
        """Hide from the earliest of `openings` to `closing`, and remove the marks."""
        marks = [token for token in openings if token.role != "possible_open"] or openings[:1]
        self.spans.append((min(token.end for token in openings), closing.start))
        self.delimiters += [(token.start, token.end) for token in (*marks, closing)]
        self._span_ends[closing.name] = closing.start


class _Bar(NamedTuple):
    """A `||`. Its `direction` is 1 if only a following word touches it, -1 if only a preceding one, or 0."""

    start: int
    end: int
    direction: int
    is_separator: bool


class _BarMatcher(_Matcher):
    """Pairs Discord's `||`, which both opens and closes, so that one stray mark shifts all later pairs."""

    _open_bar: _Bar | None = None

    def match_text(self, text: str, offset: int) -> bool:
        self.spans, self.delimiters, bars = [], [], []
        for _, start, end, _ in self.syntax.tokenize(text):
            before, after = text[max(start - 8, 0) : start][::-1], text[end : end + 8]
            direction = bool(_ADJACENT_WORD.match(after)) - bool(_ADJACENT_WORD.match(before))
            is_separator = before[:1].isspace() and after[:1].isspace()
            bars.append(_Bar(offset + start, offset + end, direction, is_separator))
        if self.mode == "labels":
            pairs = self._find_certain_pairs(bars, text)
        else:
            pairs = self._find_plausible_pairs(bars, offset, offset + len(text))
        self.spans = [(left.end, right.start) for left, right in pairs]
        self.delimiters = [(bar.start, bar.end) for pair in pairs for bar in pair]
        self.is_distinctive = any(bar.direction for pair in pairs for bar in pair)
        return self._open_bar is not None

    def _find_certain_pairs(self, bars: list[_Bar], text: str) -> list[tuple[_Bar, _Bar]]:
        """Return the pairs of `bars`, with or else without the separators, if all are well-formed."""

        def is_well_formed(left: _Bar, right: _Bar) -> bool:
            is_padded = text[left.end].isspace() or text[right.start - 1].isspace()
            is_facing = left.direction >= 0 >= right.direction
            return not is_padded or (is_facing and not (left.is_separator and right.is_separator))

        for marks in (bars, [bar for bar in bars if not bar.is_separator]):
            pairs = list(zip(marks[::2], marks[1::2], strict=False))
            if len(marks) % 2 == 0 and all(is_well_formed(*pair) for pair in pairs):
                self.is_ambiguous = len(bars) - len(marks) > 1  # two separators may be a padded spoiler
                return pairs
        self.is_ambiguous = True
        return []

    def _find_plausible_pairs(self, bars: list[_Bar], start: int, end: int) -> list[tuple[_Bar, _Bar]]:
        """Return Discord's pairs of the `bars` in `[start, end)`, and those that a stray mark would give."""
        previous, self._open_bar = self._open_bar, None
        if previous and previous.direction <= 0 and start - previous.end > MAX_MESSAGE_LENGTH:
            previous = None
        if not (bars := [previous, *bars] if previous else bars):
            return []
        # Discord pairs by position. Any other two neighbours are a pair if they face each other.
        pairs = [
            (left, right)
            for index, (left, right) in enumerate(pairwise(bars))
            if index % 2 == 0 or left.direction >= right.direction
        ]
        first, last, is_odd = bars[0], bars[-1], len(bars) % 2 == 1
        if is_odd and not previous and first.direction < 0:  # its opening mark was lost
            pairs.append((_Bar(start, start, 1, False), first))
        has_unclosed = sum(bar.direction for bar in bars) > 0
        if last.direction > 0 or (is_odd and has_unclosed):
            self._open_bar = last._replace(direction=1)
        elif self.mode == "lines" and is_odd:
            self._open_bar = previous or last
        elif self.mode == "lines" and last.direction == 0 and (previous or has_unclosed):  # it may be stray
            self._open_bar = last
        return [*pairs, (last, _Bar(end, end, -1, False))] if self._open_bar else pairs
