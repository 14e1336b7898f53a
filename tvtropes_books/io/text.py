"""Text input from a file or a pipe, compressed or not, with errors that name the source."""

import codecs
import io
import re
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import orjson

from tvtropes_books.errors import UserError
from tvtropes_books.io.compression import READ_ERRORS, decompress_by_signature

MAX_LINE_CHARACTERS = 16_000_000
BLOCK_BYTES = 400_000  # with the overhead per sentence, just under one batch of the predictor
_ENCODING_ERROR = (
    "{}: not text in one of UTF-8, UTF-16 or Windows-1252 ({}). If it is text, save it as UTF-8."
)
# An accented letter, a punctuation mark, an emoji or two letters of another script, in UTF-8.
_UTF_8_SEQUENCE = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|\xf0\x9f|(?:[\xc4-\xef][\x80-\xbf]{1,2}){2}")


class LineTooLongError(UserError):
    """A line has more than `MAX_LINE_CHARACTERS`."""


def decode_text(data: bytes) -> str:
    """Decode a wiki page: UTF-8 in which any invalid byte is Windows-1252, or UTF-16 after a byte order mark.

    Pages from before 2024 are in either encoding or both, whatever they declare. A byte that is undefined
    in Windows-1252 becomes U+FFFD.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("utf-8-sig", "surrogateescape")
    for byte in set(data.translate(None, bytes(range(0x80)))):
        text = text.replace(chr(0xDC00 + byte), bytes([byte]).decode("cp1252", "replace"))
    return text


class InputSource:
    """A file, a named pipe or standard input ("-"), decompressed, that can be read more than once.

    Every `read_*` method starts at the beginning, and raises `UserError` for unreadable input.

    Attributes:
        path: The path as given, for error messages.
        is_file: Whether the source is a regular file, which each pass reopens.
        is_replayable: Whether the bytes read from a pipe are saved for the next pass. Set it to False
            before the last pass, so that an endless pipe takes no disk space.
    """

    def __init__(self, path: str | Path, is_replayable: bool = True) -> None:
        self.path, self.is_replayable = path, is_replayable
        self.is_file = str(path) != "-" and Path(path).is_file()
        self._pipe_blocks = self._read_stream()
        self._replay_buffer = tempfile.SpooledTemporaryFile(MAX_LINE_CHARACTERS)  # noqa: SIM115
        weakref.finalize(self, self._replay_buffer.close)

    def read_blocks(self) -> Iterator[bytes]:
        """Yield the decompressed bytes. From a pipe, a block is whatever has arrived."""
        blocks, offset = self._read_stream() if self.is_file else self._pipe_blocks, 0
        try:
            while True:
                self._replay_buffer.seek(offset)
                if not (block := self._replay_buffer.read(BLOCK_BYTES)):
                    if not (block := next(blocks, b"")):
                        return
                    if self.is_replayable and not self.is_file:
                        self._replay_buffer.write(block)
                offset = self._replay_buffer.tell()
                yield block
        except READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"{self.path}: cannot be read ({cause})") from error

    def _read_stream(self) -> Iterator[bytes]:
        raw: Any = sys.stdin.buffer if str(self.path) == "-" else Path(self.path).open("rb")  # noqa: SIM115
        buffered = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        with buffered, decompress_by_signature(buffered) as stream:
            yield from iter(partial(stream.read if self.is_file else stream.read1, BLOCK_BYTES), b"")

    def read_text_blocks(self) -> Iterator[str]:
        """Yield the decoded text, in the encoding detected in the first block that is not ASCII."""
        blocks, encoding, decoder = self.read_blocks(), "", codecs.getincrementaldecoder("ascii")()
        try:
            for block in blocks:
                if not encoding and not block.isascii():
                    # Detection needs one complete character, which takes up to four bytes.
                    while block[-1] >= 0x80 and block[:-3].isascii() and (next_block := next(blocks, b"")):
                        block += next_block
                    decoder = codecs.getincrementaldecoder(encoding := _detect_encoding(block))()
                if encoding and not encoding.startswith("utf") and _UTF_8_SEQUENCE.search(block):
                    raise UserError(_ENCODING_ERROR.format(self.path, "only part of it is UTF-8"))
                yield decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            cause = f"the byte {error.object[error.start]:#x} is invalid in {encoding}"
            raise UserError(_ENCODING_ERROR.format(self.path, cause)) from error

    def read_line_batches(self, keep_line_ends: bool = False) -> Iterator[list[tuple[int, str]]]:
        """Yield the complete lines of each block with their line numbers, without waiting for more input."""
        newline_decoder = io.IncrementalNewlineDecoder(None, translate=not keep_line_ends)
        line_number, partial_line = 1, ""
        for block in chain(self.read_text_blocks(), [None]):
            text = newline_decoder.decode(block or "", final=block is None)
            # The last item is the unterminated remainder, which may be empty.
            lines = re.findall(r"[^\r\n]*+(?:\r\n?|\n|\Z)", text) if keep_line_ends else text.split("\n")
            if keep_line_ends and text[-1:] not in "\r\n":
                lines.pop()
            lines[0] = partial_line + lines[0]
            if len(lines[0]) > MAX_LINE_CHARACTERS:
                cause = f"longer than {MAX_LINE_CHARACTERS:,} characters"
                raise LineTooLongError(f"{self.path}, line {line_number}: {cause}")
            if "\0" in text:
                line_number += next(index for index, line in enumerate(lines) if "\0" in line)
                raise UserError(_ENCODING_ERROR.format(f"{self.path}, line {line_number}", "it has a NUL"))
            partial_line = "" if block is None and lines[-1] else lines.pop()
            yield list(enumerate(lines, line_number))
            line_number += len(lines)

    def read_lines(self, keep_line_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Yield each line with its line number."""
        return chain.from_iterable(self.read_line_batches(keep_line_ends))

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed bytes as a seekable file, as the Parquet and Excel readers require."""
        if self.is_file:
            with Path(self.path).open("rb") as file:
                if decompress_by_signature(file) is file:
                    yield file
                    return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self.read_blocks())
            copy.seek(0)
            yield copy


def _detect_encoding(block: bytes) -> str:
    import chardet  # ASCII input does not need it

    # A short Windows-1252 text can be mistaken for Mac Roman, so that also requires its line end, a bare CR.
    is_classic_mac = b"\r" in block and b"\n" not in block
    candidates = ["utf-8", "utf-8-sig", "utf-16", "cp1252", *["mac-roman"] * is_classic_mac]
    sample = block + b" " if block[:-3].isascii() else block  # or a final "é" passes for truncated UTF-8
    result = chardet.detect(sample, max_bytes=len(sample), include_encodings=candidates, compat_names=False)
    return result["encoding"] or "utf-8"


def read_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Yield each line of a text file, or of standard input for "-", with its line number.

    Raises:
        UserError: The file is unreadable, is not text, or has a line over `MAX_LINE_CHARACTERS`.
    """
    return InputSource(path, is_replayable=False).read_lines()


def open_text(path: str | Path, max_characters: int = MAX_LINE_CHARACTERS) -> io.StringIO:
    """Return the content of a small text file as a stream, with LF line ends.

    Raises:
        UserError: The file is unreadable, is not text, or is longer than `max_characters`.
    """
    text = ""
    for block in InputSource(path, is_replayable=False).read_text_blocks():
        if len(text := text + block) > max_characters:
            raise UserError(f"{path}: the text is too long (the limit is {max_characters:,} characters)")
    if "\0" in text:
        raise UserError(_ENCODING_ERROR.format(path, "it has a NUL"))
    return io.StringIO(text, newline=None)


def parse_json_line(
    path: str | Path, line_number: int, line: str, loads: Callable[[str], Any] = orjson.loads
) -> dict[str, Any]:
    """Return the object that `loads` parses from `line`, or raise a `UserError` that names the line."""
    try:
        if isinstance(row := loads(line), dict):
            return row
        cause = "it holds a list or a value"
    except (ValueError, RecursionError) as error:
        cause = f"not valid JSON ({getattr(error, 'msg', error)})"
    raise UserError(f"{path}, line {line_number}: {cause}. Each line must hold one JSON object.")


def read_json_lines(path: str | Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the object on each non-blank line, with its line number.

    This is the fast reader for files of a known schema. A user's rows go through `tables.Table`, which
    also keeps integers over 64 bits and accepts NaN.
    """
    return (
        (number, parse_json_line(path, number, line)) for number, line in read_lines(path) if line.strip()
    )
