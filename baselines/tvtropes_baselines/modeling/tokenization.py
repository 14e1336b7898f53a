"""Tokenization of documents into windows, the input sequences of a network.

A document is split into chunks of at most `settings.context` sentences (Wróblewska et al., section 4.2),
and each chunk is encoded as `[CLS] Trope: first sentence [SEP] second sentence genres [SEP]`. Nothing is
truncated: a chunk or a sentence that exceeds the maximum length continues in the next window.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from more_itertools import constrained_batches
from tokenizers import Encoding, Tokenizer

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.genres import compute_genre_vector, format_genre_list
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_baselines.runs import report_unreadable

TOKENIZER_FILE = "tokenizer.json"
_Fragment = tuple[int, int, list[int]]
"""A segment before it is packed into a window: its `sentence`, its `first_token` and its token ids."""


def compute_even_sizes(count: int, max_size: int) -> list[int]:
    """Split `count` items into the minimum number of chunks of at most `max_size`, and return their sizes.

    The sizes differ by at most 1, and the larger ones come first.
    """
    chunk_count = -(-count // max_size)
    return [count // chunk_count + (index < count % chunk_count) for index in range(chunk_count)]


def compute_recursive_sizes(count: int, max_size: int) -> list[int]:
    """Halve `count` items until no chunk exceeds `max_size` (Cohan et al., 2019), and return the sizes."""
    if count <= max_size:
        return [count] if count else []
    half = count // 2
    return compute_recursive_sizes(half, max_size) + compute_recursive_sizes(count - half, max_size)


@lru_cache(maxsize=256)
def split_into_chunks(count: int, max_size: int, method: str = "even") -> tuple[range, ...]:
    """Split `range(count)` into chunks of at most `max_size`, by the `method` "even" or "recursive"."""
    sizes = {"even": compute_even_sizes, "recursive": compute_recursive_sizes}[method](count, max_size)
    return tuple(range(start, end) for start, end in pairwise([0, *accumulate(sizes)]))


class WindowSegment(NamedTuple):
    """A sentence in a window, or a slice of a sentence that is longer than a window.

    Attributes:
        sentence: The sentence's index in `EncodedDocuments.sentences`.
        first_token: The index of the segment's first token within the sentence.
        start: The position of that token in the window.
        end: The position after the segment's last token.
    """

    sentence: int
    first_token: int
    start: int
    end: int


@dataclass(slots=True)
class Window:
    """One input sequence.

    Attributes:
        ids: The token ids, which start with [CLS] for every encoder.
        segments: The sentences in `ids`, in order.
        separators: The position of the [SEP] after each segment.
        genre_tokens: The positions of the appended genre list, if any.
        genre_vector: The work's genre features. Empty unless `settings.genres` is "vector".
    """

    ids: list[int]
    segments: list[WindowSegment]
    separators: list[int]
    genre_tokens: range
    genre_vector: list[float]


class EncodedDocuments(NamedTuple):
    """The `windows` of several documents, and the encoding of each of their `sentences`, in order."""

    windows: list[Window]
    sentences: list[Encoding]

    def get_token_offsets(self, sentence_index: int) -> list[tuple[int, int]]:
        """Return the character offsets of a sentence's tokens, discounting the space that `encode` adds."""
        return [(max(0, start - 1), end - 1) for start, end in self.sentences[sentence_index].offsets]


class WindowTokenizer:
    """An encoder of documents as windows.

    Args:
        tokenizer: The subword tokenizer. Its padding and truncation are disabled in place.
        settings: The chunking, and whether the input includes the trope and the genres.
        max_length: The maximum number of tokens in a window. The trope name and the genre list are each
            truncated to a third of it.
        cls_last: Whether the last special token that `tokenizer` adds is [CLS], as for XLNet.
    """

    def __init__(
        self, tokenizer: Tokenizer, settings: ModelSettings, max_length: int, cls_last: bool = False
    ) -> None:
        self.tokenizer, self.settings, self.max_length = tokenizer, settings, max_length
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a sentence is ordinary text
        first_id, *_, last_id = tokenizer.encode("").ids
        self.cls_id, self.sep_id = (last_id, first_id) if cls_last else (first_id, last_id)
        self._encode_affix = lru_cache(maxsize=2**14)(
            lambda text: tokenizer.encode(text, add_special_tokens=False).ids[: max_length // 3]
        )

    def encode(self, documents: Sequence[Document], offsets: bool = False) -> EncodedDocuments:
        """Tokenize `documents` and pack their sentences into windows.

        Each sentence gets a leading space, so that byte-level BPE treats its first word like any other.

        Args:
            documents: The documents. No window contains sentences of two of them.
            offsets: Also compute the character offsets of the tokens, which is slower.

        Returns:
            Windows that contain every token of every sentence exactly once.
        """
        texts = [" " + sentence for document in documents for sentence in document.sentences]
        encode_batch = self.tokenizer.encode_batch if offsets else self.tokenizer.encode_batch_fast
        encodings = encode_batch(texts, add_special_tokens=False)
        settings, windows, first_index = self.settings, [], 0
        for document in documents:
            prefix = self._encode_affix(f" {document.trope}:") if settings.trope and document.trope else []
            genre_list = format_genre_list(document.genres) if settings.genres == "append" else ""
            suffix = self._encode_affix(f" {genre_list}") if genre_list else []
            genre_vector = compute_genre_vector(document.genres) if settings.genres == "vector" else []
            # The capacity is for the fragments and their separators, one each.
            capacity = self.max_length - 1 - len(prefix) - len(suffix)
            for chunk in split_into_chunks(len(document.sentences), settings.context, settings.chunking):
                fragments = []
                for index in range(first_index + chunk.start, first_index + chunk.stop):
                    count = len(ids := encodings[index].ids)
                    spans = split_into_chunks(count, capacity - 1) if count >= capacity else [range(count)]
                    fragments += [(index, span.start, ids[span.start : span.stop]) for span in spans]
                groups = constrained_batches(fragments, capacity, get_len=lambda item: len(item[2]) + 1)
                windows += [self._build_window(group, prefix, suffix, genre_vector) for group in groups]
            first_index += len(document.sentences)
        return EncodedDocuments(windows, encodings)

    def _build_window(
        self, fragments: Sequence[_Fragment], prefix: list[int], suffix: list[int], genre_vector: list[float]
    ) -> Window:
        """Join `fragments` with [SEP]. Insert `prefix` after [CLS] and `suffix` before the last [SEP]."""
        ids, segments = [self.cls_id, *prefix], []
        for sentence_index, first_token, tokens in fragments:
            segments.append(WindowSegment(sentence_index, first_token, len(ids), len(ids) + len(tokens)))
            ids += [*tokens, self.sep_id]
        end = segments[-1].end
        ids[end:end] = suffix
        separators = [*(segment.end for segment in segments[:-1]), len(ids) - 1]
        return Window(ids, segments, separators, range(end, end + len(suffix)), genre_vector)


def read_tokenizer(directory: Path) -> Tokenizer:
    """Read `tokenizer.json` in `directory`, and raise `UserError` if that fails."""
    with report_unreadable(directory / TOKENIZER_FILE) as path:
        return Tokenizer.from_file(str(path))
