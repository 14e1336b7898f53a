"""Time `build` on generated dumps, and extrapolate its time and memory to a full dump.

    python -m benchmarks.dumps DIRECTORY SCRATCH [--form 2023|2025] [--rows N] [--json FILE]
    python -m benchmarks.dumps DIRECTORY SCRATCH --same

DIRECTORY contains pages named Namespace__Title.html. The rows are renamed copies of them. The dumps are
kept in SCRATCH for the next run. `--same` writes the unmodified pages in both formats, and compares the
datasets with the directory's.
"""

import argparse
import random
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

import orjson

from benchmarks.build import COMMAND, Cost, measure_command, report_results
from tvtropes_books import load
from tvtropes_books.io.text import decode_text
from tvtropes_books.wiki import names

FULL_ROW_COUNTS = {"2023": 651_522, "2025": 708_000}
MEMORY_ROW_COUNT = 700_000
SHARD_ROW_COUNT = 20_000
SELECTIONS = {"books": ["--namespace", "Literature"], "every medium": []}
# Rows per thousand: an estimate of the wiki's composition, not measured on a real dump.
WORK_WEIGHTS = {
    "Literature": 35,
    "Film": 35,
    "VideoGame": 35,
    "Fanfic": 30,
    "Series": 25,
    "Music": 15,
    "Manga": 15,
}
WORK_WEIGHTS |= {"WesternAnimation": 15, "ComicBook": 10, "Webcomic": 10, "Anime": 5}
TAB_WEIGHTS = {
    "YMMV": 130,
    "Trivia": 100,
    "Recap": 100,
    "Characters": 80,
    "Funny": 35,
    "Awesome": 30,
    "WMG": 25,
}
TAB_WEIGHTS |= {"Laconic": 40, "Quotes": 25, "Creator": 25, "ShoutOut": 10}
OTHER_WEIGHTS = {
    "trope": 60,
    "trope's redirect": 40,
    "trope's examples": 45,
    "work's redirect": 15,
    "subpage": 10,
}


class Row(NamedTuple):
    requested_name: str
    name: str  # the page that was served
    work: str  # the work that its tabs lead to
    template_index: int  # the saved page that supplies its text


def plan_rows(row_count: int, template_count: int) -> list[Row]:
    """Return `row_count` rows with the estimated distribution of page types, sorted by name."""
    generator, weights = random.Random(0), WORK_WEIGHTS | TAB_WEIGHTS | OTHER_WEIGHTS
    row_types = generator.choices(list(weights), list(weights.values()), k=row_count)
    works = [
        f"{row_type}/Work{number:07}" for number, row_type in enumerate(row_types) if row_type in WORK_WEIGHTS
    ]
    template_indices = {work: generator.randrange(template_count) for work in works}
    planned = [Row(work, work, work, template_indices[work]) for work in works]
    unused = {row_type: iter(generator.sample(works, len(works))) for row_type in weights}
    for number, row_type in enumerate(row_types):
        if row_type not in WORK_WEIGHTS:
            work = next(unused[row_type])
            title, trope = names.get_title(work), f"Main/Trope{number}"
            requested_name, name = {
                "trope": (trope, None),
                "trope's redirect": (f"Main/Old{number}", trope),
                "trope's examples": (f"Trope{number // 100}/Examples{number}", None),
                "work's redirect": (f"{work}Old", work),
                "subpage": (f"{title}/TropesAToZ", None),
            }.get(row_type, (f"{row_type}/{title}", None))
            planned.append(Row(requested_name, name or requested_name, work, template_indices[work]))
    return sorted(planned)


def render_pages(files: list[Path], rows: Iterable[Row], year: str) -> Iterator[tuple[str, str]]:
    """Yield the requested name and HTML of each row. Its entries are numbered, or works would be merged."""
    templates = []
    for file in files:
        html = convert_page(file, year).replace(get_page_name(file), "<WORK>")
        html = re.sub(rf"/{names.get_title(get_page_name(file))}\b", "/<TAB>", html)
        html = re.sub(r'(rel="canonical" href="[^"]*pmwiki.php/)[^"]*', r"\1<NAMESPACE>/<TITLE>", html)
        html = re.sub(r'(id="groupname-hidden" value=")[^"]*', r"\1<NAMESPACE>", html)
        html = re.sub(r'(id="title-hidden" value=")[^"]*', r"\1<TITLE>", html)
        html = html.replace("</a>: ", "</a>: <NUMBER> ")
        templates.append(re.split("<(WORK|TAB|NAMESPACE|TITLE|NUMBER)>", html))
    for row in rows:
        namespace, title = row.name.split("/")
        values = {"WORK": row.work, "TAB": names.get_title(row.work), "NAMESPACE": namespace, "TITLE": title}
        values["NUMBER"] = row.work.rpartition("Work")[2]
        segments = templates[row.template_index].copy()
        segments[1::2] = map(values.get, segments[1::2])
        yield row.requested_name, "".join(segments)


def get_page_name(file: Path) -> str:
    return file.stem.replace("__", "/")


def convert_page(file: Path, year: str) -> str:
    """Return `file` as the dump of `year` has it: with C1 punctuation in 2023, as a fragment in 2025."""
    html = decode_text(file.read_bytes())
    if year == "2023":
        return re.sub("[‘’“”–—…]", lambda match: match[0].encode("cp1252").decode("latin-1"), html)
    start = html.rfind("<", 0, max(html.find('id="main-content"'), 0))
    return html[start : html.rfind("<footer")] if start >= 0 else html


def write_dump(pages: Iterator[tuple[str, str]], year: str, path: Path) -> Path:
    """Write `pages`, which must be sorted by name, to `path` in the format of the dump of `year`."""
    partial_path = path.with_name(f"partial-{path.name}")
    if year == "2023":
        with zipfile.ZipFile(partial_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for namespace, group in groupby(pages, lambda page: names.get_namespace(page[0])):
                with archive.open(f"pages/ns_{namespace}_scraped.jsonl", "w", force_zip64=True) as member:
                    member.writelines(
                        orjson.dumps([names.build_page_url(n), html]) + b"\n" for n, html in group
                    )
    else:
        partial_path.mkdir(exist_ok=True)
        for number, first in enumerate(pages):
            with (partial_path / f"part{number:03}.jsonl").open("wb") as shard:
                for name, html in chain([first], islice(pages, SHARD_ROW_COUNT - 1)):
                    namespace, title = name.split("/")
                    shard.write(
                        orjson.dumps({"ns": namespace, "id": title, "article": html, "err": None}) + b"\n"
                    )
    return partial_path.rename(path)


def get_dump_path(scratch_directory: Path, stem: str, year: str) -> Path:
    return scratch_directory / f"{stem}-{year}{'.zip' if year == '2023' else ''}"


def ensure_dump(files: list[Path], scratch_directory: Path, row_count: int, year: str) -> Path:
    path = get_dump_path(scratch_directory, f"{files[0].parent.name}-{row_count}-numbered", year)
    return (
        path
        if path.exists()
        else write_dump(render_pages(files, plan_rows(row_count, len(files)), year), year, path)
    )


def measure_build(source: Path, scratch_directory: Path, options: list[str]) -> Cost:
    return measure_command(
        [*COMMAND, "build", str(source), "--out", str(scratch_directory / "data"), *options]
    )


def extrapolate_cost(
    dumps: dict[int, Path], scratch_directory: Path, year: str, options: list[str]
) -> dict[str, object]:
    """Extrapolate linearly from the costs of building two `dumps`, which are keyed by row count."""
    costs = {row_count: measure_build(dump, scratch_directory, options) for row_count, dump in dumps.items()}
    (small_count, small), (large_count, large) = costs.items()

    def extrapolate_field(row_count: int, field: str) -> float:
        low, high = getattr(small, field), getattr(large, field)
        return high + max(high - low, 0) * (row_count - large_count) / (large_count - small_count)

    report = orjson.loads((scratch_directory / "data" / "report.json").read_bytes())
    return {
        "measured": {str(row_count): cost._asdict() for row_count, cost in costs.items()},
        "pages": report["pages"],
        "entries": report["items"]["kept"],
        "whole_dump_minutes": round(extrapolate_field(FULL_ROW_COUNTS[year], "seconds") / 60, 1),
        f"megabytes_at_{MEMORY_ROW_COUNT}_rows": round(extrapolate_field(MEMORY_ROW_COUNT, "megabytes")),
    }


def compare_formats(files: list[Path], scratch_directory: Path, options: list[str]) -> dict[str, object]:
    """Check that dumps of `files` in both formats give the same entries as their directory."""

    def build_entries(source: Path) -> list[object]:
        measure_build(source, scratch_directory, options)
        splits = ("train", "validation", "test", "unlabelled")
        return [
            (split, entry)
            for split in splits
            for entry in load(scratch_directory / "data" / f"{split}.jsonl")
        ]

    expected = build_entries(files[0].parent)
    result: dict[str, object] = {"entries": len(expected)}
    for year in FULL_ROW_COUNTS:
        if not (path := get_dump_path(scratch_directory, files[0].parent.name, year)).exists():
            write_dump(((get_page_name(file), convert_page(file, year)) for file in files), year, path)
        result[f"same_from_{year}"] = build_entries(path) == expected
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("scratch_directory", type=Path)
    parser.add_argument("--form", choices=FULL_ROW_COUNTS, default="2023")
    parser.add_argument(
        "--rows", type=int, default=100_000, help="a dump of one fifth this size is built too"
    )
    parser.add_argument("--only", choices=SELECTIONS)
    parser.add_argument("--same", action="store_true")
    parser.add_argument("--generate", action="store_true", help="only write the dumps")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    scratch_directory, year = options.scratch_directory, options.form
    if not (files := sorted(options.directory.glob("*__*.html"))):
        sys.exit(f"{options.directory} has no page named Namespace__Title.html.")
    scratch_directory.mkdir(parents=True, exist_ok=True)
    selections = {name: flags for name, flags in SELECTIONS.items() if options.only in (None, name)}
    if options.same:
        report_results(
            {name: compare_formats(files, scratch_directory, flags) for name, flags in selections.items()},
            options.json,
        )
        return
    dumps = {
        rows: ensure_dump(files, scratch_directory, rows, year) for rows in (options.rows // 5, options.rows)
    }
    if not options.generate:
        results = {
            name: extrapolate_cost(dumps, scratch_directory, year, flags)
            for name, flags in selections.items()
        }
        report_results({"form": year, **results}, options.json)


if __name__ == "__main__":
    main()
