"""The `evaluate` command."""

from pathlib import Path
from typing import Any

import click

from tvtropes_baselines.cli import options as shared
from tvtropes_baselines.cli.options import require_baselines_extra, threshold_options


@click.command()
@click.argument("models", metavar="RUN_OR_PREDICTIONS...", nargs=-1, required=True, type=shared.PATH)
@shared.data_option
@shared.reader_options
@click.option(
    "--split",
    type=click.Choice(["train", "validation", "test", "all"]),
    help="`all` requires --data to be a single file.  "
    "[default: test; all for a single file that the run was not trained on]",
)
@click.option("--limit", type=shared.COUNT, help="Score a sample of at most this many documents.")
@click.option("--balanced", is_flag=True, help="Keep as many documents without a spoiler as with one.")
@click.option(
    "--trope/--no-trope", "tropes", default=True, help="Give trope names to a model trained with them."
)
@threshold_options
@click.option("--exact", is_flag=True, help="Compute in float32 with torch, not in int8 or 16 bits.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown", "latex", "json"], case_sensitive=False),
    default="text",
)
@shared.json_option
def command(
    models: tuple[Path, ...], data: Path, tune_on: Path | None, style: str, as_json: bool, **options: Any
) -> None:
    """Evaluate saved runs or prediction files on a corpus.

    Several models give one table, with each row's difference from the first. Sentences that a run was
    trained on are excluded, and --recall and --precision are never fitted on the evaluated data. Intervals
    come from a bootstrap over works.
    """
    as_json |= style == "json"
    with require_baselines_extra():
        from tvtropes_baselines.evaluation import compare, evaluate

        corpus, *tuning = shared.open_corpora([data, tune_on] if tune_on else [data], options)
        options["tune_on"] = tuning[0] if tuning else None
        if len(models) == 1 and (as_json or style == "text"):
            shared.echo_scores(evaluate(models[0], corpus, **options), as_json)
        else:
            shared.echo_comparison(compare(models, corpus, **options), "json" if as_json else style)
