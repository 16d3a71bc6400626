"""Which row of a corpus's table is its header, and which column holds the text."""

import re
from collections import Counter
from typing import NamedTuple

from lattice.corpus.formats.dialect import COLUMN_ORDER
from lattice.corpus.formats.reader import UnreadLabelsError
from lattice.corpus.tabular.mentions import spanned_columns
from lattice.corpus.tabular.rows import ENTITIES, HEADINGS, MENTIONS_HEADING, unguarded
from lattice.corpus.tags import parse_tag
from lattice.errors import Hint
from lattice.io.headers import (
    ColumnError,
    Header,
    choose_column,
    find_header,
    header_at,
    heading,
    listed,
)
from lattice.io.tables import Table

_PROSE = re.compile(r"[，。！？；]|.{31}", re.DOTALL)
_CHINESE = re.compile("[\u3400-\u9fff]")


class TextColumn(NamedTuple):
    start: int  # the place in the table's head of the first row that is no title or header
    names: tuple[str, ...]  # all empty if the table has no header
    column: int
    guessed: bool = False  # from what it holds, and not from its name


def header_of(table: Table, wanted: str | None) -> Header:
    """The header, in which the role "text" goes to the name that the user gave, if any."""
    headings = dict(HEADINGS)
    if wanted and not wanted.isdecimal():
        headings = {"text": heading(wanted), "other": "|".join(HEADINGS.values())}
    header = find_header(table, headings)
    prose = any(map(_PROSE.search, header.names))
    # A survey's names are sentences. But so are lines of prose that were cut at their commas.
    is_sure = header.columns("text") and (wanted or sum(map(bool, header.names)) > 2)
    if header and (is_sure or not prose or any(map(MENTIONS_HEADING.fullmatch, header.names))):
        return header
    top, *rows = [row.cells for row in table.head[table.title_rows() :]] or [[]]
    names = [cell.strip() for cell in top if cell.strip()]
    is_latin = len(names) > 1 and all(name.isascii() and name.isidentifier() for name in names)
    if is_latin and rows and all(any(map(_CHINESE.search, cells)) for cells in rows):
        return header_at(table, table.title_rows(), headings)
    return Header.none(table)


def find_text(table: Table, wanted: str | None) -> TextColumn:
    """The column that the user chose, that has a usual name, or that has far the most Chinese."""
    header = header_of(table, wanted)
    if not header and _names_over_sentences(table):
        header = header_at(table, table.title_rows(), HEADINGS)
    names, place = header.names, header.start or table.title_rows()
    rows = [row.cells for row in table.head[place:]]
    column: int | None = None
    if not wanted and ENTITIES in names:
        cells = list(map(unguarded, rows)) if table.delimiter else rows
        spanned = spanned_columns(names, cells)
        column = spanned[0] if len(spanned) == 1 else None
    if not wanted and column is None and "tokens" in names:  # tags belong to these
        column = names.index("tokens")
    if column is None:
        column = choose_column(names, HEADINGS["text"], wanted, file=table.name)
    guessed = column is None
    if column is None:
        column = _most_chinese(table, header, rows or [list(names)])
    # With no header, what looks like a title is a text if it stands in that column.
    filled = (i for i, row in enumerate(table.head[:place]) if row.cells[column].strip())
    return TextColumn(header.start or next(filled, place), names, column, guessed)


def holds_tokens(table: Table) -> bool:
    """Whether each row is one token with its tag, which must come after it."""
    rows, columns = table.head[1:] or table.head, table.columns()
    for column in columns if len(columns) > 1 else ():
        tags = [tag for row in rows if (tag := parse_tag(row.cells[column].strip()))]
        # B may be a grade, O a blood group and B-52 a model.
        signs = [any(tag.label for tag in tags), any(tag.letter == "O" for tag in tags)]
        if len(tags) >= 0.8 * len(rows) and (any if column == columns[-1] else all)(signs):
            if column == columns[0]:
                cause = "it has one token per row, but the tags stand before the tokens"
                raise UnreadLabelsError(cause, COLUMN_ORDER, table.name)
            return True
    return False


def _names_over_sentences(table: Table) -> bool:
    """A first text that is taken for a name is lost, so this asks much."""
    top, *rows = (row.cells for row in table.head[table.title_rows() :])
    names = [cell.strip() for cell in top if cell.strip()]
    shortest = min((max(map(len, cells)) for cells in rows), default=0)
    return len(names) > 1 and all(
        n.isidentifier() and 2 * len(n) <= min(20, shortest) for n in names
    )


def _most_chinese(table: Table, header: Header, rows: list[list[str]]) -> int:
    """The column with over three times the Chinese of any other; with no header, with all of it.

    Otherwise, lines of prose that were cut at their commas could pass for columns.
    """
    counts: Counter[int] = Counter()
    for column in table.columns():
        name = header.names[column] if column < len(header.names) else ENTITIES
        cells = (row[column] for row in rows if not row[column].startswith(("[{", "[[", "[(")))
        is_labels = name.startswith(ENTITIES)
        counts[column] = 0 if is_labels else len(_CHINESE.findall("".join(cells)))
    (column, most), *others = counts.most_common(2)
    rival = others[0][1] if others else -1
    if most > 3 * rival and (header or rival <= 0):
        return column
    top = header.names if header else rows[0]
    hint = "Choose one with {text_column}, by its name or its number from 1."
    hint += " If this file is plain text, add {format}." if table.delimiter else ""
    options = Hint(hint, text_column=..., **({"format": "text"} if table.delimiter else {}))
    cause = f"cannot tell which column holds the text: the first row has {listed(top)}"
    raise ColumnError(cause, options, table.name)
