"""CHIP 2020, the first release of CMeEE: `text|||start end label|||…`, with inclusive ends."""

import re
from dataclasses import dataclass

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.offsets import ENDS_INCLUSIVE, Conventions, Span, place
from lattice.corpus.formats.reader import CorpusFile, or_text
from lattice.corpus.formats.records import LineReader, Record, label_named
from lattice.errors import LatticeError

_BARS = re.compile(r"\|\|\|(?!\|(?!\|\|))")  # the text itself may end in a bar
_SPAN = re.compile(r"\s*(\d{1,18})\s+(-?\d{1,18})\s+(\S.*)")
_FIRST_SPAN = re.compile(r"\|\|\|\s*\d+\s+-?\d+\s+\w")


@dataclass(frozen=True, kw_only=True)
class Chip(LineReader):
    format = "chip"
    options = ("encoding", "offsets")

    @classmethod
    def fits(cls, file: CorpusFile) -> bool:
        rows = [] if file.eager else file.rows
        return 5 * sum("|||" in row for row in rows) >= len(rows) and any(
            map(_FIRST_SPAN.search, rows)
        )

    @classmethod
    def open(cls, file: CorpusFile) -> "Chip":
        return cls(labelled=True, conventions=Conventions(file.options.offsets, strict=False))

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
