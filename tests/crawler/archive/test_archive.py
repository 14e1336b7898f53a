import gzip
import json
import random
import resource
import shutil
import signal
import threading
import time
from datetime import UTC, datetime

import pytest

from tests.crawler.mock_server import (
    MISSING_HTML,
    WIKI_PATH,
    make_raw_response,
    make_redirect,
    make_response,
    render_page,
)
from tests.crawler.support import (
    build_dataset,
    build_entries,
    clear_capture_dates,
    count_archived_pages,
    get_page_counts,
    is_valid_warc,
    iter_responses,
    list_warc_files,
    run_crawl,
    run_crawl_command,
    start_crawl_process,
)
from tvtropes_crawler.archive import fetch_records, store

BOOK = "Literature/Book0"


def test_response_bytes_headers_and_date_are_stored_verbatim(site, crawl_site, archive):
    site.add_books(1)
    compressed = gzip.compress(render_page(BOOK).encode())
    headers = b"HTTP/1.1 200 Fine\r\ncontent-encoding: gzip\r\nX-Odd: caf\xe9\r\nVia: a\r\nVia: b\r\n"
    sent = headers + b"Content-Length: %d\r\n\r\n" % len(compressed) + compressed
    site.routes[WIKI_PATH + BOOK] = make_raw_response(sent)
    crawl_site()
    assert sent in gzip.decompress(list_warc_files(archive)[0].read_bytes())
    (record,) = [
        response for response in iter_responses(archive) if response.url == site.url + WIKI_PATH + BOOK
    ]
    assert (
        abs((datetime.now(UTC) - datetime.fromisoformat(record.warc_headers["WARC-Date"])).total_seconds())
        < 60
    )
    assert is_valid_warc(archive)


def test_chunked_response_is_stored_as_valid_warc(site, crawl_site, archive, tmp_path):
    site.add_books(1)
    compressed = gzip.compress(render_page(BOOK).encode())
    chunks = [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in (compressed[:50], compressed[50:], b"")]
    headers = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    site.routes[WIKI_PATH + BOOK] = make_raw_response(headers, *chunks)
    crawl_site()
    assert is_valid_warc(archive)
    assert [entry.work for entry in build_entries(archive, tmp_path / "data")] == [BOOK]


def test_completed_crawl_requests_only_robots_even_with_a_corrupt_index(
    site, crawl_site, archive, monkeypatch
):
    monkeypatch.setattr(store, "MAX_FILE_BYTES", 3000)
    site.add_books(6)
    crawl_site()
    first_index, second_index, *_ = sorted((archive / "index").iterdir())
    for corrupt_index in (
        lambda: None,
        lambda: first_index.write_bytes(first_index.read_bytes()[:-3]),
        lambda: second_index.write_bytes(b"\0" * 9 + second_index.read_bytes()),
        lambda: shutil.rmtree(archive / "index"),
    ):
        corrupt_index()
        site.requests.clear()
        assert get_page_counts(run_crawl(site, archive)) == (0, 6)
        assert site.get_paths() == ["/robots.txt"]


def test_pages_in_a_deleted_warc_file_are_refetched(site, crawl_site, archive):
    books = site.add_books(2)
    crawl_site()
    list_warc_files(archive)[0].unlink()
    crawl_site()
    assert count_archived_pages(archive) == dict.fromkeys(books, 1)


def test_warc_file_truncated_at_any_offset_is_repaired(site, crawl_site, archive, tmp_path):
    books = site.add_books(3)
    crawl_site()
    size = list_warc_files(archive)[0].stat().st_size
    for length in [0, 1, size - 1, *random.Random(0).sample(range(size), 20)]:
        copy = shutil.copytree(archive, tmp_path / f"truncated-{length}", dirs_exist_ok=True)
        (path,) = list_warc_files(copy)
        path.write_bytes(path.read_bytes()[:length])
        assert run_crawl_command(site, copy).exit_code == 0
        assert count_archived_pages(copy) == dict.fromkeys(books, 1)
        assert is_valid_warc(copy)


def test_repair_keeps_corrupt_bytes_and_ignores_unrelated_files(site, crawl_site, archive):
    books = site.add_books(4)
    crawl_site()
    (path,) = list_warc_files(archive)
    original = path.read_bytes()
    path.write_bytes(
        corrupted := original[: len(original) // 2] + b"\0" * 99 + original[len(original) // 2 :]
    )
    (unrelated_path := archive / "tvtropes-mine.warc.gz").write_bytes(b"")
    assert crawl_site().exit_code == 0
    (tail_path,) = (archive / "torn").iterdir()
    assert path.read_bytes() + tail_path.read_bytes() == corrupted
    assert unrelated_path.exists()
    assert count_archived_pages(archive) == dict.fromkeys(books, 1)


def test_newer_archive_format_is_rejected_without_modification(site, crawl_site, archive, monkeypatch):
    site.add_books(1)
    with monkeypatch.context() as patch:
        patch.setattr(fetch_records, "FORMAT_VERSION", 2)
        crawl_site()
    before = [path.read_bytes() for path in list_warc_files(archive)]
    result = crawl_site()
    assert result.exit_code == 1
    assert "archive format 2" in result.stderr
    assert [path.read_bytes() for path in list_warc_files(archive)] == before


def test_fetch_record_fields_keep_their_stored_keys(tmp_path):
    row = {
        "format": 1,
        "subject": BOOK,
        "outcome": "read",
        "source": "wayback",
        "at": 1.5,
        "reason": "a reason",
        "target": "Literature/Target",
        "subpages": ["Book0/TropesAToM"],
        "characters": ["Characters/Book0"],
        "listed": "20200101000000",
        "served": "20190101000000",
        "content": {"pages": 2},
    }
    record = fetch_records.FetchRecord.from_json(json.dumps(row).encode(), tmp_path)
    assert record.created_at == 1.5
    assert (record.newest_timestamp, record.capture_timestamp) == ("20200101000000", "20190101000000")
    assert json.loads(record.to_json()) == row


@pytest.fixture
def stalled_crawl(site, archive):
    """Yield a crawl subprocess that is blocked on its third page, and the event that unblocks it."""
    books = site.add_books(4)
    arrived, release = threading.Event(), threading.Event()
    site.queued_responses[WIKI_PATH + books[2]] = [
        lambda handler: (arrived.set(), release.wait(60), make_response(render_page(books[2]))(handler))
    ]
    with start_crawl_process(
        site, archive, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            assert arrived.wait(60)
            yield process, release
        finally:
            process.kill()
            release.set()


@pytest.mark.slow
def test_active_archive_is_readable_but_locked_against_a_second_crawl(
    crawl_site, archive, stalled_crawl, tmp_path
):
    process, release = stalled_crawl
    result = crawl_site()
    assert result.exit_code == 1
    assert f"{archive}: locked" in result.stderr
    assert is_valid_warc(archive)
    assert len(build_entries(archive, tmp_path / "data")) == 2
    release.set()
    assert process.wait(60) == 0
    assert list(count_archived_pages(archive).values()) == [1] * 4


@pytest.mark.slow
def test_sigint_exits_with_130_and_the_crawl_resumes(site, archive, stalled_crawl):
    process, _ = stalled_crawl
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "2 fetched" in stdout
    assert "resume" in stderr.splitlines()[-1]
    assert get_page_counts(run_crawl(site, archive)) == (2, 2)


@pytest.mark.slow
def test_write_error_aborts_and_leaves_a_valid_archive(site, crawl_site, archive):
    books = site.add_books(12)
    process = start_crawl_process(
        site, archive, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
    )
    assert f"{archive}: cannot be written" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert is_valid_warc(archive)
    assert 0 < len(count_archived_pages(archive)) < 12
    crawl_site()
    assert count_archived_pages(archive) == dict.fromkeys(books, 1)


@pytest.mark.slow
def test_twenty_sigkills_add_few_requests_and_change_no_entry(site, crawl_site, archive, tmp_path):
    books = site.add_books(60)
    for book in books[::6]:
        subpages = [f"{book.partition('/')[2]}/Tropes{letters}" for letters in ("AToM", "NToZ")]
        site.add_page(book, subpages=subpages)
        for subpage in subpages:
            site.add_page(subpage)
    for number, book in enumerate(books[1::6]):
        site.routes[WIKI_PATH + book] = make_redirect(f"{WIKI_PATH}Literature/Renamed{number}")
        site.add_page(f"Literature/Renamed{number}")
    for book in books[2::12]:
        site.routes[WIKI_PATH + book] = make_response(MISSING_HTML, 404)
    site.set_listing(books, page_size=10)
    assert run_crawl_command(site, tmp_path / "uninterrupted").exit_code == 0
    baseline_request_count = len(site.requests)
    site.requests.clear()

    rng = random.Random(3)
    for iteration in range(20):
        _send_sigkill_at_random_time(site, archive, rng)
        if iteration % 2 and (files := list_warc_files(archive)):
            _append_truncated_record(files[-1], rng)
    assert crawl_site().exit_code == 0

    # Each SIGKILL repeats the request in flight. During the listing, it also adds one revalidation request.
    assert len(site.requests) <= baseline_request_count + 20 + 6
    assert is_valid_warc(archive)
    assert count_archived_pages(archive) == count_archived_pages(tmp_path / "uninterrupted")
    assert clear_capture_dates(build_dataset(archive, tmp_path / "a")) == clear_capture_dates(
        build_dataset(tmp_path / "uninterrupted", tmp_path / "b")
    )


def _send_sigkill_at_random_time(site, archive, rng):
    """Send SIGKILL up to 4 ms after a crawl's 2nd to 5th request, while it waits, parses or writes."""
    trigger_request_count, kill_delay = len(site.requests) + rng.randint(2, 5), rng.uniform(0, 0.004)
    arrived, killed = threading.Event(), threading.Event()

    def handle_request(path):
        if len(site.requests) == trigger_request_count:
            arrived.set()
        elif len(site.requests) > trigger_request_count:
            killed.wait(60)  # prevents the crawl from completing before the signal on a slow machine

    site.override = handle_request
    with start_crawl_process(site, archive) as process:
        assert arrived.wait(60)
        time.sleep(kill_delay)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    killed.set()
    site.override = {}.get


def _append_truncated_record(path, rng):
    """Append an incomplete record to `path`, simulating the rare SIGKILL during a write."""
    record = gzip.compress(
        b"WARC/1.0\r\nWARC-Type: response\r\nContent-Length: 999\r\n\r\n" + rng.randbytes(999)
    )
    with path.open("ab") as file:
        file.write(record[: rng.randrange(1, len(record))])
