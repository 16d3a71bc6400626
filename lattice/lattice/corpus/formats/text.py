"""Plain text: one unlabelled document per line, kept exactly as it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from lattice.corpus.diagnostics import Diagnostics
from lattice.corpus.documents import Block, Document
from lattice.corpus.formats.reader import CorpusFile, Reader, Segment
from lattice.io.text import split_lines
from lattice.texts import Texts


@dataclass(frozen=True, kw_only=True)
class PlainText(Reader):
    format = "text"

    @classmethod
    def open(cls, file: CorpusFile) -> "PlainText":
        return cls(labelled=False)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        return list(map(Document, split_lines(segment.data, diagnostics.file, segment.line)))

    def block(self, segment: Segment, diagnostics: Diagnostics) -> Block:
        lines = split_lines(segment.data, diagnostics.file, segment.line)
        empty = [number for number, line in enumerate(lines, segment.line) if not line.strip()]
        diagnostics.add_many("empty_records", len(empty), lambda i: (empty[i], ""))
        return Block(Texts.of([line for line in lines if line.strip()] if empty else lines), None)
