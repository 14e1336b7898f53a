"""Options, output functions and process setup that several commands use."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tvtropes_books import UserError

if TYPE_CHECKING:
    from tvtropes_baselines.data.corpus import Corpus

Command = TypeVar("Command", bound=Callable[..., Any])
COUNT = click.IntRange(min=1)
RATE = click.FloatRange(min=0, max=1, min_open=True)
FRACTION = click.FloatRange(min=0, max=1, max_open=True)
PATH = click.Path(path_type=Path)


def combine_options(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that is equivalent to stacking `decorators` from top to bottom."""
    return lambda command: reduce(lambda result, decorate: decorate(result), reversed(decorators), command)


def _parse_single_seed(context: click.Context, option: click.Parameter, seeds: tuple[int, ...]) -> int | None:
    """Return the only value of `--seed`, or None. Without `multiple`, click would silently keep the last."""
    if len(seeds) > 1:
        raise click.BadParameter("this command takes one seed. Run it once per seed, with different --out.")
    return seeds[0] if seeds else None


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed_option = partial(click.option, "--seed", type=click.IntRange(0, 2**32 - 1), multiple=True)
learning_options = combine_options(
    click.option("--model", metavar="HUB_ID_OR_DIRECTORY", help="The pretrained encoder."),
    click.option("--epochs", type=COUNT, help="The maximum number of epochs."),
    click.option("--limit", type=COUNT, help="Sample at most this many documents from each split."),
    click.option("--batch-size", type=COUNT, help="Examples per optimizer step, summed over all processes."),
    click.option("--micro-batch-size", type=COUNT, help="Examples per forward pass.  [default: automatic]"),
    click.option("--learning-rate", type=RATE, help="The peak learning rate."),
    click.option("--max-length", type=click.IntRange(min=16), help="The maximum input length in tokens."),
    click.option(
        "--log-to",
        metavar="TRACKER",
        multiple=True,
        callback=lambda context, option, names: names or None,
        help="Send the loss and validation scores to an Accelerate tracker, such as tensorboard.",
    ),
    click.option(
        "--mixed-precision/--no-mixed-precision",
        default=None,
        help="Train in bfloat16 or float16 if the device supports it natively.  [default: on]",
    ),
)
trainer_options = combine_options(
    learning_options, seed_option(callback=_parse_single_seed, help="The random seed.")
)

_COLUMN_HELP = {
    "text": "A table's text column.",
    "label": "Its label column, or '' to derive labels from inline marks or spans.",
    "work": "Its column of the book or film that a row is about, or '' for none.",
    "spans": "Its column of [start, end] offsets into the text, or '' for none.",
}
column_options = combine_options(
    *(
        click.option(f"--{role}-column", metavar="NAME", help=f"{text}  [default: detected by name]")
        for role, text in _COLUMN_HELP.items()
    )
)
reader_options = combine_options(
    click.option(
        "--genres-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The Goodreads genres file, if it is not in the directory of the reviews.",
    ),
    column_options,
)
data_option = click.option("--data", type=PATH, default="data", help="The corpus: a directory or one file.")
exclude_option = click.option(
    "--exclude",
    type=PATH,
    multiple=True,
    help="A corpus whose validation and test data is removed from the training data. Can be repeated.",
)
known_option = click.option(
    "--known",
    type=PATH,
    metavar="DATASET",
    help="Adjust the scores with the tagged and untagged passages of each work's page in this dataset.",
)
threshold_options = combine_options(
    known_option,
    click.option(
        "--threshold",
        type=click.FloatRange(0, 1),
        help="The minimum probability of a spoiler sentence. 0 flags every sentence.  [default: the run's]",
    ),
    click.option("--recall", type=RATE, help="Choose the threshold that reaches this recall."),
    click.option("--precision", type=RATE, help="Choose the threshold that reaches this precision."),
    click.option(
        "--tune-on",
        type=PATH,
        metavar="CORPUS",
        help="The labelled corpus on which to choose the threshold.  [default: the run's validation data]",
    ),
    click.option("--whole-sentences", is_flag=True, help="Predict complete sentences as spans, not phrases."),
)


def open_corpora(paths: Sequence[Path], options: dict[str, Any]) -> list["Corpus"]:
    """Open the corpora at `paths`, and remove the values of `reader_options` from `options`."""
    genres_file = options.pop("genres_file", None)
    names = {role: options.pop(f"{role}_column") for role in _COLUMN_HELP}
    if not paths:
        return []
    from tvtropes_baselines.data import corpus  # slow to import
    from tvtropes_baselines.data.readers.columns import Columns

    return corpus.open_corpora(paths, genres_file, Columns(**names))


def echo_json(value: Mapping[str, Any] | list[Any]) -> None:
    """Print `value` to standard output as indented JSON."""
    click.echo(json.dumps(value, indent=2))


def echo_scores(metrics: Mapping[str, Any], as_json: bool) -> None:
    """Print one model's `metrics` as a table or, with `as_json`, as JSON."""
    from tvtropes_baselines.evaluation import tables  # slow to import

    echo_json(metrics) if as_json else click.echo(tables.format_scores(metrics))


def echo_comparison(comparison: Mapping[str, Any], style: str) -> None:
    """Print a result of `compare` in the `style` json, text, markdown or latex."""
    from tvtropes_baselines.evaluation import tables  # slow to import

    echo_json(comparison) if style == "json" else click.echo(tables.format_comparison(comparison, style))


@contextmanager
def require_baselines_extra() -> Iterator[None]:
    """Limit torch's kernel caches, and report a missing module in the block as a missing extra.

    Raises:
        UserError: The block raised `ModuleNotFoundError`.
    """
    # oneDNN and torch each cache 1,024 bfloat16 kernels by default, several per batch shape, which grows
    # memory by hundreds of megabytes. Only a command may change the environment; library code must not.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"This command needs the baselines extra ({error.name} is not installed). "
            "In the project directory, run: pip install '.[baselines]'\n"
            "To run an exported model, '.[predict]' is enough."
        ) from error
