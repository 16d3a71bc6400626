"""Entities marked within each line: <LOC>合肥</LOC>, {{LOC:合肥}}, {合肥|LOC} and the like."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.reader import SAMPLE_WIDTH, CorpusFile
from lattice.corpus.formats.records import Record, RecordReader, label_named

_HTML = "[a-z]|h[1-6]|br|hr|em|li|ul|ol|t[dhr]|div|img|su[bp]|span|font|strong|table|html|head|body"
_NAME = rf"(?!(?i:{_HTML})\b)[^\W\d][\w.-]{{0,99}}"
# Each style's marks. `open` matches in those that open, and `label` or `type` names the label.
_TOOLS = {
    "BosonNLP": re.compile(r"(?P<open>\{\{ ?(?P<label>[\w.-]{1,99})[:：])|\}\}(?!\})"),
    "YEDDA": re.compile(r"(?P<open>\[[@$])|#(?P<label>[^#*\[\]\s]{1,99})\*\]"),
    "XML": re.compile(
        rf"""(?P<open><(?P<label>{_NAME})(?: [^<>]*?(?i:type|label)=["'](?P<type>[^"'<>]+))?"""
        rf"""(?:["' ][^<>]*)?(?<!/)>)|</(?P<closes>{_NAME})>"""
    ),
}
_LABEL = r"(?P<label>[^\W\d][\w.-]{0,98})"
_USUAL_LABEL = re.compile(r"(?i:PER(SON)?|LOC(ATION)?|ORG|GPE)|人名|地名|机构名?|组织名?")


def _bracketed() -> Iterator[tuple[str, re.Pattern[str]]]:
    """The styles that people make up: any bracket, with the label first or last."""
    for left, right in (("{{", "}}"), ("[[", "]]"), "{}", "[]", "【】"):
        opening, closing = re.escape(left), re.escape(right)
        for mark in ":：| ":
            marks = f"(?P<open>{opening}(?:{_LABEL}[{mark}])?)|{closing}"
            yield f"{left}LOC{mark}…{right}", re.compile(marks)
        for mark in ":：|/#":
            marks = f"(?P<open>{opening})|(?:[{mark}]{_LABEL})?{closing}"
            yield f"{left}…{mark}LOC{right}", re.compile(marks)
    yield "[…](LOC)", re.compile(rf"(?P<open>\[)|\](?:\({_LABEL}\))?")


_BRACKETED = dict(_bracketed())
_STYLES = _TOOLS | _BRACKETED

Marks = list[tuple[str, str]]  # each with its label and its text


class Inline(RecordReader):
    format = "inline"

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        rows = [] if file.eager else file.rows
        if sum(map(is_marked, rows)) >= 0.3 * len(rows) > 0:
            return True
        # Other labels count if nearly every line has them, and several come again on other words.
        # News has 【编辑:王安】 as often as that, so a colon will not do.
        marks = commonest_marks(rows, 0.8, [s for s in _BRACKETED if not re.search("[:：]", s)])
        labels = Counter(label for label, _ in set(marks))
        return sum(count > 1 for count in labels.values()) > 1

    @classmethod
    def open(cls, file: CorpusFile) -> "Inline":
        def score(style: str) -> tuple[int, int, int]:
            return sum(_marks(row, style) for row in rows), *_fitness(_mentions(rows, style))

        rows = list(islice(filter(is_marked, file.rows), 10)) or file.rows[:100]
        return cls(variant=max(_STYLES, key=score))

    def parse(self, line: str) -> Record:
        line = line.rstrip(" \t")
        found = list(_pairs(line, self.variant))
        pieces, places, length, at = [], {}, 0, 0  # `places` has each mark's offset in the text
        for start, end in sorted(mark.span() for pair in found for mark in pair):
            pieces.append(line[at:start])
            length, at = length + start - at, end
            places[start] = length
        text = "".join(pieces) + line[at:]
        entities = []
        unpaired = (mark[0] for mark in _STYLES[self.variant].finditer(text))
        findings = [("unpaired_marks", quoted(mark)) for mark in unpaired if len(mark) > 1]
        for first, last in found:
            label = first.groupdict().get("type") or first["label"] or last["label"]
            start, end = places[first.start()], places[last.start()]
            if mention := text[start:end].strip():
                start = text.index(mention, start)
                entities.append(Entity(start, start + len(mention), label_named(label)))
            else:
                findings.append(("empty_spans", quoted(line[first.start() : last.end()])))
        return Record(text, entities, findings=tuple(findings))


def commonest_marks(rows: list[str], share: float, styles: Iterable[str] = _BRACKETED) -> Marks:
    """The marks around Chinese in the likeliest style, if that share of the first rows has them."""
    needed = max(share * len(rows[:100]), 1)
    rows = [row for row in rows[:100] if any(bracket in row for bracket in "{[【")]
    found = max((_mentions(rows, style) for style in styles), key=_fitness)
    found = [[mark for mark in marks if not mark[1].isascii()] for marks in found]
    return list(chain(*found)) if sum(map(bool, found)) >= needed else []


def _mentions(rows: list[str], style: str) -> list[Marks]:
    pairs = ((row, _pairs(row[:SAMPLE_WIDTH], style)) for row in rows)
    return [
        [(a["label"] or b["label"], row[a.end() : b.start()]) for a, b in p] for row, p in pairs
    ]


def _fitness(found: list[Marks]) -> tuple[int, int]:
    """Of {人物|李白} and {李白|人物}, the label is the part that comes again."""
    return sum(map(bool, found)), -len({label for marks in found for label, _ in marks})


def is_marked(row: str) -> bool:
    """Whether a line marks an entity, in any style."""
    return any(bracket in row for bracket in "<{[【") and any(_marks(row, each) for each in _STYLES)


def _marks(row: str, style: str) -> bool:
    """Whether a line has marks in this style that prose would not have."""
    row = row.strip()[:SAMPLE_WIDTH]
    for first, last in _pairs(row, style) if style in _TOOLS or style[0] in row else ():
        label, mention = first["label"] or last["label"], row[first.end() : last.start()]
        if style == "XML":  # an element that is the whole line is only XML
            is_sure = label.isupper() or last.end() - first.start() < len(row)
        else:  # [INFO 启动] opens a log's line, and 【新华社/AFP】 a report
            is_name = re.fullmatch("[A-Z_]{2,}", label) and first.start() and not mention.isascii()
            is_sure = style in _TOOLS or bool(is_name or _USUAL_LABEL.fullmatch(label))
        if is_sure:
            return True
    return False


def _pairs(line: str, style: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """Each closing mark, after the mark that it closes. Entities may be nested."""
    opened: dict[str | None, list[re.Match[str]]] = {}  # XML's are closed by name
    for mark in _STYLES[style].finditer(line):
        stack = opened.setdefault(mark["label"] or mark["closes"] if style == "XML" else None, [])
        if mark["open"]:
            stack.append(mark)
        elif stack and ((first := stack.pop())["label"] or mark["label"]):  # else mere brackets
            yield first, mark
