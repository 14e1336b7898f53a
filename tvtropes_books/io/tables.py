"""The table reader: CSV, TSV, JSON, JSON Lines, Parquet and Excel, from a file or a pipe."""

import csv
import json
import re
import zipfile
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tvtropes_books.errors import UserError
from tvtropes_books.io import headers
from tvtropes_books.io.columns import TEXT_NAMES, build_column_error, match_columns
from tvtropes_books.io.compression import strip_compression_suffix
from tvtropes_books.io.text import MAX_LINE_CHARACTERS, InputSource, LineTooLongError, parse_json_line

Row = dict[str, Any]
NumberedRows = Iterator[tuple[int, Row]]
_Records = Iterator[tuple[int, list[Any]]]

MAX_JSON_CHARACTERS = 128_000_000
"""A JSON document up to this size is parsed at once. A larger one must be an array, and is streamed."""
MAX_WORKBOOK_BYTES = 500_000_000
_JSON_OBJECT = re.compile(r'\{\s*+(?:["}]|$)')
# The start of an array of objects or strings, as opposed to a line of text such as "[spoiler]...".
_JSON_ARRAY = re.compile(r'\[\s*+(?:\{\s*+(?:["}]|$)|(?:"(?:[^"\\]|\\.)*+"|null)\s*+(?:,|\]\s*+$)|\]?\s*+$)')


@dataclass
class Table:
    """Rows with named columns. CSV and TSV cells stay strings, so that no value changes.

    Attributes:
        path: A file, a named pipe, or "-" for standard input. It may be compressed.
        key_names: The names that the caller's main column may have. They identify the header row, the
            worksheet, and whether a JSON object is a row or a container of rows.
        suffix: The suffix to assume in place of the file's, without the dot.
        pad_short_rows: Whether a row may have fewer cells than the header.
        format: `csv`, `tsv`, `json`, `jsonl`, `parquet` or `xlsx`. It is `text` if neither the suffix nor
            the first lines show a table; `read_rows` then reads CSV.

    Raises:
        UserError: The input is unreadable or malformed. Any method may raise it.
    """

    path: str | Path
    key_names: Collection[str] = TEXT_NAMES
    suffix: str | None = None
    pad_short_rows: bool = False

    def __post_init__(self) -> None:
        self.source = InputSource(self.path)
        self.suffix = self.suffix or strip_compression_suffix(Path(self.path)).suffix[1:]
        self.format = self._detect_format(self.suffix.replace("ndjson", "jsonl"))

    @cached_property
    def header(self) -> tuple[int, list[str]]:
        """The line number and the cells of the header of a CSV, TSV or Excel table."""
        line_number, cells = next(self._read_records(), (0, []))
        return line_number, [str(cell).strip() for cell in cells]

    @cached_property
    def columns(self) -> list[str]:
        """The column names. JSON is read to its end, because any row may add a field."""
        if self.format not in ("json", "jsonl", "parquet"):
            return list(filter(None, self.header[1]))
        rows = islice(self.read_rows(), 1 if self.format == "parquet" else None)
        return list({name: None for _, row in rows for name in row})

    def locate_row(self, number: int) -> str:
        """Return the file name and the line or row `number`, for an error message."""
        return f"{self.path}, {'row' if self.format in ('json', 'parquet', 'xlsx') else 'line'} {number}"

    def read_rows(self) -> NumberedRows:
        """Yield each row, from the start, with its line or row number."""
        if self.format == "jsonl":
            return chain.from_iterable(self.read_json_line_batches())
        return {"json": self._read_json, "parquet": self._read_parquet}.get(self.format, self._read_cells)()

    def read_json_line_batches(self) -> Iterator[NumberedRows]:
        """Yield the rows of JSON Lines in batches that never wait for more input."""
        for batch in self.source.read_line_batches():
            lines = ((number, line) for number, line in batch if line.strip())
            # Unlike orjson, the standard parser keeps integers over 64 bits and accepts NaN.
            yield ((number, parse_json_line(self.path, number, line, json.loads)) for number, line in lines)

    def _detect_format(self, suffix: str) -> str:
        """Detect the format without waiting for a pipe beyond its first non-blank line."""
        first_block = next(self.source.read_blocks(), b"")
        if suffix in ("xls", "ods", "zip"):
            raise UserError(f"{self.path}: {'extract it' if suffix == 'zip' else 'save it as CSV'} first.")
        for file_format, signature in (("parquet", b"PAR1\x15"), ("xlsx", b"PK\x03\x04")):
            if suffix == file_format or first_block.startswith(signature):
                return file_format
        start = next(filter(None, map(str.lstrip, self.source.read_text_blocks())), "")
        # JSON below a code fence or a comment is invalid JSON, not plain text.
        start = re.sub(r"\A(?:```\w*+|//.*+)\s++(?=[\[{])", "", start)
        if _JSON_ARRAY.match(start):
            return "json"
        batches = self.source.read_line_batches(keep_line_ends=True)
        line_lists = ([line for _, line in batch] for batch in batches)
        arrived_lines = (lines for lines in line_lists if any(map(str.strip, lines)))
        if _JSON_OBJECT.match(start):
            with suppress(ValueError, RecursionError, LineTooLongError):
                first_line, *other_lines = filter(str.strip, next(arrived_lines))
                row = json.loads(first_line)
                return "jsonl" if other_lines or self._extract_rows(row) == [row] else "json"
            return "jsonl" if suffix == "jsonl" and start[1:2] not in "\r\n" else "json"
        if suffix in ("csv", "tsv", "json", "jsonl"):
            return suffix if start else "jsonl"
        return headers.detect_delimited_format(next(arrived_lines, []), self.key_names)

    @cached_property
    def _dialect(self) -> tuple[int, dict[str, Any]]:
        """The number of lines above the header, and the `csv.reader` arguments."""
        lines = (line for _, line in self.source.read_lines(keep_line_ends=True))
        skipped_count, _, dialect = headers.find_delimited_header(lines, self.key_names, self.suffix == "tsv")
        try:
            if dialect["delimiter"] == "\t":
                deque(self._parse_delimited(skipped_count, dialect), maxlen=0)
        except UserError as error:
            if not isinstance(error.__cause__, csv.Error):
                raise
            dialect["quoting"] = csv.QUOTE_NONE  # many programs never quote a TSV
        return skipped_count, dialect

    def _read_records(self) -> _Records:
        """Yield the header and each list of cells below it, with its last line's or its row's number."""
        return iter(self._worksheet) if self.format == "xlsx" else self._parse_delimited(*self._dialect)

    def _parse_delimited(self, skipped_count: int, dialect: dict[str, Any]) -> _Records:
        lines = (line for n, line in self.source.read_lines(keep_line_ends=True) if n > skipped_count)
        reader, first_line = csv.reader(lines, strict=True, **dialect), skipped_count + 1
        try:
            for cells in reader:
                last_line = skipped_count + reader.line_num
                if last_line > first_line and dialect["delimiter"] == "\t" and _is_several_rows(cells):
                    raise UserError(
                        f"{self.locate_row(first_line)}: a quotation mark joins the lines up to {last_line} "
                        "into one row, but each also fits the header. Save the table as CSV or JSON Lines."
                    )
                yield last_line, cells
                first_line = last_line + 1
        except csv.Error as error:
            cause = f"a quotation mark is not closed, or is misplaced ({error})"
            raise UserError(f"{self.locate_row(first_line)}: {cause}") from error

    def _read_cells(self) -> NumberedRows:
        """Yield the non-blank records as rows. An unnamed column is kept only where it has a value."""
        header = self.header[1]
        if duplicates := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise build_column_error(self.path, f"two columns have the same name, {duplicates[0]!r}", header)
        # The first column stays unnamed, which is how pandas writes an index.
        names = [name or (f"Unnamed: {index}" if index else "") for index, name in enumerate(header)]
        for number, cells in islice(self._read_records(), 1, None):
            if not any(str(cell).strip() for cell in cells):
                continue
            cells = cells + [""] * (len(header) - len(cells)) if self.pad_short_rows else cells
            if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
                cause = f"{len(cells)} cells, where the header has {len(header)}"
                raise UserError(f"{self.locate_row(number)}: {cause}")
            triples = zip(names, header, cells, strict=False)
            yield number, {name: cell for name, heading, cell in triples if heading or cell != ""}

    @cached_property
    def _worksheet(self) -> list[tuple[int, list[Any]]]:
        """The numbered records, from the header on, of the one worksheet that has a key column."""
        import pandas as pd  # slow to import

        try:
            with self.source.open_seekable() as stream:
                if sum(item.file_size for item in zipfile.ZipFile(stream).infolist()) > MAX_WORKBOOK_BYTES:
                    raise ValueError(f"it decompresses to over {MAX_WORKBOOK_BYTES:,} bytes")
                frames = pd.read_excel(stream, sheet_name=None, header=None, dtype=object, na_filter=False)
        except Exception as error:  # openpyxl documents no exception types for a malformed file
            raise UserError(f"{self.path}: cannot be read as Excel ({error!r}). Save it as CSV.") from error
        sheets, titles = {}, []
        for title, frame in frames.items():
            cells = frame.head(headers.SEARCH_ROW_COUNT).map(str).to_numpy().tolist() or [[]]
            index = headers.find_header(cells, self.key_names)
            sheets[title] = list(enumerate(frame.to_numpy().tolist(), start=1))[index:]
            titles += [title] if match_columns(cells[index], self.key_names) else []
        if len(titles) > 1:
            raise UserError(f"{self.path}: the rows could be on the sheet {' or '.join(titles)}. Keep one.")
        return sheets[titles[0]] if titles else next(filter(None, sheets.values()), [])

    def _read_json(self) -> NumberedRows:
        try:
            for number, value in enumerate(self._parse_json_document(), start=1):
                if not isinstance(value, dict | str | None):
                    raise UserError(f"{self.locate_row(number)}: each row must be a JSON object or a string")
                yield number, value if isinstance(value, dict) else {"text": value}
        except (ValueError, RecursionError, MemoryError) as error:
            raise UserError(f"{self.path}: not valid JSON ({str(error) or 'it is too large'})") from error

    def _parse_json_document(self) -> Iterable[Any]:
        blocks, length = [], 0
        for block in self.source.read_text_blocks():
            blocks.append(block)
            if (length := length + len(block)) > MAX_JSON_CHARACTERS:
                if blocks[0].lstrip().startswith("["):
                    return self._stream_json_array()
                raise UserError(f"{self.path}: a JSON object is over {MAX_JSON_CHARACTERS:,} characters long")
        return self._extract_rows(json.loads("".join(blocks) or "[]"))

    def _stream_json_array(self) -> Iterator[Any]:
        import ijson  # only very large files need it

        values, pending_length = ijson.sendable_list(), 0
        parser = ijson.items_coro(values, "item", use_float=True)
        try:
            for block in filter(None, self.source.read_text_blocks()):
                parser.send(block.encode())
                if (pending_length := 0 if values else pending_length + len(block)) > MAX_LINE_CHARACTERS:
                    raise UserError(f"{self.path}: a row is longer than {MAX_LINE_CHARACTERS:,} characters")
                yield from values
                values.clear()
            parser.close()
        except ijson.JSONError as error:
            raise ValueError(" ".join(str(error).split())) from error

    def _extract_rows(self, document: Any) -> list[Any]:
        """Return the items of `document`, its rows in a pandas layout, its list of objects, or itself."""
        if not isinstance(document, dict):
            return document if isinstance(document, list) else [document]
        values, key_columns = list(document.values()), match_columns(document, self.key_names)
        match document:
            case {"columns": list(names), "data": list(rows)} if not key_columns:  # orient="split"
                names = list(dict.fromkeys(map(str, names)))  # a duplicate name fails the width check
                if all(isinstance(cells, list) and len(cells) == len(names) for cells in rows):
                    return [dict(zip(names, cells, strict=True)) for cells in rows]
        if values and all(isinstance(value, dict) for value in values):  # orient="index" or "columns"
            if not key_columns and all(match_columns(value, self.key_names) for value in values):
                return values
            index = {key: None for column in values for key in column}
            return [{name: column.get(key) for name, column in document.items()} for key in index]
        lists = [value for value in values if value and isinstance(value, list)]
        has_sentences = "sentences" in " ".join(key_columns).lower()  # their labels are parallel lists too
        if key_columns and not has_sentences and lists == values and len(set(map(len, lists))) == 1:
            return [dict(zip(document, cells, strict=True)) for cells in zip(*lists, strict=True)]
        lists = [value for value in lists if isinstance(value[0], dict)]
        return lists[0] if len(lists) == 1 and not key_columns else [document]

    def _read_parquet(self) -> NumberedRows:
        import pyarrow as pa  # slow to import
        import pyarrow.parquet as pq

        try:
            with self.source.open_seekable() as stream, pq.ParquetFile(stream) as file:
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                row_sizes = (group.total_byte_size / max(group.num_rows, 1) for group in groups)
                if max(row_sizes, default=0) > 4 * MAX_LINE_CHARACTERS:
                    raise UserError(f"{self.path}: a row is longer than {MAX_LINE_CHARACTERS:,} characters")
                batches = file.iter_batches(batch_size=1024, use_threads=False)
                yield from enumerate((row for batch in batches for row in batch.to_pylist()), start=1)
        except (pa.ArrowException, OSError, ValueError, OverflowError, MemoryError) as error:
            raise UserError(f"{self.path}: cannot be read as Parquet ({error!r})") from error


def _is_several_rows(cells: list[str]) -> bool:
    """Return whether each line of a multi-line TSV record is also a complete row on its own."""
    lines = re.split(r"\r\n?|\n", "\t".join(cells))
    return len(cells) > 1 and all(line.count("\t") == len(cells) - 1 and line[0] != "\t" for line in lines)
