"""The stored fields in column order, with the types and descriptions that the record classes declare."""

from dataclasses import fields
from types import NoneType
from typing import Any, NamedTuple, get_args, get_type_hints

from tvtropes_books.records import Entry, Sentence, Trope, Work

FORMAT_VERSION = 1
DESCRIPTION = "TV Tropes entries, split into sentences, with the exact character spans tagged as spoilers."


class Field(NamedTuple):
    value_type: Any  # the type of a non-null value
    description: str
    is_nullable: bool


def _parse_annotation(annotation: Any) -> Field:
    """Convert `Annotated[type, description]` to a `Field`."""
    value_type, description = get_args(annotation)
    is_nullable = NoneType in get_args(value_type)
    return Field(get_args(value_type)[0] if is_nullable else value_type, description, is_nullable)


def _collect_fields(record_class: Any, label: str = "", before: str = "") -> dict[str, Field]:
    """Return the fields of `record_class`, with its property `label` inserted ahead of the field `before`.

    A label is derived from the spans, and is stored for readers other than this package.
    """
    annotations, stored_fields = get_type_hints(record_class, include_extras=True), {}
    for field in fields(record_class):
        if field.name == before:
            getter = getattr(record_class, label).fget
            stored_fields[label] = _parse_annotation(getter.__annotations__["return"])
        stored_fields[field.name] = _parse_annotation(annotations[field.name])
    return stored_fields


ENTRY_FIELDS = _collect_fields(Entry, "has_spoiler", before="sentences")
SENTENCE_FIELDS = _collect_fields(Sentence, "is_spoiler", before="spans")
SCALAR_ENTRY_FIELDS = {name: field for name, field in ENTRY_FIELDS.items() if name != "sentences"}
# The first field of each table is its primary key.
TABLE_FIELDS = {"works": _collect_fields(Work), "tropes": _collect_fields(Trope)}
