"""Extraction of one captured page into its rows. This step runs in the worker processes."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from zlib import crc32

import orjson

from tvtropes_books.build import reasons
from tvtropes_books.build.readers.captures import (
    Capture,
    CaptureTimestamp,
    RedirectOrDeletion,
    SkippedItem,
    SourceItem,
)
from tvtropes_books.build.settings import Settings
from tvtropes_books.dataset.rows import Row, to_row
from tvtropes_books.dataset.splits import compute_stable_hash
from tvtropes_books.io.text import MAX_LINE_CHARACTERS
from tvtropes_books.records import Entry, Sentence
from tvtropes_books.wiki import names, pages, provenance
from tvtropes_books.wiki.entries import PageEntry, TropeList, extract_trope_list
from tvtropes_books.wiki.metadata import WorkMetadata, extract_work_metadata
from tvtropes_books.wiki.spoiler_policy import UnmarkedScope, detect_unmarked_scope


@dataclass(frozen=True, slots=True, eq=False)
class Page:
    """What a build keeps in memory for each capture. Its `PageDetails` and rows are buffered on disk."""

    label: str
    name: str
    redirect_source: str | None  # another name that was requested, and therefore redirects here
    title: str
    is_work: bool
    timestamp: CaptureTimestamp
    is_dated: bool  # otherwise `timestamp` is only a lower bound
    child_names: tuple[str, ...]  # the subpages and character sheets that it links to
    parent_names: tuple[str, ...]  # for a subpage or character sheet, the works that it links back to
    unmarked_scope: UnmarkedScope
    entry_hashes: "array[int]"
    description_hash: int  # 0 if it has no description
    spoiler_entry_count: int
    bare_trope_count: int
    continuation_count: int
    non_entry_count: int

    @property
    def entry_count(self) -> int:
        return len(self.entry_hashes)


@dataclass(slots=True)
class PageDetails:
    """What a page contributes to the tables of works and tropes. Trope ids are spelled as in its links."""

    trope_ids: list[str]  # one for each entry
    span_counts: list[int]  # one for each entry
    trope_names: list[str]  # the displayed names that spell their trope's id
    bare_tropes: dict[str, bool]  # whether the name is tagged as a spoiler, by trope id
    metadata: Any  # a `WorkMetadata` on a work's main page, which deserializes as a dict; otherwise None


def extract_page(
    item: SourceItem, settings: Settings
) -> tuple[Page, bytes] | RedirectOrDeletion | SkippedItem:
    """Parse `item` if it is a capture, treating the page as a separate work.

    Returns:
        The page, with JSON Lines of its `PageDetails` followed by its rows. If `item` is not a usable
        article, the redirect or deletion that it shows, or the reason for skipping it.
    """
    if isinstance(item, SkippedItem):
        return item
    if settings.is_too_new(item.time if isinstance(item, Capture) else item.timestamp.time):
        return SkippedItem(item.label, reasons.TOO_NEW)
    if isinstance(item, RedirectOrDeletion):
        return item
    try:
        return _parse_capture(item, settings)
    except pages.PageError as error:
        return SkippedItem(item.label, reasons.ERROR_RESPONSE if item.has_missing_status else str(error))


def _parse_capture(capture: Capture, settings: Settings) -> tuple[Page, bytes] | RedirectOrDeletion:
    """Do the work of `extract_page`, raising `PageError` with the reason for skipping `capture`."""
    html = pages.transcode_utf_16(capture.read_html())
    root = pages.parse_html(html)
    article = pages.find_article(root)
    if article is None:
        raise pages.PageError(reasons.CHALLENGE if pages.is_challenge(root) else reasons.NO_ARTICLE)
    # Only the site's notice proves a deletion. A bare 404 may come from a proxy or an outage.
    is_missing = pages.is_missing(root)
    if pages.is_tool_page(root) or (capture.has_missing_status and not is_missing):
        raise pages.PageError(pages.NOT_AN_ARTICLE)
    declared_name = pages.get_page_name(root)
    requested_name = provenance.parse_saved_name(html) or capture.requested_name
    name = declared_name or requested_name
    if name is None:
        raise pages.PageError(reasons.MISSING if is_missing else reasons.NO_NAME)
    captured = capture.time or provenance.parse_capture_time(html)
    file_time = capture.content.stat().st_mtime if isinstance(capture.content, Path) else capture.file_time
    time = captured or max(provenance.estimate_min_time(html, root, article), capture.min_time)
    timestamp = CaptureTimestamp(time, file_time)
    if settings.is_too_new(time):  # the date of a saved file is known only after it is read
        raise pages.PageError(reasons.TOO_NEW)
    if is_missing:
        return RedirectOrDeletion(capture.label, requested_name or name, timestamp)

    redirect_source = requested_name if requested_name and requested_name.lower() != name.lower() else None
    is_work = settings.is_work(name)
    is_excluded = is_work and not settings.is_selected(name)
    if is_excluded or (not is_work and names.is_reserved(name) and not names.is_character_sheet(name)):
        if redirect_source:
            return RedirectOrDeletion(capture.label, redirect_source, timestamp, target=name)
        raise pages.PageError(reasons.OTHER_NAMESPACE if is_excluded else reasons.NOT_A_WORK)

    trope_list = extract_trope_list(article, settings.load_splitter())
    entries = trope_list.entries
    child_names = (*pages.find_subpage_links(root, name), *pages.find_character_links(root, name))
    if not (declared_name or entries or child_names):  # an outage notice in the page template
        raise pages.PageError(reasons.NO_ARTICLE)
    title = pages.get_page_title(root, name)
    metadata = extract_work_metadata(html, article, name, title) if is_work else None
    details = _collect_details(trope_list, metadata)
    entry_hashes = [crc32((entry.trope + entry.sentences[0]["text"]).encode()) for entry in entries]
    page = Page(
        label=capture.label,
        name=name,
        redirect_source=redirect_source,
        title=title,
        is_work=is_work,
        timestamp=timestamp,
        is_dated=captured is not None,
        child_names=child_names,
        parent_names=() if is_work else tuple(pages.find_work_links(root, name)),
        unmarked_scope=detect_unmarked_scope(article, any(details.span_counts)),
        entry_hashes=array("I", entry_hashes),
        description_hash=crc32((metadata.description or "").encode()) if metadata else 0,
        spoiler_entry_count=len(entries) - details.span_counts.count(0),
        bare_trope_count=len(trope_list.bare_tropes),
        continuation_count=trope_list.continuation_count,
        non_entry_count=trope_list.non_entry_count,
    )
    lines = [
        orjson.dumps(row, list, orjson.OPT_APPEND_NEWLINE)
        for row in (details, *_iter_rows(page, entries, details.span_counts, captured))
    ]
    if max(map(len, lines)) > MAX_LINE_CHARACTERS:  # `load` would reject the entire split
        raise pages.PageError(pages.OVERSIZED)
    return page, b"".join(lines)


def _collect_details(trope_list: TropeList, metadata: WorkMetadata | None) -> PageDetails:
    entries = trope_list.entries
    bare_tropes: dict[str, bool] = {}
    for bare in trope_list.bare_tropes:
        if bare.trope_id and not names.is_work(bare.trope_id):
            bare_tropes[bare.trope_id] = bare.trope_is_spoiler or bare_tropes.get(bare.trope_id, False)
    return PageDetails(
        trope_ids=[entry.trope_id for entry in entries],
        span_counts=[sum([len(sentence["spans"]) for sentence in entry.sentences]) for entry in entries],
        trope_names=[entry.trope for entry in entries if names.is_same_name(entry.trope, entry.trope_id)],
        bare_tropes=bare_tropes,
        metadata=metadata,
    )


def _iter_rows(
    page: Page, entries: list[PageEntry], span_counts: list[int], captured: datetime | None
) -> Iterator[Row]:
    """Yield what `to_row` returns for each entry. Creating an `Entry` for each would slow a build by 15%."""
    if not entries:
        return
    template = to_row(
        Entry(
            id="",
            page=names.build_page_url(page.name),
            work=page.name,
            title=page.title,
            trope="",
            # Without the fraction, pyarrow infers a timestamp column and fails on the first undated page.
            captured=captured.strftime("%Y-%m-%dT%H:%M:%S.000Z") if captured else "",
            spoiler_warning=bool(page.unmarked_scope),
            sentences=(Sentence("replaced in every row"),),
        )
    )
    is_character_sheet = names.is_character_sheet(page.name)
    occurrences: dict[str, int] = {}
    for entry, span_count in zip(entries, span_counts, strict=True):
        row = template.copy()
        row["character"] = character = entry.character if is_character_sheet else ""
        # The id depends on neither text nor position, so it is stable across edits to the page.
        key = f"{page.name}\n{character}\n{entry.trope_id or entry.trope}".lower()
        occurrences[key] = occurrence = occurrences.get(key, -1) + 1
        row["id"] = f"{compute_stable_hash(f'{key} {occurrence}'):016x}"
        row["trope"] = entry.trope
        row["trope_id"] = entry.trope_id
        row["trope_is_spoiler"] = entry.trope_is_spoiler
        row["section"] = entry.section
        row["has_spoiler"] = span_count > 0
        row["sentences"] = entry.sentences
        yield row
