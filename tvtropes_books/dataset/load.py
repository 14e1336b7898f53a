"""Loading a split or a table from JSON Lines or Parquet."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from tvtropes_books.dataset.rows import Row, detect_table, parse_entry_row, parse_trope_row, parse_work_row
from tvtropes_books.errors import UserError
from tvtropes_books.io.text import read_json_lines
from tvtropes_books.records import Entry, Trope, Work

Record = TypeVar("Record")


def load(path: str | Path) -> Iterator[Entry]:
    """Stream the entries of one split.

    The published TV Tropes Books files have extra spaces where spoiler tags were removed, which leak the
    labels. Their whitespace is normalized on loading, and the spans are adjusted to match.

    Args:
        path: A Parquet file, or a JSON Lines file in this project's layout or the paper's. JSON Lines may
            be compressed.

    Returns:
        An iterator over the entries, in file order.

    Raises:
        UserError: If `path` is a directory, or, during iteration, if it is unreadable or a row is invalid.

    Examples:
        >>> import tvtropes_books
        >>> for entry in tvtropes_books.load("data/train.jsonl"):
        ...     print(entry.trope, [sentence.spoilers for sentence in entry.sentences])
    """
    path = Path(path)
    if path.is_dir():
        raise UserError(f"{path} is a directory. Specify one split's file, such as {path / 'train.jsonl'}.")
    return _iter_records(path, parse_entry_row, "entry")


def load_works(path: str | Path) -> Iterator[Work]:
    """Stream the works table.

    Args:
        path: The dataset directory, or the table's JSON Lines or Parquet file.

    Returns:
        An iterator over the works, in file order.

    Raises:
        UserError: If the directory has no such table, or, during iteration, if a row is invalid.

    Examples:
        >>> import tvtropes_books
        >>> years = {work.title: work.year for work in tvtropes_books.load_works("data")}
    """
    return _iter_records(_resolve_table_path(Path(path), "works"), parse_work_row, "work")


def load_tropes(path: str | Path) -> Iterator[Trope]:
    """Stream the tropes table.

    Args:
        path: The dataset directory, or the table's JSON Lines or Parquet file.

    Returns:
        An iterator over the tropes, in file order.

    Raises:
        UserError: If the directory has no such table, or, during iteration, if a row is invalid.

    Examples:
        >>> import tvtropes_books
        >>> rates = {trope.name: trope.spoiler_rate for trope in tvtropes_books.load_tropes("data")}
    """
    return _iter_records(_resolve_table_path(Path(path), "tropes"), parse_trope_row, "trope")


def find_table(directory: Path, table: str) -> Path | None:
    """Return the file of `table`, "works" or "tropes", in `directory`, or None if there is none."""
    paths = (directory / f"{table}{suffix}" for suffix in (".jsonl", ".jsonl.gz", ".jsonl.bz2", ".parquet"))
    return next(filter(Path.is_file, paths), None)


def is_table(path: Path, table: str) -> bool:
    """Return whether the first row of `path` has the columns of `table`. A user's file may have its name."""
    try:
        return any(detect_table(row) == table for _, row in islice(_iter_rows(path), 1))
    except UserError:
        return False


def _resolve_table_path(path: Path, table: str) -> Path:
    if table_path := find_table(path, table) if path.is_dir() else path:
        return table_path
    raise UserError(f"{path}: has no {table}.jsonl. If an earlier release wrote this dataset, rebuild it.")


def _iter_rows(path: Path) -> Iterator[tuple[int, Row]]:
    """Return the rows of `path`, each with its row number in Parquet or its line number in JSON Lines."""
    if path.suffix.lower() == ".parquet":
        from tvtropes_books.dataset.parquet import read_rows  # pyarrow is slow to import

        return read_rows(path)
    return read_json_lines(path)


def _iter_records(path: Path, parse_row: Callable[[Row], Record], record_name: str) -> Iterator[Record]:
    """Yield `parse_row` of each row in `path`. Report an invalid `record_name` with its location."""
    location = f"{path}, {'row' if path.suffix.lower() == '.parquet' else 'line'}"
    for number, row in _iter_rows(path):
        try:
            record = parse_row(row)
        except KeyError as error:
            if table := detect_table(row):
                raise UserError(
                    f"{path} is the table of {table}, and contains no {record_name}. "
                    f"In Python, tvtropes_books.load_{table} reads it."
                ) from error
            raise UserError(f"{location} {number}: the field {error} is missing") from error
        except (TypeError, ValueError) as error:
            raise UserError(f"{location} {number}: not a valid {record_name} ({error})") from error
        yield record
