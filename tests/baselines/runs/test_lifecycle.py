"""A finished run survives termination, a repeated or concurrent command, and a full disk."""

import errno
import json
import os
import shutil
import stat
from itertools import count
from pathlib import Path

import pytest
from safetensors import SafetensorError

from tvtropes_baselines import runs
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.runs import lifecycle
from tvtropes_baselines.training import calibration, trainer
from tvtropes_books import UserError


class Killed(BaseException):
    pass


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and ".training" not in path.parts)
    return {str(path.relative_to(directory)): path.read_text() for path in files}


def write_run(directory, version, overwrite=False, callback=lambda staging_directory: None):
    with lifecycle.stage_run_directory(directory, overwrite) as stage_run:
        staging_directory = stage_run({"kind": "ssc", "version": version})
        (staging_directory / runs.ENCODER_DIRECTORY).mkdir(exist_ok=True)
        names = [runs.CHECKPOINT_FILE, runs.WEIGHTS_FILE, f"encoder/{version}"]
        for name in [*names, "roc.png"] if version == "old" else names:
            (staging_directory / name).write_text(version)
        callback(staging_directory)
        runs.write_json(staging_directory / runs.METRICS_FILE, {"version": version})


def raise_killed(*_):
    raise Killed


def test_a_kill_at_any_file_operation_leaves_the_old_run_or_the_new(tmp_path, monkeypatch):
    expected_files = {}
    for version in ("old", "new"):
        write_run(tmp_path / version, version)
        (tmp_path / version / "notes.txt").write_text("mine")
        expected_files[version] = read_files(tmp_path / version)
    versions = []
    for kill_index in count():
        directory, operation_indices = shutil.copytree(tmp_path / "old", tmp_path / str(kill_index)), count()

        def wrap_operation(operation, kill_index=kill_index, operation_indices=operation_indices):
            # All later operations fail too, so no cleanup runs.
            return lambda *a, **k: (
                raise_killed() if next(operation_indices) >= kill_index else operation(*a, **k)
            )

        with monkeypatch.context() as patch:
            for name in ("mkdir", "rename", "replace", "unlink", "rmdir"):
                patch.setattr(os, name, wrap_operation(getattr(os, name)))
            try:
                write_run(directory, "new", overwrite=True)
                break
            except Killed:
                pass
        versions.append(runs.read_settings(directory)["version"])
        assert read_files(directory) == expected_files[versions[-1]]
        write_run(directory, "new", overwrite=True)
        assert read_files(directory) == expected_files["new"]
        assert not (directory / ".training").exists()
    assert len(versions) > 20
    assert versions == sorted(versions, reverse=True) and set(versions) == {"old", "new"}


def test_concurrent_command_is_rejected_without_affecting_the_first(tmp_path):
    def start_concurrent_command(staging_directory):
        with pytest.raises(UserError, match="Another command is writing"):
            write_run(tmp_path, "new", overwrite=True)
        with pytest.raises(UserError, match="has not finished"):
            runs.read_settings(tmp_path)

    write_run(tmp_path, "old", callback=start_concurrent_command)
    assert read_files(tmp_path)[runs.WEIGHTS_FILE] == "old"


@pytest.mark.parametrize("journal_name", ["clearing.json", "filling.json"])
def test_stored_journal_is_completed_on_reading(tmp_path, journal_name):
    write_run(tmp_path / "new", "new")
    expected_files, directory = read_files(tmp_path / "new"), tmp_path / "run"
    if journal_name == "clearing.json":
        write_run(directory, "old")
    shutil.copytree(tmp_path / "new", directory / ".training/staging")
    (directory / ".training" / journal_name).write_text('[""]')

    assert runs.read_settings(directory)["version"] == "new"
    assert read_files(directory) == expected_files


def test_unfinished_run_is_discarded_only_with_overwrite(tmp_path):
    with pytest.raises(Killed):
        write_run(tmp_path, "old", callback=raise_killed)
    with pytest.raises(UserError, match=r"other settings \(version\)"):
        write_run(tmp_path, "new")
    with (
        pytest.raises(UserError, match="another command's"),
        lifecycle.stage_run_directory(tmp_path, True, ["types"]),
    ):
        pass
    write_run(tmp_path, "new", overwrite=True)
    assert "old" not in read_files(tmp_path).values()


@pytest.mark.slow
def test_repeating_an_overwrite_resumes_it_even_with_a_smaller_micro_batch(
    linear_run, encoder, entries, tmp_path, monkeypatch, caplog
):
    run = shutil.copytree(linear_run, tmp_path / "run")
    options = {"model": encoder(), "epochs": 2, "limit": 40, "batch_size": 8, "overwrite": True}
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(
            trainer, "save_checkpoint", lambda *a, save=trainer.save_checkpoint: raise_killed(save(*a))
        )
        train_baseline("minilm", entries, run, **options)
    assert runs.read_settings(run)["kind"] == "linear"
    with pytest.raises(UserError, match="Cannot download"):
        train_baseline("minilm", entries, run, **options | {"model": "a/typo"})
    train_baseline("minilm", entries, run, micro_batch_size=2, **options)
    assert "Resuming at step" in caplog.text
    assert runs.read_settings(run)["kind"] == "ssc"


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        SafetensorError(f"I/O error: {os.strerror(errno.ENOSPC)} (os error 28)"),
    ],
)
def test_a_full_disk_gives_one_line_and_keeps_the_old_run(
    error, cli, linear_run, entries, tmp_path, monkeypatch
):
    def raise_error(*_):
        raise error

    run = shutil.copytree(linear_run, tmp_path / "run")
    monkeypatch.setattr(calibration, "save_curves", raise_error)
    [line] = cli(
        "baseline", "linear", "--data", entries, "--out", run, "--overwrite", "--seed", 1
    ).stderr.splitlines()
    assert f"{run}: cannot be written (No space left on device)" in line
    assert runs.read_settings(run)["seed"] == 0


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_every_file_follows_the_umask(umask, mode, entries, tmp_path):
    previous_umask = os.umask(umask)
    try:
        train_baseline("linear", entries, tmp_path / "run")
    finally:
        os.umask(previous_umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "run").iterdir()} == {mode}


@pytest.mark.slow
def test_finished_run_is_replaced_only_with_overwrite_and_user_files_are_preserved(
    cli, movies, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    train = ("baseline", "linear", "--data", movies, "--out")
    assert cli(*train, "run").exit_code == 0
    assert "already holds a finished run" in cli(*train, "run").stderr
    Path("run/notes.txt").write_text("mine")
    assert (
        json.loads(cli(*train, "run", "--overwrite", "--no-test", "--json").stdout)["split"] == "validation"
    )
    assert Path("run/notes.txt").read_text() == "mine"
    Path("settings.json").write_text("{}")
    assert "is not a run directory" in cli(*train, ".", "--overwrite").stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "settings.json"]
