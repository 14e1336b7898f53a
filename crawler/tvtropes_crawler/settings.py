"""The crawl's options, their defaults and their validation."""

import ipaddress
import re
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from tvtropes_books import UserError
from tvtropes_books.wiki.names import SITE

BOOKS_NAMESPACE = "Literature"
WAYBACK_URL = "https://web.archive.org"
DEFAULT_SITE_DELAY = 6.0
MIN_SITE_DELAY = 1.0  # does not apply to a loopback server
MIN_WAYBACK_DELAY = 0.13  # stays under the Internet Archive's limit of 480 captures a minute
SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `tvtropes-books crawl`, under the same names.

    Attributes:
        archive: The directory to write WARC files to. An existing archive is resumed.
        namespace: The wiki namespace to crawl, such as `Literature` or `Film`.
        source: `site` for the live site, or `wayback` for the Wayback Machine.
        base_url: The URL of a server that replaces the source's default server.
        titles: A file that lists the works to crawl. By default, the source lists the namespace.
        limit: The maximum number of works. Their subpages do not count towards it.
        characters: Whether to fetch each work's character sheets.
        as_of: The last day (UTC) from which to accept captures. Requires `source="wayback"`.
        refresh_older_than: The age above which an archived page is fetched again.
        contact: An email address or URL to send in the User-Agent header.
        delay: The seconds between the starts of consecutive requests. For the site, the default is 6 and
            the minimum is 1, except on loopback. For the Wayback Machine, both are 0.13.
        timeout: The seconds allowed for one complete response.

    Raises:
        UserError: If a value is out of range, or `as_of` is set and `source` is `site`.
    """

    archive: Path = Path("archive")
    namespace: str = BOOKS_NAMESPACE
    source: Literal["site", "wayback"] = "site"
    base_url: str | None = None
    titles: Path | None = None
    limit: int | None = None
    characters: bool = False
    as_of: date | None = None
    refresh_older_than: timedelta | None = None
    contact: str = ""
    delay: float | None = None
    timeout: float = 60

    def __post_init__(self) -> None:
        if not re.fullmatch("[A-Za-z][A-Za-z0-9]*", self.namespace):
            raise UserError(f"--namespace must be one alphanumeric word, like Film, not {self.namespace!r}")
        if self.source not in ("site", "wayback"):
            raise UserError(f"--source must be site or wayback, not {self.source!r}")
        if self.as_of and self.source != "wayback":
            raise UserError("--as-of requires --source wayback: the site serves only current pages")
        if self.limit is not None and self.limit < 1:
            raise UserError(f"--limit must be at least 1, not {self.limit}")
        if self.delay is not None and not 0 <= self.delay <= SECONDS_PER_DAY:
            raise UserError(f"--delay must be from 0 to {SECONDS_PER_DAY:,} s, not {self.delay:g}")
        if not 0 < self.timeout <= SECONDS_PER_DAY:
            raise UserError(f"--timeout must be over 0 and up to {SECONDS_PER_DAY:,} s, not {self.timeout:g}")
        if self.base_url is not None and not _is_base_url(self.base_url):
            raise UserError(
                f"--base-url must be a server's URL, such as {SITE}, without a page path, query or "
                "credentials. To crawl individual pages, list them in a --titles file."
            )
        is_rate_limited = self.source == "site" and not _is_loopback(self.server_url)
        if is_rate_limited and self.request_interval < MIN_SITE_DELAY:
            raise UserError(
                f"--delay must be at least {MIN_SITE_DELAY:g} s for {self.server_url}: a faster crawl "
                f"overloads the site and gets blocked. The default is {DEFAULT_SITE_DELAY:g} s."
            )

    @property
    def server_url(self) -> str:
        """`base_url` or the source's default URL, without a trailing slash."""
        return (self.base_url or (SITE if self.source == "site" else WAYBACK_URL)).rstrip("/")

    @property
    def request_interval(self) -> float:
        """`delay` in seconds, after applying the source's default and the Wayback Machine's minimum."""
        if self.source == "wayback":
            return max(self.delay or 0, MIN_WAYBACK_DELAY)
        return DEFAULT_SITE_DELAY if self.delay is None else self.delay


def _is_loopback(url: str) -> bool:
    """Return whether `url` has a literal loopback host. DNS is not consulted, since it can change."""
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_base_url(text: str) -> bool:
    """Return whether `text` is an HTTP(S) URL without credentials, a wiki path, a query or a fragment."""
    try:
        url = urlsplit(text)
        has_server = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_server and not re.search(r"[\s?#@\\]|/pmwiki", text)
