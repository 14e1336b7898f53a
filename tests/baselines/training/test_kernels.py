"""The overrides of torch functions, against torch's implementations."""

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tvtropes_baselines.modeling.encoders import load_encoder
from tvtropes_baselines.training.kernels import compute_onednn_linear, create_kernel_context

CPU, MPS = torch.device("cpu"), torch.device("mps")


@pytest.mark.parametrize("device", [CPU, MPS])
def test_attention_with_dropout_matches_torch_without_calling_its_function(device, encoder):
    class RejectAttention(torch.overrides.TorchFunctionMode):
        """Fail on torch's attention function, as MPS does in a frozen layer."""

        def __torch_function__(self, func, types, args=(), kwargs=None):
            assert func is not functional.scaled_dot_product_attention
            return func(*args, **(kwargs or {}))

    model = load_encoder(encoder(), attention_probs_dropout_prob=1e-9).requires_grad_(False)
    ids = torch.tensor([[2, 7, 8, 3], [2, 9, 3, 0]])
    expected = model(ids, ids != 0).last_hidden_state
    with RejectAttention(), create_kernel_context(device):
        torch.testing.assert_close(model.train()(ids, ids != 0).last_hidden_state, expected)


@pytest.mark.parametrize("reentrant", [True, False])
def test_gradient_checkpointing_uses_one_dropout_mask_in_both_passes(reentrant):
    # With identity values, the output is the attention matrix, whose column sums are the values' gradient.
    zeros, values = torch.zeros(1, 1, 30, 30), torch.eye(30)[None, None].requires_grad_()
    with create_kernel_context(CPU):
        attend = functional.scaled_dot_product_attention
        weights = checkpoint(attend, zeros, zeros, values, None, 0.5, use_reentrant=reentrant)
    weights.sum().backward()
    assert (weights == 0).any()
    torch.testing.assert_close(values.grad[..., 0], weights.sum(-2))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch was built without oneDNN")
@pytest.mark.parametrize("frozen", [(), (0,), (1, 2), (1,), (2,)])
@pytest.mark.parametrize("has_bias", [True, False])
def test_onednn_linear_matches_torch_in_output_and_gradients(frozen, has_bias):
    torch.manual_seed(0)
    input_, weight = torch.randn(40, 8, 256).transpose(0, 1), torch.randn(256, 300).T
    tensors = [input_, weight, torch.randn(300)] if has_bias else [input_, weight]
    trainable = [t.requires_grad_() for index, t in enumerate(tensors) if index not in frozen]
    output_gradient = torch.randn(8, 40, 300)
    actual, expected = (
        (output, *torch.autograd.grad(output, trainable, output_gradient))
        for output in (compute_onednn_linear(*tensors), functional.linear(*tensors))
    )
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)
