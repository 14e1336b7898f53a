"""Text as Notepad, PowerShell and Excel save it, from files and pipes."""

import bz2
import gzip
import lzma
import os
import random
import sys

import pytest

from tvtropes_books import UserError
from tvtropes_books.io import text
from tvtropes_books.io.text import InputSource, decode_text, read_lines

TEXT = "“Zoë’s café” costs £5.\r\nNo more.\r\n"
LINES = [(1, "“Zoë’s café” costs £5."), (2, "No more.")]
ENCODED = {
    **{name: TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "cp1252")},
    **{name: f"\ufeff{TEXT}".encode(name) for name in ("utf-16-le", "utf-16-be")},
}
MIXED = TEXT.encode().replace("é".encode(), b"\xe9")


@pytest.mark.parametrize("block_size", [1, 5, 1000])
@pytest.mark.parametrize("data", ENCODED.values(), ids=ENCODED)
def test_every_encoding_gives_the_same_lines(make_input, monkeypatch, data, block_size):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_size)
    source = InputSource(make_input(data, "a.txt"))
    assert list(source.read_lines()) == LINES
    assert list(source.read_lines(keep_line_ends=True)) == [(n, f"{line}\r\n") for n, line in LINES]


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression_is_detected_from_the_content(make_input, module):
    assert list(read_lines(make_input(module.compress(TEXT.encode()), "a.txt"))) == LINES


def test_mac_roman_is_read_with_its_own_line_ends(make_input):
    assert list(read_lines(make_input(TEXT.replace("\n", "").encode("mac-roman"), "a.txt"))) == LINES


@pytest.mark.parametrize("line", ["Brontë", "a — b", "“Good”", "Émile"])
def test_short_windows_1252_text_is_not_taken_for_mac_roman(make_input, line):
    assert list(read_lines(make_input(line.encode("cp1252"), "a.txt"))) == [(1, line)]


@pytest.mark.parametrize("data", ENCODED.values(), ids=ENCODED)
def test_pipe_yields_lines_before_it_is_closed(monkeypatch, data):
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(write_descriptor, "wb", buffering=0) as pipe, os.fdopen(read_descriptor) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        pipe.write(data)
        lines = read_lines("-")
        assert [next(lines), next(lines)] == LINES


def test_encoding_is_detected_after_a_long_ascii_prefix(make_input):
    path = make_input(b"Plain.\n" * 100_000 + b"Caf\xe9", "a.txt")
    assert list(read_lines(path))[-1] == (100_001, "Café")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (random.Random(0).randbytes(400).replace(b"\0", b""), "not text"),
        (TEXT.encode("utf-16")[:-1], "not text"),
        (TEXT.encode("utf-32"), "not text"),
        (MIXED, "not text"),
        (b"Caf\xe9\n" + b"Plain.\n" * 100_000 + "Café".encode(), "only part of it is UTF-8"),
        (b"Plain.\n" * 100_000 + b"\0", "line 100001: not text"),
        (gzip.compress(TEXT.encode())[:-9], "cannot be read"),
        (b"Short.\n" + b"a" * 1_000_001, "line 2: longer than 1,000,000 characters"),
    ],
    ids=["binary", "truncated UTF-16", "UTF-32", "mixed", "late UTF-8", "NUL", "truncated gzip", "long line"],
)
def test_invalid_input_is_rejected(make_input, monkeypatch, data, message):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 1_000_000)
    path = make_input(data, "a.txt")
    with pytest.raises(UserError, match=message) as error:
        list(read_lines(path))
    assert str(error.value).startswith(str(path))


@pytest.mark.parametrize("data", [*ENCODED.values(), MIXED], ids=[*ENCODED, "mixed"])
def test_page_may_mix_utf_8_and_windows_1252(data):
    assert decode_text(data) == TEXT


def test_undefined_byte_in_a_page_is_replaced():
    assert decode_text(b"caf\xe9 \x81") == "café \ufffd"
