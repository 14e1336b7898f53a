"""`predict` keeps the other columns of a table."""

import csv
import datetime
import io
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tvtropes_baselines.cli.predict import MARKUPS
from tvtropes_baselines.prediction import readers
from tvtropes_books import marks

SAFE, SPOILER = "bob walks home today slowly.", "ann sings dies with the garden."
HIDDEN = "ann sings ||dies|| with the garden."
CSV = f'id,has_spoiler,Review\n007,no,"{SPOILER}"\n-2,yes,\n'


def parse_csv_output(result, **dialect):
    assert result.exit_code == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout), **dialect))


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("in.csv", CSV, []),
        ("in.CSV", ("My reviews\r\n\r\n" + CSV.replace(",", ";")).encode("utf-8-sig"), []),
        ("in.txt", CSV.replace(",", "\t").encode("utf-16"), ["--format", "csv"]),
        (None, CSV, ["--input", "csv"]),
        (None, CSV, []),
    ],
    ids=["clean", "spreadsheet", "unicode-text", "explicit", "piped"],
)
def test_a_csv_keeps_its_columns_and_an_empty_text_gets_an_empty_result(predict, name, content, options):
    first, empty = parse_csv_output(predict(content, "--hide", "discord", *options, name=name))
    assert float(first.pop("predicted_probability")) > 0.5
    assert first == {
        "id": "007",
        "has_spoiler": "no",
        "Review": SPOILER,
        "predicted_spoiler": "True",
        "predicted_spans": "[[10,14]]",
        "hidden_text": HIDDEN,
    }
    assert list(empty.values()) == ["-2", "yes", "", "False", "0.0", "[]", ""]


def test_parquet_keeps_its_types_over_several_batches(predict, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "_BATCH_ROWS", 1)
    days, prices = [None, datetime.date(2020, 1, 2)], [Decimal("1.50"), None]
    source_table = pa.table(
        {"id": pa.array([1, 2], pa.int8()), "day": days, "price": prices, "text": [None, SPOILER]}
    )
    pq.write_table(source_table, source := tmp_path / "source.parquet")
    predict(source.read_bytes(), "--format", "discord", "--out", tmp_path / "out.parquet", name="in.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.select(source_table.column_names) == source_table
    assert written["hidden_text"].to_pylist() == ["", HIDDEN]
    assert written["predicted_spans"].to_pylist() == [[], [[10, 14]]]
    assert (
        json.loads(predict(source.read_bytes(), name="in.parquet").stdout.splitlines()[0])["price"] == "1.50"
    )


def test_late_field_gets_a_column_and_formulas_are_escaped(predict, monkeypatch):
    monkeypatch.setattr(readers, "_BATCH_ROWS", 1)
    lines = '{"text": "=1+1"}\n{"text": null, "user": "@ann", "tags": ["a"]}'
    first, second = parse_csv_output(predict(lines, "--format", "tsv"), delimiter="\t")
    assert (first["text"], first["user"], second["user"], second["tags"]) == ("'=1+1", "", "'@ann", '["a"]')


@pytest.mark.parametrize("name", [None, "in.json", "in.jsonl"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("rows", [[{"text": SPOILER}, {"text": None}], [SPOILER, None], []])
def test_a_json_array_reads_as_its_lines_would(predict, linear_run, name, indent, rows):
    result = predict(json.dumps(rows, indent=indent), name=name, run=linear_run)
    assert result.exit_code == 0
    assert [json.loads(line)["has_spoiler"] for line in result.stdout.splitlines()] == [True, False][
        : len(rows)
    ]


def test_wrapped_lines_get_a_hint_and_read_as_paragraphs(predict, monkeypatch):
    wrapped = "Bob walks home today slowly. ann sings\ndies with the garden.\n\n \nbob walks.\n"
    assert "--input paragraphs" in predict(wrapped).stderr
    assert not predict("bob walks home today and sings\nann walks home today and sings\n").stderr
    monkeypatch.setattr("tvtropes_books.io.text.BLOCK_BYTES", 7)
    first, second = map(json.loads, predict(wrapped, "--input", "paragraphs").stdout.splitlines())
    assert (
        first["sentences"][1]["text"] == "ann sings\ndies with the garden." and len(second["sentences"]) == 1
    )
    output = predict(wrapped, "--input", "paragraphs", "--format", "discord", "--threshold", 1).stdout
    assert output == wrapped.replace(" \n", "") + "\n"


def test_out_replaces_neither_the_input_nor_a_file_on_failure(predict, tmp_path):
    (out := tmp_path / "out.jsonl").write_text("earlier")
    assert predict('{"text": "a"}\n{', "--out", out).exit_code == 1 and out.read_text() == "earlier"
    assert "belongs to the input" in predict(CSV, "--out", tmp_path / "in.csv", name="in.csv").stderr
    assert "cannot be written" in predict(SAFE, "--out", tmp_path / "no" / "out.csv").stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.jsonl"]


def test_the_command_offers_every_markup():
    assert tuple(marks.MARKUPS) == MARKUPS
