"""Reading and writing rows as Parquet, with an explicit schema."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from tvtropes_books.dataset.rows import Row
from tvtropes_books.dataset.schema import ENTRY_FIELDS, FORMAT_VERSION, SENTENCE_FIELDS, TABLE_FIELDS, Field
from tvtropes_books.errors import UserError
from tvtropes_books.records import Sentence, SentenceType, Span, SpoilerPolicy

_VERSION_KEY = b"tvtropes_books.format_version"
_ARROW_TYPES: dict[Any, pa.DataType] = {
    str: pa.string(),
    SentenceType: pa.string(),
    SpoilerPolicy: pa.string(),
    bool: pa.bool_(),
    int: pa.int32(),
    float: pa.float64(),
    tuple[str, ...]: pa.list_(pa.string()),
    tuple[Span, ...]: pa.list_(pa.list_(pa.int32())),
}


def _build_columns(fields: dict[str, Field]) -> list[tuple[str, pa.DataType]]:
    return [(name, _ARROW_TYPES[field.value_type]) for name, field in fields.items()]


_ARROW_TYPES[tuple[Sentence, ...]] = pa.list_(pa.struct(_build_columns(SENTENCE_FIELDS)))
SCHEMA = pa.schema(_build_columns(ENTRY_FIELDS), metadata={_VERSION_KEY: str(FORMAT_VERSION)})
TABLE_SCHEMAS = {
    name: pa.schema(_build_columns(fields), SCHEMA.metadata) for name, fields in TABLE_FIELDS.items()
}


def open_writer(path: Path) -> pq.ParquetWriter:
    """Open `path` for a split's entries, with dictionary encoding for the columns whose values repeat."""
    dictionary_columns = [
        name for name, field in ENTRY_FIELDS.items() if field.value_type is str and name != "id"
    ]
    dictionary_columns.append("sentences.list.element.kind")
    return pq.ParquetWriter(path, SCHEMA, use_dictionary=dictionary_columns, write_statistics=["work"])


def parse_json_lines(json_lines: bytes, schema: pa.Schema = SCHEMA) -> pa.Table:
    """Parse `json_lines` with Arrow's reader, which is several times as fast as converting Python objects."""
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(json_lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(json_lines) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except pa.ArrowInvalid:  # the reader rejects a line longer than one megabyte
        return pa.Table.from_pylist(list(map(orjson.loads, json_lines.splitlines())), schema)


def read_rows(path: Path) -> Iterator[tuple[int, Row]]:
    """Yield each row of the Parquet file `path` with its 1-based row number.

    Raises:
        UserError: If `path` is unreadable or has a newer format version.
    """
    try:
        with pq.ParquetFile(path) as file:
            version = int((file.schema_arrow.metadata or {}).get(_VERSION_KEY, FORMAT_VERSION))
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{path}: written in format {version} by a newer release. Upgrade tvtropes-books."
                )
            batches = file.iter_batches(batch_size=2048)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), start=1)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{path}: cannot be read as Parquet ({error})") from error
