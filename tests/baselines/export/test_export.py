import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.baselines import tiny
from tvtropes_baselines.data.corpus import open_corpus

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[3] / "examples" / "token_classifier.py"


@pytest.fixture
def marked_corpus(tmp_path):
    """A corpus in which one span crosses a sentence boundary, and two spans are inside one token."""
    rows = [
        {"id": "a", "text": "It's ||the cook. He|| ran, (un||harm||e||d||)."},
        {"id": "b", "text": "Tea."},
    ]
    return tiny.write_json_lines(tmp_path / "corpus" / "test.jsonl", rows).parent


def test_datasets_loads_bio_export_with_tag_names(cli, marked_corpus, tmp_path):
    from datasets import load_dataset

    result = cli("export", marked_corpus, "--to", "bio", "--out", tmp_path / "bio")
    assert "2 documents, 3 sentences, 4 spans, 2 of them misaligned" in result.stdout
    test = load_dataset(str(tmp_path / "bio"), cache_dir=str(tmp_path / "cache"))["test"]
    assert test.features["ner_tags"].feature.names == ["O", "B-SPOILER", "I-SPOILER"]
    assert [(row["id"], row["sentence"], row["tokens"], row["ner_tags"]) for row in test] == [
        ("a", 0, ["It", "'s", "the", "cook", "."], [0, 0, 1, 2, 2]),
        ("a", 1, ["He", "ran", ",", "(", "unharmed", ")", "."], [1, 0, 0, 0, 1, 0, 0]),
        ("b", 0, ["Tea", "."], [0, 0]),
    ]
    assert all([row["text"][start:end] for start, end in row["offsets"]] == row["tokens"] for row in test)


def test_docbin_keeps_text_sentences_and_spans(cli, marked_corpus, tmp_path):
    from spacy.tokens import DocBin
    from spacy.vocab import Vocab

    cli("export", marked_corpus, "--to", "spacy", "--out", tmp_path / "spacy")
    first, second = DocBin().from_disk(tmp_path / "spacy" / "test.spacy").get_docs(Vocab())
    assert first.text == "It's the cook. He ran, (unharmed)."
    assert [sentence.text for sentence in first.sents] == ["It's the cook.", "He ran, (unharmed)."]
    assert [(s.text, s.label_) for s in first.spans["sc"]] == [
        (t, "SPOILER") for t in ("the cook.", "He", "unharmed")
    ]
    assert (first.user_data["id"], len(second.spans["sc"])) == ("a", 0)


def test_spacy_trains_span_categorizer_on_export(cli, entries, tmp_path):
    from spacy.cli.init_config import init_config
    from spacy.cli.train import train

    cli("export", entries, "--to", "spacy", "--out", tmp_path)
    init_config(pipeline=["spancat"]).to_disk(tmp_path / "config.cfg")
    paths = {"paths.train": str(tmp_path / "train.spacy"), "paths.dev": str(tmp_path / "validation.spacy")}
    train(tmp_path / "config.cfg", tmp_path / "model", overrides=paths | {"training.max_steps": 1})
    meta = json.loads((tmp_path / "model" / "model-last" / "meta.json").read_text())
    assert meta["labels"]["spancat"] == ["SPOILER"]


def test_example_script_predicts_every_test_entry(cli, entries, encoder, tmp_path):
    cli("export", entries, "--out", tmp_path / "bio")
    options = ["--model", encoder("bert"), "--steps", "40", "--learning-rate", "0.01"]
    command = [sys.executable, EXAMPLE, tmp_path / "bio", tmp_path / "out.jsonl", *options]
    subprocess.run(command, check=True, env=os.environ | {"HF_DATASETS_CACHE": str(tmp_path / "cache")})
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [
        (
            row["id"],
            [(s["text"], s["probability"] > 0.5, list(map(tuple, s["spans"]))) for s in row["sentences"]],
        )
        for row in rows
    ] == [
        (d.id, list(zip(d.sentences, d.labels, d.spans, strict=True)))
        for d in open_corpus(entries).load_split("test")
    ]


def test_export_requires_overwrite_and_never_replaces_corpus(cli, entries, marked_corpus, movies, tmp_path):
    out = tmp_path / "out"
    cli("export", entries, "--out", out)
    assert "--overwrite" in cli("export", marked_corpus, "--out", out).stderr
    assert "no spans" in cli("export", movies, "--out", out, "--overwrite").stderr
    assert len(list(out.iterdir())) == 3
    cli("export", marked_corpus, "--out", out, "--overwrite")
    assert [path.name for path in out.iterdir()] == ["test.parquet"]
    assert (
        "holds the corpus itself"
        in cli("export", marked_corpus, "--out", marked_corpus, "--overwrite").stderr
    )


def test_corpus_export_works_without_baselines_extra(marked_corpus, tmp_path):
    blocked = "torch transformers accelerate safetensors sklearn scipy matplotlib tokenizers".split()
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({blocked})); import tvtropes_books.cli as c; c.main()"
    )
    subprocess.run(
        [sys.executable, "-c", script, "export", marked_corpus, "--out", tmp_path / "out"], check=True
    )
    assert (tmp_path / "out" / "test.parquet").exists()
