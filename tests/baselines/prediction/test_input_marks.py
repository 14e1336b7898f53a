"""Marked spoilers stay hidden across lines, and when the output is used as input again."""

import json
import subprocess
import sys

import pytest

from tvtropes_books.marks import MARKUPS

ONLY_MARKS = ("--threshold", "1", "--format", "reddit")


@pytest.fixture
def predict_marks(predict, linear_run):
    def get_output(source, *options):
        result = predict(source, "--threshold", "1", *options, run=linear_run)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return get_output


@pytest.mark.parametrize(("input_format", "separator"), [("text", "\n"), ("paragraphs", "\n\n")])
def test_a_mark_hides_every_document_until_it_closes(predict_marks, input_format, separator):
    marks = [markup.wrap_spoiler("X").split("X") for markup in MARKUPS.values()]
    lines = [line for left, right in marks for line in ["a", f"b {left}c", "d", "e ||f||", f"g{right} h"]]
    output = predict_marks(separator.join(lines), "--format", "reddit", "--input", input_format)
    assert output.strip().split(separator) == ["a", "b >!c!<", ">!d!<", ">!e f!<", ">!g!< h"] * len(marks)


def test_a_block_spoiler_ends_with_its_paragraph(predict_marks):
    output = predict_marks(">! a\nb\n\nc", "--format", "discord", "--input", "paragraphs")
    assert output == " ||a||\n||b||\n\nc\n\n"


def test_an_unclosed_mark_hides_until_the_input_ends_and_is_reported(predict, linear_run):
    result = predict("a\nb <spoiler>c\n" + "d\n" * 300, *ONLY_MARKS, run=linear_run)
    assert result.stdout == "a\nb >!c!<\n" + ">!d!<\n" * 300
    assert "line 2: a spoiler mark is not closed" in result.stderr


def test_a_separator_that_hides_later_lines_is_reported(predict, linear_run):
    result = predict("a || b\n" + ("c" * 2500 + "\n") * 2 + "d", *ONLY_MARKS, run=linear_run)
    assert result.stdout.endswith("c!<\nd\n") and "line 1: a spoiler mark is not closed" in result.stderr


def test_an_unmatched_closing_mark_is_reported_with_its_line(predict, linear_run):
    source = "a\n\nb [c\nd](/spoiler) e\n>!f\ng!<"
    result = predict(source, *ONLY_MARKS, run=linear_run)
    assert result.stderr.count("has no opening mark") == 1
    assert "line 4: a closing spoiler mark" in result.stderr and "--input paragraphs" in result.stderr
    result = predict(source, *ONLY_MARKS, "--input", "paragraphs", run=linear_run)
    assert "b >!c!<\n>!d!< e" in result.stdout and "has no opening mark" not in result.stderr


def test_rows_share_no_marks(predict_marks):
    assert predict_marks('{"text": "<spoiler>a"}\n{"text": "b"}', "--format", "reddit") == ">!a!<\nb\n"


@pytest.mark.slow
def test_a_pipe_gets_each_result_immediately_while_a_mark_is_open(linear_run):
    command = [sys.executable, "-m", "tvtropes_books", "predict", linear_run, *ONLY_MARKS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        outputs = []
        for line in ["a <spoiler>b", "c", "d</spoiler> e ||f", "g|| h", "i"]:
            print(line, file=process.stdin, flush=True)
            outputs.append(process.stdout.readline().strip())
    assert outputs == ["a >!b!<", ">!c!<", ">!d!< e >!f!<", ">!g!< h", "i"]


@pytest.mark.parametrize("formats", ["jsonl jsonl csv", "csv jsonl parquet", "parquet tsv csv"])
def test_marked_spans_survive_a_round_trip_through_any_formats(predict, linear_run, tmp_path, formats):
    content, name = (
        b"Fine. <spoiler>Ann dies.\n=Bob too\nSo does Cy.</spoiler> Read it.\nGood.",
        "in.txt",
    )
    for suffix in formats.split():
        output_path = tmp_path / f"out.{suffix}"
        predict(content, "--threshold", "1", "--out", output_path, name=name, run=linear_run)
        content, name = output_path.read_bytes(), f"in.{suffix}"
    output = predict(content, "--threshold", "1", "--format", "discord", name=name, run=linear_run).stdout
    assert output.replace("'", "") == "Fine. ||Ann dies.||\n||=Bob too||\n||So does Cy.|| Read it.\nGood.\n"


@pytest.mark.parametrize("output_format", ["jsonl", "csv"])
def test_a_stale_hidden_text_is_dropped(predict_marks, output_format):
    row = json.dumps({"text": "Ann dies.", "hidden_text": "mine"})
    assert "mine" in predict_marks(row, "--format", output_format)
    output = predict_marks('{"text": "Ann dies."}', "--hide", "reddit", "--format", output_format)
    assert "hidden_text" not in predict_marks(output, "--input", output_format)
    assert "hidden_text" in predict_marks(output, "--input", output_format, "--field", "hidden_text")


def test_a_marked_image_counts_although_it_is_in_no_sentence(predict_marks):
    table = predict_marks("Fine. <spoiler><img src=x></spoiler>", "--format", "csv")
    assert ",True," in table and "[[15,26]]" in table
