"""Files that commit 1c2f6d4 stored must open in every later release.

`format-1-tables/` contains its output, without the plots: a dataset of five sample pages with the works and
tropes tables, a run of a tiny random encoder with its ONNX graph, and its export. Never regenerate them.
"""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import tvtropes_books
from tvtropes_books.build import SAMPLE, build
from tvtropes_books.cli import main


@pytest.fixture(autouse=True)
def _working_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "format-1-tables", tmp_path / "stored"))


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_splits_and_tables_load(suffix):
    entries = list(tvtropes_books.load(f"dataset/train.{suffix}"))
    assert (len(entries), sum(s.is_spoiler for entry in entries for s in entry.sentences)) == (24, 14)
    dracula, *other_works = tvtropes_books.load_works(f"dataset/works.{suffix}")
    assert (dracula.creators, dracula.year, dracula.spans, len(other_works)) == (("Bram Stoker",), 1897, 5, 4)
    assert {entry.section for entry in entries} == {""}
    assert {dracula.century, dracula.subjects, dracula.bare_tropes, dracula.bare_spoiler_tropes} == {None}
    assert sum(trope.entries for trope in tvtropes_books.load_tropes(f"dataset/tropes.{suffix}")) == 36


def test_build_replaces_the_dataset():
    build([SAMPLE], "dataset-copy")
    build(sorted(SAMPLE.iterdir()), "dataset")
    assert Path("dataset/works.jsonl").read_bytes() == Path("dataset-copy/works.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run"], [0.281959, 0.281347]),
        (["run", "--exact"], [0.282024, 0.281418]),
        (["export"], [0.281959, 0.281347]),
    ],
)
def test_run_and_export_keep_their_probabilities(arguments, expected):
    result = CliRunner().invoke(main, ["predict", *arguments], input="Ann sings today. Bob dies slowly.")
    assert result.exit_code == 0, result.output
    sentences = json.loads(result.stdout)["sentences"]
    assert [sentence["probability"] for sentence in sentences] == pytest.approx(expected, abs=1e-4)
