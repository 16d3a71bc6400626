"""A corpus in slices that can be read in any order, in any thread or on any machine."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lattice.corpus.diagnostics import Diagnostics, Finding, Reading
from lattice.corpus.discovery.files import corpus_files, name_of
from lattice.corpus.documents import Block
from lattice.corpus.formats.reader import CorpusFile, Reader, Segment
from lattice.corpus.options import ReadOptions
from lattice.errors import LatticeError
from lattice.io.files import StrPath

SLICE_BYTES = 4 << 20

_SENT_WHOLE = 1 << 16  # bytes; for less, opening the file again costs more than it saves


@dataclass(frozen=True)
class _Range:
    """Bytes of a plain file, which need not travel with their slice."""

    path: Path
    offset: int
    length: int
    stamp: tuple[int, int]

    def read(self) -> bytes:
        if _stamp(self.path) != self.stamp:
            hint = "Run the command again once nothing is writing to it."
            raise LatticeError("changed while it was being read", hint, self.path)
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length)


@dataclass(frozen=True)
class _Piece:
    """One file's share of a slice."""

    file: str
    reader: Reader
    content: bytes | _Range
    line: int
    opens_file: bool
    encoding: str | None  # None while the file has been all ASCII
    compression: str | None

    def segment(self) -> Segment:
        content = self.content
        return Segment(content if isinstance(content, bytes) else content.read(), self.line)


@dataclass(frozen=True)
class Slice:
    """A few megabytes of whole records: part of a large file, or many small files."""

    source: str
    pieces: tuple[_Piece, ...]
    scheme: str | None
    left_out: Mapping[str, Finding]  # files passed over since the slice before
    size: int  # bytes, unpacked

    def read(self) -> tuple[Block, Reading]:
        """The slice's documents, without the empty ones, and the account of reading them."""
        diagnostics = Diagnostics(
            self.source, self.scheme, building=True, found=dict(self.left_out)
        )
        blocks = []
        for piece in self.pieces:
            diagnostics.file = piece.file
            blocks.append(piece.reader.block(piece.segment(), diagnostics))
        block = blocks[0] if len(blocks) == 1 else Block.of([d for b in blocks for d in b])
        labelled = any(piece.reader.labelled for piece in self.pieces)
        return block, Reading(
            self.source,
            labelled=labelled,
            files=sum(piece.opens_file for piece in self.pieces),
            documents=len(block),
            characters=len(block.texts.codes),
            entities=len(block.spans.start) if block.spans else 0,
            formats=frozenset(str(piece.reader) for piece in self.pieces),
            encodings=frozenset(p.encoding for p in self.pieces if p.encoding),
            compressions=frozenset(p.compression for p in self.pieces if p.compression),
            letters=frozenset(diagnostics.letters),
            found=diagnostics.found,
            file_documents=tuple(
                (p.file, len(b)) for p, b in zip(self.pieces, blocks, strict=True)
            ),
        )

    @property
    def key(self) -> str:
        """A hash of all that `read` depends on."""
        bare = replace(self, pieces=tuple(replace(piece, content=b"") for piece in self.pieces))
        digest = hashlib.sha256(repr(bare).encode())
        for piece in self.pieces:
            digest.update(hashlib.sha256(piece.segment().data).digest())
        return digest.hexdigest()


def slices(path: StrPath, options: ReadOptions, size: int = SLICE_BYTES) -> Iterator[Slice]:
    """Cut a file, folder or archive into slices of about `size` bytes. There is at least one."""
    source = name_of(path)
    left_out = Diagnostics(source)
    pieces: list[_Piece] = []
    filled, is_first = 0, True
    for file, reader in corpus_files(path, options, left_out):
        for number, segment in enumerate(reader.segments(file, size)):
            pieces.append(_piece(file, reader, segment, opens_file=number == 0))
            filled += len(segment.data)
            if filled >= size:
                yield Slice(source, tuple(pieces), options.scheme, left_out.found, filled)
                pieces, filled, is_first, left_out.found = [], 0, False, {}
    if pieces or left_out.found or is_first:
        yield Slice(source, tuple(pieces), options.scheme, left_out.found, filled)


def _piece(file: CorpusFile, reader: Reader, segment: Segment, *, opens_file: bool) -> _Piece:
    text, path = file.text, file.member.path
    content: bytes | _Range = segment.data
    as_on_disk = text is not None and text.verbatim and len(segment.data) > _SENT_WHOLE
    if text and path and as_on_disk and segment.offset is not None:
        content = _Range(
            path.resolve(), len(text.mark) + segment.offset, len(segment.data), _stamp(path)
        )
    encoding = text.encoding if text and text.settled else None
    compression = file.member.compression
    return _Piece(file.name, reader, content, segment.line, opens_file, encoding, compression)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
