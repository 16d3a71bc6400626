"""Predictions as CSV or Excel: the user's own columns, and the entities beside them."""

import csv
import datetime
import io
import json
import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lattice.corpus.tabular.rows import (
    BETWEEN_MENTIONS,
    ENTITIES,
    FORMULA,
    Header,
    RowDocument,
    unused,
)
from lattice.corpus.writers.results import Result, Results
from lattice.errors import Hint, LatticeError
from lattice.io.workbooks import Value

log = logging.getLogger(__name__)

# Excel's own limits. A cell's length is in UTF-16 units.
MAX_ROWS, MAX_COLUMNS, MAX_CELL = 1_048_576, 16_384, 32_767

_PLAIN = Header(("text",))
_WITH_ID = Header(("id", "text"))
_LOSES_DIGITS = re.compile(r"0\d+|\d{16,}")  # when Excel takes it for a number
_NUMBER_FORMATS = {
    str: "@",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
    int: "0",  # Excel would show a telephone number as 1.38E+10
}


def delimited(results: Results, labels: Sequence[str], delimiter: str) -> Iterator[str]:
    """CSV with the byte-order mark by which Excel knows UTF-8."""
    buffer = io.StringIO("\ufeff", newline="")
    buffer.seek(1)
    writer = csv.writer(buffer, delimiter=delimiter)
    first, digits = None, None
    for part in _tables(results, labels):
        for header, cells in part:
            if first is None:
                writer.writerow(map(_inert, _names(first := header, labels)))
            if header.names != first.names:
                raise LatticeError(
                    f"one CSV cannot hold tables with different columns: "
                    f"{', '.join(first.names)}; and {', '.join(header.names)}",
                    Hint("Use {output}, which gives each table a sheet.", output="FILE.xlsx"),
                )
            digits = digits or next(filter(_LOSES_DIGITS.fullmatch, cells), None)
            writer.writerow(map(_inert, cells))
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()
    if first is None:
        writer.writerow(map(_inert, _names(_PLAIN, labels)))
        yield buffer.getvalue()
    if digits:
        note = f"Excel changes a cell such as {digits} when it opens a CSV. {{output}} keeps it."
        log.info(Hint(note, output="FILE.xlsx"))


def workbook(results: Results, labels: Sequence[str], path: Path) -> None:
    """An .xlsx file with a sheet for each table that was read. Rows wait on disk, not in memory."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, path.open("wb") as file:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheets = _Sheets(book, labels)
        try:
            for part in _tables(results, labels):
                for header, cells in part:
                    sheets.add(header, cells)
            sheets.begin(sheets.header or _PLAIN)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError itself
        finally:
            for sheet in book.worksheets():
                sheet.row_data_fh.close()


class _Sheets:
    def __init__(self, book: Any, labels: Sequence[str]) -> None:
        self._book, self._labels = book, labels
        self._styles = {k: book.add_format({"num_format": f}) for k, f in _NUMBER_FORMATS.items()}
        self.header: Header | None = None

    def add(self, header: Header, cells: Sequence[str]) -> None:
        self.begin(header)
        self._write(cells)

    def begin(self, header: Header) -> None:
        if header == self.header:
            return
        self.header, self._row = header, 0
        name = re.sub(r"[\[\]:*?/\\]|^'|'$", "_", (header.sheet or "Sheet1")[:31])
        taken = {sheet.name.lower() for sheet in self._book.worksheets()}
        if name.lower() in taken:
            name = unused(name[:24].lower(), taken)
        self._sheet = self._book.add_worksheet(name)
        names = _names(header, self._labels)
        self._sheet.set_column(0, len(names) - 1, 20)
        self._sheet.freeze_panes(1, 0)
        self._write(names)

    def _write(self, cells: Sequence[str]) -> None:
        if self._row >= MAX_ROWS or len(cells) > MAX_COLUMNS:
            raise _too_much(f"a sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns at most")
        for column, cell in enumerate(cells):
            if isinstance(cell, Value):
                whole = isinstance(cell.value, float) and cell.value.is_integer()
                style = self._styles.get(int if whole else type(cell.value))
                self._sheet.write(self._row, column, cell.value, style)
            elif (length := _length(cell)) > MAX_CELL:
                raise _too_much(
                    f"row {self._row + 1:,} has a cell of {length:,} characters, "
                    f"and Excel's limit is {MAX_CELL:,}"
                )
            elif cell:
                self._sheet.write_string(self._row, column, cell, self._styles[str])
        self._row += 1


def _tables(results: Results, labels: Sequence[str]) -> Iterator[list[tuple[Header, list[str]]]]:
    """Each part as rows. Records of other formats become one table, like the first of them."""
    plain = None
    for part in results:
        rows = []
        for result in part:
            document, added = result.document, _entity_cells(result, labels)
            if isinstance(document, RowDocument):
                rows += [(document.header, [*cells, *added]) for cells in document.rows]
                continue
            plain = plain or (_PLAIN if all(r.document.id is None for r in part) else _WITH_ID)
            id = "" if document.id is None else str(document.id).encode(errors="replace").decode()
            rows.append((plain, [id] * (plain is _WITH_ID) + [document.text, *added]))
        yield rows


def _names(header: Header, labels: Sequence[str]) -> list[str]:
    own = unused(ENTITIES, header.names)
    return [*header.names, *(f"{own}:{label}" for label in labels), own]


def _entity_cells(result: Result, labels: Sequence[str]) -> list[str]:
    mentions: dict[str, list[str]] = {label: [] for label in labels}
    for entity in result.entities:
        mentions[entity["label"]].append(entity["text"])
    spans = json.dumps(result.entities, ensure_ascii=False)
    if _length(spans) > MAX_CELL:  # a long document's entities fit only in the short form
        triples = [[e.start, e.end, e.label] for e in result.spans]
        spans = json.dumps(triples, ensure_ascii=False, separators=(",", ":"))
    return [*map(BETWEEN_MENTIONS.join, mentions.values()), spans]


def _length(cell: str) -> int:
    return len(cell.encode("utf-16-le")) // 2


def _inert(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def _too_much(cause: str) -> LatticeError:
    hint = Hint("Divide the input, or use {output}, which has no such limit.", output="FILE.csv")
    return LatticeError(cause, hint)
