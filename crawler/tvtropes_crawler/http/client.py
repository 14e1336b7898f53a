"""An HTTP client that limits each response's size and total time, and keeps its bytes as received."""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

import requests
import urllib3

from tvtropes_books import __version__
from tvtropes_books.wiki.markup import Element
from tvtropes_books.wiki.pages import MAX_PAGE_BYTES, PageError, decompress_body, parse_html
from tvtropes_crawler.exceptions import FetchError, RequestTimeoutError, RetryableError
from tvtropes_crawler.http.robots import PRODUCT_TOKEN

_TOO_LARGE_MESSAGE = f"the response is larger than {MAX_PAGE_BYTES // 1_000_000} MB"


@dataclass(frozen=True)
class Response:
    """An HTTP response to a request for `url`. Times are Unix times."""

    url: str
    protocol: str
    status: int
    reason: str
    headers: urllib3.HTTPHeaderDict
    raw_body: bytes  # still compressed with its Content-Encoding
    received_at: float
    original_url: str = ""  # the URL to archive it under, if not `url`, as for a Wayback capture
    captured_at: float | None = None  # the time to archive it under, if not `received_at`

    @cached_property
    def body(self) -> bytes:
        """The decompressed body. Raises `FetchError` if it is corrupt or exceeds `MAX_PAGE_BYTES`."""
        try:
            body = decompress_body(self.raw_body, self.headers.get("Content-Encoding", ""))
        except PageError as error:
            raise RetryableError("the response cannot be decompressed") from error
        if len(body) > MAX_PAGE_BYTES:
            raise FetchError(_TOO_LARGE_MESSAGE)
        return body

    @cached_property
    def html(self) -> Element | PageError:
        """The root element of the body, or the error that explains why it is not an HTML page."""
        if b"<" not in self.body:
            return PageError("not HTML" if self.body else "empty")
        try:
            return parse_html(self.body)
        except PageError as error:
            return error

    def has_html(self, predicate: Callable[[Element], bool]) -> bool:
        """Return whether the body is HTML whose root element satisfies `predicate`."""
        return not isinstance(self.html, PageError) and predicate(self.html)

    @property
    def location(self) -> str | None:
        """The Location header of a redirect, or None for any other response."""
        return self.headers.get("Location") if self.status in (301, 302, 303, 307, 308) else None


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Report no redirect, because requests would download a redirect's body without a size limit."""


class Client:
    """Sends GET requests over one persistent connection, without following redirects or retrying.

    `contact` is sent in the User-Agent header, and `timeout` is the seconds allowed for a complete response.
    """

    def __init__(self, contact: str, timeout: float) -> None:
        self._headers = {"User-Agent": _build_user_agent(contact), "Accept-Encoding": "gzip"}
        self._timeout = timeout
        self._session = _Session()

    def close(self) -> None:
        self._session.close()

    def download_response(self, url: str) -> Response:
        """Request `url` once, and return the response, whatever its status.

        Raises:
            RequestTimeoutError: If the complete response does not arrive within the timeout.
            RetryableError: If the connection fails or the response is truncated.
            FetchError: If the body exceeds `MAX_PAGE_BYTES`.
        """
        # A socket timeout restarts with each byte, so only a thread can bound the time for slow headers.
        future: Future[Response] = Future()

        def run_request(session: _Session) -> None:
            try:
                future.set_result(self._send_request(session, url))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run_request, args=[self._session], daemon=True).start()
        try:
            return future.result(self._timeout)
        except (TimeoutError, requests.Timeout, urllib3.exceptions.ReadTimeoutError) as error:
            # The thread may still be using the session, so replace it, and close it when the thread ends.
            abandoned_session, self._session = self._session, _Session()
            future.add_done_callback(lambda _: abandoned_session.close())
            raise RequestTimeoutError(f"timed out after {self._timeout:g} s") from error
        except urllib3.exceptions.ProtocolError as error:  # requests wraps those raised before the body
            raise RetryableError("the response is truncated") from error
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise RetryableError(f"the connection failed ({_describe_root_cause(error)})") from error

    def _send_request(self, session: _Session, url: str) -> Response:
        """Stream `url` through `session`, checking the size limit and the deadline after each chunk."""
        deadline = time.monotonic() + self._timeout
        with session.get(
            url, headers=self._headers, stream=True, allow_redirects=False, timeout=self._timeout
        ) as response:
            stream = response.raw
            if (stream.length_remaining or 0) > MAX_PAGE_BYTES:
                raise FetchError(_TOO_LARGE_MESSAGE)
            body = bytearray()
            while chunk := stream.read1(1 << 16, decode_content=False):
                body += chunk
                if len(body) > MAX_PAGE_BYTES:
                    raise FetchError(_TOO_LARGE_MESSAGE)
                if time.monotonic() > deadline:
                    raise TimeoutError
            stream.release_conn()
        # The Wayback Machine can send an empty Content-Encoding first, which masks the real one.
        fields = stream.headers.items()
        headers = urllib3.HTTPHeaderDict(
            [(name, value) for name, value in fields if value or name.lower() != "content-encoding"]
        )
        protocol = "HTTP/1.0" if stream.version == 10 else "HTTP/1.1"
        return Response(url, protocol, stream.status, response.reason, headers, bytes(body), time.time())


def _describe_root_cause(error: BaseException) -> str:
    """Return the OS message or class name of the innermost cause of `error`, which requests has wrapped."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__


def _build_user_agent(contact: str) -> str:
    """Return the User-Agent value, percent-encoding what a header comment cannot contain in `contact`."""
    contact = re.sub(r"[^ -~]|[()\\]", lambda match: quote(match[0]), contact)
    return f"{PRODUCT_TOKEN}/{__version__} (research crawler{f'; {contact}' if contact else ''})"
