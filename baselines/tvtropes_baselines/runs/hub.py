"""Runs on the Hugging Face Hub. Only a name that starts with hf:// is ever requested from it."""

import logging
import re
from functools import partial
from pathlib import Path

from tvtropes_baselines.runs import SETTINGS_FILE
from tvtropes_books import UserError

logger = logging.getLogger(__name__)

# `Path` collapses the two slashes to one, and converts it to a backslash on Windows.
_PREFIX = re.compile("hf:/", re.IGNORECASE)
_NAME = re.compile(r"(?P<repository>[\w.-]+/[\w.-]+)(?:@(?P<revision>\w[\w./-]*?))?/?")
_COMMIT_HASH = re.compile("[0-9a-f]{40}")
_FILE_PATTERNS = ["*.json", "*.jsonl", "*.onnx", "*.safetensors"]  # excludes code and pickles


def is_hub_uri(run: str | Path) -> bool:
    """Return whether `run` starts with hf://."""
    return bool(_PREFIX.match(Path(run).as_posix()))


def resolve_run(run: str | Path) -> Path:
    """Return the local directory of a run, downloading it if it is on the Hub.

    If the download fails, the revision that was last downloaded completely is used, with a warning.

    Args:
        run: A local path, `hf://owner/name` or `hf://owner/name@revision`.

    Returns:
        `run` itself if it is a local path, and otherwise a directory in the Hub's cache.

    Raises:
        UserError: If the name is malformed, the repository is not a run, or the download fails and no
            revision is cached.
    """
    if not is_hub_uri(run):
        return Path(run)
    name = _PREFIX.sub("", Path(run).as_posix(), count=1)
    if not (match := _NAME.fullmatch(name)):
        raise UserError(
            f"hf://{name}: a run on the hub is named hf://owner/name or hf://owner/name@revision."
        )
    from huggingface_hub import HfApi, snapshot_download

    repository, revision = match["repository"], match["revision"] or "main"
    download = partial(snapshot_download, repository, revision=revision, allow_patterns=_FILE_PATTERNS)
    try:
        # A download by branch name updates the cached ref before it fetches any file, so use the commit hash.
        is_pinned = _COMMIT_HASH.fullmatch(revision)
        commit = revision if is_pinned else HfApi().model_info(repository, revision=revision).sha
        # Fetch the settings first, to avoid downloading the weights of an unrelated model.
        directory = Path(download(revision=commit, allow_patterns=[SETTINGS_FILE, f"*/{SETTINGS_FILE}"]))
        if any(directory.rglob(SETTINGS_FILE)):
            download(revision=commit)
            return Path(download())  # the files are complete, so this only updates the ref
    except Exception as error:  # the errors of the Hub and of its HTTP library have no narrower base class
        cause = str(error).strip().partition("\n")[0]
        try:
            directory = Path(download(local_files_only=True))
        except OSError:
            raise UserError(
                f"Cannot download hf://{name} ({cause})\n"
                "Check the name and the connection. For a private or gated run, use `hf auth login`."
            ) from error
        logger.warning(f"Cannot update hf://{name} ({cause}). Using the cached commit {directory.name[:7]}.")
        return directory
    raise UserError(f"hf://{name}: not a run (it has no {SETTINGS_FILE}).")
