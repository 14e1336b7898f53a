"""Writing the splits. Rows stay in the JSON that the workers serialized, and PyArrow parses that."""

import gzip
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, cast

import orjson
import pyarrow as pa
from tqdm import tqdm

from tvtropes_books.build.settings import Format, Settings
from tvtropes_books.build.statistics import BuildStatistics
from tvtropes_books.build.works import AssignedPage
from tvtropes_books.build.writers.buffer import PageRowBuffer
from tvtropes_books.dataset import parquet
from tvtropes_books.dataset.rows import to_paper_row
from tvtropes_books.dataset.splits import SPLITS, UNLABELLED, iter_stratified_splits

_ROW_GROUP_BYTES = 4_000_000
_MAX_PENDING_ROW_GROUPS = 2


def write_splits(
    pages: list[AssignedPage],
    canonical_ids: Mapping[str, str],
    buffer: PageRowBuffer,
    directory: Path,
    settings: Settings,
    statistics: BuildStatistics,
) -> None:
    """Write the rows of `pages` from `buffer` to the split files in `directory`, and count them.

    `canonical_ids` maps each alternative spelling of a trope id to the id that is written.
    """
    strata = {has_spoiler: iter_stratified_splits(str(has_spoiler)) for has_spoiler in (False, True)}
    with ExitStack() as stack:
        writers = {
            split: stack.enter_context(_SplitWriter(directory, split, settings.format, statistics))
            for split in (*SPLITS, UNLABELLED)
        }
        for assigned in tqdm(pages, "Writing", unit=" pages", disable=None, leave=False):
            for line, has_spoiler in buffer.iter_rows(assigned, canonical_ids):
                writers[assigned.split or next(strata[has_spoiler])].write_line(line)
        for writer in writers.values():
            writer.flush_row_group(max_pending_count=0)


def list_split_files(file_format: Format) -> list[str]:
    """Return the names of the files that `write_splits` creates for `file_format`."""
    return [name for split in (*SPLITS, UNLABELLED) for name in _get_file_names(split, file_format)]


def _get_file_names(split: str, file_format: Format) -> tuple[str, str]:
    """Return the names of the JSON Lines file and the Parquet file of `split`."""
    published_name = f"tvtropes_books-{'val' if split == 'validation' else split}.json.gz"
    return published_name if file_format == "paper" else f"{split}.jsonl", f"{split}.parquet"


class _SplitWriter(ExitStack):
    """Buffers the JSON lines of one split, and writes them to its two files one row group at a time.

    PyArrow releases the GIL, so buffering, parsing and writing of consecutive row groups overlap.
    """

    def __init__(self, directory: Path, split: str, file_format: Format, statistics: BuildStatistics) -> None:
        super().__init__()
        self._split, self._statistics = split, statistics
        json_name, parquet_name = _get_file_names(split, file_format)
        self._is_paper_format = file_format == "paper"
        self._file: BinaryIO = self.enter_context((directory / json_name).open("wb"))
        if self._is_paper_format:  # a gzip header without a name or time keeps the output reproducible
            self._file = cast(BinaryIO, self.enter_context(gzip.GzipFile("", "wb", 4, self._file, mtime=0)))
        self._parquet_writer = self.enter_context(parquet.open_writer(directory / parquet_name))
        self._parse_executor = self.enter_context(ThreadPoolExecutor(1))
        self._write_executor = self.enter_context(ThreadPoolExecutor(1))
        self._pending: deque[Future[pa.Table]] = deque()
        self._lines: list[bytes] = []
        self._byte_count = 0

    def write_line(self, line: bytes) -> None:
        self._lines.append(line)
        self._byte_count += len(line)
        if self._byte_count >= _ROW_GROUP_BYTES:
            self.flush_row_group(_MAX_PENDING_ROW_GROUPS)

    def flush_row_group(self, max_pending_count: int) -> None:
        """Submit the buffered lines, and wait until at most `max_pending_count` row groups are unwritten."""
        lines, self._lines, self._byte_count = self._lines, [], 0
        if data := b"".join(lines):
            table_future = self._parse_executor.submit(parquet.parse_json_lines, data)
            if self._is_paper_format:
                data = b"".join(orjson.dumps(to_paper_row(orjson.loads(line))) + b"\n" for line in lines)
            self._pending.append(self._write_executor.submit(self._write_row_group, data, table_future))
        while len(self._pending) > max_pending_count:
            self._statistics.add_entry_rows(self._split, self._pending.popleft().result())

    def _write_row_group(self, data: bytes, table_future: Future[pa.Table]) -> pa.Table:
        self._file.write(data)
        self._parquet_writer.write_table(table := table_future.result())
        return table
