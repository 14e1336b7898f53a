"""The `analyze` command."""

from pathlib import Path
from typing import Any

import click

from tvtropes_baselines.cli import options as common

_SPLIT = click.Choice(["train", "validation", "test", "all"])
_SECTION_TITLES = {
    "erasure": "Comprehensiveness and sufficiency",
    "entities": "Named-entity table",
    "attention": "Attention table",
}
_ERASURE_LABELS = {
    "lower_without_span": "Lower without the span",
    "higher_with_span_alone": "Higher with the span alone",
    "mostly_kept_with_span_alone": "90% kept with the span alone",
}


@click.command(short_help="Report what a model's predictions depend on, and its worst errors.")
@click.argument("run", type=common.PATH)
@common.data_option
@common.reader_options
@click.option("--out", type=common.PATH, help="An .html file or a directory.  [default: RUN/analysis.html]")
@click.option("--split", type=_SPLIT, help="The split to analyze.  [default: as for evaluate]")
@click.option("--limit", type=common.COUNT, help="Analyze a sample of at most this many documents.")
@click.option("--mistakes", type=click.IntRange(min=0), default=10, help="Examples to quote per error type.")
@common.known_option
@click.option("--ner-model", metavar="HUB_ID_OR_PATH", help="The NER model.  [default: dslim/bert-base-NER]")
@click.option("--no-entities", is_flag=True, help="Omit the named-entity table, and download no NER model.")
@click.option("--exact", is_flag=True, help="Compute in float32 with torch, instead of int8 or 16 bits.")
@common.json_option
def command(
    run: Path, data: Path, out: Path | None, no_entities: bool, as_json: bool, **options: Any
) -> None:
    """Write a report on RUN, as a self-contained HTML page and a JSON file.

    The report measures how much the predictions depend on the gold spoiler spans, whether the most
    influential spans are named entities, and how much attention goes to genre tokens. It quotes the most
    confident errors and, with --known, probable untagged spoilers.
    """
    with common.require_baselines_extra():
        from tvtropes_baselines.analysis.entities import NER_MODEL
        from tvtropes_baselines.analysis.report import analyze, get_report_path

        options["ner_model"] = None if no_entities else options["ner_model"] or NER_MODEL
        [corpus] = common.open_corpora([data], options)
        report = analyze(run, corpus, out, **options)
    for key, title in _SECTION_TITLES.items():
        if "absent" in report[key]:
            click.echo(f"{title}: omitted. {report[key]['absent']}", err=True)
    if as_json:
        common.echo_json(report)
    elif "absent" not in (erasure := report["erasure"]):
        columns = {"spoiler": erasure["spoiler"], "random": erasure["control"], "paper": erasure["paper"]}
        names = [name for name in columns if columns[name]]
        click.echo(f"{erasure['sentences']:,} sentences".ljust(30) + "".join(f"{name:>9}" for name in names))
        for key, label in _ERASURE_LABELS.items():
            click.echo(f"{label:<30}" + "".join(f"{columns[name][key]:>9.1%}" for name in names))
    if "count" in report["untagged"]:
        click.echo(f"Probable untagged spoilers: {report['untagged']['count']:,}", err=as_json)
    click.echo(f"Wrote {get_report_path(run, out)}", err=as_json)
