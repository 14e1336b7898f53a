"""Writing the works and tropes tables, and choosing one canonical id for each trope."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import compress, groupby
from pathlib import Path
from typing import TypeAlias

import orjson
import pyarrow.parquet as pq
from more_itertools import chunked

from tvtropes_books.build.extract import PageDetails
from tvtropes_books.build.revisions import RevisionHistory
from tvtropes_books.build.settings import Settings
from tvtropes_books.build.statistics import BuildStatistics
from tvtropes_books.build.works import AssignedPage
from tvtropes_books.build.writers.buffer import PageRowBuffer
from tvtropes_books.dataset.parquet import TABLE_SCHEMAS, parse_json_lines
from tvtropes_books.dataset.rows import Row
from tvtropes_books.dataset.schema import TABLE_FIELDS
from tvtropes_books.records import SpoilerPolicy
from tvtropes_books.wiki import names

TABLE_FILES = [f"{table}{suffix}" for table in TABLE_SCHEMAS for suffix in (".jsonl", ".parquet")]
_ROW_GROUP_SIZE = 2000

_WorkPages: TypeAlias = list[tuple[AssignedPage, PageDetails]]  # the main page is first


def write_tables(
    pages: list[AssignedPage],
    history: RevisionHistory,
    buffer: PageRowBuffer,
    directory: Path,
    settings: Settings,
    statistics: BuildStatistics,
) -> dict[str, str]:
    """Write the works and tropes tables of `pages` to `directory`, and add their rows to `statistics`.

    Returns:
        The canonical id for each alternative spelling of a trope id.
    """

    def iter_works() -> Iterator[_WorkPages]:
        for _, work_pages in groupby(pages, key=lambda assigned: assigned.work):
            yield [(assigned, buffer.read_details(assigned.page)) for assigned in work_pages]

    @cache
    def resolve_trope_id(spelling: str) -> str:
        name = history.resolve_name(spelling if "/" in spelling else f"Main/{spelling}")
        return names.get_title(name) if names.get_namespace(name).lower() == "main" else name

    def get_canonical_id(spelling: str) -> str:
        trope_id = resolve_trope_id(spelling)
        return rows_by_key[trope_id.lower()]["trope_id"] if trope_id.lower() in rows_by_key else trope_id

    rows_by_key = _build_trope_rows(iter_works(), resolve_trope_id)
    trope_rows = list(rows_by_key.values())
    statistics.set_trope_rows(trope_rows)
    _write_table(directory, "tropes", trope_rows)
    _write_table(directory, "works", _iter_work_rows(iter_works(), get_canonical_id, settings, statistics))
    return {spelling: row["trope_id"] for row in trope_rows for spelling in row["other_spellings"]}


def _write_table(directory: Path, name: str, rows: Iterable[Row]) -> None:
    schema = TABLE_SCHEMAS[name]
    with (
        (directory / f"{name}.jsonl").open("wb") as file,
        pq.ParquetWriter(directory / f"{name}.parquet", schema, write_statistics=schema.names[:1]) as writer,
    ):
        for row_group in chunked(rows, _ROW_GROUP_SIZE):
            data = b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in row_group)
            file.write(data)
            writer.write_table(parse_json_lines(data, schema))


def _build_trope_rows(works: Iterable[_WorkPages], resolve_id: Callable[[str], str]) -> dict[str, Row]:
    """Return the rows of the tropes table by lower-case id. Memory use is linear in the number of tropes.

    Spellings are merged if `resolve_id`, which follows redirects, gives the same id ignoring case.
    """
    work_counts: Counter[str] = Counter()  # by lower-case id; the next three are by spelling
    entry_counts: Counter[str] = Counter()
    unlabelled_counts: Counter[str] = Counter()
    spoiler_counts: Counter[str] = Counter()
    name_counts: Counter[str] = Counter()
    get_key = cache(lambda spelling: resolve_id(spelling).lower())
    for pages in works:
        for assigned, details in pages:
            entry_counts.update(details.trope_ids)
            name_counts.update(details.trope_names)
            if assigned.is_labelled:
                spoiler_counts.update(compress(details.trope_ids, details.span_counts))
            else:
                unlabelled_counts.update(details.trope_ids)
        work_counts.update(set().union(*(map(get_key, details.trope_ids) for _, details in pages)))

    spellings_by_key = defaultdict(list)
    for spelling in filter(None, _sort_by_frequency(entry_counts)):
        spellings_by_key[get_key(spelling)].append(spelling)
    display_names = {names.normalize_name(name): name for name in reversed(_sort_by_frequency(name_counts))}
    rows = {}
    for key, spellings in sorted(spellings_by_key.items()):
        # If every link points to a redirect, only the redirect's target has the canonical spelling.
        trope_id = next((id_ for id_ in spellings if id_.lower() == key), None) or resolve_id(spellings[0])
        entry_count = sum(map(entry_counts.__getitem__, spellings))
        labelled_count = entry_count - sum(map(unlabelled_counts.__getitem__, spellings))
        spoiler_count = sum(map(spoiler_counts.__getitem__, spellings))
        rows[key] = {
            "trope_id": trope_id,
            "name": display_names.get(names.normalize_name(trope_id)) or names.split_camel_case(trope_id),
            "other_spellings": sorted(set(spellings) - {trope_id}),
            "works": work_counts[key],
            "entries": entry_count,
            "labelled_entries": labelled_count,
            "spoiler_entries": spoiler_count,
            "spoiler_rate": spoiler_count / labelled_count if labelled_count else None,
        }
    return rows


def _sort_by_frequency(counts: Counter[str]) -> list[str]:
    """Sort the keys of `counts` by descending count, then alphabetically, so page order is irrelevant."""
    return sorted(sorted(counts), key=counts.__getitem__, reverse=True)


def _iter_work_rows(
    works: Iterable[_WorkPages],
    get_canonical_id: Callable[[str], str],
    settings: Settings,
    statistics: BuildStatistics,
) -> Iterator[Row]:
    """Yield a row for each of `works` that has entries, and add it to `statistics`."""
    media: dict[str, str] = {}  # the first spelling of each namespace
    for pages in works:
        main_page, main_details = pages[0]
        pages_with_entries = [assigned for assigned, _ in pages if assigned.page.entry_count]
        if not pages_with_entries:
            continue
        medium = names.get_namespace(main_page.work)
        bare_tropes = [
            (get_canonical_id(trope_id), is_spoiler)
            for _, details in pages
            for trope_id, is_spoiler in details.bare_tropes.items()
        ]
        row = {
            **dict.fromkeys(TABLE_FIELDS["works"]),
            **(main_details.metadata or {}),
            "work": main_page.work,
            "title": main_page.title,
            "medium": media.setdefault(medium.lower(), medium) if settings.is_work(main_page.work) else None,
            "split": max(pages_with_entries, key=lambda assigned: assigned.is_labelled).split,
            "spoiler_policy": _get_spoiler_policy(pages_with_entries),
            "bare_tropes": sorted({trope_id for trope_id, _ in bare_tropes}),
            "bare_spoiler_tropes": sorted({trope_id for trope_id, is_spoiler in bare_tropes if is_spoiler}),
            "entries": sum(assigned.page.entry_count for assigned in pages_with_entries),
            "spoiler_entries": sum(assigned.page.spoiler_entry_count for assigned in pages_with_entries),
            "spans": sum(sum(details.span_counts) for _, details in pages),
        }
        statistics.add_work_row(row)
        yield row


def _get_spoiler_policy(pages: list[AssignedPage]) -> SpoilerPolicy | None:
    if not any(assigned.is_labelled for assigned in pages):
        return "unmarked"
    if any(assigned.has_warning for assigned in pages):
        return "partly marked"
    return "marked" if any(assigned.page.spoiler_entry_count for assigned in pages) else None
