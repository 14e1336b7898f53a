"""The training commands: `baseline`, `blend`, `pretrain` and `grid`."""

from pathlib import Path
from typing import Any

import click

from tvtropes_baselines.cli import options as shared
from tvtropes_baselines.cli.options import COUNT, FRACTION, PATH, require_baselines_extra

# The parameter names under each heading of `--help`. Any other option is listed under "Other options".
_OPTION_GROUPS = {
    "Data": "data exclude limit validation_limit balanced balanced_training descriptions background",
    "Corpus format": "text_column label_column work_column spans_column genres_file",
    "Model": "model start_from vectors layers freeze head dropout",
    "Model input": "max_length context chunking lone_sentences genres trope trope_dropout",
    "Optimization": "epochs patience batch_size learning_rate loss teacher seed",
    "Hardware": "micro_batch_size mixed_precision",
    "Output": "out overwrite test log_to as_json",
}


class _GroupedCommand(click.Command):
    """A command whose `--help` lists its options under the headings of `_OPTION_GROUPS`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option))
        records = {option.name: record for option in options if (record := option.get_help_record(ctx))}
        for heading, names in _OPTION_GROUPS.items():
            if rows := [records.pop(name) for name in names.split() if name in records]:
                with formatter.section(heading):
                    formatter.write_dl(rows)
        with formatter.section("Other options"):
            formatter.write_dl(list(records.values()))


_overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an existing run in --out.")
_test_option = click.option("--test/--no-test", default=True, help="Evaluate on the test split.")
_run_options = shared.combine_options(
    shared.data_option,
    shared.exclude_option,
    shared.reader_options,
    click.option("--from", "start_from", metavar="RUN", help="Initialize from another run's weights."),
    click.option(
        "--freeze",
        type=click.IntRange(min=-1),
        help="Freeze the embeddings and this many lower layers. -1 freezes nothing.",
    ),
    _overwrite_option,
    shared.json_option,
)


@click.command(cls=_GroupedCommand)
@click.argument("name", required=False)
@_run_options
@_test_option
@shared.learning_options
@shared.seed_option(help="The random seed. Repeat it to train one run per seed, in OUT-seed-N.")
@click.option("--list", "list_recipes", is_flag=True, help="List the recipes and exit.")
@click.option("--out", type=PATH, help="The run directory.  [default: runs/NAME]")
@click.option("--teacher", metavar="RUN", help="Distill this run, on the train and unlabelled splits.")
@click.option(
    "--background",
    type=click.Path(exists=True, dir_okay=False),
    help="Unlabelled reviews, in any input format of predict, to train on as negative examples.",
)
@click.option("--layers", type=COUNT, help="Keep only this many encoder layers, evenly spaced.")
@click.option("--validation-limit", type=COUNT, help="Override --limit for the validation split.")
@click.option("--patience", type=COUNT, help="Stop after this many epochs without a better validation score.")
@click.option("--dropout", type=FRACTION, help="The dropout rate before the classifier, and within the HAN.")
@click.option("--loss", type=click.Choice(["weighted-bce", "bce", "focal"]), help="The sentence-level loss.")
@click.option("--head", type=click.Choice(["sequence", "pooled"]), help="The encoder output that SSC uses.")
@click.option("--context", type=COUNT, help="The maximum number of sentences encoded together.")
@click.option("--chunking", type=click.Choice(["even", "recursive"]), help="How longer documents are split.")
@click.option("--vectors", metavar="FILE", help="Word vectors for the HAN: a GloVe or fastText text file.")
@click.option("--genres", type=click.Choice(["none", "vector", "append"]), help="How to encode the genres.")
@click.option("--trope/--no-trope", default=None, help="Prepend the trope name to the text.")
@click.option("--trope-dropout", type=FRACTION, help="The probability of omitting it in training.")
@click.option(
    "--balanced", is_flag=True, help="Undersample documents without a spoiler to 1:1 in all splits."
)
@click.option("--balanced-training", is_flag=True, help="Undersample in the train split only.")
@click.option(
    "--lone-sentences",
    is_flag=True,
    help="Encode sentences without context, and balance and limit the train split by sentence.",
)
@click.option("--descriptions/--no-descriptions", default=None, help="Also train on the works' descriptions.")
def run_baseline(
    name: str | None,
    list_recipes: bool,
    data: Path,
    exclude: tuple[Path, ...],
    out: Path | None,
    seed: tuple[int, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Train the recipe NAME and print its scores.

    Options default to the recipe's values for the corpus. Repeat an interrupted command to resume it.
    """
    with require_baselines_extra():
        from tvtropes_baselines.evaluation import compare, tables

        if list_recipes:
            click.echo(tables.format_recipes())
            return
        if name is None:
            raise click.UsageError("Missing recipe NAME, such as minilm. --list shows all recipes.")
        from tvtropes_baselines.baseline import train_baseline

        corpus, *excluded = shared.open_corpora([data, *exclude], options)
        out, is_multi_seed = out or Path("runs", name), len(set(seed)) > 1
        directories = {n: Path(f"{out}-seed-{n}") if is_multi_seed else out for n in seed or [None]}
        options["reuse"] = is_multi_seed and not options["overwrite"]  # on resuming, skip the finished seeds
        for run_seed, directory in directories.items():
            if metrics := train_baseline(name, corpus, directory, exclude=excluded, seed=run_seed, **options):
                click.echo(f"Saved the run in {directory}", err=True)
    if metrics and is_multi_seed:
        split, balanced = "test" if options["test"] else "validation", options["balanced"]
        limit = (None if options["test"] else options["validation_limit"]) or options["limit"]
        comparison = compare(list(directories.values()), corpus, split=split, limit=limit, balanced=balanced)
        shared.echo_comparison(comparison, "json" if as_json else "text")
    elif metrics:
        shared.echo_scores(metrics, as_json)


@click.command(cls=_GroupedCommand)
@click.argument("members", metavar="RUN RUN...", nargs=-1, required=True, type=PATH)
@shared.data_option
@shared.reader_options
@click.option("--out", type=PATH, default="runs/blend", help="The run directory.")
@_overwrite_option
@_test_option
@shared.json_option
def run_blend(members: tuple[Path, ...], data: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Ensemble saved runs, with weights fitted on the validation split."""
    with require_baselines_extra():
        from tvtropes_baselines.workflows.blend import blend_runs

        [corpus] = shared.open_corpora([data], options)
        if metrics := blend_runs(members, corpus, out, **options):
            click.echo(f"Saved the run in {out}", err=True)
            shared.echo_scores(metrics, as_json)


@click.command(cls=_GroupedCommand)
@_run_options
@shared.trainer_options
@click.option("--out", type=PATH, default="runs/pretrained", help="The run directory.")
def run_pretrain(data: Path, exclude: tuple[Path, ...], out: Path, as_json: bool, **options: Any) -> None:
    """Continue an encoder's masked language modelling on a corpus.

    It trains on the train and unlabelled splits, without the validation and test data. Fine-tune the result
    with `baseline NAME --from runs/pretrained`.
    """
    with require_baselines_extra():
        from tvtropes_baselines.workflows.pretrain import pretrain_encoder

        corpus, *excluded = shared.open_corpora([data, *exclude], options)
        if metrics := pretrain_encoder(corpus, out, exclude=excluded, **options):
            click.echo(f"Saved the run in {out}", err=True)
            text = "Validation perplexity: {perplexity_before:.1f} before, {perplexity:.1f} after"
            shared.echo_json(metrics) if as_json else click.echo(text.format_map(metrics))


@click.command(cls=_GroupedCommand)
@click.option("--data", type=PATH, multiple=True, default=["data"], help="A corpus. Can be repeated.")
@shared.reader_options
@click.option("--out", type=PATH, default="runs/grid", help="The parent directory of the runs.")
@shared.trainer_options
@shared.json_option
def run_experiment_grid(data: tuple[Path, ...], out: Path, as_json: bool, **changes: Any) -> None:
    """Run the paper's experiments (Table 13) and print the results.

    Movies and Goodreads get the experiments that the paper ran on them, and any other corpus gets those on
    Books. Finished runs are reused.
    """
    with require_baselines_extra():
        from tvtropes_baselines.evaluation import tables
        from tvtropes_baselines.workflows.grid import run_grid

        corpora = shared.open_corpora(data, changes)
        if rows := run_grid(corpora, out, **changes):
            shared.echo_json(rows) if as_json else click.echo(tables.format_grid(rows))
