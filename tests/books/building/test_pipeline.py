"""The dataset directory: its files, the libraries that read them, and its state after a failed build."""

import gzip
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pyarrow.json
import pytest
from click.testing import CliRunner

from tests.pages import create_page, format_entry, format_list
from tvtropes_books import UserError, load
from tvtropes_books.build import SAMPLE, Settings, build, manifest
from tvtropes_books.cli import main

COMMAND = [sys.executable, "-m", "tvtropes_books", "build"]
SPLITS = ["train", "validation", "test", "unlabelled"]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def test_the_sample_fills_every_split_with_both_classes(sample_dataset):
    for split in SPLITS:
        entries = list(load(sample_dataset / f"{split}.jsonl"))
        assert entries == list(load(sample_dataset / f"{split}.parquet"))
        assert {entry.has_spoiler for entry in entries} == (
            {False} if split == "unlabelled" else {False, True}
        )


@pytest.mark.parametrize(
    "options", [[], ["--format", "paper", "--split-by", "entry"]], ids=["default", "paper"]
)
@pytest.mark.slow
def test_bytes_do_not_depend_on_the_worker_count(tmp_path, options):
    subprocess.run([*COMMAND, "--sample", "--out", tmp_path / "3", "--workers", "3", *options], check=True)
    CliRunner().invoke(main, ["build", "--sample", "--out", str(tmp_path / "1"), "--workers", "1", *options])
    assert read_files(tmp_path / "1") == read_files(tmp_path / "3")


def test_split_by_entry_is_stratified(build_dataset):
    items = [format_entry()] * 30 + [format_entry("Ann.")] * 70
    splits = build_dataset({"a.html": create_page(body=format_list(*items))}, split_by="entry")["splits"]
    assert [(counts["entries"], counts["spoiler_entries"]) for counts in splits.values()] == [
        (80, 24),
        (10, 3),
        (10, 3),
        (0, 0),
    ]


def test_paper_format(build_dataset, tmp_path):
    build_dataset({"a.html": create_page()})
    build_dataset({}, format="paper")
    data = tmp_path / "data"

    assert json.loads(gzip.decompress((data / "tvtropes_books-train.json.gz").read_bytes())) == {
        "page": "https://tvtropes.org/pmwiki/pmwiki.php/Literature/Emma",
        "trope": "The Mole",
        "has_spoiler": True,
        "sentences": [[True, "It is the cook.", [[6, 14]]]],
    }
    assert (data / "tvtropes_books-val.json.gz").exists()
    assert {path.stem for path in data.glob("*.jsonl")} == {"works", "tropes"}  # the splits' would be stale


@pytest.mark.slow
def test_pandas_pyarrow_and_datasets_read_the_splits(sample_dataset, tmp_path):
    import datasets

    rows = [json.loads(line) for line in (sample_dataset / "train.jsonl").read_bytes().splitlines()]
    from_card = datasets.load_dataset(str(sample_dataset), cache_dir=str(tmp_path))
    from_lines = datasets.Dataset.from_json(str(sample_dataset / "train.jsonl"), cache_dir=str(tmp_path))

    assert list(from_card) == SPLITS
    assert from_card["train"].to_list() == from_lines.to_list() == rows
    assert pyarrow.json.read_json(sample_dataset / "train.jsonl").to_pylist() == rows
    assert pd.read_json(sample_dataset / "train.jsonl", lines=True).to_dict("records") == rows


@pytest.mark.slow
def test_datasets_reads_a_build_with_empty_splits(build_dataset, tmp_path):
    import datasets

    build_dataset({"a.html": create_page()})
    assert datasets.load_dataset(str(tmp_path / "data"), cache_dir=str(tmp_path / "cache")).num_rows == {
        "train": 1
    }


@pytest.mark.slow
def test_mlcroissant_accepts_the_metadata_and_reads_the_records(sample_dataset):
    import mlcroissant

    dataset = mlcroissant.Dataset(sample_dataset / "croissant.json")
    records, entries = list(dataset.records("test")), list(load(sample_dataset / "test.jsonl"))

    assert not dataset.metadata.issues.errors
    assert [record["test/trope"].decode() for record in records] == [entry.trope for entry in entries]
    assert [s["test/sentences/text"].decode() for s in records[0]["test/sentences"]] == [
        s.text for s in entries[0].sentences
    ]


def test_the_report_accounts_for_every_item_and_bins_the_figures(build_dataset):
    items = [
        "A remark",
        format_entry("Tea is hot. <s>Ann lies. Tom hangs.</s>"),
        format_entry("It is <s>Bo</s>, sadly."),
        format_entry(""),
    ]
    report = build_dataset(
        {"a.html": create_page(body=format_list(*items)), "b.html": create_page(body=format_list(*items))}
    )

    assert report["items"] == {
        "read": 8,
        "kept": 2,
        "skipped": {
            "does not open with a trope link": 1,
            "on a skipped page: another copy of the page is as new or newer": 4,
            "trope name without text": 1,
        },
    }
    assert report["figures"] == {
        "position": [0, 0, 0, 0, 0, 1, 0, 0, 0, 1],
        "run_length": [1, 1, *[0] * 10],
        "hidden_share": [0, 1, 0, 0, 0, 0, 0, 0, 0, 2],
    }
    assert report["labelled"]["partial_spoiler_sentences"] == 1


def test_page_text_is_escaped_in_the_html_report(build_dataset, tmp_path):
    build_dataset(
        {
            "a.html": create_page(
                body=format_list(format_entry("&lt;script&gt; is <s>&lt;b&gt;</s>.")), heading="&lt;i&gt;"
            ),
            "<u>.html": "",
        }
    )
    html = (tmp_path / "data" / "report.html").read_text()

    assert "&lt;script&gt; is <mark>&lt;b&gt;</mark>." in html
    assert not any(tag in html for tag in ("<script", "<i>", "<u>", "src=", str(tmp_path)))


def test_card_states_the_licence_and_the_content_signal(build_dataset, tmp_path):
    build_dataset({"a.html": create_page()})
    card = (tmp_path / "data" / "README.md").read_text()
    assert all(text in card for text in ("license: cc-by-nc-sa-3.0", "ai-train=no"))


def test_other_files_in_the_directory_are_preserved(build_dataset, tmp_path):
    build_dataset({"a.html": create_page()})
    (tmp_path / "data" / "notes.txt").write_text("mine")
    build_dataset({}, format="paper")
    assert (tmp_path / "data" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "has_previous_build"), [("train.jsonl", False), ("report.json", False), ("README.md", True)]
)
def test_user_file_is_never_replaced(build_dataset, tmp_path, name, has_previous_build):
    data = tmp_path / "data"
    build_dataset({"a.html": create_page()}) if has_previous_build else data.mkdir()
    (data / name).write_text("mine")
    before = read_files(data)

    with pytest.raises(UserError, match=f"{name} .* would be replaced"):
        build_dataset({"a.html": create_page()})
    assert read_files(data) == before


def test_concurrent_build_is_rejected_without_affecting_the_first(build_dataset, tmp_path):
    with manifest.stage_dataset(tmp_path / "data", [], is_sample=False) as staging:
        for _ in range(2):
            with pytest.raises(UserError, match="Another command"):
                build_dataset({"a.html": create_page()})
        assert staging.is_dir()


def test_the_sample_replaces_only_a_sample(build_dataset, tmp_path):
    for _ in range(2):
        build([SAMPLE], tmp_path / "data", Settings(workers=1))
    build_dataset({"a.html": create_page()})
    before = read_files(tmp_path / "data")

    with pytest.raises(UserError, match="contains a real dataset"):
        build([SAMPLE], tmp_path / "data", Settings(workers=1))
    assert read_files(tmp_path / "data") == before


@pytest.mark.parametrize("failing_name", ["test.jsonl", "train.parquet", "tvtropes_books-val.json.gz"])
def test_next_build_completes_an_interrupted_replacement(build_dataset, tmp_path, monkeypatch, failing_name):
    def replace_or_fail(source, target, replace=Path.replace):
        if source.name == failing_name:
            raise PermissionError
        return replace(source, target)

    build_dataset({"a.html": create_page()})
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_fail)
        with pytest.raises(UserError, match="could not be moved"):
            build_dataset({"a.html": create_page("Film/Kim")}, format="paper")
    with pytest.raises(UserError, match="No entries"):
        build_dataset({"a.html": ""})

    report = json.loads((tmp_path / "data" / "report.json").read_text())
    assert (
        manifest.describe_files(path for path in (tmp_path / "data").iterdir() if path.name != "report.json")
        == report["files"]
    )
    assert report["settings"]["format"] == "paper"


@pytest.mark.slow
def test_a_full_disk_leaves_the_previous_dataset(build_dataset, tmp_path):
    build_dataset({"a.html": create_page()})
    before = read_files(tmp_path / "data")
    result = subprocess.run(
        [*COMMAND, shutil.copytree(SAMPLE, tmp_path / "more")],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "data: cannot be written" in result.stderr
    assert read_files(tmp_path / "data") == before
    assert sorted(os.listdir(tmp_path / "data")) == sorted(before)  # noqa: PTH208


@pytest.mark.slow
def test_a_killed_build_leaves_the_previous_dataset_and_no_workers(build_dataset, tmp_path):
    build_dataset({"a.html": create_page()})
    before = read_files(tmp_path / "data")
    (tmp_path / "pages" / "slow.html").write_text(create_page(body=format_list(*[format_entry()] * 20_000)))
    process = psutil.Popen([*COMMAND, "pages", "--workers", "2"], cwd=tmp_path)
    while len(workers := process.children()) < 2:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.wait()
    deadline = time.monotonic() + 30
    while any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers):
        assert time.monotonic() < deadline
        time.sleep(0.05)

    assert read_files(tmp_path / "data") == before
    assert build_dataset({"slow.html": create_page("Film/Kim")})["pages"]["kept"] == 2
    assert all(path.is_file() for path in (tmp_path / "data").iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no archive/ here"),
        (["nowhere"], "nowhere: no such file"),
        (["."], "Nothing to read"),
        ([".", "--sample"], "not both"),
    ],
)
def test_sample_is_used_only_when_requested(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["build", *arguments])

    assert result.exit_code != 0
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
