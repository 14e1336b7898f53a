"""Loading of a saved run's settings, calibration and model.

Each backend is imported only when a run needs it, because importing torch takes longer than a short
prediction.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from tvtropes_baselines import runs
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.modeling.calibration import CALIBRATION_FILE, Calibration
from tvtropes_baselines.modeling.scorer import Logits, Scorer
from tvtropes_baselines.recipes import MODEL_TYPES, ModelSettings
from tvtropes_books import UserError

if TYPE_CHECKING:
    from tvtropes_baselines.data.store import DocumentStore

ENCODER_MODEL_TYPES = ("ssc", "seqsc", "tagger")
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA, AMD, and either under WSL


@dataclass(frozen=True)
class Ensemble:
    """The model of a blend: `members`, each with one of `weights`."""

    members: Sequence[Scorer]
    weights: Sequence[float]

    def compute_logits(self, documents: Sequence[Document]) -> Logits:
        """Return the weighted sum of the members' sentence logits, and the first tagger's word logits."""
        outputs = [member.compute_logits(documents) for member in self.members]
        terms = [weight * output.sentences for weight, output in zip(self.weights, outputs, strict=True)]
        return Logits(sum(terms[1:], terms[0]), next((words for _, words in outputs if words), []))


def load_scorer(run: Path, settings: ModelSettings, exact: bool = False) -> Scorer:
    """Load the model of a run or an export.

    An encoder runs in ONNX Runtime, unless there is a GPU, `exact` is set or it cannot be converted; then it
    runs in torch. An export's encoder always runs in ONNX Runtime.

    Args:
        run: The run's directory.
        settings: The run's settings.
        exact: Compute in float32, instead of int8 or 16 bits.

    Returns:
        The model.

    Raises:
        UserError: A file is unreadable, or `exact` is set for an export with int8 weights.
    """
    if settings.kind == "linear":
        from tvtropes_baselines.modeling.linear import LinearModel

        return LinearModel.load(run, settings)
    if settings.kind == "blend":
        weights = load_member_weights(run)
        members = [load_scorer(member, load_settings(member), exact) for member in weights]
        return Ensemble(members, list(weights.values()))
    if settings.kind in ENCODER_MODEL_TYPES and (runs.is_export(run) or not (exact or _has_gpu())):
        from tvtropes_baselines.modeling.onnx import session, store

        with store.open_onnx_model(run, settings) as (directory, metadata):
            if exact and metadata.number_type == "int8":
                raise UserError(f"{run} is an export with only int8 weights. --exact needs its run.")
            if metadata.number_type:
                return session.OnnxScorer(directory, settings, metadata)
    from tvtropes_baselines.modeling.storage import load_network

    return load_network(run, settings, exact)


def prepare_scorer(run: Path, settings: ModelSettings, validation: "DocumentStore") -> Scorer:
    """Convert the encoder of a new run to ONNX, if it has one, and load the model as `predict` does.

    Args:
        run: The staging directory, which holds the trained weights.
        settings: The run's settings.
        validation: The documents on which to check the accuracy of int8 quantization.

    Returns:
        The model.
    """
    if settings.kind in ENCODER_MODEL_TYPES:
        from tvtropes_baselines.modeling.onnx.store import add_onnx_model

        add_onnx_model(run, settings, validation)
    return load_scorer(run, settings)


def load_member_weights(blend: Path) -> dict[Path, float]:
    """Return the weight of each member of the run `blend`, keyed by the member's directory."""
    weights = runs.read_json(blend / runs.SETTINGS_FILE)["weights"]
    return {blend / runs.MEMBERS_DIRECTORY / str(index): weight for index, weight in enumerate(weights)}


def load_calibration(run: Path) -> Calibration:
    """Load the calibration of `run`, and raise `UserError` if it is malformed."""
    try:
        return Calibration.from_stored(runs.read_json(run / CALIBRATION_FILE))
    except (KeyError, TypeError) as error:
        raise UserError(f"{run / CALIBRATION_FILE}: not a run's calibration ({error})") from error


def load_settings(run: Path) -> ModelSettings:
    """Load the settings of `run`, and raise `UserError` unless it is a finished spoiler detector."""
    return ModelSettings.from_stored(runs.read_settings(run, *MODEL_TYPES))


def _has_gpu() -> bool:
    """Return whether torch can use a GPU. On Linux, torch is imported only if a GPU device file exists."""
    lacks_device = sys.platform == "linux" and not any(Path(path).exists() for path in _GPU_DEVICE_FILES)
    if lacks_device or not find_spec("torch"):
        return False
    from tvtropes_baselines.modeling import devices

    return devices.get_best_device().type != "cpu"
