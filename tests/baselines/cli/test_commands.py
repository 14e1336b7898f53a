"""The commands `baseline`, `blend`, `pretrain` and `grid`."""

import hashlib
import json
import re
import shutil
from dataclasses import replace

import click
import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import save_file

from tests.baselines import tiny
from tvtropes_baselines import runs
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.recipes import RECIPES, make_settings
from tvtropes_baselines.workflows import grid
from tvtropes_books.cli import main


def test_list_shows_every_recipe(cli):
    assert [line.split()[0] for line in cli("baseline", "--list").stdout.splitlines()[1:]] == list(RECIPES)


@pytest.mark.parametrize("command", ["baseline", "blend", "pretrain", "grid"])
def test_help_lists_every_option_once_under_a_heading(command, cli):
    grouped, _, ungrouped = cli(command, "--help").stdout.partition("Other options:")
    options = [p.opts[0] for p in main.get_command(None, command).params if isinstance(p, click.Option)]
    assert sorted(re.findall(r"^  (--[\w-]+)", grouped, re.M)) == sorted(set(options) - {"--list"})
    assert ungrouped.split()[0] in ("--list", "-h,")


@pytest.mark.parametrize(
    "arguments",
    [
        "baseline linear --data INPUT",
        "baseline linear --data DATA --exclude INPUT",
        "baseline linear --data DATA --background INPUT",
        "baseline linear --data DATA --genres-file INPUT",
        "pretrain --data INPUT",
        "blend RUN RUN --data INPUT",
    ],
)
def test_out_cannot_replace_an_input_file(arguments, cli, entries, linear_run, tmp_path):
    out = shutil.copytree(linear_run, tmp_path / "run")
    path = shutil.copy(entries / "train.jsonl", out / "predictions.jsonl")
    paths = {"INPUT": path, "DATA": entries, "RUN": linear_run}
    result = cli(*(paths.get(word, word) for word in arguments.split()), "--out", out, "--overwrite")
    assert result.exit_code == 1
    assert "predictions.jsonl would be overwritten" in result.stderr
    assert path.read_bytes() == (entries / "train.jsonl").read_bytes()


def test_out_cannot_replace_a_member_of_the_teacher(cli, entries, linear_run, tmp_path):
    member = shutil.copytree(linear_run, tmp_path / "members/0")
    result = cli(
        "baseline", "student", "--data", entries, "--teacher", tmp_path, "--out", member, "--overwrite"
    )
    assert "Choose another --out" in result.stderr


def test_out_may_contain_an_input_that_is_not_a_file_of_the_run(cli, entries, linear_run, tmp_path):
    out = shutil.copytree(linear_run, tmp_path / "run")
    data = shutil.copytree(entries, out / "data")
    assert cli("baseline", "linear", "--data", data, "--out", out, "--overwrite").exit_code == 0
    assert (data / "train.jsonl").read_bytes() == (entries / "train.jsonl").read_bytes()


@pytest.mark.slow
def test_baseline_saves_a_run_whose_metrics_evaluate_reproduces(
    cli, encoder, movies, tmp_path, monkeypatch, full_reports
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(movies, "data")
    output = cli("baseline", "electra", "--model", encoder("electra"), "--epochs", 1).stdout
    run = tmp_path / "runs/electra"
    assert {path.name for path in run.iterdir()} == {
        *("settings.json", "metrics.json", "calibration.json", "predictions.jsonl", "roc.png", "pr.png"),
        *("encoder", "onnx", "weights.safetensors", "seen.safetensors", "history.jsonl"),
    }
    assert {path.suffix for path in (run / "encoder").iterdir()} == {".json", ".safetensors"}
    checksum = hashlib.sha256((movies / "train.balanced.csv").read_bytes()).hexdigest()
    assert runs.read_settings(run)["data"]["sha256"]["train"] == checksum

    stored, scores = runs.read_json(run / "metrics.json"), json.loads(cli("evaluate", run, "--json").stdout)
    assert scores == {name: value for name, value in stored.items() if name != "validation"}
    assert all(isinstance(scores[name], float) for name in ("roc_auc", "pr_auc", "accuracy", "f1"))
    assert (
        next(line for line in output.splitlines() if "ROC AUC" in line).split()[2]
        == f"{scores['roc_auc']:.3f}"
    )
    rows = [json.loads(line)["sentences"][0] for line in (run / "predictions.jsonl").read_text().splitlines()]
    assert sum(row["is_spoiler"] == row["label"] for row in rows) / 60 == pytest.approx(
        scores["accuracy"], abs=1e-5
    )
    assert scores["threshold"] == stored["validation"]["threshold"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sentence,spoiler\nTea.,False\n", "only one class"),
        ("sentence,spoiler\n", "has no rows"),
        ("sentence,spoiler\nTea.\n", "line 2"),
    ],
)
def test_invalid_test_data_fails_before_the_model_is_loaded(content, message, cli, movies, tmp_path):
    data = shutil.copytree(movies, tmp_path / "data")
    (data / "test.balanced.csv").write_text(content)
    result = cli("baseline", "electra", "--data", data, "--out", tmp_path / "run", "--model", tmp_path)
    assert result.exit_code == 1
    assert "test.balanced.csv" in result.stderr
    assert message in result.stderr
    assert not (tmp_path / "run").exists()


def test_failed_download_names_the_model_and_the_alternative(cli, movies, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    result = cli(
        "baseline", "electra", "--data", movies, "--out", tmp_path / "run", "--model", "example/absent"
    )
    assert result.exit_code == 1
    assert "Cannot download the model example/absent" in result.stderr
    assert "--model" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda directory: (directory / "model.safetensors").unlink(), "not a model"),
        (lambda directory: [path.unlink() for path in directory.glob("tokenizer*")], "has no tokenizer"),
        (
            lambda directory: save_file({"other": torch.ones(1)}, directory / "model.safetensors"),
            "do not match",
        ),
    ],
)
def test_incomplete_model_directory_is_rejected(corrupt, message, cli, encoder, movies, tmp_path):
    corrupt(directory := shutil.copytree(encoder(), tmp_path / "model"))
    assert (
        message
        in cli("baseline", "bert", "--data", movies, "--out", tmp_path / "run", "--model", directory).stderr
    )


def test_missing_genres_error_names_the_option(cli, movies, tmp_path):
    result = cli("baseline", "linear", "--data", movies, "--out", tmp_path, "--genres", "append")
    assert "--genres-file" in result.stderr


@pytest.mark.slow
def test_grid_runs_table_13_and_reuses_finished_runs(cli, encoder, entries, movies, tmp_path):
    corpora = [f"--data={path}" for path in (movies, entries, tiny.write_goodreads(tmp_path / "goodreads"))]
    command = ("grid", *corpora, "--out", tmp_path / "grid", "--model", encoder(), "--epochs=1", "--limit=12")
    rows = json.loads(cli(*command, "--json").stdout)
    numbers = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI"]
    assert list(dict.fromkeys(row["number"] for row in rows)) == numbers
    assert [row["number"] for row in rows if row["split"] == "test"] == ["II", "II", "IV", "IV", "XI"]
    second_result = cli(*command)
    assert "Training" not in second_result.stderr
    assert second_result.stdout.splitlines()[len(rows)].split()[-2] == f"{rows[-1]['roc_auc']:.4f}"
    assert "Paper" not in second_result.stdout


def test_grid_finds_runs_by_their_settings(entries, tmp_path):
    corpus = open_corpus(entries)
    train_baseline("linear", corpus, tmp_path / "entries-linear-earlier")
    settings = make_settings("linear", "entries")
    assert grid.find_run_directory(
        tmp_path, corpus, "linear", replace(settings, micro_batch_size=2)
    ).name.endswith("earlier")
    assert not grid.find_run_directory(tmp_path, corpus, "linear", replace(settings, seed=1)).exists()
