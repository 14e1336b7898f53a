"""The unit of text that corpora yield and models take as input."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from tvtropes_baselines.data.genres import GenreVotes
from tvtropes_baselines.data.segmentation import SentenceSegment, Text, segment_text
from tvtropes_books import Entry, Span
from tvtropes_books.marks import NO_MARKS, MarkParser, Marks
from tvtropes_books.text.normalization import normalize_whitespace, normalize_with_spans
from tvtropes_books.text.spans import OffsetMap

_PARSER = MarkParser()
_WORD = re.compile(r"\w+(?:['’]\w+)*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WORD_JOINER = "\u2060"  # normalization deletes it, and records the deletion in the offset map


@dataclass(frozen=True, slots=True)
class Document:
    """An entry, a review or a single sentence. Only `sentences` is needed to score it.

    Attributes:
        sentences: The sentences, with normalized whitespace and without spoiler marks.
        trope: The name of the entry's trope.
        genres: The work's votes for each genre group.
        work: The page name or title of the work that the text is about.
        labels: Whether each sentence is a spoiler.
        spans: The spoiler spans of each sentence. Empty if the corpus has only sentence labels.
        id: The id of the entry or row, if its file has one.
        targets: For each sentence, the distillation target of the sentence and then of each word.
        source: The user's original text. Only `from_text` sets this and the following attributes.
        segments: For each sentence, the map from its offsets to offsets into `source`.
        marks: The spoiler marks that the writer put in `source`.
    """

    sentences: Sequence[str]
    trope: str = ""
    genres: GenreVotes = field(default_factory=dict)
    work: str = ""
    labels: Sequence[bool] = ()
    spans: Sequence[Sequence[Span]] = ()
    id: str = ""
    targets: Sequence[Sequence[float]] = ()
    source: str = ""
    segments: Sequence[SentenceSegment] = ()
    marks: Marks = NO_MARKS

    @property
    def marked_spans(self) -> Sequence[Span]:
        """The spans of `source` that `marks` hide."""
        return self.marks.spans

    @classmethod
    def from_entry(cls, entry: Entry) -> "Document":
        """Convert a dataset `entry` to a labelled document."""
        texts, spans = zip(*(normalize_with_spans(s.text, s.spans) for s in entry.sentences), strict=True)
        labels = [sentence.is_spoiler for sentence in entry.sentences]
        trope = normalize_whitespace(entry.trope)
        return cls(texts, trope, work=entry.work, labels=labels, spans=spans, id=entry.id)

    @classmethod
    def from_text(cls, text: Text) -> "Document":
        """Parse the spoiler marks of a user's `text`, and split the rest into normalized sentences."""
        source = text.full_text
        marks = text.marks or _PARSER.parse_text(source)
        # Neither replacement changes an offset. Tokenizers reject surrogates, as in a truncated emoji.
        masked = source if source.isascii() else _SURROGATE.sub("\ufffd", source)
        if marks.delimiters:
            edits = ((start, end, _WORD_JOINER * (end - start)) for start, end in marks.delimiters)
            masked = OffsetMap().apply_edits(masked, edits)
        if isinstance(text.content, str):
            segments = segment_text(masked)
        else:
            starts = accumulate((len(sentence) + 1 for sentence in text.content), initial=0)
            segments = [
                SentenceSegment.from_source(masked[start : start + len(sentence)], start)
                for sentence, start in zip(text.content, starts, strict=False)
            ]
        return cls(
            [segment.normalized for segment in segments],
            text.trope and normalize_whitespace(text.trope),
            text.genres,
            text.work,
            id=text.id,
            source=source,
            segments=segments,
            marks=marks,
        )

    def select_sentences(self, indices: Sequence[int]) -> "Document":
        """Return a copy of a corpus document with only the sentences at `indices`."""
        return replace(
            self,
            sentences=[self.sentences[index] for index in indices],
            labels=[self.labels[index] for index in indices] if self.labels else (),
            spans=[self.spans[index] for index in indices] if self.spans else (),
            targets=[self.targets[index] for index in indices] if self.targets else (),
        )


def find_words(text: str) -> list[tuple[int, int]]:
    """Return the offsets of the words that a tagger scores: letters and digits, with inner apostrophes."""
    return [word.span() for word in _WORD.finditer(text)]


def compute_overlap_mask(tokens: Sequence[tuple[int, int]], spans: Sequence[tuple[int, int]]) -> list[bool]:
    """Return, for each `(start, end)` of `tokens`, whether it overlaps any of `spans`."""
    if not spans:  # most sentences
        return [False] * len(tokens)
    return [any(start < stop and begin < end for begin, stop in spans) for start, end in tokens]
