import json
import shutil

import pytest

from tests.baselines.clickbait.support import (
    get_error,
    get_output,
    invoke_clickbait,
    make_post,
    predict_records,
    read_files,
)
from tests.baselines.tiny import write_json_lines
from tvtropes_baselines.clickbait.modeling.networks import SpanNetwork, TypeNetwork
from tvtropes_baselines.clickbait.training import HeldOutScores

pytestmark = pytest.mark.slow


@pytest.fixture
def posts(tmp_path):
    return write_json_lines(tmp_path / "posts.jsonl", map(make_post, range(500, 503)))


def run_until_interrupt(monkeypatch, arguments, submodel):
    """Run the command, and raise `KeyboardInterrupt` when `submodel` is validated after its second epoch."""
    record_epoch = HeldOutScores.record_epoch

    def record_or_interrupt(self, scores):
        if self.path.parent.name == submodel and self.by_epoch:
            raise KeyboardInterrupt
        return record_epoch(self, scores)

    with monkeypatch.context() as patch:
        patch.setattr(HeldOutScores, "record_epoch", record_or_interrupt)
        assert invoke_clickbait(*arguments).exit_code != 0


def test_interrupted_overwrite_keeps_old_run_and_resumes_unfinished_submodel(
    train_arguments, clickbait_run, tmp_path, monkeypatch, posts
):
    run = shutil.copytree(clickbait_run, tmp_path / "run")
    train_arguments = [*train_arguments, "--epochs", 2, "--overwrite"]
    run_until_interrupt(monkeypatch, train_arguments, "spoilers")
    assert read_files(run) == read_files(clickbait_run)
    assert predict_records(run, posts) == predict_records(clickbait_run, posts)

    get_output(*train_arguments, "--out", tmp_path / "uninterrupted")
    monkeypatch.setattr(TypeNetwork, "save", None)  # fails if the classifier is trained again
    assert invoke_clickbait(*train_arguments).stderr.count("Resuming") == 1
    assert read_files(run) == read_files(tmp_path / "uninterrupted")
    assert {path.name for path in run.iterdir()} == {"types", "spoilers"}


@pytest.mark.parametrize("submodel", ["types", "spoilers"])
def test_resume_allows_only_a_new_micro_batch_size(train_arguments, monkeypatch, submodel):
    run_until_interrupt(monkeypatch, train_arguments := [*train_arguments, "--epochs", 2], submodel)
    assert "unfinished run with other settings" in get_error(*train_arguments, "--seed", 1)
    result = invoke_clickbait(*train_arguments, "--micro-batch-size", 2)
    assert "Resuming" in result.stderr
    assert [len(metrics["by_epoch"]) for metrics in json.loads(result.stdout).values()] == [2, 2]


def test_concurrent_command_on_same_directory_is_rejected(train_arguments, tmp_path, monkeypatch, posts):
    errors, save = [], SpanNetwork.save

    def save_after_concurrent_command(network, directory):
        errors.append(get_error(*train_arguments, "--only", "types", "--overwrite"))
        save(network, directory)

    monkeypatch.setattr(SpanNetwork, "save", save_after_concurrent_command)
    get_output(*train_arguments)
    assert "Another command is writing" in errors[0]
    assert "spoiler" in predict_records(tmp_path / "run", posts)[0]


def test_submodels_are_trained_and_replaced_independently(train_arguments, tmp_path, posts):
    run = tmp_path / "run"
    get_output(*train_arguments, "--only", "spoilers")
    assert "has no type classifier" in get_error("predict", run, posts)
    modification_time = (run / "spoilers/metrics.json").stat().st_mtime_ns
    get_output(*train_arguments)
    types = read_files(run, "types")
    assert "a finished run" in get_error(*train_arguments)
    assert "not a model" in get_error(*train_arguments, "--overwrite", "--model", tmp_path)
    assert read_files(run, "types") == types
    get_output(*train_arguments, "--only", "types", "--overwrite", "--learning-rate", 0.1)
    assert read_files(run, "types") != types
    assert (run / "spoilers/metrics.json").stat().st_mtime_ns == modification_time
    assert "spoiler" in predict_records(run, posts)[0]
    shutil.rmtree(run / "spoilers")
    assert list(predict_records(run, posts)[0]) == ["uuid", "spoilerType"]
