"""Reading a run directory. Its metrics.json is written last, and marks the run as finished."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tvtropes_baselines.runs import staging
from tvtropes_books import UserError
from tvtropes_books.io.atomic import write_atomically
from tvtropes_books.io.text import open_text

FORMAT_VERSION = 1
SETTINGS_FILE, METRICS_FILE = staging.SETTINGS_FILE, staging.METRICS_FILE
CHECKPOINT_FILE = staging.CHECKPOINT_FILE
HISTORY_FILE, TRACKER_PROJECT = "history.jsonl", "tvtropes-books"
ENCODER_DIRECTORY = "encoder"
MEMBERS_DIRECTORY = "members"
ONNX_DIRECTORY = "onnx"
PREDICTIONS_FILE = "predictions.jsonl"
WEIGHTS_FILE = "weights.safetensors"
# These affect only memory use and logging, so a run can be resumed with different values.
_IGNORED_SETTINGS = {"micro_batch_size", "log_to"}


def recover_interrupted_swap(directory: Path) -> None:
    """Wait for an ongoing replacement of the run in `directory`, or complete an interrupted one."""
    if (replacement := staging.create_replacement(directory)).is_pending:
        with replacement.lock(blocking=True):
            pass  # acquiring the lock completes the replacement


def find_changed_settings(old_settings: Mapping[str, Any], new_settings: Mapping[str, Any]) -> list[str]:
    """Return the names of the settings that differ. A missing or null setting equals any falsy value."""
    changed_names = []
    for name in {**old_settings, **new_settings}:
        old_value, new_value = old_settings.get(name), new_settings.get(name)
        if isinstance(old_value, Mapping) and isinstance(new_value, Mapping):
            changed_names += [name] if find_changed_settings(old_value, new_value) else []
        elif old_value != new_value and (old_value or new_value or None not in (old_value, new_value)):
            changed_names.append(name)
    return [name for name in changed_names if name not in _IGNORED_SETTINGS]


def has_finished_run(directory: Path, settings: Mapping[str, Any]) -> bool:
    """Return whether `directory` contains a finished run whose settings equal `settings`."""
    recover_interrupted_swap(directory)
    stored_settings = to_stored_settings(settings)
    return is_finished(directory) and not find_changed_settings(read_settings(directory), stored_settings)


def to_stored_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` as they would be read back from settings.json, including the format version."""
    stored: dict[str, Any] = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
    return stored


def is_finished(directory: Path) -> bool:
    """Return whether the run in `directory` has finished."""
    return (directory / METRICS_FILE).exists()


def is_run_directory(directory: Path) -> bool:
    """Return whether `directory` contains a run of any model type, finished or not."""
    settings = directory / SETTINGS_FILE
    has_settings = settings.is_file() and b'"format_version"' in settings.read_bytes()
    return (
        has_settings
        or (directory / staging.WORK_DIRECTORY).is_dir()
        or any(directory.glob(f"*/{WEIGHTS_FILE}"))
    )


def is_export(directory: Path) -> bool:
    """Return whether `directory` is an export: a run with only the files that prediction requires."""
    path = directory / SETTINGS_FILE
    return path.is_file() and bool(read_json(path).get("exported"))


def read_settings(directory: Path, *model_types: str) -> dict[str, Any]:
    """Read the settings of a finished run.

    Args:
        directory: The run directory.
        *model_types: If any are passed, the accepted values of the setting `kind`.

    Returns:
        The contents of settings.json.

    Raises:
        UserError: If `directory` is not a finished run, or has a newer format or another model type.
    """
    recover_interrupted_swap(directory)
    unfinished_message = f"{directory}: the run has not finished. Repeat its command to resume it."
    if not is_finished(directory) and (staging.get_staging_directory(directory) / SETTINGS_FILE).exists():
        raise UserError(unfinished_message)
    if not (directory / SETTINGS_FILE).is_file():
        raise UserError(f"{directory}: not a run directory (it has no {SETTINGS_FILE}).")
    settings = read_json(directory / SETTINGS_FILE)
    if not isinstance(settings.get("format_version"), int) or "kind" not in settings:
        raise UserError(f"{directory / SETTINGS_FILE}: not the settings of a run.")
    if settings["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{directory} was saved in format {settings['format_version']}, and this release supports up to "
            f"{FORMAT_VERSION}. Upgrade tvtropes-books."
        )
    if model_types and settings["kind"] not in model_types:
        raise UserError(
            f"{directory} contains a run of the kind {settings['kind']}; expected {' or '.join(model_types)}."
        )
    if not is_finished(directory):
        raise UserError(unfinished_message)
    return settings


def get_encoder_directory(directory: Path) -> Path:
    """Return the encoder of the finished run `directory`, to train from. Raise `UserError` if it has none."""
    model_type = read_settings(directory)["kind"]
    if is_export(directory):
        raise UserError(f"{directory} is an export, which cannot be trained further. Start from its run.")
    if not (directory / ENCODER_DIRECTORY).is_dir():
        raise UserError(f"{directory}: a {model_type} run has no encoder to start from.")
    return directory / ENCODER_DIRECTORY


def strip_absolute_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with absolute paths reduced to file names, because metrics files are published."""
    path_settings = ("model", "vectors", "start_from", "teacher", "background")
    paths = {name: Path(settings[name]) for name in path_settings if settings.get(name)}
    return {**settings, **{name: path.name for name, path in paths.items() if path.is_absolute()}}


@contextmanager
def report_unreadable(path: Path) -> Iterator[Path]:
    """Yield `path`, and convert any failure of the block to a `UserError` that names it."""
    try:
        yield path
    except Exception as error:  # the errors of tokenizers and ONNX Runtime have no narrower base class
        raise UserError(f"{path}: cannot be read ({error})") from error


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`. Raise `UserError` if it is unreadable or is anything else."""
    with open_text(path) as text:
        try:
            value = json.load(text)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}: not valid JSON ({error})") from error
    if not isinstance(value, dict):
        raise UserError(f"{path}: must contain a JSON object")
    return value


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    """Write `value` to `path` atomically, as indented UTF-8 JSON."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
