"""Candidate spoiler spans, and the features by which they are ranked.

The feature names are stored in a run's ranking.json:

- `start`, `end`: the network's scores for the first and the last token.
- `sentence`: the mean of the log-sum-exp start score of the first sentence and end score of the last.
- `opens_sentence`, `closes_sentence`, `whole_sentences`: whether the span starts at, ends at, or both starts
  and ends at a sentence boundary.
- `closes_clause`: whether the span ends a sentence or is followed by punctuation.
- `further_sentences`: the number of sentence boundaries inside the span.
- `log_words`, `short`, `long`: the log word count, and whether the count is below or above `PHRASE_WORDS`.
- `depth`: the log-scaled index of the first token in the article.
- `repeats_post`: the fraction of the span's content words that occur in the post.
- `in_title`: whether the span is in the article's title.
"""

import math
from itertools import product

import numpy as np

from tvtropes_baselines.clickbait.article import extract_words
from tvtropes_baselines.clickbait.bleu import STOP_WORDS
from tvtropes_baselines.clickbait.decoding.post_processing import PHRASE_WORDS
from tvtropes_baselines.clickbait.modeling.encoding import EncodedArticle
from tvtropes_baselines.clickbait.modeling.networks import HEAD_INDEX
from tvtropes_baselines.clickbait.posts import MULTI, PASSAGE, PHRASE
from tvtropes_baselines.modeling.scorer import FloatArray
from tvtropes_books import Span

FEATURES = """
    start end sentence opens_sentence closes_sentence whole_sentences closes_clause further_sentences
    log_words short long depth repeats_post in_title
""".split()
MAX_TOKENS = {PHRASE: 20, PASSAGE: 128, MULTI: 64}
TOP_TOKEN_COUNT, TOP_SENTENCE_COUNT = 12, 6


def generate_candidates(encoded: EncodedArticle, spoiler_type: str) -> tuple[list[Span], FloatArray]:
    """Return the candidate spans for `spoiler_type`, and their features with shape [span, feature].

    The starts are the `TOP_TOKEN_COUNT` highest-scoring start tokens and the first tokens of the
    `TOP_SENTENCE_COUNT` highest-scoring sentences, and likewise the ends. Every start is paired with every
    end, unless the span exceeds `MAX_TOKENS` or continues from the title into the body.
    """
    article, offsets, is_boundary = encoded.article, encoded.offsets, encoded.boundary_mask
    if not is_boundary.any():
        return [], np.empty((0, len(FEATURES)))
    scores = encoded.token_scores[:, HEAD_INDEX[spoiler_type]]
    sentence_ids = np.searchsorted([start for start, _ in article.sentences], offsets[:, 0], "right") - 1
    _, first_tokens, sentence_ids = np.unique(sentence_ids, return_index=True, return_inverse=True)
    last_tokens = np.append(first_tokens[1:], len(offsets)) - 1
    sentence_scores = np.logaddexp.reduceat(scores, first_tokens)
    top_sentences = np.argsort(-sentence_scores.sum(1))[:TOP_SENTENCE_COUNT]
    top_tokens = np.argsort(np.where(is_boundary, -scores, np.inf), axis=0)[:TOP_TOKEN_COUNT]
    starts = np.union1d(top_tokens[:, 0], first_tokens[top_sentences])
    ends = np.union1d(top_tokens[:, 1], last_tokens[top_sentences])

    post_words = set(extract_words(encoded.post.text))
    spans, rows = [], []
    for first, last in product(starts[is_boundary[starts, 0]].tolist(), ends[is_boundary[ends, 1]].tolist()):
        span = encoded.to_span(first, last)
        if not 0 <= last - first < MAX_TOKENS[spoiler_type] or span.start < article.title_end < span.end:
            continue
        text, sentences = article.get_text(span), article.expand_to_sentences(span)
        # Punctuation between the span and the sentence boundary is ignored.
        is_initial = not extract_words(article.text[sentences.start : min(span.start, sentences.start + 8)])
        is_final = not extract_words(article.text[max(span.end, sentences.end - 8) : sentences.end])
        word_count, content_words = text.count(" ") + 1, set(extract_words(text)) - STOP_WORDS
        features = {
            "start": scores[first, 0],
            "end": scores[last, 1],
            "sentence": (sentence_scores[sentence_ids[first], 0] + sentence_scores[sentence_ids[last], 1])
            / 2,
            "opens_sentence": is_initial,
            "closes_sentence": is_final,
            "whole_sentences": is_initial and is_final,
            "closes_clause": is_final or not article.text[span.end : span.end + 2].strip()[:1].isalnum(),
            "further_sentences": sentence_ids[last] - sentence_ids[first],
            "log_words": math.log(word_count),
            "short": word_count < PHRASE_WORDS,
            "long": word_count > PHRASE_WORDS,
            "depth": math.log1p(first / 100),
            "repeats_post": len(content_words & post_words) / len(content_words) if content_words else 1,
            "in_title": span.start < article.title_end,
        }
        spans.append(span)
        rows.append([features[name] for name in FEATURES])
    return spans, np.array(rows, dtype=np.float64).reshape(-1, len(FEATURES))
