import re
import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from tests.crawler.mock_server import OUTAGE_HTML, ROBOTS_TEXT, WIKI_PATH, make_redirect, make_response
from tests.crawler.support import (
    count_archived_pages,
    iter_responses,
    run_crawl,
)
from tvtropes_books import __version__
from tvtropes_crawler.crawl import format_estimate
from tvtropes_crawler.settings import Settings
from tvtropes_crawler.sources import base

BOOK = "Literature/Book0"


def get_request_intervals(site, path=None):
    """Return the seconds from each request, or each request for `path`, to the next request."""
    return [
        after.received_at - before.received_at
        for before, after in pairwise(site.requests)
        if path in (None, before.path)
    ]


def test_user_agent_names_the_crawler_and_escapes_the_contact(site, crawl_site):
    site.add_books(1)
    crawl_site("--contact", "zoë@example.org)\r\nX-Extra: 1")
    expected = f"tvtropes-books/{__version__} (research crawler; zo%C3%AB@example.org%29%0D%0AX-Extra: 1)"
    assert {request.headers["User-Agent"] for request in site.requests} == {expected}


def test_terms_and_estimate_are_logged_and_robots_is_archived(site, crawl_site, archive):
    site.add_books(3)
    stderr = crawl_site("--delay", 0.05).stderr
    for expected_text in (
        "CC BY-NC-SA 3.0",
        "thestaff@tvtropes.org",
        "does NOT allow training or fine-tuning AI models (Content-Signal: ai-train=no)",
        "allows building a search index",
        "3 to fetch",
        "0.2 s",
    ):
        assert expected_text in stderr
    assert [
        response.payload for response in iter_responses(archive) if response.url.endswith("/robots.txt")
    ] == [ROBOTS_TEXT.encode()]


def test_python_api_logs_the_terms_as_warnings(site, archive, caplog, capsys):
    site.add_books(1)
    with caplog.at_level("WARNING", logger="tvtropes_crawler"):
        run_crawl(site, archive)
    assert "CC BY-NC-SA 3.0" in caplog.text
    assert "ai-train=no" in caplog.text
    assert capsys.readouterr().out == ""


def test_default_request_interval_is_six_seconds():
    assert Settings().request_interval == 6
    assert "41.7 hours" in format_estimate(0, 25_000, Settings().request_interval)


@pytest.mark.parametrize(
    ("options", "robots"),
    [
        (["--delay", 0.03], ""),
        ([], "User-agent: *\nCrawl-delay: 0.03"),
        ([], "User-agent: *\nRequest-rate: 100/3s"),
    ],
)
def test_requests_respect_the_interval(site, crawl_site, options, robots):
    site.add_books(4)
    site.routes["/robots.txt"] = make_response(robots)
    started_at = time.monotonic()
    crawl_site(*options)
    assert len(site.requests) == 6
    assert all(
        request.received_at - started_at >= 0.03 * index for index, request in enumerate(site.requests)
    )


def test_excessive_crawl_delay_aborts_the_crawl(site, crawl_site):
    site.routes["/robots.txt"] = make_response("User-agent: *\nCrawl-delay: 1e9")
    result = crawl_site()
    assert (result.exit_code, len(site.requests)) == (1, 1)
    assert "277777.8 hours" in result.stderr


def test_request_interval_applies_across_runs(site, crawl_site):
    site.add_books(1)
    crawl_site()
    crawl_site("--delay", 0.2)
    assert get_request_intervals(site)[-1] >= 0.19


@pytest.mark.parametrize("group", ["*", "tvtropes-books"])
def test_robots_rules_apply_from_any_matching_group_and_to_redirect_targets(site, archive, group):
    books = site.add_books(3)
    site.routes["/robots.txt"] = make_response(
        f"\ufeff{ROBOTS_TEXT}\nUser-agent: {group}\nDisallow: {WIKI_PATH}{BOOK}\n"
    )
    site.routes[WIKI_PATH + books[1]] = make_redirect(WIKI_PATH + BOOK)
    assert "robots.txt" in run_crawl(site, archive).unavailable[BOOK]
    assert BOOK not in site.count_page_requests()
    assert set(count_archived_pages(archive)) == {books[2]}


def test_robots_that_disallows_everything_aborts_the_crawl(site, crawl_site):
    site.add_books(2)
    site.routes["/robots.txt"] = make_response("User-agent: *\nDisallow: /")
    result = crawl_site()
    assert (result.exit_code, site.get_paths()) == (1, ["/robots.txt"])
    assert "disallowed by robots.txt" in result.stderr


def test_expired_robots_is_refetched_during_a_crawl(site, crawl_site, archive, monkeypatch):
    books = site.add_books(3)
    monkeypatch.setattr(base, "ROBOTS_MAX_AGE", 0)
    site.override = lambda path: (
        make_response("User-agent: *\nDisallow: /")
        if site.count_page_requests() and "robots" in path
        else None
    )
    crawl_site()
    assert list(count_archived_pages(archive)) == books[:1]


def test_missing_robots_allows_everything(site, crawl_site):
    site.add_books(1)
    del site.routes["/robots.txt"]
    assert crawl_site().exit_code == 0


@pytest.mark.parametrize(
    "responder", [make_response(status=503), make_response(OUTAGE_HTML), make_redirect("/robots.txt")]
)
def test_no_page_is_requested_if_robots_cannot_be_fetched(site, crawl_site, responder):
    site.add_books(1)
    site.routes["/robots.txt"] = responder
    result = crawl_site()
    assert (result.exit_code, set(site.get_paths())) == (1, {"/robots.txt"})
    assert f"Cannot fetch {site.url}/robots.txt" in result.stderr


def test_robots_redirect_is_followed_only_on_the_same_server(site, crawl_site, other_server):
    site.add_books(1)
    site.routes["/robots.txt"] = make_redirect("/rules.txt")
    site.routes["/rules.txt"] = make_response("", headers={"Content-Signal": "ai-input=no"})
    assert re.search("NOT allow.*ai-input=no", crawl_site().stderr)
    site.routes["/robots.txt"] = make_redirect(f"{other_server.url}/robots.txt")
    assert f"redirects to '{other_server.url}/robots.txt'" in crawl_site().stderr
    assert other_server.requests == []


@pytest.mark.parametrize(("status", "is_http_date"), [(429, False), (503, True)])
@pytest.mark.slow
def test_retry_after_delays_the_retry(site, crawl_site, status, is_http_date):
    site.add_books(1)

    def send_retry_after(handler):
        retry_after = formatdate(time.time() + 2, usegmt=True) if is_http_date else "1"
        make_response(status=status, headers={"Retry-After": retry_after})(handler)

    site.queued_responses[WIKI_PATH + BOOK] = [send_retry_after]
    assert crawl_site().exit_code == 0
    assert get_request_intervals(site, WIKI_PATH + BOOK)[0] >= 0.99


def test_excessive_retry_after_aborts_the_crawl(site, crawl_site):
    site.add_books(3)
    site.routes[WIKI_PATH + BOOK] = make_response(status=429, headers={"Retry-After": "10800"})
    result = crawl_site()
    assert (result.exit_code, site.count_page_requests()) == (1, {BOOK: 1})
    assert "3.0 hours" in result.stderr


def test_backoff_doubles_with_each_retry_and_is_longer_after_429(site, crawl_site):
    site.add_books(1)
    site.queued_responses[WIKI_PATH + BOOK] = [
        make_response(status=429, headers={"Retry-After": "soon"}),
        *[make_response(status=500)] * 2,
    ]
    assert crawl_site("--delay", 0.015).exit_code == 0
    assert all(
        interval >= minimum
        for interval, minimum in zip(
            get_request_intervals(site, WIKI_PATH + BOOK), [0.15, 0.06, 0.12], strict=True
        )
    )
