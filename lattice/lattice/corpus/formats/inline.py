"""Entities marked within each line: {{LOC:合肥}}, [@合肥#LOC*] or <LOC>合肥</LOC>."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.reader import JUDGED, CorpusFile
from lattice.corpus.formats.records import LineReader, Record
from lattice.corpus.formats.spans import label_named

_HTML = "[a-z]|h[1-6]|br|hr|em|li|ul|ol|t[dhr]|div|img|su[bp]|span|font|strong|table|html|head|body"
_NAME = rf"(?!(?i:{_HTML})\b)[^\W\d][\w.-]{{0,99}}"
# Each style's marks. `open` matches in those that open, and `label` or `type` names the label.
STYLES = {
    "BosonNLP": re.compile(r"(?P<open>\{\{ ?(?P<label>[\w.-]{1,99})[:：])|\}\}(?!\})"),
    "YEDDA": re.compile(r"(?P<open>\[[@$])|#(?P<label>[^#*\[\]\s]{1,99})\*\]"),
    "XML": re.compile(
        rf"""(?P<open><(?P<label>{_NAME})(?: [^<>]*?(?i:type|label)=["'](?P<type>[^"'<>]+))?"""
        rf"""(?:["' ][^<>]*)?(?<!/)>)|</(?P<closes>{_NAME})>"""
    ),
}


def pairs(line: str, style: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """Each closing mark, after the mark that it closes. Entities may be nested."""
    opened: dict[str | None, list[re.Match[str]]] = {}  # XML's are closed by name
    for mark in STYLES[style].finditer(line):
        stack = opened.setdefault(mark["label"] or mark["closes"] if style == "XML" else None, [])
        if mark["open"]:
            stack.append(mark)
        elif stack:
            yield stack.pop(), mark


def is_marked(row: str) -> bool:
    """Whether a line marks an entity. An element that is the whole line is only XML."""
    row = row.strip()[:JUDGED]
    return any(
        style != "XML" or first["label"].isupper() or last.end() - first.start() < len(row)
        for style in STYLES
        for first, last in pairs(row, style)
    )


@dataclass(frozen=True, kw_only=True)
class Inline(LineReader):
    format = "inline"

    @classmethod
    def open(cls, file: CorpusFile) -> "Inline":
        style = max(STYLES, key=lambda each: sum(any(pairs(row, each)) for row in file.rows))
        return cls(labelled=True, variant=style)

    def parse(self, line: str) -> Record:
        line = line.rstrip(" \t")
        found = list(pairs(line, self.variant))
        pieces, places, length, at = [], {}, 0, 0  # `places` has each mark's offset in the text
        for start, end in sorted(mark.span() for pair in found for mark in pair):
            pieces.append(line[at:start])
            length, at = length + start - at, end
            places[start] = length
        text = "".join(pieces) + line[at:]
        entities = []
        findings = [("unpaired_marks", quoted(m[0])) for m in STYLES[self.variant].finditer(text)]
        for first, last in found:
            label = first.groupdict().get("type") or first["label"] or last["label"]
            start, end = places[first.start()], places[last.start()]
            if mention := text[start:end].strip():
                start = text.index(mention, start)
                entities.append(Entity(start, start + len(mention), label_named(label)))
            else:
                findings.append(("empty_spans", quoted(line[first.start() : last.end()])))
        return Record(text, entities, findings=tuple(findings))
