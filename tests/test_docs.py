"""The commands, options, names, links and examples in the manual match the code."""

import json
import re
import runpy
import shlex
from dataclasses import fields
from pathlib import Path

import pytest

from tvtropes_baselines.recipes import RECIPES
from tvtropes_books import Entry, Sentence, Trope, Work, __version__
from tvtropes_books.build import SAMPLE, Settings, build

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
HOOKS = runpy.run_path(str(ROOT / "docs/tools/mkdocs_hooks.py"))
CONTEXTS = {
    context.command_path: context for context in HOOKS["walk_commands"](HOOKS["create_root_context"]())
}
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def find_code_blocks(text, language):
    return [code for block_language, code in CODE_BLOCK.findall(text) if block_language == language]


def get_option_names(context):
    parameters = context.command.get_params(context)
    names = {name for parameter in parameters for name in (*parameter.opts, *parameter.secondary_opts)}
    return {name for name in names if name.startswith("--")}


def find_command_errors(text):
    """Return the unknown commands and options in the shell blocks and inline code of `text`."""
    errors = []
    shell_code = "\n".join(find_code_blocks(text, "sh"))
    command_lines = re.findall(r"\btvtropes[-_]books (\w[^\n|]*)", shell_code)
    all_options = set().union(*map(get_option_names, CONTEXTS.values()))
    for code in re.findall(r"`([^`]+)`", CODE_BLOCK.sub("", text)):
        if code.startswith("tvtropes-books ") or f"tvtropes-books {code.split()[0]}" in CONTEXTS:
            command_lines.append(code.removeprefix("tvtropes-books "))
        elif code.startswith("--"):
            errors += sorted(set(re.findall(r"--[\w-]+", code)) - all_options)
    for command_line in command_lines:
        words = ["tvtropes-books", *shlex.split(command_line, comments=True)]
        context = CONTEXTS.get(" ".join(words[:3])) or CONTEXTS.get(" ".join(words[:2]))
        if context is None:
            errors.append(words[1])
        else:
            errors += sorted({word for word in words if word.startswith("--")} - get_option_names(context))
    return errors


@pytest.mark.parametrize("page", PAGES)
def test_documented_commands_and_options_exist(page):
    assert find_command_errors(PAGES[page]) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("```sh\ntvtropes-books scrape\n```", ["scrape"]),
        ("```sh\ntvtropes-books build --out data/ --epochs 1  # --comment\n```", ["--epochs"]),
        ("Run `clickbait score --known data/`, or pass `--quick`.", ["--quick", "--known"]),
    ],
)
def test_unknown_commands_and_options_are_detected(text, expected):
    assert find_command_errors(text) == expected


def test_command_reference_lists_every_option():
    reference = HOOKS["on_page_markdown"](PAGES["docs/commands.md"])
    sections = dict(re.findall(r"^## (.+)\n\n```text\n([\s\S]*?)^```", reference, re.MULTILINE))
    assert {"build", "baseline", "clickbait score"} < sections.keys()
    for command_path, context in CONTEXTS.items():
        section = sections[command_path.removeprefix("tvtropes-books ")]
        assert all(name in section for name in get_option_names(context)), command_path


def test_python_examples_import_only_names_in_the_api_reference():
    """`mkdocs build --strict` checks that the names in the API reference exist."""
    public_names = re.findall(r"^::: (\S+)", PAGES["docs/api.md"], re.MULTILINE)
    code = "\n".join(block for text in PAGES.values() for block in find_code_blocks(text, "python"))
    imported_names = {
        f"{module}.{name}"
        for module, names in re.findall(r"^from (tvtropes\S+) import (.+)", code, re.MULTILINE)
        for name in names.split(", ")
    }
    assert imported_names and imported_names <= set(public_names)


@pytest.mark.parametrize("page", [page for page in PAGES if not page.startswith("docs/")])
def test_links_outside_the_mkdocs_site_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", PAGES[page]):
        assert (ROOT / path).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", PAGES[path], re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], path


def test_every_record_field_and_recipe_is_documented():
    field_names = {field.name for record in (Entry, Sentence, Work, Trope) for field in fields(record)}
    assert {name for name in field_names if f"`{name}`" not in PAGES["docs/dataset.md"]} == set()
    assert {name for name in RECIPES if f"`{name}`" not in PAGES["docs/training.md"]} == set()


@pytest.mark.slow
def test_readme_record_is_a_row_of_the_sample(tmp_path):
    build([SAMPLE], tmp_path, Settings(workers=1))
    lines = [line for path in tmp_path.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    (record,) = find_code_blocks(PAGES["README.md"], "json")
    assert json.loads(record) in map(json.loads, lines)


def test_citation_has_the_package_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
