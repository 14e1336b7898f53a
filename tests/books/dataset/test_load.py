import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tvtropes_books import Entry, Sentence, Span, UserError, load

PAGE = "https://tvtropes.org/pmwiki/pmwiki.php/Literature/Example"
# A line as format 1 stores it. Every later release must read it.
FORMAT_1 = (
    f'{{"id":"00ff","page":"{PAGE}","work":"Literature/Example","title":"Example","trope":"The Mole",'
    '"trope_id":"TheMole","trope_is_spoiler":false,"character":"","captured":"","spoiler_warning":true,'
    '"has_spoiler":true,"sentences":[{"text":"It is Ann.","is_spoiler":true,"spans":[[6,9]],"kind":"quote"}]}'
)
EXPECTED = Entry(
    id="00ff",
    page=PAGE,
    work="Literature/Example",
    title="Example",
    trope="The Mole",
    trope_id="TheMole",
    spoiler_warning=True,
    sentences=(Sentence("It is Ann.", (Span(6, 9),), "quote"),),
)


def load_text(tmp_path, text):
    (tmp_path / "a.jsonl").write_bytes(text.encode())
    return list(load(tmp_path / "a.jsonl"))


@pytest.mark.parametrize(
    "text", [FORMAT_1, f"\ufeff{FORMAT_1}\r\n", f"\n \n{FORMAT_1}\n\n", FORMAT_1[:-1] + ',"new":1}']
)
def test_format_1_loads_with_bom_blank_lines_or_unknown_fields(tmp_path, text):
    assert load_text(tmp_path, text) == [EXPECTED]


def test_whitespace_that_leaks_labels_is_normalized_in_published_files(tmp_path):
    sentences = [
        [True, "It is  Ann , the cook .", [[6, 11]]],
        [False, " ", []],
        [True, "She hangs.", []],
        [0, "Tea.", []],
    ]
    [entry] = load_text(
        tmp_path, json.dumps({"page": PAGE, "trope": "The Mole", "has_spoiler": True, "sentences": sentences})
    )

    assert entry.work == "Literature/Example"
    assert [(s.text, s.spoilers) for s in entry.sentences] == [
        ("It is Ann, the cook.", ["Ann"]),
        ("She hangs.", ["She hangs."]),
        ("Tea.", []),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (FORMAT_1[:50], "not valid JSON"),
        ("[1]", "one JSON object"),
        (FORMAT_1.replace('"trope":', '"x":'), "'trope' is missing"),
        (FORMAT_1.replace("[[6,9]]", "[[6,99]]"), "outside its sentence"),
        (FORMAT_1.replace("[[6,9]]", "[[5,9]]"), "with a space"),
        (FORMAT_1.replace("[[6,9]]", "[[6,9],[0,2]]"), "out of order"),
        (FORMAT_1.replace("[[6,9]]", '[["6",9]]'), "two non-negative integers"),
        (FORMAT_1.replace("[[6,9]]", "[]"), "disagrees with its spans"),
        (FORMAT_1.replace('"It is Ann."', "null"), "text must be a str"),
    ],
)
def test_invalid_line_is_reported_with_its_number(tmp_path, line, cause):
    with pytest.raises(UserError, match=f"a.jsonl, line 2: .*{cause}"):
        load_text(tmp_path, f"{FORMAT_1}\n{line}\n")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("none.jsonl", "cannot be read"), ("none.parquet", "cannot be read"), (".", "is a directory")],
)
def test_invalid_path_is_reported(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        list(load(tmp_path / name))


def test_newer_format_is_rejected(sample_dataset, tmp_path):
    table = pq.read_table(sample_dataset / "test.parquet").replace_schema_metadata(
        {"tvtropes_books.format_version": "2"}
    )
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(UserError, match="newer release"):
        list(load(tmp_path / "a.parquet"))


@pytest.mark.parametrize(
    ("code", "excluded_modules"),
    [
        (
            "[list(tvtropes_books.load(f'{sys.argv[1]}/test.{end}')) for end in ('jsonl', 'parquet')]",
            {"spacy", "torch"},
        ),
        (
            "from tvtropes_books.cli import main; main(['--help'], standalone_mode=False)",
            {"spacy", "torch", "numpy", "lxml", "requests"},
        ),
        (
            "from tvtropes_books.sentences import *; skip_torch_import(); split_sentences('Go. Or.')",
            {"torch"},
        ),
    ],
    ids=["load", "--help", "sentences"],
)
@pytest.mark.slow
def test_heavy_libraries_are_not_imported(sample_dataset, code, excluded_modules):
    program = f"import sys, tvtropes_books; {code}; print(*sys.modules, file=sys.stderr)"
    modules = subprocess.run(
        [sys.executable, "-c", program, sample_dataset], capture_output=True, text=True, check=True
    ).stderr
    assert not excluded_modules & set(modules.split())
