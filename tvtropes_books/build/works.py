"""Assignment of each current page to a work, and of a skip reason to every other page.

A child page is a subpage or a character sheet.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from tvtropes_books.build import reasons
from tvtropes_books.build.duplicates import find_duplicate_works, is_redundant
from tvtropes_books.build.extract import Page
from tvtropes_books.build.revisions import RevisionHistory
from tvtropes_books.build.settings import Settings
from tvtropes_books.dataset.splits import UNLABELLED, assign_split
from tvtropes_books.wiki import names
from tvtropes_books.wiki.spoiler_policy import UnmarkedScope

_MAX_STRAY_FRACTION = 0.1
_MIN_ENTRY_COUNT_WITH_STRAY_SPAN = 5


@dataclass(frozen=True, slots=True)
class AssignedPage:
    """A page of the dataset, with the values that its entries inherit from their work."""

    page: Page
    work: str
    title: str
    has_warning: bool
    split: str | None  # None if each entry is assigned to a split separately

    @property
    def is_labelled(self) -> bool:
        return self.split != UNLABELLED


@dataclass(frozen=True, slots=True)
class PageAssignment:
    """The result of `assign_pages`."""

    pages: list[AssignedPage]  # in dataset order: by work, with its main page first
    excluded_pages: list[tuple[Page, str]]  # with the skip reason
    duplicate_works: dict[str, str]  # maps a work to the work that it was merged into
    missing_subpages: dict[str, list[str]]  # by work, the linked subpages that were not captured


def assign_pages(history: RevisionHistory, settings: Settings) -> PageAssignment:
    """Group the current pages of `history` by work, merge duplicate works, and exclude all other pages."""
    linking_works, unlinked_pages = _find_linking_works(history)
    pages_by_work: dict[str, list[Page]] = defaultdict(list)
    excluded_pages = []
    for _, page in sorted(history.current_pages.items()):
        work = page.name if page.is_work else _select_parent_work(page, linking_works[page], history)
        is_orphan = not page.is_work and not linking_works[page]
        if is_orphan and (page in unlinked_pages or _is_outdated(page, work, history)):
            excluded_pages.append((page, reasons.UNLINKED))
        elif work is None and names.is_character_sheet(page.name):
            excluded_pages.append((page, reasons.ORPHANED_CHARACTER_SHEET))
        elif work is None:
            excluded_pages.append((page, reasons.NOT_A_WORK))
        elif not settings.is_selected(work):
            excluded_pages.append((page, reasons.OTHER_NAMESPACE))
        else:
            pages_by_work[work].append(page)
    excluded_pages += _iter_superseded_pages(history, pages_by_work)
    duplicate_works = find_duplicate_works(pages_by_work)
    for duplicate, original in duplicate_works.items():
        for page in pages_by_work.pop(duplicate):
            if is_redundant(page, pages_by_work[original]):
                excluded_pages.append((page, reasons.DUPLICATE))
            else:
                pages_by_work[original].append(page)
    pages = [
        assigned
        for work in sorted(pages_by_work, key=str.lower)
        for assigned in _assign_to_work(work, pages_by_work[work], settings)
    ]
    return PageAssignment(pages, excluded_pages, duplicate_works, _find_missing_subpages(pages, history))


def _find_missing_subpages(pages: list[AssignedPage], history: RevisionHistory) -> dict[str, list[str]]:
    subpages_by_work: dict[str, set[str]] = defaultdict(set)
    for assigned in pages:
        for name in assigned.page.child_names:
            if not names.is_character_sheet(name) and history.is_uncaptured(name):
                subpages_by_work[assigned.work].add(name)
    return {work: sorted(subpages) for work, subpages in subpages_by_work.items()}


def _iter_superseded_pages(
    history: RevisionHistory, pages_by_work: dict[str, list[Page]]
) -> Iterator[tuple[Page, str]]:
    """Yield each superseded page with its skip reason. Only its newest revision reports a loss of entries."""
    reported_losses = set()
    for page in reversed(history.superseded_pages):
        reason = _get_superseded_reason(page, history, pages_by_work)
        yield page, reasons.OLDER_COPY if (page.name.lower(), reason) in reported_losses else reason
        if reason in (reasons.REMOVED, reasons.EMPTIED):
            reported_losses.add((page.name.lower(), reason))


def _get_superseded_reason(old: Page, history: RevisionHistory, pages_by_work: dict[str, list[Page]]) -> str:
    current = history.get_page(old.name)
    if current is None:
        return reasons.REMOVED
    is_empty = not any(page.entry_count for page in pages_by_work.get(current.name, ()))
    if old.is_work and is_empty and any(page.entry_count for page in [old, *_find_descendants(old, history)]):
        return reasons.EMPTIED
    if current.name.lower() != old.name.lower():
        return reasons.RENAMED
    # An undated page was captured no later than its file was last modified.
    is_older = old.is_dated or 0 < old.timestamp.file_time < current.timestamp.time.timestamp()
    get_content = attrgetter("entry_hashes", "spoiler_entry_count")
    is_same = get_content(old) == get_content(current)
    return reasons.MAYBE_NEWER if current.is_dated and not is_older and not is_same else reasons.OLDER_COPY


def _find_descendants(page: Page, history: RevisionHistory) -> set[Page]:
    """Return the child pages that `page` links to, directly or through other child pages."""
    descendants, stack = set(), list(page.child_names)
    while stack:
        child = history.get_page(stack.pop())
        if child and not child.is_work and child not in descendants:
            descendants.add(child)
            stack += child.child_names
    return descendants


def _find_linking_works(history: RevisionHistory) -> tuple[dict[Page, list[str]], set[Page]]:
    """Return the works that link to each child page, and the children that only superseded pages link to."""
    linking_works: dict[Page, list[str]] = defaultdict(list)
    for work in (page for page in history.current_pages.values() if page.is_work):
        for child in _find_descendants(work, history):
            linking_works[child].append(work.name)
    old_parents = {
        child: old for old in history.superseded_pages for child in _find_descendants(old, history)
    }
    unlinked_pages = set()
    for child, old_parent in old_parents.items():
        parent = history.get_page(old_parent.name)
        if linking_works[child] or (parent and child in _find_descendants(parent, history)):
            continue
        if parent and _are_replacements_uncaptured(child, old_parent, parent, history):
            linking_works[child] = [parent.name] if parent.is_work else list(linking_works[parent])
        else:
            unlinked_pages.add(child)
    return linking_works, unlinked_pages


def _are_replacements_uncaptured(
    child: Page, old_parent: Page, parent: Page, history: RevisionHistory
) -> bool:
    """Return whether `parent` links to new pages of the same type as `child`, none of which was captured.

    This happens if a list is repartitioned and an outage follows. `child` then stays in the dataset.
    """
    new_names = set(map(str.lower, parent.child_names)) - set(map(str.lower, old_parent.child_names))
    is_sheet = names.is_character_sheet(child.name)
    replacements = [name for name in new_names if names.is_character_sheet(name) == is_sheet]
    return bool(replacements) and all(map(history.is_uncaptured, replacements))


def _select_parent_work(child: Page, linking_works: list[str], history: RevisionHistory) -> str | None:
    """Return the work that `child` belongs to, if any.

    A book, its film and its sequel may all link to one child page, so the child's backlinks break the tie.
    """
    backlinks = [work.name if (work := history.get_page(name)) else name for name in child.parent_names]
    if linking_works:
        ranks = {name.lower(): index for index, name in reversed(list(enumerate(backlinks)))}
        return min(linking_works, key=lambda name: (ranks.get(name.lower(), len(backlinks)), name.lower()))
    if names.is_character_sheet(child.name):
        return next(filter(history.get_page, backlinks), None)
    if not names.is_trope_subpage(child.name):
        return None
    # The main page is not in this build. Using its name keeps the split stable once it is added.
    return backlinks[0] if backlinks else names.get_trope_list_name(child.name)


def _is_outdated(orphan: Page, work: str | None, history: RevisionHistory) -> bool:
    """Return whether `work` was removed, is newer than the subpage `orphan`, or is complete without it."""
    if work is None or names.is_character_sheet(orphan.name):
        return False
    main_page = history.get_page(work)
    if main_page is None:
        return history.is_removed(work)
    subpages = [history.get_page(name) for name in main_page.child_names if names.is_trope_subpage(name)]
    return main_page.timestamp.time > orphan.timestamp.time or (bool(subpages) and all(subpages))


def _assign_to_work(work: str, pages: list[Page], settings: Settings) -> Iterator[AssignedPage]:
    """Yield `pages` in dataset order, with the title, warning and split of `work`.

    Character sheets are evaluated separately, so adding them never changes the split of the trope list.
    """
    pages = sorted(
        pages, key=lambda page: (page.name != work, not page.is_work, names.is_character_sheet(page.name))
    )
    title = pages[0].title if pages[0].is_work else names.split_camel_case(names.get_title(work))
    labelled_split = assign_split(work) if settings.split_by == "work" else None
    scope = UnmarkedScope.NONE
    for is_sheet in (False, True):
        group = [page for page in pages if names.is_character_sheet(page.name) == is_sheet]
        scope = max([scope, *(page.unmarked_scope for page in group)])
        split = labelled_split if _has_reliable_labels(group, scope) else UNLABELLED
        yield from (AssignedPage(page, work, title, bool(scope), split) for page in group)


def _has_reliable_labels(pages: list[Page], scope: UnmarkedScope) -> bool:
    """Return whether `pages` tag their own work's spoilers, given the `scope` that they declare untagged."""
    entry_count = sum(page.entry_count for page in pages)
    spoiler_entry_count = sum(page.spoiler_entry_count for page in pages)
    if scope is UnmarkedScope.ALL:
        is_single_stray = spoiler_entry_count == 1 and entry_count >= _MIN_ENTRY_COUNT_WITH_STRAY_SPAN
        return spoiler_entry_count > _MAX_STRAY_FRACTION * entry_count and not is_single_stray
    return scope is not UnmarkedScope.SOME or spoiler_entry_count > 0
