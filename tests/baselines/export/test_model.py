"""The export of a run as a model for inference."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.baselines import tiny
from tvtropes_baselines import runs
from tvtropes_baselines.evaluation import evaluate
from tvtropes_baselines.export.model import export_run
from tvtropes_baselines.prediction import Predictor
from tvtropes_books import UserError

pytestmark = pytest.mark.slow
STORED = Path(__file__).parents[2] / "stored" / "format-1"
TEXT = "Ann sings today. Bob dies slowly."


@pytest.fixture(scope="module")
def export(tmp_path_factory, tagger_run):
    export_run(tagger_run, out := tmp_path_factory.mktemp("exports") / "tagger")
    return out


def read_files(directory):
    return {p.relative_to(directory).as_posix(): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


def test_export_matches_run_without_torch(export, tagger_run):
    script = """if True:
        import sys
        class ImportBlocker:
            def find_spec(name, *_):
                if name in ("torch", "transformers", "onnx", "matplotlib", "accelerate"):
                    raise ModuleNotFoundError(name=name)
        sys.meta_path.insert(0, ImportBlocker)
        from tvtropes_books.cli import main
        main(["predict", sys.argv[1]], standalone_mode=False)
        main(["evaluate", sys.argv[1], "--data", sys.argv[2], "--json"])
    """
    command = [sys.executable, "-c", script, export, tagger_run.parent / "data"]
    row, scores = subprocess.check_output(command, input=TEXT, text=True).split("\n", 1)
    assert json.loads(row) == Predictor.load(tagger_run).predict(TEXT).to_row()
    stored = runs.read_json(tagger_run / runs.METRICS_FILE)
    assert all(json.loads(scores)[name] == stored[name] for name in ("roc_auc", "brier", "word_f1"))


def test_export_has_training_hashes_but_no_text_or_paths(export, tagger_run, tmp_path):
    files = read_files(export)
    assert files.keys() == {
        *("README.md", "settings.json", "metrics.json", "calibration.json", "seen.safetensors"),
        *("onnx/model.onnx", "onnx/graph.json", "onnx/tokenizer.json"),
    }
    entries = [entry for split in ("train", "validation", "test") for entry in tiny.make_entries(split, 40)]
    private = {
        str(tmp_path.parent),
        sys.prefix,
        *(e.work for e in entries),
        *(e.sentences[0].text for e in entries),
    }
    assert not [(name, text) for name, data in files.items() for text in private if text.encode() in data]
    leaked = shutil.copy(tagger_run.parent / "data/train.jsonl", tmp_path / "renamed.jsonl")
    with pytest.raises(UserError, match="are in the training data"):
        evaluate(export, leaked)


def test_model_card_has_licence_scores_and_data_size(export):
    _, header, card = (export / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(header)["license"] == "cc-by-nc-sa-3.0"
    metrics = runs.read_json(export / runs.METRICS_FILE)
    expected = [
        f"{metrics['word_f1']:.3f}",
        f"{metrics['training']['sentences']:,} sentences",
        "CC BY-NC-SA 3.0",
    ]
    assert all(text in card for text in expected)


def test_teacher_corpus_affects_the_licence(export, tmp_path):
    run = shutil.copytree(export, tmp_path / "run")
    settings = runs.read_settings(run)
    runs.write_json(run / runs.SETTINGS_FILE, settings | {"teacher_run": {"data": {"corpus": "goodreads"}}})
    export_run(run, tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text()
    assert all(text in card for text in ("license: other", "academic use only", "CC BY-NC-SA 3.0"))


@pytest.mark.parametrize("name", ["linear", "bert", "blend"])
def test_stored_run_exports_with_all_members(name, cli, tmp_path):
    assert "MB" in cli("export", STORED / "runs" / name, "--out", tmp_path / "out").stdout
    assert Predictor.load(tmp_path / "out").predict(TEXT) == Predictor.load(STORED / "runs" / name).predict(
        TEXT
    )
    assert not [file for file in read_files(tmp_path) if "predictions" in file or "encoder" in file]


def test_overwrite_replaces_only_an_export(export, linear_run, cli, tmp_path):
    out, trained = (
        shutil.copytree(export, tmp_path / "out"),
        shutil.copytree(linear_run, tmp_path / "trained"),
    )
    assert "--overwrite" in cli("export", linear_run, "--out", out).stderr
    assert "not an export" in cli("export", export, "--out", trained, "--overwrite").stderr
    assert (read_files(out), read_files(trained)) == (read_files(export), read_files(linear_run))
    assert cli("export", linear_run, "--out", out, "--overwrite").exit_code == 0
    assert not (out / runs.ONNX_DIRECTORY).exists()


def test_unsupported_operations_are_rejected(export, entries, cli, tmp_path):
    out = ("--out", tmp_path / "out")
    assert "runs only in torch" in cli("export", STORED / "runs/han", *out).stderr
    assert "has not finished" in cli("export", STORED / "runs/unfinished", *out).stderr
    assert "for a corpus" in cli("export", export, "--to", "spacy", *out).stderr
    assert "--exact needs its run" in cli("predict", export, "--exact").stderr
    assert "is an export" in cli("baseline", "tagger", "--from", export, "--data", entries, *out).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("relative_path", [".", "members/0", ".."])
def test_export_never_replaces_its_source(tmp_path, relative_path):
    export_run(STORED / "runs/linear", tmp_path / "outer")
    export_run(STORED / "runs/blend", source := tmp_path / "outer/blend")
    files = read_files(tmp_path)
    with pytest.raises(UserError, match="--out"):
        export_run(source, source / relative_path, overwrite=True)
    assert read_files(tmp_path) == files


def test_failed_export_leaves_no_directory(tmp_path):
    with pytest.raises(UserError, match="only in torch"):
        export_run(STORED / "runs/han", tmp_path / "exports/han")
    assert not list(tmp_path.iterdir())


def test_overwritten_export_keeps_permissions(tmp_path):
    export_run(STORED / "runs/linear", out := tmp_path / "out")
    modes = {out: 0o700, out / runs.WEIGHTS_FILE: 0o600}
    for path, mode in modes.items():
        path.chmod(mode)
    export_run(STORED / "runs/linear", out, overwrite=True)
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes
