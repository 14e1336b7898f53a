"""The result tables, the result files and the script that produces those files agree."""

import copy
import os
import re
import runpy
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

from tvtropes_baselines.recipes import PRETRAINING_SETTINGS, ModelSettings, make_settings, override_settings
from tvtropes_books.cli import main

ROOT = Path(__file__).parents[1]
GENERATOR = runpy.run_path(str(ROOT / "docs/tools/render_tables.py"))
render_tables = GENERATOR["render_tables"]
RESULTS = GENERATOR["load_results"]()
RESULTS_PAGE = (ROOT / "docs/results.md").read_text(encoding="utf-8")
EVALUATIONS = {name: result for name, result in sorted(RESULTS.items()) if "roc_auc" in result}
# A stub for tvtropes-books and python. It logs each call, and creates the files that mark a step as finished.
COMMAND_STUB = r"""#!/usr/bin/env bash
(IFS=$'\t'; echo "$*") >> "$CALLS"
[[ $(wc -l < "$CALLS") != "$FAILING_CALL" ]] || exit 1
(IFS=$'\t'; echo "$*")
while (($#)); do
    if [[ $1 == --out ]]; then
        mkdir -p "$2" && touch "$2/metrics.json" "$2/report.json"
    fi
    shift
done
"""


@pytest.mark.parametrize("page", GENERATOR["PAGES"], ids=lambda page: page.name)
def test_tables_are_current(page):
    text = page.read_text(encoding="utf-8")
    assert GENERATOR["TABLE_PATTERN"].search(text)
    assert text == render_tables(text, RESULTS), "Run: python docs/tools/render_tables.py"


def test_each_score_is_rendered_under_its_own_heading():
    results = copy.deepcopy(RESULTS)
    results["pages-han"] |= {"roc_auc": 0.9, "pr_auc": 0.1, "intervals": {"roc_auc": [0.85, 0.95]}}
    lines = render_tables("<!-- table: architectures -->\n<!-- end table -->", results).splitlines()
    assert "| Model | ROC AUC | 95% interval | PR AUC | Word F1 | File |" in lines
    assert "| HAN | 0.900 | 0.850 to 0.950 | 0.100 |  | `pages-han` |" in lines


def test_swapped_cells_are_corrected():
    table = render_tables("<!-- table: architectures -->\n<!-- end table -->", RESULTS)
    swapped_table = re.sub(r"(\| HAN \|)(.+?)(\|.+?\|)(.+?)\|", r"\1\4\3\2|", table)
    assert swapped_table != table
    assert render_tables(swapped_table, RESULTS) == table


def test_results_page_has_only_generated_tables():
    assert not re.search(r"^\|", GENERATOR["TABLE_PATTERN"].sub("", RESULTS_PAGE), re.MULTILINE)


def test_every_result_file_is_in_a_table():
    assert set(re.findall(r"`([^`]+)` \|$", RESULTS_PAGE, re.MULTILINE)) == RESULTS.keys()


def test_evaluations_cover_complete_test_splits():
    assert {(result["split"], result["sampled"]) for result in EVALUATIONS.values()} == {("test", False)}


def run_reproduce_script(directory, script_name="reproduce.sh", failing_call_number=0):
    """Run a copy of `script_name` in `directory` with stubbed commands. Return its exit status and calls."""
    inputs = ["pages", "the movies", "reviews"]
    for name in ("bin", "baselines/results", *inputs):
        (directory / name).mkdir(parents=True, exist_ok=True)
    for name in ("tvtropes-books", "python"):
        (directory / "bin" / name).write_text(COMMAND_STUB)
        (directory / "bin" / name).chmod(0o755)
    script = shutil.copy(ROOT / "baselines" / script_name, directory / "baselines")
    environment = os.environ | {
        "PATH": f"{directory / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "CALLS": str(directory / "calls"),
        "FAILING_CALL": str(failing_call_number),
    }
    exit_status = subprocess.run([script, *inputs], cwd=directory, env=environment).returncode
    return exit_status, [line.split("\t") for line in (directory / "calls").read_text().splitlines()]


def parse_options(call):
    # --background requires an existing file.
    name, *arguments = (__file__ if argument.endswith("train.csv") else argument for argument in call)
    return main.get_command(None, name).make_context(name, arguments).params


@pytest.fixture(scope="module")
def reproduction(tmp_path_factory):
    """The results directory and the calls of one successful run of reproduce.sh and reproduce-books.sh."""
    directory = tmp_path_factory.mktemp("project")
    assert run_reproduce_script(directory)[0] == 0
    exit_status, calls = run_reproduce_script(directory, "reproduce-books.sh")
    assert exit_status == 0
    return directory / "baselines/results", calls


def test_scripts_write_every_result_file(reproduction):
    expected = {name for name in RESULTS if not name.startswith("clickbait/")}
    assert {path.stem for path in reproduction[0].iterdir()} == expected


def test_script_resumes_at_the_failed_step(tmp_path):
    uninterrupted_calls = run_reproduce_script(tmp_path / "uninterrupted")[1]
    assert run_reproduce_script(tmp_path, failing_call_number=6)[0] == 1
    exit_status, calls = run_reproduce_script(tmp_path)
    assert exit_status == 0
    assert calls[5] == calls[6]
    assert len(calls) == len(uninterrupted_calls) + 1


def assert_training_settings(run_name, stored_settings, calls):
    """Assert that `calls` train `run_name`, and the runs that it derives from, with `stored_settings`."""
    call = next(
        call for call in calls if "--out" in call and Path(call[call.index("--out") + 1]).name == run_name
    )
    options = parse_options(call)
    if call[0] == "blend":
        for member, member_settings in zip(options["members"], stored_settings["members"], strict=True):
            assert_training_settings(member.name, member_settings, calls)
        return
    expected = ModelSettings.from_stored(stored_settings)
    overrides = {name: value for name, value in options.items() if hasattr(expected, name) and value != ()}
    if call[0] == "pretrain":
        actual = override_settings(PRETRAINING_SETTINGS, "pretrain", overrides)
    else:
        actual = make_settings(options["name"], stored_settings["data"]["corpus"], **overrides)
    path_fields = dict.fromkeys(["start_from", "teacher", "background"], "")
    ignored_fields = path_fields | {"micro_batch_size": None, "log_to": ()}
    assert asdict(actual) | ignored_fields == asdict(expected) | ignored_fields, run_name
    assert all(bool(getattr(actual, name)) == bool(getattr(expected, name)) for name in path_fields)
    assert len(options["exclude"]) == len(stored_settings["excluded"])
    if actual.start_from:
        assert_training_settings(actual.start_from, stored_settings["earlier_run"], calls)


@pytest.mark.parametrize("name", [name for name, result in EVALUATIONS.items() if "settings" in result])
def test_script_uses_the_settings_stored_with_each_score(name, reproduction):
    results_directory, calls = reproduction
    options = parse_options((results_directory / f"{name}.json").read_text().rstrip("\n").split("\t"))
    metrics = RESULTS[name]
    has_tropes = options["data"].name != "reviews"
    assert metrics["trope_names"] == (has_tropes and options["tropes"] and metrics["settings"]["trope"])
    assert ("known" in metrics) == bool(options["known"])
    assert_training_settings(options["models"][0].name, metrics["settings"], calls)
