"""Listing the files under a build's sources, and detecting the type of each."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path, PurePath
from typing import NamedTuple

from tvtropes_books.errors import UserError
from tvtropes_books.io.compression import READ_ERRORS, open_bytes, strip_compression_suffix
from tvtropes_books.io.text import decode_text


class FileType(Enum):
    PAGE = auto()
    MHTML = auto()
    WARC = auto()
    DUMP = auto()
    ZIP = auto()
    TAR = auto()


_TYPES_BY_SUFFIX = {
    **dict.fromkeys([".html", ".htm"], FileType.PAGE),
    **dict.fromkeys([".mhtml", ".mht"], FileType.MHTML),
    **dict.fromkeys([".jsonl", ".ndjson"], FileType.DUMP),
    ".tar": FileType.TAR,
}
_WARC_SUFFIX = re.compile(r"\.warc(?:\.gz)?(?:\.open)?$", re.IGNORECASE)
_ZIP_SUFFIX = re.compile(r"\.(?:zip|wacz)$", re.IGNORECASE)
_UNSUPPORTED_ARCHIVE_SUFFIX = re.compile(r"\.(?:7z|rar|tar\.\w+|(?:zip|warc)\.\w+)$", re.IGNORECASE)
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{0,7}")
_HTML_START = re.compile(r"\s*<(?:!--|\?xml|!doctype html|html|head|meta|div|script)", re.IGNORECASE)
_SNIFFED_BYTE_COUNT = 512
_CRAWLER_STATE_FILE = re.compile(r"\.lock|tvtropes-\d{8}T\d{6}-\w{8}\.notes")


class SourceFile(NamedTuple):
    path: Path
    label: str  # relative to the source's parent, because reports are published
    file_type: FileType


def detect_file_type(name: PurePath) -> FileType | None:
    """Return the type that the path `name` indicates, or None for a hidden or unrecognised file."""
    if name.name.startswith("."):
        return None
    if file_type := _TYPES_BY_SUFFIX.get(strip_compression_suffix(name).suffix):
        return file_type
    if _WARC_SUFFIX.search(name.name):
        return FileType.WARC
    if _ZIP_SUFFIX.search(name.name):
        return FileType.ZIP
    return FileType.PAGE if name.parent.parent.name == "pmwiki.php" else None


def is_extensionless(name: PurePath) -> bool:
    """Return whether `name` could be a page that wget saved: `Emma`, `Emma.1` or `Emma?from=Main.X`."""
    suffix = PurePath(name.name[: len(strip_compression_suffix(name).name)]).suffix
    is_query = "?" in name.name or "@" in name.name
    return not name.name.startswith(".") and (is_query or not _EXTENSION.fullmatch(suffix))


def has_html_prefix(data: bytes) -> bool:
    """Return whether `data` is the start of an HTML document."""
    return bool(_HTML_START.match(decode_text(data[:_SNIFFED_BYTE_COUNT])))


def count_skipped_file(name: PurePath, counts: Counter[str]) -> None:
    """Increment `counts` for the suffix of `name`, unless it is the crawler's lock file or index.

    The file name itself is never recorded, because reports are published.
    """
    if not _CRAWLER_STATE_FILE.fullmatch(name.name):
        suffix = name.suffix.lower()
        key = suffix if re.fullmatch(r"\.[a-z0-9]{1,8}", suffix) else "no known ending"
        counts["hidden" if name.name.startswith(".") else key] += 1


def find_source_files(
    sources: list[Path], skipped_counts: Counter[str], excluded_directory: Path
) -> list[SourceFile]:
    """Return the supported files in `sources`, deduplicated and in a deterministic order.

    Other files are added to `skipped_counts`. `excluded_directory` is not searched.

    Raises:
        UserError: If a source is missing or is an unsupported archive, or if no file is supported.
    """
    files: dict[Path, SourceFile] = {}
    skipped_paths: set[Path] = set()
    for source in sources:
        if not source.exists():
            raise UserError(f"{source}: no such file or directory")
        is_directory = source.is_dir()
        if (
            not is_directory
            and not detect_file_type(source)
            and _UNSUPPORTED_ARCHIVE_SUFFIX.search(source.name)
        ):
            raise UserError(f"{source}: unsupported archive format. Extract it first.")
        # A file's own symbolic link is not resolved: a download cache links names to files named by hash.
        root = source.resolve() if is_directory else source.parent.resolve() / source.name
        prefix_length = len(str(root.parent))
        for path in _walk_files(root, excluded_directory) if is_directory else [root]:
            file_type = detect_file_type(path)
            if file_type or not is_directory or _is_extensionless_page(path):
                label = str(path)[prefix_length:].lstrip(os.sep)
                files.setdefault(path, SourceFile(path, label, file_type or FileType.PAGE))
            else:
                skipped_paths.add(path)
    if not files:
        advice = "Specify a directory of saved pages, or run `tvtropes-books crawl` first."
        if archives := [path.name for path in skipped_paths if _UNSUPPORTED_ARCHIVE_SUFFIX.search(path.name)]:
            advice = f"Extract {min(archives)} first."
        raise UserError(
            f"Nothing to read in {', '.join(map(str, sources))}. A build accepts pages (.html, .mhtml or no "
            f"extension), archives (.warc, .wacz), dumps (.jsonl), and zip or tar files of these. {advice}"
        )
    for path in skipped_paths - files.keys():
        count_skipped_file(path, skipped_counts)
    return list(files.values())


def _is_extensionless_page(path: Path) -> bool:
    if not (is_extensionless(path) and path.is_file()):
        return False
    try:
        with open_bytes(path) as stream:
            return has_html_prefix(stream.read(_SNIFFED_BYTE_COUNT))
    except READ_ERRORS:
        return True  # the worker reports it as unreadable


def _walk_files(root: Path, excluded_directory: Path) -> Iterator[Path]:
    """Yield the files under `root` in sorted order. A hidden directory is yielded instead of its contents."""

    def raise_error(error: OSError) -> None:
        raise UserError(f"{error.filename}: cannot be listed ({error.strerror})")

    visited: set[Path] = set()
    for directory_name, subdirectories, file_names in os.walk(root, onerror=raise_error, followlinks=True):
        directory = Path(directory_name)
        if directory.resolve() in visited:  # reached again through a symbolic link
            subdirectories.clear()
            continue
        visited.add(directory.resolve())
        dot_names = {name for name in subdirectories if name.startswith(".")}
        subdirectories[:] = sorted(
            name for name in set(subdirectories) - dot_names if directory / name != excluded_directory
        )
        yield from (directory / name for name in sorted([*file_names, *dot_names]))
