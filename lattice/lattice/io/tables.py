"""The rows of a CSV, TSV or Excel file, however it was saved."""

import csv
import io
import logging
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import NamedTuple

from lattice.errors import LatticeError
from lattice.io.archives import Member
from lattice.io.text import FENCE, MAX_LINE, decode
from lattice.io.workbooks import sheets

log = logging.getLogger(__name__)

DELIMITERS = "\t,;|"  # of two that fit a file equally well, the earlier is taken
HEAD = 200  # rows from which a table is judged
MAX_TITLE = 20  # rows above the header

_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)  # Excel's first line
_RULE = re.compile(r"(?:\| ?:?-{2,}:? ?)+\|\s*")  # under the header of a Markdown table
_PLACEHOLDERS = ("", "-", "--", "—", "/", "无", "none", "null", "nan", "n/a")


class Row(NamedTuple):
    line: int  # on which it begins, or its number in the sheet
    cells: list[str]  # as they stand: not trimmed


class Table:
    """One sheet or delimited file, without its blank rows. `head` can be looked at beforehand."""

    def __init__(
        self, name: str, rows: Iterable[Row], delimiter: str | None = None, sheet: str | None = None
    ) -> None:
        self.name = name if sheet is None else f"{name}, sheet {sheet}"  # for messages
        self.delimiter, self.sheet = delimiter, sheet  # it has one or the other
        self._rest = (row for row in rows if any(map(str.strip, row.cells)))
        head: list[Row] = []
        self.fault = None
        self.warning = ""  # it waits for `rows`, since a file is looked into more than once
        try:
            head.extend(islice(self._rest, HEAD))
        except LatticeError as error:  # `rows` raises it: a look may show that this is no table
            self.fault = error
        self.widths = [len(row.cells) for row in head]  # as the file has them
        self._width = max(self.widths, default=0)
        self.head = [self._padded(row) for row in head]

    def rows(self, start: int = 0) -> Iterator[Row]:
        """The rows from `head[start]` on, none shorter than those of the head. Call it once."""
        if self.fault:
            raise self.fault
        if self.warning:
            log.warning("%s: %s", self.name, self.warning)
        return chain(self.head[start:], map(self._padded, self._rest))

    def columns(self, start: int = 0) -> list[int]:
        """The columns that are not empty in `head[start:]`."""
        rows = self.head[start:]
        return [i for i in range(self._width) if any(row.cells[i].strip() for row in rows)]

    def title_rows(self) -> int:
        """How many rows at the top look like a title: they fill at most half of a usual row."""
        filled = [sum(bool(cell.strip()) for cell in row.cells) for row in self.head]
        usual = max(Counter(filled).items(), key=lambda each: each[::-1], default=(0, 0))[0]
        return len(list(takewhile(lambda count: count * 2 <= usual, filled[:MAX_TITLE])))

    def _padded(self, row: Row) -> Row:
        row.cells.extend([""] * (self._width - len(row.cells)))
        return row


def column_key(name: str) -> str:
    """A column's name without what people vary: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()


def is_blank(cell: str) -> bool:
    """Whether a cell is empty, or filled as people and programs fill an empty one."""
    return cell.strip().casefold() in _PLACEHOLDERS


def workbook_tables(member: Member) -> Iterator[Table]:
    """The visible sheets that hold anything."""
    for name, rows, warning in sheets(member):
        table = Table(member.name, (Row(*each) for each in enumerate(rows, 1)), sheet=name)
        table.warning = warning
        if table.head or any(table.rows()):  # a sheet that has lost all its cells warns here
            yield table


def delimited(blocks: Iterable[bytes], name: str, delimiters: str = DELIMITERS) -> Table:
    """The table in runs of whole UTF-8 lines, split at whichever of `delimiters` fits best."""
    lines = _lines(blocks, name)
    sample = list(islice(lines, HEAD))
    if sample and (declared := _DECLARATION.fullmatch(sample[0])):
        delimiters, sample[0] = declared[1], "\n"

    def fit(delimiter: str) -> tuple[bool, int, int]:
        """It should split some rows, leave few lines unsplit, and then give many columns."""
        widths, left = Counter[int](), iter(sample)
        with suppress(LatticeError):  # the sample may end inside a cell
            widths.update(len(row.cells) for row in _rows(left, name, delimiter))
        widest = max(widths, default=1)
        return widest > 1, -widths[1] - len(list(left)), widest

    best = max(delimiters, key=fit)
    if not fit(best)[0] and "," in delimiters:  # one column, quoted as in any CSV
        best = ","
    return Table(name, _rows(chain(sample, lines), name, best), best)


def _lines(blocks: Iterable[bytes], name: str) -> Iterator[str]:
    number = 1
    for block in blocks:
        yield from io.StringIO(decode(block, name, number), newline="")
        number += block.count(b"\n")


def _rows(lines: Iterable[str], name: str, delimiter: str) -> Iterator[Row]:
    source, number = iter(lines), 1
    again: deque[str] = deque()  # lines that a stray quotation mark took for its own
    taken: list[str] = []  # the lines of the present row
    spaced = None  # whether the table is typed as "a, b, c", which its first row shows

    def feed() -> Iterator[str]:
        while line := (again.popleft() if again else next(source, "")):
            taken.append(line)
            yield line

    for line in feed():
        if spaced is None and delimiter in line:
            spaced = delimiter != "\t" and line.count(delimiter) == line.count(f"{delimiter} ")
        try:
            if '"' in line or spaced:
                cells = _quoted(chain([line], feed()), delimiter, spaced=bool(spaced))
            else:
                cells = line.rstrip("\r\n").split(delimiter)
        except csv.Error as error:
            if delimiter != "\t":
                raise _malformed(error, name, number) from None
            # Programs join cells with tabs and quote nothing, so the mark is part of the text.
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = line.rstrip("\r\n").split("\t")
        if not (FENCE.fullmatch(line) or _RULE.fullmatch(line)):
            yield Row(number, cells)
        number += len(taken)
        taken.clear()


def _quoted(lines: Iterator[str], delimiter: str, *, spaced: bool) -> list[str]:
    """The first row. The limit of a cell's length is the whole program's, so it is put back."""
    usual = csv.field_size_limit(MAX_LINE)
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True))
    finally:
        csv.field_size_limit(usual)


def _malformed(error: csv.Error, name: str, line: int) -> LatticeError:
    cause = "a cell opens a quotation mark that does not close at the cell's end"
    hint = 'Put the whole cell in quotation marks, and write each mark inside it twice ("").'
    if "limit" in str(error):
        cause = f"a cell is longer than the limit of {MAX_LINE:,} characters"
        hint = "Look for a quotation mark that is never closed."
    return LatticeError(cause, hint, name, line)
