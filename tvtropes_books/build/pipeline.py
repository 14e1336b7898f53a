"""The two passes of a build.

The first pass parses every capture and buffers its rows on disk. Only then is it known which revision of
each page is current and which work it belongs to, so a second pass writes the rows to the splits.
"""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from tvtropes_books.build.extract import Page, extract_page
from tvtropes_books.build.manifest import stage_dataset
from tvtropes_books.build.readers.captures import RedirectOrDeletion, SkippedItem, get_buffered_size
from tvtropes_books.build.readers.discovery import find_source_files
from tvtropes_books.build.readers.source_reader import SourceReader
from tvtropes_books.build.report import REPORT_FILES, write_reports
from tvtropes_books.build.revisions import RevisionHistory
from tvtropes_books.build.settings import Settings
from tvtropes_books.build.statistics import BuildStatistics
from tvtropes_books.build.workers import create_ordered_map
from tvtropes_books.build.works import assign_pages
from tvtropes_books.build.writers.buffer import PageRowBuffer, sample_entries
from tvtropes_books.build.writers.splits import list_split_files, write_splits
from tvtropes_books.build.writers.tables import TABLE_FILES, write_tables
from tvtropes_books.errors import UserError
from tvtropes_books.sentences import skip_torch_import

SAMPLE = Path(__file__).parents[1] / "sample"
"""The directory of bundled sample pages: model-written text about public-domain books."""


def build(sources: Iterable[str | Path], out: str | Path, settings: Settings | None = None) -> dict[str, Any]:
    """Build a dataset of sentences with exact spoiler spans from saved pages.

    A previous dataset in `out` is replaced only after the new one is complete. Other files are preserved.

    Args:
        sources: Pages (.html, .mhtml or no extension), web archives (.warc, .wacz), dumps of the wiki
            (.jsonl), or directories, zip files and tar files of these.
        out: The output directory, which is created if necessary.
        settings: The build options. The default is `Settings()`.

    Returns:
        The contents of report.json: the settings, the size of each split, and the skipped pages by reason.

    Raises:
        UserError: If a source is missing, the sources have no entries, `out` cannot be written or is locked
            by another build, or a file that no build wrote would be replaced.

    Examples:
        >>> from tvtropes_books.build import SAMPLE, build
        >>> report = build([SAMPLE], "data")
        >>> list(report["splits"])
        ['train', 'validation', 'test', 'unlabelled']
    """
    paths, out, settings = [Path(source) for source in sources], Path(out), settings or Settings()
    statistics = BuildStatistics(settings.namespaces)
    settings.load_splitter()  # reports an invalid pipeline before any page is read
    files = find_source_files(paths, statistics.skipped_file_counts, excluded_directory=out.resolve())
    reader = SourceReader(files, settings, statistics.filtered_row_counts, statistics.skipped_file_counts)
    is_sample = [path.resolve() for path in paths] == [SAMPLE.resolve()]
    file_names = [*list_split_files(settings.format), *TABLE_FILES, *REPORT_FILES]
    try:
        with stage_dataset(out, file_names, is_sample) as directory, TemporaryFile(dir=directory) as file:
            buffer = PageRowBuffer(file)
            history = RevisionHistory(_extract_revisions(reader, settings, buffer, statistics))
            assignment = assign_pages(history, settings)
            statistics.add_assignment(assignment)
            statistics.require_entries()
            pages = assignment.pages
            canonical_ids = write_tables(pages, history, buffer, directory, settings, statistics)
            write_splits(pages, canonical_ids, buffer, directory, settings, statistics)
            return write_reports(directory, statistics, sample_entries(pages, buffer), settings, is_sample)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise UserError(f"{out}: cannot be written ({cause}). Its contents are unchanged.") from error


def _extract_revisions(
    reader: SourceReader, settings: Settings, buffer: PageRowBuffer, statistics: BuildStatistics
) -> Iterator[Page | RedirectOrDeletion]:
    """Yield each page, redirect and deletion from `reader`, and store the pages' rows in `buffer`."""
    extract = partial(extract_page, settings=settings)
    with create_ordered_map(extract, get_buffered_size, settings.workers, skip_torch_import) as map_items:
        for result in (result for items in reader.iter_passes() for result in map_items(items)):
            if isinstance(result, SkippedItem | RedirectOrDeletion):
                statistics.add_skipped_page(result.label, result.reason)
                if isinstance(result, RedirectOrDeletion):
                    yield result
                continue
            page, lines = result
            buffer.write_page(page, lines)
            reader.page_filter.add_page(page)
            yield page
            if page.redirect_source:
                yield RedirectOrDeletion(page.label, page.redirect_source, page.timestamp, target=page.name)
