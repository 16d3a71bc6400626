"""Which row of a table is its header, and which column holds the text."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.reader import UnreadLabelsError
from lattice.corpus.tabular.rows import ENTITIES
from lattice.corpus.tags import parse_tag
from lattice.errors import Hint
from lattice.io.tables import MAX_TITLE, Table, column_key

# As `column_key` gives them.
TEXT_NAMES = {
    *("text", "texta", "originaltext", "content", "sentence", "tokens"),
    *("文本", "内容", "正文", "原文", "句子", "语句", "文本内容", "內容"),
}
# Other names, which only show that a row is a header.
_COMMON_NAME = re.compile(
    r"(?:\w*id|name|title|date|time|labels?|tags?|type|query|review|comment|description)"
    r"|\w{0,4}(?:序号|编号|单号|工号|姓名|名称|标题|日期|时间|标签|类型|类别|备注|描述|内容|文本|地址|评论|留言)"
)
_NUMBER = re.compile(r"\s*[A-Za-z]{0,3}[-+]?\d[\d\s.,:/%-]*")  # or a code, a date or a time
_PROSE = re.compile(r"[，。！？；]|.{31}", re.DOTALL)
_CHINESE = re.compile("[\u3400-\u9fff]")


class TextColumn(NamedTuple):
    start: int  # the place in the table's head of the first row that is no title or header
    names: tuple[str, ...]  # all empty if the table has no header
    column: int
    guessed: bool = False  # from what it holds, and not from its name


def named_text(table: Table, wanted: str | None) -> TextColumn | None:
    """The column that the user named, or else the one that has a usual name for text."""
    if _number(table, wanted) is not None:
        return None
    chosen, first_full = {column_key(wanted)} if wanted else TEXT_NAMES, table.title_rows()
    for place, row in enumerate(table.head[: MAX_TITLE + 1]):
        keys = [column_key(cell) for cell in row.cells]
        found = [i for i, key in enumerate(keys) if key in chosen]
        wide = place <= first_full and _filled(row.cells) > 2  # a survey's names are sentences
        if found and (wanted or wide or _could_be_header(row.cells)):
            if len(found) > 1 and "tokens" in keys:  # tags belong to these
                found = [keys.index("tokens")]
            if len(found) > 1:
                raise _unclear(table, "more than one column could hold the text", row.cells)
            return TextColumn(place + 1, _names(table, place), found[0])
        if place == first_full and _filled(row.cells) > 1 and _is_header(table, place):
            break  # below the header, a name is data
    return None


def unnamed_text(table: Table, wanted: str | None, *, tagged: bool = False) -> TextColumn:
    """The column with the number `wanted`, or else the only one that holds much Chinese.

    In a `tagged` table each row is one token, so only the first can be a header.
    """
    place = table.title_rows()
    top = table.head[place].cells
    has_header = not any(map(parse_tag, top)) if tagged else _is_header(table, place)
    names = _names(table, place) if has_header else ("",) * len(top)
    if not wanted:
        column = _most_chinese(table, place + has_header, alone=not has_header)
    elif (column := _number(table, wanted)) is None:
        raise _unclear(table, f"no column is named {quoted(wanted)}", top)
    if column is None or column >= len(names):
        raise _unclear(table, "cannot tell which column holds the text", top)
    # With no header, what looks like a title is a text if it stands in that column.
    filled = (i for i, row in enumerate(table.head[:place]) if row.cells[column].strip())
    return TextColumn(place + 1 if has_header else next(filled, place), names, column, not wanted)


def is_headed(table: Table) -> bool:
    """Whether the first full row has a usual name, or stands over data as prose never does."""
    top, *rows = (row.cells for row in table.head[table.title_rows() :])
    if not (rows and _filled(top) > 1 and _could_be_header(top)):
        return False
    named = (i for i, cell in enumerate(top) if not _NUMBER.fullmatch(cell))
    numbered = (all(_NUMBER.fullmatch(cells[i]) for cells in rows) for i in named)
    is_latin = all(cell.isascii() and cell.isidentifier() for cell in top if cell)
    over_chinese = is_latin and all(any(map(_CHINESE.search, cells)) for cells in rows)
    return any(numbered) or over_chinese or _has_usual_name(top)


def _unclear(table: Table, cause: str, top: Sequence[str]) -> UnreadLabelsError:
    shown = ", ".join(quoted(cell) for cell in top[:20] if cell.strip())
    hint = "Choose one with {text_column}, by its name or its number from 1."
    if table.delimiter:
        hint += " If this file is plain text, add {format}."
    options = Hint(hint, text_column=..., **({"format": "text"} if table.delimiter else {}))
    return UnreadLabelsError(f"{cause}: the first row has {shown}", options, table.name)


def _number(table: Table, wanted: str | None) -> int | None:
    places = {str(i + 1): i for i in range(max(table.widths, default=0))}
    return places.get(wanted or "")


def _is_header(table: Table, place: int) -> bool:
    top = table.head[place].cells
    if any(cell.startswith(f"{ENTITIES}:") for cell in top):
        return True
    if not _could_be_header(top):
        return False
    if _has_usual_name(top) or is_headed(table):
        return True
    # Short names over sentences. A first text that is taken for a name is lost, so ask much.
    below = [max(map(len, row.cells)) for row in table.head[place + 1 :]]
    return _filled(top) > 1 and 2 * max(map(len, top)) <= min(20, min(below, default=0))


def _most_chinese(table: Table, start: int, *, alone: bool) -> int | None:
    """The column with far more Chinese than any other; or, if it must be `alone`, with all of it.

    Otherwise, lines of prose that were cut at their commas could pass for columns.
    """
    rows = table.head[start:] or table.head
    counts: Counter[int] = Counter()
    for i in table.columns():
        labels = start and table.head[start - 1].cells[i].startswith(ENTITIES)
        cells = (row.cells[i] for row in rows if not row.cells[i].startswith(("[{", "[[", "[(")))
        counts[i] = 0 if labels else len(_CHINESE.findall("".join(cells)))
    (column, most), *others = counts.most_common(2)
    rival = others[0][1] if others else -1
    return column if most > 3 * rival and not (alone and rival > 0) else None


def _has_usual_name(cells: Sequence[str]) -> bool:
    return any(key in TEXT_NAMES or _COMMON_NAME.fullmatch(key) for key in map(column_key, cells))


def _could_be_header(cells: Sequence[str]) -> bool:
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)  # a year may head a column
    return 3 * numbers < _filled(cells) and not any(map(_PROSE.search, cells))


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _names(table: Table, place: int) -> tuple[str, ...]:
    return tuple(cell.strip() for cell in table.head[place].cells[: table.widths[place]])
