"""The input of `predict`. Lines, paragraphs and JSON Lines come in batches that never wait for more input."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path

from tvtropes_baselines.data.readers.columns import Columns
from tvtropes_baselines.prediction.input_marks import parse_stream_marks
from tvtropes_baselines.prediction.rows import InputRecord, parse_row
from tvtropes_books import UserError
from tvtropes_books.io.tables import Table
from tvtropes_books.io.text import BLOCK_BYTES, MAX_LINE_CHARACTERS, InputSource

logger = logging.getLogger(__name__)

_BATCH_ROWS = 4096


class InputReader:
    """The documents of a file, or of standard input for "-".

    Args:
        path: The input. A pipe is read up to its first non-blank line, to detect its format.
        input_format: The value of `--input`, if any.
        field: The name of the text field of a row, if the user gave one.

    Attributes:
        format: `text`, `paragraphs`, or a format of `Table`.

    Raises:
        UserError: The input is unreadable or malformed. `read_batches` first yields the rows before it.
    """

    def __init__(self, path: str | Path, input_format: str | None = None, field: str | None = None) -> None:
        _set_stdin_pipe_size(path)
        is_plain = input_format in ("text", "paragraphs")
        table = None if is_plain else Table(path, Columns(field).key_names, input_format)
        self._field, self._table, self._source = field, table, table.source if table else InputSource(path)
        detected_format = table.format if table else str(input_format)
        self.format = "csv" if field and detected_format == "text" else detected_format

    def read_batches(self, reads_genres: bool = False) -> Iterator[list[InputRecord]]:
        """Yield the documents in batches, once. The field `genres` is validated only if `reads_genres`."""
        source, table = self._source, self._table
        source.is_replayable = self.format not in ("text", "paragraphs", "jsonl")
        if table and self.format != "text":
            for rows in table.read_json_line_batches() if self.format == "jsonl" else [table.read_rows()]:
                records = (parse_row(row, self._field, reads_genres, table.locate_row(n)) for n, row in rows)
                yield from _group_records(records)
            return
        batches = filter(None, source.read_line_batches())
        if self.format == "paragraphs":
            unit, documents = "paragraph", _join_paragraphs(batches, source.path)
        else:
            first_batch = next(batches, [])
            if table and _is_hard_wrapped([line.strip() for _, line in first_batch[:100]]):
                logger.warning(f"{source.path}: the lines seem to be wrapped. Try --input paragraphs.")
            unit, documents = "line", ([line for _, line in lines] for lines in chain([first_batch], batches))
        for texts in parse_stream_marks(documents, unit, source.path):
            yield [InputRecord(text, {}) for text in texts]


def read_input_batches(path: str | Path) -> Iterator[list[InputRecord]]:
    """Yield the documents of `path` in batches, with its format and its text field detected."""
    return InputReader(path).read_batches()


def _group_records(records: Iterable[InputRecord]) -> Iterator[list[InputRecord]]:
    """Group `records` into batches of bounded size. The records before an error are still yielded."""
    batch, size = [], 0
    try:
        for record in records:
            batch.append(record)
            size += len(record.text.full_text)
            if size >= BLOCK_BYTES or len(batch) >= _BATCH_ROWS:
                yield batch
                batch, size = [], 0
    except UserError:
        yield batch
        raise
    yield batch


def _is_hard_wrapped(lines: list[str]) -> bool:
    """Return whether over a quarter of the non-blank `lines` end in the middle of a sentence."""
    lines_before_lowercase = (line for line, below in pairwise(lines) if below[:1].islower())
    count = sum(bool(re.fullmatch(r".{20,120}[\w,;]", line)) for line in lines_before_lowercase)
    return 4 * count > sum(map(bool, lines)) and any(line[:1].isupper() for line in lines)


def _join_paragraphs(batches: Iterator[list[tuple[int, str]]], path: str | Path) -> Iterator[list[str]]:
    """Yield, for each batch of lines, the paragraphs that end in it."""
    pending_lines: list[str] = []
    size = 0
    for lines in chain(batches, [[(0, "")]]):
        paragraphs = []
        for number, line in lines:
            if line.strip():
                pending_lines.append(line)
                size += len(line) + 1
            elif pending_lines:
                paragraphs.append("\n".join(pending_lines))
                pending_lines, size = [], 0
            if size > MAX_LINE_CHARACTERS:
                raise UserError(f"{path}, line {number}: paragraph over {MAX_LINE_CHARACTERS:,} characters")
        yield paragraphs


def _set_stdin_pipe_size(path: str | Path) -> None:
    """Raise the pipe's capacity from 64 KiB, which is too few sentences to sort into even batches."""
    if sys.platform == "linux" and str(path) == "-":
        import fcntl

        with suppress(OSError):  # not a pipe
            fcntl.fcntl(sys.stdin, fcntl.F_SETPIPE_SZ, BLOCK_BYTES)
