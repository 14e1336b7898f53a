"""Training examples: chunks of consecutive sentences, read from a `DocumentStore` on demand."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.modeling.scorer import batch_documents
from tvtropes_baselines.modeling.tokenization import Window, WindowTokenizer, split_into_chunks

# Tokenizing a larger corpus would delay training by minutes, so its lengths are estimated from characters.
MAX_TOKENIZED_SENTENCES = 1_000_000
CHARACTERS_PER_TOKEN = 4


class ChunkDataset(Sequence[Document]):
    """The chunks of a corpus, each as a `Document`. Documents with review-level labels are not split.

    Args:
        documents: The corpus.
        context: The maximum number of sentences in a chunk.
        method: The chunking method of `split_into_chunks`: `even` or `recursive`.
    """

    def __init__(self, documents: DocumentStore, context: int, method: str = "even") -> None:
        self.documents = documents
        chunk_sizes = counts = documents.sentence_counts
        if not documents.by_review:
            chunks = chain.from_iterable(split_into_chunks(n, context, method) for n in counts.tolist())
            chunk_sizes = np.fromiter(map(len, chunks), np.int32)
        # Both arrays hold indices into the concatenated sentences of all documents.
        self._chunk_starts = np.concatenate([[0], np.cumsum(chunk_sizes)])
        self._document_starts = np.cumsum(counts) - counts

    def __len__(self) -> int:
        return len(self._chunk_starts) - 1

    def __getitem__(self, index: Any) -> Any:
        start, end = self._chunk_starts[index], self._chunk_starts[index + 1]
        document_index = int(self._document_starts.searchsorted(start, "right")) - 1
        offset = self._document_starts[document_index]
        return self.documents[document_index].select_sentences(range(start - offset, end - offset))

    def count_tokens(self, tokenizer: WindowTokenizer) -> NDArray[np.int32]:
        """Return the length of each chunk in tokens, estimated above `MAX_TOKENIZED_SENTENCES`."""
        if self._chunk_starts[-1] > MAX_TOKENIZED_SENTENCES:
            counts = self.documents.sentence_lengths // CHARACTERS_PER_TOKEN + 1
        else:
            counts = np.concatenate([_count_tokens(tokenizer, b) for b in batch_documents(self.documents)])
        lengths: NDArray[np.int32] = np.add.reduceat(counts, self._chunk_starts[:-1], dtype=np.int32)
        return lengths


def drop_overflow_windows(windows: list[Window]) -> list[Window]:
    """Drop the windows that continue an overlong sentence, which truncates it as in the paper."""
    return [window for window in windows if window.segments[-1].first_token == 0]


def _count_tokens(tokenizer: WindowTokenizer, documents: Sequence[Document]) -> NDArray[np.int32]:
    """Return each sentence's token count, including its separator and any adjacent trope name or genres."""
    encoded = tokenizer.encode(documents)
    counts = np.zeros(len(encoded.sentences), dtype=np.int32)
    for window in encoded.windows:
        for segment, (start, end) in zip(window.segments, pairwise([-1, *window.separators]), strict=False):
            counts[segment.sentence] += end - start
    return counts
