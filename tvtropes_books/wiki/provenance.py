"""The source URL and capture time that are recorded in a saved page."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from tvtropes_books.wiki import names
from tvtropes_books.wiki.markup import Element

_SEARCHED_BYTE_COUNT = 3000  # archiving tools write their comments at the start or the end of a page

_DATE_FORMATS: list[tuple[re.Pattern[bytes], Callable[[str], datetime]]] = [
    # The Wayback Machine has priority: a page saved from it later still shows the archived revision.
    (
        re.compile(rb"FILE ARCHIVED ON (\d+:\d+:\d+ \w+ \d+, \d+)"),
        lambda text: datetime.strptime(text + "Z", "%H:%M:%S %b %d, %Y%z"),
    ),
    (
        re.compile(rb"by HTTrack Website Copier[^,]{0,40}, (\w+, \d+ \w+ \d+ [\d:]+ GMT)"),
        parsedate_to_datetime,
    ),
    (
        re.compile(rb"saved date: \w+ (\w+ \d+ \d+ [\d:]+ GMT[+-]\d+)"),
        lambda text: datetime.strptime(text, "%b %d %Y %H:%M:%S GMT%z"),
    ),
]
_SOURCE_URL = re.compile(rb"(?:Mirrored from |saved from url=\(\d+\)|SingleFile\s+url: )(\S+)")
_LAST_EDIT = re.compile(r'"dateModified"\s*:\s*"([^"]+)"')
# Starting at the year lets the regex engine skip ahead to a literal.
_COPYRIGHT_YEAR = re.compile(
    rb"20(?:(?<=&copy; 20)|(?<=&#169; 20)|(?<=\xa9 20)|(?<=\xa920)|(?<=Copyright 20))\d\d(?:\s?-\s?20\d\d)?\b"
)
_FIRST_YEAR_BY_CONTAINER = {("div", "main-article"): 2015, ("article", "main-article"): 2025}


def parse_capture_time(data: bytes) -> datetime | None:
    """Return the time that the Wayback Machine, HTTrack or SingleFile recorded in the page `data`."""
    searched_data = data[:_SEARCHED_BYTE_COUNT] + data[-_SEARCHED_BYTE_COUNT:]
    for pattern, parse_date in _DATE_FORMATS:
        if match := pattern.search(searched_data):
            with suppress(ValueError):
                return parse_date(match[1].decode()).astimezone(UTC)
    return None


def parse_saved_name(data: bytes) -> str | None:
    """Return the page name in the source URL that HTTrack, a browser or SingleFile recorded in `data`."""
    match = _SOURCE_URL.search(data, 0, _SEARCHED_BYTE_COUNT)
    return names.parse_page_name(match[1].decode("latin-1")) if match else None


def estimate_min_time(html: bytes, root: Element, article: Element) -> datetime:
    """Return a lower bound on when an undated copy was saved, from its markup, footer and last edit.

    This ranks copies better than file modification times, which copying and extraction reset.
    """
    year = _FIRST_YEAR_BY_CONTAINER.get((str(article.tag), article.get("id", "")), 2004)
    if (footer := html.rfind(b"<footer")) >= 0 and (notice := _COPYRIGHT_YEAR.search(html, footer)):
        year = max(year, int(notice[0][-4:]))
    min_time = datetime(year, 1, 1, tzinfo=UTC)
    for script in root.iter("script"):
        if match := _LAST_EDIT.search(script.text or ""):
            with suppress(ValueError, OverflowError):
                return max(min_time, datetime.fromisoformat(match[1]).astimezone(UTC))
    return min_time
