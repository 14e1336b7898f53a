"""Benchmark the crawler against a mock site on loopback. Run it from the repository root:

    python -m benchmarks.crawl [speed] [pace] [resume] [--pages DIRECTORY] [--work DIRECTORY]

`speed` measures throughput without a delay, `pace` the overhead above --delay, and `resume` the time to
resume a large archive. Every time covers the complete command, including interpreter startup.
"""

import argparse
import gzip
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.crawler.mock_server import WIKI_PATH, MockSite, make_response, render_link, render_page
from tests.crawler.support import build_arguments, list_warc_files
from tvtropes_crawler.archive.store import Archive

# The baselines follow warcio's documentation. They validate no page and follow no link.
BASELINE_FETCH_SCRIPT = """
import sys
from warcio.capture_http import capture_http
import requests
with capture_http(sys.argv[1]), requests.Session() as session:
    for url in open(sys.argv[2]).read().split():
        session.get(url)
"""
BASELINE_RESUME_SCRIPT = """
import sys
from warcio.archiveiterator import ArchiveIterator
urls = set()
for path in sys.argv[1:]:
    urls.update(record.rec_headers["WARC-Target-URI"] for record in ArchiveIterator(open(path, "rb")))
"""


def measure_command(*command: object) -> float:
    """Run `command`, and return its wall-clock time in seconds."""
    started_at = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started_at


def measure_crawl(site: MockSite, archive: Path, *options: object) -> float:
    """Clear the request log of `site`, crawl it into `archive`, and return the time in seconds."""
    site.requests.clear()
    return measure_command(sys.executable, "-m", "tvtropes_books", *build_arguments(site, archive, *options))


def load_pages(directory: Path | None) -> dict[str, bytes]:
    """Return HTML by page name from `directory`, or 1,000 synthetic pages of realistic size if it is None."""
    if directory:
        paths = sorted(directory.glob("*__*.html"))
        return {path.stem.replace("__", "/"): path.read_bytes() for path in paths}
    rng = random.Random(0)
    links = (render_link(f"Main/Trope{index}") for index in range(1300))
    padding = "".join(f"<p>Line {rng.random()} of {link}.</p>" for link in links)
    names = (f"Literature/Book{index}" for index in range(1000))
    return {name: render_page(name).replace("<p>A book.</p>", padding).encode() for name in names}


def serve_pages(site: MockSite, pages: dict[str, bytes], use_gzip: bool) -> list[str]:
    """Serve `pages`, list those in the most frequent namespace, and return the options that crawl it."""
    headers = {"Content-Encoding": "gzip"} if use_gzip else {}
    for name, html in pages.items():
        site.routes[WIKI_PATH + name] = make_response(
            gzip.compress(html, 1) if use_gzip else html, 200, headers
        )
    ((namespace, _),) = Counter(name.partition("/")[0] for name in pages).most_common(1)
    site.set_listing([name for name in pages if name.startswith(f"{namespace}/")], namespace=namespace)
    return ["--namespace", namespace]


def measure_throughput(site: MockSite, work_directory: Path, page_directory: Path | None) -> None:
    """Print pages per second and requests per page without a delay, with and without gzip."""
    pages = load_pages(page_directory)
    for use_gzip in (True, False):
        options = serve_pages(site, pages, use_gzip)
        archive = work_directory / "speed"
        shutil.rmtree(archive, ignore_errors=True)
        seconds = measure_crawl(site, archive, *options)
        request_count, names = len(site.requests), list(site.count_page_requests())
        page_count = len(list(Archive(archive).iter_page_records()))
        print(f"No delay, {'gzip' if use_gzip else 'uncompressed'}: {page_count:,} pages in {seconds:.1f} s")
        print(f"  {page_count / seconds:.0f} pages per second")
        print(f"  {request_count:,} requests for {len(names):,} listed or linked pages:")
        print(f"  {request_count / len(names):.3f} per page")
        print(f"  {request_count / page_count:.3f} per archived page, excluding missing pages and duplicates")
        if use_gzip:
            url_path, warc_path = work_directory / "urls.txt", work_directory / "baseline.warc.gz"
            url_path.write_text("\n".join(site.url + WIKI_PATH + name for name in names))
            warc_path.unlink(missing_ok=True)
            seconds = measure_command(sys.executable, "-c", BASELINE_FETCH_SCRIPT, warc_path, url_path)
            print(f"  baseline (requests and warcio, same URLs): {page_count / seconds:.0f} pages per second")


def measure_delay_overhead(site: MockSite, work_directory: Path, page_directory: Path | None) -> None:
    """Print how much longer a crawl takes than its request count and --delay require."""
    options = serve_pages(site, dict(list(load_pages(page_directory).items())[:120]), use_gzip=True)
    for delay, limit in ((6, 10), (0.5, 120)):
        archive = work_directory / "pace"
        shutil.rmtree(archive, ignore_errors=True)
        seconds = measure_crawl(site, archive, *options, "--delay", delay, "--limit", limit)
        min_seconds = (len(site.requests) - 1) * delay
        print(f"Delay {delay} s, {len(site.requests)} requests: {seconds:.2f} s, minimum {min_seconds:.2f} s")
        print(f"  {seconds / min_seconds - 1:.1%} overhead")


def measure_resume(site: MockSite, work_directory: Path, page_directory: Path | None) -> None:
    """Print the time to resume an archive of 25,000 pages.

    `page_directory` is ignored: resuming loads only the index, whose size is independent of the page size.
    """
    page_count = 25_000
    site.add_books(page_count + 1)
    template_archive, archive = work_directory / "filled", work_directory / "resume"
    measure_crawl(site, template_archive, "--limit", page_count)
    for is_truncated in (False, True):
        shutil.rmtree(archive, ignore_errors=True)
        shutil.copytree(template_archive, archive)
        if is_truncated:
            with max(list_warc_files(archive), key=lambda path: path.stat().st_size).open("ab") as file:
                file.write(gzip.compress(b"WARC/1.0\r\n")[:-9])
        seconds = measure_crawl(site, archive)
        assert site.count_page_requests().total() == 1
        state = "a truncated record" if is_truncated else "a clean exit"
        print(f"Resume of {page_count:,} pages after {state}, one more page fetched: {seconds:.2f} s")
    seconds = measure_command(
        sys.executable, "-c", BASELINE_RESUME_SCRIPT, *list_warc_files(template_archive)
    )
    print(f"  baseline (scanning the WARC files with warcio): {seconds:.2f} s")


def main() -> None:
    benchmarks = {"speed": measure_throughput, "pace": measure_delay_overhead, "resume": measure_resume}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmarks", nargs="*", help="default: all")
    parser.add_argument("--pages", type=Path, help="saved Namespace__Title.html files; default: synthetic")
    parser.add_argument("--work", type=Path, help="keep the archives here, to reuse the 25,000-page one")
    options = parser.parse_args()
    if invalid_names := set(options.benchmarks) - set(benchmarks):
        parser.error(f"unknown benchmark: {', '.join(invalid_names)}")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in options.benchmarks or benchmarks:
            with MockSite() as site:
                benchmarks[name](site, options.work or Path(temporary_directory), options.pages)


if __name__ == "__main__":
    main()
