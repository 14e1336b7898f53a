"""MkDocs hook that generates the command reference from each command's `--help` text."""

from collections.abc import Iterator
from typing import Any

import click

from tvtropes_books.cli import main

PLACEHOLDER = "<!-- command reference -->"


def walk_commands(context: click.Context) -> Iterator[click.Context]:
    """Yield `context` and a context for each of its subcommands, recursively, in the order of `--help`."""
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            yield from walk_commands(click.Context(group.get_command(context, name), context, name))


def create_root_context() -> click.Context:
    """Return the context of the `tvtropes-books` command, with a help width that fits the page."""
    return click.Context(main, info_name="tvtropes-books", terminal_width=92, **main.context_settings)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace `PLACEHOLDER` in `markdown` with a section for each command."""
    if PLACEHOLDER not in markdown:
        return markdown
    sections = (
        f"## {context.command_path.removeprefix('tvtropes-books ')}\n\n```text\n{context.get_help()}\n```\n"
        for context in walk_commands(create_root_context())
    )
    return markdown.replace(PLACEHOLDER, "\n".join(sections))
