"""The Wayback Machine as a source: each page's newest capture up to `Settings.as_of`.

EDGI's `wayback` client is unsuitable: its host is hard-coded, it has no response size limit, and it patches
urllib3 on import.
"""

import calendar
import logging
import re
import time
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial

from tvtropes_books.wiki import pages
from tvtropes_books.wiki.markup import Element
from tvtropes_books.wiki.names import get_namespace, get_title, parse_page_name
from tvtropes_crawler.archive.fetch_records import TIMESTAMP_FORMAT, FetchRecord, Outcome
from tvtropes_crawler.archive.store import Archive
from tvtropes_crawler.exceptions import (
    CrawlAbortedError,
    FetchError,
    PageUnavailableError,
    RequestTimeoutError,
    RetryableError,
)
from tvtropes_crawler.http.client import Response
from tvtropes_crawler.http.fetcher import RequestPolicy
from tvtropes_crawler.progress import create_progress_bar
from tvtropes_crawler.settings import Settings
from tvtropes_crawler.sources import cdx
from tvtropes_crawler.sources.base import MAX_REDIRECTS, Listing, Source
from tvtropes_crawler.sources.cdx import Capture, Query
from tvtropes_crawler.sources.pagination import CacheMissError, ListingPaginator, collect_listing
from tvtropes_crawler.sources.responses import parse_page_response

logger = logging.getLogger(__name__)

QUERY_INTERVAL = 2.6  # seconds; stays under the Internet Archive's limit of 24 queries a minute
INITIAL_BACKOFF = 2
RATE_LIMIT_BACKOFF = 60
# With this many titles or more, listing the namespace takes fewer queries than one query per title.
MIN_TITLES_FOR_NAMESPACE_QUERY = 100

_REPLAY_URL = re.compile(r"/web/(\d{14})(?:id_)?/(https?://[!-~]+)")


class UnusableCaptureError(FetchError):
    """A capture is permanently unusable. An older capture of the page may be usable."""


class WaybackSource(Source):
    """Lists captures through the CDX server, and fetches them from the replay endpoint."""

    def __init__(self, settings: Settings, archive: Archive) -> None:
        policy = RequestPolicy(settings.request_interval, INITIAL_BACKOFF, RATE_LIMIT_BACKOFF)
        super().__init__(settings, archive, policy)
        self._max_timestamp = f"{settings.as_of:%Y%m%d}235959" if settings.as_of else ""
        self._captures: dict[str, list[Capture]] = {}  # by lowercase page name
        self._completed_queries: set[str] = set()  # lowercase `Query.name`, once all its rows are loaded
        self._row_limit = cdx.MAX_ROW_LIMIT

    def list_works(self) -> Listing:
        """List the pages in the namespace that have a capture with content, or abort the crawl."""
        namespace = self.settings.namespace
        query = Query(f"{namespace}/", is_exact=False, max_timestamp=self._max_timestamp)
        try:
            results = collect_listing(self, partial(self._run_query, query))
        except FetchError as error:
            raise CrawlAbortedError(f"The CDX query failed: {error}. Run the same command later.") from None
        works = [
            parse_page_name(captures[0].url) or key
            for key, captures in results.items()
            if _has_content(captures)
        ]
        date_limit = f" up to {self.settings.as_of}" if self.settings.as_of else ""
        if not works:
            raise CrawlAbortedError(f"The Wayback Machine has no captures in {namespace}{date_limit}.")
        return Listing(works, f"the Wayback Machine's captures{date_limit}")

    def list_titles(self, names: list[str]) -> Listing:
        """Return a listing of `names`, after loading the namespace's captures if that saves queries."""
        if len(names) >= MIN_TITLES_FOR_NAMESPACE_QUERY and not self.settings.limit:
            self.list_works()
        return super().list_titles(names)

    def get_cached_record(self, name: str) -> FetchRecord | None:
        """Return a snapshot of `name` as new as its newest capture, or an unexpired unavailable record."""
        try:
            captures = self._get_captures(name, offline=True)
        except CacheMissError:
            return None
        newest_timestamp = captures[0].timestamp if captures else ""
        # A snapshot from the live site also qualifies, if no capture is newer.
        for record in reversed(self.archive.get_records(name)):
            if (
                record.is_snapshot
                and (record.timestamp >= newest_timestamp or record.newest_timestamp == newest_timestamp)
                and not self._is_after_cutoff(record.timestamp)
                and not self._is_superseded_redirect(record)
            ):
                return record
        latest_record = self.get_unexpired_record(name)
        return None if latest_record is None or latest_record.is_snapshot else latest_record

    def fetch_page(self, name: str) -> FetchRecord:
        """Archive the newest usable capture of the page `name`, or raise `FetchError`."""
        captures = self._get_captures(name)
        if record := self.get_cached_record(name):  # the query may show that the archive is up to date
            return record
        if not captures:
            raise PageUnavailableError("the Wayback Machine has no capture of it")
        latest_record = self.get_latest_record(name)
        has_failed_before = latest_record is not None and latest_record.outcome is Outcome.FAILED
        for capture in captures:
            try:
                return self._fetch_capture(name, capture, newest_timestamp=captures[0].timestamp)
            except UnusableCaptureError as error:
                reason = str(error)
            except RetryableError:
                # Some captures never replay, so the second run falls back to an older one.
                if not has_failed_before or capture == captures[-1]:
                    raise
        raise PageUnavailableError(f"no usable capture (last error: {reason})")

    def _is_superseded_redirect(self, record: FetchRecord) -> bool:
        """Return whether `record` is a redirect followed by a failure record, as after a redirect loop."""
        return record.outcome is Outcome.REDIRECT and any(
            other.outcome is Outcome.FAILED and other.created_at > record.created_at
            for other in self.archive.get_records(record.subject)
        )

    def _is_after_cutoff(self, timestamp: str) -> bool:
        """Return whether `timestamp` is later than the end of the day `settings.as_of`."""
        return bool(self._max_timestamp) and timestamp > self._max_timestamp

    def _get_captures(self, name: str, offline: bool = False) -> list[Capture]:
        """Return the candidate captures of the page `name`, newest first, querying for them if necessary.

        If `offline`, use only archived query results, and raise `CacheMissError` if they are incomplete.
        """
        key = name.lower()
        # A work's trope subpages have a common prefix, so one query covers them all.
        is_subpage = get_title(key).startswith("tropes")
        query_name = f"{get_namespace(name)}/Tropes" if is_subpage else name
        is_covered = self._completed_queries & {query_name.lower(), f"{get_namespace(key)}/"}
        if key not in self._captures and not is_covered:
            query = Query(query_name, is_exact=not is_subpage, max_timestamp=self._max_timestamp)
            if offline:
                self._run_query(query, ListingPaginator(self, offline=True))
            else:
                collect_listing(self, partial(self._run_query, query))
        return self._captures.get(key, [])

    def _run_query(self, query: Query, paginator: ListingPaginator) -> dict[str, list[Capture]]:
        """Load the batches of `query`, and cache and return the candidate captures by lowercase page name.

        A namespace query stops once it has all captures of `settings.limit` pages.
        """
        results: dict[str, list[Capture]] = {}
        resume_keys = [""]
        with create_progress_bar("Listing", unit="query", disable=not query.is_namespace) as bar:
            while True:
                batch = self._get_batch(query, resume_keys[-1], paginator)
                bar.update()
                for key, rows in batch["rows"].items():
                    if key.startswith(query.name.lower()):
                        results[key] = cdx.select_candidates(
                            [*results.get(key, ()), *map(Capture._make, rows)]
                        )
                if not batch["resume_key"]:
                    self._completed_queries.add(query.name.lower())
                    break
                if batch["resume_key"] in resume_keys:
                    raise FetchError("the CDX server repeated a resume key")
                resume_keys.append(batch["resume_key"])
                if query.is_namespace and self.settings.limit:
                    # Rows are sorted by URL, so a name that is a prefix of the last one may have more rows.
                    complete = {key: results[key] for key in results if not batch["last"].startswith(key)}
                    if sum(map(_has_content, complete.values())) >= self.settings.limit:
                        results = complete
                        break
        self._captures.update(results)
        return results

    def _get_batch(self, query: Query, resume_key: str, paginator: ListingPaginator) -> cdx.Batch:
        """Return the batch of `query` at `resume_key` from the cache or the server. Adjust the row limit."""
        # The cache key always has the maximum row limit, whatever limit is requested.
        path = query.build_path(resume_key)
        previous_request_count = self.fetcher.request_count
        try:
            batch = paginator.get_page(path, partial(self._fetch_batch, query, resume_key))
        except PageUnavailableError:
            if self.fetcher.robots.can_fetch(self.settings.server_url + path):
                return {"rows": {}, "last": "", "resume_key": ""}
            raise
        if batch["resume_key"]:
            # The limit grows after a successful request. Revalidating a cached batch needs its exact limit.
            growth = 1.25 if self.fetcher.request_count > previous_request_count else 1
            self._row_limit = min(int(growth * batch.get("limit", cdx.MAX_ROW_LIMIT)), cdx.MAX_ROW_LIMIT)
        return batch

    def _fetch_batch(self, query: Query, resume_key: str) -> tuple[Response, cdx.Batch]:
        """Request the batch of `query` at `resume_key`, dividing the row limit by 5 after each timeout."""
        should_retry_empty = query.is_namespace

        def parse_response(response: Response) -> cdx.Batch:
            nonlocal should_retry_empty
            if response.status != 200 or response.body.strip():
                return cdx.parse_batch(response, query.max_timestamp)
            # An empty body means no captures or a server error, so it is cached for this run only.
            if should_retry_empty:
                should_retry_empty = False
                raise RetryableError("the response is empty")
            raise PageUnavailableError("no captures")

        while True:
            url = self.settings.server_url + query.build_path(resume_key, self._row_limit)
            retry_timeouts = self._row_limit <= cdx.MIN_ROW_LIMIT
            try:
                response, batch = self.fetcher.fetch_url(url, parse_response, QUERY_INTERVAL, retry_timeouts)
                return response, {**batch, "limit": self._row_limit}
            except RequestTimeoutError as error:
                self._row_limit = max(self._row_limit // 5, cdx.MIN_ROW_LIMIT)
                logger.warning("%s: %s. Retrying with %d rows.", url, error, self._row_limit)

    def _fetch_capture(self, name: str, capture: Capture, newest_timestamp: str) -> FetchRecord:
        """Archive `capture` of the page `name`, or the capture that the server substitutes for it.

        Raises:
            UnusableCaptureError: If it is an error page, a redirect loop, or later than `settings.as_of`.
        """
        timestamp, url = capture.timestamp, capture.url
        for _ in range(MAX_REDIRECTS + 1):
            replay_url = f"{self.settings.server_url}/web/{timestamp}id_/{url}"
            response, page = self.fetcher.fetch_url(replay_url, _parse_capture_response)
            served_timestamp = _get_memento_timestamp(response) or timestamp
            self._check_cutoff(served_timestamp)
            if not isinstance(page, str) or page.lower() != name.lower():
                response = replace(response, original_url=url, captured_at=_parse_timestamp(served_timestamp))
                fields = {"newest_timestamp": newest_timestamp, "capture_timestamp": served_timestamp}
                return self.store_page(name, page, response, **fields)
            # The server redirects to the nearest capture that it can replay.
            match = _REPLAY_URL.search(response.location or "")
            if match is None or match.groups() == (timestamp, url):
                break
            timestamp, url = match.groups()
            self._check_cutoff(timestamp)
        raise UnusableCaptureError("redirect loop")

    def _check_cutoff(self, timestamp: str) -> None:
        if self._is_after_cutoff(timestamp):
            raise UnusableCaptureError(f"the server substituted the capture {timestamp}, after --as-of")


def _parse_capture_response(response: Response) -> Element | str:
    """Apply `parse_page_response`, but raise `UnusableCaptureError` for an error that a retry cannot fix."""
    is_capture = "Memento-Datetime" in response.headers
    try:
        if response.has_html(pages.is_challenge):
            raise FetchError("the capture is a browser challenge")
        if not is_capture and response.has_html(pages.is_missing):
            raise PageUnavailableError("not found")  # only a capture is evidence that the site deleted a page
        return parse_page_response(response)
    except FetchError as error:
        # A captured error is permanent. An outage of the Wayback Machine or an empty body may be transient.
        is_captured_error = is_capture and (response.raw_body or response.status != 200)
        if is_captured_error or isinstance(error, PageUnavailableError):
            raise UnusableCaptureError(str(error)) from error
        raise


def _get_memento_timestamp(response: Response) -> str | None:
    """Return the Memento-Datetime header in `TIMESTAMP_FORMAT`, or None if it is absent or invalid."""
    try:
        captured_at = parsedate_to_datetime(response.headers["Memento-Datetime"])
    except (KeyError, ValueError):
        return None
    return time.strftime(TIMESTAMP_FORMAT, captured_at.utctimetuple())


def _parse_timestamp(timestamp: str) -> float:
    """Convert `timestamp` from `TIMESTAMP_FORMAT` to a Unix time, or raise `UnusableCaptureError`."""
    try:
        return calendar.timegm(time.strptime(timestamp, TIMESTAMP_FORMAT))
    except ValueError:
        raise UnusableCaptureError(f"invalid timestamp {timestamp}") from None


def _has_content(captures: list[Capture]) -> bool:
    """Return whether any of `captures` is neither a redirect nor a missing page."""
    return any(not capture.is_removed for capture in captures)
