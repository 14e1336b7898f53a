"""Replacements for torch functions that are slow in training on a CPU, or unsupported on Apple's MPS.

A `TorchFunctionMode` intercepts the calls inside a `with` block, on the current thread only, so neither the
model nor torch is patched. Each replacement has the signature of torch's function, and returns None to fall
back to it.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from tvtropes_baselines.modeling import devices

_MIN_ONEDNN_MULTIPLICATIONS = 2**24  # below this, oneDNN's setup costs more than it saves


def create_kernel_context(device: torch.device) -> AbstractContextManager[Any]:
    """Return a reusable context for forward passes on `device`. It has no effect except on a CPU or MPS."""
    return KernelOverrides(device) if device.type in ("cpu", "mps") else nullcontext()


class KernelOverrides(TorchFunctionMode):
    """Override attention and, if `device` is an AMD CPU with AVX-512, linear layers."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.overrides: dict[object, Callable[..., Tensor | None]] = {}
        self.overrides[functional.scaled_dot_product_attention] = compute_attention
        uses_onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()
        # SSE4a identifies an AMD CPU, on which oneDNN uses AVX-512 and MKL, torch's default, does not.
        if uses_onednn and {"sse4a", "avx512f"} <= devices.get_cpu_features():
            self.overrides[functional.linear] = compute_onednn_linear

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        override, kwargs = self.overrides.get(func), kwargs or {}
        result = override(*args, **kwargs) if override and not _is_gradient_checkpointing() else None
        return func(*args, **kwargs) if result is None else result


def compute_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """Compute scaled dot-product attention with dropout by explicit matrix products.

    With dropout, torch's function is slow on a CPU, and raises an error on MPS in a frozen layer.
    """
    if not dropout_p or is_causal or enable_gqa:
        return None
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0.0, torch.finfo(scores.dtype).min / 2)
        scores = scores + attn_mask.to(scores.dtype)
    return functional.dropout(scores.softmax(-1), dropout_p) @ value


def _is_gradient_checkpointing() -> bool:
    """Return whether the current operation may be recomputed in the backward pass.

    The recomputation runs outside this mode and must give the same result, so nothing may be overridden.
    Reentrant checkpointing disables gradients, and non-reentrant checkpointing sets saved-tensor hooks.
    """
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("a hook is set"):
            return not torch.is_grad_enabled()
    except RuntimeError:
        return True


def compute_onednn_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """Compute a large float32 `functional.linear`, forward and backward, with oneDNN."""
    is_supported = input.is_cpu and input.dtype == weight.dtype == torch.float32 and weight.ndim == 2
    is_large = input.numel() * len(weight) >= _MIN_ONEDNN_MULTIPLICATIONS
    if not (is_supported and is_large) or torch.is_autocast_enabled("cpu"):
        return None
    rows = input.reshape(-1, input.shape[-1]).to_mkldnn()
    return functional.linear(rows, weight.contiguous(), bias).to_dense().view(*input.shape[:-1], -1)
