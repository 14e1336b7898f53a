"""The sentence-level hierarchical attention network (HAN) of Wan et al. (2019), and its word vectors."""

from pathlib import Path

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tvtropes_baselines.modeling.network import Batch, SpoilerNetwork
from tvtropes_baselines.modeling.tokenization import WindowTokenizer
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_books import UserError
from tvtropes_books.io.text import read_lines

WIDTH = 128  # of both GRU directions together
TYPICAL_SENTENCE_LENGTH = 25
MAX_VOCABULARY_SIZE = 400_000  # vector files are sorted by frequency, and rarer words would cost gigabytes
# Penn Treebank tokenization, which GloVe and fastText follow: "did n't", "Ann 's".
_TOKEN_PATTERN = r"\w+(?=n't\b)|n't\b|'(?:s|d|m|ll|re|ve)\b|\w+|\S"


class HanNetwork(SpoilerNetwork):
    """A BiGRU with attention pooling over each sentence's words, then a BiGRU over the window's sentences.

    Each GRU has a residual connection, and a sentence's vector is scaled by the square root of its length,
    which attention pooling would otherwise discard. Both help on a corpus as small as TV Tropes Movies.

    Args:
        vectors: The frozen word embeddings, as [token id, dimension].
        tokenizer: The tokenizer whose ids index `vectors`.
        settings: The dropout rate and the input format.
    """

    def __init__(self, vectors: torch.Tensor, tokenizer: Tokenizer, settings: ModelSettings) -> None:
        super().__init__(WindowTokenizer(tokenizer, settings, settings.max_length), WIDTH)
        self.vectors = nn.Embedding.from_pretrained(vectors, freeze=True)
        self.projection = nn.Linear(vectors.shape[1], WIDTH)  # cheaper than a GRU with a wide input
        self.word_gru = nn.GRU(WIDTH, WIDTH // 2, bidirectional=True, batch_first=True)
        self.attention = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 1, bias=False))
        self.sentence_gru = nn.GRU(WIDTH, WIDTH // 2, bidirectional=True, batch_first=True)

    def encode_batch(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the contextual vector of each segment of `batch`, and the projected word embeddings."""
        input_ids, rows, starts = batch["input_ids"], batch["rows"], batch["starts"]
        tokens = self.projection(self.dropout(self.vectors(input_ids))).float()
        tokens = tokens * self.dropout(torch.ones_like(tokens[..., :1]))  # word dropout
        lengths = batch["separators"] - starts + 1
        steps = torch.arange(int(lengths.max()), device=rows.device)
        positions = (starts[:, None] + steps).clamp(max=input_ids.shape[1] - 1)
        with torch.autocast(tokens.device.type, enabled=False):
            words = _run_residual_gru(self.word_gru, tokens[rows[:, None], positions], lengths)
            scores = self.attention(words).masked_fill((steps >= lengths[:, None])[..., None], -torch.inf)
            pooled = (scores.softmax(dim=1) * words).sum(dim=1)
            sentences = self.dropout(pooled * (lengths[:, None] / TYPICAL_SENTENCE_LENGTH).sqrt())
            counts = torch.bincount(rows)
            columns = torch.arange(len(rows), device=rows.device) - (counts.cumsum(0) - counts)[rows]
            windows = sentences.new_zeros(len(counts), int(counts.max()), WIDTH)
            windows[rows, columns] = sentences
            return _run_residual_gru(self.sentence_gru, windows, counts)[rows, columns], tokens


def _run_residual_gru(gru: nn.GRU, padded: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """Return `padded` plus the output of `gru` on the first `lengths` steps of each sequence."""
    packed = pack_padded_sequence(padded, lengths.cpu(), batch_first=True, enforce_sorted=False)
    return padded + pad_packed_sequence(gru(packed)[0], batch_first=True)[0]


def read_vectors(path: Path) -> tuple[torch.Tensor, Tokenizer]:
    """Read the first `MAX_VOCABULARY_SIZE` word vectors of a text file.

    Args:
        path: A file in the GloVe or fastText format.

    Returns:
        The embedding matrix, with zero vectors for [UNK], [CLS] and [SEP], and a tokenizer for its words.

    Raises:
        UserError: The file is empty, or a line is not a word followed by finite numbers.
    """
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for line_number, line in read_lines(path):
        fields = line.replace("\t", " ").rstrip(" ").split(" ")  # some fastText words are Unicode spaces
        if fields == [""] or (not width and len(fields) == 2 and all(map(str.isdecimal, fields))):
            continue  # a blank line, or fastText's header with the word count and the width
        width = width or len(fields) - 1
        try:
            vector = np.array(fields[-width:], np.float32)
            if not (0 < width < len(fields) and np.isfinite(vector).all()):
                raise ValueError
        except ValueError:
            expected = f"a word followed by {width or 'its'} numbers"
            raise UserError(f"{path}, line {line_number}: not {expected}.") from None
        vectors.setdefault(" ".join(fields[:-width]), vector)  # a few GloVe words contain spaces
        if len(vectors) == MAX_VOCABULARY_SIZE:
            break
    if not vectors:
        raise UserError(f"{path}: contains no word vectors.")
    vectors |= dict.fromkeys(["[UNK]", "[CLS]", "[SEP]"], np.zeros(width, np.float32))
    return torch.from_numpy(np.stack(list(vectors.values()))), _build_word_tokenizer(list(vectors))


def _build_word_tokenizer(words: list[str]) -> Tokenizer:
    """Build a tokenizer with the vocabulary `words`. It lowercases text, unless a word has a capital."""
    ids = {word: index for index, word in enumerate(words)}
    is_cased = any(word != word.lower() for word in words if word.isalpha())
    case_steps = [] if is_cased else [normalizers.Lowercase()]
    tokenizer = Tokenizer(models.WordLevel(ids, "[UNK]"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Replace("’", "'"), *case_steps])
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN_PATTERN), "removed", invert=True)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    return tokenizer
