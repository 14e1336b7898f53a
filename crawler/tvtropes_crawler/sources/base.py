"""The base class of page sources: cache lookups, archiving and robots.txt."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin

from urllib3 import HTTPHeaderDict

from tvtropes_books.wiki import pages
from tvtropes_books.wiki.markup import Element
from tvtropes_books.wiki.names import build_page_url, get_namespace
from tvtropes_crawler.archive.fetch_records import MISSING_PAGE_REASON, FetchRecord, Outcome
from tvtropes_crawler.archive.store import Archive
from tvtropes_crawler.exceptions import (
    BlockedError,
    CrawlAbortedError,
    FetchError,
    PageUnavailableError,
    RequestDeniedError,
)
from tvtropes_crawler.http.client import Client, Response
from tvtropes_crawler.http.fetcher import Fetcher, RequestPolicy
from tvtropes_crawler.http.robots import RobotsRules
from tvtropes_crawler.settings import BOOKS_NAMESPACE, SECONDS_PER_DAY, Settings
from tvtropes_crawler.sources.responses import parse_robots_response

ROBOTS_MAX_AGE = SECONDS_PER_DAY  # RFC 9309, section 2.4
MAX_REDIRECTS = 5


@dataclass(frozen=True)
class Listing:
    """The page names of the works to crawl."""

    works: list[str]
    origin: str  # for log messages, such as "the namespace index"
    fetched_at: float | None = None  # a Unix time, set only if it shows the live site's namespace


class Source(ABC):
    """A server that lists works and serves their pages, and the archive that caches its responses."""

    def __init__(self, settings: Settings, archive: Archive, policy: RequestPolicy) -> None:
        self.settings = settings
        self.archive = archive
        self.fetcher = Fetcher(Client(settings.contact, settings.timeout), policy, archive.last_request_at)
        self.listing_failures: dict[str, str] = {}  # error messages by listing path
        self.started_at = time.time()
        self._robots_fetched_at = 0.0

    @abstractmethod
    def list_works(self) -> Listing:
        """List the namespace's works. Listing may stop once it has `settings.limit` of them."""

    @abstractmethod
    def get_cached_record(self, name: str) -> FetchRecord | None:
        """Return the record that makes a request for the page `name` unnecessary, if any. Send no request."""

    @abstractmethod
    def fetch_page(self, name: str) -> FetchRecord:
        """Archive the page `name`, its redirect or its missing-page notice, or raise `FetchError`."""

    def list_titles(self, names: list[str]) -> Listing:
        """Return a listing of `names`, the page names in the file `settings.titles`."""
        return Listing(names, str(self.settings.titles))

    def add_record(
        self, subject: str, outcome: Outcome, response: Response | None = None, **fields: Any
    ) -> FetchRecord:
        """Archive `response` with a new `FetchRecord` of this source that has the additional `fields`."""
        record = FetchRecord(subject, outcome, self.settings.source, **fields)
        self.archive.add_record(record, response)
        return record

    def record_failure(self, subject: str, error: FetchError) -> FetchRecord:
        """Record `subject` as unavailable or failed, depending on the type of `error`."""
        outcome = Outcome.UNAVAILABLE if isinstance(error, PageUnavailableError) else Outcome.FAILED
        return self.add_record(subject, outcome, reason=str(error))

    def get_latest_record(self, subject: str) -> FetchRecord | None:
        """Return this source's newest record of `subject`, if any."""
        records = reversed(self.archive.get_records(subject))
        return next((record for record in records if record.source == self.settings.source), None)

    def get_unexpired_record(self, subject: str, max_age: float = math.inf) -> FetchRecord | None:
        """Return this source's newest record of `subject`, unless it is a failure or has expired.

        A record expires after `max_age` seconds or `settings.refresh_older_than`, whichever is shorter.
        """
        record = self.get_latest_record(subject)
        if record is None or record.outcome is Outcome.FAILED:
            return None
        # An unavailable page is requested once per run. Resuming an interrupted run does not repeat it.
        if record.outcome is Outcome.UNAVAILABLE and record.created_at <= self.archive.last_run_ended_at:
            return None
        if self.settings.refresh_older_than is not None:
            max_age = min(max_age, self.settings.refresh_older_than.total_seconds())
        return record if self.started_at - record.created_at <= max_age else None

    def store_page(self, name: str, page: Element | str, response: Response, **fields: str) -> FetchRecord:
        """Archive `response`, and return the new record of the requested page `name`.

        If the server returned a different article, store that under its canonical name, and store a
        synthetic redirect under `name`.

        Args:
            name: The requested page name.
            page: The result of `parse_page_response(response)`.
            response: The response to archive.
            **fields: Additional fields of the `FetchRecord`.
        """
        if isinstance(page, str):
            return self.add_record(name, Outcome.REDIRECT, response, target=page, **fields)
        if pages.is_missing(page):
            return self.add_record(name, Outcome.UNAVAILABLE, response, reason=MISSING_PAGE_REASON, **fields)
        canonical_name = pages.get_page_name(page) or name
        if canonical_name.lower() == name.lower():
            links = {
                "subpages": tuple(pages.find_subpage_links(page, canonical_name)),
                "characters": tuple(pages.find_character_links(page, canonical_name)),
            }
            return self.add_record(canonical_name, Outcome.ARCHIVED, response, **links, **fields)
        url = build_page_url(canonical_name, (response.original_url or response.url).partition("/pmwiki/")[0])
        cached_record = self.get_cached_record(canonical_name)
        # `build` includes every archived work, so a film must not be stored in a crawl of books.
        is_non_book = get_namespace(name).title() == BOOKS_NAMESPACE != get_namespace(canonical_name).title()
        if not (is_non_book or (cached_record and cached_record.outcome is Outcome.ARCHIVED)):
            canonical_response = replace(response, original_url=url)
            self.store_page(canonical_name, page, canonical_response, **fields | {"newest_timestamp": ""})
        headers = HTTPHeaderDict({"Location": url, "Content-Length": "0"})
        redirect = replace(response, status=302, reason="Served In Place", headers=headers, raw_body=b"")
        return self.store_page(name, canonical_name, redirect, **fields)

    def refresh_robots(self) -> None:
        """Load robots.txt if this run has no copy newer than `ROBOTS_MAX_AGE`.

        A run that resumes an interrupted run reuses that run's archived copy.
        """
        valid_from = time.time() - ROBOTS_MAX_AGE
        if self._robots_fetched_at > valid_from:
            return
        url = f"{self.settings.server_url}/robots.txt"
        record = self.get_latest_record(url)
        if not record or record.created_at <= max(self.archive.last_run_ended_at, valid_from):
            response, text = self._fetch_robots(url)
            record = self.add_record(url, Outcome.PARSED, response, content=text)
        self._robots_fetched_at = record.created_at
        self.fetcher.set_robots(RobotsRules(record.content or ""))

    def _fetch_robots(self, url: str) -> tuple[Response, str]:
        """Fetch robots.txt from `url`, following redirects on the same server. Abort the crawl on failure."""
        try:
            for _ in range(MAX_REDIRECTS + 1):
                response, text = self.fetcher.fetch_url(url, parse_robots_response)
                if response.location is None:
                    return response, text
                url = urljoin(url, response.location)
                if not url.startswith(f"{self.settings.server_url}/"):
                    raise FetchError(f"it redirects to {url!r}, which is not under --base-url")
            raise FetchError("redirect loop")
        except RequestDeniedError as error:
            raise BlockedError(f"{url} was denied with {error}") from None
        except (FetchError, ValueError) as error:
            raise CrawlAbortedError(
                f"Cannot fetch {self.settings.server_url}/robots.txt: {error}. No page may be requested "
                "without it. Check the URL and your connection, then run the same command again."
            ) from None
