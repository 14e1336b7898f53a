"""Sequential requests with rate limiting, robots.txt rules, retries and block detection."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from tvtropes_books.wiki.pages import is_challenge
from tvtropes_crawler.exceptions import (
    BlockedError,
    CrawlAbortedError,
    PageUnavailableError,
    RequestDeniedError,
    RequestTimeoutError,
    RetryableError,
)
from tvtropes_crawler.http.client import Client, Response
from tvtropes_crawler.http.robots import RobotsRules
from tvtropes_crawler.progress import format_duration

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_ATTEMPTS = 4
MAX_CONSECUTIVE_DENIALS = 3
MAX_WAIT_SECONDS = 3600
DENIAL_STATUSES = frozenset({401, 403, 429, 451})
TIMEOUT_STATUSES = frozenset({408, 504, 524})


@dataclass(frozen=True)
class RequestPolicy:
    """The timing of requests, in seconds."""

    request_interval: float  # between the starts of consecutive requests
    initial_backoff: float  # before the first retry; doubles with each further retry
    rate_limit_backoff: float  # after HTTP 429 without a valid Retry-After


class Fetcher:
    """Sends one request at a time through `client`, under `policy`.

    `last_request_at` is the Unix time of the previous run's last request. It keeps the request interval
    across runs, which a restart loop would otherwise bypass.
    """

    def __init__(self, client: Client, policy: RequestPolicy, last_request_at: float) -> None:
        self.client = client
        self.policy = policy
        self.robots = RobotsRules("")
        self.request_count = 0
        self.consecutive_denial_count = 0
        # Both are values of `time.monotonic()`.
        self._last_request_start = time.monotonic() - max(time.time() - last_request_at, 0)
        self._backoff_end = 0.0

    @property
    def request_interval(self) -> float:
        """The policy's interval or that of robots.txt, whichever is longer."""
        return max(self.policy.request_interval, self.robots.request_interval)

    def set_robots(self, robots: RobotsRules) -> None:
        """Apply `robots`, and log its new content signals. Abort if its interval is too long to crawl."""
        for signal in robots.describe_content_signals():
            if signal not in self.robots.describe_content_signals():
                logger.warning(signal)
        if robots.request_interval > MAX_WAIT_SECONDS:
            interval = format_duration(robots.request_interval)
            raise CrawlAbortedError(f"robots.txt requires {interval} between requests: too slow to crawl.")
        if robots.request_interval > self.request_interval:
            logger.info("Slowing to one request per %g s, as robots.txt requires.", robots.request_interval)
        self.robots = robots

    def fetch_url(
        self, url: str, parse: Callable[[Response], T], min_interval: float = 0, retry_timeouts: bool = True
    ) -> tuple[Response, T]:
        """Request `url` up to `MAX_ATTEMPTS` times, with exponential backoff after each `RetryableError`.

        Args:
            url: The absolute URL.
            parse: Parses a response that is not a denial or server error. It may raise `RetryableError`.
            min_interval: The minimum seconds since the previous request, if above `request_interval`.
            retry_timeouts: If false, raise the first `RequestTimeoutError` instead of retrying.

        Returns:
            The response, and the value that `parse` returned for it.

        Raises:
            FetchError: If robots.txt disallows `url`, the error is permanent, or every attempt fails.
            CrawlAbortedError: If the server blocks the crawler or requests too long a pause.
        """
        if not self.robots.can_fetch(url):
            raise PageUnavailableError("disallowed by robots.txt")
        attempt = 1
        while True:
            try:
                return self._attempt_request(url, parse, min_interval)
            except RetryableError as error:
                self._extend_backoff(self.policy.initial_backoff * 2 ** (attempt - 1))
                if isinstance(error, RequestTimeoutError) and not retry_timeouts:
                    raise
                if attempt == MAX_ATTEMPTS:
                    raise RetryableError(f"{error}, on the last of {MAX_ATTEMPTS} attempts") from error
                logger.warning("%s: %s. Retrying in %s.", url, error, format_duration(self._compute_wait()))
                attempt += 1

    def _attempt_request(
        self, url: str, parse: Callable[[Response], T], min_interval: float
    ) -> tuple[Response, T]:
        """Wait for the rate limit, request and parse `url` once, and count consecutive denials."""
        if (wait_seconds := self._compute_wait(min_interval)) > 0:
            time.sleep(wait_seconds)
        self._last_request_start = time.monotonic()
        self.request_count += 1
        response = self.client.download_response(url)
        denial_count, self.consecutive_denial_count = self.consecutive_denial_count, 0
        try:
            self._raise_for_status(response)
            return response, parse(response)
        except RequestDeniedError as error:
            self.consecutive_denial_count = denial_count = denial_count + 1
            if denial_count >= MAX_CONSECUTIVE_DENIALS:
                raise BlockedError(f"{denial_count} consecutive denials, the last with {error}") from None
            if response.status == 429:
                raise RetryableError(str(error)) from error
            raise
        except RetryableError:
            self.consecutive_denial_count = denial_count  # a server error does not show that a block ended
            raise

    def _raise_for_status(self, response: Response) -> None:
        """Raise the matching exception if `response` is a challenge, denial, timeout or server error."""
        if "Memento-Datetime" in response.headers:
            return  # a Wayback capture replays the site's past status, which says nothing about this server
        # Cloudflare's rate-limit and outage pages resemble its challenges.
        is_transient = response.status == 429 or (response.status >= 500 and response.status != 503)
        status = f"HTTP {response.status}"
        if response.headers.get("cf-mitigated") or (not is_transient and response.has_html(is_challenge)):
            raise BlockedError(f"{response.url} returned a browser challenge ({status})")
        if response.status >= 400:
            self._apply_retry_after(response)
        if response.status in DENIAL_STATUSES:
            raise RequestDeniedError(status)
        if response.status in TIMEOUT_STATUSES:
            raise RequestTimeoutError(status)
        if response.status >= 500:
            raise RetryableError(status)

    def _apply_retry_after(self, response: Response) -> None:
        """Back off for the Retry-After of `response`, or abort if that exceeds `MAX_WAIT_SECONDS`."""
        try:
            seconds = Retry().parse_retry_after(response.headers["Retry-After"])
        except (KeyError, InvalidHeader, ValueError, OverflowError):
            seconds = self.policy.rate_limit_backoff if response.status == 429 else 0
        if seconds > MAX_WAIT_SECONDS:
            raise CrawlAbortedError(
                f"The server requests a pause of {format_duration(seconds)} (HTTP {response.status}). "
                "Wait that long, then run the same command again to resume."
            )
        self._extend_backoff(seconds)

    def _extend_backoff(self, seconds: float) -> None:
        """Delay the next request until at least `seconds` from now."""
        self._backoff_end = max(self._backoff_end, time.monotonic() + seconds)

    def _compute_wait(self, min_interval: float = 0) -> float:
        """Return the seconds until the backoff, `request_interval` and `min_interval` have all elapsed."""
        interval_end = self._last_request_start + max(self.request_interval, min_interval)
        return max(self._backoff_end, interval_end) - time.monotonic()
