"""Standoff annotation, which gives offsets apart from the text: brat's and CHIP's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document, Entity
from lattice.corpus.formats.offsets import (
    ENDS_INCLUSIVE,
    FROM_ONE,
    HALF_OPEN,
    Conventions,
    Counting,
    Span,
    by_mention,
    converted,
    fits,
    place,
)
from lattice.corpus.formats.reader import CorpusFile, NotCorpusError, Segment, or_text
from lattice.corpus.formats.records import Record, RecordReader, label_named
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

_BARS = re.compile(r"\|\|\|(?!\|(?!\|\|))")  # the text itself may end in a bar
_SPAN = re.compile(r"\s*(\d{1,18})\s+(-?\d{1,18})\s+(\S.*)")
_FIRST_SPAN = re.compile(r"\|\|\|\s*\d+\s+-?\d+\s+\w")


class Chip(RecordReader):
    """CHIP 2020, the first release of CMeEE: `text|||start end label|||…`. Ends are included."""

    format = "chip"
    options = ("encoding", "offsets")

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        rows = [] if file.eager else file.rows
        barred = [row for row in rows if "|||" in row]
        return 5 * len(barred) >= len(rows) and any(map(_FIRST_SPAN.search, barred))

    @classmethod
    def open(cls, file: CorpusFile) -> "Chip":
        return cls(conventions=Conventions(file.options.offsets, strict=False))

    def parse(self, line: str) -> Record:
        text, *fields = _BARS.split(line)
        spans, skipped = [], []
        for field in filter(str.strip, fields):
            if not (found := _SPAN.fullmatch(field)):
                cause = f"{quoted(field)} is not a start, an end and a label"
                raise LatticeError(cause, or_text("Fix the span."))
            span = Span(int(found[1]), int(found[2]), label_named(found[3]))
            if span.end == span.start - 1:
                skipped.append(("empty_spans", quoted(field)))
            else:
                spans.append(span)
        entities, _, findings = place(text, spans, ENDS_INCLUSIVE, self.conventions)
        return Record(text, entities, findings=(*skipped, *findings))


@dataclass(frozen=True, kw_only=True)
class Brat(RecordReader):
    """A document in NAME.txt, and its annotations in NAME.ann beside it."""

    format = "brat"
    name: str  # of the .ann file
    annotations: bytes

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        return any(name.lower().endswith(".ann") for name in file.companions)

    @classmethod
    def open(cls, file: CorpusFile) -> "Brat":
        for name, annotations in file.companions.items():
            return cls(name=name, annotations=annotations)
        hint = "brat keeps each text in NAME.txt, and its annotations in NAME.ann."
        raise NotCorpusError("there is no .ann file beside it", hint, file.name)

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        yield Segment(file.whole())

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        whole = decode(segment.data, diagnostics.file)
        diagnostics.file = self.name
        spans, in_pieces = self._spans()
        # They also differ on whether CRLF is one character. The spans' own texts decide.
        texts = dict.fromkeys([whole, whole.replace("\r\n", "\n")])
        readings = [(t, _matching_spans(t, spans, way)) for way in _COUNTINGS for t in texts]
        text, matching = max(readings, key=lambda reading: len(reading[1]))
        moved = []
        for line, span in spans.items():
            if line in matching:
                continue
            kind = "discontinuous_spans" if line in in_pieces else "missing_mentions"
            if line not in in_pieces and span.mention and span.mention in text:
                kind = "moved_spans"
                moved.append(span)
            found = f"{quoted(span.mention)} is not at {span.start} to {span.end}"
            diagnostics.add(kind, line, found)
        entities = list(matching.values())
        entities += list(by_mention(text, moved, entities))
        return self.collect([(1, Record(text, entities))], diagnostics)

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


def _matching_spans(text: str, spans: dict[int, Span], way: Counting) -> dict[int, Entity]:
    entities = zip(spans, converted(text, [*spans.values()], way), strict=True)
    return {line: entity for line, entity in entities if fits(text, spans[line], entity)}
