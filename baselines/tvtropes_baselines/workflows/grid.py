"""The paper's experiments (Table 13), with every variant that its Tables 4 to 12 compare."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tvtropes_baselines import runs
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.corpus import Corpus
from tvtropes_baselines.distributed import is_main_process, run_on_main_process
from tvtropes_baselines.evaluation import evaluate, published_results
from tvtropes_baselines.recipes import ModelSettings, make_settings
from tvtropes_baselines.runs import staging
from tvtropes_baselines.training.monitoring import log_on_main_process
from tvtropes_books.dataset.splits import compute_stable_hash


class Experiment(NamedTuple):
    """One row of the grid: a recipe with overrides, and the split whose scores are reported."""

    number: str
    variant: str
    recipe: str
    changes: dict[str, Any]
    split: str = "validation"


def _make_balanced(number: str, variant: str, recipe: str, **changes: Any) -> Experiment:
    """Return an experiment on class-balanced splits."""
    return Experiment(number, variant, recipe, {"balanced": True, **changes})


# The default for a corpus that has no key in EXPERIMENTS.
_BOOKS_EXPERIMENTS = [
    Experiment("III", "SSC", "electra", {}),
    Experiment("III", "SeqSC", "electra-seq", {}),
    Experiment("IV", "HAN", "han", {}, "test"),
    Experiment("IV", "SSC", "electra", {}, "test"),
]
EXPERIMENTS = {
    "movies": [
        Experiment("I", "BERT", "bert", {}),
        Experiment("I", "ALBERT", "albert", {}),
        Experiment("I", "ELECTRA", "electra", {}),
        Experiment("II", "HAN", "han", {}, "test"),
        Experiment("II", "ELECTRA", "electra", {}, "test"),
    ],
    "goodreads": [
        _make_balanced("V", "sequence head", "bert"),
        _make_balanced("V", "pooled head", "bert", head="pooled"),
        _make_balanced("VI", "BERT", "bert"),
        _make_balanced("VI", "cased BERT", "bert-cased"),
        _make_balanced("VI", "ALBERT", "albert"),
        _make_balanced("VI", "ELECTRA", "electra"),
        _make_balanced("VII", "focal loss", "electra", loss="focal"),
        _make_balanced("VII", "weighted BCE", "electra"),
        _make_balanced("VIII", "genre vector", "electra", genres="vector"),
        _make_balanced("VIII", "appended genres", "electra", genres="append"),
        _make_balanced("IX", "3 sentences", "electra-seq", context=3, genres="none"),
        _make_balanced("IX", "5 sentences", "electra-seq", genres="none"),
        _make_balanced("IX", "7 sentences", "electra-seq", context=7, genres="none"),
        _make_balanced("X", "5 sentences, appended genres", "electra-seq"),
        Experiment("XI", "the same, on the full corpus", "electra-seq", {}, "test"),
    ],
}


def run_grid(corpora: Sequence[Corpus], out: Path, **changes: Any) -> list[dict[str, Any]] | None:
    """Run the paper's experiments on each corpus, reusing finished runs and resuming unfinished ones.

    Args:
        corpora: The corpora. The `name` of each selects its experiments.
        out: The parent directory of all run directories.
        **changes: Fields of `ModelSettings` that override every experiment's recipe.

    Returns:
        One row of scores per experiment. Under torchrun, every process but the first returns None.

    Raises:
        UserError: A corpus or a setting is invalid. This is checked before any training starts.
    """
    plan = [
        (corpus, experiment, make_settings(experiment.recipe, corpus.name, **experiment.changes, **changes))
        for corpus in corpora
        for experiment in EXPERIMENTS.get(corpus.name, _BOOKS_EXPERIMENTS)
    ]
    for corpus, experiment, settings in plan:
        for split in ("train", "validation", experiment.split):
            corpus.check_classes(split, corpus.load_split(split))
        if settings.genres != "none":
            corpus.check_genres(corpus.load_split("train"))
    rows = []
    for index, (corpus, experiment, settings) in enumerate(plan, start=1):
        run = run_on_main_process(partial(find_run_directory, out, corpus, experiment.recipe, settings))
        log_on_main_process(f"[{index}/{len(plan)}] {experiment.number}, {experiment.variant}: {run}")
        train_baseline(
            experiment.recipe, corpus, run, test=False, reuse=True, **experiment.changes, **changes
        )
        if is_main_process():
            rows.append(_build_row(corpus, experiment, settings, run))
    return rows if is_main_process() else None


def find_run_directory(out: Path, corpus: Corpus, recipe: str, settings: ModelSettings) -> Path:
    """Return the finished or staged run in `out` with these settings and data, or else a new path."""
    prefix, identity = f"{corpus.name}-{recipe}", corpus.get_identity(settings.genres != "none")
    record = runs.to_stored_settings({"recipe": recipe, **asdict(settings), "data": identity})
    for run in sorted(out.glob(f"{prefix}-*")):
        for path in (run / runs.SETTINGS_FILE, staging.get_staging_directory(run) / runs.SETTINGS_FILE):
            if path.exists() and not runs.find_changed_settings(runs.read_json(path), record):
                return run
    return out / f"{prefix}-{compute_stable_hash(json.dumps(record)) >> 32:08x}"


def _build_row(corpus: Corpus, experiment: Experiment, settings: ModelSettings, run: Path) -> dict[str, Any]:
    """Return the result row of `experiment`. Test scores are computed once, and cached in `run/test.json`."""
    path = run / ("test.json" if experiment.split == "test" else runs.METRICS_FILE)
    if not path.exists():
        runs.write_json(path, evaluate(run, corpus, split="test", limit=settings.limit))
    published = published_results.EXPERIMENTS[experiment.number][experiment.variant]
    metrics = runs.read_json(path)
    return {
        "number": experiment.number,
        "corpus": corpus.name + ", balanced" * settings.balanced,
        "split": experiment.split,
        "variant": experiment.variant,
        "model": metrics["settings"]["model"],
        "roc_auc": metrics["roc_auc"],
        "pr_auc": metrics["pr_auc"],
        "paper_roc_auc": published if published_results.identify_test_set(corpus) else None,
        "run": run.name,
    }
