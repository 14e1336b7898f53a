"""Streaming the members of zip and tar files. Nothing is extracted, and no member name is used as a path."""

import io
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath, PurePosixPath
from typing import IO, Any, NamedTuple

from tvtropes_books.io.compression import READ_ERRORS, open_decompressed

# zipfile and tarfile raise built-in exceptions for a password, an invalid name or an invalid number.
ARCHIVE_ERRORS = (*READ_ERRORS, zipfile.BadZipFile, tarfile.TarError, RuntimeError, ValueError, OverflowError)
BUFFER_SIZE = 1 << 18
_MAX_LABEL_LENGTH = 300


class Member(NamedTuple):
    """A file in an archive, or a standalone file."""

    label: str
    name: PurePath
    file_time: float
    opener: Callable[[], IO[bytes]] | None  # None for a link or a device, which has no content

    @contextmanager
    def open_stream(self, decompress: bool = True) -> Iterator[Any]:
        """Yield a buffered reader of the content. With `decompress`, apply the codec of the name's suffix."""
        assert self.opener is not None
        with self.opener() as stream:
            source = _UnbufferedReader(open_decompressed(stream, self.name) if decompress else stream)
            with io.BufferedReader(source, BUFFER_SIZE) as reader:
                yield reader


class _UnbufferedReader(io.RawIOBase):
    """Makes one underlying read per call, so that data before a decompression error is still returned."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return int(self._stream.readinto1(buffer))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._stream.seek(offset, whence))


def iter_zip_members(file: IO[bytes], label: str) -> Iterator[Member]:
    """Yield the files in the zip archive `file` in storage order, with labels that start with `label`."""
    if not zipfile.is_zipfile(file):
        raise zipfile.BadZipFile("it has no zip directory at its end, so its download may be unfinished")
    with zipfile.ZipFile(file) as archive:
        for info in sorted(archive.infolist(), key=lambda info: info.header_offset):
            if not info.filename.endswith("/"):
                file_time = time.mktime((*info.date_time, 0, 0, -1))
                yield _create_member(
                    label, info.filename, file_time, partial(_open_zip_member, archive, info)
                )


def _open_zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 1:
        raise zipfile.BadZipFile("it requires a password")
    # zipfile decompresses the other methods without an output limit, so a few bytes could exhaust memory.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("it is compressed with a method other than deflate, so extract it first")
    return archive.open(info)


def iter_tar_members(file: IO[bytes], label: str) -> Iterator[Member]:
    """Yield the files in the tar archive `file`. Each must be read before the iterator advances."""
    stream = _BoundedHeaderReader(_UnbufferedReader(open_decompressed(file, PurePath(label))), BUFFER_SIZE)
    with stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile caches every header
            if not info.isdir():
                has_content = info.isfile() and not info.issparse()
                opener: Any = partial(archive.extractfile, info) if has_content else None
                stream.is_in_header = False
                yield _create_member(label, info.name, info.mtime, opener)
                stream.is_in_header = True
        # tarfile treats a truncated or corrupt header as the end, but a valid archive ends with zeros.
        if not (trailer := stream.read(tarfile.BLOCKSIZE)) or trailer.strip(b"\0"):
            raise tarfile.ReadError("it is truncated or has a corrupt header")
        stream.read(BUFFER_SIZE)  # verifies the checksum at the end of a compressed file


class _BoundedHeaderReader(io.BufferedReader):
    """Limits the size of header reads, because tarfile allocates any size that a header declares."""

    is_in_header = True

    def read(self, size: int | None = -1) -> bytes:
        if self.is_in_header and (size is None or not 0 <= size <= BUFFER_SIZE):
            raise tarfile.ReadError("a header is oversized")
        return super().read(size)


def _create_member(label: str, name: str, file_time: float, opener: Callable[[], IO[bytes]] | None) -> Member:
    printable_name = "".join(char if char.isprintable() else "?" for char in name[-_MAX_LABEL_LENGTH:])
    return Member(f"{label}: {printable_name}", PurePosixPath(name.replace("\\", "/")), file_time, opener)
