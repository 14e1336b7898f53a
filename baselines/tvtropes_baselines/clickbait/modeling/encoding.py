"""A tokenized article with the span network's scores, which is the input of every decoding strategy."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tvtropes_baselines.clickbait.article import Article
from tvtropes_baselines.clickbait.modeling.networks import Scores, SpanNetwork
from tvtropes_baselines.clickbait.modeling.windows import ArticleWindow, IntArray
from tvtropes_baselines.clickbait.posts import Post, build_question
from tvtropes_books import Span


@dataclass
class EncodedArticle:
    """The windows of one post's article, and their scores.

    Attributes:
        post: The post.
        article: Its normalized article.
        windows: The model inputs that cover the article.
        offsets: The `[start, end]` offsets in `article.text` of each token.
        scores: For each scored window, by its index, an array of shape [context token, head, start or end].
            A score is the token's logit minus the no-answer logit of the window.
    """

    post: Post
    article: Article
    windows: list[ArticleWindow]
    offsets: IntArray
    scores: dict[int, Scores] = field(default_factory=dict)

    def to_span(self, first: int, last: int) -> Span:
        """Return the character span from the token at index `first` to that at `last`, inclusive."""
        return Span(int(self.offsets[first, 0]), int(self.offsets[last, 1]))

    def remove_span(self, span: Span) -> "EncodedArticle":
        """Return a copy whose windows lack the tokens that overlap `span`. Changed windows are unscored."""
        mask = (self.offsets[:, 1] > span.start) & (self.offsets[:, 0] < span.end)
        scores = {i: s for i, s in self.scores.items() if not mask[self.windows[i].tokens].any()}
        return replace(self, windows=[window.remove_tokens(mask) for window in self.windows], scores=scores)

    @cached_property
    def boundary_mask(self) -> NDArray[np.bool_]:
        """Whether a span may start, and whether it may end, at each token. The shape is [token, 2]."""
        is_boundary, text = self.article.is_word_boundary, self.article.text
        rows = [
            (is_boundary(start), is_boundary(end) and text[end - 1] != " ") if start < end else (False, False)
            for start, end in self.offsets.tolist()
        ]
        return np.array(rows, dtype=bool).reshape(-1, 2)

    @cached_property
    def token_scores(self) -> Scores:
        """The scores of all article tokens. Each of two overlapping windows supplies half the overlap."""
        merged = np.empty((len(self.offsets), *self.scores[0].shape[1:]), dtype=np.float32)
        covered_count = 0
        for index, window in enumerate(self.windows):
            skipped_count = int((window.tokens < covered_count).sum()) // 2
            merged[window.tokens[skipped_count:]] = self.scores[index][skipped_count:]
            covered_count = int(window.tokens.max(initial=-1)) + 1
        return merged


def encode_article(network: SpanNetwork, post: Post, rewrite: bool) -> EncodedArticle:
    """Tokenize the article of `post`, without scoring it. With `rewrite`, the post is made a question."""
    article, question = Article(post), build_question(post.text, rewrite)
    return EncodedArticle(post, article, *network.tokenizer.encode_windows(question, article.text))


def score_articles(network: SpanNetwork, articles: Iterable[EncodedArticle]) -> None:
    """Run `network` on all unscored windows of `articles` together, and store their scores in place."""
    pending = [(e, i, window) for e in articles for i, window in enumerate(e.windows) if i not in e.scores]
    all_logits = network.predict_logits([window for _, _, window in pending])
    for (encoded, index, window), logits in zip(pending, all_logits, strict=True):
        encoded.scores[index] = logits[window.context] - logits[network.tokenizer.get_no_answer_index(window)]
