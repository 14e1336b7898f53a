"""Training examples for the span network: windows with the token ranges of their gold answers."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from tvtropes_baselines.clickbait.article import Article
from tvtropes_baselines.clickbait.modeling.encoding import encode_article
from tvtropes_baselines.clickbait.modeling.networks import HEAD_INDEX, UNTYPED_HEAD, SpanNetwork
from tvtropes_baselines.clickbait.modeling.windows import ArticleTokenizer, ArticleWindow
from tvtropes_baselines.clickbait.posts import Post
from tvtropes_baselines.clickbait.recipes import SpoilerRecipe
from tvtropes_baselines.modeling.batching import pad_rows
from tvtropes_books import Span

# The n-th window is a negative example with this probability divided by n, because most answers come early.
NEGATIVE_PROBABILITY = 0.3


class SpanExample(NamedTuple):
    """A window, the indices in it of the first and last token of each answer, and the head to train."""

    window: ArticleWindow
    answers: list[tuple[int, int]]
    head: int


def locate_spoiler(post: Post, article: Article) -> list[list[Span]]:
    """Return the candidate spans in `article` of each segment of `post.spoiler`.

    A segment without a position gets all mentions of its text. Some of the corpus's positions are wrong, so
    a position only selects the nearest mention, and is used itself only if there is no mention.
    """
    mentions = list(map(article.find_mentions, post.spoiler))
    for index, position in enumerate(post.positions if len(post.positions) == len(mentions) else ()):
        if gold := article.to_span(position):
            mentions[index] = [min(mentions[index], key=lambda s: abs(s.start - gold.start), default=gold)]
    return mentions


def build_examples(network: SpanNetwork, post: Post, recipe: SpoilerRecipe) -> Iterator[SpanExample]:
    """Yield the training examples of `post`, or nothing if its spoiler is not in its article.

    The positives are the first window that contains each segment of the spoiler. The negatives are a sample
    of the windows that overlap no mention. With `recipe.all_windows`, neither is subsampled.
    """
    encoded = encode_article(network, post, recipe.steps.rewrite)
    starts, ends = encoded.offsets.T
    mentions = [
        (segment, int(np.searchsorted(ends, span.start, "right")), int(np.searchsorted(starts, span.end)) - 1)
        for segment, spans in enumerate(locate_spoiler(post, encoded.article))
        for span in spans
    ]
    head = HEAD_INDEX[post.type] if recipe.heads_by_type else UNTYPED_HEAD
    rng = random.Random(f"{recipe.training.seed} {post.text}")
    covered_segments: set[int] = set()
    for number, window in enumerate(encoded.windows if mentions and len(starts) else [], start=1):
        low, high = window.tokens[0], window.tokens[-1]
        contained = [
            (segment, first, last) for segment, first, last in mentions if low <= first <= last <= high
        ]
        segments = {segment for segment, _, _ in contained}
        if segments - covered_segments or (segments and recipe.all_windows):
            covered_segments |= segments
            shift = window.context[0] - low
            yield SpanExample(window, [(first + shift, last + shift) for _, first, last in contained], head)
        elif not any(first <= high and last >= low for _, first, last in mentions) and (
            recipe.all_windows or rng.random() < NEGATIVE_PROBABILITY / number
        ):
            yield SpanExample(window, [(network.tokenizer.get_no_answer_index(window),) * 2], head)


def collate_examples(tokenizer: ArticleTokenizer, examples: Sequence[SpanExample]) -> dict[str, torch.Tensor]:
    """Pad `examples` into the keyword arguments of `SpanNetwork.forward`."""
    batch = tokenizer.collate([example.window for example in examples])
    answer_mask = torch.zeros_like(batch["input_ids"])
    for row, example in zip(answer_mask, examples, strict=True):
        row[example.window.context] = row[tokenizer.get_no_answer_index(example.window)] = 1
    return batch | {
        "starts": pad_rows([[start for start, _ in example.answers] for example in examples], -1),
        "ends": pad_rows([[end for _, end in example.answers] for example in examples], -1),
        "heads": torch.tensor([example.head for example in examples]),
        "answer_mask": answer_mask,
    }
