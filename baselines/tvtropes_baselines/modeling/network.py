"""The base class of the neural architectures: classification heads, collation and batched inference."""

from collections.abc import Iterator, Sequence

import torch
from torch import nn

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.genres import GENRE_WORDS
from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.batching import Indices, pad_tokens, run_batches
from tvtropes_baselines.modeling.logits import ScoredBatch, build_segment_inputs, compute_windowed_logits
from tvtropes_baselines.modeling.scorer import Logits
from tvtropes_baselines.modeling.tokenization import Window, WindowTokenizer

GENRE_FEATURE_COUNT = 32
Batch = dict[str, torch.Tensor]


class SpoilerNetwork(nn.Module):
    """Linear heads on the vectors that a subclass computes in `encode_batch`.

    In this class and its subclasses, the names of submodules are keys of `weights.safetensors`.

    Args:
        window_tokenizer: The tokenizer, which also holds the model's settings.
        width: The dimension of the segment and token vectors.
        tags_words: Add a head that scores each token.
    """

    def __init__(self, window_tokenizer: WindowTokenizer, width: int, tags_words: bool = False) -> None:
        super().__init__()
        self.window_tokenizer, self.settings = window_tokenizer, window_tokenizer.settings
        genre_width = GENRE_FEATURE_COUNT if self.settings.genres == "vector" else 0
        self.genre_layer = nn.Linear(len(GENRE_WORDS), genre_width) if genre_width else None
        self.dropout = nn.Dropout(self.settings.dropout)
        self.sentence_head = nn.Linear(width + genre_width, 1)
        self.word_head = nn.Linear(width, 1) if tags_words else None

    def encode_batch(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the vectors of `batch`, with the shapes [segment, width] and [window, token, width]."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return a logit for each segment of `batch`, and [window, token] logits if there is a word head.

        The heads always run in float32. In bfloat16, many sentences would have tied logits.
        """
        segments, tokens = self.encode_batch(batch)
        with torch.autocast(segments.device.type, enabled=False):
            features = segments.float()
            if self.genre_layer is not None:
                genre_features = self.genre_layer(batch["genres"]).relu()
                features = torch.cat([features, genre_features[batch["rows"]]], dim=1)
            segment_logits = self.sentence_head(self.dropout(features)).squeeze(-1)
            if self.word_head is None:
                return segment_logits, None
            return segment_logits, self.word_head(self.dropout(tokens.float())).squeeze(-1)

    def collate(self, windows: Sequence[Window]) -> Batch:
        """Convert `windows` to CPU tensors: padded token ids, their mask, and `build_segment_inputs`."""
        inputs = {name: torch.from_numpy(values) for name, values in build_segment_inputs(windows).items()}
        return pad_tokens([window.ids for window in windows], 0) | inputs

    @torch.inference_mode()
    def compute_logits(self, documents: Sequence[Document]) -> Logits:
        """Score all sentences of `documents` without gradients. The caller sets evaluation mode."""
        tags_words = self.word_head is not None
        return compute_windowed_logits(documents, self.window_tokenizer, tags_words, self._score_windows)

    def _score_windows(self, windows: Sequence[Window]) -> Iterator[ScoredBatch]:
        """Run the network on `windows` in length-sorted batches."""
        device, lengths = self.sentence_head.weight.device, [len(window.ids) for window in windows]

        def score_batch(indices: Indices) -> ScoredBatch:
            batch = [windows[index] for index in indices]
            outputs = self.forward(devices.to_device(self.collate(batch), device))
            return batch, [output.cpu().numpy() for output in outputs if output is not None]

        return (scored_batch for _, scored_batch in run_batches(lengths, device, score_batch))
