"""Conversion between records and stored rows, in this project's layout and in the paper's."""

from dataclasses import MISSING, fields
from typing import Any

from tvtropes_books.dataset.schema import ENTRY_FIELDS, SCALAR_ENTRY_FIELDS, SENTENCE_FIELDS, TABLE_FIELDS
from tvtropes_books.dataset.splits import compute_stable_hash
from tvtropes_books.records import Entry, Sentence, Span, Trope, Work
from tvtropes_books.text.normalization import normalize_with_spans
from tvtropes_books.wiki.names import parse_page_name

Row = dict[str, Any]

_OPTIONAL_ENTRY_TYPES = {
    field.name: ENTRY_FIELDS[field.name].value_type for field in fields(Entry) if field.default is not MISSING
}
_REQUIRED_COLUMNS = {
    table: {field.name for field in fields(record_class) if field.default is MISSING}
    for table, record_class in [("works", Work), ("tropes", Trope)]
}


def to_row(entry: Entry) -> Row:
    """Return `entry` as a JSON-serializable row, including the derived labels."""
    row = {name: getattr(entry, name) for name in SCALAR_ENTRY_FIELDS}
    row["sentences"] = [
        {name: getattr(sentence, name) for name in SENTENCE_FIELDS}
        | {"spans": list(map(list, sentence.spans))}
        for sentence in entry.sentences
    ]
    return row


def to_paper_row(row: Row) -> Row:
    """Convert `row` to the paper's layout, in which each sentence is `[label, text, spans]`."""
    triplets = [
        [sentence["is_spoiler"], sentence["text"], sentence["spans"]] for sentence in row["sentences"]
    ]
    return {name: row[name] for name in ("page", "trope", "has_spoiler")} | {"sentences": triplets}


def parse_entry_row(row: Row) -> Entry:
    """Return the entry in `row`, which may have either layout. Unknown fields are ignored.

    Raises:
        KeyError: If a required field is missing.
        TypeError: If a value has the wrong type.
        ValueError: If a span or a label is invalid.
    """
    page, trope = _get_value(row, "page", str), _get_value(row, "trope", str)
    sentences = tuple(filter(None, map(_parse_sentence, _get_value(row, "sentences", list))))
    optional_values = {
        name: _get_value(row, name, value_type)
        for name, value_type in _OPTIONAL_ENTRY_TYPES.items()
        if row.get(name) is not None
    }
    return Entry(
        id=row.get("id") or f"{compute_stable_hash(repr((page, trope, [s.text for s in sentences]))):016x}",
        page=page,
        work=row.get("work") or parse_page_name(page) or page,
        trope=trope,
        sentences=sentences,
        **optional_values,
    )


def parse_work_row(row: Row) -> Work:
    """Return the work in `row`. The errors are those of `parse_entry_row`."""
    work = Work(**_parse_table_row(row, "works"))
    if work.description_spans:
        Sentence(work.description or "", work.description_spans)  # validates the spans
    return work


def parse_trope_row(row: Row) -> Trope:
    """Return the trope in `row`. The errors are those of `parse_entry_row`."""
    return Trope(**_parse_table_row(row, "tropes"))


def detect_table(row: Row) -> str | None:
    """Return "works" or "tropes" if `row` has that table's required columns, and otherwise None."""
    return next((table for table, columns in _REQUIRED_COLUMNS.items() if columns <= row.keys()), None)


def _parse_sentence(value: Any) -> Sentence | None:
    """Parse a sentence object or one of the paper's triplets. Return None for a blank triplet."""
    if isinstance(value, dict):
        spans = tuple(map(_parse_span, _get_value(value, "spans", list)))
        sentence = Sentence(_get_value(value, "text", str), spans, value.get("kind") or "body")
        if value.get("is_spoiler", sentence.is_spoiler) != sentence.is_spoiler:
            raise ValueError("a sentence's is_spoiler disagrees with its spans")
        return sentence
    if not isinstance(value, list) or len(value) != 3 or not isinstance(value[1], str):
        raise TypeError("a sentence must be an object, or a list of label, text and spans")
    label, text, offsets = value
    if label not in (True, False):
        raise ValueError(f"a sentence's label is {label!r}, not true or false")
    text, spans = normalize_with_spans(text, map(_parse_span, offsets) if label else ())
    # The paper's scores depend on the label, so a positive without a span gets one over its entire text.
    return Sentence(text, (Span(0, len(text)),) if label and not spans else spans) if text else None


def _parse_span(value: Any) -> Span:
    match value:
        case [int(start), int(end)] if start >= 0:
            return Span(start, end)
    raise ValueError(f"a span must be two non-negative integers, not {value!r}")


def _parse_table_row(row: Row, table: str) -> Row:
    return {
        name: None
        if field.is_nullable and row.get(name) is None
        else _parse_cell(row, name, field.value_type)
        for name, field in TABLE_FIELDS[table].items()
    }


def _parse_cell(row: Row, name: str, value_type: Any) -> Any:
    """Return `row[name]` as `value_type`, the annotation of a `Work` or `Trope` field."""
    value = row[name]
    if value_type in (int, float):  # pandas saves the year 1868 as 1868.0 if another year is null
        is_integral = isinstance(value, int | float) and value % 1 == 0
        return value_type(value) if is_integral else _get_value(row, name, value_type)
    if value_type == tuple[Span, ...]:
        return tuple(map(_parse_span, _get_value(row, name, list)))
    if value_type == tuple[str, ...]:
        if not all(isinstance(item, str) for item in _get_value(row, name, list)):
            raise TypeError(f"{name} must be a list of strings")
        return tuple(value)
    return _get_value(row, name, str)


def _get_value(row: Row, name: str, expected_type: type) -> Any:
    if not isinstance(value := row[name], expected_type):
        raise TypeError(f"{name} must be a {expected_type.__name__}, not {type(value).__name__}")
    return value
