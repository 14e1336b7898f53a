"""A temporary file that buffers each page's serialized rows until the page is assigned to a work."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import IO

import orjson

from tvtropes_books.build.extract import Page, PageDetails
from tvtropes_books.build.works import AssignedPage
from tvtropes_books.dataset.rows import Row, parse_entry_row
from tvtropes_books.dataset.splits import compute_stable_hash
from tvtropes_books.records import Entry

_SAMPLE_ENTRY_COUNT = 12
_MAX_SAMPLE_SENTENCE_COUNT = 5


class PageRowBuffer:
    """Stores the output of `extract_page` in `file`, and reads it back in any order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._byte_ranges: dict[Page, tuple[int, int]] = {}

    def write_page(self, page: Page, lines: bytes) -> None:
        """Append `lines`: the details of `page`, followed by its rows."""
        self._byte_ranges[page] = self._file.tell(), self._file.tell() + self._file.write(lines)

    def read_details(self, page: Page) -> PageDetails:
        """Return the details of `page`, and leave the file positioned at its first row."""
        self._file.seek(self._byte_ranges[page][0])
        return PageDetails(**orjson.loads(self._file.readline()))

    def iter_rows(
        self, assigned: AssignedPage, canonical_ids: Mapping[str, str]
    ) -> Iterator[tuple[bytes, bool]]:
        """Yield each row of a page as a JSON line, with whether it has a spoiler.

        Rows take their work's name, title and warning, and the trope ids in `canonical_ids`. Only rows that
        change are deserialized.
        """
        page = assigned.page
        details = self.read_details(page)
        lines = self._file.read(self._byte_ranges[page][1] - self._file.tell()).splitlines(keepends=True)
        work_fields: Row = {}
        work, title, has_warning = assigned.work, assigned.title, assigned.has_warning
        if (work, title, has_warning) != (page.name, page.title, bool(page.unmarked_scope)):
            work_fields = {"work": work, "title": title, "spoiler_warning": has_warning}
        for line, trope_id, span_count in zip(lines, details.trope_ids, details.span_counts, strict=True):
            if work_fields or trope_id in canonical_ids:
                row = orjson.loads(line) | work_fields | {"trope_id": canonical_ids.get(trope_id, trope_id)}
                line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
            yield line, span_count > 0


def sample_entries(assigned_pages: list[AssignedPage], buffer: PageRowBuffer) -> list[Entry]:
    """Return one short spoiler entry from each of a few pages, chosen by hash so that builds agree."""
    candidates = [assigned for assigned in assigned_pages if assigned.page.spoiler_entry_count]
    candidates.sort(key=lambda assigned: compute_stable_hash(assigned.page.name))

    def find_short_entry(assigned: AssignedPage) -> Entry | None:
        lines = (line for line, has_spoiler in buffer.iter_rows(assigned, {}) if has_spoiler)
        entries = map(parse_entry_row, map(orjson.loads, lines))
        return next((entry for entry in entries if len(entry.sentences) <= _MAX_SAMPLE_SENTENCE_COUNT), None)

    return list(islice(filter(None, map(find_short_entry, candidates)), _SAMPLE_ENTRY_COUNT))
