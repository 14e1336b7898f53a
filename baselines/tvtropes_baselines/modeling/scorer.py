"""The interface of a trained model, and batched scoring through it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from more_itertools import constrained_batches
from numpy.typing import NDArray

from tvtropes_baselines.data.document import Document

FloatArray = NDArray[np.float64]

# Large enough to group windows of similar length, and small enough to keep memory use constant.
MAX_BATCH_CHARACTERS = 500_000


class Logits(NamedTuple):
    """A model's uncalibrated output for one or more documents.

    Attributes:
        sentences: One logit for each sentence, in order.
        words: For each sentence, one logit for each word of `find_words`. Empty unless the model tags words.
    """

    sentences: FloatArray
    words: list[FloatArray]


class Scorer(Protocol):
    """A trained model of any architecture."""

    def compute_logits(self, documents: Sequence[Document]) -> Logits:
        """Score all sentences of `documents`. Every document has at least one sentence."""


def batch_documents(documents: Iterable[Document]) -> Iterator[Sequence[Document]]:
    """Group `documents` into batches of about `MAX_BATCH_CHARACTERS`, with an overhead for each sentence."""

    def get_size(document: Document) -> int:
        return sum(map(len, document.sentences)) + 10 * (len(document.sentences) + 1)

    return constrained_batches(documents, MAX_BATCH_CHARACTERS, get_len=get_size, strict=False)


def score_documents(scorer: Scorer, documents: Iterable[Document]) -> Iterator[tuple[Document, Logits]]:
    """Yield each of `documents` with its logits, holding one batch in memory at a time."""
    for batch in batch_documents(documents):
        non_empty = [document for document in batch if document.sentences]
        logits, end = scorer.compute_logits(non_empty) if non_empty else Logits(np.empty(0), []), 0
        for document in batch:
            start, end = end, end + len(document.sentences)
            yield document, Logits(logits.sentences[start:end], logits.words[start:end])


def compute_sentence_logits(scorer: Scorer, documents: Iterable[Document]) -> FloatArray:
    """Return one logit for each sentence of `documents`, as a flat array."""
    return np.concatenate([scorer.compute_logits(batch).sentences for batch in batch_documents(documents)])
