"""Runs that build on other runs (`--from`, `pretrain`, `blend`), and their decontamination."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from tests.baselines import tiny
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data import decontamination, sampling
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.evaluation import evaluate
from tvtropes_baselines.prediction import Predictor
from tvtropes_baselines.workflows.blend import blend_runs
from tvtropes_baselines.workflows.pretrain import pretrain_encoder
from tvtropes_books import Sentence, UserError
from tvtropes_books.dataset.rows import to_row

NO_LEARNING = {"epochs": 1, "learning_rate": 1e-9}


@pytest.fixture
def contaminated(movies, tmp_path):
    """A dataset whose training split has five Movies test sentences, with other case and punctuation."""
    directory = tiny.write_entries(tmp_path / "contaminated")
    copies = tuple(
        Sentence(d.sentences[0].upper().replace(".", "!"))
        for d in list(open_corpus(movies).load_split("test"))[:5]
    )
    entries = list(tiny.make_entries("train", 160))
    tiny.write_json_lines(
        directory / "train.jsonl", map(to_row, [*entries, replace(entries[0], sentences=copies)])
    )
    return directory


@pytest.mark.slow
def test_start_from_inherits_the_encoder_and_the_head(tagger_run, movies, tmp_path):
    metrics = train_baseline("tagger", movies, tmp_path / "run", start_from=str(tagger_run), **NO_LEARNING)
    assert metrics["roc_auc"] > 0.95
    assert metrics["settings"]["earlier_run"]["recipe"] == "tagger"
    assert str(tmp_path.parent) not in json.dumps(metrics)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_pretraining_uses_unlabelled_text_and_initializes_a_later_run(family, encoder, tmp_path):
    data = tiny.write_entries(tmp_path / "data")
    unlabelled = [*tiny.make_entries("unlabelled", 30), *tiny.make_entries("test", 5)]
    tiny.write_json_lines(data / "unlabelled.jsonl", map(to_row, unlabelled))
    metrics = pretrain_encoder(
        data, tmp_path / "mlm", model=encoder(family), **tiny.FAST_SETTINGS | {"epochs": 2}
    )
    assert metrics["training"]["documents"] == 160 + 30
    assert metrics["perplexity"] < metrics["perplexity_before"] / 2
    train_baseline(
        "minilm", data, tmp_path / "run", start_from=str(tmp_path / "mlm"), limit=20, **NO_LEARNING
    )
    before, after = (load_file(tmp_path / name / "encoder/model.safetensors") for name in ("mlm", "run"))
    name = next(name for name in after if name.endswith(("word_embeddings.weight", "tok_embeddings.weight")))
    assert torch.equal(after[name], before[f"{'bert' if family == 'bert' else 'model'}.{name}"])
    with pytest.raises(UserError, match="mlm"):
        evaluate(tmp_path / "mlm", data)


@pytest.mark.slow
def test_lone_sentences_are_balanced_and_limited_by_sentence(cli, encoder, entries, tmp_path):
    options = ["--data", entries, "--model", encoder(), "--epochs", 1, "--lone-sentences", "--json"]
    result = cli("baseline", "tagger", *options, "--balanced-training", "--limit", 100, "--out", tmp_path)
    metrics = json.loads(result.stdout)
    assert [metrics["training"][count] for count in ("documents", "sentences", "spoilers")] == [100, 100, 50]
    assert (metrics["documents"], metrics["sampled"]) == (40, False)
    assert "word_f1" in metrics
    # The model was trained without context, so it must also score without context.
    documents = [Document(["ann dies.", "bob sings."]), Document(["ann dies."])]
    with_context, without_context = Predictor.load(tmp_path, exact=True).predict_documents(documents)
    assert with_context[0].probability == pytest.approx(without_context[0].probability, abs=1e-6)
    assert "conflicts with --context" in cli("baseline", "tagger", *options, "--context", 3).stderr


def test_split_sentence_keeps_its_trope_work_and_spans():
    entry = Document(["A b.", "C d."], "Gag", work="Film/X", labels=[False, True], spans=[[], [(2, 3)]])
    assert [replace(d, targets=()) for d in sampling.split_into_sentences(DocumentStore([entry]))] == [
        Document(["A b."], "Gag", work="Film/X", labels=[False], spans=[[]]),
        Document(["C d."], "Gag", work="Film/X", labels=[True], spans=[[(2, 3)]]),
    ]


def test_held_out_sentences_and_works_are_dropped(movies):
    target = open_corpus(movies)
    held_out = target.load_split("validation")[0].sentences[0]
    source = [
        Document(["Kept.", f" {held_out.title()}"], work="Film/Other", labels=[True, False]),
        Document(["Of a test work."], work="Series/TestShow3"),
        Document(["Of a training work."], work="Series/TrainShow3"),
    ]
    kept = decontamination.drop_held_out(DocumentStore(source), target)
    assert [d.sentences for d in kept] == [["Kept."], ["Of a training work."]]
    assert kept[0].labels == [True]


@pytest.mark.slow
def test_test_sentences_in_an_ancestors_training_data_are_excluded(
    encoder, contaminated, movies, tmp_path, caplog
):
    train_baseline("minilm", contaminated, tmp_path / "a", model=encoder(), **NO_LEARNING)
    pretrain_encoder(movies, tmp_path / "b", start_from=str(tmp_path / "a"), limit=10, **NO_LEARNING)
    metrics = train_baseline("minilm", movies, tmp_path / "c", start_from=str(tmp_path / "b"), **NO_LEARNING)
    assert metrics["sentences"] == evaluate(tmp_path / "c", movies)["sentences"] == 55
    assert "excluded 5 of 60 sentences, which are in the training data" in caplog.text


@pytest.mark.slow
def test_exclude_keeps_the_target_test_set_complete(encoder, contaminated, movies, tmp_path):
    train_baseline("minilm", contaminated, tmp_path / "a", model=encoder(), exclude=[movies], **NO_LEARNING)
    metrics = train_baseline("minilm", movies, tmp_path / "b", start_from=str(tmp_path / "a"), **NO_LEARNING)
    assert metrics["sentences"] == 60


def test_out_cannot_replace_the_parent_run(tagger_run, movies):
    with pytest.raises(UserError, match="Choose another --out"):
        train_baseline("tagger", movies, tagger_run, start_from=str(tagger_run), overwrite=True)


@pytest.mark.slow
def test_blend_outperforms_its_members_and_is_self_contained(cli, tagger_run, tmp_path):
    # Half of these spoilers are predictable from the text, by the tagger, and half from the trope name.
    for name, by_trope in {"text": False, "trope": True}.items():
        tiny.write_movies(tmp_path / name, by_trope=by_trope)
    (data := tmp_path / "both").mkdir()
    for table in (tmp_path / "text").iterdir():
        rows = (tmp_path / "trope" / table.name).read_text().partition("\n")[2]
        (data / table.name).write_text(table.read_text() + rows)
    linear = tmp_path / "linear"
    train_baseline("linear", tmp_path / "trope", linear, trope=True)
    assert max(evaluate(run, data)["roc_auc"] for run in (tagger_run, linear)) < 0.9
    result = cli("blend", tagger_run, linear, "--data", data, "--out", tmp_path / "blend", "--json").stdout
    shutil.rmtree(linear)
    assert evaluate(tmp_path / "blend", data)["roc_auc"] == json.loads(result)["roc_auc"] > 0.9


@pytest.mark.slow
def test_blend_excludes_the_training_sentences_of_its_members(contaminated, movies, tmp_path):
    for name, data in {"a": contaminated, "b": movies}.items():
        train_baseline("linear", data, tmp_path / name)
    assert blend_runs([tmp_path / "a", tmp_path / "b"], movies, tmp_path / "blend")["sentences"] == 55
