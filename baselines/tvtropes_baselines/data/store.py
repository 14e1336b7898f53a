"""A corpus on disk: documents in a temporary file, with a few bytes of statistics per sentence in memory."""

import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import starmap
from typing import TypeVar

import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

from tvtropes_baselines.data.document import Document
from tvtropes_books import Span, UserError

T = TypeVar("T")


class DocumentStore:
    """An immutable sequence of documents, serialized in a temporary file.

    Its array properties come from memory, without deserializing a document. Per-sentence arrays list the
    sentences of all documents in order.

    Args:
        documents: The documents to store. They are consumed once.
        by_review: Whether labels are annotated per document, so that each sentence has its document's label.

    Attributes:
        has_spans: Whether any stored document has span annotations. Likewise `has_genres` and `has_tropes`.
        work_names: The distinct works of the stored documents. Like the flags, a view inherits them.

    Raises:
        UserError: The temporary file cannot be written.
    """

    def __init__(self, documents: Iterable[Document], by_review: bool = False) -> None:
        self.by_review, self._offsets = by_review, array("q", [0])
        self._file = self._run_io_operation(tempfile.TemporaryFile)
        weakref.finalize(self._offsets, self._file.close)  # all views reference `_offsets`
        self.has_spans = self.has_genres = self.has_tropes = False
        counts, works, labels, lengths = array("i"), array("i"), array("b"), array("i")
        work_indices: dict[str, int] = {}
        for d in documents:
            row = (d.sentences, d.trope, d.genres, d.work, d.labels, d.spans, d.id, d.targets)
            size = self._run_io_operation(self._file.write, orjson.dumps(row, default=list))
            self._offsets.append(self._offsets[-1] + size)
            counts.append(len(d.sentences))
            works.append(work_indices.setdefault(d.work, len(work_indices)))
            labels.extend(d.labels or [False] * len(d.sentences))
            lengths.extend(map(len, d.sentences))
            self.has_spans |= bool(d.spans)
            self.has_genres |= bool(d.genres)
            self.has_tropes |= bool(d.trope)
        self._run_io_operation(self._file.flush)
        self.work_names = list(work_indices)
        self._counts, self._works = np.asarray(counts), np.asarray(works)
        self._labels, self._lengths = np.asarray(labels).view(bool), np.asarray(lengths)
        self._starts = np.cumsum(self._counts) - self._counts  # the index of each document's first sentence
        self._rows = np.arange(len(counts))  # the stored documents that are in this view

    def _run_io_operation(self, function: Callable[..., T], *arguments: bytes) -> T:
        """Call an operation on the temporary file, and convert its `OSError` to a `UserError`."""
        try:
            return function(*arguments)
        except OSError as error:
            with suppress(OSError, AttributeError):
                self._file.close()  # otherwise flushing its buffer would fail again at exit
            raise UserError(
                f"{tempfile.gettempdir()}: cannot write the corpus to the temporary directory "
                f"({error.strerror}). Free disk space there, or set TMPDIR to another directory."
            ) from error

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Document:
        start = self._file.seek(self._offsets[self._rows[index]])
        row = orjson.loads(self._file.read(self._offsets[self._rows[index] + 1] - start))
        row[5] = [spans and list(starmap(Span, spans)) for spans in row[5]]
        return Document(*row)

    def __iter__(self) -> Iterator[Document]:
        return map(self.__getitem__, range(len(self)))

    def iterate(self, description: str, tropes: bool = True) -> Iterator[Document]:
        """Yield the documents under a progress bar with `description`. Without `tropes`, omit trope names."""
        for document in tqdm(self, description, unit=" documents", delay=2, disable=None):
            yield document if tropes else replace(document, trope="")

    def take(self, indices: ArrayLike) -> "DocumentStore":
        """Return a view of the documents that `indices`, an integer array or a boolean mask, selects."""
        view = copy(self)
        view._rows = self._rows[np.asarray(indices)]
        return view

    @property
    def sentence_counts(self) -> NDArray[np.int32]:
        """The number of sentences in each document."""
        return self._counts[self._rows]

    @property
    def work_indices(self) -> NDArray[np.int32]:
        """The work of each document, as an index into `work_names`."""
        return self._works[self._rows]

    @property
    def has_spoiler(self) -> NDArray[np.bool_]:
        """Whether each document has a sentence labelled as a spoiler."""
        return np.logical_or.reduceat(self._labels, self._starts)[self._rows]

    @property
    def labels(self) -> NDArray[np.bool_]:
        """The label of each sentence."""
        return self._labels[self._get_sentence_rows()]

    @property
    def annotated_labels(self) -> NDArray[np.bool_]:
        """The labels as annotated: one per document if `by_review`, otherwise one per sentence."""
        return self.has_spoiler if self.by_review else self.labels

    @property
    def sentence_lengths(self) -> NDArray[np.int32]:
        """The length of each sentence in characters."""
        return self._lengths[self._get_sentence_rows()]

    def max_pool_by_document(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """Align per-sentence `scores` with `annotated_labels`: each document's maximum if `by_review`."""
        counts = self.sentence_counts
        return np.maximum.reduceat(scores, np.cumsum(counts) - counts) if self.by_review else scores

    def get_sentence_indices(self, parent: "DocumentStore") -> NDArray[np.intp]:
        """Return the index of each sentence among those of `parent`, of which this store is a view."""
        return parent._get_sentence_rows().searchsorted(self._get_sentence_rows())

    def _get_sentence_rows(self) -> NDArray[np.int64]:
        """Return the index of each sentence of this view among all stored sentences."""
        counts = self.sentence_counts
        shifts = self._starts[self._rows] - (np.cumsum(counts) - counts)
        rows: NDArray[np.int64] = np.repeat(shifts, counts) + np.arange(counts.sum())
        return rows

    def get_summary(self) -> dict[str, int]:
        """Return the numbers of `works`, `documents`, `sentences` and `spoilers` (positive sentences)."""
        counts = {"works": len(np.unique(self.work_indices)), "documents": len(self)}
        return counts | {"sentences": int(self.sentence_counts.sum()), "spoilers": int(self.labels.sum())}
