"""Losses, schedule, chunking, genres and recipes, against published or hand-computed values."""

import math

import numpy as np
import pytest
import torch

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.genres import compute_genre_vector, format_genre_list
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.modeling.storage import create_network
from tvtropes_baselines.modeling.tokenization import (
    compute_even_sizes,
    compute_recursive_sizes,
    split_into_chunks,
)
from tvtropes_baselines.recipes import make_settings
from tvtropes_baselines.training.batch_plan import plan_epoch
from tvtropes_baselines.training.objectives.spoilers import (
    compute_focal_loss,
    compute_weighted_bce,
    create_spoiler_task,
    initialize_heads,
)
from tvtropes_baselines.training.trainer import compute_learning_rate_factor, create_optimizer
from tvtropes_books import UserError

FIGURE_6 = {"comics, graphic": 900, "young-adult": 80, "fiction": 20}
LOGITS_OF_80_PERCENT, LABELS = torch.full((2,), math.log(4)), torch.tensor([1.0, 0.0])


def test_weighted_bce_weights_positives_only():
    # -ln 0.8 = 0.22314 and -ln 0.2 = 1.60944
    assert compute_weighted_bce(LOGITS_OF_80_PERCENT, LABELS, 10).tolist() == pytest.approx(
        [2.2314, 1.6094], abs=1e-4
    )


def test_focal_loss_downweights_easy_examples_as_published():
    # Lin et al. (2017), section 3.2: with gamma = 2, the loss is 100 times lower than cross-entropy at
    # p = 0.9, and about 1,000 times at p = 0.968. Alpha then weights positives by 0.25, negatives by 0.75.
    logits, labels = torch.tensor([0.9, 0.968, 0.1]).logit(), torch.tensor([1.0, 1.0, 0.0])
    ratios = compute_focal_loss(logits, labels) / compute_weighted_bce(logits, labels)
    assert ratios.tolist() == pytest.approx([0.25 / 100, 0.25 / 1000, 0.75 / 100], rel=0.03)


# One positive and three negatives, each predicted at 0.25: -ln 0.25 = 1.38629 and -ln 0.75 = 0.28768.
@pytest.mark.parametrize(
    ("loss", "expected"), [("weighted-bce", 1.25548), ("bce", 0.56234), ("focal", 0.05885)]
)
def test_initial_bias_and_class_weight_come_from_the_training_labels(encoder, loss, expected):
    documents = DocumentStore(
        [Document(["ann dies.", "tea.", "tea.", "tea."], labels=[True, False, False, False])]
    )
    network, _ = create_network(make_settings("electra-seq", "books", model=encoder(), loss=loss), False)
    initialize_heads(network, documents.labels)
    torch.nn.init.zeros_(network.sentence_head.weight)
    task = create_spoiler_task(network, documents, documents)
    assert task.model(**task.collate([task.examples[0]])).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("step", "expected"), [(0, 0), (50, 0.5), (100, 1), (550, 0.5), (1000, 0)])
def test_learning_rate_warms_up_and_decays_linearly(step, expected):
    assert compute_learning_rate_factor(step, 1000, 0.1) == pytest.approx(expected)


def test_chunk_sizes_of_nine_sentences_with_a_context_of_four():
    assert compute_recursive_sizes(9, 4) == [4, 2, 3]
    assert compute_even_sizes(9, 4) == [3, 3, 3]


@pytest.mark.parametrize("context", [1, 3, 5, 7])
def test_even_chunks_match_array_split_and_chunks_cover_all_sentences(context):
    for count in range(1, 60):
        expected = np.array_split(np.arange(count), math.ceil(count / context))
        assert [list(chunk) for chunk in split_into_chunks(count, context)] == [
            chunk.tolist() for chunk in expected
        ]
        assert [index for chunk in split_into_chunks(count, context, "recursive") for index in chunk] == list(
            range(count)
        )


def test_genre_encodings_match_figure_6():
    assert compute_genre_vector(FIGURE_6) == [0, 0.9, 0, 0.02, 0, 0, 0, 0, 0, 0.08]
    assert format_genre_list(FIGURE_6) == "comics, youth, fiction"
    assert (compute_genre_vector({}), format_genre_list({})) == ([0] * 10, "")


def test_appended_genre_tokens_match_figure_6(encoder):
    network, tokenizer = create_network(
        make_settings("bert", "goodreads", model=encoder(), genres="append"), False
    )
    [window] = network.window_tokenizer.encode([Document(["This is a great book!"], genres=FIGURE_6)]).windows
    assert window.ids == tokenizer("This is a great book! comics, youth, fiction")["input_ids"]
    assert tokenizer.decode([window.ids[index] for index in window.genre_tokens]) == "comics, youth, fiction"


@pytest.mark.parametrize(
    ("recipe", "corpus", "expected"),
    [
        ("electra", "movies", (512, 4e-5, 128, 1)),
        ("electra", "books", (512, 4e-5, 96, 1)),
        ("electra", "goodreads", (512, 3e-5, 96, 1)),
        ("bert", "movies", (512, 4e-5, 128, 1)),
        ("albert", "movies", (256, 2e-5, 128, 1)),
        ("electra-seq", "books", (128, 1e-5, 512, 5)),
    ],
)
def test_recipes_have_the_published_settings(recipe, corpus, expected):
    settings = make_settings(recipe, corpus)
    assert (settings.batch_size, settings.learning_rate, settings.max_length, settings.context) == expected
    assert (settings.epochs, settings.patience, settings.warmup, settings.dropout) == (4, 2, 0.1, 0.1)
    assert (settings.loss, settings.freeze, settings.trope) == ("weighted-bce", -1, False)


def test_adamw_has_the_published_constants():
    weights, biases = create_optimizer(torch.nn.Linear(2, 2), make_settings("electra", "movies")).param_groups
    assert (weights["betas"], weights["eps"], weights["weight_decay"]) == ((0.9, 0.999), 1e-6, 0.01)
    assert biases["weight_decay"] == 0


@pytest.mark.parametrize("batch_size", [512, 50, 37, 1])
def test_every_step_but_the_last_has_the_batch_size(batch_size):
    steps = plan_epoch(np.arange(1200) % 40, make_settings("electra", "movies", batch_size=batch_size), 0)
    assert len(steps) == math.ceil(1200 / batch_size)
    assert {len(step) for step in steps[:-1]} == {batch_size}
    assert sorted(np.concatenate(steps)) == list(range(1200))


def test_inapplicable_option_is_rejected():
    with pytest.raises(UserError, match="--context does not apply to the recipe electra"):
        make_settings("electra", "books", context=3)
