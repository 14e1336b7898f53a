"""The inputs of a training run: its data splits, its parent runs, and the record of both."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from tvtropes_baselines import runs
from tvtropes_baselines.data import decontamination, sampling
from tvtropes_baselines.data.corpus import Corpus
from tvtropes_baselines.data.decontamination import compute_unseen_mask, drop_held_out
from tvtropes_baselines.data.readers.descriptions import add_descriptions
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.evaluation.scoring import EvaluationSet
from tvtropes_baselines.recipes import MODEL_TYPES, ModelSettings
from tvtropes_baselines.runs import hub, lifecycle
from tvtropes_baselines.runs.staging import RUN_FILES
from tvtropes_baselines.training.background import read_background, split_background
from tvtropes_books import UserError
from tvtropes_books.dataset.splits import UNLABELLED
from tvtropes_books.io.compression import compute_sha256
from tvtropes_books.io.paths import check_output_path


@dataclass(frozen=True)
class TrainingSplits:
    """The data of one run.

    Attributes:
        train: The training documents, with any descriptions and background text.
        unlabelled: The documents that only the teacher labels. Empty without a teacher.
        background: The background text that is held out of `train` for calibration.
        validation: The data for early stopping, calibration and thresholds.
        test: The data for the final metrics, or None if it is not to be scored.
        seen_fingerprints: The fingerprints of the sentences in `train` and `unlabelled`.
        parent_runs: The runs whose training data also counts as seen.
    """

    train: DocumentStore
    unlabelled: DocumentStore
    background: DocumentStore
    validation: EvaluationSet
    test: EvaluationSet | None
    seen_fingerprints: decontamination.Fingerprints
    parent_runs: Sequence[Path]


def load_splits(
    corpus: Corpus,
    settings: ModelSettings,
    excluded: Sequence[Corpus],
    parent_runs: Sequence[Path],
    test: bool,
) -> TrainingSplits:
    """Load, sample and decontaminate the splits of `corpus`.

    Args:
        corpus: The corpus to train on.
        settings: The settings for sampling, balancing and additional training text.
        excluded: Corpora whose validation and test sets are removed from the training data.
        parent_runs: Runs whose training sentences are masked out of validation and test, like this run's.
        test: Whether to load the test split.

    Returns:
        The training data, and the evaluation sets with masks that exclude it.

    Raises:
        UserError: A split has only one class, lacks required genres, or is mostly training data.
    """

    def sample_split(name: str, documents: DocumentStore) -> DocumentStore:
        """Apply the class balancing and the document limit that `settings` give for the split `name`."""
        if settings.balanced or (settings.balanced_training and name == "train"):
            documents = sampling.balance_classes(documents)
        limit = (settings.validation_limit if name == "validation" else None) or settings.limit
        return corpus.check_classes(name, sampling.sample_documents(documents, limit))

    def load_evaluation_set(name: str) -> EvaluationSet:
        documents = sample_split(name, corpus.check_classes(name, corpus.load_split(name)))
        unseen_mask = compute_unseen_mask(documents, corpus.describe_split(name), parent_runs, fingerprints)
        return EvaluationSet(corpus, name, documents, unseen_mask)

    train = corpus.check_classes("train", corpus.load_split("train"))
    if settings.genres != "none":
        corpus.check_genres(train)
    if settings.descriptions and corpus.works_table:
        train = add_descriptions(train, corpus.works_table)
    train = drop_held_out(train, *excluded)
    train = sample_split("train", sampling.split_into_sentences(train) if settings.lone_sentences else train)
    unlabelled = background = DocumentStore(())
    if settings.background:
        reviews = drop_held_out(read_background(Path(settings.background)), corpus, *excluded)
        reviews, background = split_background(reviews, settings.limit and 2 * settings.limit)
        train = DocumentStore(chain(train, reviews), train.by_review)
    if settings.teacher and UNLABELLED in corpus.files:
        unlabelled = drop_held_out(corpus.load_split(UNLABELLED), corpus, *excluded)
        unlabelled = sampling.sample_documents(unlabelled, settings.limit)
    fingerprints = decontamination.compute_fingerprints(chain(train, unlabelled))
    validation, test_set = load_evaluation_set("validation"), load_evaluation_set("test") if test else None
    return TrainingSplits(train, unlabelled, background, validation, test_set, fingerprints, parent_runs)


def find_parent_runs(settings: ModelSettings) -> list[Path]:
    """Return the runs of `start_from` and `teacher`, and the run whose `encoder/` is `model`, if any."""
    parent_runs = [hub.resolve_run(run) for run in (settings.start_from, settings.teacher) if run]
    encoder = Path(settings.model).resolve()
    if encoder.name == runs.ENCODER_DIRECTORY and (encoder.parent / decontamination.SEEN_FILE).exists():
        parent_runs.append(encoder.parent)
    return parent_runs


def check_run_directory(directory: Path, settings: ModelSettings, corpora: Sequence[Corpus]) -> None:
    """Ensure that saving a run in `directory` cannot replace an input in `settings` or `corpora`.

    Raises:
        UserError: `directory` contains an input model, is a member of an input blend, or has an input data
            file among the files that a run replaces.
    """
    for source in filter(None, (settings.start_from, settings.teacher, settings.model, settings.vectors)):
        lifecycle.check_not_nested(Path(source), directory)
        lifecycle.check_not_nested(directory, Path(source, runs.MEMBERS_DIRECTORY))
    files = [path for corpus in corpora for path in (*corpus.files.values(), corpus.genres_file)]
    for name in RUN_FILES:
        for path in (directory / name, *(directory / name).rglob("*")):
            check_output_path(path, [*files, settings.background])


def describe_sources(settings: ModelSettings, corpus: Corpus, excluded: Sequence[Corpus]) -> dict[str, Any]:
    """Return the checksums and parent settings that identify a run's inputs in `settings.json`.

    Raises:
        UserError: `settings.background` is not a regular file, or a parent run is invalid.
    """
    sources: dict[str, Any] = {"data": corpus.get_identity(settings.genres != "none")}
    sources["excluded"] = [other.get_identity() for other in excluded]
    if settings.descriptions and corpus.works_table:
        sources["works_table"] = compute_sha256(corpus.works_table)
    if settings.background:
        if not (path := Path(settings.background)).is_file():
            raise UserError(
                f"{path}: --background must be a regular file, so that a resumed run can reread it."
            )
        sources["background_file"] = compute_sha256(path)
    parents = ("earlier_run", settings.start_from, ()), ("teacher_run", settings.teacher, MODEL_TYPES)
    for key, run, model_types in parents:
        if run:
            sources[key] = runs.strip_absolute_paths(runs.read_settings(hub.resolve_run(run), *model_types))
    return sources
