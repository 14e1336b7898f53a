import gzip
import re
import time
from datetime import date

import pytest

from tests.crawler.mock_server import (
    CHALLENGE_HTML,
    OUTAGE_HTML,
    WIKI_PATH,
    make_raw_response,
    make_redirect,
    make_response,
    render_page,
    render_tool_page,
)
from tests.crawler.support import (
    build_entries,
    count_archived_pages,
    get_page_counts,
    is_valid_warc,
    iter_page_responses,
    run_crawl,
)
from tvtropes_crawler import settings
from tvtropes_crawler.sources import wayback

EMMA = "Literature/Emma"


def get_row_limits(wayback_server):
    return [int(re.search(r"limit=(\d+)", query.path)[1]) for query in wayback_server.get_cdx_requests()]


def get_capture_dates(archive):
    return [
        (name, response.warc_headers["WARC-Date"][:10]) for name, response in iter_page_responses(archive)
    ]


def test_default_intervals_stay_under_the_wayback_rate_limits():
    assert 60 / wayback.QUERY_INTERVAL < 24
    assert 60 / settings.Settings(source="wayback", delay=0).request_interval < 480
    assert wayback.RATE_LIMIT_BACKOFF == 60


@pytest.mark.parametrize("batch_size", [2, 100])
def test_as_of_selects_the_newest_captures_of_works_and_subpages(
    wayback_server, crawl_wayback, archive, tmp_path, batch_size
):
    wayback_server.max_batch_size = batch_size
    subpages = ["Saga/TropesAToM", "Saga/TropesNToZ"]
    for timestamp in ("20170101000000", "20190630235959", "20190630235959", "20190701000000"):
        wayback_server.add_capture(EMMA, timestamp, encoding="br")
        for subpage in subpages:
            wayback_server.add_capture(subpage, timestamp)
    wayback_server.add_capture("Literature/Saga", "20160101000000")
    wayback_server.add_capture(
        "Literature/Saga",
        "20180101000000",
        render_page("Literature/Saga", subpages),
        suffix="?from=Main.Saga",
    )
    wayback_server.add_capture("Literature/Saga", "20190101000000", suffix="?action=source")
    wayback_server.add_capture("Literature/Saga", "20190201000000", status=503)
    wayback_server.add_capture("Literature/Later", "20200101000000")
    wayback_server.add_capture("Film/Emma", "20180101000000")
    result = crawl_wayback("--as-of", "2019-06-30")
    assert result.exit_code == 0
    assert "ai-train=no" in result.stderr
    assert len(wayback_server.get_replay_requests()) == 4
    assert is_valid_warc(archive)
    entries = build_entries(archive, tmp_path / "data")
    assert sorted((entry.work, entry.captured[:10]) for entry in entries) == [
        (EMMA, "2019-06-30"),
        ("Literature/Saga", "2018-01-01"),
        ("Literature/Saga", "2019-06-30"),
        ("Literature/Saga", "2019-06-30"),
    ]
    wayback_server.requests.clear()
    assert get_page_counts(run_crawl(wayback_server, archive, as_of=date(2019, 6, 30))) == (0, 4)
    assert wayback_server.get_paths() == ["/robots.txt"]


def test_one_query_covers_all_subpages_of_a_work(wayback_server, archive):
    subpages = [f"Emma/Tropes{letter}" for letter in "ABC"]
    wayback_server.add_capture(
        EMMA, "20190101000000", render_page(EMMA, [*subpages, "Emma/TropesD"], "Characters/Emma")
    )
    for name in [*subpages, "Characters/Emma"]:
        wayback_server.add_capture(name, "20190101000000")
    report = run_crawl(wayback_server, archive, characters=True)
    assert (len(wayback_server.get_cdx_requests()), len(wayback_server.get_replay_requests())) == (3, 5)
    assert list(report.unavailable) == ["Emma/TropesD"]


@pytest.mark.parametrize(
    "body",
    [CHALLENGE_HTML, OUTAGE_HTML, render_tool_page(EMMA, "login_prompt.php"), render_page(EMMA)[:-50], None],
)
def test_unusable_capture_falls_back_to_an_older_one(wayback_server, crawl_wayback, archive, body):
    wayback_server.add_capture(EMMA, "20180101000000")
    newest_path = wayback_server.add_capture(EMMA, "20190101000000", body)
    if body is None:
        del wayback_server.routes[newest_path]
    assert [crawl_wayback().exit_code, crawl_wayback().exit_code] == [0, 0]
    assert get_capture_dates(archive) == [(EMMA, "2018-01-01")]
    assert len(wayback_server.get_replay_requests()) == 2


@pytest.mark.parametrize("is_redirected", [True, False])
@pytest.mark.parametrize(
    ("served_timestamp", "expected"), [("20180505000000", "2018-05-05"), ("20210101000000", "2017-01-01")]
)
def test_substituted_capture_is_dated_as_served_and_respects_as_of(
    wayback_server, crawl_wayback, archive, is_redirected, served_timestamp, expected
):
    served_path = wayback_server.add_capture(EMMA, served_timestamp)
    wayback_server.cdx_rows.clear()
    wayback_server.add_capture(EMMA, "20170101000000")
    wayback_server.routes[wayback_server.add_capture(EMMA, "20190101000000")] = (
        make_redirect(served_path) if is_redirected else wayback_server.routes[served_path]
    )
    crawl_wayback("--as-of", "2019")
    crawl_wayback("--as-of", "2019")
    assert get_capture_dates(archive) == [(EMMA, expected)]


def test_renamed_work_is_archived_once_under_its_new_name(
    wayback_server, crawl_wayback, archive, other_server
):
    for old, new in {"Literature/Old": EMMA, "Literature/Play": "Theatre/Play"}.items():
        wayback_server.add_capture(old, "20150101000000")
        location = f"{other_server.url}/web/20180101000000id_/{other_server.url}{WIKI_PATH}{new}?from=X.Y"
        wayback_server.add_capture(old, "20180101000000", "", 302, {"Location": location})
        wayback_server.add_capture(new, "20190101000000")
    assert crawl_wayback().exit_code == 0
    assert get_capture_dates(archive) == [(EMMA, "2019-01-01")]
    assert other_server.requests == []


@pytest.mark.parametrize(
    "error_response",
    [make_response(OUTAGE_HTML), make_response(), make_response(status=503), make_response(status=429)],
)
def test_transient_errors_are_retried_for_queries_and_captures(
    wayback_server, crawl_wayback, archive, error_response
):
    wayback_server.max_batch_size = 1
    wayback_server.add_capture(EMMA, "20180101000000")
    wayback_server.add_capture(EMMA, "20190101000000")
    wayback_server.override = lambda path: (
        error_response if wayback_server.get_paths().count(path) == 1 and "robots" not in path else None
    )
    assert crawl_wayback().exit_code == 0
    assert get_capture_dates(archive) == [(EMMA, "2019-01-01")]


def test_failing_capture_falls_back_to_an_older_one_on_the_second_run(wayback_server, crawl_wayback, archive):
    wayback_server.add_capture(EMMA, "20180101000000")
    wayback_server.routes[wayback_server.add_capture(EMMA, "20190101000000")] = make_response(status=503)
    assert [crawl_wayback().exit_code, crawl_wayback().exit_code] == [3, 0]
    assert get_capture_dates(archive) == [(EMMA, "2018-01-01")]


@pytest.mark.slow
def test_queries_captures_and_429_have_separate_intervals(wayback_server, crawl_wayback, monkeypatch):
    monkeypatch.setattr(wayback, "QUERY_INTERVAL", 0.2)
    monkeypatch.setattr(wayback, "RATE_LIMIT_BACKOFF", 0.3)
    monkeypatch.setattr(settings, "MIN_WAYBACK_DELAY", 0.05)
    wayback_server.max_batch_size = 1
    wayback_server.queued_responses[wayback_server.add_capture(EMMA, "20190101000000")] = [
        make_response(status=429)
    ]
    wayback_server.add_capture("Literature/Kim", "20190101000000")
    started_at = time.monotonic()
    crawl_wayback()
    min_offsets = [0, 0.2, 0.4, 0.45, 0.75, 0.8]
    assert all(
        request.received_at - started_at >= minimum
        for request, minimum in zip(wayback_server.requests, min_offsets, strict=True)
    )


def test_repeated_429_aborts_the_crawl(wayback_server, crawl_wayback):
    for number in range(6):
        wayback_server.add_capture(f"Literature/Book{number}", "20190101000000")
    wayback_server.override = lambda path: make_response(status=429) if path.startswith("/web") else None
    result = crawl_wayback()
    assert (result.exit_code, len(wayback_server.get_replay_requests())) == (1, 3)
    assert "info@archive.org" in result.stderr


def test_limit_stops_the_query_early_and_selects_the_newest_capture(wayback_server, crawl_wayback, archive):
    wayback_server.max_batch_size = 2
    for title in "ABCD":
        for year in (2017, 2018, 2019):
            wayback_server.add_capture(f"Literature/{title}", f"{year}0101000000")
    crawl_wayback("--limit", 1)
    assert get_capture_dates(archive) == [("Literature/A", "2019-01-01")]
    assert len(wayback_server.get_cdx_requests()) == 2


def test_titles_use_exact_queries(wayback_server, archive, tmp_path):
    wayback_server.add_capture(EMMA, "20190101000000")
    wayback_server.add_capture("Literature/EmmaBrown", "20190101000000")
    (tmp_path / "titles.txt").write_text("emma\nKim\n")
    report = run_crawl(wayback_server, archive, titles=tmp_path / "titles.txt")
    assert list(report.unavailable) == ["Literature/Kim"]
    assert all("matchType=exact" in request.path for request in wayback_server.get_cdx_requests())
    assert get_capture_dates(archive) == [(EMMA, "2019-01-01")]


def test_wayback_crawl_completes_a_partial_site_crawl(
    site, crawl_site, wayback_server, crawl_wayback, archive
):
    books = site.add_books(2)
    for book in books:
        wayback_server.add_capture(book, "20190101000000")
    crawl_site("--limit", 1)
    assert get_page_counts(run_crawl(wayback_server, archive)) == (1, 1)
    assert "pages from after 2019-12-31" in crawl_wayback("--as-of", "2019").stderr
    assert count_archived_pages(archive) == {books[0]: 2, books[1]: 1}
    crawl_site()  # a capture does not count as a cached copy of the live page
    assert site.count_page_requests() == dict.fromkeys(books, 1)


def test_no_captures_aborts_with_the_namespace_and_date(crawl_wayback):
    result = crawl_wayback("--as-of", "2001")
    assert result.exit_code == 1
    assert "Literature up to 2001-12-31" in result.stderr


def test_zstd_capture_is_decompressed(wayback_server, crawl_wayback, archive, tmp_path):
    wayback_server.add_capture(EMMA, "20250101000000", encoding="zstd")
    assert crawl_wayback().exit_code == 0
    assert [entry.work for entry in build_entries(archive, tmp_path / "data")] == [EMMA]


def test_empty_content_encoding_does_not_mask_the_real_one(wayback_server, crawl_wayback, archive, tmp_path):
    headers = b"HTTP/1.1 200 OK\r\ncontent-encoding: \r\nContent-Encoding: gzip\r\n\r\n"
    wayback_server.routes[wayback_server.add_capture(EMMA, "20190101000000")] = make_raw_response(
        headers, gzip.compress(render_page(EMMA).encode())
    )
    crawl_wayback()
    assert [entry.work for entry in build_entries(archive, tmp_path / "data")] == [EMMA]


@pytest.mark.parametrize(
    "timeout_response",
    [make_response(status=504), make_raw_response(b"", interval=0.4)],
    ids=["gateway", "no response"],
)
def test_timed_out_query_is_retried_with_a_lower_row_limit(
    wayback_server, crawl_wayback, archive, timeout_response
):
    wayback_server.add_capture(EMMA, "20190101000000")
    wayback_server.override = lambda path: timeout_response if "limit=25000" in path else None
    assert crawl_wayback("--timeout", 0.2).exit_code == 0
    assert get_row_limits(wayback_server)[:2] == [25_000, 5000]
    assert get_capture_dates(archive) == [(EMMA, "2019-01-01")]
    wayback_server.requests.clear()
    crawl_wayback()
    assert wayback_server.get_paths() == ["/robots.txt"]


def test_row_limit_shrinks_to_the_minimum_and_grows_again(wayback_server, crawl_wayback):
    wayback_server.max_batch_size = 1
    for title in "ABC":
        wayback_server.add_capture(f"Literature/{title}", "20190101000000")
    wayback_server.override = lambda path: (
        make_response(status=504) if 1 < len(wayback_server.requests) < 7 else None
    )
    assert crawl_wayback().exit_code == 0
    assert get_row_limits(wayback_server) == [25_000, 5000, 1000, 200, 40, 40, 50, 62]


def test_persistent_query_timeouts_abort_the_crawl(wayback_server, crawl_wayback):
    wayback_server.override = lambda path: make_response(status=504) if "cdx" in path else None
    result = crawl_wayback()
    assert result.exit_code == 1
    assert "HTTP 504" in result.stderr.splitlines()[-1]
    assert len(wayback_server.get_cdx_requests()) == 8


def test_duplicate_capture_counts_as_the_newest(wayback_server, crawl_wayback, archive):
    wayback_server.add_capture(EMMA, "20180101000000")
    wayback_server.add_capture(EMMA, "20190101000000")
    wayback_server.cdx_rows[-1] = (*wayback_server.cdx_rows[-1][:3], "-")
    crawl_wayback()
    assert get_capture_dates(archive) == [(EMMA, "2019-01-01")]
