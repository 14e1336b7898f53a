import gzip
import re
import threading

import pytest

from tests.crawler.mock_server import (
    CHALLENGE_HTML,
    COMPRESSORS,
    MISSING_HTML,
    OUTAGE_HTML,
    WIKI_PATH,
    MockServer,
    make_raw_response,
    make_redirect,
    make_response,
    render_page,
    reset_connection,
)
from tests.crawler.support import (
    build_entries,
    count_archived_pages,
    get_page_counts,
    iter_responses,
    run_crawl,
    run_crawl_command,
)
from tvtropes_books.wiki.pages import MAX_PAGE_BYTES, PageError, parse_html
from tvtropes_crawler.http.fetcher import MAX_ATTEMPTS

BOOK = "Literature/Book1"
HTML = render_page(BOOK).encode()
OK_STATUS_LINE = b"HTTP/1.1 200 OK\r\n"


def get_parse_error(html):
    with pytest.raises(PageError) as error_info:
        parse_html(html)
    return str(error_info.value)


# Each value is a responder and the cause that the error message must name.
TRANSIENT_ERRORS = {
    "500": (make_response(status=500), "HTTP 500"),
    "503": (make_response(OUTAGE_HTML, 503), "HTTP 503"),
    "Cloudflare's 522": (
        make_response("<html><div id='cf-wrapper'>Connection timed out</div></html>", 522),
        "HTTP 522",
    ),
    "reset": (reset_connection, "the connection failed"),
    "no response": (make_raw_response(), "the connection failed"),
    "not HTTP": (make_raw_response(b"hello\r\n\r\n"), "the connection failed"),
    "shorter than Content-Length": (
        make_raw_response(OK_STATUS_LINE + b"Content-Length: 9000\r\n\r\n" + HTML),
        "truncated",
    ),
    "no final chunk": (
        make_raw_response(OK_STATUS_LINE + b"Transfer-Encoding: chunked\r\n\r\n5\r\n<html\r\n"),
        "truncated",
    ),
    "truncated without Content-Length": (
        make_raw_response(OK_STATUS_LINE + b"\r\n" + HTML[:-40]),
        get_parse_error(HTML[:-40]),
    ),
    "bad gzip": (make_response(b"<not gzip>", headers={"Content-Encoding": "gzip"}), "decompress"),
    "bad zstd": (make_response(b"<not zstd>", headers={"Content-Encoding": "zstd"}), "decompress"),
    "empty": (make_response(), "empty"),
    "outage page": (make_response(OUTAGE_HTML), "outage page"),
}
PERMANENT_ERRORS = {
    "403": (make_response(status=403), "HTTP 403"),
    "400": (make_response(status=400), "HTTP 400"),
    "redirect to itself": (make_redirect(WIKI_PATH + BOOK), "redirect loop"),
    "redirect to an invalid URL": (make_redirect("http://[\x1b"), repr("http://[\x1b")),
    "oversized Content-Length": (
        make_raw_response(OK_STATUS_LINE + b"Content-Length: 99999999999\r\n\r\n"),
        "10 MB",
    ),
    "oversized stream": (make_raw_response(OK_STATUS_LINE + b"\r\n", *[b" " * 1_000_000] * 20), "10 MB"),
    "oversized redirect": (
        make_raw_response(b"HTTP/1.1 302 \r\nLocation: /\r\n\r\n", *[b" " * 1_000_000] * 20),
        "10 MB",
    ),
    "oversized after decompression": (
        make_response(gzip.compress(b" " * (MAX_PAGE_BYTES + 1), 1), headers={"Content-Encoding": "gzip"}),
        "10 MB",
    ),
}


@pytest.mark.parametrize("name", TRANSIENT_ERRORS)
def test_transient_error_is_retried_and_not_archived(site, crawl_site, archive, name):
    books = site.add_books(2)
    error_response, reason = TRANSIENT_ERRORS[name]
    site.queued_responses[WIKI_PATH + BOOK] = [error_response, error_response]
    result = crawl_site()
    assert (result.exit_code, site.count_page_requests()[BOOK]) == (0, 3)
    assert reason in result.stderr
    assert [response.payload for response in iter_responses(archive) if response.url.endswith(BOOK)] == [HTML]
    assert set(count_archived_pages(archive)) == set(books)


@pytest.mark.parametrize("name", [*TRANSIENT_ERRORS, *PERMANENT_ERRORS])
def test_failed_page_is_reported_and_retried_by_the_next_run(site, crawl_site, archive, name):
    books = site.add_books(3)
    error_response, reason = (TRANSIENT_ERRORS | PERMANENT_ERRORS)[name]
    site.override = {WIKI_PATH + BOOK: error_response}.get
    result = crawl_site()
    assert (result.exit_code, site.count_page_requests()[BOOK]) == (
        3,
        MAX_ATTEMPTS if name in TRANSIENT_ERRORS else 1,
    )
    assert reason in next(line for line in result.stdout.splitlines() if line.startswith(f"  {BOOK}: "))
    assert "\x1b" not in result.output
    assert set(count_archived_pages(archive)) == set(books) - {BOOK}
    site.override = {}.get
    assert crawl_site().exit_code == 0
    assert count_archived_pages(archive) == dict.fromkeys(books, 1)


@pytest.mark.parametrize(
    "chunks",
    [[OK_STATUS_LINE + b"\r\n", *[b" "] * 500], [OK_STATUS_LINE + b"Slow: ", *[b"o"] * 500]],
    ids=["body", "headers"],
)
def test_slow_response_times_out(site, crawl_site, archive, chunks):
    site.add_books(2)
    site.queued_responses[WIKI_PATH + BOOK] = [make_raw_response(*chunks, interval=0.02)]
    assert "timed out after 0.2 s" in crawl_site("--timeout", 0.2).stderr
    assert count_archived_pages(archive)[BOOK] == 1


def test_timed_out_connection_is_closed_and_not_reused(site, crawl_site):
    books = site.add_books(3)
    retried, closed = threading.Event(), threading.Event()

    def send_late_response(handler):
        handler.wfile.write(OK_STATUS_LINE + b"Slow: ")
        while not retried.wait(0.02):
            handler.wfile.write(b"o")
        handler.wfile.write(b"\r\nContent-Length: 0\r\nSet-Cookie: late=1\r\n\r\n")
        if not handler.rfile.read(1):
            closed.set()

    def send_retry_response(handler):
        retried.set()
        closed.wait(0.15)
        site.routes[WIKI_PATH + BOOK](handler)

    site.queued_responses[WIKI_PATH + BOOK] = [send_late_response, send_retry_response]
    assert crawl_site("--timeout", 0.3).exit_code == 0
    assert closed.wait(10)
    assert site.count_page_requests()[books[2]] == 1
    assert not any("Cookie" in request.headers for request in site.requests)


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_compressed_response_is_parsed_and_stored_compressed(site, crawl_site, archive, tmp_path, encoding):
    site.set_listing([BOOK])
    site.routes[WIKI_PATH + BOOK] = make_response(
        compressed := COMPRESSORS[encoding](HTML), headers={"Content-Encoding": encoding}
    )
    assert crawl_site().exit_code == 0
    assert compressed in [response.payload for response in iter_responses(archive)]
    assert [entry.work for entry in build_entries(archive, tmp_path / "data")] == [BOOK]


@pytest.mark.parametrize("status", [404, 200])
def test_missing_page_is_unavailable_and_retried_by_the_next_run(site, crawl_site, archive, status):
    site.add_books(2)
    site.queued_responses[WIKI_PATH + BOOK] = [make_response(MISSING_HTML, status)]
    result = crawl_site()
    assert (result.exit_code, site.count_page_requests()[BOOK]) == (0, 1)
    assert re.search(rf"^Unavailable.*:\n  {BOOK}: ", result.stdout, re.MULTILINE)
    assert get_page_counts(run_crawl(site, archive)) == (1, 1)


def test_crawl_with_no_archived_page_exits_with_1(site, crawl_site):
    site.set_listing([BOOK])
    result = crawl_site()
    assert result.exit_code == 1
    assert "0 fetched, 0 already archived, 1 unavailable, 0 failed" in result.stdout


@pytest.mark.parametrize("listed_count", [1, 2])
def test_two_page_redirect_loop_fails_until_the_site_fixes_it(site, crawl_site, archive, listed_count):
    books = site.add_books(2)
    site.set_listing(books[:listed_count])
    site.override = {
        WIKI_PATH + books[0]: make_redirect(WIKI_PATH + books[1]),
        WIKI_PATH + books[1]: make_redirect(WIKI_PATH + books[0]),
    }.get
    assert run_crawl(site, archive).failed == dict.fromkeys(books, "redirect loop")
    assert site.count_page_requests() == dict.fromkeys(books, 1)
    site.override = {}.get
    assert crawl_site().exit_code == 0
    assert set(count_archived_pages(archive)) == set(books[:listed_count])


def test_endless_redirect_chain_fails(site, archive):
    site.set_listing(["Literature/A"])
    site.override = lambda path: make_redirect(path + "A") if WIKI_PATH in path else None
    assert run_crawl(site, archive).failed["Literature/A"] == "redirect loop"
    assert len(site.count_page_requests()) == 6


BLOCK_RESPONSES = {
    "403": make_response("Forbidden", 403),
    "429": make_response(status=429),
    "challenge header": make_response(status=403, headers={"cf-mitigated": "challenge"}),
    "challenge with 200": make_response(CHALLENGE_HTML),
    "challenge with 503": make_response(CHALLENGE_HTML, 503),
    "another vendor's page": make_response("<html><body>Please verify that you are a human.</body></html>"),
    "a notice with no end tag": make_response("<html><h1>Access denied</h1>"),
    "redirect to a verification page": make_redirect("/prove-you-are-human"),
}


@pytest.mark.parametrize("name", BLOCK_RESPONSES)
def test_block_aborts_the_crawl_within_three_requests(site, crawl_site, archive, name):
    books = site.add_books(12)
    site.override = lambda path: BLOCK_RESPONSES[name] if len(site.requests) > 4 else None
    result = crawl_site()
    assert result.exit_code == 1
    assert len(site.requests) <= 4 + 3
    assert len(list(iter_responses(archive))) == 4
    for advice in ("wait", "thestaff@tvtropes.org", "--source wayback"):
        assert advice in result.stderr.partition("Blocked")[2]
    site.override = {}.get
    assert crawl_site().exit_code == 0
    assert count_archived_pages(archive) == dict.fromkeys(books, 1)


@pytest.mark.parametrize("allowed_count", [0, 1])
@pytest.mark.parametrize("name", list(BLOCK_RESPONSES)[:-1])
def test_block_on_robots_or_the_listing_aborts_the_crawl(site, crawl_site, archive, name, allowed_count):
    site.add_books(3)
    site.override = lambda path: BLOCK_RESPONSES[name] if len(site.requests) > allowed_count else None
    result = crawl_site()
    assert result.exit_code == 1
    assert "Blocked" in result.stderr
    assert len(site.requests) <= allowed_count + 3
    assert len(list(iter_responses(archive))) == allowed_count


def test_denial_of_the_last_page_logs_block_advice(site, crawl_site):
    books = site.add_books(3)
    site.override = {WIKI_PATH + books[2]: BLOCK_RESPONSES["403"]}.get
    result = crawl_site()
    assert result.exit_code != 0
    assert "--source wayback" in result.stderr


def test_page_that_triggers_a_challenge_does_not_block_other_pages(site, crawl_site, archive):
    books = site.add_books(4)
    site.routes[WIKI_PATH + BOOK] = make_response(CHALLENGE_HTML)
    assert [crawl_site().exit_code, crawl_site().exit_code] == [1, 1]
    assert set(count_archived_pages(archive)) == set(books) - {BOOK}


def test_outage_aborts_the_crawl_but_repeated_failures_do_not(site, crawl_site, archive):
    books = site.add_books(12)
    site.override = {WIKI_PATH + name: make_response(status=502) for name in books[:6]}.get
    result = crawl_site()
    assert (result.exit_code, len(site.count_page_requests())) == (1, 5)
    assert "5 consecutive pages failed" in result.stderr
    assert crawl_site().exit_code == 3
    assert set(count_archived_pages(archive)) == set(books[6:])


def test_connection_reset_on_robots_aborts_with_its_url(archive):
    with MockServer() as server:
        server.override = lambda path: reset_connection
        result = run_crawl_command(server, archive)
    assert result.exit_code == 1
    assert f"{server.url}/robots.txt: the connection failed" in result.stderr
