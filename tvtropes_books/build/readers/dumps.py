"""Reading the two public dumps: rows of `[url, html]` (2023) or `{"ns", "id", "article", "err"}` (2025)."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain, count, islice
from pathlib import PurePath
from typing import IO, Any, NamedTuple

import orjson

from tvtropes_books.build import reasons
from tvtropes_books.build.readers.archives import Member
from tvtropes_books.build.readers.captures import UNDATED, Capture, SkippedItem
from tvtropes_books.io.text import decode_text
from tvtropes_books.wiki import names
from tvtropes_books.wiki.pages import MAX_PAGE_BYTES, NOT_AN_ARTICLE, OVERSIZED

_MAX_ROW_BYTES = 2 * MAX_PAGE_BYTES  # allows for JSON escapes
_MAX_URL_LENGTH = 2000
_SNIFFED_ROW_COUNT = 100  # a file is a dump if one of this many leading rows has a dump's format
_NAMESPACE_FILE_NAME = re.compile(r"ns_(.+)_scraped\.", re.IGNORECASE)


class NotADumpError(Exception):
    """The file is JSON Lines with another schema."""


class RowPosition(NamedTuple):
    line_number: int
    byte_offset: int


class DumpRow(NamedTuple):
    label: str
    requested_name: str
    html: str
    position: RowPosition
    min_time: datetime  # the start of the dump's year, if the dump is identified

    def to_capture(self, file_time: float) -> Capture:
        html = self.html.encode()
        return Capture(self.label, html, self.requested_name, file_time=file_time, min_time=self.min_time)


def parse_file_namespace(name: PurePath) -> str | None:
    """Return the namespace in a file `name` of the 2023 dump, which has one file per namespace."""
    match = _NAMESPACE_FILE_NAME.match(name.name)
    return match[1] if match else None


def read_dump(stream: io.BufferedReader, member: Member) -> Iterator[DumpRow | SkippedItem]:
    """Yield each row in `stream`, the content of `member`. Raise `NotADumpError` if it is not a dump."""
    if stream.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        yield SkippedItem(member.label, reasons.UTF_16_DUMP)
        return
    rows = (_parse_row(line, position, member) for position, line in _iter_lines(stream))
    leading_rows = []
    for row in islice(rows, _SNIFFED_ROW_COUNT):
        leading_rows.append(row)
        if isinstance(row, DumpRow) or row.reason not in (reasons.BAD_ROW, OVERSIZED):
            break
    else:
        if not parse_file_namespace(member.name):
            raise NotADumpError
    yield from chain(leading_rows, rows)


def read_captures_at(member: Member, positions: Iterable[RowPosition]) -> Iterator[Capture | SkippedItem]:
    """Yield the rows at `positions` in the dump `member` as captures."""
    with member.open_stream() as stream:
        for position in positions:
            stream.seek(position.byte_offset)
            row = _parse_row(stream.readline(_MAX_ROW_BYTES + 1), position, member)
            yield row.to_capture(member.file_time) if isinstance(row, DumpRow) else row


def _iter_lines(stream: IO[bytes]) -> Iterator[tuple[RowPosition, bytes]]:
    """Yield each non-blank line of `stream` with its position, truncated to `_MAX_ROW_BYTES` + 1 bytes."""
    offset = 0
    for line_number in count(1):
        line = chunk = stream.readline(_MAX_ROW_BYTES + 1)
        if not line:
            return
        if not line.isspace():
            yield RowPosition(line_number, offset), line
        offset += len(line)
        while chunk and not chunk.endswith(b"\n"):
            offset += len(chunk := stream.readline(_MAX_ROW_BYTES))


def _parse_row(line: bytes, position: RowPosition, member: Member) -> DumpRow | SkippedItem:
    label = f"{member.label}, line {position.line_number}"
    if len(line) > _MAX_ROW_BYTES:
        return SkippedItem(label, OVERSIZED)
    match _parse_json(line):
        case [str(url), str(html)] if url.startswith(("http://", "https://")) and "<" in html:
            # Other tools write this format too, so only the file name identifies the 2023 dump.
            min_time = datetime(2023, 1, 1, tzinfo=UTC) if parse_file_namespace(member.name) else UNDATED
        case {"ns": str(), "id": str(), "err": error} if error:
            return SkippedItem(label, reasons.ERROR_RESPONSE)
        case {"ns": str(namespace), "id": str(title), "article": str(html)}:
            url, min_time = f"{namespace}/{title}", datetime(2025, 1, 1, tzinfo=UTC)
        case _:
            return SkippedItem(label, reasons.BAD_ROW)
    name = names.parse_page_name(url) if len(url) < _MAX_URL_LENGTH else None
    if name is None or names.is_tool_url(url):
        return SkippedItem(label, NOT_AN_ARTICLE)
    return DumpRow(f"{label}: {name}", name, html, position, min_time)


def _parse_json(line: bytes) -> Any:
    """Return the JSON value in `line`, or None if it is invalid."""
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:  # the cause may be only a byte order mark or a non-UTF-8 byte
        try:
            return orjson.loads(decode_text(line))
        except orjson.JSONDecodeError:
            return None
