"""The notebooks run from top to bottom on the bundled sample, with a tiny encoder instead of a download."""

import re
from dataclasses import fields
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.baselines import tiny
from tvtropes_books import Entry, Trope, Work

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


def run_notebook(name, directory, overrides=""):
    """Execute a notebook in `directory`, and return its text output and its number of images."""
    notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
    [parameters] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    parameters.source += f"\n{overrides}"
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": directory}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    mime_bundles = [output.get("data") or {"text/plain": output.text} for output in outputs]
    assert not list(directory.iterdir()), "the notebook left files in its working directory"
    text = "\n".join(data.get("text/html") or data["text/plain"] for data in mime_bundles)
    return text, sum("image/png" in data for data in mime_bundles)


@pytest.mark.slow
def test_dataset_notebook_runs(tmp_path):
    text, image_count = run_notebook("dataset.ipynb", tmp_path)
    assert "<mark>" in text and "Works in more than one split: 0" in text and image_count == 1
    assert all(
        f"<th>{field.name}</th>" in text for record in (Entry, Work, Trope) for field in fields(record)
    )


@pytest.mark.slow
def test_training_notebook_runs(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    encoder = tiny.make_encoder(tmp_path_factory.mktemp("encoder"))
    text, image_count = run_notebook(
        "training.ipynb", tmp_path, f"ENCODER, NER_MODEL, EPOCHS = {encoder!r}, None, 1"
    )
    assert "word_f1" in text and "lower_without_span" in text and "<iframe" in text and image_count == 1


def test_notebooks_have_no_outputs_or_absolute_paths():
    paths = sorted(NOTEBOOKS.glob("*.ipynb"))
    assert [path.name for path in paths] == ["dataset.ipynb", "training.ipynb"]
    for path in paths:
        assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)
        assert not re.search(
            r"(?<![\w.}/<])/(?:home|Users|tmp|work|root)\b", path.read_text(encoding="utf-8")
        )
