"""The crawler's entry point: fetch robots.txt, list the works, then fetch every page not yet archived."""

import logging
from contextlib import closing

from tvtropes_crawler.archive.store import open_archive
from tvtropes_crawler.exceptions import BlockedError, CrawlAbortedError, FetchError, RetryableError
from tvtropes_crawler.frontier import CrawlReport, Frontier
from tvtropes_crawler.progress import create_progress_bar, format_duration
from tvtropes_crawler.settings import Settings
from tvtropes_crawler.sources.base import Source
from tvtropes_crawler.sources.site import SiteSource
from tvtropes_crawler.sources.wayback import WaybackSource
from tvtropes_crawler.titles import read_titles

__all__ = ["CrawlReport", "Settings", "crawl"]

logger = logging.getLogger(__name__)

MAX_CONSECUTIVE_FAILURES = 5
STAFF_EMAIL = "thestaff@tvtropes.org"

_WAIT_ADVICE = "You can:\n  - wait a few hours and run the same command again, perhaps with a longer --delay"
_BLOCK_ADVICE = {
    "site": f"{_WAIT_ADVICE}\n  - ask the staff for permission to crawl: {STAFF_EMAIL}\n"
    "  - fetch the pages from the Wayback Machine instead: --source wayback",
    "wayback": f"{_WAIT_ADVICE}\n  - contact the Internet Archive: info@archive.org",
}


def crawl(settings: Settings, result: CrawlReport | None = None) -> CrawlReport:
    """Fetch the pages that are missing from `settings.archive` or have expired, and store them in it.

    The call can be interrupted at any time, and another call with the same settings resumes it. Progress is
    logged to the `tvtropes_crawler` logger at level INFO, and the site's terms at level WARNING.

    Args:
        settings: The source, the works to crawl, the archive directory and the request rate.
        result: A report to update in place, which keeps the counts if the crawl raises an exception.

    Returns:
        The report. A page that fails is listed in its `failed` and raises no exception.

    Raises:
        UserError: If `settings.titles` is invalid, the archive is locked or not writable, robots.txt or the
            list of works cannot be fetched, or the server is down or blocks the crawler.
    """
    report = result or CrawlReport()
    titles = read_titles(settings.titles, settings.namespace) if settings.titles else None
    with open_archive(settings.archive) as archive:
        source = (SiteSource if settings.source == "site" else WaybackSource)(settings, archive)
        _log_terms(settings)
        try:
            with closing(source.fetcher.client):
                _fetch_pages(source, _build_frontier(source, titles, report))
        except CrawlAbortedError as error:
            archive.record_run_end()
            if isinstance(error, BlockedError):
                advice = _BLOCK_ADVICE[settings.source]
                raise BlockedError(f"Blocked: {error}. The pages fetched so far are kept. {advice}") from None
            raise
        finally:
            report.request_count = source.fetcher.request_count
            report.failed |= source.listing_failures
        archive.record_run_end()
    if source.fetcher.consecutive_denial_count:
        logger.warning(
            "The last request was denied, which may be a block. %s", _BLOCK_ADVICE[settings.source]
        )
    return report


def _log_terms(settings: Settings) -> None:
    """Log the site's terms of use as warnings, which Python prints even if logging is not configured."""
    logger.info("Crawling %s into %s.", settings.server_url, settings.archive)
    logger.warning("TV Tropes' text is licensed CC BY-NC-SA 3.0: attribution, non-commercial, share-alike.")
    logger.warning("Its moderators ask scrapers to get permission first: write to %s.", STAFF_EMAIL)
    if settings.source == "wayback":
        logger.warning(
            "--source wayback does not request the site's robots.txt. As reported in September 2026, that "
            "file does NOT allow training AI models on the pages (Content-Signal: ai-train=no)."
        )
    if not settings.contact:
        logger.warning("Set --contact EMAIL_OR_URL, so that the server's operators can reach you.")


def _build_frontier(source: Source, titles: list[str] | None, report: CrawlReport) -> Frontier:
    """Queue the works in `titles`, or those that `source` lists if it is None, and log a time estimate."""
    settings = source.settings
    source.refresh_robots()
    listing = source.list_works() if titles is None else source.list_titles(titles)
    works = listing.works[: settings.limit]
    report.work_count = len(works)
    frontier = Frontier(source, report)
    frontier.add_works(works)
    if listing.fetched_at and len(works) != settings.limit:
        # Absence from an incomplete listing is no evidence of a deletion, so it expires no record.
        frontier.add_unlisted_works(valid_from=0 if source.listing_failures else listing.fetched_at)
    logger.info("Found %s work%s in %s.", f"{len(works):,}", "" if len(works) == 1 else "s", listing.origin)
    logger.info(format_estimate(report.cached_count, len(frontier), source.fetcher.request_interval))
    if settings.as_of and any(
        record.timestamp[:8] > f"{settings.as_of:%Y%m%d}" for record in source.archive.iter_page_records()
    ):
        message = "%s also contains pages from after %s. To exclude them, use the same --as-of with `build`."
        logger.warning(message, settings.archive, settings.as_of)
    return frontier


def format_estimate(cached_count: int, pending_count: int, request_interval: float) -> str:
    """Describe the page counts and how long `pending_count` requests take, `request_interval` s apart."""
    if not pending_count:
        return "Nothing is left to fetch."
    duration = format_duration(pending_count * request_interval)
    return (
        f"Pages: {cached_count:,} archived, {pending_count:,} to fetch, plus their subpages: at least "
        f"{duration} at one request per {request_interval:g} s. Stop at any time; the same command resumes."
    )


def _fetch_pages(source: Source, frontier: Frontier) -> None:
    """Fetch pages until `frontier` is empty. Abort after `MAX_CONSECUTIVE_FAILURES` transient failures."""
    failure_count = 0
    with create_progress_bar("Pages", unit="page", total=len(frontier), disable=not frontier) as bar:
        while frontier:
            source.refresh_robots()
            task, has_failed_before = frontier.pop_task()
            try:
                # Since it was queued, the page may have been served for a request under another name.
                record = frontier.get_cached_record(task) or source.fetch_page(task.name)
                failure_count = 0
            except FetchError as error:
                record = source.record_failure(task.name, error)
                # A page that fails on every run is no evidence of an outage.
                failure_count += isinstance(error, RetryableError) and not has_failed_before
            except CrawlAbortedError:
                # The next run tries a failed page last, in case this page alone triggers the challenge.
                record = source.record_failure(task.name, FetchError("the crawl was aborted at this page"))
                frontier.complete_task(task, record)
                raise
            frontier.complete_task(task, record)
            bar.total = bar.n + 1 + len(frontier)
            bar.update()
            if failure_count == MAX_CONSECUTIVE_FAILURES:
                raise CrawlAbortedError(
                    f"{failure_count} consecutive pages failed: the server may be down, or its markup may "
                    "have changed. The pages fetched so far are kept. Run the same command later to resume."
                )
