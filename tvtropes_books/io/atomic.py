"""Writes that take effect completely or not at all, even if the process is killed."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tvtropes_books.errors import UserError

_MAX_LOCK_RETRIES = 10


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to create a file or a directory at, and rename it to `path` on success.

    A symbolic link at `path` is followed, and an existing file keeps its permissions. To replace
    the contents of an existing directory, use `replace_directory`.
    """
    path = path.resolve()
    temporary_path = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        yield temporary_path
        _sync_files(temporary_path)
        with suppress(FileNotFoundError):
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    finally:
        _delete_path(temporary_path)


class DirectoryReplacement:
    """A locked, journaled replacement of a set of files in a directory. Other files there are preserved.

    No system call renames several files at once, so `commit` first moves the old files out and then moves
    the staged files in: the directory never mixes the two. A journal records the current phase. If the
    process is killed, the next call of `lock` completes the replacement.

    Args:
        directory: The directory whose files are replaced.
        state_name: The name of its subdirectory for the lock file, the journal and the staged files.
        marker_name: The file whose presence marks a complete set. It is moved in last.
        list_obsolete: Returns the names of old files to remove, in order, given the staging directory. Old
            files that have the name of a staged file are always removed, after these.
        checkpoint_name: A staged file of this name marks resumable work. It keeps the staging directory
            from being deleted after a failure, and is itself discarded by `commit`.
    """

    def __init__(
        self,
        directory: Path,
        state_name: str,
        marker_name: str = "",
        list_obsolete: Callable[[Path], Iterable[str]] = lambda _: (),
        checkpoint_name: str = "",
    ) -> None:
        self._directory, self._state_directory = directory, directory / state_name
        self._marker_name, self._checkpoint_name = marker_name, checkpoint_name
        self._list_obsolete = list_obsolete
        self.staging_directory = self._state_directory / "staging"
        # The journal lists the subdirectories to replace, and its file name is the current phase.
        self._clearing_journal = self._state_directory / "clearing.json"
        self._filling_journal = self._state_directory / "filling.json"

    @property
    def is_pending(self) -> bool:
        """Whether a commit has started and not finished."""
        return self._clearing_journal.exists() or self._filling_journal.exists()

    @contextmanager
    def lock(self, blocking: bool = False) -> Iterator[None]:
        """Create and lock the directory, and complete a pending commit.

        On exit, delete the state directory unless it has a pending commit or a checkpoint.

        Raises:
            UserError: If the directory is a file, or if it is already locked and `blocking` is false.
        """
        directory, lock_path = self._directory, self._state_directory / "lock"
        new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
        if not new_directories and not directory.is_dir():
            raise UserError(f"{directory} is a file. --out must name a directory.")
        with self._acquire_lock(lock_path, blocking):
            try:
                self._apply_journal()
                yield
            finally:
                self._delete_state(lock_path, new_directories)

    def commit(self, subdirectories: Sequence[str] = ("",), sync: bool = True) -> None:
        """Replace the old files with the staged ones. The caller must be inside `lock`.

        Args:
            subdirectories: The subdirectories to replace together, where "" is the directory itself.
            sync: Whether to flush the staged files to disk first, so that they survive a power failure.

        Raises:
            UserError: If a file cannot be moved. The commit then stays pending.
        """
        if sync:
            _sync_files(self.staging_directory, excluded_name=self._checkpoint_name)
        with write_atomically(self._clearing_journal) as path:  # this rename is the commit point
            path.write_text(json.dumps(list(subdirectories)))
        try:
            self._apply_journal()
        except KeyboardInterrupt:
            self._apply_journal()
            raise

    def _acquire_lock(self, lock_path: Path, blocking: bool) -> AbstractContextManager[object]:
        lock = FileLock(lock_path, blocking=blocking)
        try:
            for _ in range(_MAX_LOCK_RETRIES):
                # The previous holder may delete the state directory between our `mkdir` and `open`.
                with suppress(FileNotFoundError, FileExistsError):
                    return lock.acquire()
            return lock.acquire()
        except Timeout as error:
            raise UserError(
                f"Another command is writing to {self._directory}. Wait for it, or choose another --out."
            ) from error

    def _apply_journal(self) -> None:
        """Run the remaining phases of a pending commit. Every step is idempotent."""
        try:
            if self._clearing_journal.exists():
                for subdirectory in self._read_journal(self._clearing_journal):
                    self._move_old_files_out(subdirectory)
                self._clearing_journal.replace(self._filling_journal)
            if self._filling_journal.exists():
                for subdirectory in self._read_journal(self._filling_journal):
                    self._move_staged_files_in(subdirectory)
                self._filling_journal.unlink()
        except OSError as error:
            raise UserError(
                f"{self._directory}: the new files could not be moved from {self.staging_directory} "
                f"({error.strerror}). Fix the cause and repeat the command."
            ) from error
        shutil.rmtree(self._state_directory / "replaced", ignore_errors=True)

    def _read_journal(self, path: Path) -> list[str]:
        """Return the subdirectories in the journal `path`, which may have come with a download."""
        subdirectories: list[str] = json.loads(path.read_text())
        if any(name == ".." or Path(name).name != name for name in subdirectories):
            raise UserError(f"{path}: lists a path that is not a subdirectory of {self._directory}")
        return subdirectories

    def _move_old_files_out(self, subdirectory: str) -> None:
        source, staged = self._directory / subdirectory, self.staging_directory / subdirectory
        target = self._state_directory / "replaced" / subdirectory
        target.mkdir(parents=True, exist_ok=True)
        for name in [*self._list_obsolete(staged), *reversed(self._list_staged_names(subdirectory))]:
            with suppress(FileNotFoundError):
                (source / name).replace(target / name)

    def _move_staged_files_in(self, subdirectory: str) -> None:
        source, target = self.staging_directory / subdirectory, self._directory / subdirectory
        target.mkdir(exist_ok=True)
        if self._checkpoint_name:
            (source / self._checkpoint_name).unlink(missing_ok=True)
        for name in self._list_staged_names(subdirectory):
            (source / name).replace(target / name)

    def _list_staged_names(self, subdirectory: str) -> list[str]:
        """Return the names of the staged files of `subdirectory`, with the marker last."""
        names = (path.name for path in (self.staging_directory / subdirectory).iterdir())
        return sorted(names, key=lambda name: name == self._marker_name)

    def _delete_state(self, lock_path: Path, new_directories: list[Path]) -> None:
        """Delete the state directory if nothing needs it, and then any empty `new_directories`."""
        has_checkpoint = self._checkpoint_name and any(self.staging_directory.rglob(self._checkpoint_name))
        if self.is_pending or has_checkpoint:
            return
        with suppress(OSError):
            for path in set(self._state_directory.iterdir()) - {lock_path}:
                _delete_path(path)
            # Another process can take a new lock from here on, so only empty directories are removed.
            lock_path.unlink()
            for directory in (self._state_directory, *new_directories):
                directory.rmdir()


@contextmanager
def replace_directory(
    directory: Path,
    state_name: str,
    marker_name: str = "",
    list_obsolete: Callable[[Path], Iterable[str]] = lambda _: (),
    sync: bool = True,
) -> Iterator[Path]:
    """Lock `directory`, yield an empty staging directory, and commit its files if the block succeeds.

    `DirectoryReplacement` and its methods `lock` and `commit` document the arguments and errors.
    """
    replacement = DirectoryReplacement(directory, state_name, marker_name, list_obsolete)
    with replacement.lock():
        shutil.rmtree(replacement.staging_directory, ignore_errors=True)  # left by a killed process
        replacement.staging_directory.mkdir()
        yield replacement.staging_directory
        replacement.commit(sync=sync)


def _sync_files(root: Path, excluded_name: str = "") -> None:
    """Flush the file `root`, or every file under it that is not named `excluded_name`, to disk."""
    for path in filter(Path.is_file, root.rglob("*")) if root.is_dir() else [root]:
        if path.name != excluded_name:
            with path.open("ab") as file:
                os.fsync(file)


def _delete_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
