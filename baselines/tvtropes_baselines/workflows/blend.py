"""Ensembling: a run whose logit is a weighted sum of the logits of other runs."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from tvtropes_baselines import runs
from tvtropes_baselines.data.corpus import Corpus, open_corpus
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.distributed import is_main_process
from tvtropes_baselines.modeling.loading import load_scorer, load_settings
from tvtropes_baselines.modeling.scorer import compute_sentence_logits
from tvtropes_baselines.recipes import MODEL_TYPES, ModelSettings
from tvtropes_baselines.runs import hub, lifecycle, staging
from tvtropes_baselines.training.calibration import calibrate_and_evaluate
from tvtropes_baselines.training.inputs import check_run_directory, load_splits
from tvtropes_books import UserError


def blend_runs(
    members: Sequence[str | Path],
    data: str | Path | Corpus = "data",
    out: str | Path = "runs/blend",
    *,
    test: bool = True,
    overwrite: bool = False,
) -> dict[str, Any] | None:
    """Fit ensemble weights for finished runs, then calibrate, evaluate and save the ensemble as a run.

    Args:
        members: Two or more runs. They are copied into `out`, so the new run is self-contained.
        data: The corpus whose validation split fits the weights and the calibration.
        out: The run directory.
        test: Whether to evaluate on the test split. Otherwise only the validation split is scored.
        overwrite: Whether to replace a run in `out`.

    Returns:
        The contents of `metrics.json`. Under torchrun, every process but the first returns None.

    Raises:
        UserError: A member or the corpus is invalid, or `out` contains another run or overlaps an input.
    """
    paths, out = list(map(hub.resolve_run, members)), Path(out)
    if len(paths) < 2:
        raise UserError("A blend requires at least two runs.")
    member_settings = [runs.read_settings(path, *MODEL_TYPES) for path in paths]
    for path in paths:
        lifecycle.check_not_nested(path, out)
        lifecycle.check_not_nested(out, path)
    genres: Any = next((m["genres"] for m in member_settings if m["genres"] != "none"), "none")
    settings = ModelSettings(kind="blend", trope=any(m["trope"] for m in member_settings), genres=genres)
    check_run_directory(out, settings, [corpus := open_corpus(data)])
    with lifecycle.stage_run_directory(out, overwrite) as stage:
        splits = load_splits(corpus, settings, [], paths, test)
        record = {"recipe": "blend", **asdict(settings), "data": corpus.get_identity()}
        record["weights"] = _fit_weights(paths, splits.validation.unseen_documents)
        record["members"] = list(map(runs.strip_absolute_paths, member_settings))
        directory = stage(record)
        if not is_main_process():
            return None
        ignore = shutil.ignore_patterns(staging.WORK_DIRECTORY)
        for index, path in enumerate(paths):
            shutil.copytree(path, directory / runs.MEMBERS_DIRECTORY / str(index), ignore=ignore)
        return calibrate_and_evaluate(directory, splits, summary={})


def _fit_weights(members: Sequence[Path], validation: DocumentStore) -> list[float]:
    """Return the weight of each member's raw logit, by logistic regression on standardized logits."""
    columns = []
    for member in members:
        scorer = load_scorer(member, load_settings(member))
        sentence_logits = compute_sentence_logits(scorer, validation.iterate(f"Scoring {member.name}"))
        columns.append(validation.max_pool_by_document(sentence_logits))
    logits = np.column_stack(columns)
    deviations = np.maximum(logits.std(axis=0), 1e-9)
    model = LogisticRegression().fit((logits - logits.mean(axis=0)) / deviations, validation.annotated_labels)
    weights: list[float] = (model.coef_[0] / deviations).round(6).tolist()
    return weights
