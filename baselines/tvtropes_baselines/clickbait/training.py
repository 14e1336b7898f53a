"""Training of the type classifier and the spoiler extractor, each in its own subdirectory of a run."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from tvtropes_baselines import runs
from tvtropes_baselines.clickbait import data, spoiler
from tvtropes_baselines.clickbait.bleu import compute_bleu
from tvtropes_baselines.clickbait.decoding.ranking import build_ranking_example, fit_weights
from tvtropes_baselines.clickbait.metrics import Aggregator, compute_macro_average, compute_micro_average
from tvtropes_baselines.clickbait.modeling.encoding import EncodedArticle, encode_article, score_articles
from tvtropes_baselines.clickbait.modeling.examples import build_examples, collate_examples
from tvtropes_baselines.clickbait.modeling.networks import Network, SpanNetwork, TypeNetwork, TypePrediction
from tvtropes_baselines.clickbait.modeling.windows import ArticleWindow
from tvtropes_baselines.clickbait.posts import TYPES, Post
from tvtropes_baselines.clickbait.recipes import DecodingSettings, ModelRecipe, SpoilerRecipe, TypeRecipe
from tvtropes_baselines.distributed import run_on_main_process
from tvtropes_baselines.runs import lifecycle
from tvtropes_baselines.training.trainer import Task, train
from tvtropes_books import UserError

FOLD_COUNT = 5
HELD_OUT_SCORES_FILE = "held_out.json"


def train_run(
    split: data.PostSplit, recipes: Mapping[str, Any], out: Path, overwrite: bool
) -> dict[str, Any]:
    """Train the submodels that `out` lacks, or resume their training, and install them together.

    Args:
        split: The training and held-out posts.
        recipes: A `TypeRecipe` under "types", a `SpoilerRecipe` under "spoilers", or both.
        out: The run directory.
        overwrite: Whether to replace finished submodels.

    Returns:
        The contents of each submodel's metrics.json, by its name.

    Raises:
        UserError: The data or a model is unusable, or `out` is occupied and `overwrite` is false.
    """
    settings = {
        name: {"kind": f"clickbait-{name}", "recipe": asdict(recipe), "data": split.get_metadata()}
        for name, recipe in recipes.items()
    }
    runs.recover_interrupted_swap(out)
    # If no submodel is missing, all are requested, so that staging reports the finished run as an error.
    names = [n for n in recipes if overwrite or not _is_trained(out / n, settings[n])] or list(recipes)
    with lifecycle.stage_run_directory(out, overwrite, names) as stage:
        # Prepare every job first, so that an error in the data or a model is raised before any training.
        jobs = {name: _JOB_FACTORIES[name](split, recipes[name]) for name in names}
        for name, directory in {name: stage(settings[name], name) for name in names}.items():
            if not runs.is_finished(directory):
                jobs.pop(name)(directory)  # popped, to free its network afterwards
    return run_on_main_process(lambda: {n: runs.read_json(out / n / runs.METRICS_FILE) for n in recipes})


def _is_trained(directory: Path, settings: dict[str, Any]) -> bool:
    """Return whether `directory` contains a finished submodel with these `settings`."""
    stored = runs.read_settings(directory) if runs.is_finished(directory) else {}
    return not runs.find_changed_settings({name: stored.get(name) for name in settings}, settings)


def _find_seen_posts(split: data.PostSplit, recipe: ModelRecipe) -> tuple[set[int], list[Post]]:
    """Return the fingerprints of all posts that the model is trained on, and the other held-out posts.

    If `recipe.model` is the encoder of an earlier run, that run's training posts are included.
    """
    fingerprints = data.compute_fingerprints(split.train if recipe.training.epochs else [])
    if Path(recipe.model).name == runs.ENCODER_DIRECTORY:
        fingerprints |= data.load_seen_fingerprints(Path(recipe.model).parent, data.TRAINED)
    return fingerprints, [post for post in split.held_out if not data.is_seen(post, fingerprints)]


def _save_submodel(
    directory: Path, network: Network, trained: set[int], held_out: list[Post], metrics: dict[str, Any]
) -> None:
    """Save `network`, the fingerprints of its posts, and last `metrics`, which marks it as finished."""
    network.save(directory)
    seen = {data.TRAINED: sorted(trained), data.HELD_OUT: sorted(data.compute_fingerprints(held_out))}
    runs.write_json(directory / data.SEEN_FILE, seen)
    settings = runs.read_json(directory / runs.SETTINGS_FILE)
    provenance = {"data": settings["data"], "recipe": runs.strip_absolute_paths(settings["recipe"])}
    runs.write_json(directory / runs.METRICS_FILE, metrics | provenance)


def _prepare_type_job(split: data.PostSplit, recipe: TypeRecipe) -> Callable[[Path], None]:
    """Load the type classifier and encode its examples. Return a function that trains it in a directory."""
    trained, held_out = _find_seen_posts(split, recipe)
    split.check_types(recipe.read_article)
    network = TypeNetwork.from_recipe(recipe)
    examples = [(network.encode_post(post, recipe.read_article), post.type) for post in split.train]
    counts = Counter(post.type for post in split.train)
    weights = {t: len(examples) / len(counts) / n if recipe.balance_types else 1.0 for t, n in counts.items()}

    def collate_batch(batch: list[tuple[ArticleWindow, str]]) -> dict[str, torch.Tensor]:
        return network.tokenizer.collate([window for window, _ in batch]) | {
            "labels": torch.tensor([TYPES.index(label) for _, label in batch]),
            "weights": torch.tensor([weights[label] for _, label in batch]),
        }

    def run_job(directory: Path) -> None:
        scores = HeldOutScores(held_out, compute_macro_average, directory)

        def score_epoch() -> float:
            pairs = zip(network.predict_types(held_out, recipe.read_article, weights), held_out, strict=True)
            return scores.record_epoch([float(prediction.type == post.type) for prediction, post in pairs])

        task = Task(
            model=network,
            examples=examples,
            lengths=[len(window.ids) for window, _ in examples],
            collate=collate_batch,
            validate=score_epoch if held_out else None,
        )
        by_epoch = train(task, recipe.training, directory).scores
        metrics = {"held_out_balanced_accuracy": scores.estimate_score(len(by_epoch)), "by_epoch": by_epoch}
        run_on_main_process(lambda: runs.write_json(directory / spoiler.TYPE_WEIGHTS_FILE, weights))
        run_on_main_process(lambda: _save_submodel(directory, network, trained, held_out, metrics))

    return run_job


def _prepare_spoiler_job(split: data.PostSplit, recipe: SpoilerRecipe) -> Callable[[Path], None]:
    """Load the span network and encode its examples. Return a function that trains it in a directory.

    After training, that function fits the ranking weights on the held-out posts that have an article.
    """
    trained, held_out = _find_seen_posts(split, recipe)
    network = SpanNetwork.from_recipe(recipe, recipe.overlap)
    examples_by_post = [list(build_examples(network, post, recipe)) for post in split.train]
    if not (examples := [example for post_examples in examples_by_post for example in post_examples]):
        raise UserError(f"{split.path}: no training post has a spoiler that is in its article")
    posts = [post for post in held_out if any(post.paragraphs)]

    def score_held_out() -> list[EncodedArticle]:
        articles = []
        for batch in tqdm(
            list(spoiler.make_batches(posts)), "Scoring held-out posts", leave=False, disable=None
        ):
            articles += [encode_article(network, post, recipe.steps.rewrite) for post in batch]
            score_articles(network, articles)
        return articles

    def run_job(directory: Path) -> None:
        scores = HeldOutScores(posts, compute_micro_average, directory)

        def score_epoch(articles: list[EncodedArticle]) -> float:
            return scores.record_epoch(compute_cross_validated_bleu(network, articles, recipe.steps))

        def fit_and_save() -> None:
            articles = score_held_out()
            weights = fit_weights(list(map(build_ranking_example, articles)))
            runs.write_json(directory / spoiler.RANKING_FILE, weights)
            if articles and not by_epoch:
                score_epoch(articles)
            metrics = {
                "held_out_bleu": scores.estimate_score(len(by_epoch)),
                "held_out_posts_with_an_article": len(articles),
                "train_posts_with_a_spoiler_in_the_article": sum(map(bool, examples_by_post)),
                "train_windows": len(examples),
                "by_epoch": by_epoch,
            }
            _save_submodel(directory, network, trained, held_out, metrics)

        task = Task(
            model=network,
            examples=examples,
            lengths=[len(example.window.ids) for example in examples],
            collate=partial(collate_examples, network.tokenizer),
            validate=(lambda: score_epoch(score_held_out()))
            if posts and recipe.training.epochs > 1
            else None,
        )
        by_epoch = train(task, recipe.training, directory).scores if recipe.training.epochs else []
        run_on_main_process(fit_and_save)

    return run_job


_JOB_FACTORIES: dict[str, Any] = {"types": _prepare_type_job, "spoilers": _prepare_spoiler_job}


def make_fold_masks(posts: Sequence[Post]) -> list[NDArray[np.bool_]]:
    """Return a mask over `posts` for each of up to `FOLD_COUNT` folds. Duplicates are in the same fold."""
    folds = np.unique([post.key for post in posts], return_inverse=True)[1] % FOLD_COUNT
    return [folds == fold for fold in np.unique(folds)]


def compute_cross_validated_bleu(
    network: SpanNetwork, articles: list[EncodedArticle], settings: DecodingSettings
) -> list[float]:
    """Return the BLEU of each of `articles`, with its gold type and a ranking fitted on the other folds."""
    examples, scores = list(map(build_ranking_example, articles)), np.empty(len(articles))
    for mask in make_fold_masks([encoded.post for encoded in articles]):
        fold, weights = list(compress(articles, mask)), fit_weights(list(compress(examples, ~mask)))
        gold_types = [TypePrediction.from_label(encoded.post.type) for encoded in fold]
        pairs = zip(fold, spoiler.decode_spoilers(network, fold, gold_types, settings, weights), strict=True)
        scores[mask] = [
            compute_bleu(map(e.article.get_source_text, spans), e.post.spoiler) for e, spans in pairs
        ]
    return list(map(float, scores))


class HeldOutScores:
    """The score of each held-out post after each epoch, saved in `directory` so that training can resume."""

    def __init__(self, posts: Sequence[Post], aggregate: Aggregator, directory: Path) -> None:
        self.posts, self.aggregate, self.path = posts, aggregate, directory / HELD_OUT_SCORES_FILE
        self.types = np.array([post.type for post in posts])
        self.by_epoch = runs.read_json(self.path)["by_epoch"] if self.path.exists() else []

    def record_epoch(self, scores: list[float]) -> float:
        """Save the `scores` of the posts, and return their aggregate.

        A resumed run may record an epoch twice, which does not affect `estimate_score`.
        """
        self.by_epoch.append(scores)
        runs.write_json(self.path, {"by_epoch": self.by_epoch})
        return self.aggregate(self.types, np.array(scores))

    def estimate_score(self, epoch_count: int) -> float | None:
        """Return a score without selection bias: each fold is scored at the best epoch of the other folds.

        Return None if there are no posts, or if fewer than `epoch_count` epochs were recorded.
        """
        if not self.posts or len(self.by_epoch) < epoch_count:
            return None
        by_epoch, selected = np.array(self.by_epoch), np.empty(len(self.posts))
        for mask in make_fold_masks(self.posts):
            scores = (
                [0] if mask.all() else [self.aggregate(self.types[~mask], row[~mask]) for row in by_epoch]
            )
            selected[mask] = by_epoch[np.argmax(scores), mask]
        return self.aggregate(self.types, selected)
