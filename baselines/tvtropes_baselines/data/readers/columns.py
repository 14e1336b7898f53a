"""The columns of a corpus table, and the parsers of their cells."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TypeVar

import orjson

from tvtropes_books import UserError
from tvtropes_books.io.columns import TEXT_NAMES, find_column, match_columns
from tvtropes_books.io.tables import Row, Table
from tvtropes_books.io.text import MAX_LINE_CHARACTERS

Value = TypeVar("Value")

SENTENCE_LIST_NAMES = ("sentences", "review_sentences")
_LABELS = {
    **dict.fromkeys("true 1 1.0 yes y t spoiler spoilers".split(), True),
    **dict.fromkeys("false 0 0.0 no n f notspoiler nonspoiler nospoiler nospoilers safe".split(), False),
}
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_PYTHON_TO_JSON = str.maketrans("()'", '[]"')


@dataclass(frozen=True)
class Columns:
    """The column name for each role. None selects by the usual names, and "" selects no column."""

    text: str | None = None
    label: str | None = None
    work: str | None = None
    spans: str | None = None

    @property
    def key_names(self) -> list[str]:
        """The names by which `Table` identifies the header: the text column's, or the usual ones."""
        return [self.text] if self.text else [*TEXT_NAMES, *SENTENCE_LIST_NAMES]

    def is_subset_of(self, table: Table) -> bool:
        """Return whether `table` has every column that is named."""
        return all(match_columns(table.columns, [name]) for name in asdict(self).values() if name)

    def resolve_names(self, table: Table) -> "Columns":
        """Return each role's column as `table` spells it, or "". A named column takes no second role."""
        named = match_columns(table.columns, list(filter(None, asdict(self).values())))
        resolved = {}
        for role, name in asdict(self).items():
            columns = [column for column in table.columns if name or column not in named]
            resolved[role] = find_column(columns, role, name, location=table.path, option=f"--{role}-column")
        return Columns(**resolved)


def is_missing(cell: object) -> bool:
    """Return whether `cell` is null, or NaN, which pandas writes for an empty cell."""
    return cell is None or cell != cell


def parse_cell(location: str, row: Row, column: str | None, parse: Callable[[object], Value]) -> Value:
    """Apply `parse` to a cell, or to None without a `column`. An error names `location` and `column`."""
    try:
        return parse(row.get(column) if column else None)
    except ValueError as error:
        raise UserError(f"{location}: {column} {error}") from error


def parse_text(cell: object) -> str:
    """Convert a scalar `cell` to a string. Raise `ValueError` unless a tokenizer can take it."""
    if isinstance(cell, list | dict | bytes):
        raise ValueError(f"is a {type(cell).__name__}, not text")
    text = "" if is_missing(cell) else str(cell)
    if len(text) > MAX_LINE_CHARACTERS:
        raise ValueError(f"is longer than {MAX_LINE_CHARACTERS:,} characters")
    if not text.isascii() and (surrogate := _SURROGATE.search(text)):
        raise ValueError(f"has the unpaired surrogate {surrogate[0]!a}")
    return text


def parse_label(cell: object) -> bool | None:
    """Convert `cell` to a boolean, or to None if it is empty. Raise `ValueError` for any other value."""
    spelling = re.sub(r"\s|_|(?<=[a-z])-", "", parse_text(cell).lower())
    if spelling and spelling not in _LABELS:
        raise ValueError(f"is {repr(cell)[:60]}, not true, false, 1 or 0")
    return _LABELS.get(spelling)


def parse_spans(cell: object, text_length: int) -> list[tuple[int, int]]:
    """Parse a list, or its JSON or Python source, of `[start, end]` or of objects with those keys."""
    if isinstance(cell, str):
        with suppress(orjson.JSONDecodeError):
            cell = orjson.loads(cell.strip().translate(_PYTHON_TO_JSON) or "[]")
    items = cell if isinstance(cell, list) else [] if is_missing(cell) else [cell]
    return [_parse_span(item, text_length) for item in items]


def _parse_span(item: object, text_length: int) -> tuple[int, int]:
    match item:
        case [int(start), int(end)] | [int(start), int(end), str()] | {"start": int(start), "end": int(end)}:
            if not 0 <= start <= end <= text_length:
                raise ValueError(f"has [{start}, {end}], which is outside a text of {text_length} characters")
            return start, end
    raise ValueError(f"has {repr(item)[:60]}, not a list of offsets such as [[0, 4], [10, 14]]")
