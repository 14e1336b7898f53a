"""Formatting of recipes and metrics as text, Markdown or LaTeX tables."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from tvtropes_baselines.evaluation.metrics import MIN_WORK_COUNT
from tvtropes_baselines.recipes import RECIPES

_SCORE_NAMES = {
    "roc_auc": "ROC AUC",
    "within_work_roc_auc": "Within a work",
    "pr_auc": "PR AUC",
    "accuracy": "Accuracy",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "word_f1": "Word F1",
    "span_f1": "Span F1, by overlap",
    "span_exact_f1": "Span F1, exact",
    "spans_hidden_whole": "Spans hidden whole",
}
_STYLES = {"text": "plain", "markdown": "pipe", "latex": "latex_booktabs"}


def format_recipes() -> str:
    """Return a table of the recipes, with their summaries and encoders."""
    rows = [[name, recipe.summary, recipe.settings.model] for name, recipe in RECIPES.items()]
    return _format_table(["Recipe", "Description", "Encoder"], rows)


def format_scores(metrics: Mapping[str, Any]) -> str:
    """Format the result of `evaluate`, with the paper's scores if it is on the paper's test set."""
    headings = ["", metrics.get("predictions") or metrics["settings"]["recipe"]]
    rows = {name: [label, f"{metrics[name]:.3f}"] for name, label in _SCORE_NAMES.items() if name in metrics}
    if metrics["intervals"]:
        headings.append("95% interval")
        for name, row in rows.items():
            row.append(_format_interval(metrics["intervals"].get(name, ()), ".3f"))
    if retrieval := metrics.get("known"):
        headings += ["Gain", "Its interval"] if retrieval["intervals"] else ["Gain"]
        for name, row in rows.items():
            row.append(_format_cell(retrieval["gains"], name, "+.3f"))
            row += (
                [_format_interval(retrieval["intervals"].get(name, ()), "+.3f")]
                if retrieval["intervals"]
                else []
            )
    if paper := metrics["paper"]:
        headings.append(f"Paper ({paper['system']})")
        for name, row in rows.items():
            row.append(_format_cell(paper, name, ".3f"))
    threshold = f" Threshold: {metrics['threshold']:.3g}." if metrics["threshold"] is not None else ""
    return "\n\n".join(
        [
            _format_heading(metrics) + threshold,
            _format_table(headings, list(rows.values())),
            *_list_caveats(metrics),
        ]
    )


def format_comparison(comparison: Mapping[str, Any], style: str = "text") -> str:
    """Format the result of `compare`: a row for each model, followed by its difference from the first."""
    columns = [
        n for n in _SCORE_NAMES if n != "span_exact_f1" and any(n in row for row in comparison["rows"])
    ]
    rows = []
    for row in comparison["rows"]:
        deviations = {name: f" ± {deviation:.3f}" for name, deviation in row["deviations"].items()}
        rows.append(
            [row["name"], *(_format_cell(row, name, ".3f") + deviations.get(name, "") for name in columns)]
        )
        if row["differences"]:
            rows.append(
                ["… difference", *(_format_cell(row["differences"], name, "+.3f") for name in columns)]
            )
        if intervals := row["difference_intervals"]:
            rows.append(
                ["… its interval", *(_format_interval(intervals.get(name, ()), "+.3f") for name in columns)]
            )
    if paper := comparison["paper"]:
        rows.append([f"Paper ({paper['system']})", *(_format_cell(paper, name, ".3f") for name in columns)])
    caveats = _list_caveats(comparison)
    if any(row["deviations"] for row in comparison["rows"]):
        caveats.append("± is the standard deviation over seeds.")
    if any(row["difference_intervals"] for row in comparison["rows"]):
        caveats.append(
            "Differences are from the first row, with 95% intervals from a paired bootstrap over works."
        )
    table = _format_table(["Model", *(_SCORE_NAMES[name].partition(",")[0] for name in columns)], rows, style)
    if style == "latex":
        return "\n".join([*(f"% {line}" for line in (_format_heading(comparison), *caveats)), table])
    return "\n\n".join([_format_heading(comparison), table, *caveats])


def format_grid(results: Sequence[Mapping[str, Any]]) -> str:
    """Format the `results` of the paper's experiments, one row for each variant."""
    text_columns = {
        "number": "No.",
        "corpus": "Corpus",
        "split": "Split",
        "variant": "Variant",
        "model": "Encoder",
    }
    score_columns = {"roc_auc": "ROC AUC", "pr_auc": "PR AUC"}
    if any(result["paper_roc_auc"] for result in results):
        score_columns["paper_roc_auc"] = "Paper's ROC AUC"
    rows = [
        [*map(r.get, text_columns), *(_format_cell(r, name, ".4f") for name in score_columns)]
        for r in results
    ]
    return _format_table([*text_columns.values(), *score_columns.values()], rows)


def _format_heading(metrics: Mapping[str, Any]) -> str:
    """Return the line above a table, which states the split's size and spoiler rate."""
    size = metrics["documents" if metrics["by_review"] else "sentences"]
    unit = "reviews" if metrics["by_review"] else "sentences"
    works = metrics["works"]
    return (
        f"Split: {metrics['split']}. {size:,} {unit} from {works:,} work{'s' * (works != 1)}, "
        f"{metrics['spoilers'] / size:.1%} of them spoilers."
    )


def _list_caveats(metrics: Mapping[str, Any]) -> list[str]:
    """Return the caveats that apply to `metrics`."""
    split, settings = metrics["split"], metrics.get("settings") or {}
    caveats = [
        (metrics["toy"], "This is toy data: so few sentences show only that the commands work."),
        (split == "train", "These are scores on training data."),
        (split == "validation", "Thresholds and settings were chosen on this split, which inflates scores."),
        (metrics["by_review"], "Scores are by review: each takes its highest sentence probability."),
        (metrics["left_out"], f"Excluded as training data: {metrics['left_out']:,} sentences."),
        (metrics["works"] < MIN_WORK_COUNT, f"Fewer than {MIN_WORK_COUNT} works give no interval."),
        (
            metrics.get("known"),
            "With known spoilers: each text is compared with the rest of its work's page.",
        ),
        (settings.get("background"), "The threshold was set for the background text. Compare only the AUCs."),
        (metrics["sampled"], "These are scores on a sample of the split."),
    ]
    return [caveat for applies, caveat in caveats if applies]


def _format_cell(values: Mapping[str, Any], name: str, format_spec: str) -> str:
    return "" if values.get(name) is None else format(values[name], format_spec)


def _format_interval(bounds: Sequence[float], format_spec: str) -> str:
    return " to ".join(format(end, format_spec) for end in bounds)


def _format_table(headings: Sequence[str], rows: Sequence[Sequence[Any]], style: str = "text") -> str:
    if style == "markdown":  # tabulate escapes for LaTeX only
        rows = [[re.sub(r"[\\`*_~|<>\[\]&$]", r"\\\g<0>", cell) for cell in row] for row in rows]
    return tabulate(rows, headings, _STYLES[style], disable_numparse=True)
