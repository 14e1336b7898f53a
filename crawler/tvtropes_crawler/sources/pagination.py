"""Fetch a paginated listing consistently, reusing archived listing pages where that is safe.

Adding or deleting a work shifts all later works across the page boundaries. A work could then be absent from
both an archived listing page and the newly fetched page after it.
"""

import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tvtropes_crawler.archive.fetch_records import FetchRecord, Outcome
from tvtropes_crawler.exceptions import FetchError, PageUnavailableError
from tvtropes_crawler.http.client import Response
from tvtropes_crawler.settings import SECONDS_PER_DAY
from tvtropes_crawler.sources.base import Source

LISTING_MAX_AGE = 7 * SECONDS_PER_DAY

T = TypeVar("T")
FetchCallback = Callable[[], tuple[Response, T]]


class CacheMissError(Exception):
    """An offline paginator needs a listing page that is not archived or has expired."""


class _StaleListingError(Exception):
    """The archived listing pages may be inconsistent with the server's current listing."""


class ListingPaginator:
    """One pass over a listing. An archived listing page is reused only if it is no older than the previous.

    Args:
        source: The source whose records are the cache.
        valid_from: The Unix time before which archived listing pages are ignored.
        offline: If true, raise `CacheMissError` instead of sending a request.
    """

    def __init__(self, source: Source, valid_from: float = 0, offline: bool = False) -> None:
        self.first_fetched_at = 0.0
        self._source, self._valid_from, self._offline = source, valid_from, offline
        self._records_by_path: dict[str, FetchRecord] = {}
        self._last_cache_hit: tuple[FetchRecord, FetchCallback[Any]] | None = None

    def get_page(self, path: str, fetch: FetchCallback[T]) -> T:
        """Return the parsed listing page at `path` from the archive, or call `fetch` and archive it."""
        record = self._records_by_path.get(path)
        if record is None:
            record = self._get_cached_record(path, fetch) or self._fetch_record(path, fetch)
            self._records_by_path[path] = record
            if record.outcome is Outcome.PARSED:
                self._valid_from = record.created_at
                self.first_fetched_at = self.first_fetched_at or record.created_at
        if record.outcome is Outcome.UNAVAILABLE:
            raise PageUnavailableError(record.reason)
        return cast(T, record.content)

    def _get_cached_record(self, path: str, fetch: FetchCallback[Any]) -> FetchRecord | None:
        """Return the reusable record of `path`, if any, and keep `fetch` to revalidate it later."""
        record = self._source.get_unexpired_record(path, LISTING_MAX_AGE)
        if record is None or record.created_at < self._valid_from:
            return None
        if record.outcome is Outcome.PARSED:
            self._last_cache_hit = record, fetch
        return record

    def _fetch_record(self, path: str, fetch: FetchCallback[Any]) -> FetchRecord:
        """Revalidate the last cache hit, if any, then call `fetch` and archive its result under `path`."""
        if self._offline:
            raise CacheMissError
        if self._last_cache_hit and not self._can_resume(*self._last_cache_hit, path):
            raise _StaleListingError
        self._last_cache_hit = None
        try:
            response, content = fetch()
        except FetchError as error:
            self._source.record_failure(path, error)
            raise
        return self._source.add_record(path, Outcome.PARSED, response, content=content)

    def _can_resume(self, last_record: FetchRecord, refetch: FetchCallback[Any], next_path: str) -> bool:
        """Return whether the listing can continue from the archived `last_record` to `next_path`.

        It can if an interruption or an error stopped it, not `--limit`, and `refetch` returns equal content.
        """
        next_record = self._source.get_latest_record(next_path)
        has_failed = next_record and next_record.created_at >= last_record.created_at
        was_interrupted = last_record.created_at > self._source.archive.last_run_ended_at
        try:
            return bool((has_failed or was_interrupted) and refetch()[1] == last_record.content)
        except PageUnavailableError:
            return False


def collect_listing(source: Source, collect: Callable[[ListingPaginator], T]) -> T:
    """Call `collect` with a paginator for `source`, and again without the cache if that proves stale."""
    previous_failures = dict(source.listing_failures)
    try:
        return collect(ListingPaginator(source))
    except _StaleListingError:
        source.listing_failures = previous_failures
        return collect(ListingPaginator(source, valid_from=time.time()))
