"""Each architecture, as a tiny local model, must converge on a synthetic task."""

import random

import pytest

from tests.baselines import tiny
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.evaluation import evaluate
from tvtropes_baselines.prediction import Predictor

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("recipe", "family", "overrides"),
    [
        ("electra", "electra", {}),
        ("electra", "electra", {"head": "pooled"}),
        ("bert", "xlnet", {}),
        ("bert", "deberta-v2", {}),
        ("bert", "bert", {"loss": "focal"}),
        ("albert", "albert", {}),
        ("modernbert", "modernbert", {}),
        ("electra-seq", "electra", {}),
        ("han", "bert", {}),
    ],
)
def test_network_fits_keyword_task(recipe, family, overrides, encoder, movies, tmp_path):
    overrides = (
        tiny.FAST_SETTINGS | {"epochs": 6, "patience": 6, "learning_rate": 3e-3, "dropout": 0} | overrides
    )
    metrics = train_baseline(recipe, movies, tmp_path / "run", model=encoder(family), **overrides)
    assert metrics["roc_auc"] > 0.95
    assert metrics["accuracy"] > 0.85


def test_linear_model_fits_keyword_task(entries, tmp_path):
    assert train_baseline("linear", entries, tmp_path / "run")["roc_auc"] > 0.95


@pytest.mark.parametrize("header", ["", f"{len(tiny.WORDS)} 16\n"], ids=["glove", "fasttext"])
def test_han_run_loads_without_its_vector_file(header, movies, tmp_path):
    rng = random.Random(0)
    lines = (" ".join([word, *(f"{rng.gauss():.3f}" for _ in range(16))]) + " \n" for word in tiny.WORDS)
    (vectors := tmp_path / "vectors.txt").write_text(header + "".join(lines))
    train_baseline(
        "han", movies, tmp_path / "run", vectors=str(vectors), **tiny.FAST_SETTINGS | {"epochs": 2}
    )
    vectors.unlink()
    [[death, unknown]] = Predictor.load(tmp_path / "run").predict_documents(
        [Document(["Ann DIES today.", "Bob whistles."])]
    )
    assert (death.is_spoiler, unknown.is_spoiler) == (True, False)


@pytest.mark.parametrize("recipe", ["electra-seq", "han", "tagger"])
def test_context_models_use_previous_sentence(recipe, encoder, tmp_path):
    rng = random.Random(0)
    twists = [number % 2 for number in range(300)]

    def make_sentence(last_word):
        return " ".join([*rng.choices(tiny.FILLER, k=3), last_word])

    rows = (
        {
            "book_id": number,
            "review_sentences": [
                [0, make_sentence("twist." if twist else "gag.")],
                [twist, make_sentence("ann.")],
            ],
        }
        for number, twist in enumerate(twists)
    )
    data = tiny.write_json_lines(tmp_path / "reviews.jsonl", rows)
    metrics = train_baseline(
        recipe, data, tmp_path / "run", model=encoder(), genres="none", **tiny.FAST_SETTINGS
    )
    assert metrics["roc_auc"] > 0.95  # without context, the maximum is 0.83
    assert "word_f1" not in metrics


@pytest.mark.parametrize("genres", ["vector", "append"])
@pytest.mark.parametrize("recipe", ["electra", "linear"])
def test_model_uses_genre_features(recipe, genres, encoder, tmp_path):
    data = tiny.write_goodreads(tmp_path / "goodreads", reviews=200, by_genre=True)
    overrides = {} if recipe == "linear" else {"model": encoder(), **tiny.FAST_SETTINGS}
    assert train_baseline(recipe, data, tmp_path / "run", genres=genres, **overrides)["roc_auc"] > 0.95


@pytest.mark.parametrize("recipe", ["electra", "linear"])
def test_model_uses_trope_name_unless_disabled(recipe, encoder, tmp_path):
    data = tiny.write_movies(tmp_path / "movies", by_trope=True)
    overrides = {} if recipe == "linear" else {"model": encoder(), **tiny.FAST_SETTINGS}
    assert train_baseline(recipe, data, tmp_path / "run", trope=True, **overrides)["roc_auc"] > 0.95
    assert evaluate(tmp_path / "run", data, tropes=False)["roc_auc"] < 0.75


@pytest.mark.parametrize("tropes", [True, False])
def test_tagger_predicts_keyword_span(tagger_run, entries, tropes):
    metrics = evaluate(tagger_run, entries, tropes=tropes)
    assert min(metrics[name] for name in ("roc_auc", "word_f1", "span_f1", "span_exact_f1")) > 0.9


def test_label_correlated_whitespace_does_not_affect_byte_level_model(encoder, movies, tmp_path):
    spaced = tiny.write_movies(tmp_path / "spaced", leaky_whitespace=True)
    for name, data in {"a": movies, "b": spaced}.items():
        train_baseline("roberta", data, tmp_path / name, model=encoder("roberta"), epochs=1, limit=40)
    assert (tmp_path / "a/predictions.jsonl").read_text() == (tmp_path / "b/predictions.jsonl").read_text()
