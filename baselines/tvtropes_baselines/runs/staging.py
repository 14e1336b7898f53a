"""The file layout of a run directory, and of the hidden subdirectory in which its replacement is staged."""

from pathlib import Path

from tvtropes_books.io.atomic import DirectoryReplacement

WORK_DIRECTORY = ".training"
SETTINGS_FILE, METRICS_FILE, CHECKPOINT_FILE = "settings.json", "metrics.json", "checkpoint.safetensors"
# These are removed when a run is replaced, even if the new run lacks them. A user's other files stay.
# `METRICS_FILE` marks a finished run, so it is removed first.
RUN_FILES = (
    *(METRICS_FILE, SETTINGS_FILE, CHECKPOINT_FILE, "calibration.json", "predictions.jsonl"),
    *("encoder", "onnx", "members", "tokenizer.json", "weights.safetensors", "seen.safetensors"),
    *("roc.png", "pr.png", "analysis.html", "analysis.json", "history.jsonl", "tvtropes-books"),
)


def create_replacement(directory: Path) -> DirectoryReplacement:
    """Return the object that locks the run in `directory` and replaces it with a staged run."""
    return DirectoryReplacement(directory, WORK_DIRECTORY, METRICS_FILE, lambda _: RUN_FILES, CHECKPOINT_FILE)


def get_staging_directory(directory: Path) -> Path:
    """Return the directory in which an unfinished run for `directory` is written."""
    return create_replacement(directory).staging_directory
