"""The archive: a directory of append-only WARC files, with one writer at a time and crash recovery.

The WARC files are the source of truth. `index/` duplicates each file's fetch records, so that resuming does
not decompress it. An index file is rebuilt if it is corrupt or does not match its WARC file's size.
"""

import logging
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from tvtropes_books import UserError
from tvtropes_crawler.archive import warc
from tvtropes_crawler.archive.fetch_records import FetchRecord, Outcome
from tvtropes_crawler.http.client import Response

logger = logging.getLogger(__name__)

# A crash can truncate only the newest file. These limits keep its recovery well under a second.
MAX_FILE_BYTES = 32_000_000
MAX_RECORDS_PER_FILE = 1000
_FSYNC_INTERVAL_SECONDS = 1
_WARC_FILE_PATTERN = "tvtropes-????????T??????-????????.warc.gz"


class Archive:
    """The fetch records of an archive directory, and its writer. Use `open_archive`, which takes the lock.

    Attributes:
        last_request_at: The Unix time of the newest request's record, or 0.
        last_run_ended_at: The Unix time at which a run last completed or aborted, or 0. An interrupted run
            does not set it, so the next run counts as its continuation.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.last_request_at = 0.0
        self.last_run_ended_at = 0.0
        self._records_by_subject: dict[str, list[FetchRecord]] = {}
        self._open_files: tuple[BinaryIO, BinaryIO] | None = None  # the WARC file and its index file
        self._file_record_count = 0
        self._last_fsync_at = 0.0
        paths = sorted(directory.glob(_WARC_FILE_PATTERN))
        records = [record for path in paths for record in _load_records(path)]
        for record in sorted(records, key=lambda record: record.created_at):
            self._register_record(record)

    def get_records(self, subject: str) -> list[FetchRecord]:
        """Return the records of `subject`, ignoring case, oldest first."""
        return self._records_by_subject.get(subject.lower(), [])

    def get_snapshots(self, name: str) -> list[FetchRecord]:
        """Return the snapshots of the page `name` from all sources, ordered by when the site served them."""
        snapshots = (record for record in self.get_records(name) if record.is_snapshot)
        return sorted(snapshots, key=lambda record: record.timestamp)

    def has_page(self, name: str) -> bool:
        """Return whether any copy of the page `name` is archived."""
        return any(record.outcome is Outcome.ARCHIVED for record in self.get_records(name))

    def iter_page_records(self) -> Iterator[FetchRecord]:
        """Yield the record of every archived copy of every page."""
        for records in self._records_by_subject.values():
            yield from (record for record in records if record.outcome is Outcome.ARCHIVED)

    def add_record(self, record: FetchRecord, response: Response | None = None) -> None:
        """Append `response` and `record` atomically. Raise `UserError` on I/O errors."""
        try:
            self._write_records(record, warc.serialize_records(record, response))
        except OSError as error:
            raise UserError(
                f"{self.directory}: cannot be written ({error.strerror}). The pages fetched so far are kept. "
                "Fix the cause and run the same command again to resume."
            ) from error
        self._register_record(record)

    def record_run_end(self) -> None:
        """Append the record that sets `last_run_ended_at`."""
        self.add_record(FetchRecord("run", Outcome.RUN_ENDED))

    def close(self) -> None:
        """Sync and close the open files. The next record starts a new WARC file."""
        files, self._open_files = self._open_files or (), None
        for file in files:
            with file:
                os.fsync(file.fileno())

    def _register_record(self, record: FetchRecord) -> None:
        """Add `record` to the in-memory state."""
        if record.outcome is Outcome.RUN_ENDED:
            self.last_run_ended_at = record.created_at
        else:
            self.last_request_at = record.created_at
            self._records_by_subject.setdefault(record.subject.lower(), []).append(record)

    def _write_records(self, record: FetchRecord, warc_data: bytes) -> None:
        """Append `warc_data` to the WARC file and `record` to its index, rotating both at the limits."""
        # Each run creates a new file, so a closed file never changes.
        if self._open_files is None:
            timestamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime())
            path = self.directory / f"tvtropes-{timestamp}-{secrets.token_hex(4)}.warc.gz"
            self._open_files = path.open("xb", buffering=0), _get_index_path(path).open("wb", buffering=0)
            warc_data = warc.serialize_warcinfo(path.name) + warc_data
            self._file_record_count = 0
        warc_file, index_file = self._open_files
        _append_or_roll_back(warc_file, warc_data)
        if time.monotonic() - self._last_fsync_at > _FSYNC_INTERVAL_SECONDS:
            os.fsync(warc_file.fileno())
            self._last_fsync_at = time.monotonic()
        _append_or_roll_back(index_file, _serialize_index([record], warc_file.tell()))
        self._file_record_count += 1
        if warc_file.tell() > MAX_FILE_BYTES or self._file_record_count >= MAX_RECORDS_PER_FILE:
            self.close()


@contextmanager
def open_archive(directory: Path) -> Iterator[Archive]:
    """Create or lock the archive in `directory`, repair truncated files, and load its fetch records.

    Raises:
        UserError: If another crawl has the lock, `directory` is not writable, or its format is newer.
    """
    with ExitStack() as stack:
        try:
            (directory / "index").mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(directory / ".lock", timeout=0))
            archive = Archive(directory)
        except Timeout as error:
            raise UserError(f"{directory}: locked by another crawl. Wait for it, or stop it.") from error
        except OSError as error:
            raise UserError(f"{directory}: cannot be used as an archive ({error.strerror})") from error
        stack.callback(archive.close)
        yield archive


def _append_or_roll_back(file: BinaryIO, data: bytes) -> None:
    """Append `data` to the unbuffered `file`, and truncate the file to its previous size if that fails.

    This normally takes one system call, so a concurrent reader sees only complete records.
    """
    start_offset = file.tell()
    try:
        while data:
            data = data[file.write(data) :]
    except OSError:
        file.truncate(file.seek(start_offset))
        raise


def _get_index_path(warc_path: Path) -> Path:
    return warc_path.parent / "index" / warc_path.name.replace(".warc.gz", ".notes")


def _serialize_index(records: list[FetchRecord], warc_size: int) -> bytes:
    """Return one JSON line per record, then a line with `warc_size`, the WARC file's size in bytes."""
    return b"".join(record.to_json() + b"\n" for record in records) + b"%d\n" % warc_size


def _load_records(warc_path: Path) -> list[FetchRecord]:
    """Load the fetch records of `warc_path` from its index. Repair both if that is missing or invalid."""
    with suppress(FileNotFoundError, LookupError, ValueError, TypeError):
        lines = _get_index_path(warc_path).read_bytes().splitlines()
        if int(lines[-1]) == warc_path.stat().st_size:
            return [FetchRecord.from_json(line, warc_path) for line in lines if not line.isdigit()]
    return _repair_file(warc_path)


def _repair_file(warc_path: Path) -> list[FetchRecord]:
    """Truncate `warc_path` after its last intact fetch record, rebuild its index, and return its records."""
    records, end_offset = warc.recover_fetch_records(warc_path)
    if tail := warc_path.read_bytes()[end_offset:]:
        # After a crash the tail is under one page, but after corruption it can be many, so it is kept.
        tail_path = warc_path.parent / "torn" / f"{warc_path.name}.{end_offset}.part"
        tail_path.parent.mkdir(exist_ok=True)
        tail_path.write_bytes(tail)
        os.truncate(warc_path, end_offset)
        message = "%s is truncated or corrupt from byte %d. Moved the rest to %s; it will be fetched again."
        logger.warning(message, warc_path, end_offset, tail_path.parent)
    if end_offset:
        _get_index_path(warc_path).write_bytes(_serialize_index(records, end_offset))
    else:
        warc_path.unlink()
        _get_index_path(warc_path).unlink(missing_ok=True)
    return records
