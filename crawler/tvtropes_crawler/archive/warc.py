"""Serialize responses and fetch records as WARC records, and recover the fetch records from a WARC file."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from tvtropes_books import __version__
from tvtropes_crawler.archive.fetch_records import FetchRecord
from tvtropes_crawler.http.client import Response
from tvtropes_crawler.http.robots import PRODUCT_TOKEN

_FETCH_RECORD_MEDIA_TYPE = "application/vnd.tvtropes-books.notes+jsonl"
_BUILDER = WARCWriter(None, warc_version="1.1")


class _VerbatimHeaders(StatusAndHeaders):  # type: ignore[misc]
    def to_ascii_bytes(self, filter_func: Any = None) -> Any:
        """Encode as Latin-1, which restores the received bytes. warcio would percent-encode non-ASCII."""
        return self.to_bytes(filter_func, encoding="latin-1")


def serialize_warcinfo(file_name: str) -> bytes:
    """Return the compressed `warcinfo` record that starts the WARC file `file_name`."""
    info = {"software": f"{PRODUCT_TOKEN}/{__version__}", "format": "WARC File Format 1.1", "robots": "obey"}
    return _compress_record(_BUILDER.create_warcinfo_record(file_name, info))


def serialize_records(record: FetchRecord, response: Response | None) -> bytes:
    """Return a compressed WARC record for `response`, if any, followed by one for `record`.

    The second acts as a commit marker: `recover_fetch_records` discards a response that it does not follow.
    """
    data, url, headers = b"", "", {}
    if response:
        response_record = _build_response_record(response)
        data = _compress_record(response_record, level=0 if "Content-Encoding" in response.headers else 1)
        url = response.original_url or response.url
        headers = {"WARC-Refers-To": response_record.rec_headers["WARC-Record-ID"]}
    line = record.to_json() + b"\n"
    return data + _compress_record(
        _BUILDER.create_warc_record(
            url, "metadata", io.BytesIO(line), len(line), _FETCH_RECORD_MEDIA_TYPE, headers
        )
    )


def _build_response_record(response: Response) -> Any:
    """Build the WARC record for `response`, under its original URL and time if it has them."""
    body = response.raw_body
    if response.headers.get("Transfer-Encoding") == "chunked":
        # urllib3 removed the chunk framing, but the stored header makes WARC readers expect it.
        body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
    url = response.original_url or response.url
    served_at = response.received_at if response.captured_at is None else response.captured_at
    headers = {"WARC-Date": _format_warc_date(served_at)}
    if url != response.url:
        headers["WARC-Source-URI"] = response.url
        headers["WARC-Creation-Date"] = _format_warc_date(response.received_at)
    status_line = f"{response.status} {response.reason}"
    http_headers = _VerbatimHeaders(status_line, list(response.headers.items()), response.protocol)
    return _BUILDER.create_warc_record(
        url, "response", io.BytesIO(body), len(body), warc_headers_dict=headers, http_headers=http_headers
    )


def _format_warc_date(unix_time: float) -> str:
    """Format `unix_time` as ISO 8601 with microseconds, which `build` needs to order responses."""
    return datetime.fromtimestamp(unix_time, UTC).isoformat().replace("+00:00", "Z")


def _compress_record(warc_record: Any, level: int = 1) -> bytes:
    """Serialize `warc_record` as one gzip member at `level`. warcio always uses level 9, the slowest."""
    buffer = io.BytesIO()
    WARCWriter(buffer, gzip=False).write_record(warc_record)
    return gzip.compress(buffer.getbuffer(), level)


def recover_fetch_records(path: Path) -> tuple[list[FetchRecord], int]:
    """Return the fetch records in `path` before any corrupt data, and the end offset of the last one."""
    records: list[FetchRecord] = []
    end_offset = 0
    with suppress(zlib.error):
        for member, member_end_offset in _iter_gzip_members(path):
            if _FETCH_RECORD_MEDIA_TYPE.encode() in member.partition(b"\r\n\r\n")[0]:
                lines = next(ArchiveIterator(io.BytesIO(member))).raw_stream.read().splitlines()
                records += [FetchRecord.from_json(line, path) for line in lines]
                end_offset = member_end_offset
    return records, end_offset


def _iter_gzip_members(path: Path) -> Iterator[tuple[bytes, int]]:
    """Yield each complete gzip member of `path`, decompressed, with its end offset in the file.

    warcio cannot do this, because it does not distinguish a truncated member from a complete one.
    """
    with path.open("rb") as file:
        buffer = b""
        while True:
            decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
            chunks = []
            while not decompressor.eof:
                if not (buffer := buffer or file.read(1 << 15)):
                    return
                chunks.append(decompressor.decompress(buffer))
                buffer = decompressor.unused_data
            yield b"".join(chunks), file.tell() - len(buffer)
