"""Reading a page that was saved as one HTML or MHTML file."""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.message import Message
from email.parser import BytesHeaderParser
from email.utils import parsedate_to_datetime
from pathlib import Path, PurePath
from typing import IO

from tvtropes_books.build.readers.captures import Capture, SkippedItem, SourceItem, read_bounded
from tvtropes_books.wiki import names
from tvtropes_books.wiki.pages import MAX_PAGE_BYTES, NOT_AN_ARTICLE, OVERSIZED, TRUNCATED, UNREADABLE

_HTML_SUFFIX = re.compile(r"\.html?(?:\.\w{2,3})?$", re.IGNORECASE)
_MAX_MHTML_BYTES = 2 * MAX_PAGE_BYTES  # allows for the transfer encoding
_MAX_HEADER_BYTES = 1 << 16
_HEADERS_END = re.compile(rb"\n\r?\n")


def read_saved_page(name: PurePath, label: str, source: Path | IO[bytes], file_time: float = 0) -> SourceItem:
    """Return the capture in `source`, inferring the requested page from the file path `name`.

    A stream is read immediately, and a `Path` later, by a worker.
    """
    url = _HTML_SUFFIX.sub("", name.name)
    if url.startswith("aHR0c"):  # "http" in base64: the paper's cache and tropescraper name files this way
        with suppress(ValueError):
            url = base64.urlsafe_b64decode(url + "==").decode()
    elif "__" in url:
        url = url.replace("__", "/", 1)
    elif names.is_work(f"{name.parent.name}/{url}") or "pmwiki.php" in name.parts:
        url = f"{name.parent.name}/{name.name}"
    if names.is_tool_url(url):
        return SkippedItem(label, NOT_AN_ARTICLE)
    content = source if isinstance(source, Path) else read_bounded(source)
    if isinstance(content, bytes) and len(content) > MAX_PAGE_BYTES:
        return SkippedItem(label, OVERSIZED)
    return Capture(label, content, names.parse_page_name(url), file_time=file_time)


def read_mhtml(stream: IO[bytes], label: str, file_time: float) -> SourceItem:
    """Return the capture in the first MIME part of `stream`. Later parts, such as images, are not decoded."""
    data = read_bounded(stream, _MAX_MHTML_BYTES)
    message = page = BytesHeaderParser().parsebytes(data[:_MAX_HEADER_BYTES].lstrip(b"\xef\xbb\xbf\r\n"))
    if boundary := message.get_boundary():
        _, *segments = data.split(b"\n--" + boundary.encode(errors="replace"), 2)
        if len(segments) < 2:
            return SkippedItem(label, OVERSIZED if len(data) > _MAX_MHTML_BYTES else TRUNCATED)
        data = segments[0].partition(b"\n")[2]
        page = BytesHeaderParser().parsebytes(data[:_MAX_HEADER_BYTES])
    headers_end = _HEADERS_END.search(data)
    if headers_end is None or page.get_content_type() != "text/html":
        return SkippedItem(label, UNREADABLE)
    url = str(page.get("Content-Location") or message.get("Snapshot-Content-Location", ""))
    if names.is_tool_url(url):
        return SkippedItem(label, NOT_AN_ARTICLE)
    page.set_payload(data[headers_end.end() :].decode("ascii", "surrogateescape"))
    html = page.get_payload(decode=True)
    assert isinstance(html, bytes)
    return Capture(label, html, names.parse_page_name(url), _parse_date_header(message), file_time=file_time)


def _parse_date_header(message: Message) -> datetime | None:
    with suppress(ValueError, OverflowError):
        time = parsedate_to_datetime(str(message.get("Date")))
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    return None
