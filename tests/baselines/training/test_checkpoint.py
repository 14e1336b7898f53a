"""Saving and loading checkpoints, including after failed writes."""

import errno
import os
from pathlib import Path

import pytest
import torch

from tests.baselines.training.linear_task import SETTINGS
from tvtropes_baselines.training import checkpoint
from tvtropes_baselines.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from tvtropes_baselines.training.trainer import create_optimizer
from tvtropes_books import UserError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.safetensors"


def create_model_and_optimizer():
    """Return a linear layer whose weight is column-major, and its optimizer."""
    model = torch.nn.Linear(3, 4, bias=False)
    model.weight.data = torch.arange(12.0).view(3, 4).T
    return model, create_optimizer(model, SETTINGS)


def run_step(model, optimizer):
    optimizer.zero_grad()
    model(torch.tensor([1.0, -2.0, 30.0])).square().sum().backward()
    optimizer.step()


def test_adam_moments_are_restored_for_column_major_weights(path):
    uninterrupted, resumed = create_model_and_optimizer(), create_model_and_optimizer()
    run_step(*uninterrupted)
    save_checkpoint(path, *uninterrupted, {}, Progress(1))
    load_checkpoint(path, *resumed)
    run_step(*uninterrupted)
    run_step(*resumed)
    assert torch.equal(resumed[0].weight, uninterrupted[0].weight)


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
def test_checkpoint_permissions_follow_the_umask(path):
    previous_umask = os.umask(0o027)
    try:
        save_checkpoint(path, *create_model_and_optimizer(), {}, Progress())
    finally:
        os.umask(previous_umask)
    assert path.stat().st_mode & 0o777 == 0o640


def test_checkpoint_is_synced_before_it_is_renamed(path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        os, "fsync", lambda file: calls.append((os.fstat(file.fileno()).st_size, path.exists()))
    )
    save_checkpoint(path, *create_model_and_optimizer(), {}, Progress())
    assert calls == [(path.stat().st_size, False)]


def test_full_disk_leaves_only_the_previous_checkpoint(path, monkeypatch):
    def write_truncated_file(tensors, temporary_path, metadata):
        temporary_path.write_bytes(b"truncated")
        raise OSError(errno.ENOSPC, "No space left on device")

    save_checkpoint(path, *create_model_and_optimizer(), {}, Progress(1))
    monkeypatch.setattr(checkpoint, "save_file", write_truncated_file)
    with pytest.raises(OSError, match="No space"):
        save_checkpoint(path, *create_model_and_optimizer(), {}, Progress(2))
    assert list(path.parent.iterdir()) == [path]
    assert load_checkpoint(path, *create_model_and_optimizer())[1].step == 1


def test_loading_deletes_the_temporary_files_of_a_killed_write(path, monkeypatch):
    def write_and_exit(tensors, temporary_path, metadata):
        temporary_path.with_name(".tmpAb12Cd").write_bytes(b"truncated")  # as safetensors names it
        raise SystemExit

    save_checkpoint(path, *create_model_and_optimizer(), {}, Progress(1))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(checkpoint, "save_file", write_and_exit)
        patch.setattr(Path, "unlink", lambda *_, **__: None)  # a killed process runs no cleanup
        save_checkpoint(path, *create_model_and_optimizer(), {}, Progress(2))
    assert len(list(path.parent.iterdir())) == 3
    assert load_checkpoint(path, *create_model_and_optimizer())[1].step == 1
    assert list(path.parent.iterdir()) == [path]


def test_truncated_checkpoint_error_names_the_file(path):
    save_checkpoint(path, *create_model_and_optimizer(), {}, Progress())
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(UserError, match=r"checkpoint\.safetensors: corrupt"):
        load_checkpoint(path, *create_model_and_optimizer())
