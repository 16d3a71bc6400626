"""The ways in which a table's other columns label its text. Each is read as JSON's would be."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.inline import is_marked
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.records import LABEL_STUDIO, Record
from lattice.corpus.formats.schemas import read_record
from lattice.corpus.tabular.rows import BETWEEN_MENTIONS, ENTITIES
from lattice.corpus.tags import parse_tag, split_tags
from lattice.errors import LatticeError
from lattice.io.tables import column_key

Cells = Sequence[str]

# The names of each part of a span, as `column_key` gives them.
_SPAN_NAMES = {
    "start": r"(?:start|begin)(?:offset|pos|idx|index|char)?|(?:开始|起始)(?:位置|下标|索引)?|起点",
    "end": r"end(?:offset|pos|idx|index|char)?|(?:结束|终止)(?:位置|下标|索引)?|终点",
    "label": r"(?:label)?(?:label|type|tag|category)|标签|类型|类别",
    "text": r"entity(?:name)?|mention|span|word|text|实体(?:名称|名|词|文本)?",
}
_OF_A_SPAN = "(?:entity|span|mention|char|实体)?"  # before any of those
_EDGES = {"start", "end"}
_LABELS_NAME = re.compile(r"labels?|(?:ner)?tags|ner|spans|entities|annotations?|标签|标注|实体")
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[}\d])(\s++(?=['"{\d]))?""")
_USUAL_LABEL = re.compile("PER(SON)?|LOC(ATION)?|ORG(ANI[SZ]ATION)?|GPE|人名|地名|(组织)?机构名")
_SEPARATOR = re.compile(r"[;；\n]")


@dataclass(frozen=True)
class Labels:
    """Where a table's labels are. In a table that has none, every field is empty."""

    cell: int | None = None  # tags, or spans as JSON
    span: tuple[tuple[str, int], ...] = ()  # the parts of one span per row
    mentions: tuple[tuple[str, int], ...] = ()  # by label, columns such as `predict` writes
    annotation: int | None = None  # Label Studio's annotation_id
    unread: tuple[int, ...] = ()  # other columns that look like labels

    @property
    def columns(self) -> frozenset[int]:
        single = (i for i in (self.cell, self.annotation) if i is not None)
        return frozenset([*single, *(i for _, i in self.span + self.mentions)])

    @property
    def variant(self) -> str:
        if self.annotation is not None:
            return "Label Studio"
        if self.mentions:
            return "mentions" if self.cell is None else "predictions"
        return "one span per row" if self.span else ""

    def spans(self, rows: Sequence[Cells]) -> list[dict[str, str]]:
        spans = ({part: _part(part, row[i]) for part, i in self.span} for row in rows)
        return [span for span in spans if any(span.values())]

    def record(self, text: str, rows: Sequence[Cells], conventions: Conventions) -> Record:
        """The record of the rows that belong to one text."""
        if self.span:
            return _record(text, self.spans(rows), conventions)
        row = rows[0]  # Label Studio writes a task's newest annotation first
        labels = None if self.cell is None else parsed(row[self.cell])
        if self.annotation is not None:
            if not row[self.annotation].strip():
                return Record(text, None, shape=LABEL_STUDIO)
            return _record(text, labels or [], conventions).noting("other_annotations", rows[1:])
        if not self.mentions:
            return _record(text, labels, conventions)
        given = _record(text, labels or [], conventions).labels or []
        spans = [[e.start, e.end, e.label] for e in given if isinstance(e, Entity)]
        corrected = _corrected(text, spans, {label: row[i] for label, i in self.mentions})
        changed = self.cell is not None and corrected != spans
        record = _record(text, corrected, Conventions("code-points"))
        return record.noting("corrected_mentions", changed)


def find_labels(names: Sequence[str], text: int, rows: Sequence[Cells]) -> Labels:
    """The columns that label column `text`, going by a table's header and first rows."""
    others = [i for i in range(len(names)) if i != text]
    keys = {column_key(names[i]): i for i in reversed(others)}
    holding = [i for i in others if _holds_labels(names[i], [(r[text], r[i]) for r in rows])]
    # A person's labels come before the predictions that stand beside them.
    holding.sort(key=lambda i: (names[i].startswith(ENTITIES), column_key(names[i]) != "label"))
    own = [i for i in holding if names[i].startswith(ENTITIES)]
    parts = _span_columns(keys)
    if parts.keys() == {*_EDGES, "text"} and not all(r[parts["text"]] in r[text] for r in rows):
        parts["label"] = parts.pop("text")  # `entity` may head either
    if "annotationid" in keys and "annotator" in keys:
        cell = next((i for i in holding if i not in own), keys.get("label"))
        labels = Labels(cell=cell, annotation=keys["annotationid"])
    elif _are_spans(parts, text, rows):
        labels = Labels(span=tuple(parts.items()))
    elif holding != own:
        labels = Labels(cell=holding[0])
    else:
        named = ((name.partition(":"), i) for i, name in enumerate(names))
        mentions = tuple(
            (label, i) for (first, _, label), i in named if first == ENTITIES and label
        )
        labels = Labels(cell=next(iter(own), None), mentions=mentions)
    likely = holding + [i for part, i in parts.items() if part in _EDGES and "label" in parts]
    if not labels.columns:
        # A customer's name may stand in the text too, so such columns need a label's usual name.
        quoting = [i for i in others if _holds_mentions([(r[text], r[i]) for r in rows])]
        if any(_USUAL_LABEL.fullmatch(names[i]) for i in quoting):
            quoting += [i for i in others if _USUAL_LABEL.fullmatch(names[i])]
            labels = Labels(mentions=tuple((names[i], i) for i in sorted({*quoting}) if names[i]))
        likely += quoting
        likely += [parts["text"]] if {"text", "label"} <= parts.keys() else []
        likely += [i for i in range(len(names)) if _may_label(names[i], [r[i] for r in rows])]
    return replace(labels, unread=tuple(sorted({*likely} - labels.columns)))


def parsed(cell: str) -> Any:
    """A cell's list or mapping, as JSON or as pandas prints it; or else its text, or None."""
    if not cell.lstrip().startswith(("[", "{")):
        return cell if cell.strip() else None
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy prints an array with no commas, and Python would join its strings into one.
    source = _ITEM.sub(lambda item: item[1] + "," * bool(item[2]), cell.strip())
    try:
        return json.loads(json.dumps(ast.literal_eval(source)))  # tuples become lists
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        cause = f"the cell {quoted(cell)} is neither JSON nor a Python list"
        raise LatticeError(cause, "Check its brackets, commas and quotation marks.") from None


def _may_label(name: str, cells: Sequence[str]) -> bool:
    """Whether a column has marks in its texts, or lists under a name for labels."""
    lists = _LABELS_NAME.fullmatch(column_key(name)) and any(c.startswith("[") for c in cells)
    return bool(lists) or any(map(is_marked, cells))


def _holds_mentions(pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether most of a column's filled cells begin with a word of their row's text."""
    firsts = [
        (text, re.split("[;；\n,，、]", cell)[0].strip()) for text, cell in pairs if cell.strip()
    ]
    quotes = (word in text and word != text and not word.isdecimal() for text, word in firsts)
    return 2 * sum(quotes) > len(firsts)


def _holds_labels(name: str, pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether a column has tags or spans, and not a class for each text or a list of keywords."""
    cells = [cell.strip() for _, cell in pairs if cell.strip()]
    tagged = [t for t in map(split_tags, cells) if 2 * sum(map(bool, map(parse_tag, t))) > len(t)]
    if 2 * len(tagged) > len(cells):
        return any(
            len(tags) > 1 and ("O" in tags or len(max(tags, key=len)) > 2) for tags in tagged
        )
    expected = bool(_LABELS_NAME.fullmatch(column_key(name)))
    for text, cell in pairs:
        try:
            value = parsed(cell)
            record = isinstance(value, list | dict) and _record(text, value, Conventions())
            # Any mapping of strings could pass for mentions, so those need a telling name.
            if record and record.labels and (expected or record.shape != "mentions"):
                return True
        except LatticeError:
            if expected and re.match(r"\s*(?:\[\s*[\[{('\"]|\{)", cell):
                return True  # the fault is reported, with its line, when the row is read
    return expected and set(cells) == {"[]"}


def _record(text: str, labels: Any, conventions: Conventions) -> Record:
    content = text
    if text.startswith(("['", '["')) and isinstance(labels, list) and str in map(type, labels):
        content = parsed(text)  # tags belong to a printed list of tokens
    return read_record({"text": content, "label": labels}, conventions)


def _part(name: str, cell: str) -> str:
    """pandas writes the offset 3 as 3.0 where its column has a gap."""
    with suppress(ValueError):
        if name in _EDGES and float(cell).is_integer():
            return f"{float(cell):.0f}"
    return cell.strip()


def _span_columns(keys: dict[str, int]) -> dict[str, int]:
    patterns = {part: f"{_OF_A_SPAN}(?:{names})" for part, names in _SPAN_NAMES.items()}
    return {
        part: min(named)
        for part, pattern in patterns.items()
        if (named := [i for key, i in keys.items() if re.fullmatch(pattern, key)])
    }


def _are_spans(found: dict[str, int], text: int, rows: Sequence[Cells]) -> bool:
    edges = _EDGES & found.keys()
    if "label" not in found or len(edges) == 1 or not (edges or "text" in found):
        return False

    # A start and an end may be times or places, and an "entity" may be a company on record.
    def fits(row: Cells) -> bool:
        if not edges:
            return row[found["text"]].strip() in row[text]
        offsets = [_part(edge, row[found[edge]]) for edge in edges]
        return all(o.isdecimal() and len(o) < 9 and int(o) <= len(row[text]) + 1 for o in offsets)

    given = [r for r in rows if r[text].strip() and r[found["start" if edges else "text"]].strip()]
    return 2 * sum(map(fits, given)) > len(given)


def _corrected(text: str, kept: list[Any], cells: dict[str, str]) -> list[Any]:
    """Predicted spans, with the changes that a person made to the columns of mentions."""
    added = []
    for label, cell in cells.items():
        before = [text[start:end] for start, end, each in kept if each == label]
        if cell.strip() == BETWEEN_MENTIONS.join(before):
            continue
        now = {mention.strip() for mention in _SEPARATOR.split(cell)} - {""}
        kept = [s for s in kept if s[2] != label or text[s[0] : s[1]] in now]
        added += [(mention, label) for mention in now - {*before}]
    for mention, label in sorted(added, key=lambda each: (-len(each[0]), each)):
        places = [[*found.span(), label] for found in re.finditer(re.escape(mention), text)]
        if not places:
            cause = f"the {label} mention {quoted(mention)} is not in the text {quoted(text)}"
            raise LatticeError(cause, "Copy it from the text. Put ; between mentions.")
        # 兰州 within 兰州大学 is not meant, unless it stands nowhere else.
        free = [p for p in places if all(p[1] <= s[0] or s[1] <= p[0] for s in kept)]
        # Nor is a pre-label that the new mention encloses, if it is marked elsewhere too.
        new = free or places
        outside = [s for s in kept if not any(p[0] <= s[0] and s[1] <= p[1] for p in new)]
        marked = {(text[start:end], each) for start, end, each in outside}
        kept = [s for s in kept if s in outside or (text[s[0] : s[1]], s[2]) not in marked] + new
    return kept
