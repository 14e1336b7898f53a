"""Loading a saved run."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tvtropes_baselines.prediction import Predictor
from tvtropes_books import UserError


def test_loading_imports_no_torch_and_leaves_the_environment_unchanged(tagger_run):
    """A new process is needed, because a module may set a variable only when it is first imported."""
    script = (
        "import json, os, sys; before = dict(os.environ); import tvtropes_baselines.prediction as p; "
        "p.Predictor.load(sys.argv[1]); print(json.dumps([before, dict(os.environ), list(sys.modules)]))"
    )
    environment = {
        name: os.environ[name] for name in ("PATH", "PYTHONPATH", "XDG_CACHE_HOME") if name in os.environ
    }
    output = subprocess.check_output([sys.executable, "-c", script, tagger_run], env=environment)
    before, after, modules = json.loads(output)
    assert after == before
    assert {"onnxruntime", "torch", "transformers", "sklearn"} & set(modules) == {"onnxruntime"}


@pytest.mark.parametrize(
    "file",
    [
        "weights.safetensors",
        "calibration.json",
        "encoder/model.safetensors",
        "encoder/tokenizer.json",
        "onnx/model.onnx",
        "onnx/graph.json",
        "onnx/tokenizer.json",
        "settings.json",
    ],
)
def test_the_error_names_a_corrupt_file(file, tagger_run, tmp_path):
    run = shutil.copytree(tagger_run, tmp_path / "run")
    (run / file).write_bytes((run / file).read_bytes()[:40])
    with pytest.raises(UserError, match=file.partition("/")[0]):
        Predictor.load(run)


def test_a_run_in_a_newer_format_is_rejected(tagger_run, tmp_path):
    settings = json.loads((tagger_run / "settings.json").read_text())
    (tmp_path / "settings.json").write_text(json.dumps(settings | {"format_version": 2}))
    with pytest.raises(UserError, match="Upgrade tvtropes-books"):
        Predictor.load(tmp_path)
