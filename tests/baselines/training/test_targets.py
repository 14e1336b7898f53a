"""Distillation, review-level labels, and the training history."""

import json
import random
from dataclasses import replace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.baselines import tiny
from tests.baselines.training.linear_task import SETTINGS, make_linear_task
from tvtropes_baselines import runs
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data import decontamination
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.evaluation import evaluate
from tvtropes_baselines.modeling import encoders
from tvtropes_baselines.prediction import Predictor
from tvtropes_baselines.training import trainer
from tvtropes_baselines.training.objectives import distillation
from tvtropes_books import UserError
from tvtropes_books.dataset.rows import to_row

pytestmark = pytest.mark.slow


def test_student_is_distilled_on_words_and_sentences_of_unlabelled_text(tagger_run, encoder, tmp_path):
    data = tiny.write_entries(tmp_path / "data", train_count=4)
    unmarked = [*tiny.make_entries("unlabelled", 500), *tiny.make_entries("test", 9)]
    rows = (to_row(replace(e, sentences=tuple(replace(s, spans=()) for s in e.sentences))) for e in unmarked)
    tiny.write_json_lines(data / "unlabelled.jsonl", rows)
    changes = tiny.FAST_SETTINGS | {"freeze": -1, "head_learning_rate": 2e-2, "layers": 1, "batch_size": 4}
    metrics = train_baseline(
        "student", data, run := tmp_path / "run", model=encoder(), teacher=str(tagger_run), **changes
    )
    assert metrics["roc_auc"] > 0.95 and metrics["word_f1"] > 0.8
    assert (metrics["training"]["documents"], metrics["left_out"]) == (504, 0)
    assert runs.read_json(run / "encoder/config.json")["num_hidden_layers"] == 1
    assert set(decontamination.load_seen_fingerprints([tagger_run])) < set(
        decontamination.load_seen_fingerprints([run])
    )
    assert str(tagger_run) not in json.dumps(metrics) and not (run / distillation.TARGETS_FILE).exists()


def test_teacher_targets_are_cached_and_interpolated_with_labels(linear_run, entries, tmp_path):
    documents = open_corpus(entries).load_split("validation")
    examples = list(distillation.add_teacher_targets(linear_run, documents, documents, tmp_path))
    assert (
        list(distillation.add_teacher_targets(tmp_path / "missing", documents, documents, tmp_path))
        == examples
    )
    for labelled, unlabelled in zip(examples[:40], examples[40:], strict=True):
        expected = 0.7 * unlabelled.targets[0][0] + 0.3 * bool(labelled.spans[0])
        assert labelled.targets[0] == pytest.approx([expected], abs=1e-3)
        assert labelled.spans and not unlabelled.spans


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_pruned_encoder_keeps_its_first_and_last_layers_when_saved(family, encoder, tmp_path):
    import torch
    from transformers import AutoConfig, AutoModel

    layer_types = {"layer_types": ["full_attention", "sliding_attention", "sliding_attention"] * 2}
    config = AutoConfig.from_pretrained(encoder(family)).to_dict() | {"num_hidden_layers": 6}
    model = AutoModel.from_config(
        AutoConfig.for_model(**config | (layer_types if family == "modernbert" else {}))
    ).eval()
    layers = list(encoders.get_encoder_layers(model))
    encoders.keep_layers(model, 3)
    assert list(encoders.get_encoder_layers(model)) == [layers[0], layers[2], layers[5]]
    model.save_pretrained(tmp_path)
    ids = torch.tensor([[5, 6, 7]])
    torch.testing.assert_close(encoders.load_encoder(tmp_path)(ids)[0], model(ids)[0])
    with pytest.raises(UserError, match="Cannot keep 4 layers"):
        encoders.keep_layers(model, 4)


@pytest.mark.parametrize("recipe", ["linear", "minilm", "minilm-tagger"])
def test_review_level_labels_locate_the_spoiler_sentence(recipe, encoder, tmp_path):
    rng, rows = random.Random(0), []
    for review_index in range(300):
        spoiler_index = rng.randrange(3) if review_index % 2 else None
        text = " ".join(
            tiny.make_sentence(rng, index == spoiler_index).text.capitalize() for index in range(3)
        )
        rows.append(
            {"review_text": text, "is_spoiler": spoiler_index is not None, "movie_id": review_index % 31}
        )
    data = tiny.write_json_lines(tmp_path / "reviews.jsonl", rows)
    changes = (
        {} if recipe == "linear" else tiny.FAST_SETTINGS | {"model": encoder(), "freeze": -1, "patience": 4}
    )
    metrics = train_baseline(recipe, data, tmp_path / "run", **changes)
    assert metrics["by_review"] and metrics["roc_auc"] > 0.95
    assert metrics["spoilers"] < metrics["documents"] == metrics["sentences"] / 3
    assert evaluate(tmp_path / "run", data)["by_review"]
    result = Predictor.load(tmp_path / "run").predict(
        "Ann walks home today. Bob dies again. Cid sings slowly."
    )
    assert [sentence.is_spoiler for sentence in result.sentences] == [False, True, False]


def test_history_survives_a_crash_and_is_logged_to_tensorboard(tmp_path):
    scores = [0.5]
    with pytest.raises(IndexError):
        trainer.train(make_linear_task(validate=scores.pop), SETTINGS, tmp_path)
    trainer.train(
        make_linear_task(validate=lambda: 0.75), replace(SETTINGS, log_to=["tensorboard"]), tmp_path
    )
    rows = [json.loads(line) for line in (tmp_path / runs.HISTORY_FILE).read_text().splitlines()]
    scores_by_epoch = [(row["epoch"], row["validation"]) for row in rows if "validation" in row]
    assert scores_by_epoch == [(1, 0.5), (2, 0.75), (3, 0.75)]
    losses = {row["step"]: row["loss"] for row in rows if "loss" in row}
    assert list(losses) == list(range(1, 10))
    logged = EventAccumulator(str(tmp_path / runs.TRACKER_PROJECT)).Reload().Scalars("loss")
    assert {event.step: event.value for event in logged} == pytest.approx(
        {n: losses[n] for n in range(4, 10)}, abs=1e-4
    )


def test_unknown_tracker_is_rejected():
    with pytest.raises(UserError, match=r"unknown tracker board\. Choose one of: .*tensorboard"):
        trainer.train(make_linear_task(), replace(SETTINGS, log_to=["board"]))
