"""The training loop, for a CPU, one GPU, or data-parallel processes under torchrun."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from tvtropes_baselines import distributed, runs
from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.batching import Indices, make_sorted_batches
from tvtropes_baselines.training.batch_plan import get_micro_batch_tokens, plan_epoch
from tvtropes_baselines.training.checkpoint import (
    Progress,
    copy_trainable_weights,
    load_checkpoint,
    save_checkpoint,
)
from tvtropes_baselines.training.kernels import create_kernel_context
from tvtropes_baselines.training.monitoring import RemainingTimeEstimator, log_on_main_process, open_trackers
from tvtropes_baselines.training.settings import TrainingSettings
from tvtropes_books import UserError

MAX_LOSS_ROWS = 1000
# Checkpoints are at least CHECKPOINT_SECONDS apart, and take at most this fraction of the training time.
CHECKPOINT_SECONDS, CHECKPOINT_TIME_FRACTION = 10.0, 0.01

Example = TypeVar("Example")


@dataclass(frozen=True, kw_only=True)
class Task(Generic[Example]):
    """A model with its training data and validation function: the input of `train`.

    Attributes:
        model: A module for which `model(**batch)` returns the mean loss over the batch's examples, either
            as a tensor or as the `loss` attribute of its output.
        examples: The training examples, of any type that `collate` accepts.
        lengths: The length of each example in tokens. Examples of similar length are batched together.
        collate: A function from a list of examples to a batch. It may use torch's global random number
            generator, which is seeded at every step.
        validate: A function that returns the model's validation score, where higher is better. It is
            called after each epoch, in evaluation mode. With None, there is no early stopping.
        faster_alternative: The options that the log recommends if the run will take two hours or more.

    Example:
        ```python
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
        rows = [("The butler did it.", 1), ("A fine mystery.", 0)]
        examples = [{**tokenizer(text), "labels": label} for text, label in rows]
        task = Task(
            model=AutoModelForSequenceClassification.from_pretrained("FacebookAI/roberta-base"),
            examples=examples,
            lengths=[len(example["input_ids"]) for example in examples],
            collate=lambda batch: tokenizer.pad(batch, return_tensors="pt"),
        )
        ```
    """

    model: nn.Module
    examples: Sequence[Example]
    lengths: ArrayLike
    collate: Callable[[list[Example]], Mapping[str, torch.Tensor]]
    validate: Callable[[], float] | None = None
    faster_alternative: str = "a smaller --model, or --limit"


def train(task: Task[Any], settings: TrainingSettings, directory: str | Path | None = None) -> Progress:
    """Train `task.model` in place with AdamW, a linear schedule, gradient clipping and early stopping.

    The model ends on the training device, in evaluation mode, with the weights of the epoch that had the
    best validation score, or of the last epoch if the task has no `validate`. Under torchrun, every process
    must call this function with the same arguments.

    Args:
        task: The model and its data.
        settings: The hyperparameters.
        directory: A directory reserved for this run's `checkpoint.safetensors`, `history.jsonl` and tracker
            logs. If it already has a checkpoint, training resumes from it. With None, nothing is saved.

    Returns:
        The number of optimizer steps (`step`), each epoch's validation score (`scores`), the best epoch
        counted from 1 (`best_epoch`), and the rows of `history.jsonl` (`history`).

    Raises:
        UserError: The task has no examples, the loss or gradient is not finite, the device runs out of
            memory, the checkpoint is corrupt, or a tracker in `settings.log_to` is unavailable.

    Example:
        ```python
        progress = train(task, TrainingSettings(epochs=2), "runs/custom")
        print(progress.history[-1])
        ```
    """
    if not len(task.examples):
        raise UserError("There are no training examples.")
    directory = Path(directory) if directory else None
    loop = _TrainingLoop(task, settings, directory and directory / runs.CHECKPOINT_FILE)
    try:
        with open_trackers(settings, directory) as loop.trackers:
            loop.run_epochs()
    except (RuntimeError, MemoryError) as error:
        if not devices.is_out_of_memory(error):
            raise
        advice = "Free some memory, or try a smaller --model or --max-length."
        if half_size := loop.last_micro_batch_size // 2:
            advice = f"Repeat the command with --micro-batch-size {half_size} to resume."
        raise UserError(f"Out of memory on {devices.describe_device(loop.device)}. {advice}") from error
    finally:
        task.model.zero_grad()
    if directory and distributed.is_main_process():
        lines = (json.dumps(row) + "\n" for row in loop.progress.history)
        (directory / runs.HISTORY_FILE).write_text("".join(lines))
    return loop.progress


def get_training_device() -> torch.device:
    """Join torchrun's process group, if any, and return this process's device.

    Several processes train on CPUs unless they have CUDA, because gradients are reduced on no other device.
    """
    distributed.init_process_group()
    device = devices.get_best_device()
    return device if distributed.get_world_size() == 1 or device.type == "cuda" else torch.device("cpu")


def create_optimizer(model: nn.Module, settings: TrainingSettings) -> torch.optim.AdamW:
    """Return AdamW for `model` with BERT's constants, and no weight decay on biases and layer norms.

    Each parameter group stores its peak learning rate as `peak_lr`, which the schedule scales.
    """
    encoder: nn.Module = getattr(model, "base_model", getattr(model, "encoder", model))
    pretrained = set(encoder.parameters())
    groups: dict[tuple[float, float], dict[str, Any]] = {}
    for parameter in (parameter for parameter in model.parameters() if parameter.requires_grad):
        rate = (parameter not in pretrained and settings.head_learning_rate) or settings.learning_rate
        decay = settings.weight_decay if parameter.ndim > 1 else 0.0
        group = groups.setdefault((rate, decay), {"params": [], "peak_lr": rate, "weight_decay": decay})
        group["params"].append(parameter)
    return torch.optim.AdamW(groups.values(), betas=(0.9, 0.999), eps=1e-6, fused=True)


def compute_learning_rate_factor(step: float, step_count: int, warmup: float) -> float:
    """Return the schedule's value at `step`: from 0 to 1 over the fraction `warmup`, then back to 0."""
    peak_step = warmup * step_count
    return step / peak_step if step < peak_step else (step_count - step) / (step_count - peak_step)


class _TrainingLoop:
    """The state of one call of `train`."""

    def __init__(self, task: Task[Any], settings: TrainingSettings, checkpoint_path: Path | None) -> None:
        self.task, self.settings, self.checkpoint_path = task, settings, checkpoint_path
        self.device, self.lengths = get_training_device(), np.asarray(task.lengths)
        self.rank, self.world_size = distributed.get_rank(), distributed.get_world_size()
        self.kernel_context = create_kernel_context(self.device)
        self.max_tokens, self.last_micro_batch_size = get_micro_batch_tokens(task.model, self.device), 0
        self.steps_per_epoch = math.ceil(len(self.lengths) / settings.batch_size)
        self.step_count = self.steps_per_epoch * settings.epochs
        self.progress = Progress()
        self.best_weights: dict[str, torch.Tensor] = {}  # empty if the current weights are the ones to keep
        self.trackers: list[Any] = []

    def run_epochs(self) -> None:
        """Run the remaining steps under a progress bar, then restore the best epoch's weights."""
        self._initialize_state()
        losses: list[float] = []
        log_interval = math.ceil(self.step_count / MAX_LOSS_ROWS)
        with tqdm(
            desc="Training",
            total=self.step_count,
            initial=self.progress.step,
            unit="step",
            smoothing=0.02,
            mininterval=0.2 if sys.stderr.isatty() else 30,
            maxinterval=60,
            disable=self.rank > 0,
        ) as progress_bar:
            for indices in self._iterate_batches():
                losses = [*losses[-49:], self._run_step(indices)]
                progress_bar.set_postfix(loss=f"{np.mean(losses):.4f}", refresh=False)
                progress_bar.update()
                self.progress.step += 1
                if self.progress.step % log_interval == 0 or self.progress.step == self.step_count:
                    self._record_metric("loss", float(np.mean(losses[-log_interval:])))
        self.task.model.eval().load_state_dict(self.best_weights, strict=False)

    def _initialize_state(self) -> None:
        """Move the model to the device, create the optimizer, and load the checkpoint if there is one."""
        device_name = devices.describe_device(self.device)
        dtype = devices.get_fast_dtype(self.device, self.settings.mixed_precision)
        suffix = f", in each of {self.world_size} processes" if self.world_size > 1 else ""
        log_on_main_process(f"Training in {str(dtype).removeprefix('torch.')} on {device_name}{suffix}.")
        self.model = self.task.model.to(self.device)
        self.optimizer = create_optimizer(self.model, self.settings)
        if (path := self.checkpoint_path) and distributed.run_on_main_process(path.exists):
            self.best_weights, self.progress = load_checkpoint(path, self.model, self.optimizer)
            log_on_main_process(f"Resuming at step {self.progress.step:,} of {self.step_count:,}.")
        if self.world_size > 1:
            self.model = DistributedDataParallel(self.model, find_unused_parameters=True)
        self.scaler = torch.GradScaler(
            self.device.type, self.progress.loss_scale, enabled=dtype == torch.half
        )
        remaining_epochs = (self.step_count - self.progress.step) / self.steps_per_epoch
        token_count = remaining_epochs * self.lengths.sum() / self.world_size
        self.time_estimator = RemainingTimeEstimator(token_count, device_name, self.task.faster_alternative)
        self.next_save_time = time.monotonic() + CHECKPOINT_SECONDS

    def _iterate_batches(self) -> Iterator[Indices]:
        """Yield the example indices of each remaining step, until the last epoch or early stopping.

        Save a checkpoint before a step if one is due. Validate and save after each epoch.
        """
        progress, patience = self.progress, self.settings.patience
        while progress.step < self.step_count and len(progress.scores) - progress.best_epoch < patience:
            epoch, completed_step_count = divmod(progress.step, self.steps_per_epoch)
            self.model.train()
            for indices in plan_epoch(self.lengths, self.settings, epoch)[completed_step_count:]:
                if time.monotonic() >= self.next_save_time:
                    self._save_checkpoint()
                yield indices
            self.optimizer.zero_grad()
            self._validate_epoch(epoch + 1)
            self._save_checkpoint()

    def _run_step(self, indices: Indices) -> float:
        """Take one optimizer step on the examples at `indices`, and return their mean loss."""
        step, scaler = self.progress.step, self.scaler
        # Evaluated at the step's midpoint, so that neither the first nor the last step has a rate of 0.
        factor = compute_learning_rate_factor(step + 0.5, self.step_count, self.settings.warmup)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * factor
        loss = self._accumulate_with_retry(indices) / self.world_size
        if self.world_size > 1:
            torch.distributed.all_reduce(loss)
        scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.max_gradient_norm)
        # On gradient overflow the scaler skips the step and lowers its scale, which cannot help at scale 1.
        if not loss.isfinite() or (not norm.isfinite() and scaler.get_scale() <= 1):
            name, value = ("gradient", norm) if loss.isfinite() else ("loss", loss)
            advice = "Try a lower --learning-rate" + ", or --no-mixed-precision" * scaler.is_enabled()
            raise UserError(f"The {name} became {value.item()} at step {step + 1}. {advice}.")
        scaler.step(self.optimizer)
        scaler.update()
        return loss.item()

    def _accumulate_with_retry(self, indices: Indices) -> torch.Tensor:
        """Call `_accumulate_gradients` with this step's seed, and halve `max_tokens` until memory suffices.

        There is no retry with an explicit `micro_batch_size`, nor under torchrun, where one process cannot
        repeat a step alone.
        """
        seed = np.random.SeedSequence([self.settings.seed, self.progress.step, self.rank]).generate_state(1)
        while True:
            self.optimizer.zero_grad()
            try:
                with devices.fork_seeded_rng(int(seed[0]), self.device):
                    return self._accumulate_gradients(indices)
            except (RuntimeError, MemoryError) as error:
                is_size_fixed = self.settings.micro_batch_size or self.world_size > 1
                if is_size_fixed or self.last_micro_batch_size == 1 or not devices.is_out_of_memory(error):
                    raise
            self.max_tokens //= 2

    def _accumulate_gradients(self, indices: Indices) -> torch.Tensor:
        """Backpropagate this process's shard of `indices` in micro-batches, and return its weighted loss.

        The weights are such that the mean over processes is the mean loss of all of `indices`.
        """
        shard, model = indices[self.rank :: self.world_size], self.model
        batches = make_sorted_batches(self.lengths[shard], self.max_tokens, self.settings.micro_batch_size)
        weighted_batches = [(shard[batch], len(batch) * self.world_size / len(indices)) for batch in batches]
        total_loss = torch.zeros((), device=self.device)
        # A process with an empty shard must still join the all-reduce, so it runs one example at weight 0.
        for count, (batch, weight) in enumerate(weighted_batches or [(indices[:1], 0.0)], start=1):
            self.last_micro_batch_size = len(batch)
            is_last = count >= len(weighted_batches)
            with (
                model.no_sync()
                if isinstance(model, DistributedDataParallel) and not is_last
                else nullcontext()
            ):
                loss = self._compute_loss(batch) * weight
                self.scaler.scale(loss).backward()
            total_loss += loss.detach().sum()
            self.time_estimator.record_batch(int(self.lengths[batch].sum()))
        return total_loss

    def _compute_loss(self, indices: Indices) -> torch.Tensor:
        """Collate the examples at `indices`, and return the model's loss on them in float32."""
        batch = self.task.collate([self.task.examples[index] for index in indices.tolist()])
        inputs = devices.to_device(batch, self.device)
        with devices.autocast(self.device, self.settings.mixed_precision), self.kernel_context:
            output = self.model(**inputs)
        loss: torch.Tensor = getattr(output, "loss", output)
        return loss.float()

    def _validate_epoch(self, epoch: int) -> None:
        """Record the validation score of `epoch`, counted from 1, and copy the weights if it is the best."""
        if self.task.validate is None:
            return
        self.model.eval()
        with torch.no_grad(), devices.autocast(self.device, self.settings.mixed_precision):
            self.progress.scores.append(score := float(distributed.run_on_main_process(self.task.validate)))
        log_on_main_process(f"Epoch {epoch}: validation score {score:.4f}")
        self._record_metric("validation", score)
        if self.progress.best_epoch == epoch:
            is_last_epoch = epoch == self.settings.epochs
            self.best_weights = {} if is_last_epoch else copy_trainable_weights(self.task.model)

    def _record_metric(self, name: str, value: float) -> None:
        """Append the metric to the history at the current step, and send it to the trackers."""
        step, epoch = self.progress.step, round(self.progress.step / self.steps_per_epoch, 5)
        self.progress.history.append({"step": step, "epoch": epoch, name: round(value, 5)})
        for tracker in self.trackers:
            tracker.log({name: value}, step=step)

    def _save_checkpoint(self) -> None:
        """Save a checkpoint on the main process, and schedule the next one by the time that this took."""
        start_time = time.monotonic()
        if self.scaler.is_enabled():
            self.progress.loss_scale = self.scaler.get_scale()
        if (path := self.checkpoint_path) and self.rank == 0:
            save_checkpoint(path, self.task.model, self.optimizer, self.best_weights, self.progress)
        interval = (time.monotonic() - start_time) / CHECKPOINT_TIME_FRACTION
        self.next_save_time = start_time + max(CHECKPOINT_SECONDS, interval)
