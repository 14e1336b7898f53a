"""The files that describe a dataset: its dataset card, Croissant metadata, and HTML and JSON reports."""

import json
from datetime import date
from math import log1p
from pathlib import Path
from typing import Any

from tvtropes_books import __version__
from tvtropes_books.build import reasons
from tvtropes_books.build.manifest import GENERATOR_NAME, MANIFEST, describe_files
from tvtropes_books.build.report.croissant import build_croissant_metadata
from tvtropes_books.build.settings import Settings
from tvtropes_books.build.statistics import BIN_COUNT, MAX_RUN_LENGTH, BuildStatistics
from tvtropes_books.dataset import schema
from tvtropes_books.records import Entry
from tvtropes_books.templates import render_template

REPORT_FILES = ("README.md", "croissant.json", "report.html", MANIFEST)


def write_reports(
    directory: Path, statistics: BuildStatistics, samples: list[Entry], settings: Settings, is_sample: bool
) -> dict[str, Any]:
    """Write `REPORT_FILES` next to the data files in `directory`, and return the contents of report.json."""
    files = describe_files(sorted(path for path in directory.iterdir() if path.suffix))
    report: dict[str, Any] = {
        "generator": {"name": GENERATOR_NAME, "version": __version__},
        "format_version": schema.FORMAT_VERSION,
        "settings": {  # `workers` is omitted, because it does not affect the data
            "split_by": settings.split_by,
            "format": settings.format,
            "namespaces": list(settings.namespaces),
            "as_of": str(settings.as_of) if settings.as_of else None,
            "sample": is_sample,
            "splitter": settings.describe_splitter(),
        },
        "files": files,
        **statistics.to_dict(),
    }
    name = "TV Tropes spoilers" + (" (sample)" if is_sample else "")
    year = date.today().year
    texts = {
        "README.md": render_template(
            "tvtropes_books", "card.md", name=name, year=year, schema=schema, **report
        ),
        "croissant.json": json.dumps(build_croissant_metadata(name, report), indent=2),
        "report.html": render_template(
            "tvtropes_books",
            "report.html",
            samples=samples,
            skip_warnings=select_skip_warnings(report),
            bin_labels=[f"{index / BIN_COUNT:.1f}" for index in range(BIN_COUNT)],
            run_labels=[*range(1, MAX_RUN_LENGTH), f"{MAX_RUN_LENGTH}+"],
            run_heights=[log1p(count) for count in report["figures"]["run_length"]],
            **report,
        ),
    }
    for file_name, text in texts.items():
        (directory / file_name).write_text(text, encoding="utf-8", errors="replace")
    files |= describe_files(directory / file_name for file_name in texts)
    (directory / MANIFEST).write_text(json.dumps(report, indent=2) + "\n")
    return report


def select_skip_warnings(report: dict[str, Any]) -> dict[str, list[str]]:
    """Return the labels of the skipped pages in `report` that the user should inspect, by reason."""
    return {
        reason: labels for reason, labels in report["skipped_pages"].items() if reason in reasons.WARNINGS
    }
