"""Build queries for the Wayback Machine's CDX server, its index of captures, and parse the responses."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple, NotRequired, TypedDict
from urllib.parse import unquote_plus, urlencode, urlsplit

from tvtropes_books.wiki.names import SITE, build_page_url, parse_page_name
from tvtropes_crawler.exceptions import FetchError
from tvtropes_crawler.http.client import Response
from tvtropes_crawler.sources.responses import classify_unexpected_body

MAX_ROW_LIMIT, MIN_ROW_LIMIT = 25_000, 40  # rows requested per query
# The newest capture may be an error page or fail to replay, so older ones are kept as fallbacks.
MAX_CANDIDATE_CAPTURES = 4

_ROW = re.compile(r"\S+ (\d{14}) (\S+) \S+ (\d{3}|-)(?: .*)?")
# A query string other than `from` selects a page's source, history or edit form.
# The index key omits "www." and the port, so the results include URLs with either.
_PAGE_URL = re.compile(
    r"https?://(?:www\.)?tvtropes\.org(?::\d+)?/pmwiki/pmwiki\.php/[\w-]+/[\w-]+/?(?:\?from=[\w.%/-]*)?",
    re.I | re.A,
)


class Capture(NamedTuple):
    """One row of a CDX response. Archives store it as a list, in this field order."""

    timestamp: str
    url: str
    is_removed: bool  # a redirect or a missing page


class Batch(TypedDict):
    """One parsed CDX response. Archives store these keys."""

    rows: dict[str, list[list[Any]]]  # each `Capture` as a list, by lowercase page name
    last: str  # the page name of the last row, whose captures may continue in the next batch
    resume_key: str  # empty in the last batch
    limit: NotRequired[int]  # the number of rows requested


class Query(NamedTuple):
    """A query for the page `name` if `is_exact`, otherwise for all pages whose names start with `name`."""

    name: str
    is_exact: bool
    max_timestamp: str  # empty for no limit

    @property
    def is_namespace(self) -> bool:
        return self.name.endswith("/")

    def build_path(self, resume_key: str, row_limit: int = MAX_ROW_LIMIT) -> str:
        """Return the URL path that requests up to `row_limit` rows, continuing from `resume_key`."""
        # `collapse` is not used, because it keeps each page's oldest capture.
        parameters = {
            "url": build_page_url(self.name, urlsplit(SITE).netloc),
            "matchType": "exact" if self.is_exact else "prefix",
            "to": self.max_timestamp,
            "limit": row_limit,
            "showResumeKey": "true",
            "resumeKey": unquote_plus(resume_key),  # the server may return it URL-encoded
        }
        return "/cdx/search/cdx?" + urlencode({key: value for key, value in parameters.items() if value})


def parse_batch(response: Response, max_timestamp: str) -> Batch:
    """Parse the page captures up to `max_timestamp`. Raise `FetchError` if `response` is not a CDX table."""
    if response.status != 200:
        raise FetchError(f"HTTP {response.status} from the CDX server")
    table, _, resume_key = response.body.decode("utf-8", "replace").replace("\r", "").partition("\n\n")
    captures: dict[str, list[Capture]] = {}
    last_name = ""
    for line in filter(None, table.split("\n")):
        match = _ROW.fullmatch(line)
        if match is None:
            raise classify_unexpected_body(response, "the response is not a CDX table (an outage page?)")
        timestamp, url, status = match.groups()
        if not (_PAGE_URL.fullmatch(url) and (name := parse_page_name(url))):
            continue
        last_name = name.lower()
        # The wiki redirects a renamed page with 302, and uses 301 only from HTTP to HTTPS.
        # "-" marks a duplicate of an earlier capture, not necessarily of the preceding one.
        if status in ("200", "-", "302", "404", "410") and not (max_timestamp and timestamp > max_timestamp):
            captures.setdefault(last_name, []).append(Capture(timestamp, url, status not in ("200", "-")))
    rows = {name: [[*capture] for capture in select_candidates(captures[name])] for name in captures}
    return {"rows": rows, "last": last_name, "resume_key": resume_key.strip()}


def select_candidates(captures: Iterable[Capture]) -> list[Capture]:
    """Return the `captures` to try, newest first: removals newer than any content, then content.

    Each of the two groups is limited to `MAX_CANDIDATE_CAPTURES`.
    """
    newest_first = sorted({capture.timestamp: capture for capture in captures}.values(), reverse=True)
    removals = list(takewhile(lambda capture: capture.is_removed, newest_first))
    content_captures = [capture for capture in newest_first if not capture.is_removed]
    return removals[:MAX_CANDIDATE_CAPTURES] + content_captures[:MAX_CANDIDATE_CAPTURES]
