"""Write the output of `predict`: JSON Lines, a table, or the text in a markup."""

import json
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain, starmap
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from tvtropes_baselines.prediction.results import PROBABILITY_DIGITS, Result
from tvtropes_baselines.prediction.rows import InputRecord
from tvtropes_books import UserError
from tvtropes_books.io.atomic import write_atomically

_Row = dict[str, Any]
_ResultBatches = Iterable[Iterable[tuple[InputRecord, Result]]]
_DELIMITERS = {"csv": ",", "tsv": "\t"}
# OWASP's list of the characters that start a formula, with their full-width forms. Numbers are exempt.
_FORMULA = re.compile(r"(?![-+]?[0-9.,]+(?:[eE][-+]?[0-9]+)?\Z)[=+\-@\t\r\n＝＋－＠]")


@dataclass(frozen=True)
class OutputWriter:
    """Writes input rows with their predictions.

    Attributes:
        output_format: `text`, `paragraphs`, `jsonl`, `csv`, `tsv` or `parquet`.
        markup: The markup of the text, or of each row's `hidden_text`.
        keep_markdown: Keep the writer's Markdown in that text.
        include_words: Add the probability of each word.
        include_known_work: Add `known_work` to every row.
        explain: Whether the results have explanations, which only JSON Lines can hold.

    Raises:
        UserError: The options conflict.
    """

    output_format: str
    markup: str | None = None
    keep_markdown: bool = False
    include_words: bool = False
    include_known_work: bool = False
    explain: bool = False

    def __post_init__(self) -> None:
        if (self.include_words or self.explain) and self.output_format != "jsonl":
            option = "--words" if self.include_words else "--explain"
            raise UserError(f"{option} applies only to JSON Lines output. Pass --format jsonl.")
        if self.keep_markdown and not self.markup:
            raise UserError("--keep-markdown needs a markup: pass --format or --hide.")

    def write(self, batches: _ResultBatches, file: BinaryIO, source: Path | None = None) -> None:
        """Write `batches` to `file`. Lines are flushed after each batch, and a table is written at the end.

        Args:
            batches: Batches of input records with their results.
            file: The output file.
            source: The input file if it is Parquet, whose column types a Parquet output keeps.

        Raises:
            UserError: The rows do not fit a Parquet schema.
        """
        if self.output_format in ("parquet", *_DELIMITERS):
            self._write_table(batches, file, source)
            return
        for batch in batches:
            file.writelines(starmap(self._format_line, batch))
            file.flush()

    def _write_table(self, batches: _ResultBatches, file: BinaryIO, source: Path | None) -> None:
        """Buffer the rows on disk first, because the last row of a JSON input may add a column."""
        columns: dict[str, None] = {}
        batch_count = 0
        with tempfile.TemporaryFile() as buffer:
            for rows in filter(None, (list(starmap(self._build_table_row, batch)) for batch in batches)):
                columns |= dict.fromkeys(chain.from_iterable(rows))
                pickle.dump(rows, buffer)
                batch_count += 1

            def read_batches() -> Iterator[list[_Row]]:
                buffer.seek(0)
                return (pickle.load(buffer) for _ in range(batch_count))

            if self.output_format == "parquet":
                _write_parquet(list(columns), read_batches, file, source)
            elif columns:
                delimiter = _DELIMITERS[self.output_format]
                for values in chain([columns], (map(r.get, columns) for rs in read_batches() for r in rs)):
                    line = delimiter.join(_format_cell(value, delimiter) for value in values)
                    file.write(f"{line}\r\n".encode(errors="replace"))

    def _format_line(self, record: InputRecord, result: Result) -> bytes:
        if self.output_format == "jsonl":
            fields = record.fields
            if fields.get("sentences") == [sentence.text for sentence in result.sentences]:
                fields = {name: value for name, value in fields.items() if name != "sentences"}  # redundant
            return _encode_json(self._merge_fields(fields, result.to_row(self.include_words), result)) + b"\n"
        text = result.hide(self.markup or "", self.keep_markdown, is_fragment=not record.fields)
        return text.encode() + (b"\n\n" if self.output_format == "paragraphs" else b"\n")

    def _build_table_row(self, record: InputRecord, result: Result) -> _Row:
        predictions = {
            "predicted_spoiler": result.has_spoiler,
            "predicted_probability": round(result.probability, PROBABILITY_DIGITS),
            "predicted_spans": list(map(list, result.spans)),
        }
        if result.marked_spans:  # its marks may be in other rows, so a later `predict` needs these
            predictions["marked_spans"] = list(map(list, result.marked_spans))
        fields = record.fields
        if not fields or not isinstance(record.text.content, str):  # the offsets need a text to refer to
            fields = {"text": result.text} | fields
        return self._merge_fields(fields, predictions, result)

    def _merge_fields(self, fields: _Row, predictions: _Row, result: Result) -> _Row:
        """Append `predictions` to the input's `fields`. A field of the same name gets the prefix `input_`."""
        if self.markup:
            predictions["hidden_text"] = result.hide(self.markup, self.keep_markdown)
        if self.include_known_work:
            predictions["known_work"] = result.known_work
        row = {}
        for name, value in fields.items():
            output_name = name
            while output_name in predictions or (output_name != name and output_name in fields):
                output_name = f"input_{output_name}"
            row[output_name] = value
        return row | predictions


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open `path` for an atomic write, or standard output if it is None. Raise `UserError` on failure."""
    if path is None:
        yield sys.stdout.buffer  # UTF-8, whatever the locale
        return
    try:
        is_special = path.exists() and not path.is_file()  # a pipe or a device must not be replaced
        with nullcontext(path) if is_special else write_atomically(path) as target, target.open("wb") as file:
            yield file
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror})") from error


def _format_cell(value: Any, delimiter: str) -> str:
    """Format `value` for CSV, with formulas escaped. `csv.writer` cannot be made to quote `;`."""
    if isinstance(value, list | dict):
        value = _encode_json(value).decode()
    text = "" if value is None else str(value)
    if isinstance(value, str) and _FORMULA.match(text):
        text = f"'{text}"
    # In many locales, a spreadsheet also starts a new cell at a semicolon.
    return '"' + text.replace('"', '""') + '"' if re.search(f'[";\t\r\n{delimiter}]', text) else text


def _write_parquet(
    columns: list[str], read_batches: Callable[[], Iterable[list[_Row]]], file: BinaryIO, source: Path | None
) -> None:
    """Write the rows of `read_batches`. Columns of the Parquet file `source` keep their types."""
    import pyarrow as pa  # slow to import
    import pyarrow.parquet as pq

    source_schema = pq.read_schema(source) if source else pa.schema([])
    types = {field.name: field.type for field in source_schema}
    types["predicted_spans"] = pa.list_(pa.list_(pa.int32()))

    def build_table(rows: list[_Row]) -> pa.Table:
        return pa.table(
            {name: pa.array([row.get(name) for row in rows], types.get(name)) for name in columns}
        )

    try:
        schemas = [build_table(rows).schema for rows in read_batches()] or [source_schema]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        with pq.ParquetWriter(file, schema.with_metadata(source_schema.metadata or {})) as writer:
            for rows in read_batches():
                writer.write_table(build_table(rows).cast(schema))
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise UserError(f"The rows do not fit Parquet's columns ({error}). Write JSON Lines.") from error


def _encode_json(value: Any) -> bytes:
    """Encode `value`. Types that JSON lacks, such as Parquet's decimals, become strings."""
    try:
        return orjson.dumps(value, default=str)
    except orjson.JSONEncodeError:  # an integer of over 64 bits, or an unpaired surrogate
        return json.dumps(value, default=str, separators=(",", ":")).encode()
