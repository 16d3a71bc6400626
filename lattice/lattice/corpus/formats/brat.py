"""brat: a document in NAME.txt, and its annotations in NAME.ann beside it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document, Entity
from lattice.corpus.formats.offsets import (
    FROM_ONE,
    HALF_OPEN,
    Counting,
    Span,
    by_mention,
    converted,
    fits,
)
from lattice.corpus.formats.reader import CorpusFile, NotCorpusError, Segment
from lattice.corpus.formats.records import Record, RecordReader
from lattice.corpus.tags import MAX_LABEL
from lattice.errors import LatticeError
from lattice.io.text import decode, split_lines

_ENTITY = re.compile(
    rf"T\d*\s+(\S{{1,{MAX_LABEL}}})\s+(\d{{1,18}})\s+(\d{{1,18}})((?:;\d+ \d{{1,18}})*)(?:\s(.*))?"
)
_OTHER = re.compile(r"[REAMN]\d*\s|[#*]|$")
_NEXT = re.compile(r"(?:[TREAMN#]\d+|\*)\t")
# Tools differ on whether an emoji counts twice, and whether a byte-order mark counts.
_COUNTINGS = (HALF_OPEN, HALF_OPEN._replace(utf16=True), FROM_ONE._replace(end_shift=-1))


@dataclass(frozen=True, kw_only=True)
class Brat(RecordReader):
    format = "brat"
    name: str  # of the .ann file
    annotations: bytes

    @classmethod
    def fits(cls, file: CorpusFile) -> bool:
        return any(name.lower().endswith(".ann") for name in file.companions)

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
        spans, in_pieces = self._spans()
        # They also differ on whether CRLF is one character. The spans' own texts decide.
        texts = dict.fromkeys([whole, whole.replace("\r\n", "\n")])
        readings = [(t, _fitting(t, spans, way)) for way in _COUNTINGS for t in texts]
        text, fitting = max(readings, key=lambda reading: len(reading[1]))
        moved = []
        for line, span in spans.items():
            if line in fitting:
                continue
            kind = "discontinuous_spans" if line in in_pieces else "missing_mentions"
            if line not in in_pieces and span.mention and span.mention in text:
                kind = "moved_spans"
                moved.append(span)
            diagnostics.add(
                kind, line, f"{quoted(span.mention)} is not at {span.start} to {span.end}"
            )
        entities = list(fitting.values())
        entities += list(by_mention(text, moved, entities))
        return self.collect([(1, text)], lambda _: Record(text, entities), diagnostics)

    def _spans(self) -> tuple[dict[int, Span], set[int]]:
        """The entities by line, and the lines of those that are in several pieces.

        brat itself cuts an entity at a line's end, so pieces with only space between them are one.
        """
        spans: dict[int, Span] = {}
        in_pieces = set()
        unfinished = 0  # the line of an entity whose text may run on, as other tools write it
        for line, row in enumerate(split_lines(self.annotations, self.name), 1):
            if found := _ENTITY.fullmatch(row.lstrip()):
                label, start, end, pieces, mention = found.groups()
                if pieces:
                    in_pieces.add(line)
                    end, mention = pieces.rpartition(" ")[2], mention or " "
                spans[unfinished := line] = Span(int(start), int(end), label, mention)
            elif unfinished and not _NEXT.match(row):
                span = spans[unfinished]
                spans[unfinished] = span._replace(mention=f"{span.mention}\n{row}")
            elif _OTHER.match(row.lstrip()):  # relations, events, attributes and notes
                unfinished = 0
            else:
                cause = f"{quoted(row)} is not a brat annotation"
                hint = "An entity is written as T1, a tab, LOC 0 2, a tab, and its text."
                raise LatticeError(cause, hint, self.name, line)
            if last := spans.get(unfinished):
                is_short = last.mention is not None and len(last.mention) < last.end - last.start
                unfinished = unfinished if is_short and unfinished not in in_pieces else 0
        return spans, in_pieces


def _fitting(text: str, spans: dict[int, Span], way: Counting) -> dict[int, Entity]:
    entities = zip(spans, converted(text, [*spans.values()], way), strict=True)
    return {line: entity for line, entity in entities if fits(text, spans[line], entity)}
