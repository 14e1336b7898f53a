"""The `ranked` strategy: minimum Bayes risk decoding with BLEU, over candidates of a log-linear model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from tvtropes_baselines.clickbait.bleu import NgramCounts
from tvtropes_baselines.clickbait.decoding import lists
from tvtropes_baselines.clickbait.decoding.candidates import FEATURES, generate_candidates
from tvtropes_baselines.clickbait.modeling.encoding import EncodedArticle
from tvtropes_baselines.clickbait.modeling.networks import TypeProbabilities
from tvtropes_baselines.clickbait.posts import MULTI, PASSAGE, PHRASE, TYPES
from tvtropes_baselines.modeling.scorer import FloatArray
from tvtropes_books import Span

RankingWeights = Mapping[str, Mapping[str, float]]
"""The weight of each feature, by spoiler type."""
Hypothesis = tuple[list[Span], float]
"""The spans of a possible spoiler, and its unnormalized probability."""

# The mean of the Gaussian prior. A weight stays near it if the held-out posts provide little evidence.
_COMMON_PRIOR = {"start": 0.6, "end": 0.6, "depth": -0.3, "repeats_post": -1.0}
PRIOR_WEIGHTS: RankingWeights = {
    PHRASE: _COMMON_PRIOR | {"long": -2.0},
    PASSAGE: _COMMON_PRIOR | {"short": -2.0, "in_title": -1.5},
    MULTI: _COMMON_PRIOR | {"in_title": -3.0},
}
PRIOR_PRECISION = 8.0
MIN_CORRECT_BLEU = 0.6
MAX_HYPOTHESES_PER_TYPE = 24
DEFAULT_SEGMENT_COUNT = 2
# The weight of a multi hypothesis, by its source. Numbered lists are rarely wrong, and about 17 times as
# frequent in the articles of multi posts as in others. Independently ranked spans are rarely all correct.
NUMBERED_WEIGHT, HEADINGS_WEIGHT, SCATTERED_WEIGHT = 10.0, 1.0, 0.1


class RankingExample(NamedTuple):
    """The candidates of a labelled post: their `features`, and a mask of those that count as correct."""

    type: str
    features: FloatArray
    is_correct: NDArray[np.bool_]


def find_confident_list(encoded: EncodedArticle, probabilities: TypeProbabilities) -> list[Span]:
    """Return the article's list items if their weight exceeds the probability of all other types together.

    This uses no network scores, so the caller can skip the network if the result is not empty.
    """
    items, weight = _find_list(encoded) if MULTI in probabilities else ([], 0.0)
    other_probability = sum(probability for name, probability in probabilities.items() if name != MULTI)
    return items if items and weight * probabilities[MULTI] > other_probability else []


def select_spoiler(
    encoded: EncodedArticle, probabilities: TypeProbabilities, weights: RankingWeights
) -> list[Span]:
    """Return the hypothesis with the highest expected BLEU against all hypotheses, or nothing if none exists.

    Each type in `probabilities` contributes its best hypotheses, weighted by the type's probability.
    """
    hypotheses = [
        (spans, probability * weight, NgramCounts(map(encoded.article.get_source_text, spans)))
        for spoiler_type, probability in probabilities.items()
        for spans, weight in _generate_hypotheses(encoded, spoiler_type, weights)
    ]
    expected_bleu = [
        sum(weight * counts.compute_bleu(reference) for _, weight, reference in hypotheses)
        for _, _, counts in hypotheses
    ]
    return hypotheses[int(np.argmax(expected_bleu))][0] if hypotheses else []


def _generate_hypotheses(
    encoded: EncodedArticle, spoiler_type: str, weights: RankingWeights
) -> list[Hypothesis]:
    """Return the most probable single spans of `spoiler_type`, or for `MULTI` one hypothesis of several.

    That is the article's list or, if it has none, the best distinct spans of different sentences.
    """
    if spoiler_type == MULTI and (list_hypothesis := _find_list(encoded))[0]:
        return [list_hypothesis]
    spans, features = generate_candidates(encoded, spoiler_type)
    probabilities = softmax(features @ _to_vector(weights[spoiler_type])) if spans else np.empty(0)
    order = np.argsort(-probabilities)
    if spoiler_type != MULTI:
        return [([spans[index]], probabilities[index]) for index in order[:MAX_HYPOTHESES_PER_TYPE]]
    segments: dict[str, Span] = {}
    for span in (spans[index] for index in order):
        start, end = encoded.article.expand_to_sentences(span)
        if all(segment.end <= start or segment.start >= end for segment in segments.values()):
            segments.setdefault(encoded.article.get_text(span), span)
    count = min(lists.parse_item_count(encoded.post.text) or DEFAULT_SEGMENT_COUNT, lists.MAX_SEGMENTS)
    return [(sorted(list(segments.values())[:count]), SCATTERED_WEIGHT)]


def _find_list(encoded: EncodedArticle) -> Hypothesis:
    """Return the article's first numbered items or else headings, at most as many as the post announces."""
    article, announced_count = encoded.article, lists.parse_item_count(encoded.post.text)
    count = min(announced_count or lists.MAX_SEGMENTS, lists.MAX_SEGMENTS)
    if items := lists.find_numbered_items(article, min(count, lists.MIN_ITEMS)):
        return items[:count], NUMBERED_WEIGHT
    items = lists.find_headings(article) or lists.find_headings(article, allow_periods=bool(announced_count))
    return items[:count], HEADINGS_WEIGHT


def build_ranking_example(encoded: EncodedArticle) -> RankingExample:
    """Label the candidates of a scored post that the network was not trained on.

    The correct ones have the highest BLEU against any gold segment, if that reaches `MIN_CORRECT_BLEU`.
    """
    spans, features = generate_candidates(encoded, encoded.post.type)
    references = [NgramCounts([segment]) for segment in encoded.post.spoiler]
    candidates = (NgramCounts([encoded.article.get_source_text(span)]) for span in spans)
    bleu = np.array([max(map(candidate.compute_bleu, references)) for candidate in candidates])
    return RankingExample(encoded.post.type, features, bleu == bleu.max(initial=MIN_CORRECT_BLEU))


def fit_weights(examples: Sequence[RankingExample]) -> RankingWeights:
    """Return the maximum a posteriori weights for each type, from the `examples` with a correct candidate."""
    weights = {}
    for spoiler_type in TYPES:
        prior = _to_vector(PRIOR_WEIGHTS[spoiler_type])
        usable = [
            example for example in examples if example.type == spoiler_type and example.is_correct.any()
        ]
        fitted = minimize(_compute_loss, prior, args=(prior, usable), jac=True, method="L-BFGS-B").x
        weights[spoiler_type] = dict(zip(FEATURES, fitted.round(4).tolist(), strict=True))
    return weights


def _compute_loss(
    weights: FloatArray, prior: FloatArray, examples: list[RankingExample]
) -> tuple[float, FloatArray]:
    """Return the negative log posterior, marginalized over the correct candidates, and its gradient."""
    loss = PRIOR_PRECISION * np.square(weights - prior).sum() / 2
    gradient = PRIOR_PRECISION * (weights - prior)
    for _, features, is_correct in examples:
        scores = features @ weights
        loss += logsumexp(scores) - logsumexp(scores[is_correct])
        gradient += softmax(scores) @ features - softmax(scores[is_correct]) @ features[is_correct]
    return float(loss), gradient


def _to_vector(weights: Mapping[str, float]) -> FloatArray:
    """Return `weights` in the order of `FEATURES`, with 0 for a missing feature."""
    return np.array([weights.get(name, 0.0) for name in FEATURES])
