"""The `export` command."""

from pathlib import Path
from typing import Any

import click

from tvtropes_baselines.cli.options import PATH, column_options, open_corpora, require_baselines_extra

_FORMAT = click.Choice(["bio", "spacy"], case_sensitive=False)


@click.command(short_help="Export a run for inference, or a corpus's spans for another library.")
@click.argument("source", metavar="[RUN_OR_CORPUS]", type=PATH, default="data")
@click.option(
    "--to", type=_FORMAT, help="For a corpus: BIO tags in Parquet, or spaCy DocBin.  [default: bio]"
)
@click.option("--out", type=PATH, help="The output directory.  [default: exports/RUN_NAME or exports/FORMAT]")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export in the output directory.")
@column_options
def command(source: Path, to: str | None, out: Path | None, overwrite: bool, **columns: Any) -> None:
    """Export a run as a model that `predict` runs without torch, with a model card and no training text.

    Or export the splits of any corpus with spans, for Hugging Face datasets or spaCy. A span that starts or
    ends inside a token is expanded to token boundaries, and counted as misaligned.
    """
    from tvtropes_baselines.runs import hub, is_run_directory

    if not (hub.is_hub_uri(source) or is_run_directory(source)):
        from tvtropes_baselines.export.corpus import export_corpus

        [corpus], to = open_corpora([source], columns), to or "bio"
        for path, counts in export_corpus(corpus, to, out or Path("exports", to), overwrite).items():
            click.echo(f"{path}: {counts}")
        return
    if to or any(name is not None for name in columns.values()):
        raise click.UsageError(f"{source} is a run, but --to and the column options are for a corpus.")
    with require_baselines_extra():
        from tvtropes_baselines.export.model import export_run

        export_run(source, out := out or Path("exports", source.resolve().name), overwrite)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    click.echo(f"{out}: {size / 1e6:.1f} MB. Run it with: tvtropes-books predict {out}")
