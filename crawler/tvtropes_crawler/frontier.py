"""The crawl frontier: the queue of pages to fetch, derived from the archive and the links of its pages."""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tvtropes_books.wiki.names import (
    get_namespace,
    is_character_sheet,
    is_reserved,
    is_trope_subpage,
    is_work,
)
from tvtropes_crawler.archive.fetch_records import FetchRecord, Outcome
from tvtropes_crawler.exceptions import FetchError
from tvtropes_crawler.sources.base import MAX_REDIRECTS, Source

# Far above any real work's count. It bounds an endless chain of subpage links.
MAX_SUBPAGES_PER_WORK = 500


class Task(NamedTuple):
    """A page to fetch, and the work that it belongs to."""

    name: str
    work: str
    is_subpage: bool = False
    redirect_count: int = 0
    valid_from: float = 0  # a record created before this Unix time is stale
    is_orphan: bool = False  # archived, but no longer listed or linked


@dataclass
class CrawlReport:
    """The result of a crawl. Each dictionary is keyed by page name.

    Attributes:
        work_count: The number of works listed, after applying `Settings.limit`.
        fetched: The number of pages downloaded and archived in this run.
        cached_count: The number of pages that were already archived and had not expired.
        request_count: The number of HTTP requests, including retries, listings and robots.txt.
        deleted: The reason for each archived page that the site now reports as missing.
        skipped_redirects: The target of each redirect that leaves the namespace and was not followed.
        unavailable: The reason for each page that does not exist or that robots.txt disallows.
        failed: The error message for each page, or listing path, that the next run retries.
    """

    work_count: int = 0
    fetched: int = 0
    cached_count: int = 0
    request_count: int = 0
    deleted: dict[str, str] = field(default_factory=dict)
    skipped_redirects: dict[str, str] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def format_summary(self) -> str:
        """Return the pages that were not archived, grouped by cause, followed by a line of totals."""
        lines = []
        for heading, pages in {
            "Deleted from the site (`build` excludes them)": self.deleted,
            "Redirected out of the namespace (not followed)": self.skipped_redirects,
            "Unavailable (the next run retries them)": self.unavailable,
            "Failed (the next run retries them)": self.failed,
        }.items():
            if pages:
                lines += [f"{heading}:", *(f"  {name}: {detail}" for name, detail in pages.items())]
        lines.append(
            f"Pages: {self.fetched:,} fetched, {self.cached_count:,} already archived, "
            f"{len(self.unavailable):,} unavailable, {len(self.failed):,} failed. "
            f"Works listed: {self.work_count:,}. Requests: {self.request_count:,}."
        )
        return "\n".join(lines)


class Frontier:
    """A depth-first queue of the pages that need a request. Each page's outcome is counted in `report`."""

    def __init__(self, source: Source, report: CrawlReport) -> None:
        self._source = source
        self._report = report
        self._queue: deque[Task] = deque()
        # Pages that failed in an earlier run are fetched last, so that they cannot block the others.
        self._retry_stack: list[Task] = []
        self._seen_names: set[str] = set()
        self._redirects: dict[str, FetchRecord] = {}
        self._subpage_counts: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._queue) + len(self._retry_stack)

    def add_works(self, names: list[str], valid_from: float = 0, is_orphan: bool = False) -> None:
        """Queue the unseen works in `names`. `valid_from` and `is_orphan` are fields of their tasks."""
        unseen_names = filter(self._mark_seen, names)
        tasks = [Task(name, name, valid_from=valid_from, is_orphan=is_orphan) for name in unseen_names]
        self._queue += self._resolve_cached_tasks(tasks)
        # The oldest failure is popped first, so that short runs do not always retry the same pages.
        self._retry_stack.sort(key=self._get_failure_time, reverse=True)

    def add_unlisted_works(self, valid_from: float) -> None:
        """Queue the archived works that were not listed, since only a request shows a deletion or rename."""
        namespace = self._source.settings.namespace.lower()
        names = (record.subject for record in self._source.archive.iter_page_records())
        works = [name for name in names if get_namespace(name).lower() == namespace]
        self.add_works([name for name in works if not is_trope_subpage(name)], valid_from, is_orphan=True)

    def get_cached_record(self, task: Task) -> FetchRecord | None:
        """Return the archived record that makes a request for `task` unnecessary, if there is one."""
        if task.is_orphan and (record := self._source.get_latest_record(task.name)) and record.is_removed:
            return record
        record = self._source.get_cached_record(task.name)
        is_valid = record and (record.created_at >= task.valid_from or record.capture_timestamp)
        return record if is_valid else None

    def pop_task(self) -> tuple[Task, bool]:
        """Remove and return the next task, and whether its page failed in an earlier run."""
        if self._queue:
            return self._queue.popleft(), False
        return self._retry_stack.pop(), True

    def complete_task(self, task: Task, record: FetchRecord) -> None:
        """Count `record`, and queue its links at the front, so that one work completes before the next."""
        self._queue.extendleft(reversed(self._resolve_cached_tasks(self._process_record(task, record))))

    def _resolve_cached_tasks(self, tasks: list[Task]) -> list[Task]:
        """Process the cached `tasks` and their links recursively, and return those that need a request.

        A task whose page failed in an earlier run goes on the retry stack instead.
        """
        pending_tasks = []
        stack = tasks[::-1]
        while stack:
            task = stack.pop()
            if record := self.get_cached_record(task):
                stack += self._process_record(task, record)[::-1]
            elif self._get_failure_time(task):
                self._retry_stack.append(task)
            else:
                pending_tasks.append(task)
        return pending_tasks

    def _get_failure_time(self, task: Task) -> float:
        """Return the Unix time of the latest record of `task` if it is failed or unavailable, otherwise 0."""
        record = self._source.get_latest_record(task.name)
        return record.created_at if record and record.outcome in (Outcome.FAILED, Outcome.UNAVAILABLE) else 0

    def _process_record(self, task: Task, record: FetchRecord) -> list[Task]:
        """Count `record` in the report, and return tasks for its unseen redirect target and subpages."""
        report, tasks = self._report, []
        match record.outcome:
            case Outcome.REDIRECT:
                tasks = self._follow_redirect(task, record)
            case Outcome.ARCHIVED if record.created_at >= self._source.started_at:
                report.fetched += 1
            case Outcome.ARCHIVED:
                report.cached_count += 1
            case Outcome.FAILED:
                report.failed[task.name] = record.reason
            case Outcome.UNAVAILABLE:
                is_deleted = record.is_removed and self._source.archive.has_page(task.name)
                (report.deleted if is_deleted else report.unavailable)[task.name] = record.reason
        return tasks + (self._create_subpage_tasks(task, record) if record.is_snapshot else [])

    def _create_subpage_tasks(self, task: Task, record: FetchRecord) -> list[Task]:
        """Return tasks for the unseen pages that `record` links, and archived ones that it used to link.

        A character sheet is included if `Settings.characters` is set, it is archived, or a sheet links it.
        """
        archive = self._source.archive
        valid_from = 0.0
        previous_links: list[str] = []
        snapshots = archive.get_snapshots(record.subject)
        for earlier, later in pairwise(snapshots[: snapshots.index(record) + 1]):
            if earlier.links != later.links:
                previous_links += earlier.links
                valid_from = later.created_at  # entries may also have moved between the remaining subpages
        includes_sheets = self._source.settings.characters or is_character_sheet(task.name)
        requested_links = record.links if includes_sheets else record.subpages
        tasks = [
            Task(name, task.work, is_subpage=True, valid_from=valid_from, is_orphan=name not in record.links)
            for name in (*record.links, *previous_links)
            if (name in requested_links or archive.has_page(name)) and self._mark_seen(name)
        ]
        self._subpage_counts[task.work] += len(tasks)
        if tasks and self._subpage_counts[task.work] > MAX_SUBPAGES_PER_WORK:
            self._report.failed[task.work] = f"it links more than {MAX_SUBPAGES_PER_WORK} subpages"
            return []
        return tasks

    def _follow_redirect(self, task: Task, record: FetchRecord) -> list[Task]:
        """Return a task for `record.target`, unless it is out of scope, already seen, or in a loop."""
        if not _is_in_scope(task, record.target):
            self._report.skipped_redirects[task.name] = record.target
            return []
        self._redirects[task.name.lower()] = record
        chain = [record]
        while (redirect := self._redirects.get(chain[-1].target.lower())) and len(chain) <= MAX_REDIRECTS:
            chain.append(redirect)
        if len(chain) > MAX_REDIRECTS or task.redirect_count >= MAX_REDIRECTS:
            # A failure record supersedes each redirect record, so that the next run requests the page again.
            names = [redirect.subject for redirect in chain] + ([] if task.is_subpage else [task.work])
            for name in dict.fromkeys(names):
                failure_record = self._source.record_failure(name, FetchError("redirect loop"))
                self._report.failed[name] = failure_record.reason
        elif self._mark_seen(record.target):
            return [Task(record.target, task.work, task.is_subpage, task.redirect_count + 1)]
        return []

    def _mark_seen(self, name: str) -> bool:
        """Add `name` to the seen names, ignoring case, and return whether it was new."""
        is_new = name.lower() not in self._seen_names
        self._seen_names.add(name.lower())
        return is_new


def _is_in_scope(task: Task, target: str) -> bool:
    """Return whether a redirect from `task` to the page `target` should be followed."""
    if get_namespace(target).lower() in (get_namespace(task.name).lower(), get_namespace(task.work).lower()):
        return True
    # The subpages of a renamed work move to a namespace with the work's new title.
    return task.is_subpage and not (is_work(target) or is_reserved(target))
