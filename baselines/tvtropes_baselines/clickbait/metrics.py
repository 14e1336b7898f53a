"""Balanced accuracy (task 1) and BLEU (task 2) of a prediction file, with bootstrap intervals over posts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvtropes_baselines.clickbait.bleu import compute_bleu
from tvtropes_baselines.clickbait.posts import SEEN_IN_TRAINING, TYPE_GIVEN, TYPES, PostRow, read_rows
from tvtropes_baselines.modeling.scorer import FloatArray
from tvtropes_books import UserError

RESAMPLE_COUNT = 2000
MIN_POSTS_FOR_INTERVAL = 20
MIN_UNSEEN_FRACTION = 0.1
_COUNT_LABELS = {
    "missing": "Posts with no prediction, which score 0",
    "not_in_gold": "Predictions excluded because their post is not in the gold file",
    "seen_left_out": "Training posts excluded",
    "seen_kept": "Training posts included, which inflate these scores",
}

StringArray = NDArray[np.str_]
Aggregator = Callable[[StringArray, FloatArray], float]
"""A function from the gold type and the score of each post to an overall score."""


def compute_micro_average(types: StringArray, scores: FloatArray) -> float:
    """Return the mean of `scores`, ignoring `types`."""
    return float(scores.mean())


def compute_macro_average(types: StringArray, scores: FloatArray) -> float:
    """Return the mean over types of the mean score of each type: for 0/1 `scores`, the balanced accuracy.

    scikit-learn's `balanced_accuracy_score` is 50 times slower, which would add 2 seconds to an interval.
    """
    masks = (types == spoiler_type for spoiler_type in TYPES)
    return float(np.mean([scores[mask].mean() for mask in masks if mask.any()]))


def score_files(predictions: str | Path, gold: str | Path, keep_seen: bool = False) -> dict[str, Any]:
    """Score each of the two tasks that the predictions answer. A missing prediction scores 0.

    Args:
        predictions: A JSON Lines file with `uuid`, and `spoilerType` or `spoiler`.
        gold: A JSON Lines file of labelled posts.
        keep_seen: Whether to include the posts whose prediction is flagged `seenInTraining`.

    Returns:
        Post counts, `balanced_accuracy` and `bleu` with their intervals, and the scores `by_type`.

    Raises:
        UserError: The files have no uuid in common, neither task is answered, or fewer than
            `MIN_UNSEEN_FRACTION` of the gold posts remain after training posts are excluded.
    """
    gold_rows, rows = ({row.uuid: row for row in read_rows(path)} for path in (gold, predictions))
    if gold_rows.keys().isdisjoint(rows):
        raise UserError(f"{predictions}: none of its uuids is in {gold}")
    seen = {uuid for uuid in gold_rows.keys() & rows if rows[uuid].fields.get(SEEN_IN_TRAINING)}
    references = [row for row in gold_rows.values() if keep_seen or row.uuid not in seen]
    if len(references) < MIN_UNSEEN_FRACTION * len(gold_rows):
        raise UserError(
            f"{gold}: the run was trained on {len(seen):,} of its {len(gold_rows):,} posts. "
            "Score other posts, or pass --keep-seen to score training data."
        )
    answers = [rows.get(row.uuid, PostRow("", row.uuid, {})) for row in references]
    types = np.array([row.require_type() for row in references])
    report: dict[str, Any] = {
        "posts": len(references),
        "missing": len(gold_rows.keys() - rows),
        "not_in_gold": len(rows.keys() - gold_rows),
        "seen_kept" if keep_seen else "seen_left_out": len(seen),
    }
    by_type: dict[str, Any] = {name: {"posts": int((types == name).sum())} for name in TYPES if name in types}

    def add_metric(name: str, aggregate: Aggregator, scores: FloatArray) -> None:
        report[name] = aggregate(types, scores)
        report[f"{name}_interval"] = _compute_interval(aggregate, types, scores)
        for spoiler_type, row in by_type.items():
            row[name.removeprefix("balanced_")] = float(scores[types == spoiler_type].mean())

    predicted_types = [row.get_spoiler_type("spoilerType") for row in answers]
    if any(predicted_types) and not any(row.fields.get(TYPE_GIVEN) for row in answers):
        add_metric("balanced_accuracy", compute_macro_average, (types == predicted_types).astype(float))
    if any("spoiler" in row.fields for row in answers):
        spoilers = (row.get_texts("spoiler") for row in answers)
        bleu = map(compute_bleu, spoilers, map(PostRow.require_spoiler, references))
        add_metric("bleu", compute_micro_average, np.fromiter(bleu, float))
    if not report.keys() & {"balanced_accuracy", "bleu"}:
        raise UserError(f'{predictions}: no line has a predicted "spoilerType" or a "spoiler" to score')
    return report | {"by_type": by_type}


def _compute_interval(aggregate: Aggregator, types: StringArray, scores: FloatArray) -> list[float] | None:
    """Return the 95% bootstrap interval of `aggregate` as `[low, high]`, or None for too few posts."""
    if len(scores) < MIN_POSTS_FOR_INTERVAL:
        return None
    rng = np.random.default_rng(0)
    samples = (rng.integers(len(scores), size=len(scores)) for _ in range(RESAMPLE_COUNT))
    return list(map(float, np.percentile([aggregate(types[s], scores[s]) for s in samples], [2.5, 97.5])))


def format_scores(report: dict[str, Any]) -> str:
    """Format a `report` of `score_files` as a table with a column for each type, then the nonzero counts."""
    rows = report["by_type"].values()
    lines = [f"{'':18}{'all':>6}  {'95% interval':14}" + "".join(f"{name:>9}" for name in report["by_type"])]
    lines.append(f"{'posts':18}{report['posts']:6}  {'':14}" + "".join(f"{row['posts']:9}" for row in rows))
    for name, label in {"balanced_accuracy": "balanced accuracy", "bleu": "BLEU"}.items():
        if name in report:
            bounds = report[f"{name}_interval"]
            interval = "{:.3f} to {:.3f}".format(*bounds) if bounds else "too few posts"
            cells = "".join(f"{row[name.removeprefix('balanced_')]:9.3f}" for row in rows)
            lines.append(f"{label:18}{report[name]:6.3f}  {interval:14}{cells}")
    lines += [f"{label}: {report[name]:,}" for name, label in _COUNT_LABELS.items() if report.get(name)]
    return "\n".join(lines)
