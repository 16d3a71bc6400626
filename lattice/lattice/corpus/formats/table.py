"""Tables: CSV, TSV and Excel, with one document per row."""

import logging
import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document
from lattice.corpus.formats import guessing
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.reader import CorpusFile, NotCorpusError, Segment
from lattice.corpus.formats.records import RecordReader
from lattice.corpus.tabular.headers import TextColumn, is_headed, named_text, unnamed_text
from lattice.corpus.tabular.rows import RowDocument
from lattice.corpus.tabular.sheets import Sheet, tag_column
from lattice.corpus.tags import parse_tag
from lattice.errors import Hint
from lattice.io.tables import DELIMITERS, Row, Table, delimited, workbook_tables
from lattice.io.workbooks import is_workbook

log = logging.getLogger(__name__)

_EXTENSION = re.compile(r"\.[ct]sv(?:\.gz|\.bz2|\.xz)?\Z", re.IGNORECASE)
_SPLIT = re.compile(r"(?:train|dev|val|valid|validation|test|训练|验证|测试)集?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Tables(RecordReader):
    format = "table"

    @classmethod
    def open(cls, file: CorpusFile) -> "Tables":
        tables = (
            list(workbook_tables(file.member)) if is_workbook(file.member) else [_delimited(file)]
        )
        tables = [table for table in tables if table.head or any(table.rows())]
        sheets = _sheets(tables, file.options.text_column)
        file.batches = zip(tables, sheets, strict=True)
        labelled = [sheet for sheet in sheets if sheet and sheet.labelled]
        return cls(
            labelled=bool(labelled),
            variant=labelled[0].labels.variant if labelled else "",
            conventions=Conventions(file.options.offsets),
        )

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        """Rows that are already split into cells, since only then is it known where they end."""
        found = list(file.batches)
        _report(file, found)
        for table, sheet in found:
            held: list[list[Row]] = []
            length = 0
            for rows in sheet.groups(table) if sheet else ():
                held.append(rows)
                length += sum(8 + 3 * len(cell) for row in rows for cell in row.cells)
                if length >= size:
                    yield Segment(pickle.dumps((sheet, held)), held[0][0].line)
                    held, length = [], 0
            if held:
                yield Segment(pickle.dumps((sheet, held)), held[0][0].line)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        sheet, groups = pickle.loads(segment.data)
        diagnostics.file = sheet.name
        if diagnostics.building and self.labelled and not sheet.labelled:
            diagnostics.add(
                "files_left_out", segment.line, "it has no labels, and other sheets have"
            )
            return []
        documents = self.collect(
            ((rows[0].line, rows) for rows in groups),
            partial(sheet.parse, conventions=self.conventions),
            diagnostics,
        )
        if sheet.tag_column is not None:
            return documents
        return [
            RowDocument(d.text, d.entities, d.id, header=sheet.header, rows=[r.cells for r in rows])
            for d, rows in zip(documents, groups, strict=True)
        ]


def is_table(file: CorpusFile) -> bool:
    """A workbook is. So is text that its header, its extension or the user shows to be one."""
    if is_workbook(file.member):
        return True
    if guessing.is_json(file):
        return False
    table = _sample(file)
    if text := named_text(table, file.options.text_column):
        return _is_own_header(file, table, text)
    by_name = bool(_EXTENSION.search(file.name))
    regular = len(set(table.widths[table.title_rows() :])) == 1
    headed = bool(table.head) and (regular or by_name) and is_headed(table)
    if not (file.options.text_column or by_name or headed) or not table.head:
        return False
    if (table.delimiter == "\t" and guessing.is_uer(file)) or guessing.is_columns(file):
        return False
    if file.options.text_column or headed:
        return True
    with suppress(NotCorpusError):
        if regular and unnamed_text(table, None):
            return True
    note = f"{file.name} has no header, and is read as plain text. {{text_column}} takes a column."
    log.warning(Hint(note, text_column=...))
    return False


def _sample(file: CorpusFile) -> Table:
    return delimited(["\n".join(file.sample).encode()], file.name)


def _is_own_header(file: CorpusFile, table: Table, text: TextColumn) -> bool:
    """Whether a header stands over a table, and not over columns, UER's form or prose."""
    if tag_column(table, text.start) is not None:
        return False
    if file.options.text_column:
        return True
    names = [name for name in text.names if name]
    pairs = (
        table.delimiter == "\t" and names[0] in ("text", "sentence", "tokens") and len(names) == 2
    )
    if ("text_a" in names and not _has_classes(table, text)) or (pairs and _has_tags(table, text)):
        return text.start > 1  # UER's own form has no title
    widths = table.widths[text.start :]
    regular = sum(1 < width <= len(text.names) for width in widths) >= 0.5 * len(widths)
    headed = len(text.names) > 1 and (widths or table.fault or file.eager)
    return bool(_EXTENSION.search(file.name) or (headed and regular))


def _has_classes(table: Table, text: TextColumn) -> bool:
    """UER's files for classification have the same header, over one class for each text."""
    rows = [row.cells for row in table.head[text.start :]]
    labels = [cells[text.names.index("label")] for cells in rows] if "label" in text.names else []
    return bool(labels) and all(label.isalnum() and not parse_tag(label) for label in labels)


def _has_tags(table: Table, text: TextColumn) -> bool:
    cell = Sheet.of(table, text).labels.cell
    return cell is not None and not table.head[text.start].cells[cell].startswith(("[", "{"))


def _delimited(file: CorpusFile) -> Table:
    sample = _sample(file)
    text = named_text(sample, file.options.text_column)
    # In a single column, a comma is text; and between tabs, so is a stray quotation mark.
    single = len(text.names) == 1 if text else set(sample.widths) == {1}
    blocks = (segment.data for segment in file.cut(1 << 16))
    return delimited(blocks, file.name, "\t" if single else DELIMITERS)


def _sheets(tables: list[Table], wanted: str | None) -> list[Sheet | None]:
    """Of several sheets, those that name their text column are read; or else all that have one."""
    texts = [named_text(table, wanted) for table in tables]
    if not any(texts):
        faults = []
        for place, table in enumerate(tables):
            try:
                texts[place] = unnamed_text(table, wanted, tagged=tag_column(table, 1) is not None)
            except NotCorpusError as fault:
                faults.append(fault)
        if faults and not any(texts):
            raise faults[0]
    return [text and Sheet.of(table, text) for table, text in zip(tables, texts, strict=True)]


def _report(file: CorpusFile, found: list[tuple[Table, Sheet | None]]) -> None:
    """Say what was guessed or passed over."""
    for table, sheet in found:
        if sheet is None:
            log.warning("%s is left out: it has no text column.", table.name)
            continue
        if unread := [quoted(sheet.header.names[i]) for i in sheet.labels.unread]:
            note = "%s: columns that are not read as labels: %s"
            hint = ". To read a column of mentions, head it entities:LABEL, as in entities:LOC."
            log.warning(note + hint * (not sheet.labelled), table.name, ", ".join(unread))
        if sheet.text.guessed:
            name = sheet.text.names[sheet.text.column]
            column = quoted(name) if name else f"{sheet.text.column + 1}, under no header"
            note = f"{table.name}: the text is taken from column {column}. {{text_column}} chooses."
            log.info(Hint(note, text_column=...))
    splits = [table.sheet for table, _ in found if table.sheet and _SPLIT.fullmatch(table.sheet)]
    if len(splits) > 1:
        note = "%s: the sheets %s are read as one split. Save each as a file to keep them apart."
        log.warning(note, file.name, " and ".join(splits))
