"""brat: a document in NAME.txt, and its annotations in NAME.ann beside it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document, Entity
from lattice.corpus.formats.offsets import FROM_ONE, HALF_OPEN, Counting, Span, converted
from lattice.corpus.formats.reader import CorpusFile, NotCorpusError, Segment
from lattice.corpus.formats.records import Record, RecordReader
from lattice.corpus.tags import MAX_LABEL
from lattice.errors import LatticeError
from lattice.io.text import decode, split_lines

_ENTITY = re.compile(
    rf"T\d*\s+(\S{{1,{MAX_LABEL}}})\s+(\d{{1,18}})\s+(\d{{1,18}})((?:;\d+ \d+)*)(?:\s(.*))?"
)
_OTHER = re.compile(r"[REAMN]\d*\s|[#*]|$")
# Tools differ on whether an emoji counts twice, and whether a byte-order mark counts.
_COUNTINGS = (HALF_OPEN, HALF_OPEN._replace(utf16=True), FROM_ONE._replace(end_shift=-1))


@dataclass(frozen=True, kw_only=True)
class Brat(RecordReader):
    format = "brat"
    name: str  # of the .ann file
    annotations: bytes

    @classmethod
    def open(cls, file: CorpusFile) -> "Brat":
        for name, annotations in file.companions.items():
            return cls(labelled=True, name=name, annotations=annotations)
        hint = "brat keeps each text in NAME.txt, and its annotations in NAME.ann."
        raise NotCorpusError("there is no .ann file beside it", hint, file.name)

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        yield Segment(file.whole(), 1)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        whole = decode(segment.data, diagnostics.file)
        diagnostics.file = self.name
        spans = dict(self._spans(diagnostics))
        # They also differ on whether CRLF is one character. The spans' own texts decide.
        texts = dict.fromkeys([whole, whole.replace("\r\n", "\n")])
        readings = [(t, _fitting(t, spans, way)) for way in _COUNTINGS for t in texts]
        text, entities = max(readings, key=lambda reading: len(reading[1]))
        for line, span in spans.items():
            if line not in entities:
                found = f"{quoted(span.mention)} is not at {span.start} to {span.end}"
                diagnostics.add("missing_mentions", line, found)
        return self.collect([(1, text)], lambda _: Record(text, [*entities.values()]), diagnostics)

    def _spans(self, diagnostics: Diagnostics) -> Iterator[tuple[int, Span]]:
        """The entities, by line. Relations, events, attributes and notes have other letters."""
        for line, row in enumerate(split_lines(self.annotations, self.name), 1):
            if _OTHER.match(row := row.lstrip()):
                continue
            if not (found := _ENTITY.fullmatch(row)):
                cause = f"{quoted(row)} is not a brat annotation"
                hint = "An entity is written as T1, a tab, LOC 0 2, a tab, and its text."
                raise LatticeError(cause, hint, self.name, line)
            label, start, end, pieces, mention = found.groups()
            if pieces:
                diagnostics.add("discontinuous_spans", line, quoted(row))
            else:
                yield line, Span(int(start), int(end), label, mention)


def _fitting(text: str, spans: dict[int, Span], way: Counting) -> dict[int, Entity]:
    entities = zip(spans, converted(text, [*spans.values()], way), strict=True)
    return {
        line: entity
        for line, entity in entities
        if 0 <= entity.start < entity.end <= len(text)
        and (spans[line].mention or "").split() in ([], text[entity.start : entity.end].split())
    }
