"""The training loop: accumulation, early stopping, errors, resuming and data parallelism."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.baselines.training.linear_task import SETTINGS, SlopeModel, make_linear_task
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.storage import create_network
from tvtropes_baselines.recipes import make_settings
from tvtropes_baselines.training import monitoring, trainer
from tvtropes_baselines.training.objectives import spoilers
from tvtropes_books import UserError


def load_weights(run):
    return load_file(run / "encoder/model.safetensors") | load_file(run / "weights.safetensors")


def test_gradient_accumulation_matches_one_large_batch():
    unsplit, accumulated = make_linear_task(), make_linear_task()
    trainer.train(unsplit, replace(SETTINGS, batch_size=50, micro_batch_size=50))
    trainer.train(accumulated, replace(SETTINGS, batch_size=50, micro_batch_size=7))
    assert accumulated.model.slope.item() == pytest.approx(unsplit.model.slope.item())
    assert unsplit.model.slope.item() > 0.1


def test_step_examples_are_independent_of_the_micro_batch_size():
    def record_steps(micro_batch_size):
        batches = []
        task = make_linear_task(
            lengths=np.arange(50) * 7, collate=lambda x: batches.append(x) or {"x": torch.tensor(x)}
        )
        trainer.train(task, replace(SETTINGS, batch_size=40, micro_batch_size=micro_batch_size))
        assert max(map(len, batches)) <= (micro_batch_size or 40)
        return [set(step) for step in np.split(np.concatenate(batches), [40, 50, 90, 100, 140])]

    assert record_steps(None) == record_steps(3) == record_steps(32)


def test_early_stopping_restores_the_best_epoch():
    slopes = []

    def record_slope():
        slopes.append(task.model.slope.item())
        return [0.5, 0.8, 0.7, 0.8, 0.9][len(slopes) - 1]

    task = make_linear_task(validate=record_slope)
    progress = trainer.train(task, replace(SETTINGS, epochs=9))
    assert (progress.scores, progress.best_epoch) == ([0.5, 0.8, 0.7, 0.8], 2)
    assert task.model.slope.item() == slopes[1] != slopes[-1]


@pytest.mark.parametrize(
    ("first_seconds", "later_seconds", "expected_seconds", "estimate"),
    [
        (25, 2, 41, "about 5 more minutes"),  # the first micro-batch is not timed
        (10, 48, 58, "about 2 hours on a CPU"),
        (55, 55, 55, "about 2 hours on a CPU"),  # a step takes 18 minutes
    ],
)
def test_remaining_time_is_logged_within_a_minute(
    first_seconds, later_seconds, expected_seconds, estimate, monkeypatch
):
    durations, messages = [], []

    def collate_slowly(examples):
        durations.append(later_seconds if durations else first_seconds)
        return {"x": torch.tensor(examples)}

    monkeypatch.setattr(devices, "get_best_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(monitoring, "time", SimpleNamespace(monotonic=lambda: sum(durations)))
    monkeypatch.setattr(monitoring, "LONG_RUN_SECONDS", 3600)
    monkeypatch.setattr(monitoring.logger, "info", lambda text: messages.append((sum(durations), text)))
    trainer.train(
        make_linear_task(collate=collate_slowly, faster_alternative="minilm"),
        replace(SETTINGS, micro_batch_size=1),
    )
    (_, first_message), (seconds, message) = messages
    assert first_message.startswith("Training in float32 on a CPU")
    assert seconds == expected_seconds
    assert estimate in message
    assert ("try minilm" in message) == ("hours" in estimate)


def test_nan_loss_stops_training():
    with pytest.raises(UserError, match="The loss became nan at step 1"):
        trainer.train(make_linear_task(examples=[float("nan")] * 50), SETTINGS)


def test_infinite_gradient_stops_training_before_the_update():
    class SquareRootModel(SlopeModel):
        def forward(self, x):
            return self.slope.sqrt().sum()

    task = make_linear_task(model=SquareRootModel())
    with pytest.raises(UserError, match="The gradient became inf at step 1"):
        trainer.train(task, SETTINGS)
    assert task.model.slope.item() == 0


@pytest.mark.slow
def test_training_leaves_modules_and_rng_state_unchanged(encoder, movies):
    def get_module_state():
        modules = [(type(m), sorted(vars(m)), len(m._forward_pre_hooks)) for m in network.modules()]
        return modules, network.encoder.config._attn_implementation

    model, documents = encoder(dropout=0.1), open_corpus(movies).load_split("validation")
    random_state = torch.get_rng_state()
    settings = make_settings("bert", "movies", model=model, epochs=2)
    network, _ = create_network(settings, tags_words=False)
    before = get_module_state()
    spoilers.initialize_heads(network, documents.labels)
    trainer.train(spoilers.create_spoiler_task(network, documents, documents), settings)
    assert get_module_state() == before
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(parameter.grad is None for parameter in network.parameters())
    assert network.encoder(torch.tensor([[2, 7, 3]])).last_hidden_state.shape[1] == 3


ENVIRONMENT_SCRIPT = """
import os, sys
# These libraries set variables of their own when they are imported.
import onnxruntime, sklearn, torch._dynamo, transformers.modeling_utils

expected = dict(os.environ)
from tvtropes_baselines.baseline import train_baseline

train_baseline("bert", sys.argv[1], sys.argv[2], model=sys.argv[3], epochs=1, limit=8, test=False)
assert os.environ == expected, os.environ.items() ^ expected.items()
"""


@pytest.mark.slow
def test_importing_and_training_leave_the_environment_unchanged(encoder, movies, tmp_path):
    # A new process with few variables, because this one has already imported the package and run commands.
    names = os.environ.keys() & {"HOME", "LD_LIBRARY_PATH", "PATH", "PYTHONPATH", "SYSTEMROOT", "TMPDIR"}
    command = [sys.executable, "-c", ENVIRONMENT_SCRIPT, movies, tmp_path / "run", encoder()]
    result = subprocess.run(command, capture_output=True, text=True, env={n: os.environ[n] for n in names})
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_interrupted_run_resumes_to_identical_weights(encoder, entries, tmp_path, monkeypatch, caplog):
    model = encoder("electra", dropout=0.1, quirk="transposed")

    def train_tagger(name, **changes):
        options = {"model": model, "epochs": 2, "limit": 40, "batch_size": 8, **changes}
        train_baseline("tagger", entries, tmp_path / name, **options)
        return load_weights(tmp_path / name)

    def save_and_interrupt(*arguments, save=trainer.save_checkpoint):
        save(*arguments)
        if arguments[-1].step == 7:
            raise KeyboardInterrupt

    expected = train_tagger("uninterrupted")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
        patch.setattr(trainer, "CHECKPOINT_TIME_FRACTION", 1)
        patch.setattr(trainer, "save_checkpoint", save_and_interrupt)
        train_tagger("interrupted")
    with pytest.raises(UserError, match=r"unfinished run with other settings \(seed\)"):
        train_tagger("interrupted", seed=1)
    torch.testing.assert_close(train_tagger("interrupted"), expected, rtol=0, atol=0)
    assert "Resuming at step 7 of 10" in caplog.text
    assert not (tmp_path / "interrupted/checkpoint.safetensors").exists()
    assert not torch.equal(train_tagger("other", seed=1)["word_head.weight"], expected["word_head.weight"])


@pytest.mark.slow
def test_two_torchrun_processes_match_one_process(encoder, movies, tmp_path):
    directory = encoder()
    # The last step has one example, so one process has an empty shard.
    options = {
        "epochs": 2,
        "limit": 49,
        "batch_size": 16,
        "micro_batch_size": 8,
        "dropout": 0,
        "learning_rate": 1e-3,
    }
    train_baseline("bert", movies, tmp_path / "one", model=directory, mixed_precision=False, **options)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--master-addr=127.0.0.1", f"--master-port={port}", "-m", "tvtropes_books", "baseline", "bert"),
        *(
            f"--data={movies}",
            f"--out={tmp_path / 'two'}",
            f"--model={directory}",
            "--no-mixed-precision",
            "--json",
        ),
        *(f"--{name.replace('_', '-')}={value}" for name, value in options.items()),
    ]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["training"]["steps"] == 8
    torch.testing.assert_close(
        load_weights(tmp_path / "two"), load_weights(tmp_path / "one"), rtol=0, atol=1e-4
    )
