"""Length-bucketed batching, which minimizes padding, and the padding itself."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from tvtropes_baselines.modeling import devices
from tvtropes_books import UserError

Indices = NDArray[np.int64]
T = TypeVar("T")

BATCHES_PER_POOL = 100  # leaves about 2% padding, while batches still differ between epochs
# A CPU is fastest on a batch that fits its cache. A GPU needs a much larger one to be saturated.
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 2048, 16384


def make_shuffled_batches(
    lengths: ArrayLike, sizes: int | list[int], rng: np.random.Generator
) -> list[Indices]:
    """Partition examples into training batches of similar lengths, in random order.

    Examples are shuffled, and then sorted by length within random pools of `BATCHES_PER_POOL` batches.

    Args:
        lengths: The token count of each example.
        sizes: The batch size, or a list of sizes to cycle through. The last batch takes the remainder.
        rng: The source of randomness.

    Returns:
        The example indices of each batch.
    """
    lengths, size_cycle = np.asarray(lengths), np.atleast_1d(sizes)
    ends = np.tile(size_cycle, len(lengths) // size_cycle.sum() + 1).cumsum()
    batches = np.split(rng.permutation(len(lengths)), ends[ends < len(lengths)])
    order = rng.permutation(len(batches))
    for start in range(0, len(batches), BATCHES_PER_POOL):
        pooled_batches = [batches[index] for index in order[start : start + BATCHES_PER_POOL]]
        pool = np.concatenate(pooled_batches)
        pool = pool[np.argsort(lengths[pool], kind="stable")]
        for batch in pooled_batches:
            batch[:], pool = pool[: len(batch)], pool[len(batch) :]
    return batches


def make_sorted_batches(
    lengths: ArrayLike, max_tokens: int = CPU_BATCH_TOKENS, max_examples: int | None = None
) -> Iterator[Indices]:
    """Partition examples into batches by decreasing length.

    Sizes are balanced so that the last batch is not tiny. A batch ends early where that saves more than
    `max_tokens / 16` padding tokens, which outweighs the overhead of another batch.

    Args:
        lengths: The token count of each example.
        max_tokens: The maximum padded size of a batch. A longer example forms a batch by itself.
        max_examples: The maximum number of examples in a batch, which replaces the limit on tokens.

    Yields:
        The example indices of each batch.
    """
    lengths = np.asarray(lengths, dtype=np.int64).clip(min=1)
    remaining = np.argsort(-lengths, kind="stable")
    while count := len(remaining):
        width = int(lengths[remaining[0]])
        batch_count = math.ceil(count / (max_examples or max(1, max_tokens // width)))
        batch = remaining[: math.ceil(count / batch_count)]
        while (savings := (width - lengths[batch]) * np.arange(len(batch), 0, -1)).max() > max_tokens // 16:
            batch = batch[: savings.argmax()]
        yield batch
        remaining = remaining[len(batch) :]


def run_batches(
    lengths: ArrayLike, device: torch.device, run_batch: Callable[[Indices], T]
) -> Iterator[tuple[Indices, T]]:
    """Run inference in length-sorted batches, and retry in halves any batch that runs out of memory.

    Args:
        lengths: The token count of each example.
        device: The device that `run_batch` uses, which determines the batch size.
        run_batch: A function from example indices to the model's output.

    Yields:
        The example indices and the output of each batch.

    Raises:
        UserError: A single example does not fit in memory.
    """
    max_tokens = CPU_BATCH_TOKENS if device.type == "cpu" else GPU_BATCH_TOKENS
    pending = list(make_sorted_batches(lengths, max_tokens))[::-1]
    while pending:
        indices = pending.pop()
        try:
            output = run_batch(indices)
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
            if len(indices) == 1:
                name = devices.describe_device(device)
                raise UserError(f"Out of memory on {name}, even with a batch size of 1.") from error
            pending += np.array_split(indices, 2)
        else:
            yield indices, output


def pad_rows(rows: Sequence[Sequence[int] | NDArray[np.integer]], value: int = 0) -> torch.Tensor:
    """Stack `rows` into an int64 matrix, padded on the right with `value`."""
    padded = np.full((len(rows), max(map(len, rows))), value, dtype=np.int64)
    for padded_row, row in zip(padded, rows, strict=True):
        padded_row[: len(row)] = row
    return torch.from_numpy(padded)


def pad_tokens(rows: Sequence[Sequence[int] | NDArray[np.integer]], pad_id: int) -> dict[str, torch.Tensor]:
    """Return an encoder's `input_ids` and `attention_mask` for `rows` of token ids, padded with `pad_id`."""
    input_ids, lengths = pad_rows(rows, pad_id), torch.tensor([len(row) for row in rows])
    mask = torch.arange(input_ids.shape[1]) < lengths[:, None]
    return {"input_ids": input_ids, "attention_mask": mask.long()}
