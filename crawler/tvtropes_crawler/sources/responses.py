"""Classify an HTTP response as an article, the site's missing-page notice, a redirect or an error."""

import re

from tvtropes_books.wiki import pages
from tvtropes_books.wiki.markup import Element
from tvtropes_books.wiki.names import get_namespace, is_tool_url, parse_page_name
from tvtropes_crawler.exceptions import FetchError, PageUnavailableError, RequestDeniedError, RetryableError
from tvtropes_crawler.http.client import Response

_DENIAL_PHRASES = re.compile(
    rb"captcha|you are (?:a )?human|not a robot|just a moment|checking your browser|unusual traffic"
    rb"|access (?:is )?denied|been (?:blocked|banned)|too many requests|rate.limit",
    re.IGNORECASE,
)
_MAX_NOTICE_BYTES = 20_000
# A server sends denied clients to these pages. No work is renamed to one of them.
_NOTICE_PAGE_NAMES = re.compile(r"Main/HomePage$|Administrivia/", re.IGNORECASE)


def parse_page_response(response: Response) -> Element | str:
    """Return the root element of an article or missing-page notice, or a redirect's target page name.

    Raises:
        FetchError: If `response` is anything else, such as a login page or an outage page.
    """
    if response.location is not None:
        if target := parse_redirect_target(response):
            return target
        raise RequestDeniedError(f"a redirect to {response.location[:200]!r}, which is not a wiki article")
    is_missing = response.has_html(pages.is_missing)
    root = require_html(response, expected_statuses=(200, 404, 410) if is_missing else (200,))
    if pages.is_tool_page(root):
        raise RequestDeniedError("a login or history page instead of the article")
    if is_missing:
        return root
    if pages.find_article(root) is None or not (name := pages.get_page_name(root)):
        raise classify_unexpected_body(response, "the response is not a named article (an outage page?)")
    if _NOTICE_PAGE_NAMES.match(name):
        raise RequestDeniedError(f"{name} instead of the article")
    return root


def parse_redirect_target(response: Response) -> str | None:
    """Return the name of the article that `response` redirects to, if any. The host is ignored."""
    location = response.location or ""
    target = parse_page_name(location, get_namespace(parse_page_name(response.url) or ""))
    return None if is_tool_url(location) or _NOTICE_PAGE_NAMES.match(target or "") else target


def require_html(response: Response, expected_statuses: tuple[int, ...] = (200,)) -> Element:
    """Return the root element of `response`. Raise `FetchError` for another status or a non-HTML body."""
    if response.status not in expected_statuses:
        if response.status in (404, 410):
            raise PageUnavailableError(f"not found (HTTP {response.status})")
        raise FetchError(f"HTTP {response.status}")
    if isinstance(response.html, pages.PageError):
        raise classify_unexpected_body(response, f"the response is {response.html}")
    return response.html


def parse_robots_response(response: Response) -> str:
    """Return the robots.txt text in `response`, with any Content-Signal header appended as a line."""
    if response.location or response.status >= 400:
        return ""  # without a robots.txt, everything is allowed
    text = response.body.decode("utf-8-sig", "replace")
    if text.lstrip().startswith("<") and not response.has_html(pages.is_missing):
        raise classify_unexpected_body(response, "the response is HTML, not a robots.txt file")
    signal = response.headers.get("Content-Signal")
    return f"{text}\nContent-Signal: {signal}" if signal else text


def classify_unexpected_body(response: Response, reason: str) -> FetchError:
    """Return `RequestDeniedError` if `response` is a denial notice, otherwise `RetryableError(reason)`."""
    # A truncated article can contain any phrase, but it is longer than a notice.
    if len(response.body) < _MAX_NOTICE_BYTES and (match := _DENIAL_PHRASES.search(response.body)):
        return RequestDeniedError(f"a notice containing {match[0].decode('latin-1')!r}")
    return RetryableError(reason)
