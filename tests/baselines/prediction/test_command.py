import gzip
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.baselines import tiny
from tvtropes_baselines.baseline import train_baseline
from tvtropes_books.io import text

SAFE, SPOILER = "bob walks home today slowly.", "ann sings dies with the garden."
CLEAN = f"{SAFE} {SPOILER}\n\ncafé {SAFE}\n"


def parse_output(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_each_input_line_gets_an_output_line(predict):
    first, empty, last = parse_output(predict(CLEAN))
    safe, spoiler = first["sentences"]
    assert safe.pop("probability") < 0.5 < spoiler.pop("probability")
    assert safe == {"text": SAFE, "is_spoiler": False, "spans": [], "start": 0}
    assert spoiler == {"text": SPOILER, "is_spoiler": True, "spans": [[10, 14]], "start": len(SAFE) + 1}
    assert first["has_spoiler"] and empty == {"has_spoiler": False, "sentences": []}
    assert last["sentences"][0]["text"] == f"café {SAFE}"
    assert parse_output(predict("")) == []


@pytest.mark.parametrize(
    ("name", "data"),
    [
        (None, CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("mac.txt", CLEAN.replace("\n", "\r").encode()),
        ("unterminated.txt", CLEAN.rstrip().encode()),
        ("compressed.txt.GZ", gzip.compress(CLEAN.encode(), mtime=0)),
    ],
    ids=["windows", "mac", "unterminated", "compressed"],
)
def test_line_ends_compression_and_block_size_do_not_change_the_output(predict, monkeypatch, name, data):
    expected = predict(CLEAN, "--format", "reddit").stdout
    assert ">!dies!<" in expected and expected.count("\n") == 3
    monkeypatch.setattr(text, "BLOCK_BYTES", 1)
    assert predict(data, "--format", "reddit", name=name).stdout == expected


def test_json_keeps_its_other_fields_and_its_sentence_boundaries(predict):
    lines = [
        {"id": 7, "Text": f"{SAFE} {SPOILER}", "trope": None, "genres": ["any"]},
        {"sentences": [f"{SAFE} {SAFE}", "", {"text": SPOILER}, [0, SAFE, []]]},
    ]
    first, second = parse_output(predict("\n" + "\n\n".join(map(json.dumps, lines))))
    assert first.items() >= lines[0].items() and len(first["sentences"]) == 2
    assert [s["text"] for s in second["sentences"]] == [f"{SAFE} {SAFE}", "", SPOILER, SAFE]
    assert [s["is_spoiler"] for s in second["sentences"]] == [False, False, True, False]
    assert parse_output(predict(json.dumps({"body": SPOILER}), "--field", "body"))[0]["has_spoiler"]


def test_the_dataset_gets_the_probabilities_that_training_wrote(predict, tagger_run):
    def get_probabilities(lines):
        return [sentence["probability"] for line in lines for sentence in line["sentences"]]

    stored = map(json.loads, (tagger_run / "predictions.jsonl").read_text().splitlines())
    printed = parse_output(predict((tagger_run.parent / "data" / "test.jsonl").read_text()))
    assert get_probabilities(printed) == pytest.approx(get_probabilities(stored), abs=0.03)


def test_predictions_made_with_the_marks_in_are_not_scored(predict, cli, tmp_path):
    predict(f"text\n{SAFE}\n||{SPOILER}||\n", "--out", out := tmp_path / "out.jsonl", name="in.csv")
    assert "leak the labels" in cli("evaluate", out, "--data", tmp_path / "in.csv").stderr


def test_braces_in_plain_text_are_text(predict):
    assert parse_output(predict("{sighs} [sic]"))[0]["sentences"][0]["text"] == "{sighs} [sic]"
    assert parse_output(predict('{"a": 1}', "--input", "text"))[0]["sentences"][0]["text"] == '{"a": 1}'


def test_words_come_with_their_probabilities(predict):
    [sentence] = parse_output(predict(SPOILER, "--words"))[0]["sentences"]
    assert len(sentence["words"]) == 6 and max(sentence["words"], key=lambda word: word[2])[:2] == [10, 14]


@pytest.mark.parametrize(
    ("name", "content", "message", "output_count"),
    [
        ("in.jsonl", '{"text": "a"}\n{"text": \n', "in.jsonl, line 2: not valid JSON", 1),
        ("in.txt", '{"text": "a"}\n{"words": "b"}', "line 2: has no usual text column", 1),
        ("in.jsonl", '{"text": {"a": 5}, "id": 1}', "text is a dict", 0),
        ("in.jsonl", '{"sentences": [5]}', "sentences has an item that is neither", 0),
        ("in.jsonl", '{"text": "a", "trope": [5]}', "trope is a list", 0),
        ("in.jsonl", '{"text": "a"}\n["a"]', "one JSON object", 1),
        ("in.txt", '[{"text": "a"}, 5]', "in.txt, row 2: each row must be", 1),
        (
            "in.json",
            '[{"text": "a"}, {"text": "\\ud83d"}]',
            "in.json, row 2: text has the unpaired surrogate",
            1,
        ),
        ("in.txt", "Ann dies.".encode("utf-16-le"), "in.txt, line 1: not text", 0),
        ("in.CSV", "id,words\n1,a\n", "Its columns are: id, words", 0),
        ("in.csv", "id,text,id\n1,a,2\n", "two columns have the same name", 0),
        ("in.xlsx", "PK", "Save it as CSV", 0),
        ("in.txt", "a\n" + "b" * 200, "line 2: longer than 100 characters", 1),
    ],
)
def test_invalid_row_is_reported_after_the_output_of_earlier_rows(
    predict, monkeypatch, name, content, message, output_count
):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 100)
    result = predict(content, name=name)
    assert result.exit_code == 1 and message in result.stderr
    assert len(result.stdout.splitlines()) == output_count


def test_a_model_that_reads_genres_gets_them(predict, tmp_path):
    run = tmp_path / "run"
    train_baseline("linear", tiny.write_goodreads(tmp_path / "data", by_genre=True), run, genres="append")
    lines = [{"text": SAFE, "genres": {group: 3}} for group in ("mystery, thriller, crime", "poetry")]
    assert [r["has_spoiler"] for r in parse_output(predict("\n".join(map(json.dumps, lines)), run=run))] == [
        True,
        False,
    ]
    assert "line 1: the genre group 'epic'" in predict('{"text": "a", "genres": {"epic": 1}}', run=run).stderr
    assert "needs a tagger" in predict(SAFE, "--words", run=run).stderr


def test_pipe_gets_output_line_by_line_and_may_be_closed(tagger_run):
    command = [sys.executable, "-m", "tvtropes_books", "predict", tagger_run, "--format", "discord"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ThreadPoolExecutor(1) as executor, subprocess.Popen(command, bufsize=0, **pipes) as process:
        try:
            process.stdin.write(f"{SPOILER}\nbob walks ".encode())
            assert b"||dies||" in executor.submit(process.stdout.readline).result(60)
            process.stdin.write(b"home today slowly.\n")
            assert executor.submit(process.stdout.readline).result(60) == f"{SAFE}\n".encode()
            process.stdout.close()
            process.stdin.write(b"Nobody reads this.\n")
            assert executor.submit(process.stderr.read).result(60) == b""
        finally:
            process.kill()


@pytest.mark.slow
def test_out_never_replaces_the_file_on_standard_input(linear_run, tmp_path):
    (path := tmp_path / "reviews.txt").write_text(CLEAN, encoding="utf-8")
    command = [sys.executable, "-c", "from tvtropes_books.cli import main; main()", "predict", linear_run]
    with path.open() as file:
        process = subprocess.run([*command, "--out", path], stdin=file, capture_output=True, text=True)
    assert "belongs to the input" in process.stderr and path.read_text(encoding="utf-8") == CLEAN


@pytest.mark.parametrize("role", ["--tune-on", "--known", "run"])
def test_out_never_replaces_another_input(role, predict, linear_run, entries, tmp_path):
    directory = shutil.copytree(linear_run if role == "run" else entries, tmp_path / "input")
    path = directory / ("predictions.jsonl" if role == "run" else "test.jsonl")
    options = {"--tune-on": ["--recall", 0.8, role, path], "--known": [role, directory], "run": []}[role]
    content = path.read_bytes()
    result = predict(SAFE, "--out", path, *options, run=directory if role == "run" else linear_run)
    assert "belongs to the input" in result.stderr and path.read_bytes() == content


def test_count_of_sentences_is_not_the_text(predict):
    [row] = parse_output(predict(f"id,sentences,review\n1,1,{SPOILER}\n", "--format", "jsonl"))
    assert row["sentences"][0]["text"] == SPOILER


def test_an_out_named_html_gets_html(predict, tmp_path):
    predict("<script>", "--threshold", "1", "--out", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text() == "<p>&lt;script&gt;</p>\n"


def test_missing_column_error_suggests_the_field_option(predict):
    assert "Name one with --field." in predict("id,words\n1,a\n", name="in.csv").stderr
