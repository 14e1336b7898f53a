"""Checks on the paths that a command is given."""

from collections.abc import Iterable
from pathlib import Path

from tvtropes_books.errors import UserError


def check_output_path(output: Path, inputs: Iterable[str | Path | None]) -> None:
    """Ensure that writing the file `output` cannot replace an input of the command.

    Args:
        output: The file to be written.
        inputs: Input files and directories. None, and names that are not local paths, are ignored.

    Raises:
        UserError: `output` is one of `inputs`, through any link, or an existing file inside one.
    """
    if not output.is_file():
        return
    candidates = [output, *output.absolute().parents, *output.resolve().parents]
    for path in (Path(name) for name in inputs if name):
        if path.exists() and any(path.samefile(candidate) for candidate in candidates):
            raise UserError(
                f"{output} would be overwritten, but it belongs to the input {path}. Choose another --out."
            )
