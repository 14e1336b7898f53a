"""Deterministic splits and samples of a corpus. They depend on the data alone, not on a run's seed."""

import re
from collections.abc import Iterable

import numpy as np

from tvtropes_baselines.data.store import DocumentStore
from tvtropes_books.dataset.splits import SPLITS, compute_stable_hash

MIN_WORK_COUNT = 10
_NON_ALPHANUMERIC = re.compile(r"[\W_]+")


def hash_text(sentences: Iterable[str]) -> int:
    """Return a 64-bit hash of the joined `sentences` that ignores letter case, whitespace and punctuation."""
    text = "".join(sentences)
    return compute_stable_hash(_NON_ALPHANUMERIC.sub("", text.casefold()) or text)


def split_stratified(documents: DocumentStore) -> dict[str, DocumentStore]:
    """Split `documents` 80/10/10 into train, validation and test, stratified by `has_spoiler`."""
    return _split_groups(documents, np.arange(len(documents)))


def split_by_text(documents: DocumentStore) -> dict[str, DocumentStore]:
    """Split like `split_stratified`, but keep duplicate texts in one split, whatever the row order."""
    hashes = np.fromiter((hash_text(document.sentences) for document in documents), dtype=np.uint64)
    return _split_groups(documents, np.unique(hashes, return_inverse=True)[1])


def _split_groups(documents: DocumentStore, groups: np.ndarray) -> dict[str, DocumentStore]:
    """Split groups 80/10/10, stratified by whether they have a spoiler. `groups` has one id per document."""
    has_spoiler = np.bincount(groups, documents.has_spoiler) > 0
    split_names = np.empty(len(has_spoiler), dtype=object)
    for stratum in map(np.flatnonzero, (has_spoiler, ~has_spoiler)):
        split_names[_shuffle_indices(stratum)] = _assign_splits(len(stratum))
    return {name: documents.take((split_names == name)[groups]) for name in SPLITS}


def split_by_work(documents: DocumentStore) -> dict[str, DocumentStore]:
    """Split the works 80/10/10 in order of their hashes. Below `MIN_WORK_COUNT`, use `split_stratified`."""
    if len(hashes := list(map(compute_stable_hash, documents.work_names))) < MIN_WORK_COUNT:
        return split_stratified(documents)
    split_names = np.empty(len(hashes), dtype=object)
    split_names[sorted(range(len(hashes)), key=hashes.__getitem__)] = _assign_splits(len(hashes))
    return {name: documents.take((split_names == name)[documents.work_indices]) for name in SPLITS}


def split_into_sentences(documents: DocumentStore) -> DocumentStore:
    """Return one document per sentence, with its trope and work. Review-level corpora are not split."""
    if documents.by_review:
        return documents
    return DocumentStore(d.select_sentences([index]) for d in documents for index in range(len(d.sentences)))


def balance_classes(documents: DocumentStore) -> DocumentStore:
    """Undersample the documents without a spoiler to the number with one (the paper's section 3.1)."""
    mask = documents.has_spoiler
    mask[_shuffle_indices(np.flatnonzero(~mask))[: mask.sum()]] = True
    return documents.take(mask)


def sample_documents(documents: DocumentStore, size: int | None) -> DocumentStore:
    """Return at most `size` documents (None means all) in their order, stratified by `has_spoiler`."""
    if size is None or size >= len(documents):
        return documents
    order = _shuffle_indices(np.arange(len(documents)))
    order = order[np.argsort(documents.has_spoiler[order], kind="stable")]
    return documents.take(np.sort(order[np.linspace(0, len(order) - 1, size).round().astype(int)]))


def sample_sentences(documents: DocumentStore, sentence_count: int) -> DocumentStore:
    """Sample complete documents, at least two, with about `sentence_count` sentences in total."""
    size = len(documents) * sentence_count // int(documents.sentence_counts.sum())
    return sample_documents(documents, max(2, size))


def _shuffle_indices(indices: np.ndarray) -> np.ndarray:
    # NumPy guarantees that RandomState's stream never changes, which keeps a stored run's split valid.
    return np.random.RandomState(0).permutation(indices)


def _assign_splits(count: int) -> np.ndarray:
    """Return `count` split names in the ratio 80/10/10, with at least one of each if `count` is 3 or more."""
    test_count = max(round(count / 10), count >= 3)
    return np.repeat(np.array(SPLITS, dtype=object), [count - 2 * test_count, test_count, test_count])
