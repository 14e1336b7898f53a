"""The items that the readers yield. Each has a `label`, which identifies it in the report."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from tvtropes_books.build import reasons
from tvtropes_books.io.compression import READ_ERRORS, open_bytes
from tvtropes_books.wiki.pages import MAX_PAGE_BYTES, TRUNCATED, UNREADABLE, PageError, decompress_body

UNDATED = datetime.min.replace(tzinfo=UTC)
_TYPICAL_PAGE_BYTES = 400_000


class CaptureTimestamp(NamedTuple):
    """The sort key of a capture: its time or a lower bound on it, then its file's modification time."""

    time: datetime
    file_time: float = 0


@dataclass(frozen=True, slots=True)
class Capture:
    """One saved copy of a page: its bytes, or the path of a file that a worker will read."""

    label: str
    content: Path | bytes
    requested_name: str | None  # differs from the page's name after a redirect
    time: datetime | None = None
    content_encoding: str = ""
    has_missing_status: bool = False  # the HTTP status was 404 or 410
    file_time: float = 0  # the modification time of the archive member or dump that `content` came from
    min_time: datetime = UNDATED  # a lower bound on `time`, if that is unknown

    def read_html(self) -> bytes:
        """Return the decompressed content. Raise `PageError` if it is truncated or unreadable."""
        content = self.content
        if isinstance(content, bytes):
            return decompress_body(content, self.content_encoding) if self.content_encoding else content
        try:
            if not content.is_file():  # opening a named pipe would block
                raise PageError(UNREADABLE)
            with open_bytes(content) as stream:
                return read_bounded(stream)
        except READ_ERRORS as error:
            raise PageError(TRUNCATED if isinstance(error, EOFError) else UNREADABLE) from error


@dataclass(frozen=True, slots=True)
class RedirectOrDeletion:
    """A response showing that `name` redirects to `target`, or has no page if `target` is None."""

    label: str
    name: str
    timestamp: CaptureTimestamp
    target: str | None = None

    @property
    def reason(self) -> str:
        return reasons.REDIRECT if self.target else reasons.MISSING


@dataclass(frozen=True, slots=True)
class SkippedItem:
    """A file, record or row that yields no page, with its skip reason."""

    label: str
    reason: str


SourceItem: TypeAlias = Capture | RedirectOrDeletion | SkippedItem


def get_buffered_size(item: SourceItem) -> int:
    """Return the number of content bytes that `item` keeps in memory."""
    return len(item.content) if isinstance(item, Capture) and isinstance(item.content, bytes) else 0


def read_bounded(stream: IO[bytes], limit: int = MAX_PAGE_BYTES) -> bytes:
    """Read at most `limit` + 1 bytes from `stream`, which bounds the cost of a decompression bomb."""
    data = stream.read(_TYPICAL_PAGE_BYTES)  # `read` allocates the full requested size
    return data if len(data) < _TYPICAL_PAGE_BYTES else data + stream.read(limit + 1 - len(data))
