"""Files written by commit f11564c must remain readable in every later release.

`format-1/` contains those files unmodified, without the plots: an archive of synthetic pages, the dataset
built from it, and runs of tiny randomly initialized encoders on a toy corpus. Never regenerate them.
"""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import tvtropes_books
from tests.crawler.mock_server import MockSite
from tvtropes_books.cli import main

EXPECTED_PROBABILITIES = {
    "linear": [0.007925, 0.999536],
    "han": [0.050941, 0.986585],
    "bert": [0.000487, 0.705953],
    "tagger": [0.33521, 0.408323],
    "blend": [0.001559, 0.997854],
}
TRAINING_OPTIONS = ("--data", "corpus", "--epochs", 3, "--learning-rate", 0.02, "--batch-size", 8)


@pytest.fixture(autouse=True)
def _change_to_fixture_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "stored"))


def run_command(*arguments, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result


def load_entries(directory, pattern="*.jsonl"):
    paths = (path for path in Path(directory).glob(pattern) if path.stem not in ("works", "tropes"))
    entries = [entry for path in paths for entry in tvtropes_books.load(path)]
    return sorted(entries, key=lambda entry: entry.page)


def test_dataset_loads_from_jsonl_and_parquet():
    spoilers = [entry.sentences[0].spoilers[0] for entry in load_entries("dataset")]
    assert spoilers == ["the maid", *["the cook"] * 4]
    assert load_entries("dataset", "*.parquet") == load_entries("dataset")


def test_archive_rebuilds_the_same_dataset_in_its_directory():
    expected = load_entries("dataset")
    run_command("build", "archive", "--out", "dataset", "--split-by", "entry", "--workers", 1)
    assert load_entries("dataset") == expected


def test_crawl_resumes_without_refetching_archived_pages(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with MockSite() as site:
        Path("titles.txt").write_text("\n".join(site.add_books(5)))
        run_command("crawl", "--base-url", site.url, "--delay", 0, "--titles", "titles.txt")
        assert set(site.count_page_requests()) == {"Literature/Book4"}


@pytest.mark.parametrize("name", EXPECTED_PROBABILITIES)
def test_run_reproduces_its_predictions_and_metrics(name):
    row = json.loads(
        run_command("predict", f"runs/{name}", "--exact", input="Ann sings today. Bob dies slowly.").stdout
    )
    probabilities = [sentence["probability"] for sentence in row["sentences"]]
    assert probabilities == pytest.approx(EXPECTED_PROBABILITIES[name], abs=1e-4)
    scores = json.loads(
        run_command("evaluate", f"runs/{name}", "--data", "corpus", "--exact", "--json").stdout
    )
    expected = json.loads(Path("runs", name, "metrics.json").read_text())
    assert (scores["sentences"], scores["roc_auc"]) == pytest.approx(
        (expected["sentences"], expected["roc_auc"]), abs=0.02
    )


@pytest.mark.slow
def test_new_run_initializes_from_a_pretrained_run():
    result = run_command("baseline", "roberta", "--from", "runs/pretrained", *TRAINING_OPTIONS, "--json")
    assert json.loads(result.stdout)["settings"]["earlier_run"]["kind"] == "mlm"


@pytest.mark.slow
def test_unfinished_run_resumes_from_its_checkpoint():
    options = ("--model", "encoder", "--out", "runs/unfinished", "--no-mixed-precision")
    result = run_command("baseline", "minilm-seq", *TRAINING_OPTIONS, *options)
    assert "step 8 of 24" in result.stderr


def test_clickbait_run_reproduces_its_prediction():
    post = Path("posts.jsonl").read_text().splitlines()[2]
    record = json.loads(run_command("clickbait", "predict", "runs/clickbait", "-", input=post).stdout)
    assert (record["spoilerType"], record["spoiler"]) == ("multi", "1. Oil it\n2. Dust it\n3. Cover it")
