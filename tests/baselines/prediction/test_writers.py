import csv
import io
import json

import pytest

from tvtropes_baselines.prediction import Result, Text
from tvtropes_baselines.prediction.results import Prediction
from tvtropes_baselines.prediction.rows import InputRecord
from tvtropes_baselines.prediction.writers import OutputWriter, open_output


def write_row(fields, *options, text="Tea."):
    """Return the output for one row, whose `text` is predicted to be no spoiler."""
    file, result = io.BytesIO(), Result(text, [Prediction(text, 0.25, False, [], [])], [0])
    OutputWriter(*options).write([[(InputRecord(Text(text), fields), result)]], file)
    return file.getvalue().decode()


def test_input_fields_survive_even_if_their_names_are_output_keys():
    fields = {"id": 10**25, "has_spoiler": True, "sentences": 3, "input_sentences": 4, "emoji": "\ud83d"}
    row = json.loads(write_row(fields, "jsonl"))
    assert row.pop("sentences")[0]["probability"] == 0.25
    assert row == {
        "id": 10**25,
        "input_has_spoiler": True,
        "input_input_sentences": 3,
        "input_sentences": 4,
        "emoji": "\ud83d",
        "has_spoiler": False,
    }


def test_a_table_keeps_an_input_column_that_has_an_output_name():
    [row] = csv.DictReader(io.StringIO(write_row({"id": 10**25, "hidden_text": "mine"}, "csv", "reddit")))
    assert (row["id"], row["input_hidden_text"], row["hidden_text"]) == (str(10**25), "mine", "Tea.")


@pytest.mark.parametrize("character", "=+-@\t\r\n＝＋－＠")
def test_a_formula_is_escaped_in_the_header_and_in_a_cell(character):
    header, row = csv.reader(io.StringIO(write_row({f"{character}A1": f"{character}B1"}, "csv"), newline=""))
    assert (header[0], row[0]) == (f"'{character}A1", f"'{character}B1")


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [("csv", '-1.5,"a;=B1","b,""c""","d\te",,'), ("tsv", '-1.5\t"a;=B1"\t"b,""c"""\t"d\te"\t\t')],
)
def test_cells_with_any_delimiter_are_quoted_and_numbers_are_unchanged(output_format, expected):
    fields = dict(zip("abcde", ["-1.5", "a;=B1", 'b,"c"', "d\te", None], strict=True))
    assert write_row(fields, output_format).split("\r\n")[1].startswith(expected)


@pytest.mark.parametrize(
    ("cell", "expected"), [("-2,75", "-2,75"), ("-1.000,5", "-1.000,5"), ("-2,A1", "'-2,A1")]
)
def test_a_number_with_a_decimal_comma_is_not_a_formula(cell, expected):
    [row] = csv.DictReader(io.StringIO(write_row({"change": cell}, "csv")))
    assert row["change"] == expected


def test_only_a_line_of_plain_text_is_treated_as_part_of_a_discord_message():
    assert write_row({"id": 1}, "text", "discord", True, text="a_b ```") == "a_b ```\n"
    assert write_row({}, "text", "discord", True, text="```") == "\\`\\`\\`\n"


def test_an_output_file_keeps_its_permissions_and_survives_a_failure(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), open_output(path) as file:
        file.write(b"partial")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    with open_output(path) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
