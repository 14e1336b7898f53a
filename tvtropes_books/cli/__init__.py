"""The `tvtropes-books` command group. Subcommands are loaded by name, so the core imports no other package.

`--help` imports every subcommand's module, so each defers heavy imports until its command runs.
"""

import errno
import logging
import sys
from pkgutil import resolve_name
from typing import Any

import click

from tvtropes_books import UserError, __version__

_COMMANDS = {
    "crawl": "tvtropes_crawler.cli:command",
    "build": "tvtropes_books.cli.build:command",
    "baseline": "tvtropes_baselines.cli.train:run_baseline",
    "evaluate": "tvtropes_baselines.cli.evaluate:command",
    "predict": "tvtropes_baselines.cli.predict:command",
    "analyze": "tvtropes_baselines.cli.analyze:command",
    "export": "tvtropes_baselines.cli.export:command",
    "blend": "tvtropes_baselines.cli.train:run_blend",
    "pretrain": "tvtropes_baselines.cli.train:run_pretrain",
    "grid": "tvtropes_baselines.cli.train:run_experiment_grid",
    "clickbait": "tvtropes_baselines.cli.clickbait:command",
}


class _StandardErrorHandler(logging.Handler):
    """Print each message to the current `sys.stderr`, which a test runner may replace between commands."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # slow to import

        tqdm.write(self.format(record), file=sys.stderr)  # redraws any progress bar below the message


_HANDLER = _StandardErrorHandler()


def configure_logging() -> None:
    """Print this project's log messages of level INFO and above to standard error, without a prefix."""
    for package in ("tvtropes_books", "tvtropes_crawler", "tvtropes_baselines"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.addHandler(_HANDLER)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = resolve_name(_COMMANDS[cmd_name])
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:  # click ends quietly when the reader of a pipe has left
                raise
            raise click.ClickException(str(error)) from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Study spoilers: crawl TV Tropes, build a dataset of exact spoiler spans, train detectors on it.

    \b
    Start with:
      tvtropes-books build --sample
    """
    configure_logging()
