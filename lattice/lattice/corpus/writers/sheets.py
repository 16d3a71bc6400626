"""Results as CSV or Excel: the user's own columns, and the entities beside them."""

import csv
import datetime
import io
import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import Any, BinaryIO

import msgspec

from lattice.corpus.documents import Entity
from lattice.corpus.tabular.mentions import cells_of, numbers_of
from lattice.corpus.tabular.rows import (
    ENTITIES,
    MENTIONS_HEADING,
    PREDICTED,
    SCORE,
    SheetHeader,
    SheetRow,
    guarded,
)
from lattice.corpus.writers import Output
from lattice.corpus.writers.records import (
    Parts,
    Record,
    Span,
    as_json,
    as_string,
    other_fields,
    renamed,
    spooled,
    unused,
)
from lattice.errors import Hint, LatticeError
from lattice.io import workbooks
from lattice.io.workbooks import Value

log = logging.getLogger(__name__)

# Excel's own limits. A cell's length is in UTF-16 units.
MAX_ROWS, MAX_COLUMNS, MAX_CELL = 1_048_576, 16_384, 32_767

Line = tuple[SheetHeader, list[str]]  # a row to write, with its table's header

_LOSES_DIGITS = re.compile(r"0\d+|\d{16,}")  # when Excel takes it for a number
_NUMBER_FORMATS = {
    str: "@",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
    float: "General",
    bool: "General",
    int: "0",  # Excel would show a telephone number as 1.38E+10
}


def delimited(parts: Parts, output: Output, labels: Sequence[str]) -> Iterator[bytes]:
    """CSV with the byte-order mark by which Excel knows UTF-8."""
    first, digits, is_tsv = None, None, output.format == "tsv"
    for lines in _lines(parts, output, labels):
        rows = [cells for _, cells in lines if cells]
        head = "" if first else "\ufeff"
        if first is None:
            rows.insert(0, list(first := lines[0][0].names))
        if other := next((columns.names for columns, _ in lines if columns.names != first), None):
            raise LatticeError(
                f"one CSV cannot hold tables with different columns: "
                f"{', '.join(first)}; and {', '.join(other)}",
                Hint("Use {output}, which gives each table a sheet.", output="FILE.xlsx"),
            )
        numbers = filter(str.isdecimal, chain.from_iterable(rows))
        digits = digits or next(filter(_LOSES_DIGITS.fullmatch, numbers), None)
        writer = csv.writer(buffer := io.StringIO(), delimiter="\t" if is_tsv else ",")
        writer.writerows(map(guarded, rows))
        yield (head + buffer.getvalue()).encode(errors="backslashreplace")
    if digits:
        note = f"Excel changes a cell such as {digits} when it opens a CSV. {{output}} keeps it."
        log.info(Hint(note, output="FILE.xlsx"))


def write_workbook(parts: Parts, file: BinaryIO, output: Output, labels: Sequence[str]) -> None:
    """An .xlsx file with a sheet for each table that was read. Rows wait on disk, not in memory."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        styles = {kind: book.add_format({"num_format": f}) for kind, f in _NUMBER_FORMATS.items()}
        lines, cell_count = chain.from_iterable(_lines(parts, output, labels)), 0
        try:
            for header, own in groupby(lines, itemgetter(0)):
                sheet = _add_sheet(book, header, styles[str])
                for row, cells in enumerate(chain([header.names], map(itemgetter(1), own))):
                    _write_row(sheet, row, cells, styles)
                    cell_count += len(cells)
                    if not row % 1000:
                        _check_size(book, cell_count)
            _check_size(book, cell_count)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError itself
        finally:
            for sheet in book.worksheets():
                sheet.row_data_fh.close()


def _add_sheet(book: Any, header: SheetHeader, as_text: Any) -> Any:
    name = re.sub(r"[\[\]:*?/\\]|^'|'$", "_", (header.sheet or "Sheet1")[:31])
    taken = {sheet.name.lower() for sheet in book.worksheets()}
    sheet = book.add_worksheet(unused(name[:24].lower(), taken) if name.lower() in taken else name)
    # As text, or Excel would make a date of the mention 6-6 when someone types it.
    sheet.set_column(0, min(len(header.names) + 9, MAX_COLUMNS - 1), 20, as_text)
    sheet.freeze_panes(1, 0)
    return sheet


def _write_row(sheet: Any, row: int, cells: Sequence[str], styles: dict[Any, Any]) -> None:
    if row >= MAX_ROWS or len(cells) > MAX_COLUMNS:
        raise _too_much(f"a sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns at most")
    for column, cell in enumerate(cells):
        if isinstance(cell, Value):
            sheet.write(row, column, cell.value, styles[type(cell.value)])
        elif (length := _length(cell)) > MAX_CELL:
            cause = f"row {row + 1:,} has a cell of {length:,} characters"
            raise _too_much(f"{cause}, and Excel's limit is {MAX_CELL:,}")
        elif cell:
            sheet.write_string(row, column, cell, styles[str])


def _check_size(book: Any, cell_count: int) -> None:
    """A workbook that could not be read back is not written."""
    size = sum(sheet.row_data_fh.tell() + (1 << 15) for sheet in book.worksheets())
    if cell_count > workbooks.MAX_CELLS or size > workbooks.MAX_BYTES:
        limits = f"{workbooks.MAX_CELLS:,} cells or {workbooks.MAX_BYTES >> 20} MiB unpacked"
        raise _too_much(f"the workbook would be over the limit of {limits}")


def _lines(parts: Parts, output: Output, labels: Sequence[str]) -> Iterator[list[Line]]:
    """Each part as rows. Where there are none at all, a row of no cells gives the header."""
    beside = (PREDICTED, SCORE) if output.to_correct else ()
    own = (*(f"{ENTITIES}:{label}" for label in labels), *beside, ENTITIES)
    keys: dict[str, None] = {}  # of all the records that are no table's rows

    def noted(part: list[Record]) -> list[tuple[Record, dict[str, Any]]]:
        """Each record with its other fields, unless it has its row."""
        loose = [record for record in part if type(record.document.fields) is not SheetRow]
        fields = dict(zip(map(id, loose), other_fields(loose, ["text"]), strict=True))
        keys.update(dict.fromkeys(chain.from_iterable(fields.values())))
        return [(record, fields.get(id(record), {})) for record in part]

    noting = map(noted, filter(None, parts))
    if (first := next(noting, None)) is None:
        yield [(SheetHeader(("text", *own)), [])]
        return
    rest: Iterator[Any] = chain([first], noting)
    is_table = isinstance(first[0][0].document.fields, SheetRow)
    is_plain = first[0][0].document.fields is None and not keys
    for part in rest if is_table or is_plain else spooled(rest):
        plain, lines = _header(SheetHeader((*keys, "text")), own)[0], list[Line]()
        for record, others in part:
            added, row = _entity_cells(record, labels, output), record.document.fields
            if isinstance(row, SheetRow):
                lines += _sheet_lines(record, row, own, added, output)
            else:
                cells = [_cell(others.get(key), output) for key in keys]
                lines.append((plain, [*cells, record.document.text, *added]))
        yield lines


def _sheet_lines(
    record: Record, row: SheetRow, own: tuple[str, ...], added: list[str], output: Output
) -> Iterator[Line]:
    # The old labels would leak a mention, or rival the gold to correct.
    read = record.document.read_from
    dropped = read[1:] if output.redact or output.to_correct else ()
    columns, kept = _header(row.header, own, text := row.header.keys[read[0]], dropped)
    for cells in row.rows:
        if cells[text] != record.document.text:  # tokens, or a cell that was merged with that above
            cells = [*cells[:text], record.document.text, *cells[text + 1 :]]
        yield columns, [*map(cells.__getitem__, kept), *added]
        added = [""] * len(added)


@lru_cache(maxsize=16)
def _header(
    columns: SheetHeader, own: tuple[str, ...], text: int = -1, dropped: tuple[str, ...] = ()
) -> tuple[SheetHeader, list[int]]:
    """The header to write, and which of the user's columns it has.

    People correct our columns, so earlier ones that would be read like them get other names.
    """
    names = list(columns.names)
    names[text] = names[text] or "text"
    taken = {name.partition(":")[0] for name in names}
    earlier = unused(ENTITIES, {ENTITIES, *taken})
    for column, name in enumerate(names):
        if found := MENTIONS_HEADING.fullmatch(name):
            names[column] = f"{earlier}:{found[1]}"
        elif column in columns.mentions:
            names[column] = f"{earlier}:{name}"
    kept = [column for key, column in columns.keys.items() if key not in dropped]
    names = renamed([names[column] for column in kept], (PREDICTED, *own))
    return SheetHeader((*names, *own), columns.sheet), kept


def _entity_cells(record: Record, labels: Sequence[str], output: Output) -> list[str]:
    text, entities = record.document.text, record.entities
    _number(text, entities)
    cells = cells_of(text, [(e.text, e.label, e.occurrence) for e in entities])
    spans = as_json(entities).decode()
    if output.format == "xlsx" and _length(spans) > MAX_CELL:  # only the short form fits
        spans = msgspec.json.encode([(e.start, e.end, e.label) for e in entities]).decode()
    beside = [record.summary, _cell(record.score, output)] if output.to_correct else []
    return [*map(cells.get, labels, repeat("")), *beside, spans]


def _number(text: str, spans: Sequence[Span]) -> None:
    """Give a number to each mention whose place would otherwise be in doubt."""
    if len(text) > MAX_CELL:  # no spreadsheet shows it, so nobody would read the numbers
        return
    mentions = {span.text for span in spans}
    if len(spans) == len(mentions) == sum(map(text.count, mentions)):
        return
    entities = [Entity(span.start, span.end, span.label) for span in spans]
    numbers = numbers_of(text, entities)
    for span, entity in zip(spans, entities, strict=True):
        span.occurrence = numbers.get(entity)


def _cell(value: Any, output: Output) -> str:
    """A field's value. In a workbook it has its type, where Excel would keep it exactly."""
    if output.format == "xlsx" and (typed := Value.exactly(value)) is not None:
        return typed
    return as_string(value)


def _length(cell: str) -> int:
    return len(cell.encode("utf-16-le")) // 2


def _too_much(cause: str) -> LatticeError:
    hint = Hint("Divide the input, or use {output}, which has no such limit.", output="FILE.csv")
    return LatticeError(cause, hint)
