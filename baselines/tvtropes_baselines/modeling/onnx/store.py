"""Location and caching of a run's ONNX model.

Training writes the model into the run. If a run has none, or its files have changed since, the model is
converted on first use and stored in the user's cache under the hash of those files. A stale model is
therefore never used, and loading a run never writes to it.
"""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tvtropes_baselines import runs
from tvtropes_baselines.modeling.onnx.session import METADATA_FILE, MODEL_FILE, OnnxMetadata
from tvtropes_baselines.modeling.tokenization import TOKENIZER_FILE
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_baselines.runs.cache import ensure_cache_directory
from tvtropes_books import UserError
from tvtropes_books.io.compression import compute_sha256

if TYPE_CHECKING:
    from tvtropes_baselines.data.store import DocumentStore

logger = logging.getLogger(__name__)


def add_onnx_model(run: Path, settings: ModelSettings, validation: "DocumentStore") -> None:
    """Convert the staged `run` into its `onnx` directory, in int8 if that is accurate on `validation`."""
    from tvtropes_baselines.modeling.onnx.conversion import convert_run

    shutil.rmtree(directory := run / runs.ONNX_DIRECTORY, ignore_errors=True)  # from an interrupted attempt
    directory.mkdir()
    convert_run(run, settings, _hash_run(run), directory, validation)


@contextmanager
def open_onnx_model(run: Path, settings: ModelSettings) -> Iterator[tuple[Path, OnnxMetadata]]:
    """Locate the up-to-date ONNX model of a run, converting it into the cache if necessary.

    Args:
        run: The directory of a run or an export with an encoder.
        settings: The run's settings.

    Yields:
        The model's directory, which may be deleted after the block, and its metadata.

    Raises:
        UserError: The run is unreadable, or was replaced during the conversion.
    """
    with ExitStack() as stack:
        directory = run / runs.ONNX_DIRECTORY
        if not runs.is_export(run):
            digest = _hash_run(run)
            if not (directory / METADATA_FILE).exists() or OnnxMetadata.read(directory).source != digest:
                directory = _ensure_cached_model(run, settings, digest, stack)
        yield directory, OnnxMetadata.read(directory)


def _ensure_cached_model(run: Path, settings: ModelSettings, digest: str, stack: ExitStack) -> Path:
    """Return the cache directory for `digest`, after converting `run` if it is missing or damaged.

    If the cache is not writable, the directory is a temporary one that lasts until `stack` is closed.
    """

    def convert_into(directory: Path) -> None:
        from tvtropes_baselines.modeling.onnx.conversion import convert_run

        logger.info(f"Converting {run} for ONNX Runtime, into {directory.parent}.")
        convert_run(run, settings, digest, directory, None)
        if _hash_run(run) != digest:
            raise UserError(f"{run} was replaced during its conversion. Repeat the command.")
        _compute_checksum_path(directory).touch()

    name = f"{runs.ONNX_DIRECTORY}/{digest}"
    directory = ensure_cache_directory(name, METADATA_FILE, convert_into, stack)
    if _compute_checksum_path(directory).exists():
        return directory
    logger.warning(f"{directory}: the cached model has no matching checksum, so it is rebuilt.")
    (directory / METADATA_FILE).unlink(missing_ok=True)
    return ensure_cache_directory(name, METADATA_FILE, convert_into, stack)


def _compute_checksum_path(directory: Path) -> Path:
    """Return the path of an empty marker file, named by the current hash of the model in `directory`."""
    return directory / _hash_files(directory, MODEL_FILE, METADATA_FILE, TOKENIZER_FILE)


def _hash_run(run: Path) -> str:
    """Hash the files of `run` that determine its ONNX model: the settings, the weights and the encoder."""
    encoder_files = sorted(path.relative_to(run) for path in run.glob(f"{runs.ENCODER_DIRECTORY}/[!.]*"))
    return _hash_files(run, runs.SETTINGS_FILE, runs.WEIGHTS_FILE, *encoder_files)


def _hash_files(directory: Path, *names: str | Path) -> str:
    """Return one SHA-256 digest for the files `names` in `directory`, skipping missing ones."""
    digests = "".join(compute_sha256(directory / name) for name in names if (directory / name).is_file())
    return hashlib.sha256(digests.encode()).hexdigest()
