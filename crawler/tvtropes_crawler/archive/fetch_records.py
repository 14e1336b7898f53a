"""The record of each request's outcome. Resuming a crawl needs only these records, not the pages."""

import time
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import orjson

from tvtropes_books import UserError

FORMAT_VERSION = 1
TIMESTAMP_FORMAT = "%Y%m%d%H%M%S"
# The `reason` that identifies the site's missing-page notice. Archives store this text: do not change it.
MISSING_PAGE_REASON = "the site says that it has no such page"
# The JSON key of each field that is stored under another name. Every other field is stored under its name.
_STORED_KEYS = {"created_at": "at", "newest_timestamp": "listed", "capture_timestamp": "served"}


class Outcome(StrEnum):
    """The result of a request. Archives store the values."""

    ARCHIVED = "archived"
    PARSED = "read"  # a listing page or robots.txt, whose parsed form is in `FetchRecord.content`
    REDIRECT = "redirect"
    UNAVAILABLE = "unavailable"
    FAILED = "failed"
    RUN_ENDED = "run ended"


@dataclass(frozen=True, slots=True)
class FetchRecord:
    """The outcome of one request, stored as JSON in a WARC metadata record and in the archive's index."""

    subject: str  # a page name, the path of a listing page, or the URL of robots.txt
    outcome: Outcome
    source: str = ""  # `Settings.source`
    created_at: float = field(default_factory=time.time)
    reason: str = ""  # why the subject is unavailable or failed
    target: str = ""  # the page name that a redirect points to
    subpages: tuple[str, ...] = ()
    characters: tuple[str, ...] = ()  # the names of linked character sheets
    newest_timestamp: str = ""  # Wayback Machine only: of the newest capture that was listed
    capture_timestamp: str = ""  # Wayback Machine only: of the capture that was served
    content: Any = None  # the parsed listing page, or the text of robots.txt

    @property
    def timestamp(self) -> str:
        """When the site served the page, in `TIMESTAMP_FORMAT` (UTC)."""
        return self.capture_timestamp or time.strftime(TIMESTAMP_FORMAT, time.gmtime(self.created_at))

    @property
    def links(self) -> tuple[str, ...]:
        """The names of the linked subpages and character sheets."""
        return self.subpages + self.characters

    @property
    def is_removed(self) -> bool:
        """Whether the site reported the page as missing or redirected it."""
        return self.outcome is Outcome.REDIRECT or self.reason == MISSING_PAGE_REASON

    @property
    def is_snapshot(self) -> bool:
        """Whether the record shows the page's state on the site (present, missing or redirected)."""
        return self.outcome is Outcome.ARCHIVED or self.is_removed

    def to_json(self) -> bytes:
        """Serialize the format version and the non-empty fields."""
        row = {_STORED_KEYS.get(name, name): getattr(self, name) for name in self.__slots__}
        return orjson.dumps({"format": FORMAT_VERSION} | {key: value for key, value in row.items() if value})

    @classmethod
    def from_json(cls, data: bytes, path: Path) -> "FetchRecord":
        """Deserialize `data`. Raise `UserError`, naming the file `path`, if its format version is newer."""
        row = orjson.loads(data)
        if (version := row.pop("format")) > FORMAT_VERSION:
            raise UserError(
                f"{path}: written in archive format {version}, but this release supports only format "
                f"{FORMAT_VERSION}. Upgrade tvtropes-books."
            )
        row |= {name: row.pop(key) for name, key in _STORED_KEYS.items() if key in row}
        row["outcome"] = Outcome(row["outcome"])
        for name in row.keys() & {"subpages", "characters"}:
            row[name] = tuple(row[name])
        return cls(**row)
