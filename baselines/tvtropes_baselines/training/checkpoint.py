"""Training checkpoints: weights, optimizer state and progress in one atomically replaced safetensors file.

Tensors are named `model/NAME`, `best/NAME` and, for the optimizer, `PARAMETER_INDEX/NAME`.
"""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn
from torch.optim import Optimizer

from tvtropes_books import UserError
from tvtropes_books.io.atomic import write_atomically

Weights = dict[str, torch.Tensor]


@dataclass
class Progress:
    """The state of the training loop. It has no RNG state, which is derived from the seed and `step`.

    Attributes:
        step: The number of completed optimizer steps.
        scores: The validation score after each epoch.
        history: Rows with `step`, `epoch`, and either the recent mean `loss` or a `validation` score.
        loss_scale: The factor by which the loss is multiplied in float16, to prevent gradient underflow.
    """

    step: int = 0
    scores: list[float] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    loss_scale: float = 2.0**16

    @property
    def best_epoch(self) -> int:
        """The first epoch, counted from 1, with the highest validation score. 0 if there is no score."""
        return self.scores.index(max(self.scores)) + 1 if self.scores else 0


def copy_trainable_weights(model: nn.Module) -> Weights:
    """Return a CPU copy of the state dict of `model`, without its frozen parameters."""
    frozen = {name for name, p in model.named_parameters(remove_duplicate=False) if not p.requires_grad}
    state = model.state_dict()
    return {name: state[name].to("cpu", copy=True).contiguous() for name in state if name not in frozen}


def save_checkpoint(
    path: Path, model: nn.Module, optimizer: Optimizer, best: Weights, progress: Progress
) -> None:
    """Atomically write `model`, `optimizer`, the `best` epoch's weights and `progress` to `path`."""
    groups = {"model": copy_trainable_weights(model), "best": best, **optimizer.state_dict()["state"]}
    tensors = {f"{key}/{name}": t.contiguous() for key, group in groups.items() for name, t in group.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.touch()
        mode = temporary_path.stat().st_mode  # follows the umask, which safetensors ignores
        save_file(tensors, temporary_path, {"progress": json.dumps(asdict(progress))})
        temporary_path.chmod(mode)


def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> tuple[Weights, Progress]:
    """Restore `model` and `optimizer` from `path`, and return the best epoch's weights and the progress.

    Also delete the temporary files that a process killed in `save_checkpoint` left beside `path`.

    Raises:
        UserError: The file is truncated or is not a checkpoint.
    """
    for pattern in (f".*.partial.{path.name}", ".tmp??????"):  # of write_atomically and of safetensors
        for temporary_path in path.parent.glob(pattern):
            temporary_path.unlink(missing_ok=True)
    groups: dict[str, Weights] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as stored:
            progress = Progress(**json.loads(stored.metadata()["progress"]))
            for key in stored.keys():  # noqa: SIM118 (not a dict)
                group, _, name = key.partition("/")
                groups[group][name] = stored.get_tensor(key).clone()
        model.load_state_dict(groups.pop("model"), strict=False)
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path}: corrupt checkpoint ({error}). Delete it to train from step 0.") from error
    best_weights = groups.pop("best", {})
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state = {
        int(index): {name: _match_strides(tensor, parameters[int(index)]) for name, tensor in tensors.items()}
        for index, tensors in groups.items()
    }
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return best_weights, progress


def _match_strides(moment: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """Return `moment` in the memory layout of `parameter`, or unchanged if it is Adam's step counter.

    Fused Adam pairs elements by memory offset, and weights converted from TensorFlow may be column-major.
    """
    return torch.empty_like(parameter).copy_(moment) if moment.shape == parameter.shape else moment
