"""The table reader gives the same rows for every format, from a file and from standard input."""

import csv
import gzip
import io
import json
import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvtropes_books import UserError
from tvtropes_books.io import tables, text
from tvtropes_books.io.columns import find_column
from tvtropes_books.io.tables import Table

ROWS = [{"id": "007", "text": 'A café, "slow".\nHe dies.'}, {"id": "1" * 25, "text": "NA"}]
FRAME = pd.DataFrame(ROWS)
CSV = FRAME.to_csv(index=False, lineterminator="\n")


def read_rows(path, **options):
    return [row for _, row in Table(path, **options).read_rows()]


def write_workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        for title, rows in sheets.items():
            pd.DataFrame(rows).to_excel(writer, sheet_name=title, index=False, header=False)
    return buffer.getvalue()


CELLS = [["id", "text"], *FRAME.to_numpy().tolist()]
FILES = {
    "plain.csv": CSV,
    "semicolons.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "spaced.csv": "id, text\n" + CSV.split("\n", 1)[1].replace("7,", "7, ").replace("1,", "1, "),
    "padded-title.csv": "Review,\n,\n" + CSV + ",\n\n",
    "metadata.csv": "# Exported: today\n# Source: a form\n" + CSV,
    "trailing-delimiters.csv": FRAME.assign(**{"": ""}).to_csv(index=False),
    "windows.csv": CSV.encode("cp1252"),
    "unicode.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "compressed.csv.gz": gzip.compress(CSV.encode()),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "array.jsonl": FRAME.to_json(orient="records", indent=2),
    "pandas.json": FRAME.to_json(),
    "pandas-split.json": FRAME.to_json(orient="split"),
    "pandas-index.json": FRAME.to_json(orient="index"),
    "columns.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "plain.parquet": FRAME.to_parquet(),
    "codec.parquet.gz": FRAME.to_parquet(compression="gzip"),
    "compressed.parquet.gz": gzip.compress(FRAME.to_parquet()),
    "sheets.xlsx": write_workbook(Notes=[["Read me"]], Empty=[], Data=[["My reviews", ""], ["", ""], *CELLS]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_rows_on_each_pass(make_input, name):
    table = Table(make_input(FILES[name], name))
    assert table.format != "text"
    assert table.columns == ["id", "text"]
    assert [row for _, row in table.read_rows()] == [row for _, row in table.read_rows()] == ROWS


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.text('a1 ,;|"\r\né'), min_size=2, max_size=2), max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from(["text", "opinion"]),
)
def test_csv_writer_output_round_trips(tmp_path_factory, cells, delimiter, text_column):
    rows = [{"id": f"r{index}", "kind": kind, text_column: body} for index, (kind, body) in enumerate(cells)]
    with (path := tmp_path_factory.mktemp("csv") / "a.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["id", "kind", text_column], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    assert read_rows(path) == rows


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,kind,text,tag\n1,review,Fine.,clean\n2,comment,Sad.,spoiler\n", ["id", "kind", "text", "tag"]),
        ("id,kind,opinion\n1,review,Fine.\n2,comment,spoiler\n", ["id", "kind", "opinion"]),
        ("id\topinion\n1\tGood, review, short\n", ["id", "opinion"]),
        (",text\n0,review\n", ["text"]),
        ("text\nGood, review\n", ["text"]),
        ("Details,,Values,\nid,text,label,day\n1,a,0,3\n", ["id", "text", "label", "day"]),
        ('"How was\nit?",text\n1,a\n', ["How was\nit?", "text"]),
        ("q" * 20_000 + ",text\n1,a\n", ["q" * 20_000, "text"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_row_below_a_valid_header_is_not_the_header(make_input, content, expected):
    table = Table(make_input(content, "a.csv"))
    assert table.format != "text" and table.columns == expected


@pytest.mark.parametrize(
    "content",
    [
        "Review\nFine, but long.\n",
        "Book, movie, and 1,000 toys.\n",
        "[spoiler]x[/spoiler]",
        "{sighs}",
        "Review: ||she dies||",
        "Fine.\nmy review||body||\n",
        "Comment,no more.",
        "text",
        "",
    ],
)
def test_prose_is_not_a_table(make_input, content):
    assert Table(make_input(content, "a.txt")).format == "text"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", ",text,,\nr1,a,x,\n", [{"": "r1", "text": "a", "Unnamed: 2": "x"}]),
        ("a.csv", "id,text\n1," + "a" * 200_000, [{"id": "1", "text": "a" * 200_000}]),
        ("a.tsv", 'id\ttext\n1\t"Good" book\n', [{"id": "1", "text": '"Good" book'}]),
        ("a.tsv", 'id\ttext\n1\t"One.\n\tTwo."\n', [{"id": "1", "text": "One.\n\tTwo."}]),
        ("a.jsonl", f'{{"id": {10**25 + 1}, "text": "a"}}', [{"id": 10**25 + 1, "text": "a"}]),
        ("a.json", '{"text": "a", "replies": [{"text": "b"}]}', [{"text": "a", "replies": [{"text": "b"}]}]),
        ("a.json", '["a", null]', [{"text": "a"}, {"text": None}]),
        ("a.xlsx", write_workbook(A=[["id", "text"], [12, None]]), [{"id": 12, "text": ""}]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_values_are_preserved(make_input, name, content, expected):
    assert read_rows(make_input(content, name)) == expected


@pytest.mark.parametrize("template", ["{}", "[{}]"])
def test_nan_is_accepted(make_input, template):
    [row] = read_rows(make_input(template.format('{"text": "a", "rating": NaN}'), "a.json"))
    assert math.isnan(row["rating"])


def test_json_field_in_the_last_row_is_a_column(make_input):
    path = make_input('{"text": "a"}\n' * 2000 + '{"text": "a", "spans": []}', "a.jsonl")
    assert Table(path).columns == ["text", "spans"]


def test_large_json_array_is_streamed(make_input, monkeypatch):
    monkeypatch.setattr(tables, "MAX_JSON_CHARACTERS", 10)
    monkeypatch.setattr(text, "BLOCK_BYTES", 16)
    assert read_rows(make_input(json.dumps(ROWS), "a.json")) == ROWS


def test_json_object_may_be_longer_than_a_line(make_input, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 50)
    assert read_rows(make_input(FILES["wrapped.json"], "a.json")) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text,id\n1,a,2\n", "two columns have the same name, 'id'"),
        ("a.csv", "id,text\n1,a, b\n", "line 2: 3 cells, where the header has 2"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "line 2: a quotation mark is not closed"),
        ("a.tsv", 'id\ttext\n1\t"Best\n2\tHe dies.\n3\tIt is 9"\n', "line 2: a quotation mark joins"),
        ("a.jsonl", '{"text": "a"}\n["a"]', "line 2: .* one JSON object"),
        ("a.jsonl", '```json\n{"text": "a"}\n```', "not valid JSON"),
        ("a.json", '[{"text": "a"}, 3]', "row 2: each row must be"),
        ("a.json", '[{"text": "a"}]\n[]', "not valid JSON"),
        ("a.json", '{"a":' * 150, "not valid JSON"),
        ("a.json", json.dumps(ROWS * 50)[:-1], "not valid JSON"),
        ("a.json", '[{"text": "' + "a" * 2000, "a row is longer than 200"),
        ("a.json", json.dumps({"data": ROWS * 50}), "a JSON object is over 1,000"),
        ("a.parquet", FILES["plain.parquet"][:-9], "cannot be read as Parquet"),
        ("a.parquet", pd.DataFrame({"text": ["a" * 2000]}).to_parquet(), "a row is longer than 200"),
        ("a.xlsx", FILES["sheets.xlsx"][:-99], "cannot be read as Excel"),
        ("a.xlsx", write_workbook(Old=CELLS, New=CELLS), "the sheet Old or New"),
    ],
    ids=lambda value: repr(value)[:20] if isinstance(value, str) else "binary",
)
def test_malformed_or_ambiguous_table_is_rejected(make_input, monkeypatch, name, content, message):
    monkeypatch.setattr(tables, "MAX_JSON_CHARACTERS", 1000)
    monkeypatch.setattr(tables, "MAX_LINE_CHARACTERS", 200)
    path = make_input(content, name)
    with pytest.raises(UserError, match=message) as error:
        read_rows(path)
    assert str(error.value).startswith(str(path))


@pytest.mark.parametrize(
    ("role", "name", "expected"),
    [
        ("text", None, "My Review"),
        ("text", "title", "Title"),
        ("work", None, "Book Id"),
        ("work", "", ""),
        ("id", None, "review_id"),
        ("spans", None, ""),
    ],
)
def test_column_is_found_by_role_or_name(role, name, expected):
    columns = ["Book Id", "Title", "My Review", "uuid", "review_id"]
    assert find_column(columns, role, name, location="a.csv") == expected


def test_ambiguous_role_lists_the_columns():
    expected = (
        "a.csv: the text could be in body or review. Its columns are: id, body, review. Name one with --field"
    )
    with pytest.raises(UserError, match=expected):
        find_column(["id", "body", "review"], "text", location="a.csv", option="--field")
