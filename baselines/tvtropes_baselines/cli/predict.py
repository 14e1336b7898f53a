"""The `predict` command."""

import sys
from pathlib import Path
from typing import Any

import click

from tvtropes_baselines.cli import options as shared
from tvtropes_baselines.cli.options import require_baselines_extra, threshold_options
from tvtropes_books import UserError
from tvtropes_books.io.paths import check_output_path

# As in tvtropes_books.marks, whose patterns are too slow to compile for every --help.
MARKUPS = ("html", "goodreads", "goodreads-page", "bbcode", "tvtropes", "reddit", "discord", "anilist")
_ROW_FORMATS = ("jsonl", "csv", "tsv", "parquet")


@click.command(short_help="Find the spoilers in your own text, or hide them.")
@click.argument("run", type=shared.PATH)
@click.argument("file", default="-", type=click.Path(allow_dash=True))
@click.option(
    "--format",
    "output_format",
    type=click.Choice([*_ROW_FORMATS, *MARKUPS], case_sensitive=False),
    help="Write rows with scores, or only the text with its spoilers hidden in this markup.  "
    "[default: the suffix of --out; else csv or tsv for such input; else jsonl]",
)
@click.option(
    "--hide",
    "markup",
    type=click.Choice(MARKUPS, case_sensitive=False),
    metavar="MARKUP",
    help="Add to each row the field hidden_text, in one of --format's markups.",
)
@click.option("--keep-markdown", is_flag=True, help="Keep the writer's Markdown wherever that is safe.")
@click.option("--out", type=shared.PATH, help="The file to write.  [default: standard output]")
@click.option(
    "--input",
    "input_format",
    type=click.Choice(["text", "paragraphs", "jsonl", "json", "csv", "tsv"], case_sensitive=False),
    help="The input format.  [default: detected from the suffix and the first lines]",
)
@click.option("--field", metavar="NAME", help="The field or column that holds the text.  [default: text]")
@threshold_options
@click.option("--work", metavar="TITLE", help="The work that all texts are about.  [default: the field work]")
@click.option("--explain", is_flag=True, help="Add the known passage that each score is attributed to.")
@shared.column_options
@click.option("--words", is_flag=True, help="Add the probability of each word. Needs a tagger.")
@click.option("--exact", is_flag=True, help="Compute in float32 with torch, not in int8 or 16 bits.")
def command(
    run: Path,
    file: str,
    output_format: str | None,
    markup: str | None,
    keep_markdown: bool,
    out: Path | None,
    input_format: str | None,
    field: str | None,
    tune_on: Path | None,
    words: bool,
    work: str | None,
    explain: bool,
    **options: Any,
) -> None:
    """Find the spoilers in FILE, or in standard input, with a saved RUN.

    Each line, paragraph or row is a document. What its writer marked as a spoiler stays hidden.
    The --*-column options name the columns of --tune-on. With --known, --work-column names FILE's.
    """
    if field and input_format in ("text", "paragraphs"):
        raise click.UsageError(
            f"--field names a field of a row, so it conflicts with --input {input_format}."
        )
    if not (known := bool(options["known"])) and (work or explain):
        raise click.UsageError(f"{'--work' if work else '--explain'} requires --known with a dataset.")
    if out:
        check_output_path(out, ["/dev/stdin" if file == "-" else file, run, tune_on, options["known"]])
    work_column = options["work_column"]
    if known:
        options["work_column"] = None
    field = field or (None if tune_on else options["text_column"])
    with require_baselines_extra():
        from tvtropes_baselines.prediction import Predictor
        from tvtropes_baselines.prediction.readers import InputReader
        from tvtropes_baselines.prediction.rows import InputRecord, attach_work_title
        from tvtropes_baselines.prediction.writers import OutputWriter, open_output
        from tvtropes_books.sentences import skip_torch_import

        def create_writer(reader: InputReader | None) -> OutputWriter:
            formats = _choose_output(output_format, markup, out, reader.format if reader else None)
            return OutputWriter(*formats, keep_markdown, words, known, explain)

        skip_torch_import()
        # Report a bad file or option before the model is loaded, but wait for standard input only after.
        reader = None if file == "-" else InputReader(file, input_format, field)
        create_writer(reader)
        tuning = shared.open_corpora([tune_on] if tune_on else [], options)
        predictor = Predictor.load(run, tune_on=tuning[0] if tuning else None, **options)
    if work and predictor.retriever:
        predictor.retriever.check_unambiguous(work)
    if words and predictor.calibration.words is None:
        raise UserError(f"{run}: scores whole sentences only. --words needs a tagger trained on spans.")
    if options["recall"] or options["precision"]:
        click.echo(f"Using --threshold {predictor.threshold:.6g}", err=True)
    if file == "-" and sys.stdin.isatty():
        click.echo("Type a document and press Enter. Ctrl-D ends.", err=True)
    reader = reader or InputReader(file, input_format, field)
    writer = create_writer(reader)

    def predict_batch(records: list[InputRecord]) -> Any:
        texts = (attach_work_title(record, work, work_column) if known else record.text for record in records)
        return zip(records, predictor.stream(texts, words, explain), strict=True)

    batches = reader.read_batches(reads_genres=predictor.settings.genres != "none")
    schema_file = Path(file) if file.lower().endswith(".parquet") and Path(file).is_file() else None
    with open_output(out) as stream:
        writer.write(map(predict_batch, batches), stream, schema_file)


def _choose_output(
    output_format: str | None, markup: str | None, out: Path | None, input_format: str | None
) -> tuple[str, str | None]:
    """Return the format to write and the markup of its hidden text, from the options and the input."""
    suffix = out.suffix.lower().removeprefix(".") if out else ""
    if suffix in ("gz", "bz2", "xz", "zst", "zip", "xlsx", "json"):
        raise click.UsageError(f"--out cannot write .{suffix}. Use .{', .'.join(_ROW_FORMATS)} or .txt.")
    if suffix in ("html", "htm"):  # a browser would run the tags in a row's text
        output_format = output_format or "html"
    if output_format in MARKUPS:
        if markup not in (None, output_format):
            raise click.UsageError("--format and --hide name different markups.")
        text_format = "paragraphs" if input_format == "paragraphs" else "text"
        return suffix if suffix in _ROW_FORMATS else text_format, output_format
    if output_format == "parquet" and not out:
        raise click.UsageError("Parquet needs a file: give --out.")
    default_format = input_format if input_format in ("csv", "tsv") else "jsonl"
    return output_format or (suffix if suffix in _ROW_FORMATS else default_format), markup
