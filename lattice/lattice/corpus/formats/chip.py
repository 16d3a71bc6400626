"""CHIP 2020, the first release of CMeEE: `text|||start end label|||…`, with inclusive ends."""

import re
from dataclasses import dataclass

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.offsets import ENDS_INCLUSIVE, Conventions, Span, place
from lattice.corpus.formats.reader import CorpusFile, or_text
from lattice.corpus.formats.records import LineReader, Record
from lattice.corpus.formats.spans import label_named
from lattice.errors import LatticeError

_BARS = re.compile(r"\|\|\|(?!\|(?!\|\|))")  # the text itself may end in a bar
_SPAN = re.compile(r"\s*(\d{1,18})\s+(-?\d{1,18})\s+(\S.*)")


@dataclass(frozen=True, kw_only=True)
class Chip(LineReader):
    format = "chip"

    @classmethod
    def open(cls, file: CorpusFile) -> "Chip":
        return cls(labelled=True, conventions=Conventions(file.options.offsets))

    def parse(self, line: str) -> Record:
        text, *fields = _BARS.split(line)
        spans, skipped = [], []
        for field in filter(str.strip, fields):
            if not (found := _SPAN.fullmatch(field)):
                cause = f"{quoted(field)} is not a start, an end and a label"
                raise LatticeError(cause, or_text("Fix the span."))
            span = Span(int(found[1]), int(found[2]), label_named(found[3]), None)
            if span.end == span.start - 1:
                skipped.append(("empty_spans", quoted(field)))
            else:
                spans.append(span)
        entities, _, findings = place(text, spans, ENDS_INCLUSIVE, self.conventions)
        return Record(text, entities, findings=(*skipped, *findings))
