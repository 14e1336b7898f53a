"""The paper's decoding strategies, which post-process the best answer of the untyped head.

- `raw`: the best answer.
- `five-words`: its first five words.
- `sentence`: the sentences that contain it.
- `retry`: while the answer is shorter than five words, remove its sentence and extract again.
- `repeat`: extract five answers, removing the sentence of each before the next.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import logsumexp

from tvtropes_baselines.clickbait.article import Article
from tvtropes_baselines.clickbait.decoding.lists import MAX_SEGMENTS
from tvtropes_baselines.clickbait.modeling.encoding import EncodedArticle, score_articles
from tvtropes_baselines.clickbait.modeling.networks import UNTYPED_HEAD, SpanNetwork
from tvtropes_books import Span

PHRASE_WORDS = 5
MAX_ANSWER_TOKENS = 15  # the default of the transformers pipeline, which the paper's code uses
MAX_ROUNDS = {"retry": 10, "repeat": MAX_SEGMENTS}  # as in the paper's code
_FIVE_WORDS = re.compile(rf"\S+(?: \S+){{,{PHRASE_WORDS - 1}}}")


def find_best_answer(encoded: EncodedArticle) -> Span | None:
    """Return the most probable span within any one window, or None if no token can be an answer.

    As in the transformers question-answering pipeline, the softmax is computed separately for each window.
    """
    best_score, answer = -np.inf, None
    for index, window in enumerate(encoded.windows):
        if not len(scores := encoded.scores[index][:, UNTYPED_HEAD]):
            continue
        log_probs = scores - np.logaddexp(0, logsumexp(scores, axis=0))  # the no-answer score is 0
        starts, ends = np.where(encoded.boundary_mask[window.tokens], log_probs, -np.inf).T
        # A distance is greater in the article than in the window if a removed sentence lies in between.
        distances = np.subtract.outer(window.tokens, window.tokens).T
        window_distances = np.subtract.outer(window.context, window.context).T
        is_valid = (distances >= 0) & (distances < MAX_ANSWER_TOKENS) & (distances == window_distances)
        pairs = np.where(is_valid, np.add.outer(starts, ends), -np.inf)
        first, last = np.unravel_index(pairs.argmax(), pairs.shape)
        if pairs[first, last] > best_score:
            best_score, answer = (
                pairs[first, last],
                encoded.to_span(window.tokens[first], window.tokens[last]),
            )
    return answer


def decode_paper_spoilers(
    network: SpanNetwork, articles: Sequence[EncodedArticle], strategies: Mapping[int, str]
) -> dict[int, list[Span]]:
    """Return the spoiler spans for each key of `strategies`, which maps indices of `articles` to strategies.

    The articles that need another answer are rescored together, and only in the windows that changed.
    """
    answers: dict[int, list[Span]] = {index: [] for index in strategies}
    pending = {index: articles[index] for index in strategies}
    while pending:
        score_articles(network, pending.values())
        for index in list(pending):
            encoded, strategy = pending.pop(index), strategies[index]
            if not (answer := find_best_answer(encoded)):
                continue
            answers[index].append(answer)
            if strategy == "retry" and len(encoded.article.get_text(answer).split()) >= PHRASE_WORDS:
                answers[index] = [answer]
            elif len(answers[index]) < MAX_ROUNDS.get(strategy, 1):
                pending[index] = encoded.remove_span(encoded.article.expand_to_sentences(answer))
    return {i: _select_spans(articles[i].article, answers[i], strategies[i]) for i in strategies}


def _select_spans(article: Article, answers: list[Span], strategy: str) -> list[Span]:
    """Return all `answers` for `repeat`, and otherwise the first, truncated or expanded by `strategy`."""
    if not answers or strategy == "repeat":
        return answers
    if strategy == "five-words" and (match := _FIVE_WORDS.search(article.text, *answers[0])):
        return [Span(*match.span())]
    return [article.expand_to_sentences(answers[0]) if strategy == "sentence" else answers[0]]
