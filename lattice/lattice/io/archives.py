"""A path as the files it holds, unpacked as they are read."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import stat
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any

from lattice.errors import LatticeError
from lattice.io.files import StrPath

STANDARD_INPUT = "-"
# An archive may unpack to FREE_EXPANSION bytes, and beyond that to MAX_EXPANSION times its size.
FREE_EXPANSION = 256 << 20
MAX_EXPANSION = 200
PEEK = 1 << 20  # what `Member.stream.peek()` sees of a new stream, unless it is `live`

_PROBE = 1 << 14  # bytes
_SIGNATURES = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zip>PK\x03\x04|PK\x05\x06)|(?P<tar>.{257}ustar(?:\0| {2}\0))"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<rar>Rar!\x1a\x07)|(?P<sevenzip>7z\xbc\xaf\x27\x1c)",
    re.DOTALL,
)
# A zip that holds these entries is one file: an Excel or OpenDocument workbook.
_WORKBOOKS = ({"xl/workbook.xml"}, {"mimetype", "content.xml"})
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
}
# What the standard library's unpackers raise on damaged or encrypted input.
_DAMAGE = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class Member:
    """One file's content. Its stream is valid until the next member is asked for."""

    name: str  # for messages: the path, then the place within an archive
    compression: str | None  # "gzip", "bzip2", "xz", "zip", "tar", "tar+gzip" and so on
    size: int | None  # unpacked bytes, where that is known beforehand
    stream: io.BufferedReader
    path: Path | None = None  # set if these very bytes can be read again from a file, by offset
    entry: str | None = None  # its name within a zip or tar archive
    live: bool = False  # a pipe or terminal: more may arrive later, so do not read ahead


def members(path: StrPath) -> Iterator[Member]:
    """The files in `path`: itself, unless it is a zip or tar archive. "-" is standard input."""

    @cache
    def measure() -> None:
        for member in _members(path, None):
            while member.stream.read(PEEK):
                pass

    return _members(path, measure)


def _members(path: StrPath, measure: Callable[[], None] | None) -> Iterator[Member]:
    with ExitStack() as stack:
        if os.fspath(path) == STANDARD_INPUT:
            name, file, size = "standard input", sys.stdin.buffer, None
        else:
            name, file = os.fspath(path), stack.enter_context(_open(Path(path)))
            status = os.fstat(file.fileno())
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
        source = _Reader(file.read if size is not None else getattr(file, "read1", file.read))
        stream: io.BufferedReader = io.BufferedReader(source, PEEK)
        kind = _signature(stream)
        measure = None if size is None else measure  # a pipe can be read only once
        if kind is None:
            yield Member(name, None, size, stream, Path(path) if size else None, live=size is None)
        elif kind == "zip":
            if size is None:
                file = stack.enter_context(spooled(stream))
            packed = file.seek(0, os.SEEK_END)
            yield from _Archive(name, lambda: packed, measure).zip_members(file)
        else:
            yield from _Archive(name, lambda: source.count, measure).stream_members(stream, kind)


@contextmanager
def spooled(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A stream as a temporary file, for formats that are read from their end."""
    with tempfile.TemporaryFile() as file:
        shutil.copyfileobj(stream, file)
        file.seek(0)
        yield file


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION, MAX_EXPANSION * packed):
        raise LatticeError(
            f"unpacks to more than {FREE_EXPANSION >> 20} MiB and {MAX_EXPANSION} times its size",
            "If that is as it should be, unpack it yourself and give the result.",
            name,
        )


def is_hidden(entry: str) -> bool:
    """Whether a relative path is one of those that systems add to folders and archives."""
    parts = PurePosixPath(entry).parts
    return any(p == "__MACOSX" or (p.startswith(".") and p != "..") for p in parts)


def _open(path: Path) -> IO[bytes]:
    if path.is_dir():
        raise LatticeError("a folder, where a file is needed", "Name a file in it.", path)
    try:
        return path.open("rb")
    except OSError as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else str(error.strerror)
        raise LatticeError(cause, "Check the path and its permissions.", path) from None


def _signature(stream: io.BufferedReader) -> str | None:
    found = _SIGNATURES.match(stream.peek())
    return found.lastgroup if found else None


class _Reader(io.RawIOBase):
    """A `read` function as a stream that counts its bytes, and does not close its source."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


@dataclass
class _Archive:
    name: str
    packed: Callable[[], int]  # the bytes taken from the file so far
    measure: Callable[[], None] | None  # unpacks it all apart, and refuses it if it is too large
    unpacked: int = 0

    def stream_members(self, stream: io.BufferedReader, kind: str) -> Iterator[Member]:
        if kind == "tar":
            yield from self._tar_members(stream, "tar")
        elif kind in _DECOMPRESSORS:
            stream = self._guarded(_DECOMPRESSORS[kind](stream))
            if _signature(stream) == "tar":
                yield from self._tar_members(stream, f"tar+{kind}")
            else:
                yield Member(self.name, kind, None, stream)
        else:
            raise LatticeError(
                f"a {kind.replace('sevenzip', '7z')} archive, which cannot be read directly",
                "Unpack it first; gzip, bzip2, xz, zip and tar need no unpacking.",
                self.name,
            )

    def zip_members(self, file: IO[bytes]) -> Iterator[Member]:
        with self._explained():
            archive = zipfile.ZipFile(file)
        entries = {_zip_name(info): info for info in archive.infolist()}
        if any(parts <= entries.keys() for parts in _WORKBOOKS):
            file.seek(0)
            yield Member(
                self.name, None, self.packed(), io.BufferedReader(_Reader(file.read), PEEK)
            )
            return
        for entry in sorted(entries):
            if entry.endswith("/") or is_hidden(entry):
                continue
            if entries[entry].flag_bits & 1:
                raise LatticeError("the archive has a password", "Unpack it first.", self.name)
            with self._explained():
                content = archive.open(entries[entry])
            yield self._member(entry, "zip", entries[entry].file_size, self._guarded(content))

    def _tar_members(self, stream: io.BufferedReader, compression: str) -> Iterator[Member]:
        with self._explained(), tarfile.open(fileobj=stream, mode="r|", encoding="utf-8") as tar:
            for info in tar:
                if info.isfile() and not is_hidden(info.name) and (file := tar.extractfile(info)):
                    # Only a sparse entry's bytes have not been counted already.
                    content = self._guarded(file, counted=info.issparse())
                    yield self._member(info.name, compression, info.size, content)
            # tarfile stops in silence at a header that is cut or damaged. A whole archive ends
            # in blocks of zeros; reading to the end also checks the compressor's own sum.
            ending = tar.fileobj.read(tarfile.BLOCKSIZE)
            if not ending or any(ending):
                raise EOFError("no end-of-archive marker")
            while stream.read(PEEK):
                pass

    def _member(self, entry: str, compression: str, size: int, stream: io.BufferedReader) -> Member:
        entry = entry.removeprefix("./").encode(errors="replace").decode()
        name = f"{self.name}/{entry}"
        if (inner := _signature(stream)) in _DECOMPRESSORS:
            stream = self._guarded(_DECOMPRESSORS[inner](stream))
            return Member(name, f"{compression}+{inner}", None, stream, entry=entry)
        return Member(name, compression, size, stream, entry=entry)

    def _guarded(self, content: IO[bytes], *, counted: bool = True) -> io.BufferedReader:
        def read(size: int) -> bytes:
            with self._explained():
                data = content.read(min(size, 16 * PEEK))
            self.unpacked += len(data) if counted else 0
            check_expansion(self.name, self.packed(), self.unpacked)
            # Parsing is far slower than unpacking, so what packs this well is measured first.
            if self.measure and len(data) > _PROBE and _packs_well(data[-_PROBE:]):
                self.measure()
            return data

        return io.BufferedReader(_Reader(read), PEEK)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise LatticeError(
                f"the archive is cut short or damaged ({error})",
                "Download or copy it again. To use part of a file on purpose, unpack it first.",
                self.name,
            ) from None


def _packs_well(data: bytes) -> bool:
    return len(zlib.compress(data, 1)) * MAX_EXPANSION < 4 * len(data)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """An entry's name. Chinese Windows writes GBK where the format says code page 437."""
    if not info.flag_bits & 0x800:
        for encoding in ("utf-8", "gb18030"):
            with suppress(UnicodeError):
                return info.filename.encode("cp437").decode(encoding)
    return info.filename
