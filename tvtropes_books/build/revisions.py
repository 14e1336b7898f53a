"""Selection of the current revision of each page from all captures, redirects and deletions."""

from collections.abc import Iterable

from tvtropes_books.build.extract import Page
from tvtropes_books.build.readers.captures import RedirectOrDeletion
from tvtropes_books.wiki import names

_MAX_REDIRECTS = 10


class RevisionHistory:
    """The state of the wiki after `events`. Page names are compared case-insensitively.

    Attributes:
        current_pages: The current revision of each page, by lower-case name.
        superseded_pages: All other revisions, oldest first.
    """

    def __init__(self, events: Iterable[Page | RedirectOrDeletion]) -> None:
        events = sorted(events, key=lambda event: event.timestamp)
        self._latest_events = {event.name.lower(): event for event in events if not _is_spurious(event)}
        pages = [event for event in events if isinstance(event, Page)]
        self._latest_pages = {page.name.lower(): page for page in pages}
        self.current_pages = {page.name.lower(): page for page in pages if self.get_page(page.name) is page}
        self.superseded_pages = [page for page in pages if self.get_page(page.name) is not page]

    def get_page(self, name: str) -> Page | None:
        """Return the page that a link to `name` now resolves to, if the sources have it."""
        event = self._follow_redirects(name)
        return event if isinstance(event, Page) else None

    def is_removed(self, name: str) -> bool:
        """Return whether `name` was deleted, or redirects to a page that no crawl would fetch."""
        return isinstance(self._follow_redirects(name), RedirectOrDeletion)

    def is_uncaptured(self, name: str) -> bool:
        """Return whether the sources have neither a page for `name` nor evidence of its removal."""
        return self._follow_redirects(name) is None

    def resolve_name(self, name: str) -> str:
        """Return the final redirect target of `name`, captured or not. For a loop, return `name`."""
        target = name
        for _ in range(_MAX_REDIRECTS):
            event = self._latest_events.get(target.lower())
            if not isinstance(event, RedirectOrDeletion) or event.target is None:
                return target
            target = event.target
        return name

    def _follow_redirects(self, name: str) -> Page | RedirectOrDeletion | None:
        """Return the event at the end of the redirect chain of `name`.

        If the final target was not captured, as after an outage, return the last captured page on the chain.
        For a loop, return its newest page.
        """
        event, pages = self._latest_events.get(name.lower()), []
        for _ in range(_MAX_REDIRECTS):
            if not isinstance(event, RedirectOrDeletion) or event.target is None:
                return event
            if page := self._latest_pages.get(event.name.lower()):
                pages.append(page)
            next_event = self._latest_events.get(event.target.lower())
            # A target that was missing before the redirect was created may exist by now.
            is_stale_deletion = (
                isinstance(next_event, RedirectOrDeletion)
                and not next_event.target
                and next_event.timestamp < event.timestamp
            )
            if next_event is None or is_stale_deletion:
                return event if _is_out_of_scope(event.name, event.target) else next(reversed(pages), None)
            event = next_event
        return max(pages, key=lambda page: (page.timestamp, page.name), default=None)


def _is_spurious(event: Page | RedirectOrDeletion) -> bool:
    """Return whether `event` only normalizes a URL, or redirects a blocked client to a site notice."""
    if isinstance(event, Page) or event.target is None:
        return False
    target = event.target.lower()
    return target in (event.name.lower(), "main/homepage") or target.startswith("administrivia/")


def _is_out_of_scope(name: str, target: str) -> bool:
    """Return whether `name` redirects to another medium or a reserved namespace, which crawls skip."""
    is_other_namespace = names.get_namespace(name).lower() != names.get_namespace(target).lower()
    return is_other_namespace and (names.is_work(target) or names.is_reserved(target))
