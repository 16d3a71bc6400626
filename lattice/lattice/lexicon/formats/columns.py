"""What each column of a dictionary holds, going by its values.

A table with no header has terms and perhaps labels, and their values must show which is which.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass

from lattice.errors import LatticeError
from lattice.io.headers import CAPITALS
from lattice.io.tables import Row
from lattice.lexicon.formats.rows import quoted
from lattice.lexicon.formats.tags import (
    NUMBER,
    are_readings,
    are_repetitive,
    are_usual,
    split_labels,
)

_CODE = re.compile(r"[!-~]*\d[!-~]*")
NAME_THEM = "A header with the names `word`, `label`, `id` or `aliases` chooses the columns."
_FEW_ROWS = 20  # too few for labels to show themselves by repeating

Values = dict[int, list[str]]  # by column, its filled cells
Warn = Callable[[str], None]


@dataclass(frozen=True)
class Columns:
    word: int | None
    labels: Sequence[int]
    are_tags: bool  # whether ordinary parts of speech stand among the labels
    id: int | None = None
    aliases: Sequence[int] = ()
    pattern: int | None = None
    known_labels: Container[str] = ()  # the cells under `labels`, as far as they were seen


def guess_columns(rows: list[Row], file: str, warn: Warn) -> Columns:
    """This takes the first of `rows` away, if it is a header with names that are not known."""
    if _is_unlike_the_rest(values := values_of(rows), rows):
        top = shown(rows.pop(0))
        warn(f"{top} is read as the header. If it is a word, put `word,label` above it.")
        values = values_of(rows)
    texts = [column for column in sorted(values) if are_texts(values[column])]
    if (n_numbers := len(values) - len(texts)) > 8:
        hint = "Save vectors as word2vec text, with spaces between the values."
        raise LatticeError(f"a table with {n_numbers} columns of numbers", hint, file)
    word = _word_column(values, texts, file, warn)
    labels = _label_columns({c: values[c] for c in texts if c != word}, word, rows, warn)
    for row in rows:
        row.cells.extend([""] * (max([word, *labels]) + 1 - len(row.cells)))
    is_labelled = labels and 10 * len(values[labels[0]]) > 9 * max(len(rows) - 1, 3)
    first_cells = [cell for row in rows[:1] for cell in row.cells if cell]
    if is_labelled and len(first_cells) == 1 and not split_labels(first_cells[0], ())[1]:
        warn(f"{shown(rows[0])} is read as a word. If it is a title, remove it.")
    elif is_labelled and _may_be_heading(values[labels[0]]):
        warn(f"{shown(rows[0])} is read as a word. If it is the header, rename it. {NAME_THEM}")
    tags = {tag for column in labels for tag in values[column]}
    return Columns(word, labels, bool(tags & {"n", "v"}), known_labels=tags)


def _word_column(values: Values, texts: list[int], file: str, warn: Warn) -> int:
    """The first column of text, unless it holds labels or codes for the next."""
    columns = [column for column in texts if not are_usual(values[column])]
    if len(columns) < 2:
        return columns[0] if columns else min(values, default=0)
    first, second = values[columns[0]], values[columns[1]]
    kinds = [len(set(values[column])) for column in columns]
    if are_repetitive(second) and 3 * kinds[0] > kinds[1]:
        return columns[0]
    if columns == texts and are_repetitive(first) and kinds[0] < min(kinds[1:]):
        if len(first) <= _FEW_ROWS and not all(map(CAPITALS.fullmatch, first)):
            if all(map(CAPITALS.fullmatch, second)):
                cause = f"either {quoted(first[0])} or {quoted(second[0])} could be the label"
                raise LatticeError(cause, NAME_THEM, file)
            warn(f"{quoted(first[0])} is read as a label, since it repeats. {NAME_THEM}")
        return columns[1]
    are_codes = len(first) > 2 and all(map(_CODE.fullmatch, first))
    return columns[1] if are_codes and not "".join(second).isascii() else columns[0]


def _label_columns(columns: Values, word: int, rows: list[Row], warn: Warn) -> list[int]:
    chosen: list[int] = []
    # The surest go first: a column of notes may stand before the labels.
    for column in sorted(columns, key=lambda c: not are_usual(columns[c])):
        values = columns[column]
        pairs = [(cell_at(cells, word), cell_at(cells, column)) for _, cells in rows[:200]]
        if are_readings([pair for pair in pairs if pair[1]]):
            continue
        fits = not set(values).isdisjoint(columns[chosen[0]]) if chosen else are_repetitive(values)
        if fits or are_usual(values):
            chosen.append(column)
        elif not chosen and column > word and len(values) <= _FEW_ROWS:
            chosen.append(column)
            if not values[0].isascii():
                warn(f"{quoted(values[0])} is read as a label. {NAME_THEM}")
        else:
            warn(f"the column that holds {quoted(values[0])} is not read. {NAME_THEM}")
    return chosen


def _is_unlike_the_rest(values: Values, rows: Sequence[Row]) -> bool:
    """Whether the first row has Chinese above a column of numbers, or of Latin labels."""
    return len(rows) > 3 and any(
        not top.isascii()
        and "".join(rest).isascii()
        and (are_repetitive(rest) or not are_texts(rest))
        for column, (top, *rest) in sorted(values.items())[1:]
        if top == cell_at(rows[0].cells, column) and len(rest) > 2
    )


def _may_be_heading(labels: Sequence[str]) -> bool:
    """Whether the first label is an unusual one, and the only one that never comes again."""
    once = [label for label, count in Counter(labels).items() if count == 1]
    return once == [labels[0]] and not (are_usual(once) or CAPITALS.fullmatch(labels[0]))


def values_of(rows: Iterable[Row]) -> Values:
    values: Values = defaultdict(list)
    for row in rows:
        for column, cell in enumerate(map(stripped, row.cells)):
            if cell:
                values[column].append(cell)
    return values


def stripped(cell: str) -> str:
    return cell.strip().strip("\ufeff\u200b")


def cell_at(cells: Sequence[str], column: int | None) -> str:
    return "" if column is None or column >= len(cells) else stripped(cells[column])


def shown(row: Row) -> str:
    return quoted(" ".join(row.cells).strip())


def is_text(cell: str) -> bool:
    return bool(cell) and not NUMBER.fullmatch(cell)


def are_texts(values: Sequence[str]) -> bool:
    """Half must be: a column of frequencies may hold a few such as N/A."""
    return 2 * sum(map(is_text, values)) >= len(values)
