"""The assignment of examples to optimizer steps, and the size of the micro-batches within a step."""

import numpy as np
import torch
from more_itertools import sliced
from numpy.typing import ArrayLike

from tvtropes_baselines.modeling import batching, devices
from tvtropes_baselines.modeling.tokenization import compute_even_sizes
from tvtropes_baselines.training.settings import TrainingSettings

MAX_BUCKET_SIZE = 32
_BYTES_PER_TOKEN = 2 * 2**20  # approximate activation memory of BERT-large in float32
_BYTES_PER_PARAMETER = 16  # float32 value, gradient and Adam's two moments


def plan_epoch(lengths: ArrayLike, settings: TrainingSettings, epoch: int) -> list[batching.Indices]:
    """Return the example indices of each step of `epoch`, sorted within a step by descending `lengths`.

    A step concatenates random buckets of at most `MAX_BUCKET_SIZE` examples of similar length, so a large
    batch mixes many lengths. The plan is independent of the device, the world size and the micro-batch
    size, so these may change when a run resumes.
    """
    lengths, bucket_sizes = np.asarray(lengths), compute_even_sizes(settings.batch_size, MAX_BUCKET_SIZE)
    rng = np.random.default_rng([settings.seed, epoch])
    buckets = batching.make_shuffled_batches(lengths, bucket_sizes, rng)
    steps = map(np.concatenate, sliced(buckets, len(bucket_sizes)))
    return [step[np.argsort(lengths[step], kind="stable")[::-1]] for step in steps]


def get_micro_batch_tokens(model: torch.nn.Module, device: torch.device) -> int:
    """Return the token budget of a micro-batch on `device`, within the GPU memory that `model` leaves."""
    if device.type == "cpu":
        return batching.CPU_BATCH_TOKENS
    model_bytes = _BYTES_PER_PARAMETER * sum(parameter.numel() for parameter in model.parameters())
    token_count = (devices.get_memory_bytes(device) - model_bytes) // _BYTES_PER_TOKEN
    return min(batching.GPU_BATCH_TOKENS, max(batching.CPU_BATCH_TOKENS, token_count))
