"""Regenerate the result tables in README.md and docs/results.md from baselines/results/*.json.

    python docs/tools/render_tables.py

The text between `<!-- table: NAME -->` and `<!-- end table -->` is replaced by the block NAME of
tables.md.jinja.
"""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

ROOT = Path(__file__).resolve().parents[2]
PAGES = (ROOT / "README.md", ROOT / "docs/results.md")
RESULTS_DIRECTORY = ROOT / "baselines/results"
TABLE_PATTERN = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end table -->", re.DOTALL)


def load_results() -> dict[str, Any]:
    """Return the content of each result file, keyed by its relative path without the suffix."""
    return {
        path.relative_to(RESULTS_DIRECTORY).with_suffix("").as_posix(): json.loads(path.read_bytes())
        for path in RESULTS_DIRECTORY.rglob("*.json")
    }


def format_cell(results: dict[str, Any], file_name: str, key_path: str, format_spec: str = ".3f") -> str:
    """Format the value at `key_path` in `results[file_name]`.

    `key_path` joins dictionary keys and list indices with " > ". A list is formatted as an interval.
    """
    value = results[file_name]
    for key in key_path.split(" > "):
        value = value[int(key) if isinstance(value, list) else key]
    bounds = value if isinstance(value, list) else [value]
    return " to ".join(format(bound, format_spec) for bound in bounds)


def render_tables(page_text: str, results: dict[str, Any]) -> str:
    """Return `page_text` with every marked table rendered from `results`."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals |= {"results": results, "cell": partial(format_cell, results)}
    template = environment.get_template("tables.md.jinja")

    def render_table(match: re.Match[str]) -> str:
        table = "".join(template.blocks[match[1]](template.new_context())).strip()
        return f"<!-- table: {match[1]} -->\n\n{table}\n\n<!-- end table -->"

    return TABLE_PATTERN.sub(render_table, page_text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render_tables(page.read_text(encoding="utf-8"), load_results()), encoding="utf-8")
