"""Directories in the user's cache. Each is created once and atomically, even under concurrent requests."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from tvtropes_books.io.atomic import write_atomically


def ensure_cache_directory(
    name: str, marker: str, populate: Callable[[Path], None], stack: ExitStack
) -> Path:
    """Return the cache directory `name`, creating it if necessary.

    Args:
        name: The directory's path relative to this project's cache.
        marker: The name of a file whose presence shows that the directory is complete.
        populate: Writes the contents to the empty directory that it is passed, a sibling of the result.
        stack: If the cache is not writable, the result is a temporary directory that `stack` deletes on exit.

    Returns:
        The complete directory.
    """
    from platformdirs import user_cache_path

    directory = user_cache_path("tvtropes-books") / name
    if (directory / marker).exists():
        return directory
    with ExitStack() as lock_stack:
        try:
            lock_stack.enter_context(FileLock(directory.with_suffix(".lock")))
        except OSError:
            directory = Path(stack.enter_context(TemporaryDirectory()), directory.name)
        if not (directory / marker).exists():  # another process may have created it while we waited
            for incomplete_directory in directory.parent.glob(f"*{directory.name}*/"):
                shutil.rmtree(incomplete_directory, ignore_errors=True)
            with write_atomically(directory) as temporary_directory:
                temporary_directory.mkdir()
                populate(temporary_directory)
    return directory
