"""Coordination of the processes that torchrun starts. With a single process, torch is not imported."""

import atexit
import os
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from tvtropes_books import UserError

T = TypeVar("T")

# The other processes block in a collective operation while rank 0 scores a split.
_COLLECTIVE_TIMEOUT = timedelta(hours=12)


def get_world_size() -> int:
    """Return the number of processes that torchrun started, or 1 without torchrun."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def get_rank() -> int:
    """Return this process's index among all processes, or 0 if it is the only one."""
    return int(os.environ.get("RANK", "0")) if get_world_size() > 1 else 0


def is_main_process() -> bool:
    """Return whether this process has rank 0, which writes the files and the log."""
    return get_rank() == 0


def run_on_main_process(function: Callable[[], T]) -> T:
    """Call `function` on rank 0 only, and broadcast its result. Every process must make this call.

    Raises:
        UserError: On every process, if `function` raises it.
    """
    if get_world_size() == 1:
        return function()
    from torch import distributed

    init_process_group()
    try:
        outcome: list[T | UserError] = [function() if is_main_process() else UserError()]
    except UserError as error:
        outcome = [error]
    distributed.broadcast_object_list(outcome)  # overwrites the placeholder on the other ranks
    if isinstance(result := outcome[0], UserError):
        raise result
    return result


def init_process_group() -> None:
    """Under torchrun, initialize the default process group once, and select this process's GPU.

    Raises:
        UserError: The machine has CUDA, but fewer GPUs than processes.
    """
    if get_world_size() == 1:
        return
    from torch import cuda, distributed

    if distributed.is_initialized():
        return
    if cuda.is_available():
        if (local_rank := int(os.environ.get("LOCAL_RANK", "0"))) >= (gpu_count := cuda.device_count()):
            raise UserError(f"There are more processes than GPUs. Run torchrun --nproc-per-node {gpu_count}.")
        cuda.set_device(local_rank)
    backend = "nccl" if cuda.is_available() and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, timeout=_COLLECTIVE_TIMEOUT)
    atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
