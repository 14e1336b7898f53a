"""The manifest of a dataset directory, which keeps a build from replacing files that no build wrote."""

import json
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tvtropes_books.dataset.schema import FORMAT_VERSION
from tvtropes_books.errors import UserError
from tvtropes_books.io.atomic import replace_directory
from tvtropes_books.io.compression import compute_sha256

MANIFEST = "report.json"
GENERATOR_NAME = "tvtropes-books"
_STATE_NAME = ".tvtropes-books-build"


@contextmanager
def stage_dataset(directory: Path, file_names: list[str], is_sample: bool) -> Iterator[Path]:
    """Yield a staging directory whose files replace the dataset in `directory` if the block succeeds.

    Raises:
        UserError: If one of `file_names` exists and differs from the manifest, or if the bundled sample
            (`is_sample`) would replace a real dataset.
    """

    def list_obsolete(staged: Path) -> list[str]:
        old_names = _read_manifest(directory).get("files", {}).keys()
        return _list_unchanged_files(directory, old_names - {path.name for path in staged.iterdir()})

    # A dataset can be rebuilt after a power failure, so the build does not wait for fsync.
    with replace_directory(directory, _STATE_NAME, MANIFEST, list_obsolete, sync=False) as staging_directory:
        _check_replaceable(directory, file_names, is_sample)
        yield staging_directory


def describe_files(paths: Iterable[Path]) -> dict[str, dict[str, Any]]:
    """Return the size and SHA-256 digest of each of `paths`, by file name."""

    def describe_file(path: Path) -> tuple[str, dict[str, Any]]:
        return path.name, {"bytes": path.stat().st_size, "sha256": compute_sha256(path)}

    with ThreadPoolExecutor(4) as executor:
        return dict(executor.map(describe_file, paths))


def _check_replaceable(directory: Path, file_names: list[str], is_sample: bool) -> None:
    manifest = _read_manifest(directory)
    if is_sample and manifest and not manifest.get("settings", {}).get("sample"):
        raise UserError(
            f"{directory} contains a real dataset, which the sample would replace. Choose another --out."
        )
    replaceable_names = _list_unchanged_files(directory, file_names) + ([MANIFEST] if manifest else [])
    for path in (directory / name for name in file_names if name not in replaceable_names):
        if path.exists() or path.is_symlink():
            is_listed = path.name in manifest.get("files", ())
            cause = "has been changed since a build wrote it" if is_listed else "was not written by a build"
            raise UserError(f"{path} {cause}, and would be replaced. Move it, or choose another --out.")


def _list_unchanged_files(directory: Path, names: Container[str]) -> list[str]:
    """Return the `names` of files in `directory` whose size and digest match its manifest."""
    expected = _read_manifest(directory).get("files", {})
    paths = (path for path in directory.iterdir() if path.name in names and path.name in expected)
    actual = describe_files(filter(Path.is_file, paths))
    return [name for name in actual if actual[name] == expected[name]]


def _read_manifest(directory: Path) -> dict[str, Any]:
    """Return the report.json in `directory`, or an empty dict if it is absent or no build wrote it."""
    try:
        report = json.loads((directory / MANIFEST).read_bytes())
        if report["generator"]["name"] != GENERATOR_NAME:
            return {}
        if report["format_version"] > FORMAT_VERSION:
            raise UserError(f"{directory} contains a dataset from a newer release. Upgrade tvtropes-books.")
        return dict(report, files=dict(report["files"]))
    except (OSError, ValueError, KeyError, TypeError):
        return {}
