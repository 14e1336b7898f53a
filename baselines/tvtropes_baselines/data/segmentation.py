"""Split a user's text into normalized sentences, and map their offsets back to that text."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tvtropes_baselines.data.genres import GenreVotes
from tvtropes_books import Span
from tvtropes_books.marks import Marks
from tvtropes_books.marks.markups import BLOCK_TAG, INLINE_TAG
from tvtropes_books.sentences import split_sentences
from tvtropes_books.text.normalization import normalize_with_offsets

# A single line break may be only wrapping, so a paragraph ends at an empty line or an HTML block tag.
# U+0085 is not whitespace here: normalization reads it as Windows-1252's ellipsis.
_PARAGRAPH_BREAK = re.compile(rf"(\n[^\S\n\x85]*+\n|{BLOCK_TAG})", re.IGNORECASE)
_INLINE_TAG = re.compile(INLINE_TAG, re.IGNORECASE)
_COMMON_FIRST_WORDS = "i he she it they we you the this that there then but and his her my".split()
_TOP_LEVEL_DOMAINS = "com org net edu gov co uk tv io".split()
_ABBREVIATIONS = "st jr sr ms mt prof capt sgt lt col gen rev vol ch chap ep pt pg pp lit ed".split()
_NOT_AFTER_ABBREVIATION = "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS)
# A sentence boundary in informal text, which lacks the space ("end.The", "end.the") or the capital letter
# ("end. the", "end! the"). The first alternative skips URLs and email addresses.
_INFORMAL_BOUNDARY = re.compile(
    rf"""(?:://|@|www\.)\S*+
    | [.!?](?![\w.]{{1,40}}@)(?:
        (?<=[\w"'”’).!?]{{2}}.) (?<!\.[A-Z]\.) (?<![ ]\.\.\.)
        (?:["”)]|(?<=\.)[’'])?+ (?!(?i:{"|".join(_TOP_LEVEL_DOMAINS)})\b) (?P<unspaced>)
        (?=\(?[A-Z](?:[A-Za-z]|(?<=[AI])[ '’]))
      | (?<=[a-z]{{2}}.) (?P<unspaced_lowercase>)(?=(?:{"|".join(_COMMON_FIRST_WORDS)})[ '’])
      | (?<=\w[^\WA-Z]\.) {_NOT_AFTER_ABBREVIATION} [ ](?P<lowercase>)(?=[a-z])
      | (?<=[!?]) [ ](?P<exclamation>)(?=[a-z])
    )""",
    re.VERBOSE,
)
_EXCLAIMED_TITLE = re.compile(r"\b[A-Z][\w'’]*+[!?]++ $")


@dataclass(frozen=True, slots=True)
class Text:
    """An input document with its metadata.

    Attributes:
        content: The text, or its sentences if it is already split.
        trope: The trope's name, for a model that was trained with trope names.
        genres: The votes for each genre group, for a model that was trained with genres.
        marks: The spoiler marks in `full_text`, if they depend on more than that text, such as on an
            earlier line. By default they are parsed from `full_text`.
        work: The title of the work that the text is about, for a predictor that was loaded with `known`.
        id: The id of the dataset entry that the text is, if any. That entry is not used as evidence.
    """

    content: str | Sequence[str]
    trope: str = ""
    genres: GenreVotes = field(default_factory=dict)
    marks: Marks | None = None
    work: str = ""
    id: str = ""

    @property
    def full_text(self) -> str:
        """The text, or its sentences joined by spaces."""
        return self.content if isinstance(self.content, str) else " ".join(self.content)


class SentenceSegment(NamedTuple):
    """A sentence's position in a user's text, and its normalized form.

    Attributes:
        start: The offset of the sentence in the text.
        end: The offset after its last character.
        normalized: The sentence as the model's input.
        to_source: Maps the index of a character in `normalized` to its offset from `start`.
    """

    start: int
    end: int
    normalized: str
    to_source: Callable[[int], int] = int

    @classmethod
    def from_source(cls, text: str, start: int, excluded: re.Pattern[str] | None = None) -> "SentenceSegment":
        """Normalize `text`, which begins at the offset `start`, after deleting the matches of `excluded`."""
        normalized, offsets = normalize_with_offsets(text, excluded)
        to_source = int if len(normalized) == len(text) else offsets.to_source  # `int` is the identity
        return cls(start, start + len(text), normalized, to_source)

    def to_source_span(self, start: int, end: int) -> Span:
        """Convert a non-empty span of `normalized` to offsets from `self.start`."""
        return Span(self.to_source(start), self.to_source(end - 1) + 1)


def segment_text(text: str) -> list[SentenceSegment]:
    """Split `text` into sentences. As in `build`, normalization comes first, so spacing has no effect."""
    segments, start = [], 0
    for index, fragment in enumerate(_PARAGRAPH_BREAK.split(text)):
        if index % 2 == 0:
            paragraph = SentenceSegment.from_source(fragment, start, _INLINE_TAG)
            segments += [_slice_sentence(paragraph, *span) for span in _split_paragraph(paragraph.normalized)]
        start += len(fragment)
    return segments


def _split_paragraph(text: str) -> list[tuple[int, int]]:
    """Return the sentence offsets of `text`, including those at informal boundaries.

    `split_sentences` knows the abbreviations, so it runs on a copy with the spaces and capitals restored.
    """
    fragments: list[str] = []
    inserted: list[int] = []  # the offsets in the copy of the inserted spaces
    cursor = 0
    for match in _INFORMAL_BOUNDARY.finditer(text):
        boundary_type, offset = match.lastgroup, match.end()
        is_title = boundary_type == "exclamation" and _EXCLAIMED_TITLE.search(
            text, max(offset - 40, 0), offset
        )
        if not boundary_type or is_title:  # as in "Oklahoma! in a barn"
            continue
        fragments.append(text[cursor:offset])
        if boundary_type.startswith("unspaced"):
            inserted.append(offset + len(inserted))
            fragments.append(" ")
        # A placeholder capital, because after "etc." a "The" would imply a new sentence, and a name does not.
        fragments.append(text[offset] if boundary_type == "unspaced" else "X")
        cursor = offset + 1
    sentences = split_sentences("".join([*fragments, text[cursor:]]))
    return [
        (start - bisect_left(inserted, start), end - bisect_left(inserted, end)) for start, end in sentences
    ]


def _slice_sentence(paragraph: SentenceSegment, start: int, end: int) -> SentenceSegment:
    """Normalize `paragraph.normalized[start:end]` again: quotes may pair up only within a sentence."""
    text = paragraph.normalized[start:end]
    if paragraph.to_source is int and '"' not in text:  # most sentences
        return SentenceSegment(paragraph.start + start, paragraph.start + end, text)
    first, last = paragraph.to_source_span(start, end)
    sentence = SentenceSegment.from_source(text, start)
    return SentenceSegment(
        paragraph.start + first,
        paragraph.start + last,
        sentence.normalized,
        lambda index: paragraph.to_source(start + sentence.to_source(index)) - first,
    )
