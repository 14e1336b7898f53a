"""The live site as a source. Works come from its page list, its namespace index, or a link traversal."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypedDict

from tvtropes_books.wiki import pages
from tvtropes_books.wiki.names import build_page_url, get_namespace, parse_page_name
from tvtropes_crawler.archive.fetch_records import FetchRecord
from tvtropes_crawler.archive.store import Archive
from tvtropes_crawler.exceptions import CrawlAbortedError, FetchError, PageUnavailableError
from tvtropes_crawler.http.client import Response
from tvtropes_crawler.http.fetcher import RequestPolicy
from tvtropes_crawler.progress import create_progress_bar
from tvtropes_crawler.settings import Settings
from tvtropes_crawler.sources import responses
from tvtropes_crawler.sources.base import MAX_REDIRECTS, Listing, Source
from tvtropes_crawler.sources.pagination import ListingPaginator, collect_listing

logger = logging.getLogger(__name__)

PAGE_LIST_PATH = "/pmwiki/pagelist_having_pagetype_in_namespace.php?n={namespace}&t=work&page={number}"
NAMESPACE_INDEX_PATH = "/pmwiki/namespace_index.php?ns={namespace}&page={number}"
MAX_LISTING_PAGES = 2000
MAX_CONSECUTIVE_LISTING_FAILURES = 3
# Backoffs are multiples of the request interval, or of this many seconds if the interval is shorter.
MIN_BACKOFF_UNIT = 0.1

# It is unverified whether the namespace index wraps its links in an article element.
_FALLBACK_LINK_XPATH = "//table//a | //a[contains(@class, 'twikilink')]"

ListingStrategy = Callable[[ListingPaginator], Iterator[str]]


class ListingPage(TypedDict, total=False):
    """A parsed listing page: either `names` and `pages`, or `redirect`. Archives store these keys."""

    names: list[str]  # of the linked pages
    pages: int  # the page count that the listing declares, or 0
    redirect: str  # the target page name


class SiteSource(Source):
    """Fetches current pages from tvtropes.org, or from `settings.base_url`."""

    def __init__(self, settings: Settings, archive: Archive) -> None:
        # At the default interval: 12 s before the first retry, and 60 s after HTTP 429.
        unit = max(settings.request_interval, MIN_BACKOFF_UNIT)
        initial_backoff, rate_limit_backoff = 2 * unit, 10 * unit
        policy = RequestPolicy(settings.request_interval, initial_backoff, rate_limit_backoff)
        super().__init__(settings, archive, policy)

    def get_cached_record(self, name: str) -> FetchRecord | None:
        return self.get_unexpired_record(name)

    def fetch_page(self, name: str) -> FetchRecord:
        # A redirect that changes only the letter case points to the same page, so it is followed here.
        for _ in range(2):
            url = build_page_url(name, self.settings.server_url)
            response, page = self.fetcher.fetch_url(url, responses.parse_page_response)
            if not isinstance(page, str) or page.lower() != name.lower():
                return self.store_page(name, page, response)
            if page == name:
                break
            name = page
        raise FetchError(f"redirect loop (to {(response.location or '')[:200]!r})")

    def list_works(self) -> Listing:
        """Return the listing of the first strategy that finds any work, or abort the crawl."""
        namespace = self.settings.namespace
        strategies: dict[str, ListingStrategy] = {
            "the site's page list": partial(self._iter_paginated_works, PAGE_LIST_PATH),
            "the namespace index": partial(self._iter_paginated_works, NAMESPACE_INDEX_PATH),
            f"the links from Main/{namespace} (which miss unlinked works)": self._iter_linked_works,
        }
        for origin, strategy in strategies.items():
            if listing := collect_listing(self, partial(self._collect_works, origin, strategy)):
                return listing
        raise CrawlAbortedError(
            f"Found no works in the namespace {namespace} at {self.settings.server_url}. Check the spelling. "
            "If the site has changed, list the works in a --titles file or use --source wayback."
        )

    def _collect_works(
        self, origin: str, strategy: ListingStrategy, paginator: ListingPaginator
    ) -> Listing | None:
        """Collect distinct works from `strategy` until it ends, fails or reaches the limit. None if empty."""
        works: dict[str, str] = {}
        reason = "it lists none"
        try:
            for name in strategy(paginator):
                works.setdefault(name.lower(), name)
                if len(works) == self.settings.limit:
                    break
        except FetchError as error:
            reason = str(error)
        if works:
            return Listing(list(works.values()), origin, paginator.first_fetched_at)
        logger.warning("No works from %s: %s.", origin, reason)
        return None

    def _iter_paginated_works(self, path_template: str, paginator: ListingPaginator) -> Iterator[str]:
        """Yield the works on each numbered page of `path_template`, and record pages that fail."""
        namespace = self.settings.namespace
        first_page_numbers: dict[str, int] = {}  # by lowercase page name
        page_count = failure_count = 0

        def parse_numbered_page(number: int, response: Response) -> ListingPage:
            page = _parse_listing_page(response)
            names = _filter_names(page, namespace)
            if all(first_page_numbers.get(name.lower(), number) < number for name in names):
                raise PageUnavailableError("it lists no new works")
            return page

        with create_progress_bar("Listing", unit="page") as bar:
            for number in range(1, MAX_LISTING_PAGES + 1):
                path = path_template.format(namespace=namespace, number=number)
                try:
                    page = self._get_listing_page(paginator, path, partial(parse_numbered_page, number))
                except FetchError as error:
                    # Without a declared page count, a page with no new works is the normal end.
                    if page_count or not isinstance(error, PageUnavailableError):
                        self.listing_failures[path] = str(error)
                    failure_count += 1
                    if not page_count or failure_count == MAX_CONSECUTIVE_LISTING_FAILURES:
                        raise
                else:
                    failure_count = 0
                    bar.total = page_count = max(page_count, page["pages"])
                    for name in _filter_names(page, namespace):
                        first_page_numbers.setdefault(name.lower(), number)
                        yield name
                bar.update()
                if number == page_count:
                    return
        self.listing_failures[path] = f"the listing has more than {MAX_LISTING_PAGES:,} pages"

    def _iter_linked_works(self, paginator: ListingPaginator) -> Iterator[str]:
        """Yield the works linked from `Main/<namespace>` and from the indexes it links, as the paper does."""
        namespace = self.settings.namespace
        root_name = f"Main/{namespace}"
        root_page = self._get_index_page(paginator, root_name)
        yield from _filter_names(root_page, namespace)
        index_names = [name for name in _filter_names(root_page, "Main") if name.lower() != root_name.lower()]
        failure_count = 0
        with create_progress_bar("Listing", unit="page", total=len(index_names)) as bar:
            for name in index_names:
                try:
                    yield from _filter_names(self._get_index_page(paginator, name), namespace)
                    failure_count = 0
                except FetchError as error:
                    failure_count += not isinstance(error, PageUnavailableError)
                    if failure_count == MAX_CONSECUTIVE_LISTING_FAILURES:
                        raise
                bar.update()

    def _get_index_page(self, paginator: ListingPaginator, name: str) -> ListingPage:
        """Return the links of the page `name`. A redirect out of `Main` counts as a link to its target."""
        for _ in range(MAX_REDIRECTS + 1):
            path = build_page_url(name, "")
            try:
                page = self._get_listing_page(paginator, path, _parse_listing_page)
            except FetchError as error:
                if not isinstance(error, PageUnavailableError):
                    self.listing_failures[path] = str(error)
                raise
            if "redirect" not in page:
                return page
            name = page["redirect"]
            if get_namespace(name).lower() != "main":
                return {"names": [name]}
        raise PageUnavailableError("redirect loop")

    def _get_listing_page(
        self, paginator: ListingPaginator, path: str, parse: Callable[[Response], ListingPage]
    ) -> ListingPage:
        """Return the listing page at `path` from the cache of `paginator`, or fetch and `parse` it."""
        url = self.settings.server_url + path
        return paginator.get_page(path, partial(self.fetcher.fetch_url, url, parse))


def _parse_listing_page(response: Response) -> ListingPage:
    """Extract the linked page names and the declared page count from `response`, or its redirect target."""
    if response.location is not None:
        if target := responses.parse_redirect_target(response):
            return {"redirect": target}
        raise PageUnavailableError(f"it redirects to {response.location[:200]!r}")
    root = responses.require_html(response)
    if pages.is_missing(root):
        raise PageUnavailableError("the site has no such page")
    article = pages.find_article(root)
    # The sidebar and the menus also link works, which do not belong to the listing.
    anchors = root.xpath(_FALLBACK_LINK_XPATH) if article is None else article.iter("a")
    # A "createlink" points to a page that does not exist, and would waste a request.
    urls = (anchor.get("href", "") for anchor in anchors if "createlink" not in anchor.get("class", ""))
    names = list(dict.fromkeys(filter(None, map(parse_page_name, urls))))
    if article is None and not names:
        raise responses.classify_unexpected_body(response, "the response is not a listing (an outage page?)")
    counts = [count for count in root.xpath("//@data-total-pages") if count.isdecimal() and len(count) < 10]
    return {"names": names, "pages": int(counts[0]) if counts else 0}


def _filter_names(page: ListingPage, namespace: str) -> list[str]:
    """Return the names on `page` that are in `namespace`, ignoring case."""
    return [name for name in page.get("names", ()) if get_namespace(name).lower() == namespace.lower()]
