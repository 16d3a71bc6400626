"""Plain text: one unlabelled document a line, kept exactly as it is."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lattice.corpus.documents import Block, Document
from lattice.corpus.layouts import CorpusFile, Layout, Part
from lattice.corpus.lookalikes import refuse_lookalike
from lattice.corpus.notes import Notes
from lattice.io.text import split_lines
from lattice.texts import Texts

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PlainText(Layout):
    format = "text"

    def parts(self, file: CorpusFile, size: int) -> Iterator[Part]:
        if len(file.rows) == 1 and file.rows[0].count("\r") > 1:
            message = r"%s is read as one document: only \n and \r\n end a line, not a bare \r."
            log.warning(message, file.name)
        return file.cut(size)

    def documents(self, part: Part, notes: Notes) -> Sequence[Document]:
        return list(map(Document, split_lines(part.data, notes.file, part.line)))

    def block(self, part: Part, notes: Notes) -> Block:
        lines = split_lines(part.data, notes.file, part.line)
        empty = [number for number, line in enumerate(lines, part.line) if not line.strip()]
        notes.add_many("empty_records", len(empty), lambda i: (empty[i], ""))
        return Block(Texts.of([line for line in lines if line.strip()] if empty else lines), None)


def detect(file: CorpusFile, forced: bool) -> Layout:
    if not (forced or file.eager):
        refuse_lookalike(file)
    return PlainText(labelled=False)
