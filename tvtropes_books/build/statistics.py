"""The statistics in report.json. Every page and list item is either kept or counted under a skip reason."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tvtropes_books.build import reasons
from tvtropes_books.build.extract import Page
from tvtropes_books.build.works import PageAssignment
from tvtropes_books.dataset.rows import Row
from tvtropes_books.dataset.schema import TABLE_FIELDS
from tvtropes_books.dataset.splits import SPLITS, UNLABELLED
from tvtropes_books.errors import UserError
from tvtropes_books.records import GENRES
from tvtropes_books.wiki import names
from tvtropes_books.wiki.pages import NOT_AN_ARTICLE

BIN_COUNT = 10
MAX_RUN_LENGTH = 12  # longer runs of spoiler sentences are counted in the last bin
_PARTIAL_SPOILER_THRESHOLD = 0.9  # the paper's limit on a partial spoiler's fraction of tagged characters
_SPLIT_KEYS = ("works", "entries", "spoiler_entries", "sentences", "spoiler_sentences")
_NULLABLE_WORK_FIELDS = [name for name, field in TABLE_FIELDS["works"].items() if field.is_nullable]
_MIN_WORK_COUNT = 20  # in fewer works, a trope's spoiler rate mostly reflects those works
_TOP_TROPE_COUNT = 10


class BuildStatistics:
    """Accumulates the counts of a build that selects `namespaces`.

    Attributes:
        filtered_row_counts: Dump rows that were rejected by name, by reason. They are too many to list.
        skipped_file_counts: Files that contain no article, by suffix or reason.
    """

    def __init__(self, namespaces: Iterable[str]) -> None:
        self.filtered_row_counts: Counter[str] = Counter()
        self.skipped_file_counts: Counter[str] = Counter()
        self._skipped_labels: dict[str, list[str]] = defaultdict(list)
        self._skipped_item_counts: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        self._assignment = PageAssignment([], [], {}, {})
        self._unmatched_namespaces = {namespace.lower(): namespace for namespace in namespaces}
        self._has_warning_by_labelled_work: dict[str, bool] = {}
        self._split_counts = {split: dict.fromkeys(_SPLIT_KEYS, 0) for split in (*SPLITS, UNLABELLED)}
        self._works_by_split: dict[str, set[str]] = defaultdict(set)
        self._histograms: dict[str, Any] = {}
        self._medium_counts: Counter[str] = Counter()
        self._genre_counts: Counter[str] = Counter()
        self._non_null_counts: Counter[str] = Counter()
        self._trope_summary: dict[str, Any] = {}

    def add_skipped_page(self, label: str, reason: str) -> None:
        """Record a skipped capture. One that is not an article, such as robots.txt, counts as a file."""
        if reason == NOT_AN_ARTICLE:
            self.skipped_file_counts[reason] += 1
        else:
            self._skipped_labels[reason].append(label)

    def add_assignment(self, assignment: PageAssignment) -> None:
        """Count the pages of `assignment` and their list items."""
        self._assignment = assignment
        for page, reason in assignment.excluded_pages:
            self.add_skipped_page(page.label, reason)
            if item_count := page.entry_count + sum(_count_skipped_items(page).values()):
                self._skipped_item_counts[f"on a skipped page: {reason}"] += item_count
        for assigned in assignment.pages:
            page = assigned.page
            self._skipped_item_counts.update(_count_skipped_items(page))
            self._unmatched_namespaces.pop(names.get_namespace(assigned.work).lower(), None)
            if not page.entry_count:
                self.add_skipped_page(page.label, _get_empty_page_reason(page))
                continue
            self._totals.update(pages=1, entries=page.entry_count)
            if assigned.is_labelled:
                self._has_warning_by_labelled_work.setdefault(assigned.work, assigned.has_warning)

    def require_entries(self) -> None:
        """Raise a `UserError` that lists the skip reasons if no page has an entry."""
        if self._totals["entries"]:
            return
        lines = ["No entries were found, so nothing was written."]
        page_counts = self._count_skipped_pages()
        for reason, count in page_counts.items():
            labels = self._skipped_labels.get(reason)
            lines.append(f"  {reason}: {count:,}" + (f", such as {min(labels)}" if labels else ""))
        for key, count in sorted(self.skipped_file_counts.items()):
            lines.append(f"  skipped files ({key}): {count:,}")
        if not page_counts:
            lines.append("The sources contain no pages.")
        if reasons.OTHER_NAMESPACE in page_counts:
            lines += map(format_unmatched_namespace, self._unmatched_namespaces.values())
        if reasons.UNRECOGNISED in page_counts:
            lines.append("If these are work pages, the site's markup may have changed.")
        raise UserError("\n".join(lines))

    def add_entry_rows(self, split: str, rows: pa.Table) -> None:
        """Count one row group of `split`, and add it to the histograms of the paper's Figures 2 to 4."""
        entries = rows["sentences"].combine_chunks()
        positions, run_lengths, fractions = _measure_spoiler_sentences(entries)
        self._works_by_split[split].update(rows["work"].unique().to_pylist())
        counts = self._split_counts[split]
        counts["works"] = len(self._works_by_split[split])
        counts["entries"] += len(rows)
        counts["spoiler_entries"] += pc.sum(rows["has_spoiler"]).as_py()
        counts["sentences"] += len(entries.values)
        counts["spoiler_sentences"] += len(fractions)
        self._totals["undated_entries"] += pc.binary_length(rows["captured"]).to_pylist().count(0)
        self._totals["partial_spoilers"] += int((fractions < _PARTIAL_SPOILER_THRESHOLD).sum())
        for name, values, bin_count in [
            ("position", positions * BIN_COUNT, BIN_COUNT),
            ("run_length", run_lengths - 1, MAX_RUN_LENGTH),
            ("hidden_share", fractions * BIN_COUNT, BIN_COUNT),
        ]:
            histogram = np.bincount(np.minimum(values.astype(int), bin_count - 1), minlength=bin_count)
            self._histograms[name] = histogram + self._histograms.get(name, 0)

    def add_work_row(self, row: Row) -> None:
        """Count one row of the works table."""
        self._totals["works_without_spans"] += row["spoiler_policy"] is None
        self._medium_counts[row["medium"] or "unknown"] += 1
        self._genre_counts.update(row["genres"] or ())
        self._non_null_counts.update([name for name in _NULLABLE_WORK_FIELDS if row[name] is not None])

    def set_trope_rows(self, rows: list[Row]) -> None:
        """Summarize the tropes table, including the common tropes with the highest spoiler rates."""
        common_rows = [row for row in rows if row["works"] >= _MIN_WORK_COUNT and row["spoiler_rate"]]
        self._trope_summary = {
            "rows": len(rows),
            "with_other_spellings": sum(bool(row["other_spellings"]) for row in rows),
            "fewest_works": _MIN_WORK_COUNT,
            "most_spoiling": sorted(common_rows, key=lambda row: -row["spoiler_rate"])[:_TOP_TROPE_COUNT],
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the statistics under their keys in report.json."""
        split_counts = self._split_counts
        labelled_counts = {key: sum(split_counts[split][key] for split in SPLITS) for key in _SPLIT_KEYS}
        work_summary = {
            "rows": self._medium_counts.total(),
            "labelled_without_spans": self._totals["works_without_spans"],
            "by_medium": dict(self._medium_counts.most_common()),
            "by_genre": {genre: self._genre_counts[genre] for genre in GENRES},
            "known": {name: self._non_null_counts[name] for name in _NULLABLE_WORK_FIELDS},
        }
        skipped_item_counts = dict(sorted((+self._skipped_item_counts).items()))  # `+` drops zero counts
        return {
            "pages": _summarize_counts(self._totals["pages"], self._count_skipped_pages()),
            "files_passed_over": dict(sorted(self.skipped_file_counts.items())),
            "namespaces_without_works": list(self._unmatched_namespaces.values()),
            "undated_entries": self._totals["undated_entries"],
            "items": _summarize_counts(self._totals["entries"], skipped_item_counts),
            "splits": split_counts,
            "labelled": {
                **labelled_counts,
                "works": len(self._has_warning_by_labelled_work),
                "works_with_warning": sum(self._has_warning_by_labelled_work.values()),
                "partial_spoiler_sentences": self._totals["partial_spoilers"],
            },
            "tables": {"works": work_summary, "tropes": self._trope_summary},
            "figures": {name: histogram.tolist() for name, histogram in self._histograms.items()},
            "lacking_subpages": self._assignment.missing_subpages,
            "duplicate_works": dict(sorted(self._assignment.duplicate_works.items())),
            "skipped_pages": self._sort_skipped_labels(),
        }

    def _sort_skipped_labels(self) -> dict[str, list[str]]:
        """Return the sorted labels of the skipped pages by reason, most frequent reason first."""
        items = sorted(self._skipped_labels.items(), key=lambda item: (-len(item[1]), item[0]))
        return {reason: sorted(labels) for reason, labels in items}

    def _count_skipped_pages(self) -> dict[str, int]:
        """Return the number of skipped pages and filtered dump rows by reason, most frequent first."""
        counts = Counter({reason: len(labels) for reason, labels in self._sort_skipped_labels().items()})
        return dict((counts + self.filtered_row_counts).most_common())


def format_unmatched_namespace(namespace: str) -> str:
    """Return the message for a `--namespace` value that selects no work."""
    return (
        f"No work is in the namespace {namespace}. "
        "--namespace takes the site's own names, such as Literature, Film and VideoGame."
    )


def _summarize_counts(kept_count: int, skipped_counts: Mapping[str, int]) -> dict[str, Any]:
    return {"read": kept_count + sum(skipped_counts.values()), "kept": kept_count, "skipped": skipped_counts}


def _count_skipped_items(page: Page) -> dict[str, int]:
    """Count the list items of `page` that did not become an entry, by reason."""
    return {
        reasons.NOT_AN_ENTRY: page.non_entry_count,
        reasons.NO_TEXT: page.bare_trope_count,
        reasons.CONTINUATION: page.continuation_count,
    }


def _get_empty_page_reason(page: Page) -> str:
    if names.is_character_sheet(page.name) in map(names.is_character_sheet, page.child_names):
        return reasons.ONLY_SUBPAGES
    return reasons.NO_TROPES if page.bare_trope_count or not page.non_entry_count else reasons.UNRECOGNISED


def _measure_spoiler_sentences(entries: pa.ListArray) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Measure the spoiler sentences in `entries`, a `sentences` column.

    Returns:
        Their relative positions from 0 to 1, in entries of at least two sentences; the lengths of the runs of
        consecutive spoiler sentences; and the fraction of each sentence's characters that are in a span.
    """
    sentences, entry_starts = entries.flatten(), _to_numpy(entries.offsets)
    spoiler_indices = np.flatnonzero(_to_numpy(sentences.field("is_spoiler").cast(pa.int8())))
    entry_indices = np.searchsorted(entry_starts, spoiler_indices, side="right") - 1
    positions = spoiler_indices - entry_starts[entry_indices]
    last_positions = np.diff(entry_starts)[entry_indices] - 1
    multi_sentence_mask = last_positions > 0
    run_starts = np.flatnonzero((positions == 0) | (np.diff(spoiler_indices, prepend=-2) > 1))
    spans = sentences.field("spans")
    offsets = _to_numpy(spans.flatten().flatten())
    tagged_lengths = np.add.reduceat(offsets[1::2] - offsets[::2], _to_numpy(spans.offsets)[spoiler_indices])
    return (
        positions[multi_sentence_mask] / last_positions[multi_sentence_mask],
        np.diff(run_starts, append=len(spoiler_indices)),
        tagged_lengths / _to_numpy(pc.utf8_length(sentences.field("text")))[spoiler_indices],
    )


def _to_numpy(array: pa.Array) -> NDArray[Any]:
    """Convert `array` without `Array.to_numpy`, whose import of pandas takes longer than all the counting."""
    return np.from_dlpack(array) if len(array) else np.empty(0, np.int32)
