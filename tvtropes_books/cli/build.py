"""The `tvtropes-books build` command."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from tvtropes_books import UserError
from tvtropes_books.dataset.splits import SPLITS

_DEFAULT_SOURCE = Path("archive")
_MAX_LINES_PER_WARNING = 10


@click.command(short_help="Build a dataset with exact spoiler spans from saved pages.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=click.Path(path_type=Path))
@click.option("--out", default="data", type=click.Path(path_type=Path), help="Output directory.")
@click.option("--sample", is_flag=True, help="Build from the small bundled sample.")
@click.option(
    "--namespace",
    "namespaces",
    multiple=True,
    help="Keep only works of this medium, such as Literature. May be repeated.",
)
@click.option(
    "--as-of",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="Skip captures known to be later than this date.",
)
@click.option(
    "--split-by",
    type=click.Choice(["work", "entry"]),
    default="work",
    help="work: no work is in two splits. entry: the paper's stratified split.",
)
@click.option(
    "--format",
    type=click.Choice(["jsonl", "paper"]),
    default="jsonl",
    help="paper: the published file names and sentence triplets, instead of the .jsonl files.",
)
@click.option(
    "--spacy-model",
    metavar="NAME",
    help="Split sentences with this installed spaCy pipeline, such as en_core_web_sm, as the paper did.",
)
@click.option(
    "--workers", type=click.IntRange(min=1), help="Worker processes.  [default: one per core, up to 8]"
)
def command(
    sources: tuple[Path, ...], out: Path, sample: bool, as_of: datetime | None, **options: Any
) -> None:
    """Build a dataset of sentences with exact spoiler spans from saved pages.

    A SOURCE is a page (.html, .mhtml or no extension), an archive (.warc, .wacz), a dump of the wiki
    (.jsonl), or a directory, zip file or tar file of these. The default is archive/, which `crawl` writes.
    """
    if sample and sources:
        raise click.UsageError("Specify either --sample or a SOURCE, not both.")
    if not sample and not sources and not _DEFAULT_SOURCE.exists():
        raise UserError(
            "There is no archive/ here. Run `tvtropes-books crawl` first, specify a directory of saved "
            "pages, or try `tvtropes-books build --sample`."
        )
    from tvtropes_books.build import SAMPLE, Settings, build

    options = {name: value for name, value in options.items() if value is not None}
    settings = Settings(as_of=as_of.date() if as_of else None, **options)
    report = build([SAMPLE] if sample else sources or [_DEFAULT_SOURCE], out, settings)
    for line in _iter_warnings(report):
        click.echo(line, err=True)
    _print_summary(report, out)


def _iter_warnings(report: dict[str, Any]) -> Iterator[str]:
    from tvtropes_books.build.report import select_skip_warnings
    from tvtropes_books.build.statistics import format_unmatched_namespace

    for reason, labels in select_skip_warnings(report).items():
        yield from _truncate_lines([f"Skipped {click.format_filename(label)}: {reason}" for label in labels])
    if missing := report["lacking_subpages"]:
        yield "These works link to subpages that the sources lack. Finish the crawl, or use the full dump."
        yield from _truncate_lines([f"  {work}: {', '.join(subpages)}" for work, subpages in missing.items()])
    if duplicates := report["duplicate_works"]:
        yield "These works have the same trope list as another, and were merged into it."
        yield from _truncate_lines([f"  {duplicate}: {work}" for duplicate, work in duplicates.items()])
    yield from map(format_unmatched_namespace, report["namespaces_without_works"])
    if (as_of := report["settings"]["as_of"]) and (undated_count := report["undated_entries"]):
        yield f"Entries from pages that have no date, and so may be later than {as_of}: {undated_count:,}"


def _truncate_lines(lines: list[str]) -> Iterator[str]:
    yield from lines[:_MAX_LINES_PER_WARNING]
    if len(lines) > _MAX_LINES_PER_WARNING:
        yield f"  and {len(lines) - _MAX_LINES_PER_WARNING:,} more, listed in report.json"


def _print_summary(report: dict[str, Any], out: Path) -> None:
    click.echo(f"{'':<11}{'works':>8}{'entries':>10}{'sentences':>11}{'spoilers':>10}")
    for split, counts in report["splits"].items():
        click.echo(
            f"{split:<11}{counts['works']:>8,}{counts['entries']:>10,}"
            f"{counts['sentences']:>11,}{counts['spoiler_sentences']:>10,}"
        )
    pages = report["pages"]
    click.echo(f"Kept {pages['kept']:,} of {pages['read']:,} pages. The report is {out / 'report.html'}")
    if file_counts := report["files_passed_over"]:
        details = "; ".join(f"{key}: {count:,}" for key, count in file_counts.items())
        click.echo(f"Skipped files: {sum(file_counts.values()):,} ({details})")
    if empty_splits := " and ".join(split for split in SPLITS if not report["splits"][split]["entries"]):
        click.echo(
            f"Too few labelled works to fill {empty_splits}. Add pages, or use --split-by entry.", err=True
        )
