"""One table's rows as records."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.records import Record, first_records, tagged
from lattice.corpus.tabular.headers import TextColumn
from lattice.corpus.tabular.labels import Labels, find_labels
from lattice.corpus.tabular.rows import FORMULA, Header
from lattice.corpus.tags import parse_tag
from lattice.errors import LatticeError
from lattice.io.tables import Row, Table


@dataclass(frozen=True)
class Sheet:
    """What each column of one table holds."""

    name: str
    header: Header
    text: TextColumn
    labels: Labels
    delimiter: str | None
    tag_column: int | None = None  # set if a row is one token, and not a document

    @classmethod
    def of(cls, table: Table, text: TextColumn) -> "Sheet":
        tags = tag_column(table, text.start)
        if tags is not None and table.columns(text.start)[0] != text.column:
            cause = "each row is one token with its tag, but the tokens are not the first column"
            hint = "Remove the columns before them, and leave a blank row between sentences."
            raise LatticeError(cause, hint, table.name)
        rows = [row.cells for row in table.head[text.start :]]
        labels = find_labels(text.names, text.column, rows) if tags is None else Labels()
        header = Header(text.names, tuple(sorted({text.column, *labels.columns})), table.sheet)
        return cls(table.name, header, text, labels, table.delimiter, tags)

    @property
    def labelled(self) -> bool:
        return bool(self.labels.columns) or self.tag_column is not None

    def groups(self, table: Table) -> Iterable[list[Row]]:
        """The rows of each document."""
        rows: Iterable[Row] = map(self._fitted, table.rows(self.text.start))
        if self.tag_column is not None:  # a blank row leaves a gap in the numbers
            runs = groupby(enumerate(rows), lambda each: each[1].line - each[0])
            return ([row for _, row in run] for _, run in runs)
        names = list(self.text.names)  # they come again where files were joined
        rows = (row for row in rows if len(names) < 2 or row.cells != names)
        if self.labels.span:
            return self._by_text(rows)
        if self.labels.annotation is not None:
            tasks = groupby(rows, lambda row: (self._id(row), row.cells[self.text.column]))
            return (list(task) for _, task in tasks)
        return ([row] for row in rows)

    def parse(self, rows: list[Row], conventions: Conventions) -> Record:
        cells = [row.cells for row in rows]
        if self.tag_column is not None:
            tags = [each[self.tag_column].strip() for each in cells]
            return tagged([each[self.text.column] for each in cells], tags)
        text, id = cells[0][self.text.column], self._id(rows[0])
        if not self.labelled:
            return Record(text, None, id)
        read = partial(self.labels.record, text, conventions=conventions)
        try:
            return replace(read(cells), id=id)
        except LatticeError:  # read the rows apart, so that the error names the faulty one
            first_records(((row.line, [row.cells]) for row in rows), read, self.name)
            raise

    def _id(self, row: Row) -> str | None:
        ids = (str(row.cells[i]) for i, n in enumerate(self.header.names) if n.lower() == "id")
        return next(ids, None)

    def _fitted(self, row: Row) -> Row:
        """The row with as many cells as the header has."""
        width, cells = len(self.header.names), row.cells
        if self.delimiter and width == 1:  # nothing to separate, so they belong to the text
            cells = [self.delimiter.join(cells).rstrip(self.delimiter)]
        if extra := "".join(cells[width:]).strip():
            raise LatticeError(
                f"the row has more cells than the {width} columns: {quoted(extra)} is left over",
                f"Put quotation marks around a cell that holds {self.delimiter!r}.",
                self.name,
                row.line,
            )
        if self.delimiter and self.labels.mentions:  # as `predict` guarded them
            cells = [c[1:] if c.startswith("'") and FORMULA.match(c) else c for c in cells]
        return Row(row.line, cells[:width])

    def _by_text(self, rows: Iterable[Row]) -> Iterable[list[Row]]:
        texts: dict[str, list[Row]] = {}
        text = ""
        for row in rows:
            own = row.cells[self.text.column]
            # A text that is merged over its spans' rows, or typed once, is in the first alone.
            text = own if own.strip() or not self.labels.spans([row.cells]) else text
            texts.setdefault(text, []).append(row)
        return texts.values()


def tag_column(table: Table, start: int) -> int | None:
    """The last column, if each row is one token with its tag there."""
    rows, columns = table.head[start:], table.columns(start)
    if len(columns) < 2:
        return None
    tags = [parse_tag(row.cells[columns[-1]].strip()) for row in rows]
    telling = any(tag and (tag.label or tag.letter == "O") for tag in tags)  # B may be a grade
    return columns[-1] if telling and sum(map(bool, tags)) >= 0.8 * len(rows) else None
