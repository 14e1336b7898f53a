"""Comparison of several models on one split, with means over seeds and paired differences."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tvtropes_baselines import runs
from tvtropes_baselines.data.corpus import Corpus
from tvtropes_baselines.evaluation.evaluator import ModelEvaluation, score_models
from tvtropes_baselines.evaluation.metrics import summarize_bootstrap, summarize_difference
from tvtropes_baselines.evaluation.scoring import LabeledPredictions
from tvtropes_baselines.modeling.scorer import FloatArray


def compare(
    models: Sequence[str | Path], data: str | Path | Corpus, *, tropes: bool = True, **options: Any
) -> dict[str, Any]:
    """Evaluate several runs or prediction files on the same sentences.

    Args:
        models: Run directories, `hf://owner/name` references or prediction files.
        data: The corpus: a directory of splits, or one file.
        tropes: Whether models that were trained with trope names receive them.
        **options: The same as for `evaluate`.

    Returns:
        The description of the evaluation set, and under `rows` the metrics of each model with its paired
        difference from the first. Runs that differ only in their seed are averaged into one row.

    Raises:
        UserError: As for `evaluate`.
    """
    evaluation_set, evaluations = score_models(models, data, tropes=tropes, **options)
    # Names come from the arguments, because the directory of a run from the hub is named after its commit.
    names = dict(zip((evaluation.path for evaluation in evaluations), _shorten_paths(models), strict=True))
    rows: list[dict[str, Any]] = []
    first_means: dict[str, FloatArray] = {}
    for group, predictions_by_seed, suffix in _iter_rows(evaluations):
        bootstraps = [predictions.bootstrap_metrics() for predictions in predictions_by_seed]
        samples = {name: np.array([bootstrap[name] for bootstrap in bootstraps]) for name in bootstraps[0]}
        means = {name: values.mean(axis=0) for name, values in samples.items()}
        scores, intervals = summarize_bootstrap(means)
        differences, difference_intervals = summarize_difference(means, first_means)
        members = [names[evaluation.path] for evaluation in group]
        rows.append(
            {
                "name": _format_row_name(members) + suffix,
                "models": members,
                "seeds": [evaluation.settings["seed"] for evaluation in group if evaluation.settings],
                **scores,
                "intervals": intervals,
                "deviations": {
                    name: round(float(v[:, 0].std(ddof=1)), 5) for name, v in samples.items() if len(v) > 1
                },
                "differences": differences,
                "difference_intervals": difference_intervals,
            }
        )
        first_means = first_means or means
    uses_tropes = tropes and any(evaluation.settings.get("trope") for evaluation in evaluations)
    uses_retrieval = any(evaluation.without_retrieval for evaluation in evaluations)
    return {
        "rows": rows,
        **evaluations[0].predictions.count_items(),
        **evaluation_set.get_metadata(uses_tropes),
        **({"paper": None, "known": True} if uses_retrieval else {}),
    }


def _iter_rows(
    evaluations: Sequence[ModelEvaluation],
) -> Iterator[tuple[list[ModelEvaluation], list[LabeledPredictions], str]]:
    """Yield the runs, predictions and name suffix of each row. Retrieval adds a second row for its runs."""
    groups: list[list[ModelEvaluation]] = []
    for evaluation in evaluations:
        for group in groups:
            if all(
                runs.find_changed_settings(member.settings, evaluation.settings) == ["seed"]
                for member in group
            ):
                group.append(evaluation)
                break
        else:
            groups.append([evaluation])
    for group in groups:
        yield group, [member.without_retrieval or member.predictions for member in group], ""
        if group[0].without_retrieval:
            yield group, [member.predictions for member in group], ", with known spoilers"


def _shorten_paths(paths: Sequence[str | Path]) -> list[str]:
    """Return the shortest suffixes that distinguish `paths`, so that a table reveals no local directories."""
    components = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 (keeps a link's name)
    length = 1
    while len({path[-length:] for path in components}) < len(set(components)):
        length += 1
    return ["/".join(path[-length:]) for path in components]


def _format_row_name(members: Sequence[str]) -> str:
    """Return `run (2 seeds)` for the `members` `run-seed-0` and `run-seed-1`, or a single member's name."""
    if len(members) == 1:
        return members[0]
    prefix = os.path.commonprefix(members).rstrip("0123456789-_/").removesuffix("seed").rstrip("-_/")  # noqa: RUF071
    return f"{prefix or members[0]} ({len(members)} seeds)"
