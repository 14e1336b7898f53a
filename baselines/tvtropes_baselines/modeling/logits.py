"""Pre- and postprocessing that the torch and ONNX backends have in common. This imports no torch."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.typing import NDArray

from tvtropes_baselines.data.document import Document, find_words
from tvtropes_baselines.modeling.scorer import FloatArray, Logits
from tvtropes_baselines.modeling.tokenization import EncodedDocuments, Window, WindowTokenizer

ScoredBatch = tuple[Sequence[Window], Sequence[NDArray[np.float32]]]
"""A batch of windows with its outputs: segment logits and, for a tagger, [window, token] logits."""
WindowScorer = Callable[[Sequence[Window]], Iterable[ScoredBatch]]
"""A function that scores every window once, in any order and in batches of any size."""


def build_segment_inputs(windows: Sequence[Window]) -> dict[str, NDArray[np.int64 | np.float32]]:
    """Build a network's inputs for `windows`, other than the token ids. The keys are ONNX input names.

    Returns:
        For each segment, `rows` has the index of its window, `starts` the position after the preceding [CLS]
        or [SEP], and `separators` the position of its [SEP]. That range includes an adjacent trope name or
        genre list. `genres` has the genre vector of each window.
    """
    starts = [position + 1 for window in windows for position in [0, *window.separators[:-1]]]
    return {
        "rows": np.array([row for row, window in enumerate(windows) for _ in window.segments], np.int64),
        "starts": np.array(starts, np.int64),
        "separators": np.array([position for window in windows for position in window.separators], np.int64),
        "genres": np.array([window.genre_vector for window in windows], np.float32),
    }


def compute_windowed_logits(
    documents: Sequence[Document], tokenizer: WindowTokenizer, tags_words: bool, score_windows: WindowScorer
) -> Logits:
    """Encode `documents` as windows, score those, and pool the outputs by sentence and by word.

    Args:
        documents: The documents to score.
        tokenizer: The model's window tokenizer.
        tags_words: Whether `score_windows` also returns token logits.
        score_windows: The backend that runs the network.

    Returns:
        The logits. A sentence that was split into several segments gets the maximum of theirs.
    """
    encoded = tokenizer.encode(documents, offsets=tags_words)
    sentence_starts = [0, *accumulate(map(len, encoded.sentences))]
    token_logits = np.empty(sentence_starts[-1])
    sentence_indices: list[int] = []
    segment_logits = [np.empty(0, np.float32)]
    for windows, outputs in score_windows(encoded.windows):
        sentence_indices += [segment.sentence for window in windows for segment in window.segments]
        segment_logits.append(outputs[0])
        for row, window in enumerate(windows if tags_words else ()):
            for sentence_index, first_token, start, end in window.segments:
                offset = sentence_starts[sentence_index] + first_token
                token_logits[offset : offset + end - start] = outputs[1][row, start:end]
    sentence_logits = np.full(len(encoded.sentences), -np.inf)
    np.maximum.at(sentence_logits, sentence_indices, np.concatenate(segment_logits))
    return Logits(sentence_logits, _pool_by_word(documents, encoded, token_logits) if tags_words else [])


def _pool_by_word(
    documents: Sequence[Document], encoded: EncodedDocuments, token_logits: FloatArray
) -> list[FloatArray]:
    """Return, for each sentence, the mean of `token_logits` over the tokens that overlap each word.

    To vectorize this, all sentences are concatenated, each with the leading space that it was tokenized with.
    """
    texts = [" " + sentence for document in documents for sentence in document.sentences]
    boundaries = np.array([0, *accumulate(map(len, texts))])
    shifts = np.repeat(boundaries[:-1], list(map(len, encoded.sentences)))
    offsets = chain.from_iterable(sentence.offsets for sentence in encoded.sentences)
    token_starts, token_ends = _to_columns(offsets) + shifts
    word_starts, word_ends = _to_columns(find_words("".join(texts)))
    starts, ends = token_ends.searchsorted(word_starts, "right"), token_starts.searchsorted(word_ends)
    prefix_sums = np.concatenate([[0.0], token_logits.cumsum()])
    means = (prefix_sums[ends] - prefix_sums[starts]) / np.maximum(ends - starts, 1)
    return [means[start:end] for start, end in pairwise(word_starts.searchsorted(boundaries).tolist())]


def _to_columns(pairs: Iterable[tuple[int, int]]) -> NDArray[np.int64]:
    """Convert n `pairs` to an array of shape [2, n]."""
    return np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2).T
