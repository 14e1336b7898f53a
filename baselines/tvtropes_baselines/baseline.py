"""Train, calibrate and evaluate one recipe, and save it as a run."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tvtropes_baselines import runs
from tvtropes_baselines.data.corpus import Corpus, open_corpus
from tvtropes_baselines.data.sampling import sample_sentences
from tvtropes_baselines.distributed import is_main_process, run_on_main_process
from tvtropes_baselines.recipes import ModelSettings, make_settings
from tvtropes_baselines.runs import hub, lifecycle
from tvtropes_baselines.training import inputs
from tvtropes_baselines.training.calibration import calibrate_and_evaluate
from tvtropes_baselines.training.inputs import TrainingSplits
from tvtropes_books import UserError

logger = logging.getLogger(__name__)


def train_baseline(
    recipe: str,
    data: str | Path | Corpus = "data",
    out: str | Path | None = None,
    *,
    exclude: Sequence[str | Path | Corpus] = (),
    test: bool = True,
    overwrite: bool = False,
    reuse: bool = False,
    **changes: Any,
) -> dict[str, Any] | None:
    """Train a recipe, calibrate it on the validation split, evaluate it, and save the run.

    This is the `baseline` command. The run is built in a staging directory and moved into `out` when it is
    complete. An interrupted call resumes from its checkpoint when it is repeated with the same arguments.
    Progress is logged to the logger `tvtropes_baselines` at level INFO.

    Args:
        recipe: The name of a recipe, such as `linear`, `minilm` or `tagger`. `baseline --list` prints all.
        data: The corpus: a directory with one file per split, or one file, which is split 80/10/10.
        out: The run directory. The default is `runs/RECIPE`.
        exclude: Other corpora whose validation and test data is removed from the training data.
        test: Whether to evaluate on the test split. Otherwise only the validation split is scored.
        overwrite: Whether to replace the run in `out` once the new one is complete.
        reuse: Whether to skip training if `out` has a finished run with the same settings and data.
        **changes: Settings that override the recipe, named like the options of `baseline` with underscores:
            for example `epochs=1`, `learning_rate=1e-4` or `limit=5000`. `--from` is `start_from`. A value
            of None keeps the recipe's value.

    Returns:
        The contents of `metrics.json`: scores such as `roc_auc`, `pr_auc` and `f1`, their bootstrap
        `intervals`, the `validation` scores, `training` statistics and the `settings`. Under torchrun,
        every process but the first returns None.

    Raises:
        UserError: The corpus is invalid, the recipe is unknown or a setting does not apply to it, `out`
            contains another run or an input, or training diverges or runs out of memory.

    Example:
        ```python
        from tvtropes_baselines.baseline import train_baseline

        metrics = train_baseline("minilm", data="data", out="runs/minilm", epochs=1)
        print(metrics["roc_auc"])
        ```
    """
    corpus = open_corpus(data)
    if corpus.tabular_reader and corpus.tabular_reader.by_review:
        # With the neighbouring sentences as context, a model could give each sentence its review's label.
        changes["lone_sentences"] = True
    if not corpus.works_table:
        if changes.get("descriptions"):
            raise UserError(f"{corpus.path}: has no descriptions. `build` writes them to works.jsonl.")
        changes["descriptions"] = False
    settings = make_settings(recipe, corpus.name, **changes)
    if recipe.lower() == "adapt" and not (settings.start_from and settings.background):
        raise UserError("The recipe adapt requires --from TAGGER_RUN and --background REVIEWS_FILE.")
    out, excluded = Path(out or f"runs/{recipe}"), list(map(open_corpus, exclude))
    inputs.check_run_directory(out, settings, [corpus, *excluded])
    record = {"recipe": recipe, **asdict(settings), **inputs.describe_sources(settings, corpus, excluded)}
    if reuse and run_on_main_process(lambda: runs.has_finished_run(out, record)):
        return runs.read_json(out / runs.METRICS_FILE) if is_main_process() else None
    parent_runs = inputs.find_parent_runs(settings)
    with lifecycle.stage_run_directory(out, overwrite) as stage:
        splits = inputs.load_splits(corpus, settings, excluded, parent_runs, test)
        is_linear = settings.kind == "linear"
        fit = partial(_fit_linear, settings, splits) if is_linear else _prepare_network(settings, splits)
        summary = fit(staging_directory := stage(record))
        return calibrate_and_evaluate(staging_directory, splits, summary) if is_main_process() else None


def _fit_linear(settings: ModelSettings, splits: TrainingSplits, directory: Path) -> dict[str, Any]:
    """Fit the linear model on the main process, save it in `directory`, and summarize its training data."""
    from tvtropes_baselines.modeling.linear import MAX_SENTENCES, LinearModel

    train = sample_sentences(splits.train, MAX_SENTENCES)
    if is_main_process():
        if len(train) < len(splits.train):
            logger.info(f"Fitting on a sample of {train.sentence_counts.sum():,} training sentences.")
        validation = sample_sentences(splits.validation.unseen_documents, MAX_SENTENCES // 5)
        LinearModel.fit(settings, train, validation).save(directory)
    return train.get_summary()


def _prepare_network(settings: ModelSettings, splits: TrainingSplits) -> Callable[[Path], dict[str, Any]]:
    """Create the network, and return the function that trains it in a directory and returns a summary.

    The encoder is loaded first, so that an invalid model name fails before anything is staged.
    """
    from tvtropes_baselines.modeling import storage
    from tvtropes_baselines.training import trainer
    from tvtropes_baselines.training.objectives import distillation, spoilers

    has_word_head = settings.kind == "tagger" and splits.train.has_spans
    network, tokenizer = storage.create_network(settings, has_word_head)
    spoilers.initialize_heads(network, splits.train.annotated_labels)
    if settings.start_from:
        storage.inherit_weights(network, hub.resolve_run(settings.start_from))

    def fit_network(directory: Path) -> dict[str, Any]:
        examples = splits.train
        if settings.teacher:
            teacher = hub.resolve_run(settings.teacher)
            examples = distillation.add_teacher_targets(teacher, examples, splits.unlabelled, directory)
        task = spoilers.create_spoiler_task(network, examples, splits.validation.unseen_documents)
        progress = trainer.train(task, settings, directory)
        if is_main_process():
            storage.save_network(network, tokenizer, directory)
            (directory / distillation.TARGETS_FILE).unlink(missing_ok=True)
        scores = [round(score, 5) for score in progress.scores]
        return {**examples.get_summary(), "steps": progress.step, "validation_roc_auc": scores}

    return fit_network
