"""Tables: CSV, TSV and Excel, with one document per row."""

import io
import logging
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, repeat
from typing import Any

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document
from lattice.corpus.formats.columns import Columns
from lattice.corpus.formats.json import Json
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.reader import (
    SAMPLE_WIDTH,
    CorpusFile,
    Reader,
    Segment,
    UnreadLabelsError,
    batches,
)
from lattice.corpus.formats.records import Record, RecordReader, parsed
from lattice.corpus.formats.uer import Uer
from lattice.corpus.tabular.labels import Labels, find_labels
from lattice.corpus.tabular.mentions import HOW_TO_HEAD
from lattice.corpus.tabular.rows import (
    ENTITIES,
    MENTIONS_HEADING,
    PREDICTED,
    SCORE,
    SheetHeader,
    SheetRow,
    unguarded,
)
from lattice.corpus.tabular.texts import TextColumn, find_text, header_of, holds_tokens
from lattice.corpus.tags import parse_tag
from lattice.errors import Hint, LatticeError, no_effect
from lattice.io.headers import ColumnError, name_unread
from lattice.io.tables import DELIMITERS, Row, Table, delimited, workbook_tables
from lattice.io.workbooks import is_workbook

log = logging.getLogger(__name__)

# One document: its rows' lines, their cells, and its record if that is known. Tuples pickle fast.
Group = tuple[list[int], list[list[str]], Record | None]

_EXTENSION = re.compile(r"\.[ct]sv(?:\.gz|\.bz2|\.xz)?\Z", re.IGNORECASE)
_SPLIT = re.compile(r"(?:train|dev|val|valid|validation|test|训练|验证|测试)集?", re.IGNORECASE)
# A header that `predict` wrote. Its texts may hold any other format's marks.
_OWN_HEADER = re.compile(rf"([,;\t])(?:{ENTITIES}:[^\t,;]+\1|{PREDICTED}\1{SCORE}\Z)")


@dataclass(frozen=True)
class Sheet:
    """What each column of one table holds."""

    name: str
    header: SheetHeader
    text: TextColumn
    labels: Labels
    is_guarded: bool  # `predict` wrote it as a CSV, with an apostrophe before each formula

    @classmethod
    def of(cls, table: Table, text: TextColumn) -> "Sheet":
        names, rows = text.names, [row.cells for row in table.head[text.start :]]
        if is_guarded := bool(table.delimiter) and any(map(MENTIONS_HEADING.fullmatch, names)):
            names, rows = tuple(unguarded(names)), list(map(unguarded, rows))
        labels = find_labels(names, text.column, rows)
        header = SheetHeader(
            names, table.sheet, tuple(labels.mentions.labels) if labels.mentions else ()
        )
        return cls(table.name, header, text, labels, is_guarded)

    def groups(self, table: Table, *, tagging: bool) -> Iterable[Group]:
        """The rows of each document."""
        rows, text = self._rows(table), self.text.column
        if self.labels.mentions and not tagging:
            placed = self.labels.mentions.records(rows, self.name)
            return (([line], [cells], record) for (line, cells), record in placed)
        if self.labels.span:
            joined = self._by_text(rows)
        elif self.labels.annotation is not None:
            tasks = groupby(rows, lambda row: (self.header.id_of(row.cells), row.cells[text]))
            joined = (list(task) for _, task in tasks)
        else:
            return (([line], [cells], None) for line, cells in rows)
        return (([row.line for row in own], [row.cells for row in own], None) for own in joined)

    def _rows(self, table: Table) -> Iterator[Row]:
        """The rows, with as many cells as the header has."""
        names, width, delimiter = list(self.header.names), len(self.header.names), table.delimiter
        for line, cells in table.rows(self.text.start):
            if delimiter and width == 1:  # nothing to separate, so they belong to the text
                cells = [delimiter.join(cells).rstrip(delimiter)]
            if len(cells) > width and (extra := "".join(cells[width:]).strip()):
                cause = f"the row has more cells than the {width} columns: {quoted(extra)} is left"
                hint = f"Put quotation marks around a cell that holds {delimiter!r}."
                raise LatticeError(cause, hint, self.name, line)
            cells = unguarded(cells[:width]) if self.is_guarded else cells[:width]
            if width < 2 or cells != names:  # the header comes again where files were joined
                yield Row(line, cells)

    def _by_text(self, rows: Iterable[Row]) -> Iterable[list[Row]]:
        texts: dict[str, list[Row]] = {}
        text = ""
        for row in rows:
            own = row.cells[self.text.column]
            # A text that is merged over its spans' rows, or typed once, is in the first alone.
            text = own if own.strip() or not self.labels.spans([row.cells]) else text
            texts.setdefault(text, []).append(row)
        return texts.values()


@dataclass(frozen=True, kw_only=True)
class Tables(RecordReader):
    format = "table"
    options = ("text_column", "offsets", "scheme", "encoding")
    tagging: bool = False  # labels are then no reason to refuse or to warn

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        """A workbook does. So does text that its header, its name or the user shows to be one."""
        if is_workbook(file.member):
            return True
        if file.rows and _OWN_HEADER.search(file.rows[0][:SAMPLE_WIDTH]):
            return True
        if Json.recognizes(file) or not (table := _sample(file)).head:
            return False
        wanted = file.options.text_column
        header, by_name = header_of(table, wanted), bool(_EXTENSION.search(file.name))
        widths = table.widths[header.start or table.title_rows() :]
        if header.columns("text"):
            if holds_tokens(table) or (not wanted and _is_uer(file, table)):
                return False
            regular = 2 * sum(1 < width <= len(header.names) for width in widths) >= len(widths)
            has_rows = widths or table.fault or file.eager
            return bool(wanted or by_name or (len(header.names) > 1 and has_rows and regular))
        regular = len({*widths, *table.widths[header.start - 1 : header.start]}) == 1
        headed = len(header.names) > 1 and header and widths and (regular or by_name)
        if not (wanted or by_name or headed) or _is_uer(file, table) or Columns.recognizes(file):
            return False
        holds_tokens(table)  # refuses those that `Columns` cannot read
        with suppress(ColumnError):
            if wanted or headed or (regular and find_text(table, None)):
                return True
        note = f"{file.name} has no header, and is read as plain text."
        log.warning(Hint(f"{note} {{text_column}} takes a column.", text_column=...))
        return False

    @classmethod
    def open(cls, file: CorpusFile) -> Reader:
        if not is_workbook(file.member):
            tables = [table for table in [_delimited(file)] if table.head or any(table.rows())]
        elif (tables := list(workbook_tables(file.member))) and any(map(holds_tokens, tables)):
            return _token_columns(file, tables)
        sheets = _sheets(tables, file.options.text_column)
        file.batches = zip(tables, sheets, strict=True)
        labels = next((sheet.labels for sheet in sheets if sheet and sheet.labels), Labels())
        chosen = "text" if file.options.text_column else None
        conventions = Conventions.of(file)._replace(text_key=chosen)
        tagging = file.purpose == "tag"
        return cls(
            labelled=bool(labels), variant=labels.variant, conventions=conventions, tagging=tagging
        )

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        """Rows that are already split into cells, since only then is it known where they end."""
        found = list(file.batches)
        self._report(file, found)
        for table, sheet in found:
            groups = sheet.groups(table, tagging=self.tagging) if sheet else ()
            yield from batches(zip(repeat(sheet), groups), size, _size)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        groups = pickle.loads(segment.data)
        sheet, ([line, *_], _, _) = groups[0]
        diagnostics.file, header, column = sheet.name, sheet.header, sheet.text.column
        if diagnostics.building and self.labelled and not sheet.labels:
            diagnostics.add("files_left_out", line, "it has no labels, and other sheets have")
            return []
        if sheet.labels or diagnostics.building:
            records = ((group[0][0], self._record(sheet, *group)) for _, group in groups)
            contents = [(each.text, each.entities) for each in self.collect(records, diagnostics)]
        else:
            contents = [(str(rows[0][column]), None) for _, (_, rows, _) in groups]
        keys = list(header.keys)
        read_from = tuple(keys[i] for i in (column, *sorted(sheet.labels.columns)))
        return [
            Document(text, entities, header.id_of(rows[0]), SheetRow(header, rows), read_from)
            for (text, entities), (_, (_, rows, _)) in zip(contents, groups, strict=True)
        ]

    def _record(
        self, sheet: Sheet, lines: list[int], rows: list[list[str]], placed: Record | None
    ) -> Record:
        if sheet.labels and not sheet.labels.mentions:
            read = partial(sheet.labels.record, sheet.text.column, conventions=self.conventions)
            try:
                return read(rows)
            except LatticeError as error:
                if not self.tagging:  # read the rows apart, so that the error names the faulty one
                    list(parsed(zip(lines, zip(rows), strict=True), read, sheet.name))
                    raise LatticeError(error.cause, error.hint, sheet.name, lines[0]) from None
        return placed or Record(str(rows[0][sheet.text.column]), None)

    def _report(self, file: CorpusFile, found: list[tuple[Table, Sheet | None]]) -> None:
        """Say what was guessed or passed over."""
        for table, sheet in found:
            if sheet is None:
                log.warning("%s is left out: it has no text column.", table.name)
                continue
            names = [name or f"column {i + 1}" for i, name in enumerate(sheet.header.names)]
            if not self.tagging:
                hint = HOW_TO_HEAD if sheet.labels.mentions or not sheet.labels else ""
                name_unread(table.name, [names[i] for i in sheet.labels.unread], "labels", hint)
            if sheet.text.guessed:
                note = f"{table.name}: the text is taken from {quoted(names[sheet.text.column])}."
                log.info(Hint(f"{note} {{text_column}} chooses another column.", text_column=...))
        splits = [table.sheet for table, _ in found if _SPLIT.fullmatch(table.sheet or "")]
        if len(splits) > 1 and not self.tagging:
            cause = f"the sheets {' and '.join(map(str, splits))} cannot be kept apart as splits"
            hint = "Save each as a file of its own, or hide some."
            if file.purpose == "build":  # a model would learn from its own test set
                raise LatticeError(cause, hint, file.name)
            log.warning("%s: %s. %s", file.name, cause, hint)


def _sample(file: CorpusFile) -> Table:
    return delimited(["\n".join(file.sample).encode()], file.name)


def _delimited(file: CorpusFile) -> Table:
    sample = _sample(file)
    header = header_of(sample, file.options.text_column)
    # In a single column, a comma is text; and between tabs, so is a stray quotation mark.
    delimiters = "\t" if len(header.names) == 1 else DELIMITERS
    return delimited((segment.data for segment in file.cut(1 << 16)), file.name, delimiters)


def _size(item: tuple[Sheet, Group]) -> int:
    """About the bytes of a document's cells."""
    size = 0
    for cells in item[1][1]:
        size += 8 * len(cells) + 3 * len("".join(cells))
    return size


def _is_uer(file: CorpusFile, table: Table) -> bool:
    """UER's files for classification have the same header, over one class for each text."""
    top, *rows = (row.cells for row in table.head)
    labels = [cells[top.index("label")] for cells in rows] if "label" in top else []
    has_classes = bool(labels) and all(cell.isalnum() and not parse_tag(cell) for cell in labels)
    is_plain = "text_a" in top or (table.delimiter == "\t" and len(top) == 2 and top[0].isascii())
    headless = table.delimiter == "\t" and not header_of(table, None)
    return (is_plain or headless) and not has_classes and Uer.recognizes(file)


def _token_columns(file: CorpusFile, tables: list[Table]) -> Reader:
    """Sheets with one token per row are read as the text that they would be saved as."""
    lines: list[str] = []
    for table in tables:
        if not holds_tokens(table):
            log.warning("%s is left out: it has no tags, and other sheets have.", table.name)
            continue
        tagged = (place for place, row in enumerate(table.head) if any(map(parse_tag, row.cells)))
        start, base = next(tagged, 0), len(lines)
        used = table.columns(start)
        for line, cells in table.rows(start):
            lines += [""] * (base + line - 1 - len(lines))
            lines.append("\t".join(re.sub("[\t\r\n]", " ", cells[i]) for i in used))
        lines.append("")
    if file.options.text_column:
        log.warning(no_effect("text_column", f"on {file.name}, which has one token per row"))
    content = "\n".join(lines).encode("utf-8-sig")  # the mark outranks any encoding that was named
    stream: Any = io.BufferedReader(io.BytesIO(content))
    file.member = replace(file.member, size=len(content), stream=stream, path=None)
    return Columns.open(file)


def _sheets(tables: list[Table], wanted: str | None) -> list[Sheet | None]:
    """Of several sheets, those that name their text column are read; or else all that have one."""
    named = [table for table in tables if header_of(table, wanted).columns("text")]
    sheets: list[Sheet | None] = []
    faults = []
    for table in tables:
        try:
            is_read = table in named or not named
            sheets.append(Sheet.of(table, find_text(table, wanted)) if is_read else None)
        except ColumnError as fault:
            faults.append(fault)
            sheets.append(None)
    if faults and (named or not any(sheets)):
        raise UnreadLabelsError(faults[0].cause, faults[0].hint, faults[0].file)
    return sheets
