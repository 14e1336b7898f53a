"""Selection of the torch device and floating-point type, and queries about the hardware."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|ALLOC_FAILED")


def get_best_device() -> torch.device:
    """Return the current accelerator if torch can use one, and otherwise the CPU."""
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return accelerator or torch.device("cpu")


@cache
def get_cpu_features() -> frozenset[str]:
    """Return the CPU's instruction set extensions, without underscores, such as "avx512bf16"."""
    if hasattr(torch.cpu, "get_capabilities"):
        names = [name for name, is_present in torch.cpu.get_capabilities().items() if is_present]
    else:  # older torch releases lack that function
        names = path.read_text().split() if (path := Path("/proc/cpuinfo")).exists() else []
    return frozenset(name.replace("_", "") for name in names)


def get_fast_dtype(device: torch.device, mixed_precision: bool = True) -> torch.dtype:
    """Return the 16-bit type that `device` supports natively, or float32 if `mixed_precision` is off.

    Without native support the result is also float32, which is faster than an emulated 16-bit type.
    """
    if mixed_precision and device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    uses_onednn = mixed_precision and device.type == "cpu" and torch.backends.mkldnn.is_available()
    return torch.bfloat16 if uses_onednn and "avx512bf16" in get_cpu_features() else torch.float32


def autocast(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Return a mixed-precision context, which is a no-op unless `enabled` and `device` has a fast type."""
    if (dtype := get_fast_dtype(device, enabled)) != torch.float32:
        return torch.autocast(device.type, dtype)
    return torch.autocast("cpu", enabled=False)


def get_memory_bytes(gpu: torch.device) -> int:
    """Return the total memory of `gpu`. Batch sizes derived from free memory would not be reproducible."""
    if gpu.type == "mps":
        return torch.mps.recommended_max_memory()
    return int(torch.get_device_module(gpu).get_device_properties(gpu).total_memory)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation. On MPS and the CPU, only its message shows that."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def to_device(batch: Mapping[str, torch.Tensor], device: torch.device) -> dict[str, torch.Tensor]:
    """Copy the tensors of `batch` to `device`. On CUDA, the copy does not wait for the previous batch."""
    return {name: tensor.to(device, non_blocking=device.type == "cuda") for name, tensor in batch.items()}


@contextmanager
def fork_seeded_rng(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the generators of the CPU and `device` with `seed`, and restore their states after the block."""
    gpus = [device] if device and device.type != "cpu" else []
    with torch.random.fork_rng(gpus, device_type=gpus[0].type if gpus else "cpu"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.get_device_module(gpu).manual_seed(seed)
        yield


def describe_device(device: torch.device) -> str:
    """Return a name for `device` to use in messages, such as "a CPU with 4 threads"."""
    if device.type == "cpu":
        thread_count = torch.get_num_threads()
        return f"a CPU with {thread_count} thread{'s' * (thread_count != 1)}"
    return "Apple MPS" if device.type == "mps" else torch.get_device_module(device).get_device_name(device)
