"""Optimization settings that apply to every task. Importing this module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Hyperparameters of the training loop.

    Except for `batch_size`, the defaults are those of section 4.1 of *Spoiler in a Textstack*.

    Attributes:
        epochs: The maximum number of passes over the examples.
        learning_rate: AdamW's peak learning rate.
        batch_size: The number of examples per optimizer step, summed over all processes.
        micro_batch_size: The maximum number of examples per forward pass. Gradients are accumulated up to
            `batch_size`. With None, a token budget is chosen for the device and halved if memory runs out.
        head_learning_rate: The peak learning rate of the parameters outside the model's `base_model` or
            `encoder` attribute. With None, they use `learning_rate`.
        weight_decay: AdamW's weight decay. One-dimensional parameters (biases, layer norms) are exempt.
        warmup: The fraction of the steps over which the learning rate rises linearly to its peak. It then
            decays linearly to zero.
        max_gradient_norm: The L2 norm to which each step's gradient is clipped.
        patience: The number of epochs without a higher validation score after which training stops.
        mixed_precision: Whether to autocast to bfloat16 or float16 on devices that support it natively.
        seed: The seed of the batch order, of dropout, and of torch's generator during `Task.collate`.
        log_to: The names of Accelerate trackers, such as `tensorboard`, that receive the loss and the
            validation scores.

    Example:
        ```python
        settings = TrainingSettings(epochs=2, learning_rate=1e-4, head_learning_rate=1e-3)
        ```
    """

    epochs: int = 4
    learning_rate: float = 4e-5
    batch_size: int = 32
    micro_batch_size: int | None = None
    head_learning_rate: float | None = None
    weight_decay: float = 0.01
    warmup: float = 0.1
    max_gradient_norm: float = 1.0
    patience: int = 2
    mixed_precision: bool = True
    seed: int = 0
    log_to: Sequence[str] = ()
