"""The predictions for a word, a sentence and a document."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tvtropes_books import Span
from tvtropes_books.marks import NO_MARKS, Marks, hide, remove_marks
from tvtropes_books.text.spans import slice_with_spans

if TYPE_CHECKING:
    from tvtropes_baselines.prediction.retrieval.retriever import ScoreExplanation

PROBABILITY_DIGITS = 6


class Word(NamedTuple):
    """A word's offsets into its sentence, and the probability that it is part of a spoiler."""

    start: int
    end: int
    probability: float


class Prediction(NamedTuple):
    """The prediction for one sentence. Offsets count code points of `text`.

    Attributes:
        text: The sentence.
        probability: The calibrated probability that it contains a spoiler.
        is_spoiler: Whether `probability` reaches the threshold, or the writer marked part of the sentence.
        spans: The spoiler spans, which are empty unless `is_spoiler`. A model that does not tag words
            predicts one span that covers the sentence.
        words: The probability of each word. Empty unless the model tags words.
    """

    text: str
    probability: float
    is_spoiler: bool
    spans: list[Span]
    words: list[Word]


class Result(NamedTuple):
    """The predictions for one document.

    Attributes:
        text: The input text, unchanged.
        sentences: The prediction for each sentence. Its text is a slice of `text`, and its offsets are
            relative to that slice.
        starts: The offset of each sentence in `text`.
        marks: The writer's spoiler marks in `text`.
        known_work: The page name of the work whose evidence adjusted the scores, if any.
        bases: With `explain`, the `change` in log odds and the supporting `passage` for each sentence.
    """

    text: str
    sentences: list[Prediction]
    starts: list[int]
    marks: Marks = NO_MARKS
    known_work: str | None = None
    bases: Sequence["ScoreExplanation"] = ()

    @property
    def marked_spans(self) -> Sequence[Span]:
        """The spans that the writer marked as spoilers. The sentences' spans always include them."""
        return self.marks.spans

    @property
    def probability(self) -> float:
        """The highest probability of any sentence, or 0 if there is none."""
        return max((sentence.probability for sentence in self.sentences), default=0.0)

    @property
    def has_spoiler(self) -> bool:
        """Whether the model predicted a spoiler, or the writer marked one."""
        return bool(self.marked_spans) or any(sentence.is_spoiler for sentence in self.sentences)

    @property
    def spans(self) -> list[Span]:
        """The predicted and marked spoiler spans, as sorted offsets into `text`."""
        located = list(zip(self.starts, self.sentences, strict=True))
        groups: list[tuple[int, Sequence[Span]]] = [(start, sentence.spans) for start, sentence in located]
        if self.marked_spans:  # a writer may mark something between sentences, such as an image
            ends = [start + len(sentence.text) for start, sentence in located]
            for start, end in zip([0, *ends], [*self.starts, len(self.text)], strict=True):
                groups.append((start, slice_with_spans(self.text, self.marked_spans, start, end)[1]))
        return sorted(Span(offset + start, offset + end) for offset, spans in groups for start, end in spans)

    def hide(self, markup: str, keep_markdown: bool = False, *, is_fragment: bool = False) -> str:
        """Render the text with its predicted and marked spoilers hidden.

        Args:
            markup: The name of a spoiler markup, such as `html`, `reddit` or `discord`.
            keep_markdown: Leave the writer's Markdown unescaped wherever it cannot expose a spoiler.
            is_fragment: Whether the text is one line of a longer message, as in `marks.hide`.

        Returns:
            The text, with the writer's marks replaced by those of `markup`.

        Raises:
            ValueError: `markup` is unknown.
        """
        text, spans = remove_marks(self.text, self.marks, self.spans)
        return hide(text, spans, markup, keep_markdown, is_fragment=is_fragment)

    def to_row(self, words: bool = False) -> dict[str, Any]:
        """Convert the result to the JSON object that the `predict` command writes.

        Args:
            words: Add `[start, end, probability]` for each word of each sentence.

        Returns:
            `has_spoiler` and `sentences`, and `marked_spans` and `known_work` if they are not empty.
        """
        rows = []
        for start, sentence in zip(self.starts, self.sentences, strict=True):
            row = {
                "text": sentence.text,
                "probability": round(sentence.probability, PROBABILITY_DIGITS),
                "is_spoiler": sentence.is_spoiler,
                "spans": list(map(list, sentence.spans)),
                "start": start,
            }
            if words:
                row["words"] = [
                    [start, end, round(p, PROBABILITY_DIGITS)] for start, end, p in sentence.words
                ]
            rows.append(row)
        for row, (change, passage) in zip(rows, self.bases, strict=False):
            row |= {"known_change": round(change, 3), "known_passage": passage and passage._asdict()}
        known_work = {"known_work": self.known_work} if self.known_work else {}
        marked = {"marked_spans": list(map(list, self.marked_spans))} if self.marked_spans else {}
        return {"has_spoiler": self.has_spoiler, "sentences": rows, **marked, **known_work}
