"""Conversion of networks to ONNX, and inference with ONNX Runtime."""

import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tests.baselines import tiny
from tvtropes_baselines import runs
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.modeling import transformer
from tvtropes_baselines.modeling.loading import load_scorer, load_settings, prepare_scorer
from tvtropes_baselines.modeling.onnx import conversion
from tvtropes_baselines.modeling.onnx.session import OnnxMetadata, OnnxScorer
from tvtropes_baselines.modeling.storage import create_network, save_network
from tvtropes_baselines.prediction import Predictor
from tvtropes_baselines.recipes import make_settings

pytestmark = pytest.mark.slow
DOCUMENTS = [
    Document(["ann walks.", "tea " * 100, "?"], "gag", {"poetry": 3}, labels=[True, False, False]),
    Document(["bob sings home."], labels=[False]),
    Document(["", "cid dies today."], labels=[False, True]),
]


@pytest.fixture(autouse=True)
def _disable_gpu(monkeypatch):
    monkeypatch.setattr("tvtropes_baselines.modeling.loading._has_gpu", lambda: False)


def create_converted_network(directory, recipe, model, **overrides):
    """Save and convert an untrained network, and return it with the scorer that `predict` would use."""
    settings = make_settings(recipe, "books", model=model, **overrides)
    network, tokenizer = create_network(settings, tags_words=recipe == "tagger")
    torch.manual_seed(0)
    for parameter in network.parameters():  # initial biases and norms are equal, so a swap would go unnoticed
        parameter.data += 0.05 * torch.randn_like(parameter)
    save_network(network, tokenizer, directory)
    return network.eval(), prepare_scorer(directory, settings, DocumentStore(DOCUMENTS))


def compute_max_difference(*scorers):
    """Return the largest difference between the sentence and word logits of two `scorers`."""
    outputs = (scorer.compute_logits(DOCUMENTS) for scorer in scorers)
    first, second = (np.concatenate([logits.sentences, *logits.words]) for logits in outputs)
    return np.abs(first - second).max()


@pytest.mark.parametrize(
    ("recipe", "family", "overrides"),
    [
        ("bert", "bert", {"head": "pooled", "genres": "vector"}),
        ("electra-seq", "electra", {"genres": "append"}),
        ("albert", "albert", {}),
        ("tagger", "roberta", {}),
        ("modernbert", "modernbert", {"head": "pooled"}),
        ("tagger", "xlnet", {}),
        ("tagger", "deberta-v2", {}),
    ],
)
def test_int8_logits_are_close_to_torch(recipe, family, overrides, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "MAX_ROC_AUC_DROP", 1)
    network, scorer = create_converted_network(tmp_path, recipe, encoder(family), **overrides)
    metadata = OnnxMetadata.read(tmp_path / runs.ONNX_DIRECTORY)
    assert (metadata.number_type, metadata.failure) == ("int8", "")
    assert isinstance(scorer, OnnxScorer)
    assert 1e-5 < compute_max_difference(scorer, network) < 0.05


@pytest.mark.parametrize(("drop", "number_type"), [(0.0029, "int8"), (0.0031, "float32")])
def test_float32_is_kept_if_int8_loses_too_much_roc_auc(drop, number_type, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(
        conversion, "_compute_roc_auc", lambda _, documents, name: 0.8 - drop * (name == "int8")
    )
    network, scorer = create_converted_network(tmp_path, "tagger", encoder())
    assert OnnxMetadata.read(tmp_path / runs.ONNX_DIRECTORY).number_type == number_type
    assert (compute_max_difference(scorer, network) < 1e-5) == (number_type == "float32")


@pytest.mark.parametrize(
    "pool",
    [
        lambda states, batch: states[batch["rows"], 0].lgamma(),
        lambda states, batch: states[batch["rows"], 0] * int(states.shape[1]),
    ],
    ids=["an unknown operator", "a trace that fits one length"],
)
def test_failed_export_falls_back_to_torch(pool, encoder, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(transformer, "_compute_segment_means", pool)
    monkeypatch.setattr(logging.root, "handlers", [])
    _, scorer = create_converted_network(tmp_path, "tagger", encoder())
    assert isinstance(scorer, transformer.TransformerNetwork)
    assert OnnxMetadata.read(tmp_path / runs.ONNX_DIRECTORY).failure
    assert (capfd.readouterr().out, logging.root.handlers) == ("", [])


def test_torch_is_used_on_gpu(tagger_run, monkeypatch):
    monkeypatch.setattr("tvtropes_baselines.modeling.loading._has_gpu", lambda: True)
    assert isinstance(load_scorer(tagger_run, load_settings(tagger_run)), transformer.TransformerNetwork)


def test_logits_are_independent_of_batch_and_thread_count(tagger_run, monkeypatch):
    scorer = load_scorer(tagger_run, load_settings(tagger_run))
    documents = [Document.from_entry(entry) for entry in tiny.make_entries("test", 30)]
    unbatched = [scorer.compute_logits([document]) for document in documents]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    batched = scorer.compute_logits(documents)
    assert batched.sentences.tolist() == [logit for output in unbatched for logit in output.sentences]
    assert np.concatenate(batched.words) == pytest.approx(
        np.concatenate([w for a in unbatched for w in a.words])
    )


@pytest.mark.parametrize("exact", [False, True])
def test_predictor_is_thread_safe(exact, tagger_run):
    predictor = Predictor.load(tagger_run, exact=exact)
    texts = [
        " ".join(s.text.capitalize() for s in entry.sentences) for entry in tiny.make_entries("test", 60)
    ]
    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(predictor.predict, texts)) == list(map(predictor.predict, texts))


def test_onnx_runtime_is_imported_without_telemetry_and_environment_is_restored(tmp_path):
    """A stub `onnxruntime` prints the variable. The import must be the first, so it needs a new process."""
    (tmp_path / "onnxruntime.py").write_text("import os; print(os.getenv('ORT_DISABLE_TELEMETRY'))")
    code = "import os, tvtropes_baselines.modeling.onnx; print(os.getenv('ORT_DISABLE_TELEMETRY'))"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert output.split() == ["1", "None"]
