"""The crawler's exceptions. A `FetchError` affects one page, and a `CrawlAbortedError` ends the crawl."""

from tvtropes_books import UserError


class FetchError(Exception):
    """A page cannot be fetched in this run. The crawl records the message and continues."""


class RetryableError(FetchError):
    """A transient error, such as HTTP 500. The page fails only if every retry fails too."""


class RequestTimeoutError(RetryableError):
    """The server or a gateway timed out. A request for less data may succeed."""


class RequestDeniedError(FetchError):
    """The server denied the request, as with HTTP 403. Consecutive denials raise `BlockedError`."""


class PageUnavailableError(FetchError):
    """The page does not exist, or robots.txt disallows it. This does not count as a failure."""


class CrawlAbortedError(UserError):
    """The crawl cannot continue. The message states the cause and the remedy."""


class BlockedError(CrawlAbortedError):
    """The server blocks this client, by a browser challenge or by repeated denials."""
