"""Reading the HTTP responses in a WARC file, with recovery after a corrupt record."""

import io
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from tvtropes_books.build import reasons
from tvtropes_books.build.readers.captures import (
    Capture,
    CaptureTimestamp,
    RedirectOrDeletion,
    SkippedItem,
    SourceItem,
)
from tvtropes_books.wiki import names
from tvtropes_books.wiki.pages import EMPTY, MAX_PAGE_BYTES, NOT_AN_ARTICLE, OVERSIZED

_GZIP_MAGIC, _WARC_MAGIC = b"\x1f\x8b\x08", b"WARC/1."
_BLOCK_SIZE = 1 << 16


def read_warc(file: io.BufferedReader, label: str) -> Iterator[SourceItem]:
    """Yield an item for each response or resource record in `file`, and one for each corrupt region."""
    from warcio.archiveiterator import WARCIterator

    if not (prefix := file.peek()[: len(_WARC_MAGIC)]):
        yield SkippedItem(label, EMPTY)
    is_gzip = prefix.startswith(_GZIP_MAGIC) or (prefix != _WARC_MAGIC and ".gz" in label[-8:].lower())
    offset, is_recovering = 0, False
    while file.seek(offset) == offset and file.peek():
        try:
            records = WARCIterator(_GzipMemberReader(file) if is_gzip else file)
            for record in records:
                item = _parse_record(record, label) if record.rec_type in ("response", "resource") else None
                records.read_to_end()
                if records.err_count or record.raw_stream.tell() < record.length:
                    raise ValueError("the record's length differs from its Content-Length")
                offset, is_recovering = offset if is_gzip else records.offset, False
                if item:
                    yield item
            offset = file.tell()
        except Exception:  # on corrupt input, warcio raises arbitrary exceptions, including AttributeError
            if not is_recovering:
                yield SkippedItem(f"{label}, from byte {offset:,}", reasons.DAMAGED)
            offset, is_recovering = (
                _find_bytes(file, _GZIP_MAGIC if is_gzip else _WARC_MAGIC, offset + 1),
                True,
            )


class _GzipMemberReader:
    """Decompresses one gzip member, and leaves `file` at the next. warcio cannot skip a corrupt member."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)

    def read(self, size: int) -> bytes:
        data, decompressor = b"", self._decompressor
        while not data and not decompressor.eof:
            # `peek` avoids a backward seek, which would decompress an enclosing zip member from its start.
            compressed = self._file.peek()[:_BLOCK_SIZE]
            data = decompressor.decompress(compressed, size)
            unused = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
            self._file.read(len(compressed) - len(unused))
            if not (compressed or data or decompressor.eof):
                raise ValueError("the gzip member is truncated")
        return data


def _find_bytes(file: io.BufferedReader, pattern: bytes, offset: int) -> int:
    """Return the index of the first `pattern` from `offset` on, or an index at or past the end of `file`."""
    while True:
        file.seek(offset)
        block = file.read(_BLOCK_SIZE + len(pattern))
        if pattern in block or not block:
            return offset + max(block.find(pattern), 0)
        offset += _BLOCK_SIZE


def _parse_record(record: Any, file_label: str) -> SourceItem:
    """Convert a warcio `record` to a capture, a redirect or a skipped item."""
    from warcio.bufferedreaders import ChunkedDataReader

    url = record.rec_headers.get_header("WARC-Target-URI", "").strip("<>")
    label, name = f"{file_label}: {url}", names.parse_page_name(url)
    # Browsertrix stores screenshots and metadata under `urn:...:URL`.
    if name is None or names.is_tool_url(url) or url.lower().startswith("urn:"):
        return SkippedItem(label, NOT_AN_ARTICLE)
    try:
        time = datetime.fromisoformat(record.rec_headers.get_header("WARC-Date", ""))
        time = time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return SkippedItem(label, reasons.DAMAGED)
    http = record.http_headers
    headers = {key.lower(): value for key, value in http.headers} if http else {}
    status = http.get_statuscode() if http else "200"
    location = headers.get("location", "")
    target = status.startswith("3") and names.parse_page_name(location, names.get_namespace(name))
    if target and not names.is_tool_url(location):
        return RedirectOrDeletion(label, name, CaptureTimestamp(time), target)
    if status not in ("200", "404", "410"):
        return SkippedItem(label, reasons.ERROR_RESPONSE)
    body = record.raw_stream.read(MAX_PAGE_BYTES + 1)
    if len(body) > MAX_PAGE_BYTES:
        return SkippedItem(label, OVERSIZED)
    if "chunked" in headers.get("transfer-encoding", "").lower():
        body = ChunkedDataReader(io.BytesIO(body)).read()
    return Capture(label, body, name, time, headers.get("content-encoding", ""), status != "200")
