"""Which columns of a table label its text. Tags and spans are then read as JSON's would be."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.inline import is_marked
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.reader import CORRECTIONS
from lattice.corpus.formats.records import LABEL_STUDIO, Record
from lattice.corpus.formats.schemas import read_record
from lattice.corpus.tabular.mentions import MentionColumns
from lattice.corpus.tabular.rows import ENTITIES, PREDICTED, SCORE
from lattice.corpus.tags import parse_tag, split_tags
from lattice.errors import Hint, LatticeError
from lattice.io.headers import role_of
from lattice.io.tables import column_key

Cells = Sequence[str]

_OF_A_SPAN = "(?:entity|span|mention|char|实体)?"
_PLACE = "(?:offset|pos|idx|index|char|位置|下标|索引)?"
_SPAN_HEADINGS = {
    part: f"{_OF_A_SPAN}(?:{names})"
    for part, names in {
        "start": f"(?:start|begin|开始|起始){_PLACE}|起点",
        "end": f"(?:end|结束|终止){_PLACE}|终点",
        "label": "(?:label)?(?:label|type|tag|category)|标签|类型|类别",
        "text": "entity(?:name)?|mention|span|word|text|实体(?:名称|名|词|文本)?",
    }.items()
}
_EDGES = {"start", "end"}
_LABELS_NAME = re.compile(r"labels?|(?:ner)?tags|ner|spans|entities|annotations?|标签|标注|实体")
_LIST = re.compile(r"[\[{(（/|:：]|\S\s+\S")
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[}\d])(\s++(?=['"{\d]))?""")
_CODE_POINTS = Conventions("code-points")


@dataclass(frozen=True)
class Labels:
    """Where a table's labels are. In a table that has none, every field is empty."""

    variant: str = ""  # as on a `Reader`
    columns: tuple[int, ...] = ()  # all that are read
    cell: int | None = None  # tags, or spans as JSON
    span: tuple[tuple[str, int], ...] = ()  # the parts of one span per row
    mentions: MentionColumns | None = None
    annotation: int | None = None  # Label Studio's annotation_id
    unread: tuple[int, ...] = ()  # other columns that look like labels

    def __bool__(self) -> bool:
        return bool(self.columns)

    def spans(self, rows: Sequence[Cells]) -> list[dict[str, str | int]]:
        spans = ({part: _part(part, row[i]) for part, i in self.span} for row in rows)
        return [span for span in spans if any(each != "" for each in span.values())]

    def record(self, text: int, rows: Sequence[Cells], conventions: Conventions) -> Record:
        """The record of the rows that belong to one text, in any form but columns of mentions."""
        row = rows[0]  # Label Studio writes a task's newest annotation first
        labels = self.spans(rows) if self.cell is None else _parsed(row[self.cell])
        if self.annotation is None:
            return _record(str(row[text]), labels, conventions)
        # Its CSV is its JSON-MIN, and the spans may be on any of the task's texts.
        others = (i for i in range(len(row)) if i not in self.columns)
        task: dict[str, Any] = {f"column {i + 1}": str(row[i]) for i in others}
        task["text"] = task.pop(f"column {text + 1}")
        task |= {"annotation_id": row[self.annotation].strip(), "label": labels}
        record = read_record(task, conventions)
        if record.read_from[0] != "text":
            hint = Hint("Choose it with {text_column}.", text_column=...)
            raise LatticeError(f"the spans are on the text in {record.read_from[0]}", hint)
        return record.noting("other_annotations", rows[1:])


def find_labels(names: Sequence[str], text: int, rows: Sequence[Cells]) -> Labels:
    """The columns that label column `text`, going by a table's header and first rows."""
    others = [i for i in range(len(names)) if i != text]
    keys = {column_key(names[i]): i for i in reversed(others)}
    holding = [i for i in others if _holds_labels(names[i], [(r[text], r[i]) for r in rows])]
    # A person's labels come before the predictions that stand beside them.
    by_people = [i for i in holding if not names[i].lower().startswith(ENTITIES)]
    holding.sort(key=lambda i: (i not in by_people, column_key(names[i]) != "label"))
    parts = {role: i for i in reversed(others) if (role := role_of(names[i], _SPAN_HEADINGS))}
    if parts.keys() == {*_EDGES, "text"} and not all(r[parts["text"]] in r[text] for r in rows):
        parts["label"] = parts.pop("text")  # `entity` may head either
    mentions = MentionColumns.find(names, text, rows)

    if mentions.added_from is not None:  # `predict` wrote these, so people correct these
        labels = Labels("predictions", mentions.columns, mentions=mentions)
    elif "annotationid" in keys and "annotator" in keys:
        cell, annotation = holding[0] if by_people else keys.get("label"), keys["annotationid"]
        columns: tuple[int, ...] = (annotation,) if cell is None else (annotation, cell)
        labels = Labels(LABEL_STUDIO, columns, cell, annotation=annotation)
    elif _are_spans(parts, text, rows):
        labels = Labels("one span per row", tuple(parts.values()), span=tuple(parts.items()))
    elif by_people or (holding and not mentions.labels):
        labels = Labels("", (holding[0],), holding[0])
    elif mentions.labels:
        variant = "mentions" if mentions.spans is None else "predictions"
        labels = Labels(variant, mentions.columns, mentions=mentions)
    else:
        labels = Labels()
    if labels and PREDICTED in keys and SCORE in keys:  # the model's view, in a file to correct
        columns = (*labels.columns, keys[PREDICTED], keys[SCORE])
        labels = replace(labels, variant=CORRECTIONS, columns=columns)

    likely = [*holding, *mentions.labels]
    likely += [i for part, i in parts.items() if part in _EDGES and "label" in parts]
    likely += mentions.unread if labels.mentions or not labels else ()
    if not labels:
        likely += [parts["text"]] if {"text", "label"} <= parts.keys() else []
        likely += [i for i in range(len(names)) if _may_label(names[i], [r[i] for r in rows])]
    return replace(labels, unread=tuple(sorted({*likely} - {*labels.columns})))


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
            value = _parsed(cell)
            record = isinstance(value, list | dict) and _record(text, value, _CODE_POINTS)
            # Any mapping of strings could pass for mentions, so those need a telling name.
            if record and record.labels and (expected or record.shape != "mentions"):
                return True
        except LatticeError:
            if expected and re.match(r"\s*(?:\[\s*[\[{('\"]|\{)", cell):
                return True  # the fault is reported, with its line, when the row is read
    return expected and set(cells) == {"[]"}


def _may_label(name: str, cells: Sequence[str]) -> bool:
    """Whether a column has marks in its texts, or more than a class under a name for labels."""
    is_named = _LABELS_NAME.fullmatch(column_key(name)) and any(map(_LIST.search, cells))
    return bool(is_named) or any(map(is_marked, cells))


def _are_spans(found: dict[str, int], text: int, rows: Sequence[Cells]) -> bool:
    edges = _EDGES & found.keys()
    if "label" not in found or len(edges) == 1 or not (edges or "text" in found):
        return False

    # A start and an end may be times or places, and an "entity" may be a company on record.
    def fits(row: Cells) -> bool:
        if not edges:
            return row[found["text"]].strip() in row[text]
        offsets = [_part(edge, row[found[edge]]) for edge in edges]
        return all(isinstance(o, int) and 0 <= o <= len(row[text]) + 1 for o in offsets)

    given = [r for r in rows if r[text].strip() and r[found["start" if edges else "text"]].strip()]
    return 2 * sum(map(fits, given)) > len(given)


def _record(text: str, labels: Any, conventions: Conventions) -> Record:
    content = text
    if text.startswith(("['", '["')) and isinstance(labels, list) and str in map(type, labels):
        content = _parsed(text)  # tags belong to a printed list of tokens
    return read_record({"text": content, "label": labels}, conventions)


def _parsed(cell: str) -> Any:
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


def _part(name: str, cell: str) -> str | int:
    """pandas writes the offset 3 as 3.0 where its column has a gap."""
    with suppress(ValueError):
        if (name in _EDGES or (name == "label" and cell.isdecimal())) and float(cell).is_integer():
            return int(float(cell))
    return cell.strip()
