"""GPU code paths, tested on the CPU with stubs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.baselines.training.linear_task import SETTINGS, SlopeModel, make_linear_task
from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.batching import make_sorted_batches
from tvtropes_baselines.training import trainer
from tvtropes_baselines.training.batch_plan import get_micro_batch_tokens, plan_epoch
from tvtropes_books import UserError

CUDA = torch.device("cuda")
MIXED_PRECISION_SETTINGS = replace(SETTINGS, mixed_precision=True)


@pytest.fixture
def float16_gpu(monkeypatch):
    monkeypatch.setattr(devices, "get_fast_dtype", lambda _, mixed: torch.float16 if mixed else torch.float32)


@pytest.mark.parametrize(("has_bfloat16", "dtype"), [(True, torch.bfloat16), (False, torch.float16)])
def test_gpu_uses_the_16_bit_type_that_it_supports(has_bfloat16, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)
    assert devices.get_fast_dtype(CUDA) == dtype
    assert devices.get_fast_dtype(CUDA, mixed_precision=False) == torch.float32
    assert devices.get_fast_dtype(torch.device("mps")) == torch.float32


@pytest.mark.parametrize("mixed_precision", [True, False])
def test_float16_gradients_are_unscaled_before_clipping(mixed_precision, float16_gpu, monkeypatch):
    def record_gradient_norms(settings):
        norms = []

        def clip_gradients(*arguments, clip=torch.nn.utils.clip_grad_norm_):
            norms.append((norm := clip(*arguments)).item())
            return norm

        with monkeypatch.context() as patch:
            patch.setattr(torch.nn.utils, "clip_grad_norm_", clip_gradients)
            trainer.train(make_linear_task(), settings)
        return norms

    norms = record_gradient_norms(replace(SETTINGS, mixed_precision=mixed_precision))
    assert norms == pytest.approx(record_gradient_norms(SETTINGS))
    assert 0 < max(norms) < 1


def test_nan_loss_is_reported_with_loss_scaling(float16_gpu):
    with pytest.raises(UserError, match=r"The loss became nan at step 1.*--no-mixed-precision"):
        trainer.train(make_linear_task(examples=[float("nan")] * 50), MIXED_PRECISION_SETTINGS)


def test_overflow_lowers_the_loss_scale_and_resuming_restores_it(float16_gpu, tmp_path):
    class Float16Model(SlopeModel):
        def forward(self, x):
            return ((self.slope.half() - 3) ** 2).sum()

    # The gradient starts at -6, and float16 overflows above 65,504: 2**13 is the largest scale that fits.
    task = make_linear_task(model=Float16Model())
    assert trainer.train(task, MIXED_PRECISION_SETTINGS, tmp_path).loss_scale == 2**13
    assert task.model.slope.item() > 0.1
    assert trainer.train(task, replace(MIXED_PRECISION_SETTINGS, epochs=4), tmp_path).loss_scale == 2**13


@pytest.mark.parametrize(("gigabytes", "tokens"), [(4, 2048), (16, 7168), (80, 16384)])
def test_micro_batch_tokens_scale_with_gpu_memory(gigabytes, tokens, monkeypatch):
    monkeypatch.setattr(devices, "get_memory_bytes", lambda _: gigabytes * 2**30)
    # 2**27 parameters need 2 GiB, so 16 GiB leaves 14 GiB: 7,168 tokens of 2 MiB. The others are clamped.
    model = torch.nn.Linear(2**14, 2**13, bias=False, device="meta")
    assert get_micro_batch_tokens(model, CUDA) == tokens


def test_batch_of_512_needs_at_most_five_micro_batches_on_a_large_gpu():
    lengths = np.random.default_rng(0).gamma(3, 9, 5120).astype(int) + 2
    steps = plan_epoch(lengths, replace(SETTINGS, batch_size=512), 0)
    assert sum(len(list(make_sorted_batches(lengths[step], 16384))) for step in steps) <= 5 * len(steps)


class MemoryLimitedModel(SlopeModel):
    """From its third forward pass on, raise `error` for a batch larger than `max_batch_size`."""

    def __init__(self, max_batch_size, error=None):
        super().__init__()
        self.max_batch_size, self.call_count, self.error = (
            max_batch_size,
            0,
            error or torch.OutOfMemoryError("CUDA out of memory."),
        )

    def forward(self, x):
        self.call_count += 1
        if len(x) > self.max_batch_size and self.call_count > 2:
            raise self.error
        return super().forward(x)


def get_expected_slope():
    """Return the slope that training reaches without a memory limit."""
    trainer.train(task := make_linear_task(), SETTINGS)
    return pytest.approx(task.model.slope.item())


@pytest.mark.parametrize("error", [None, RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")])
def test_out_of_memory_error_advises_a_micro_batch_size_that_resumes(error, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "CHECKPOINT_TIME_FRACTION", float("inf"))
    with pytest.raises(UserError, match=r"^Out of memory on .* with --micro-batch-size 10 to resume\.$"):
        trainer.train(
            make_linear_task(model=MemoryLimitedModel(12, error)),
            replace(SETTINGS, micro_batch_size=20),
            tmp_path,
        )
    trainer.train(
        task := make_linear_task(model=MemoryLimitedModel(12)),
        replace(SETTINGS, micro_batch_size=10),
        tmp_path,
    )
    assert "Resuming at step 3 of 9" in caplog.text
    assert task.model.slope.item() == get_expected_slope()


def test_automatic_micro_batch_size_is_halved_until_it_fits():
    trainer.train(task := make_linear_task(model=MemoryLimitedModel(3)), SETTINGS)
    assert task.model.slope.item() == get_expected_slope()
    with pytest.raises(UserError, match="smaller --model"):
        trainer.train(make_linear_task(model=MemoryLimitedModel(0)), SETTINGS)


def test_other_runtime_errors_are_not_reported_as_out_of_memory():
    with pytest.raises(RuntimeError, match="shapes"):
        trainer.train(
            make_linear_task(model=MemoryLimitedModel(0, RuntimeError("shapes do not match"))), SETTINGS
        )
