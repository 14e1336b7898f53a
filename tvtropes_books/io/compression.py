"""Binary files, decompressed according to their suffix."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import sys
import zlib
from pathlib import Path, PurePath
from typing import IO, Any, BinaryIO, cast

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}
_SIGNATURES = {
    ".gz": rb"\x1f\x8b",
    ".bz2": rb"BZh\d(?:1AY&SY|\x17rE)",
    ".xz": rb"\xfd7zXZ",
    ".zst": rb"\(\xb5/\xfd",
}
_TAR_SUFFIXES = {".tgz": ".tar.gz", ".tbz2": ".tar.bz2", ".txz": ".tar.xz"}


def open_bytes(path: Path) -> BinaryIO:
    """Open `path` for reading, decompressing it if its suffix is .gz, .bz2, .xz or .zst."""
    return cast(BinaryIO, _OPENERS.get(_split_compression_suffix(path)[1], open)(path, "rb"))


def open_decompressed(stream: IO[bytes], name: PurePath) -> IO[bytes]:
    """Wrap `stream` in the decompressor that the suffix of `name` calls for, if any."""
    opener = _OPENERS.get(_split_compression_suffix(name)[1])
    return cast(IO[bytes], opener(stream, "rb")) if opener else stream


def decompress_by_signature(stream: io.BufferedReader) -> io.BufferedIOBase:
    """Wrap `stream` in the decompressor that its first bytes call for, or return it unchanged."""
    for suffix, signature in _SIGNATURES.items():
        if re.match(signature, stream.peek()):
            return cast(io.BufferedIOBase, _OPENERS[suffix](stream, "rb"))
    return stream


def strip_compression_suffix(path: PurePath) -> Path:
    """Return the lower-case file name without its compression suffix: `a.jsonl` for `data/A.jsonl.gz`."""
    return Path(_split_compression_suffix(path)[0])


def _split_compression_suffix(path: PurePath) -> tuple[str, str]:
    name, suffix = path.name.lower(), path.suffix.lower()
    if expanded := _TAR_SUFFIXES.get(suffix):
        return _split_compression_suffix(PurePath(name.removesuffix(suffix) + expanded))
    return (name.removesuffix(suffix), suffix) if suffix in _OPENERS else (name, "")


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file as stored, without decompressing it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
