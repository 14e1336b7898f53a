"""Helpers that run the crawler and `build`, and inspect their output."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

from click.testing import CliRunner
from warcio.archiveiterator import ArchiveIterator
from warcio.checker import Checker

import tvtropes_books
from tests.crawler.mock_server import WIKI_PATH, MockWayback
from tvtropes_books.cli import main
from tvtropes_crawler.crawl import Settings, crawl

SPLITS = ("train", "validation", "test", "unlabelled")


def build_arguments(server, archive, *options):
    return ["crawl", "--base-url", server.url, "--archive", str(archive), "--delay", "0", *map(str, options)]


def run_crawl_command(server, archive, *options):
    return CliRunner().invoke(main, build_arguments(server, archive, *options), catch_exceptions=False)


def start_crawl_process(server, archive, *options, **popen_options):
    command = [sys.executable, "-m", "tvtropes_books", *build_arguments(server, archive, *options)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **popen_options)


def run_crawl(server, archive, **settings):
    """Crawl `server` through the Python API, and return the `CrawlReport`."""
    source = "wayback" if isinstance(server, MockWayback) else "site"
    return crawl(Settings(base_url=server.url, archive=archive, source=source, delay=0, **settings))


def get_page_counts(report):
    return report.fetched, report.cached_count


def list_warc_files(archive):
    """Return the WARC files in `archive`, ordered by modification time."""
    return sorted(archive.glob("*.warc.gz"), key=lambda path: path.stat().st_mtime_ns)


def iter_responses(archive):
    """Yield the URL, WARC headers, status and raw payload of each response record in `archive`."""
    for path in list_warc_files(archive):
        with path.open("rb") as file:
            for record in ArchiveIterator(file):
                if record.rec_type == "response":
                    yield SimpleNamespace(
                        url=record.rec_headers["WARC-Target-URI"],
                        warc_headers=record.rec_headers,
                        status=int(record.http_headers.get_statuscode()),
                        payload=record.raw_stream.read(),
                    )


def iter_page_responses(archive):
    """Yield the page name and response record of each wiki page stored with status 200."""
    for response in iter_responses(archive):
        if response.status == 200 and WIKI_PATH in response.url:
            yield response.url.partition(WIKI_PATH)[2], response


def count_archived_pages(archive):
    """Return the number of copies of each wiki page in `archive`."""
    return Counter(name for name, _ in iter_page_responses(archive))


def is_valid_warc(archive):
    """Return whether every file in `archive` passes `warcio check`."""
    options = SimpleNamespace(inputs=list(map(str, list_warc_files(archive))), verbose=False)
    return Checker(options).process_all() == 0


def build_dataset(source, output_directory, *options):
    """Run `build` on `source`, and return the entries by split."""
    arguments = ["build", str(source), "--out", str(output_directory), "--workers", "1", *options]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return {
        path.stem: list(tvtropes_books.load(path))
        for path in sorted(output_directory.glob("*.jsonl"))
        if path.stem in SPLITS
    }


def build_entries(source, output_directory, *options):
    """Run `build` on `source`, and return the entries of all splits."""
    splits = build_dataset(source, output_directory, *options)
    return [entry for entries in splits.values() for entry in entries]


def clear_capture_dates(splits):
    return {split: [replace(entry, captured="") for entry in entries] for split, entries in splits.items()}
