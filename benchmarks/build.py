"""Compare the time and peak memory of `build` with a peer: stock lxml and spaCy on the same pages.

    python -m benchmarks.build DIRECTORY [--archive FILE] [--copies N] [--repeat N] [--peer COMMAND]

DIRECTORY contains saved pages, with or without an extension. `build` reads it as it is, and the peer reads
.html copies of its pages. With --copies above 1, both read the copies. Times include interpreter start-up.
`times_peer` is the peer's time divided by the build's, and `share_of_peer` is its inverse.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tvtropes_books.build.readers.discovery import FileType, find_source_files
from tvtropes_books.io.compression import open_bytes

# lxml and spaCy's stock sentencizer, used as in their manuals. It extracts no spans and writes nothing.
STOCK_PROGRAM = """
import pathlib, sys, lxml.html, spacy
nlp = spacy.blank("en")
nlp.add_pipe("sentencizer")
trees = (lxml.html.fromstring(file.read_bytes()) for file in pathlib.Path(sys.argv[1]).glob("*.html"))
items = (li for tree in trees for li in tree.xpath("//*[@id='main-article']//li[not(ancestor::li)]"))
for doc in nlp.pipe(li.text_content() for li in items):
    [sentence.text for sentence in doc.sents]
"""
COMMAND = [sys.executable, "-m", "tvtropes_books"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: int  # the peak resident memory of the process and its children together


def measure_command(command: list[str]) -> Cost:
    """Run `command` and return its cost. Exit if it fails."""
    start, before = time.perf_counter(), os.times()
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children()]))
            process.wait(0.2)
    seconds, after = time.perf_counter() - start, os.times()
    if process.returncode:
        sys.exit(f"The command failed: {shlex.join(command)}")
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(round(seconds, 2), round(cpu_seconds, 2), peak // 10**6)


def report_results(results: dict[str, object], path: Path | None) -> None:
    """Print `results` as JSON with the core count, and write them to `path` if it is set."""
    print(text := json.dumps({"cores": os.cpu_count(), **results}, indent=2))
    if path:
        path.write_text(text + "\n")


def write_copies(source: Path, copy_count: int, directory: Path) -> None:
    """Write each page under `source` to `directory` as `copy_count` .html files.

    Every copy after the first gets a distinct page name and entry text, or `build` would merge the copies.
    """
    directory.mkdir()
    for file in find_source_files([source], Counter(), excluded_directory=directory):
        if file.file_type is not FileType.PAGE:
            continue
        with open_bytes(file.path) as stream:
            html = stream.read()
        stem = "__".join(Path(file.label).parts[1:]).removesuffix(".html")
        (directory / f"{stem}.html").write_bytes(html)
        for index in range(1, copy_count):
            copy = re.sub(rb'<link rel="canonical" href="[^"]*', rb"\g<0>Copy%d" % index, html, count=1)
            (directory / f"{stem}Copy{index}.html").write_bytes(copy.replace(b"</a>: ", b"</a>: %d " % index))


def compare_commands(sources: dict[str, Path], peer: list[str], out: Path, repeat: int) -> dict[str, object]:
    """Return the median costs of `repeat` interleaved runs of `peer` and of a build from each source."""
    commands = {"peer": peer}
    for name, source in sources.items():
        commands[name] = [*COMMAND, "build", str(source), "--out", str(out / name)]
    rounds = [{name: measure_command(command) for name, command in commands.items()} for _ in range(repeat)]
    medians = {
        name: Cost(*map(statistics.median, zip(*(costs[name] for costs in rounds), strict=True)))
        for name in commands
    }
    report = json.loads((out / "build" / "report.json").read_text())
    results = {
        "pages": report["pages"]["read"],
        "entries": report["items"]["kept"],
        **{name: cost._asdict() for name, cost in medians.items()},
        "share_of_peer": round(medians["build"].seconds / medians["peer"].seconds, 3),
        "times_peer": round(medians["peer"].seconds / medians["build"].seconds, 2),
    }
    if archive_cost := medians.get("build_from_archive"):
        results["times_peer_from_archive"] = round(medians["peer"].seconds / archive_cost.seconds, 2)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--archive", type=Path, help="an archive of the same pages, to time a build from too")
    parser.add_argument("--copies", type=int, default=1, help="the number of copies of each page")
    parser.add_argument("--repeat", type=int, default=3, help="the number of runs of each command")
    parser.add_argument(
        "--peer", type=shlex.split, help="another peer; its last argument will be a directory"
    )
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    options = parser.parse_args()
    if not options.directory.is_dir():
        parser.error(f"{options.directory} is not a directory")
    if options.archive and options.copies > 1:
        parser.error("--archive cannot be combined with --copies")
    with tempfile.TemporaryDirectory() as scratch_directory:
        copies_directory = Path(scratch_directory, "pages")
        write_copies(options.directory, options.copies, copies_directory)
        sources = {"build": copies_directory if options.copies > 1 else options.directory}
        if options.archive:
            sources["build_from_archive"] = options.archive
        peer = [*(options.peer or [sys.executable, "-c", STOCK_PROGRAM]), str(copies_directory)]
        report_results(compare_commands(sources, peer, Path(scratch_directory), options.repeat), options.json)


if __name__ == "__main__":
    main()
