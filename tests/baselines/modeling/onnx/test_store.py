"""The cache of ONNX models, for runs whose model is missing or stale."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from tvtropes_baselines import runs
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.modeling.loading import load_settings
from tvtropes_baselines.modeling.onnx import conversion, store
from tvtropes_baselines.modeling.storage import read_weights, write_weights
from tvtropes_baselines.prediction import Predictor
from tvtropes_books import UserError

pytestmark = pytest.mark.slow


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tvtropes-books" / "onnx"


@pytest.fixture
def unconverted_run(tagger_run, tmp_path, cache):
    return shutil.copytree(tagger_run, tmp_path / "run", ignore=shutil.ignore_patterns(runs.ONNX_DIRECTORY))


def load_metadata(run):
    with store.open_onnx_model(run, load_settings(run)) as (_, metadata):
        return metadata


def compute_logit(run, exact=False):
    scorer = Predictor.load(run, exact=exact).scorer
    return scorer.compute_logits([Document(["ann dies today."])]).sentences[0]


def test_new_run_is_converted_on_validation_data_without_cache(tagger_run, cache):
    metrics, metadata = runs.read_json(tagger_run / runs.METRICS_FILE), load_metadata(tagger_run)
    assert (metadata.trial["on"], metadata.trial["sentences"]) == (
        "validation",
        metrics["validation"]["sentences"],
    )
    assert metadata.trial["roc_auc"][metadata.number_type] == metrics["validation"]["roc_auc"]
    assert not cache.exists()


def test_concurrent_loads_convert_once_and_do_not_modify_run(unconverted_run, cache, caplog):
    before = {path: path.stat().st_mtime_ns for path in [unconverted_run, *unconverted_run.rglob("*")]}
    with ThreadPoolExecutor(3) as executor:
        metadata = list(executor.map(load_metadata, [unconverted_run] * 3))
    assert metadata == [load_metadata(unconverted_run)] * 3
    assert (metadata[0].number_type, metadata[0].trial) == ("float32", None)
    assert caplog.text.count("Converting") == 1
    assert before == {
        path: path.stat().st_mtime_ns for path in [unconverted_run, *unconverted_run.rglob("*")]
    }


def test_changed_weights_invalidate_onnx_model(tagger_run, tmp_path, cache):
    run = shutil.copytree(tagger_run, tmp_path / "run")
    weights = read_weights(run / runs.WEIGHTS_FILE)
    write_weights(
        weights | {"sentence_head.bias": weights["sentence_head.bias"] + torch.ones(1) * 5},
        run / runs.WEIGHTS_FILE,
    )
    assert compute_logit(run) == pytest.approx(compute_logit(tagger_run) + 5, abs=0.2)


def test_retraining_replaces_onnx_model(tagger_run, entries, encoder, tmp_path, cache):
    run = shutil.copytree(tagger_run, tmp_path / "run")
    train_baseline("bert", entries, run, model=encoder(), epochs=1, limit=20, overwrite=True)
    assert compute_logit(run) == pytest.approx(compute_logit(run, exact=True), abs=0.05)
    assert not cache.exists()


def test_run_loads_with_unwritable_cache(unconverted_run, tmp_path):
    (tmp_path / "cache").write_text("a file, which not even root can write into")
    assert compute_logit(unconverted_run) == pytest.approx(
        compute_logit(unconverted_run, exact=True), abs=0.2
    )


def test_interrupted_or_stale_conversion_is_not_cached(unconverted_run, cache, monkeypatch):
    def convert_while_run_changes(run, settings, digest, directory, validation):
        (directory / "graph.json").write_text("{}")
        (run / runs.SETTINGS_FILE).write_text((run / runs.SETTINGS_FILE).read_text() + "\n")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="was replaced"):
        patch.setattr(conversion, "convert_run", convert_while_run_changes)
        load_metadata(unconverted_run)
    assert not list(cache.rglob("graph.json"))
    (partial_directory := cache / f"{store._hash_run(unconverted_run)}.partial").mkdir()
    (partial_directory / "model.onnx").write_text("truncated")
    assert compute_logit(unconverted_run) == pytest.approx(
        compute_logit(unconverted_run, exact=True), abs=0.2
    )
    assert not partial_directory.exists()


def flip_middle_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x40
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.onnx", flip_middle_byte),
        ("model.onnx", Path.unlink),
        ("tokenizer.json", lambda path: path.write_bytes(path.read_bytes()[:100])),
        ("graph.json", lambda path: path.write_bytes(b"")),
    ],
    ids=["flipped bit", "missing model", "truncated tokenizer", "empty metadata"],
)
def test_damaged_cache_is_rebuilt_once(name, damage, unconverted_run, cache, caplog):
    expected = compute_logit(unconverted_run)
    [path] = cache.glob(f"*/{name}")
    damage(path)
    assert [compute_logit(unconverted_run) for _ in range(2)] == [expected, expected]
    assert (caplog.text.count("Converting"), caplog.text.count("it is rebuilt")) == (2, 1)
