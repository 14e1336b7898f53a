"""Inference with a trained clickbait run."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from more_itertools import constrained_batches

from tvtropes_baselines import runs
from tvtropes_baselines.clickbait.data import HELD_OUT, TRAINED, is_seen, load_seen_fingerprints
from tvtropes_baselines.clickbait.decoding import post_processing, ranking
from tvtropes_baselines.clickbait.modeling.encoding import EncodedArticle, encode_article, score_articles
from tvtropes_baselines.clickbait.modeling.networks import SpanNetwork, TypeNetwork, TypePrediction
from tvtropes_baselines.clickbait.posts import SEEN_IN_TRAINING, TYPE_GIVEN, Post
from tvtropes_baselines.clickbait.recipes import RANKED, DecodingSettings
from tvtropes_baselines.runs import hub
from tvtropes_books import Span, UserError

# A clickbait run has one or both of these subdirectories, each in the format of an ordinary run.
TYPE_SUBMODEL, SPOILER_SUBMODEL = "types", "spoilers"
TYPE_WEIGHTS_FILE, RANKING_FILE = "type_weights.json", "ranking.json"
# Large enough to sort windows into batches of similar length, and small enough for early first results.
BATCH_CHARACTERS = 200_000


class Spoiler:
    """Predicts the spoiler type of clickbait posts, and extracts each spoiler from the linked article.

    Args:
        run: The directory that `tvtropes-books clickbait train` wrote, or `hf://owner/name`.
        **steps: Overrides of the run's decoding settings. `rewrite` (bool) moves the post's question word
            to the front. `phrase`, `passage` and `multi` each select the strategy for that spoiler type:
            `"ranked"` or `"raw"` for any type, `"five-words"` for a phrase, `"sentence"` or `"retry"` for
            a passage, and `"repeat"` for a multi spoiler.

    Attributes:
        run: The local directory of the run.
        steps: The decoding settings in effect.

    Raises:
        UserError: `run` is not a finished clickbait run, or a strategy is invalid.

    Example:
        ```python
        from tvtropes_baselines.clickbait.posts import Post
        from tvtropes_baselines.clickbait.spoiler import Spoiler

        post = Post("You'll never guess who took the lamp", ("The lamp is back.", "It was the otter."))
        [record] = Spoiler("runs/clickbait").predict([post])
        print(record["spoilerType"], record["spoiler"])
        ```
    """

    def __init__(self, run: str | Path, **steps: Any) -> None:
        self.run = hub.resolve_run(run)
        runs.recover_interrupted_swap(self.run)
        names = [name for name in (TYPE_SUBMODEL, SPOILER_SUBMODEL) if (self.run / name).exists()]
        if not names:
            raise UserError(f"{run}: not a finished clickbait run. `clickbait train` creates or resumes one.")
        self._recipes = {
            name: runs.read_settings(self.run / name, f"clickbait-{name}")["recipe"] for name in names
        }
        self.steps = DecodingSettings(**self._recipes.get(SPOILER_SUBMODEL, {}).get("steps", {}) | steps)
        self._seen = set().union(*(load_seen_fingerprints(self.run / n, TRAINED, HELD_OUT) for n in names))

    def predict(self, posts: Iterable[Post]) -> Iterator[dict[str, Any]]:
        """Predict the type and the spoiler of each post, lazily and in batches.

        Args:
            posts: The posts, with their articles. A post whose `type` is set is not classified.

        Yields:
            One record in the task's format for each post, in input order. It has `uuid` and `spoilerType`.
                If the run has a spoiler extractor, it also has `spoiler` (one line for each segment) and
                `spoilerPositions` (for each segment, its start and exclusive end as `(paragraph, offset)`).
                `typeGiven` and `seenInTraining` are present only if true.

        Raises:
            UserError: A post has no `type` and the run has no type classifier, or a model file is unreadable.
        """
        for batch in make_batches(posts):
            predictions = self._predict_types(batch)
            records = list(map(self._make_record, batch, predictions))
            if SPOILER_SUBMODEL in self._recipes:
                network, weights = self._extractor
                articles = [encode_article(network, post, self.steps.rewrite) for post in batch]
                spoilers = decode_spoilers(network, articles, predictions, self.steps, weights)
                for record, encoded, spans in zip(records, articles, spoilers, strict=True):
                    record["spoiler"] = "\n".join(map(encoded.article.get_source_text, spans))
                    record["spoilerPositions"] = list(map(encoded.article.to_position, spans))
            yield from records

    def _make_record(self, post: Post, prediction: TypePrediction) -> dict[str, Any]:
        """Return the output record of `post`, without its spoiler."""
        flags = {TYPE_GIVEN: post.type, SEEN_IN_TRAINING: is_seen(post, self._seen)}
        return {"uuid": post.uuid, "spoilerType": prediction.type} | {
            key: True for key in flags if flags[key]
        }

    def _predict_types(self, posts: Sequence[Post]) -> list[TypePrediction]:
        """Return the type of each of `posts`. The classifier is loaded only if one of them has no type."""
        predictions: Iterator[TypePrediction] = iter(())
        if untyped_posts := [post for post in posts if not post.type]:
            network, read_article, class_weights = self._classifier
            predictions = network.predict_types(untyped_posts, read_article, class_weights)
        return [TypePrediction.from_label(post.type) if post.type else next(predictions) for post in posts]

    @cached_property
    def _classifier(self) -> tuple[TypeNetwork, bool, dict[str, float]]:
        """The type network, whether its input includes the article, and its class weights."""
        if TYPE_SUBMODEL not in self._recipes:
            raise UserError(
                f"{self.run} has no type classifier. Train one there with --only types, "
                "or specify the types with --types-from-file or --type."
            )
        directory, recipe = self.run / TYPE_SUBMODEL, self._recipes[TYPE_SUBMODEL]
        network = TypeNetwork.load(directory, recipe["window"])
        return network, recipe["read_article"], runs.read_json(directory / TYPE_WEIGHTS_FILE)

    @cached_property
    def _extractor(self) -> tuple[SpanNetwork, ranking.RankingWeights]:
        """The span network and its ranking weights."""
        directory, recipe = self.run / SPOILER_SUBMODEL, self._recipes[SPOILER_SUBMODEL]
        network = SpanNetwork.load(directory, recipe["window"], recipe["overlap"])
        return network, runs.read_json(directory / RANKING_FILE)


def make_batches(posts: Iterable[Post]) -> Iterator[Sequence[Post]]:
    """Group `posts` into batches of at most `BATCH_CHARACTERS`. A longer post is a batch by itself."""
    return constrained_batches(posts, BATCH_CHARACTERS, get_len=lambda post: post.size + 1, strict=False)


def decode_spoilers(
    network: SpanNetwork,
    articles: Sequence[EncodedArticle],
    predictions: Sequence[TypePrediction],
    settings: DecodingSettings,
    weights: ranking.RankingWeights,
) -> list[list[Span]]:
    """Return the spoiler spans of each article, decoded with the strategy of its predicted type.

    Args:
        network: Scores the windows that have no scores yet.
        articles: The encoded articles.
        predictions: The type prediction for each article.
        settings: The strategy for each type. All types whose strategy is `RANKED` compete in the ranking.
        weights: The ranking weights.
    """
    ranked_probabilities, paper_strategies = {}, {}
    for index, (spoiler_type, probabilities) in enumerate(predictions):
        if (strategy := getattr(settings, spoiler_type)) == RANKED:
            ranked_probabilities[index] = {
                t: p for t, p in probabilities.items() if getattr(settings, t) == RANKED
            }
        else:
            paper_strategies[index] = strategy
    # List articles are among the longest, and their items are found without running the network.
    spoilers = {i: ranking.find_confident_list(articles[i], p) for i, p in ranked_probabilities.items()}
    score_articles(network, [encoded for index, encoded in enumerate(articles) if not spoilers.get(index)])
    for index, probabilities in ranked_probabilities.items():
        spoilers[index] = spoilers[index] or ranking.select_spoiler(articles[index], probabilities, weights)
    spoilers |= post_processing.decode_paper_spoilers(network, articles, paper_strategies)
    return [spoilers[index] for index in range(len(articles))]
