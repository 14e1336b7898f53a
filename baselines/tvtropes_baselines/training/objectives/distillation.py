"""Knowledge distillation: a finished run's probabilities as soft targets for a new run."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import orjson

from tvtropes_baselines.data.document import Document, compute_overlap_mask
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.distributed import run_on_main_process
from tvtropes_baselines.prediction.predictor import Predictor
from tvtropes_baselines.prediction.results import Prediction
from tvtropes_books.io.atomic import write_atomically
from tvtropes_books.io.text import read_json_lines

TEACHER_WEIGHT = 0.7
"""The weight of the teacher's probability in a target. The gold label has the remainder."""
TARGETS_FILE = "targets.jsonl"


def add_teacher_targets(
    teacher: Path, labelled: DocumentStore, unlabelled: DocumentStore, directory: Path
) -> DocumentStore:
    """Return the documents of `labelled` and then `unlabelled`, with distillation `targets`.

    A sentence whose target is 0.5 or more is also labelled True, since labels set the loss's class weight.

    Args:
        teacher: The directory of the run that scores the documents.
        labelled: Documents whose targets interpolate the teacher's probabilities and the gold labels.
        unlabelled: Documents whose targets are the teacher's probabilities.
        directory: The directory that caches the targets, so that a resumed run does not recompute them.
    """
    path = directory / TARGETS_FILE
    if not run_on_main_process(path.exists):
        run_on_main_process(lambda: _write_targets(teacher, labelled, unlabelled, path))
    documents = chain(labelled, (replace(document, spans=()) for document in unlabelled))
    pairs = zip(documents, read_json_lines(path), strict=True)
    return DocumentStore(_attach_targets(document, row["targets"]) for document, (_, row) in pairs)


def _attach_targets(document: Document, targets: list[list[float]]) -> Document:
    labels = [label or target[0] >= 0.5 for label, target in zip(document.labels, targets, strict=True)]
    return replace(document, labels=labels, targets=targets)


def _write_targets(teacher: Path, labelled: DocumentStore, unlabelled: DocumentStore, path: Path) -> None:
    """Score the documents with the run `teacher`, and write one line of targets per document to `path`."""
    outputs = Predictor.load(teacher).predict_documents(chain(labelled, unlabelled))
    documents = chain(labelled.iterate("Scoring with the teacher"), unlabelled.iterate("Scoring unlabelled"))
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        for index, (document, predictions) in enumerate(zip(documents, outputs, strict=True)):
            # A positive review-level label does not identify the spoiler sentences, so it is not used.
            has_labels = index < len(labelled) and not (labelled.by_review and document.labels[0])
            targets = list(_compute_targets(document, predictions, TEACHER_WEIGHT if has_labels else 1.0))
            file.write(orjson.dumps({"targets": targets}, option=orjson.OPT_APPEND_NEWLINE))


def _compute_targets(
    document: Document, predictions: list[Prediction], weight: float
) -> Iterator[list[float]]:
    """Yield `weight * probability + (1 - weight) * label` for each sentence, followed by that of its words.

    If `document` has no spans, a word's target is its probability.
    """
    for index, prediction in enumerate(predictions):
        probabilities, offsets = [w.probability for w in prediction.words], [w[:2] for w in prediction.words]
        labels = compute_overlap_mask(offsets, document.spans[index]) if document.spans else probabilities
        pairs = zip([prediction.probability, *probabilities], [document.labels[index], *labels], strict=True)
        yield [round(weight * probability + (1 - weight) * label, 4) for probability, label in pairs]
