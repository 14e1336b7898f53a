"""The `clickbait` command group: train, predict and score."""

import json
from dataclasses import fields, replace
from itertools import product
from pathlib import Path
from typing import Any

import click

from tvtropes_baselines.cli import options as common
from tvtropes_baselines.clickbait.posts import TYPES, read_posts, read_single_post
from tvtropes_baselines.clickbait.recipes import RECIPES, STRATEGIES

_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
_DIRECTORY = click.Path(file_okay=False, path_type=Path)
_decoding_options = common.combine_options(
    click.option("--rewrite/--no-rewrite", default=None, help="Move the post's question word to the front."),
    *(
        click.option(f"--{name}", type=click.Choice(strategies), help=f"Strategy for {name} spoilers.")
        for name, strategies in STRATEGIES.items()
    ),
)


@click.group()
def command() -> None:
    """Extract the spoiler of a clickbait post from its article (SemEval-2023 Task 5)."""


@command.command()
@click.option("--data", type=_FILE, required=True, help="Labelled posts, as JSON Lines. A tenth is held out.")
@click.option("--out", type=_DIRECTORY, default="runs/clickbait", help="The run directory.")
@click.option("--overwrite", is_flag=True, help="Replace the finished models in --out.")
@click.option(
    "--recipe",
    type=click.Choice(list(RECIPES)),
    default="default",
    help="The default, or a recipe from the paper.",
)
@click.option("--only", type=click.Choice(["types", "spoilers"]), help="Train only one of the two models.")
@click.option("--type-model", metavar="HUB_ID_OR_PATH", help="The type classifier's encoder, if not --model.")
@click.option("--read-article", is_flag=True, help="Append the article to the type classifier's input.")
@click.option("--untuned", is_flag=True, help="Do not fine-tune the question-answering model.")
@click.option("--exclude", type=_FILE, help="Exclude the posts that are also in this file.")
@common.trainer_options
@_decoding_options
def train(data: Path, out: Path, overwrite: bool, exclude: Path | None, **options: Any) -> None:
    """Train the type classifier and the spoiler extractor. Options override the recipe of both models."""
    recipes = _build_recipes(options)
    with common.require_baselines_extra():
        from tvtropes_baselines.clickbait.data import split_posts
        from tvtropes_baselines.runs.lifecycle import check_not_nested

        # The inputs are validated before the slow import of torch.
        inputs = [data, exclude, *(Path(recipe.model) for recipe in recipes.values())]
        for path, name in product(filter(None, inputs), recipes):
            check_not_nested(path, out / name)
        split = split_posts(data, "spoilers" in recipes, exclude, options["limit"])
        from tvtropes_baselines.clickbait.training import train_run
        from tvtropes_baselines.distributed import run_on_main_process

    metrics = train_run(split, recipes, out, overwrite)
    run_on_main_process(lambda: common.echo_json(metrics))


def _build_recipes(options: dict[str, Any]) -> dict[str, Any]:
    """Return the recipe of each submodel to train, by its name, with the command's `options` applied."""
    types, spoilers = RECIPES[options["recipe"]]
    options = options | {"window": options["max_length"], "steps": _replace_fields(spoilers.steps, options)}
    type_options = options | {"model": options["type_model"] or options["model"]}
    spoiler_options = options | ({"epochs": 0} if options["untuned"] else {})
    return {
        name: _replace_fields(recipe, values | {"training": _replace_fields(recipe.training, values)})
        for name, recipe, values in (("types", types, type_options), ("spoilers", spoilers, spoiler_options))
        if options["only"] in (None, name)
    }


def _replace_fields(settings: Any, options: dict[str, Any]) -> Any:
    """Return a copy of the dataclass `settings`, with each field set to its option unless that is None."""
    names = [field.name for field in fields(settings) if options.get(field.name) is not None]
    return replace(settings, **{name: options[name] for name in names})


@command.command()
@click.argument("run", type=_DIRECTORY)
@click.argument("file", type=_FILE)
@click.option("--post", metavar="TEXT", help="Predict for this one post. FILE is its article, as plain text.")
@click.option("--types-from-file", is_flag=True, help='Read each type from "tags" instead of predicting it.')
@click.option("--type", "fixed_type", type=click.Choice(TYPES), help="Use this spoiler type for every post.")
@_decoding_options
def predict(run: Path, file: Path, post: str | None, types_from_file: bool, **options: Any) -> None:
    """Print the type and the spoiler of each post in FILE ("-" is standard input), as JSON Lines."""
    fixed_type = options.pop("fixed_type")
    if types_from_file and (fixed_type or post is not None):
        raise click.UsageError("--types-from-file cannot be combined with --type or --post.")
    # Validate the complete file first, so that an invalid line never leaves partial output.
    posts = list(read_posts(file, types=types_from_file)) if post is None else [read_single_post(post, file)]
    with common.require_baselines_extra():
        from tqdm import tqdm

        from tvtropes_baselines.clickbait.spoiler import Spoiler

    spoiler = Spoiler(run, **{name: value for name, value in options.items() if value is not None})
    records = spoiler.predict(replace(item, type=fixed_type or item.type) for item in posts)
    for record in tqdm(records, total=len(posts), unit="post", smoothing=0, delay=2, disable=None):
        click.echo(json.dumps(record))


@command.command()
@click.argument("predictions", type=_FILE)
@click.option("--gold", type=_FILE, required=True, help="The labelled posts, as JSON Lines.")
@click.option("--keep-seen", is_flag=True, help="Also score the posts that the run was trained on.")
@common.json_option
def score(predictions: Path, gold: Path, keep_seen: bool, as_json: bool) -> None:
    """Print the balanced accuracy and BLEU of PREDICTIONS, overall and by spoiler type."""
    with common.require_baselines_extra():
        from tvtropes_baselines.clickbait.metrics import format_scores, score_files

    scores = score_files(predictions, gold, keep_seen)
    click.echo(json.dumps(scores, indent=2) if as_json else format_scores(scores))
