"""A document's row of a table, and the columns that `predict` adds beside it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lattice.io.workbooks import Value

# `entities:ORG` holds the mentions of one label, and `entities` all the spans as JSON.
ENTITIES, PREDICTED, SCORE = "entities", "predicted", "score"
MENTIONS_HEADING = re.compile(r"(?i:entit(?:ies|y))\s*[:：]\s*(.+)", re.DOTALL)

HEADINGS = {
    "text": "text|texta|originaltext|content|sentence|tokens"
    "|文本|内容|正文|原文|句子|语句|文本内容|內容",
    # The rest only show that a row is a header.
    "remark": r"id|comments?|notes?|query|review|description"
    r"|\w{0,4}(?:序号|标题|备注|描述|内容|文本|评论|留言)",
    "other": r"entities(?:[:：].+)?|\w*id|name|title|date|time|labels?|tags?|type"
    r"|\w{0,4}(?:编号|单号|工号|姓名|名称|日期|时间|标签|类型|类别|地址)",
}

# A spreadsheet would evaluate such a CSV cell, which a sign alone or a signed number is not.
# Apostrophes that it already has are included, so that reading takes off just the one added.
_FORMULA = re.compile(r"(?![+-](?:[\d., ]*|[\d.]+[eE][+-]?\d+)%?\Z)'*[=+\-@\t\r]")


@dataclass(frozen=True)
class SheetHeader:
    """What the rows of one table share."""

    names: tuple[str, ...]  # as the header has them: they may be empty, or alike
    sheet: str | None = None
    mentions: tuple[int, ...] = ()  # the columns that each hold the mentions of one label

    def id_of(self, cells: list[str]) -> str | None:
        return None if self._id is None else str(cells[self._id])

    @cached_property
    def _id(self) -> int | None:
        return next((i for i, name in enumerate(self.names) if name.lower() == "id"), None)

    @cached_property
    def keys(self) -> dict[str, int]:
        """A distinct key for each column, in order."""
        keys: dict[str, int] = {}
        for column, name in enumerate(self.names):
            key = name or f"column {column + 1}"
            while key in keys:
                key += f"_{column + 1}"
            keys[key] = column
        return keys


class SheetRow(Mapping[str, Any]):
    """A document's fields. With one span per row, it has several rows, and these are the first's.

    A workbook's cells have their types, and are None if they are empty. A CSV has only text.
    """

    __slots__ = ("header", "rows")

    def __init__(self, header: SheetHeader, rows: list[list[str]]) -> None:
        self.header, self.rows = header, rows

    def __getitem__(self, key: str) -> Any:
        cell = self.rows[0][self.header.keys[key]]
        if self.header.sheet is None:
            return cell
        return cell.value if isinstance(cell, Value) else cell or None

    def __iter__(self) -> Iterator[str]:
        names, cells = self.header.names, self.rows[0]
        return (key for key, i in self.header.keys.items() if names[i] or cells[i])

    def __len__(self) -> int:
        return sum(1 for _ in self)


def guarded(cells: Iterable[str]) -> list[str]:
    """A row as a CSV holds it, so that no spreadsheet runs a cell."""
    return [f"'{c}" if c and c[0] in "'=+-@\t\r" and _FORMULA.match(c) else c for c in cells]


def unguarded(cells: Iterable[str]) -> list[str]:
    return [c[1:] if c and c[0] == "'" and _FORMULA.match(c) else c for c in cells]
