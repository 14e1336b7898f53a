"""A post's article as one normalized string, with conversions to and from the corpus's positions."""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from tvtropes_baselines.clickbait.posts import Point, Position, Post, normalize_quotes
from tvtropes_books import Span
from tvtropes_books.sentences import split_sentences
from tvtropes_books.text.spans import OffsetMap, normalize_spans

TITLE_INDEX = -1
# A title that only repeats the post contains no spoiler, but attracts the model's answers.
MIN_NEW_TITLE_WORDS = 2

# Group 1 is whitespace. Group 2 is the missing space in "ended.Next", a scraping artifact that is correlated
# with the spoiler type in the training data, and would leak it.
_WORD_GAP = re.compile(r"""(\s+)|[a-z0-9)][.!?:]["”’']?()(?=["“]?[A-Z](?:[a-z’']|(?!\S)))""")


def extract_words(text: str) -> list[str]:
    """Return the lower-cased runs of word characters in `text`."""
    return re.findall(r"\w+", text.lower())


def _normalize_spacing(text: str, offset_map: OffsetMap) -> str:
    """Return `text` stripped and with one space between words, and record the edits in `offset_map`."""
    gaps = (match.span(1 if match[1] else 2) for match in _WORD_GAP.finditer(text))
    edits = [(start, end, " " if start > 0 and end < len(text) else "") for start, end in gaps]
    return offset_map.apply_edits(text, edits)


class Article:
    """The article of a post, as the model input. All spans are character offsets into `text`.

    Attributes:
        text: The title and the paragraphs, with one space between words. The title is included only if it
            has at least `MIN_NEW_TITLE_WORDS` words that are not in the post.
        title_end: The offset at which the title ends, or 0 if it is not included.
        paragraphs: The span of each non-blank paragraph, excluding the title.
    """

    def __init__(self, post: Post) -> None:
        new_words = set(extract_words(post.title)) - set(extract_words(post.text))
        title = post.title if len(new_words) >= MIN_NEW_TITLE_WORDS else ""
        self._texts = {i: text for i, text in enumerate([title, *post.paragraphs], TITLE_INDEX) if text}
        starts = accumulate((len(text) + 1 for text in self._texts.values()), initial=0)
        self._starts = dict(zip(self._texts, starts, strict=False))  # by paragraph index, in `_source`
        self._source, self._offset_map = " ".join(self._texts.values()), OffsetMap()
        self.text = _normalize_spacing(self._source, self._offset_map)
        spans = {index: self.to_span(((index, 0), (index, len(text)))) for index, text in self._texts.items()}
        self.title_end = (spans.pop(TITLE_INDEX, None) or Span(0, 0)).end
        self.paragraphs = [span for span in spans.values() if span]

    @cached_property
    def sentences(self) -> list[Span]:
        """The span of each sentence. No sentence crosses a paragraph boundary."""
        return [
            Span(paragraph.start + start, paragraph.start + end)
            for paragraph in [Span(0, self.title_end), *self.paragraphs]
            for start, end in split_sentences(self.get_text(paragraph))
        ]

    def get_text(self, span: Span) -> str:
        """Return the normalized text of `span`."""
        return self.text[span.start : span.end]

    def get_source_text(self, span: Span) -> str:
        """Return the text of `span` with the post's original spacing, and a space between paragraphs."""
        return self._source[slice(*self._offset_map.to_source_span(*span))]

    def expand_to_sentences(self, span: Span) -> Span:
        """Return the smallest span of complete sentences that contains `span`."""
        first = bisect_right(self.sentences, span.start, key=lambda sentence: sentence.start) - 1
        last = bisect_right(self.sentences, span.end - 1, key=lambda sentence: sentence.start) - 1
        return Span(self.sentences[first].start, self.sentences[last].end)

    def to_position(self, span: Span) -> Position:
        """Convert `span`, which has no space at either end, to `(paragraph index, offset)` pairs."""
        start, end = self._offset_map.to_source_span(*span)
        return self._to_point(start), self._to_point(end)

    def to_span(self, position: Position) -> Span | None:
        """Convert `position` to a stripped span. Return None if it is empty or its paragraphs are missing."""
        if not all(self._texts.get(index, "").strip() for index, _ in position):
            return None
        start, end = (self._starts[i] + min(max(offset, 0), len(self._texts[i])) for i, offset in position)
        return next(iter(normalize_spans(self.text, self._offset_map.to_target_spans([(start, end)]))), None)

    def find_mentions(self, spoiler: str) -> list[Span]:
        """Return the occurrences of `spoiler`, ignoring differences in spacing and quotation marks.

        Occurrences that start or end inside a word are returned only if there are no others.
        """
        pattern = re.escape(normalize_quotes(_normalize_spacing(spoiler, OffsetMap())))
        spans = [Span(*m.span()) for m in re.finditer(pattern, normalize_quotes(self.text)) if m[0]]
        return [span for span in spans if all(map(self.is_word_boundary, span))] or spans

    def is_word_boundary(self, offset: int) -> bool:
        """Return whether `offset` is not inside a word. In caseless scripts, every offset is a boundary."""
        pair = self.text[max(0, offset - 1) : offset + 1]
        return len(pair) < 2 or not all(c.islower() or c.isupper() or c.isdigit() for c in pair)

    def _to_point(self, source_offset: int) -> Point:
        """Return the index of the paragraph that contains `source_offset`, and the offset within it."""
        index = max(index for index, start in self._starts.items() if start <= source_offset)
        return index, source_offset - self._starts[index]
