"""No work is lost when a listing's page boundaries shift between two runs."""

import pytest

from tests.crawler.mock_server import PAGE_LIST_PATH, WIKI_PATH, make_response, render_document, render_link
from tests.crawler.support import count_archived_pages
from tvtropes_crawler.sources.base import Source

SHIFTS = {
    "deleted": lambda books: books[1:],
    "added": lambda books: ["Literature/Added", *books],
    "replaced": lambda books: ["Literature/Added", *books[1:]],
}


def get_listing_path(number):
    return PAGE_LIST_PATH.format("Literature", number)


def run_until_listing_page(monkeypatch, run_command, path_fragment):
    """Interrupt `run_command` just before it archives a listing page whose path contains `path_fragment`."""
    add_record = Source.add_record

    def add_record_or_interrupt(source, subject, *arguments, **fields):
        if path_fragment in subject:
            raise KeyboardInterrupt
        return add_record(source, subject, *arguments, **fields)

    with monkeypatch.context() as patch:
        patch.setattr(Source, "add_record", add_record_or_interrupt)
        assert run_command().exit_code == 130


@pytest.mark.parametrize("limit", [1, 3, 4])
@pytest.mark.parametrize("shift", SHIFTS)
def test_shift_after_a_limited_crawl_loses_no_work(site, crawl_site, archive, shift, limit):
    books = site.add_books(9)
    site.add_page("Literature/Added")
    site.set_listing(books, page_size=3)
    crawl_site("--limit", limit)
    site.set_listing(current_books := SHIFTS[shift](books), page_size=3)
    assert crawl_site().exit_code == 0
    assert set(count_archived_pages(archive)) >= set(current_books)
    site.requests.clear()
    crawl_site()
    assert site.get_paths() == ["/robots.txt"]


@pytest.mark.parametrize("shift", ["deleted", "added"])
@pytest.mark.parametrize("has_failed_page", [True, False])
def test_shift_after_a_failed_page_or_an_interruption_loses_no_work(
    site, crawl_site, archive, monkeypatch, shift, has_failed_page
):
    books = site.add_books(12)
    site.add_page("Literature/Added")
    site.set_listing(books, page_size=3)
    if has_failed_page:
        site.queued_responses[get_listing_path(3)] = [make_response(status=400)]
        assert crawl_site().exit_code == 3
    else:
        run_until_listing_page(monkeypatch, crawl_site, get_listing_path(3))
    site.set_listing(current_books := SHIFTS[shift](books), page_size=3)
    assert crawl_site().exit_code == 0
    assert set(count_archived_pages(archive)) >= set(current_books)


def test_unchanged_listing_resumes_at_the_interrupted_page(site, crawl_site, monkeypatch):
    site.set_listing(site.add_books(8), page_size=2)
    run_until_listing_page(monkeypatch, crawl_site, get_listing_path(4))
    site.requests.clear()
    crawl_site()
    assert [path for path in site.get_paths() if WIKI_PATH not in path] == [
        get_listing_path(3),
        get_listing_path(4),
    ]


def test_work_moved_between_index_pages_is_not_lost(site, crawl_site, archive):
    books = site.add_books(3)
    del site.routes[get_listing_path(1)]

    def add_index_page(name, *links):
        site.routes[WIKI_PATH + name] = make_response(render_document("".join(map(render_link, links)), name))

    add_index_page("Main/Literature", "Main/Early", "Main/Late")
    add_index_page("Main/Early", books[0])
    crawl_site("--limit", 1)
    add_index_page("Main/Early", *books[:2])
    add_index_page("Main/Late", books[2])
    crawl_site()
    assert set(count_archived_pages(archive)) >= set(books)


@pytest.mark.parametrize("is_limited", [True, False])
@pytest.mark.parametrize("shift", ["deleted", "added"])
def test_shift_in_cdx_results_loses_no_work(
    wayback_server, crawl_wayback, archive, monkeypatch, shift, is_limited
):
    wayback_server.max_batch_size = 2
    books = [f"Literature/Book{number}" for number in range(6)]
    for book in books:
        wayback_server.add_capture(book, "20190101000000")
    if is_limited:
        crawl_wayback("--limit", 1)
    else:
        run_until_listing_page(monkeypatch, crawl_wayback, "resumeKey=")
    wayback_server.cdx_rows.clear()
    for book in (current_books := SHIFTS[shift](books)):
        wayback_server.add_capture(book, "20190101000000")
    assert crawl_wayback().exit_code == 0
    assert set(count_archived_pages(archive)) >= set(current_books)


def test_cdx_query_resumes_after_an_outage(wayback_server, crawl_wayback, archive):
    wayback_server.max_batch_size = 1
    for title in "ABCDE":
        wayback_server.add_capture(f"Literature/{title}", "20190101000000")
    wayback_server.override = lambda path: (
        make_response(status=500) if len(wayback_server.get_cdx_requests()) > 4 else None
    )
    assert crawl_wayback().exit_code == 1
    wayback_server.override = {}.get
    wayback_server.requests.clear()
    crawl_wayback()
    assert (len(wayback_server.get_cdx_requests()), len(count_archived_pages(archive))) == (2, 5)
