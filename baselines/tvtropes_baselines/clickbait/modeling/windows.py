"""Tokenization of a post and its article into overlapping model inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Encoding
from transformers import PreTrainedTokenizerBase

from tvtropes_baselines.clickbait.posts import normalize_quotes
from tvtropes_baselines.modeling.batching import pad_rows, pad_tokens

IntArray = NDArray[np.int64]
MAX_QUESTION_TOKENS = 64


@dataclass(frozen=True)
class ArticleWindow:
    """One model input: the question, and a range of the article's tokens as its context.

    Attributes:
        ids: The token ids, including special tokens.
        type_ids: The token type id of each token.
        context: The indices in `ids` of the context tokens.
        tokens: For each context token, its index among all tokens of the article.
    """

    ids: IntArray
    type_ids: IntArray
    context: IntArray
    tokens: IntArray

    def remove_tokens(self, article_mask: NDArray[np.bool_]) -> "ArticleWindow":
        """Return a copy without the tokens that are true in `article_mask`, a mask over the article."""
        mask = article_mask[self.tokens]
        ids, type_ids = np.delete([self.ids, self.type_ids], self.context[mask], axis=1)
        return ArticleWindow(ids, type_ids, self.context[: (~mask).sum()], self.tokens[~mask])


class ArticleTokenizer:
    """Splits an article into windows of at most `size` tokens, which have `overlap` tokens in common.

    Each window is a (question, context) pair with the special tokens of the `pretrained` tokenizer.
    """

    def __init__(self, pretrained: PreTrainedTokenizerBase, size: int, overlap: int = 0) -> None:
        self.pretrained, self.size, self.overlap = pretrained, size, overlap
        self._is_cls_first = pretrained("a", "a").sequence_ids()[0] is None  # XLNet puts <cls> last

    def encode_windows(self, question: str, text: str) -> tuple[list[ArticleWindow], IntArray]:
        """Return windows that cover `text`, and the `[start, end]` character offsets of its tokens.

        There is one window even if `text` is empty. `question` is truncated to `MAX_QUESTION_TOKENS`, or
        to half a window if that is shorter.
        """
        limit = min(MAX_QUESTION_TOKENS, self.size // 2)
        while len(encoded_question := self._encode_text(question)) > limit:
            question = question[: min(encoded_question.offsets[limit][0], len(question) - 1)].rstrip()
        article = self._encode_text(normalize_quotes(text))
        # Some tokenizers include the preceding space in a token's offsets.
        offsets = [(start + text[start:end].startswith(" "), end) for start, end in article.offsets]
        capacity = self.size - len(encoded_question) - self.pretrained.num_special_tokens_to_add(pair=True)
        article.truncate(capacity, overlap := min(self.overlap, capacity // 2))
        windows = []
        for index, chunk in enumerate([article, *article.overflowing]):
            # Without a context, XLNet takes `post <sep> <cls>`. Other models are trained on an empty pair.
            second = chunk if len(chunk) or self._is_cls_first else None
            pair = self.pretrained.backend_tokenizer.post_process(encoded_question, second)
            context = np.flatnonzero(np.equal(pair.sequence_ids, 1))
            tokens = index * (capacity - overlap) + np.arange(len(context))
            windows.append(ArticleWindow(np.array(pair.ids), np.array(pair.type_ids), context, tokens))
        return windows, np.array(offsets, dtype=np.int64).reshape(-1, 2)

    def get_no_answer_index(self, window: ArticleWindow) -> int:
        """Return the index in `window` of the [CLS] token, which is the target if it contains no answer."""
        return 0 if self._is_cls_first else len(window.ids) - 1

    def collate(self, windows: Sequence[ArticleWindow]) -> dict[str, torch.Tensor]:
        """Pad `windows` on the right into a batch of encoder inputs.

        XLNet normally pads on the left, but its positions are relative, so the side has no effect.
        """
        batch = pad_tokens([window.ids for window in windows], self.pretrained.pad_token_id or 0)
        if "token_type_ids" in self.pretrained.model_input_names:
            batch["token_type_ids"] = pad_rows([window.type_ids for window in windows])
        return batch

    def _encode_text(self, text: str) -> Encoding:
        """Tokenize `text` without special tokens."""
        encoding: Encoding = self.pretrained(text, add_special_tokens=False, verbose=False).encodings[0]
        return encoding
