"""The dataset's record classes: entries, sentences, spans, works and tropes.

The stored rows, the Parquet schema, the dataset card and the Croissant metadata derive from these fields.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, get_args

SentenceType = Literal["body", "quote", "note"]
SENTENCE_TYPES: tuple[SentenceType, ...] = get_args(SentenceType)
SpoilerPolicy = Literal["marked", "partly marked", "unmarked"]
# Goodreads' ten genre groups, in the order of the paper's genre vector.
GENRES = (
    "children",
    "comics, graphic",
    "fantasy, paranormal",
    "fiction",
    "history, historical fiction, biography",
    "mystery, thriller, crime",
    "non-fiction",
    "poetry",
    "romance",
    "young-adult",
)


class Span(NamedTuple):
    """A range of spoiler text, as code-point offsets.

    Attributes:
        start: The offset of the first character.
        end: The offset after the last character.

    Examples:
        >>> span = Span(6, 9)
        >>> "It is Ann."[span.start : span.end]
        'Ann'
    """

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence with its spoiler spans.

    Attributes:
        text: The text, which is not blank.
        spans: The spoiler spans: sorted, non-empty, neither overlapping nor adjacent, and without leading or
            trailing whitespace.
        kind: "body", "quote" for a block quotation, or "note" for an inline note.

    Raises:
        ValueError: If an attribute violates these constraints.

    Examples:
        >>> sentence = Sentence("It is Ann.", (Span(6, 9),))
        >>> sentence.is_spoiler, sentence.spoilers
        (True, ['Ann'])
    """

    text: Annotated[str, "The sentence."]
    spans: Annotated[
        tuple[Span, ...],
        "Spoiler spans as [start, end] in code points, end exclusive: sorted, disjoint and trimmed.",
    ] = ()
    kind: Annotated[SentenceType, "body, quote or note. A note follows the sentence that contained it."] = (
        "body"
    )

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise ValueError("a sentence has no text")
        if self.kind not in SENTENCE_TYPES:
            raise ValueError(f"a sentence's kind is {self.kind!r}, not one of {', '.join(SENTENCE_TYPES)}")
        previous_end = -1
        for start, end in self.spans:
            if not previous_end < start < end <= len(self.text):
                raise ValueError(f"the span [{start}, {end}] is empty, out of order or outside its sentence")
            if self.text[start].isspace() or self.text[end - 1].isspace():
                raise ValueError(f"the span [{start}, {end}] starts or ends with a space")
            previous_end = end

    @property
    def is_spoiler(self) -> Annotated[bool, "Whether it has a span."]:
        """Whether the sentence has a span."""
        return bool(self.spans)

    @property
    def spoilers(self) -> list[str]:
        """The text of each span."""
        return [self.text[start:end] for start, end in self.spans]

    @property
    def hidden_share(self) -> float:
        """The fraction of the characters that are in a span."""
        return sum(end - start for start, end in self.spans) / len(self.text)


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One item of a work's trope list. The annotation of each field describes it.

    Raises:
        ValueError: If `sentences` is empty.

    Examples:
        >>> import tvtropes_books
        >>> entry = next(tvtropes_books.load("data/train.jsonl"))
        >>> labels = [(sentence.text, sentence.is_spoiler) for sentence in entry.sentences]
    """

    id: Annotated[str, "A hash of the page, the character and the trope. It is stable across text edits."]
    page: Annotated[str, "The URL of the page that the entry is on."]
    work: Annotated[
        str, "The work's page name, such as Literature/Emma, also on its subpages and character sheets."
    ]
    title: Annotated[str, "The work's title."] = ""
    trope: Annotated[str, "The trope's name as the entry shows it. It is not part of the sentences."]
    trope_id: Annotated[
        str, "The first linked trope, such as TheMole, however the link spells it. Empty if none is linked."
    ] = ""
    trope_is_spoiler: Annotated[bool, "Whether any of the trope's name is tagged as a spoiler."] = False
    character: Annotated[str, "The character's name, on a character sheet. Otherwise empty."] = ""
    section: Annotated[str, "The heading above the entry, unless a range such as A-M. Empty if none."] = ""
    captured: Annotated[str, "When the page was saved, in ISO 8601 and UTC. Empty if unknown."] = ""
    spoiler_warning: Annotated[bool, "Whether the work's pages warn of unmarked spoilers."] = False
    sentences: Annotated[tuple[Sentence, ...], "The entry's text, without the trope's name."]

    def __post_init__(self) -> None:
        if not self.sentences:
            raise ValueError("an entry has no sentences")

    @property
    def has_spoiler(self) -> Annotated[bool, "Whether any sentence has a span."]:
        """Whether any sentence has a span."""
        return any(sentence.spans for sentence in self.sentences)


@dataclass(frozen=True, slots=True, kw_only=True)
class Work:
    """A row of the works table: a work that has entries. A value that was not found on its page is None.

    The annotation of each field describes it. `work` joins the table to `Entry.work`.

    Examples:
        >>> import tvtropes_books
        >>> works = {work.work: work for work in tvtropes_books.load_works("data")}
        >>> works["Literature/Dracula"].year
        1897
    """

    work: Annotated[str, "The work's page name, as in its entries."]
    title: Annotated[str, "The work's title."]
    medium: Annotated[str | None, "The page's namespace, such as Literature."]
    split: Annotated[str | None, "The split of its entries. Null if the dataset is split by entry."]
    description: Annotated[str | None, "The article's introduction, with one line per paragraph."]
    description_spans: Annotated[
        tuple[Span, ...] | None, "The description's spoiler spans, as [start, end] in code points."
    ]
    indexes: Annotated[tuple[str, ...] | None, "The indexes that list it, such as FantasyLiterature."]
    creators: Annotated[
        tuple[str, ...] | None,
        "The work's authors. Publishers and the makers of adaptations are excluded.",
    ]
    year: Annotated[int | None, "The year of first publication, as the title or the description states it."]
    decade: Annotated[int | None, "Such as 1990, from the year or from an index."]
    century: Annotated[
        int | None, "Such as 19 for the years 1800 to 1899, from the decade or from an index."
    ] = None
    genres: Annotated[tuple[str, ...] | None, "Those of Goodreads' ten genre groups that its indexes name."]
    subjects: Annotated[
        tuple[str, ...] | None,
        "Genres outside those groups, such as science fiction and horror, from its indexes.",
    ] = None
    spoiler_policy: Annotated[
        SpoilerPolicy | None,
        "marked: it has spans and no warning. partly marked: it warns of unmarked spoilers, but is labelled. "
        "unmarked: it is unlabelled. Null: it has neither spans nor a warning.",
    ]
    bare_tropes: Annotated[
        tuple[str, ...] | None, "The ids of the tropes that it lists without text, which yield no entry."
    ] = None
    bare_spoiler_tropes: Annotated[
        tuple[str, ...] | None, "The bare tropes whose name is tagged as a spoiler."
    ] = None
    entries: Annotated[int, "The number of entries, including subpages and character sheets."]
    spoiler_entries: Annotated[int, "The number of entries that have a span."]
    spans: Annotated[int, "The number of spans in its entries."]


@dataclass(frozen=True, slots=True, kw_only=True)
class Trope:
    """A row of the tropes table: a trope that entries link to, with counts over all splits.

    The annotation of each field describes it. `trope_id` joins the table to `Entry.trope_id`.

    Examples:
        >>> import tvtropes_books
        >>> most_common = max(tvtropes_books.load_tropes("data"), key=lambda trope: trope.entries)
    """

    trope_id: Annotated[str, "The trope's id, as in its entries."]
    name: Annotated[str, "Its name as entries most often show it."]
    other_spellings: Annotated[
        tuple[str, ...], "Other ids that links use: in other letter case, or redirects."
    ]
    works: Annotated[int, "The number of works that list it."]
    entries: Annotated[int, "The number of its entries."]
    labelled_entries: Annotated[int, "The number of its entries outside the unlabelled split."]
    spoiler_entries: Annotated[int, "The number of labelled entries that have a span."]
    spoiler_rate: Annotated[float | None, "spoiler_entries / labelled_entries. Null if none is labelled."]
