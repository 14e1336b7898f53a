"""Dispatch of each source file to the reader for its type, with further passes for deferred dump rows."""

import io
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import IO, Any, NamedTuple, TypeAlias

from tqdm import tqdm

from tvtropes_books.build import reasons
from tvtropes_books.build.readers import archives, discovery, dumps
from tvtropes_books.build.readers.archives import ARCHIVE_ERRORS, Member
from tvtropes_books.build.readers.captures import (
    CaptureTimestamp,
    RedirectOrDeletion,
    SkippedItem,
    SourceItem,
)
from tvtropes_books.build.readers.discovery import FileType, SourceFile
from tvtropes_books.build.readers.page_filter import DumpPageFilter
from tvtropes_books.build.readers.saved_pages import read_mhtml, read_saved_page
from tvtropes_books.build.readers.warc import read_warc
from tvtropes_books.build.settings import Settings
from tvtropes_books.wiki import pages

# A member is identified by its index in the file, because member names can repeat.
_MemberReader: TypeAlias = Callable[[SourceFile, int, Member], Iterator[SourceItem]]

_PROGRESS_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"


class _DeferredRow(NamedTuple):
    """A dump row that is needed only if it turns out to be a child page of a selected work."""

    file: SourceFile
    member_index: int
    position: dumps.RowPosition
    page_names: tuple[str, ...]  # the requested name, then the redirect target if there is one


class SourceReader:
    """Reads `files`, and counts rejected dump rows and unsupported archive members in the two counters."""

    def __init__(
        self,
        files: list[SourceFile],
        settings: Settings,
        filtered_row_counts: Counter[str],
        skipped_file_counts: Counter[str],
    ) -> None:
        self.page_filter = DumpPageFilter(settings)
        self._files = files
        self._filtered_row_counts, self._skipped_file_counts = filtered_row_counts, skipped_file_counts
        self._deferred_rows: list[_DeferredRow] = []
        self._accepted_positions: dict[SourceFile, dict[int, list[dumps.RowPosition]]] = {}

    def iter_passes(self) -> Iterator[Iterator[SourceItem]]:
        """Yield the items of each pass: first all files, then the deferred rows of newly linked child pages.

        The caller must add the pages of one pass to `page_filter` before it requests the next.
        """
        yield _read_files(dict.fromkeys(self._files), self._read_member, "Reading")
        while self._select_deferred_rows():
            member_limits = {file: max(indices) + 1 for file, indices in self._accepted_positions.items()}
            yield _read_files(member_limits, self._read_accepted_rows, "Reading subpages")
        get_reason = self.page_filter.get_skip_reason
        self._filtered_row_counts.update(get_reason(row.page_names[-1]) for row in self._deferred_rows)

    def _select_deferred_rows(self) -> bool:
        """Move the deferred rows that the filter now accepts to the next pass. Return whether any moved."""
        rows, self._deferred_rows = self._deferred_rows, []
        self._accepted_positions = defaultdict(lambda: defaultdict(list))
        is_child = self.page_filter.create_child_predicate()
        for row in rows:
            if any(map(is_child, row.page_names)):
                self._accepted_positions[row.file][row.member_index].append(row.position)
            else:
                self._deferred_rows.append(row)
        return bool(self._accepted_positions)

    def _read_accepted_rows(self, file: SourceFile, index: int, member: Member) -> Iterator[SourceItem]:
        if positions := self._accepted_positions[file].get(index):
            yield from dumps.read_captures_at(member, positions)

    def _read_member(self, file: SourceFile, index: int, member: Member) -> Iterator[SourceItem]:
        file_type = discovery.detect_file_type(member.name) if member.opener else None
        if file_type is FileType.DUMP:
            yield from self._read_dump(file, index, member)
        elif file_type is FileType.WARC:
            with member.open_stream(decompress=False) as stream:
                yield from read_warc(stream, member.label)
        elif file_type is FileType.MHTML:
            with member.open_stream() as stream:
                yield read_mhtml(stream, member.label, member.file_time)
        elif file_type is FileType.PAGE or (member.opener and discovery.is_extensionless(member.name)):
            with member.open_stream() as stream:
                if file_type is FileType.PAGE or discovery.has_html_prefix(stream.peek()):
                    yield read_saved_page(member.name, member.label, stream, member.file_time)
                else:
                    discovery.count_skipped_file(member.name, self._skipped_file_counts)
        else:
            discovery.count_skipped_file(member.name, self._skipped_file_counts)

    def _read_dump(self, file: SourceFile, index: int, member: Member) -> Iterator[SourceItem]:
        """Yield the selected rows and the redirects in `member`, and defer or count its other rows."""
        page_filter = self.page_filter
        if (namespace := dumps.parse_file_namespace(member.name)) and page_filter.can_skip_namespace(
            namespace
        ):
            self._skipped_file_counts[reasons.UNUSED_NAMESPACE] += 1
            return
        try:
            with member.open_stream() as stream:
                for row in dumps.read_dump(stream, member):
                    if isinstance(row, SkippedItem):
                        yield row
                        continue
                    # The row of a redirect contains the target page, and may be its only capture.
                    name = row.requested_name
                    target = pages.scan_page_name(row.html) or name
                    is_redirect = target.lower() != name.lower()
                    page_names = (name, target) if is_redirect else (name,)
                    if any(map(page_filter.is_selected, page_names)):
                        yield row.to_capture(member.file_time)
                    elif any(map(page_filter.can_be_child, page_names)):
                        self._deferred_rows.append(_DeferredRow(file, index, row.position, page_names))
                    elif is_redirect:
                        timestamp = CaptureTimestamp(row.min_time, member.file_time)
                        yield RedirectOrDeletion(row.label, name, timestamp, target)
                    else:
                        self._filtered_row_counts[page_filter.get_skip_reason(name)] += 1
        except dumps.NotADumpError:
            self._skipped_file_counts[reasons.NOT_A_DUMP] += 1


def _read_files(
    member_limits: Mapping[SourceFile, int | None], read_member: _MemberReader, description: str
) -> Iterator[SourceItem]:
    """Apply `read_member` to the leading members of each file in `member_limits`, or to all for None.

    Progress is measured in bytes, because the row count of a dump is unknown.
    """
    sizes = [_get_file_size(file) for file in member_limits]
    options: dict[str, Any] = {"bar_format": _PROGRESS_FORMAT, "smoothing": 0, "miniters": 0, "leave": False}
    with tqdm(desc=description, total=sum(sizes), disable=None, **options) as progress_bar:
        for (file, member_limit), size in zip(member_limits.items(), sizes, strict=True):
            end = progress_bar.n + size
            if file.file_type is FileType.PAGE:  # a worker reads the content
                yield read_saved_page(file.path, file.label, file.path)
            else:
                yield from _read_file(file, member_limit, read_member, progress_bar)
            progress_bar.update(end - progress_bar.n)


def _get_file_size(file: SourceFile) -> int:
    try:
        return file.path.stat().st_size
    except OSError:
        return 0


def _read_file(
    file: SourceFile, member_limit: int | None, read_member: _MemberReader, progress_bar: Any
) -> Iterator[SourceItem]:
    """Yield the items in `file`. Corruption skips the rest of a member, or of the file if in a tar header."""
    try:
        if not file.path.is_file():  # opening a named pipe would block
            raise OSError
        raw_file = _OffsetReportingFile(file.path)
    except OSError:
        yield SkippedItem(file.label, pages.UNREADABLE)
        return
    start = progress_bar.n
    with io.BufferedReader(raw_file, archives.BUFFER_SIZE) as stream:
        try:
            for index, member in enumerate(islice(_iter_members(file, stream), member_limit)):
                # Set only now, because opening a zip file reads the directory at its end.
                raw_file.on_read = lambda offset: progress_bar.update(start + offset - progress_bar.n)
                try:
                    yield from read_member(file, index, member)
                except ARCHIVE_ERRORS as error:
                    yield SkippedItem(f"{member.label} ({error})", reasons.DAMAGED)
        except ARCHIVE_ERRORS as error:
            yield SkippedItem(f"{file.label} ({error})", reasons.DAMAGED)


def _iter_members(file: SourceFile, stream: IO[bytes]) -> Iterator[Member]:
    """Return the members of a zip or tar `file`. Any other file is its own single member."""
    if file.file_type is FileType.ZIP:
        return archives.iter_zip_members(stream, file.label)
    if file.file_type is FileType.TAR:
        return archives.iter_tar_members(stream, file.label)
    return iter([Member(file.label, file.path, os.fstat(stream.fileno()).st_mtime, lambda: stream)])


class _OffsetReportingFile(io.FileIO):
    """A file that passes the start offset of each read to `on_read`."""

    on_read: Callable[[int], object] | None = None

    def readinto(self, buffer: Any) -> int:
        if self.on_read:
            self.on_read(self.tell())
        return super().readinto(buffer)
