"""Creating a run: lock its directory, stage the new files, resume after an interruption, and commit."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tvtropes_baselines import runs
from tvtropes_baselines.distributed import is_main_process, run_on_main_process
from tvtropes_baselines.runs import CHECKPOINT_FILE, SETTINGS_FILE, staging
from tvtropes_books import UserError

_DISK_FULL_MESSAGES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@contextmanager
def stage_run_directory(
    directory: Path, overwrite: bool, subdirectories: Sequence[str] = ("",)
) -> Iterator[Callable[..., Path]]:
    """Lock `directory`, and replace its run with the staged one if the block succeeds.

    If the block fails, the previous run is unchanged, and a staged checkpoint is kept for resuming.

    Args:
        directory: The run directory.
        overwrite: Whether to replace a finished run, or an unfinished run that has different settings.
        subdirectories: The subdirectories of several runs that are committed together. The default, "", is
            one run in `directory` itself.

    Yields:
        A function of the run's settings and its subdirectory (default "") that returns the staging directory.

    Raises:
        UserError: If `directory` is locked, is not writable, or has contents that may not be replaced.

    Examples:
        >>> with stage_run_directory(directory, overwrite=False) as stage_run:
        ...     staging_directory = stage_run(settings)
        ...     runs.write_json(staging_directory / runs.METRICS_FILE, train(staging_directory))
    """
    replacement = staging.create_replacement(directory)
    staging_root = replacement.staging_directory

    def acquire_directory() -> None:
        try:
            stack.enter_context(replacement.lock())
        except OSError as error:
            raise UserError(
                f"{directory}: cannot be written ({error.strerror}). Choose another --out."
            ) from error
        # A single run and a group of runs cannot use the same staging directory.
        if any(staging_root.glob(f"*/{CHECKPOINT_FILE}" if "" in subdirectories else CHECKPOINT_FILE)):
            raise UserError(f"{directory} contains another command's unfinished run. Choose another --out.")
        for name in subdirectories:
            _check_replaceable(directory / name, staging_root / name, overwrite)

    def stage_run(settings: Mapping[str, Any], name: str = "") -> Path:
        run_on_main_process(
            lambda: _prepare_staging(directory / name, staging_root / name, settings, overwrite)
        )
        return staging_root / name

    with _report_full_disk(directory), ExitStack() as stack:
        run_on_main_process(acquire_directory)
        yield stage_run
        if is_main_process():
            for name in subdirectories:
                _apply_permissions(staging_root / name, directory / name)
            replacement.commit(subdirectories)


def check_not_nested(source: Path, directory: Path) -> None:
    """Raise `UserError` if the run `source` is in `directory`, where writing a run could replace it."""
    if source.resolve().is_relative_to(directory.resolve()):
        raise UserError(
            f"{source} is inside {directory}, and a run must not replace another. Choose another --out."
        )


def _check_replaceable(directory: Path, staging_directory: Path, overwrite: bool) -> None:
    """Reject a `directory` that has a finished run, unless `overwrite` is set, or only unrelated files."""
    is_staged, settings_path = (staging_directory / SETTINGS_FILE).exists(), directory / SETTINGS_FILE
    other_paths = set(directory.glob("*")) - {directory / staging.WORK_DIRECTORY}
    if settings_path.is_file() and "format_version" in runs.read_json(settings_path):
        if runs.is_finished(directory) and not overwrite:
            hint = " With the same options, that resumes its unfinished replacement." if is_staged else ""
            raise UserError(
                f"{directory} already holds a finished run. Choose another --out, or pass --overwrite.{hint}"
            )
    elif (other_paths or directory.is_file()) and not is_staged:
        raise UserError(f"{directory} exists and is not a run directory. Choose another --out.")


def _prepare_staging(
    directory: Path, staging_directory: Path, settings: Mapping[str, Any], overwrite: bool
) -> None:
    """Write `settings` to `staging_directory`, emptying it unless it has a checkpoint with equal settings."""
    settings_path, checkpoint_path = staging_directory / SETTINGS_FILE, staging_directory / CHECKPOINT_FILE
    settings = runs.to_stored_settings(settings)
    staging_directory.mkdir(parents=True, exist_ok=True)
    if (directory / CHECKPOINT_FILE).exists() and not runs.is_finished(directory):
        # Format 1 also allows an unfinished run in the run directory itself.
        runs.write_json(settings_path, runs.read_json(directory / SETTINGS_FILE))
        (directory / CHECKPOINT_FILE).replace(checkpoint_path)
    has_checkpoint = checkpoint_path.exists() and settings_path.exists()
    changed_names = (
        runs.find_changed_settings(runs.read_json(settings_path), settings) if has_checkpoint else []
    )
    if changed_names and not overwrite:
        raise UserError(
            f"{directory} contains an unfinished run with other settings ({', '.join(changed_names)}). "
            "Repeat its command to resume it, choose another --out, or pass --overwrite to discard it."
        )
    if changed_names or not has_checkpoint:
        settings_path.unlink(missing_ok=True)  # first, so that a partly deleted run is never resumed
        shutil.rmtree(staging_directory)
        staging_directory.mkdir()
    runs.write_json(settings_path, settings)


def _apply_permissions(staging_directory: Path, directory: Path) -> None:
    """Give each staged file the permissions of the file in `directory` that it replaces, or of the umask.

    The default must be set explicitly, because safetensors creates private files. The owner keeps write
    permission, which flushing and moving the staged files require.
    """
    file_mode = (staging_directory / SETTINGS_FILE).stat().st_mode
    for path in staging_directory.rglob("*"):
        if (previous := directory / path.relative_to(staging_directory)).exists():
            path.chmod(previous.stat().st_mode | stat.S_IWUSR)
        elif path.is_file():
            path.chmod(file_mode)


@contextmanager
def _report_full_disk(directory: Path) -> Iterator[None]:
    """Convert any exception of the block that reports a full disk to a `UserError` that names `directory`."""
    try:
        yield
    except Exception as error:  # safetensors and tokenizers give the cause only in the message
        cause = next((message for message in _DISK_FULL_MESSAGES if message in str(error)), None)
        if cause is None or isinstance(error, UserError):
            raise
        raise UserError(
            f"{directory}: cannot be written ({cause}). Free disk space, and repeat the command to resume."
        ) from error
