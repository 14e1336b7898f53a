"""Decontamination: training sentences are excluded from evaluation, and held-out sentences from training.

Sentences are identified by fingerprints of their content, regardless of their file. Each run stores the
fingerprints of its own training sentences, and those that it inherits from its parent runs.
"""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tvtropes_baselines.data.corpus import ALL_SPLIT, Corpus
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.sampling import hash_text
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.runs import report_unreadable
from tvtropes_books import UserError
from tvtropes_books.sentences import split_sentences

logger = logging.getLogger(__name__)

SEEN_FILE = "seen.safetensors"
Fingerprints = NDArray[np.uint64]
Mask = NDArray[np.bool_]

# Short sentences such as "What could possibly go wrong?" recur independently. In uncontaminated splits, at
# most 2% of the sentences match the training data in this way; a much larger fraction indicates a leak.
MAX_STOCK_PHRASE_WORDS = 8
MAX_STOCK_PHRASE_FRACTION = 0.05
MIN_UNSEEN_FRACTION = 0.5


def compute_fingerprints(documents: Iterable[Document]) -> Fingerprints:
    """Return a hash of each sentence of `documents` that ignores letter case, whitespace and punctuation."""
    return np.fromiter((hash_text([text]) for d in documents for text in d.sentences), dtype=np.uint64)


def write_seen_fingerprints(directory: Path, fingerprints: Fingerprints, parent_runs: Sequence[Path]) -> None:
    """Save a run's training `fingerprints` in `directory`, with those inherited from `parent_runs`."""
    from safetensors.numpy import save_file  # not installed without the extras

    inherited = np.setdiff1d(load_seen_fingerprints(parent_runs), fingerprints)
    save_file({"own": np.unique(fingerprints), "inherited": inherited}, directory / SEEN_FILE)


def load_seen_fingerprints(runs: Iterable[Path], keys: Sequence[str] = ("own", "inherited")) -> Fingerprints:
    """Return the training fingerprints of `runs`: their `own`, and those `inherited` from their ancestors.

    Raises:
        UserError: A run's `SEEN_FILE` is missing or corrupt.
    """
    arrays = [np.empty(0, np.uint64)]
    for run in runs:
        from safetensors.numpy import load_file  # not installed without the extras

        with report_unreadable(run / SEEN_FILE) as path:
            arrays += [array for key, array in load_file(path).items() if key in keys]
    return np.concatenate(arrays)


def compute_unseen_mask(
    documents: DocumentStore, name: str, runs: Sequence[Path], training: Fingerprints | None = None
) -> Mask:
    """Find the sentences that may be evaluated, and log a warning if any may not.

    A sentence is excluded if it is in the training data and is not a stock phrase, or if it contains a long
    training sentence.

    Args:
        documents: The evaluation data.
        name: The name of `documents` in messages.
        runs: The runs whose training data, including the inherited, is to be excluded.
        training: The training fingerprints of a run that is not saved yet, which are excluded too.

    Returns:
        One value per sentence, True if it may be evaluated.

    Raises:
        UserError: Under `MIN_UNSEEN_FRACTION` of the sentences are unseen, counting stock phrases as seen.
    """
    seen_by_run = {str(run): load_seen_fingerprints([run]) for run in runs}
    seen_by_run |= {} if training is None else {"this run": training}
    if not seen_by_run:
        return np.ones(documents.sentence_counts.sum(), dtype=bool)
    seen, fingerprints = np.concatenate(list(seen_by_run.values())), compute_fingerprints(documents)
    sentence_indices, embedded = _hash_embedded_sentences(documents)
    matched = np.isin(fingerprints, seen)
    leaked = matched & ~_find_stock_phrases(documents, fingerprints, matched)
    leaked[sentence_indices[np.isin(embedded, seen)]] = True
    is_mostly_seen = (matched := matched | leaked).mean() > 1 - MIN_UNSEEN_FRACTION
    if leaked.any() or is_mostly_seen:
        evidence = np.concatenate([fingerprints[leaked] if leaked.any() else fingerprints, embedded])
        run_names = " or ".join(run for run, hashes in seen_by_run.items() if np.isin(evidence, hashes).any())
        if is_mostly_seen:
            raise UserError(
                f"{name}: {matched.sum():,} of its {len(matched):,} sentences are in the training data of "
                f"{run_names}, which leaves too few to evaluate. Use data that was held out of that "
                "training. Only `evaluate --split train` scores training data."
            )
        count = f"{leaked.sum():,} of {len(leaked):,}"
        logger.warning(f"{name}: excluded {count} sentences, which are in the training data of {run_names}.")
    return ~leaked


def _hash_embedded_sentences(documents: DocumentStore) -> tuple[NDArray[np.intp], Fingerprints]:
    """Fingerprint the long sentences that occur inside the "sentences" of `documents`.

    A table's row can contain several sentences, or one after a `Trope name: ` prefix. Return the index of
    each containing sentence, and the fingerprints.
    """
    indices, fingerprints = [], []
    for index, sentence in enumerate(chain.from_iterable(document.sentences for document in documents)):
        for text in (sentence, sentence.partition(": ")[2]):
            for segment in (text[start:end] for start, end in split_sentences(text)):
                if segment != sentence and segment.count(" ") >= MAX_STOCK_PHRASE_WORDS:
                    indices.append(index)
                    fingerprints.append(hash_text([segment]))
    return np.array(indices, dtype=np.intp), np.array(fingerprints, dtype=np.uint64)


def _find_stock_phrases(documents: DocumentStore, fingerprints: Fingerprints, matched: Mask) -> Mask:
    """Return a mask of the sentences whose match with the training data (`matched`) is presumably chance.

    These are the matched sentences that occur in several works of `documents`. All short sentences count
    too, if the other matches are at most `MAX_STOCK_PHRASE_FRACTION` of the sentences.
    """
    works = np.repeat(documents.work_indices, documents.sentence_counts).astype(np.uint64)
    pairs = np.unique(np.column_stack([fingerprints[matched], works[matched]]), axis=0)
    hashes, work_counts = np.unique(pairs[:, 0], return_counts=True)
    in_several_works = np.isin(fingerprints, hashes[work_counts > 1])
    if not 0 < (matched & ~in_several_works).mean() <= MAX_STOCK_PHRASE_FRACTION:
        return in_several_works
    word_counts = np.fromiter((len(text.split()) for d in documents for text in d.sentences), dtype=np.int64)
    return in_several_works | (word_counts <= MAX_STOCK_PHRASE_WORDS)


def choose_held_out_split(corpus: Corpus, runs: Sequence[Path]) -> str:
    """Return the split to evaluate: `test`, or `all` for a single file that `runs` did not train on."""
    if ALL_SPLIT not in corpus.files:
        return "test"
    seen_by_run = [seen for run in runs if len(seen := load_seen_fingerprints([run], ["own"]))]
    train = compute_fingerprints(corpus.load_split("train")) if seen_by_run else np.empty(0)
    # The limit is above 80%: if this file is a directory's train split, a run on it saw all of the file.
    return "test" if any(np.isin(seen, train).mean() > 0.95 for seen in seen_by_run) else ALL_SPLIT


def filter_sentences(documents: DocumentStore, mask: Mask) -> DocumentStore:
    """Return `documents` with only the sentences where `mask` is True. Emptied documents are dropped."""
    if mask.all():
        return documents
    flags = iter(mask)
    selections = ((d, [index for index in range(len(d.sentences)) if next(flags)]) for d in documents)
    return DocumentStore((d.select_sentences(kept) for d, kept in selections if kept), documents.by_review)


def drop_held_out(documents: DocumentStore, *corpora: Corpus) -> DocumentStore:
    """Remove the validation and test data of each of `corpora` from `documents`.

    This drops every sentence of those splits, and every work that is in them and not in the train split.

    Raises:
        UserError: A corpus has neither a validation nor a test split.
    """
    for corpus in corpora:
        names = ("train", "validation", "test") if ALL_SPLIT in corpus.files else corpus.files
        if not (splits := [corpus.load_split(name) for name in ("validation", "test") if name in names]):
            raise UserError(f"{corpus.path}: has no validation or test split to exclude from training.")
        titles = set().union(*map(_hash_titles, splits))
        titles -= _hash_titles(corpus.load_split("train")) if "train" in names else set()
        work_mask = np.array([_hash_title(work) in titles for work in documents.work_names], dtype=bool)
        documents = documents.take(~work_mask[documents.work_indices])
        excluded = compute_fingerprints(chain.from_iterable(splits))
        documents = filter_sentences(documents, ~np.isin(compute_fingerprints(documents), excluded))
    return documents


def _hash_titles(documents: DocumentStore) -> set[int]:
    return {_hash_title(documents.work_names[index]) for index in np.unique(documents.work_indices)}


def _hash_title(work: str) -> int:
    """Hash the page name `work` without its namespace, which TV Tropes Movies does not record."""
    return hash_text([work.rpartition("/")[2]])
