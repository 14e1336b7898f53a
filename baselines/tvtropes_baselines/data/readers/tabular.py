"""A corpus that is a table: a user's own, IMDb's reviews (Misra 2019) or Movies (Boyd-Graber et al. 2013)."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from tvtropes_baselines.data.document import Document, find_words
from tvtropes_baselines.data.readers.columns import Columns, parse_cell, parse_label, parse_spans, parse_text
from tvtropes_baselines.data.readers.labels import LabelPolicy, LabelSurvey
from tvtropes_baselines.data.sampling import hash_text
from tvtropes_baselines.data.segmentation import SentenceSegment, segment_text
from tvtropes_books import Span, UserError
from tvtropes_books.dataset.splits import UNLABELLED
from tvtropes_books.io.columns import TEXT_NAMES, build_column_error, find_column, match_columns
from tvtropes_books.io.tables import Row, Table
from tvtropes_books.marks import read_marks
from tvtropes_books.text.normalization import normalize_whitespace
from tvtropes_books.text.spans import normalize_spans
from tvtropes_books.wiki.names import split_camel_case

logger = logging.getLogger(__name__)


class _LabelledText(NamedTuple):
    """A row's text as the file has it, with its label and its span offsets."""

    source: str
    label: bool | None
    spans: list[tuple[int, int]]


class TabularCorpusReader:
    """Converts the rows of a corpus's tables to documents.

    Args:
        tables: For each split, its table and then any copies of it in other formats.
        requested: The columns that the user named.

    Attributes:
        columns: The columns of the first split, as its table spells them.
        is_like_movies: Whether those are the columns of TV Tropes Movies, and the user chose no others.

    Raises:
        UserError: A column is missing or ambiguous, or a copy has different rows.
    """

    def __init__(self, tables: dict[str, list[Table]], requested: Columns) -> None:
        self._requested, self._tables = requested, {split: copies[0] for split, copies in tables.items()}
        first_table = next(iter(self._tables.values()))
        self.columns = columns = self._resolve_columns(first_table)
        names = [str(name).lower() for name in (columns.text, columns.label, columns.work)]
        has_movie_columns = names == ["sentence", "spoiler", _get_page_column(first_table)]
        self.is_like_movies = has_movie_columns and requested.work != "" and requested.spans is None
        for table, *copies in tables.values():
            for copy in copies:
                rows = ([texts for _, _, texts in self._read_rows(side)] for side in (table, copy))
                if any(left != right for left, right in zip_longest(*rows)):
                    raise UserError(f"{table.path} and {copy.path} have different rows. Keep only one.")

    @property
    def by_review(self) -> bool:
        """Whether one label covers several sentences."""
        return self._survey[1]

    def read_documents(self, split: str) -> Iterator[Document]:
        """Yield the documents of `split`, and log the number of rows that are excluded."""
        table, policy = self._tables[split], self._survey[0]
        columns = self._resolve_columns(table)
        id_column, trope_column = (
            find_column(table.columns, r, location=table.path) for r in ("id", "trope")
        )
        # Without labels, ambiguous marks are no reason to exclude a row.
        row_policy = policy._replace(has_spans=False) if split == UNLABELLED else policy
        has_format_1_works = self.is_like_movies and _is_format_1_table(table)
        work_spellings: dict[str, str] = {}
        excluded_counts: Counter[str] = Counter()
        for number, row, texts in self._read_rows(table, has_labels=split != UNLABELLED):
            sentences: list[str] = []
            labels, sentence_spans, reason = [], [], "no text"
            for source, label, spans in texts:
                if (marked := row_policy.parse_row(source, spans, label)) is None:
                    sentences, reason = [], "ambiguous spoiler marks"
                    break
                for segment in _split_cell(marked.text, columns):
                    sentences.append(segment.normalized)
                    sentence_spans += [_get_segment_spans(segment, marked.spans)] if policy.has_spans else []
                    labels.append(bool(sentence_spans[-1] if policy.has_spans else label))
            if not sentences:
                excluded_counts[reason] += 1
                continue
            work, row_id, trope = (
                parse_cell(table.locate_row(number), row, column, parse_text).strip()
                for column in (columns.work, id_column, trope_column)
            )
            if has_format_1_works:  # the splits of stored runs are derived from these names
                work = work or f"{Path(table.path).name}:{number - table.header[0]}"
            elif work:
                work = work_spellings.setdefault(work.casefold(), work)
            else:  # the text is its own work, shared with its duplicates
                work = f"text:{hash_text(sentences):016x}"
            trope = trope and format_trope_name(trope)
            yield Document(sentences, trope, work=work, labels=labels, spans=sentence_spans, id=row_id)
        for reason, count in excluded_counts.items():
            logger.warning(f"{table.path}: excluded {count:,} rows with {reason}.")

    def _resolve_columns(self, table: Table) -> Columns:
        defaults = Columns()
        if _is_format_1_table(table):
            defaults = Columns("sentence", "spoiler", _get_page_column(table))
        elif "sentences" in table.columns and not match_columns(table.columns, TEXT_NAMES):
            defaults = Columns("sentences")
        named = {role: name for role, name in asdict(self._requested).items() if name is not None}
        return replace(defaults, **named).resolve_names(table)

    def _read_rows(
        self, table: Table, has_labels: bool = True
    ) -> Iterator[tuple[int, Row, list[_LabelledText]]]:
        """Yield each row with its number and its texts: one, or one for each of its labelled sentences."""
        columns = self._resolve_columns(table)
        for number, row in table.read_rows():
            location = table.locate_row(number)
            if columns.text not in row and any(row.values()):
                raise UserError(f"{location}: the field {columns.text!r} is missing")
            items = row.get("sentences") if columns.text == "sentences" else None
            if isinstance(items, list) and all(isinstance(item, dict) for item in items):
                texts = [_parse_sentence(location, item, has_labels) for item in items]
            else:
                texts = [_parse_labelled_text(location, row, columns, has_labels)]
            yield number, row, texts

    @cached_property
    def _survey(self) -> tuple[LabelPolicy, bool]:
        """The label policy and `by_review`. Decided row by row, either could leak the labels."""
        survey, has_reviews = LabelSurvey(), False
        labels: set[bool | None] = set()
        unlabelled_error = None
        for table in (table for split, table in self._tables.items() if split != UNLABELLED):
            columns = self._resolve_columns(table)
            for number, _, texts in self._read_rows(table):
                for source, label, spans in (text for text in texts if text.source.strip()):
                    survey.add_row(source, bool(spans), label, table.locate_row(number))
                    has_reviews = has_reviews or len(_split_cell(read_marks(source).text, columns)) > 1
                    labels.add(label)
                    if label is None and self._requested.label != "" and not unlabelled_error:
                        cause = f"{columns.label} is empty" if columns.label else "has no usual label column"
                        location = table.locate_row(number) if columns.label else table.path
                        cause += ", and there are no marks or spans to use instead"
                        unlabelled_error = build_column_error(
                            location, cause, table.columns, "--label-column"
                        )
        # In Goodreads' library export, `Spoiler` hides an entire review, and marks hide parts of the others.
        policy = survey.choose_policy(label_hides_row=str(self.columns.text).lower() == "my review")
        # A column that is either true or empty, as in that export, is a flag: empty means false.
        if unlabelled_error and not policy.has_spans and labels != {True, None}:
            raise unlabelled_error
        return policy, has_reviews and not policy.has_spans


def format_trope_name(identifier: str) -> str:
    """Convert a trope's page name, such as `TheReveal`, to its display name, `The Reveal`."""
    return normalize_whitespace(split_camel_case(identifier.removesuffix(".html")))


def _is_format_1_table(table: Table) -> bool:
    """Return whether `table` is of the only type that runs of format 1 could be trained on."""
    is_delimited = table.suffix in ("csv", "tsv")
    return is_delimited and {"sentence", "spoiler"} <= set(map(str.lower, table.columns))


def _get_page_column(table: Table) -> str:
    return "page" if "page" in map(str.lower, table.columns) else ""


def _parse_labelled_text(location: str, row: Row, columns: Columns, has_labels: bool) -> _LabelledText:
    source = parse_cell(location, row, columns.text, parse_text)
    label = parse_cell(location, row, columns.label, parse_label) if has_labels and source.strip() else None
    spans = parse_cell(location, row, columns.spans, partial(parse_spans, text_length=len(source)))
    return _LabelledText(source, label, spans)


def _parse_sentence(location: str, sentence: Row, has_labels: bool) -> _LabelledText:
    """Parse an item of a row's `sentences`, whose fields have the usual column names."""
    names = {
        role: find_column(list(sentence), role, location=location) for role in ("text", "label", "spans")
    }
    return _parse_labelled_text(location, sentence, Columns(**names), has_labels)


def _split_cell(text: str, columns: Columns) -> list[SentenceSegment]:
    """Split `text` into non-empty sentences, unless its column's name says that it is one sentence."""
    is_sentence = str(columns.text).lower() in ("sentence", "sentences")
    segments = [SentenceSegment.from_source(text, 0)] if is_sentence else segment_text(text)
    return [segment for segment in segments if segment.normalized]


def _get_segment_spans(segment: SentenceSegment, spans: Sequence[Span]) -> tuple[Span, ...]:
    """Return the parts of a text's `spans` that are in `segment`, as offsets into its normalized text."""
    if not spans:
        return ()
    text, offset = segment.normalized, segment.start
    start, end = (offset + edge for edge in segment.to_source_span(0, len(text)))
    find_index = partial(bisect_left, range(len(text)), key=lambda index: offset + segment.to_source(index))
    first_index = bisect_right(spans, start, key=lambda span: span.end)
    clipped_spans = []
    for span in spans[first_index : bisect_left(spans, end, key=lambda span: span.start)]:
        clipped = find_index(span.start), find_index(span.end)
        is_nested = (start <= span.start and span.end <= end) or (span.start <= start and end <= span.end)
        # As in `build`: a mark that opens just before a full stop does not make that sentence a spoiler.
        if is_nested or find_words(text[slice(*clipped)]):
            clipped_spans.append(clipped)
    return normalize_spans(text, clipped_spans)
