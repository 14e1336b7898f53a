"""After the site changes and is crawled again, `build` reflects its current state."""

import json
import re
from datetime import timedelta
from functools import partial

import pytest

from tests.crawler.mock_server import (
    CHALLENGE_HTML,
    MISSING_HTML,
    OUTAGE_HTML,
    WIKI_PATH,
    make_redirect,
    make_response,
    render_document,
    render_page,
    render_tool_page,
)
from tests.crawler.support import (
    build_entries,
    count_archived_pages,
    is_valid_warc,
    iter_responses,
    run_crawl,
)
from tvtropes_books.wiki.pages import NOT_AN_ARTICLE

BOOK, OTHER_BOOK, NEW_BOOK = "Literature/Book0", "Literature/Book1", "Literature/New"
OLD_SUBPAGES = ["Book0/TropesAToM", "Book0/TropesNToZ"]
NEW_SUBPAGES = ["Book0/TropesAToF", "Book0/TropesGToP", "Book0/TropesQToZ"]


@pytest.fixture
def refresh_site(crawl_site):
    return partial(crawl_site, "--refresh-older-than", "0s")


@pytest.fixture
def build_page_names(archive, tmp_path):
    """Return a function that runs `build` on `archive` and returns the sorted page names of the entries."""

    def build_sorted_names(*options):
        entries = build_entries(archive, tmp_path / "data", *options)
        return sorted(entry.page.partition(WIKI_PATH)[2] for entry in entries)

    return build_sorted_names


def add_work_with_subpages(site, work, subpages):
    site.add_page(work, subpages=subpages)
    for subpage in subpages:
        site.add_page(subpage)


def test_refresh_fetches_only_expired_pages_and_keeps_both_copies(
    site, crawl_site, refresh_site, archive, tmp_path
):
    site.add_books(2)
    crawl_site("--limit", 1)
    crawl_site("--limit", 1, "--refresh-older-than", "1h")
    assert site.count_page_requests() == {BOOK: 1}
    site.add_page(BOOK, spoiler="the butler")
    refresh_site()
    assert count_archived_pages(archive) == {BOOK: 2, OTHER_BOOK: 1}
    (entry,) = [entry for entry in build_entries(archive, tmp_path / "data") if entry.work == BOOK]
    assert "the butler" in entry.sentences[0].text


@pytest.mark.parametrize("is_still_listed", [True, False])
@pytest.mark.parametrize("status", [404, 200])
def test_deleted_work_is_excluded_with_its_subpages_until_restored(
    site, crawl_site, refresh_site, archive, build_page_names, status, is_still_listed
):
    books = site.add_books(2)
    add_work_with_subpages(site, BOOK, OLD_SUBPAGES)
    crawl_site()
    site.routes[WIKI_PATH + BOOK] = make_response(MISSING_HTML, status)
    site.set_listing(books if is_still_listed else [OTHER_BOOK])
    report = run_crawl(site, archive, refresh_older_than=timedelta(0))
    assert (list(report.deleted), report.failed) == ([BOOK], {})
    assert build_page_names() == [OTHER_BOOK]
    site.requests.clear()
    crawl_site()
    assert list(site.count_page_requests()) == [BOOK] * is_still_listed
    site.add_books(2)
    refresh_site()
    assert build_page_names() == books


@pytest.mark.parametrize("is_served_directly", [True, False])
@pytest.mark.parametrize(
    ("target", "expected"), [(NEW_BOOK, [NEW_BOOK]), (OTHER_BOOK, []), ("Film/Book0", [])]
)
def test_renamed_work_appears_once(
    site, crawl_site, refresh_site, archive, build_page_names, target, expected, is_served_directly
):
    site.add_books(2)
    crawl_site()
    site.add_page(target)
    site.routes[WIKI_PATH + BOOK] = (
        make_response(render_page(target))
        if is_served_directly
        else make_redirect(f"{WIKI_PATH}{target}?from=Literature.Book0")
    )
    site.set_listing([OTHER_BOOK, *expected])
    assert refresh_site().exit_code == 0
    assert build_page_names() == [OTHER_BOOK, *expected]
    assert is_valid_warc(archive)


def test_new_listing_detects_a_rename_without_a_refresh(site, crawl_site, build_page_names):
    site.set_listing(site.add_books(2), page_size=1)
    crawl_site("--limit", 1)
    site.add_page(NEW_BOOK)
    site.routes[WIKI_PATH + BOOK] = make_redirect(WIKI_PATH + NEW_BOOK)
    site.set_listing([OTHER_BOOK, NEW_BOOK], page_size=1)
    crawl_site()
    assert build_page_names() == [OTHER_BOOK, NEW_BOOK]


@pytest.mark.parametrize(
    "old_response",
    [make_response(MISSING_HTML, 404), make_redirect(WIKI_PATH + BOOK), None],
    ids=["deleted", "redirected", "unchanged"],
)
def test_new_subpages_replace_the_old_ones(site, crawl_site, refresh_site, build_page_names, old_response):
    site.add_books(1)
    add_work_with_subpages(site, BOOK, OLD_SUBPAGES)
    crawl_site()
    add_work_with_subpages(site, BOOK, NEW_SUBPAGES)
    site.override = {WIKI_PATH + name: old_response for name in OLD_SUBPAGES}.get
    assert refresh_site().exit_code == 0
    assert [site.count_page_requests()[name] for name in OLD_SUBPAGES] == [2, 2]
    assert build_page_names() == [*NEW_SUBPAGES, BOOK]


def test_resumed_refresh_requests_the_subpages_of_a_refreshed_work(site, crawl_site, refresh_site):
    site.add_books(1)
    add_work_with_subpages(site, BOOK, OLD_SUBPAGES)
    crawl_site()
    add_work_with_subpages(site, BOOK, [NEW_SUBPAGES[0], OLD_SUBPAGES[1]])
    site.queued_responses[WIKI_PATH + NEW_SUBPAGES[0]] = [make_response(CHALLENGE_HTML)]
    assert refresh_site().exit_code == 1
    site.requests.clear()
    crawl_site()
    assert set(site.count_page_requests()) == {NEW_SUBPAGES[0], *OLD_SUBPAGES}


def test_archived_character_sheets_are_refreshed(site, crawl_site, refresh_site, archive):
    site.set_listing([BOOK])
    site.add_page(BOOK, characters="Characters/Book0")
    site.add_page("Characters/Book0")
    crawl_site("--characters")
    refresh_site()
    assert count_archived_pages(archive) == {BOOK: 2, "Characters/Book0": 2}


def test_refresh_with_titles_or_limit_requests_no_other_works(site, crawl_site, refresh_site, tmp_path):
    site.add_books(3)
    crawl_site()
    site.requests.clear()
    (titles := tmp_path / "titles.txt").write_text(OTHER_BOOK)
    refresh_site("--titles", titles)
    refresh_site("--limit", 1)
    assert site.count_page_requests() == {BOOK: 1, OTHER_BOOK: 1}


INCONCLUSIVE_RESPONSES = {
    "bare 404": make_response("<html><body>Not Found</body></html>", 404),
    "outage": make_response(OUTAGE_HTML),
    "outage in the site's template": make_response(render_document("<p>The database is resting.</p>")),
    "missing page with 503": make_response(MISSING_HTML, 503),
    "missing page with 403": make_response(MISSING_HTML, 403),
    "challenge": make_response(CHALLENGE_HTML),
    "login": make_response(render_tool_page(BOOK, f"login_prompt.php?referrer={WIKI_PATH}{BOOK}")),
    "history": make_response(render_tool_page(BOOK, "article_history.php?article=Literature.Book0")),
    "history by a query": make_response(render_tool_page(BOOK, f"pmwiki.php/{BOOK}?action=diff")),
    "redirect to a login": make_redirect(f"/pmwiki/login_prompt.php?referrer={WIKI_PATH}{OTHER_BOOK}"),
    "redirect to a login form": make_redirect(f"{WIKI_PATH}{OTHER_BOOK}?action=login"),
    "redirect to the home page": make_redirect(WIKI_PATH + "Main/HomePage"),
    "notice page": make_response(render_page("Administrivia/Maintenance")),
}


@pytest.mark.parametrize("name", INCONCLUSIVE_RESPONSES)
def test_inconclusive_response_does_not_replace_an_archived_page(
    site, crawl_site, refresh_site, archive, build_page_names, name
):
    books = site.add_books(2)
    crawl_site()
    site.routes[WIKI_PATH + BOOK] = INCONCLUSIVE_RESPONSES[name]
    assert re.search(rf"^(Failed|Unavailable).*:\n  {BOOK}: ", refresh_site().stdout, re.MULTILINE)
    assert [response.status for response in iter_responses(archive) if response.url.endswith(BOOK)] == [200]
    assert build_page_names() == books


def test_site_crawl_updates_a_wayback_archive_and_as_of_restores_the_earlier_state(
    site, crawl_site, wayback_server, crawl_wayback, build_page_names
):
    old_names = [*OLD_SUBPAGES, BOOK, OTHER_BOOK, "Literature/Deleted"]
    for name in old_names:
        wayback_server.add_capture(
            name, "20190101000000", render_page(name, OLD_SUBPAGES if name == BOOK else ())
        )
    crawl_wayback()
    add_work_with_subpages(site, BOOK, NEW_SUBPAGES)
    site.add_page(NEW_BOOK)
    site.routes[WIKI_PATH + OTHER_BOOK] = make_redirect(WIKI_PATH + NEW_BOOK)
    site.set_listing([BOOK, NEW_BOOK])
    assert crawl_site().exit_code == 0
    assert build_page_names() == [*NEW_SUBPAGES, BOOK, NEW_BOOK]
    assert build_page_names("--as-of", "2019-12-31") == old_names


@pytest.mark.parametrize("status", [404, 200])
def test_captured_missing_page_is_a_deletion_from_its_date(
    wayback_server, crawl_wayback, build_page_names, status
):
    for name in (BOOK, OTHER_BOOK):
        wayback_server.add_capture(name, "20180101000000")
    wayback_server.add_capture(BOOK, "20200101000000", MISSING_HTML, status)
    crawl_wayback("--as-of", "2019")
    assert [crawl_wayback().exit_code, crawl_wayback().exit_code] == [0, 0]
    assert len(wayback_server.get_replay_requests()) == 3
    assert build_page_names() == [OTHER_BOOK]
    assert build_page_names("--as-of", "2019-12-31") == [BOOK, OTHER_BOOK]


@pytest.mark.parametrize(
    "uncaptured_response", [None, make_response("Not in the archive.", 404), make_response(MISSING_HTML, 404)]
)
def test_unusable_capture_is_not_a_deletion(
    wayback_server, crawl_wayback, build_page_names, uncaptured_response
):
    wayback_server.add_capture(BOOK, "20180101000000")
    newest_path = wayback_server.add_capture(BOOK, "20200101000000", "Not Found", 404)
    wayback_server.override = {newest_path: uncaptured_response}.get
    assert crawl_wayback().exit_code == 0
    assert build_page_names() == [BOOK]


def test_build_does_not_report_the_index_or_lock_file_as_skipped(
    site, crawl_site, build_page_names, tmp_path
):
    books = site.add_books(1)
    crawl_site()
    assert build_page_names() == books
    report = json.loads((tmp_path / "data" / "report.json").read_text())
    assert report["files_passed_over"] == {NOT_AN_ARTICLE: 2}  # the records of robots.txt and the listing
