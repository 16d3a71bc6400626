"""Dictionaries as tables: CSV, TSV or a sheet, with or without a header."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from lattice.errors import LatticeError
from lattice.io.tables import MAX_TITLE, Row, Table, column_key
from lattice.lexicon.formats.entries import ListRow, ReadLog, is_remark, quoted
from lattice.lexicon.formats.labels import (
    NUMBER,
    USUAL_LABEL,
    are_readings,
    are_usual,
    repeat,
    without_parts_of_speech,
)

_HEADINGS = re.compile(
    r"(?:(?P<word>(?:key)?words?|terms?|entity|entities|(?:entity)?name|text|mention|phrase"
    r"|词[语条汇]?|单词|术语|.{0,4}名称|名[字词]|实体[名词]?|关键[词字]|文本)"
    r"|(?P<label>(?:(?:entity|ner)?(?:labels?|types?|tags?)|category|class"
    r"|.{0,4}类[型别]|标签|分类)\d*)"
    r"|(?P<pos>pos|nature|词性)"
    r"|(?P<other>id|freq(?:uency)?|count|weight|pinyin|notes?|[序编]号|词频|频[次率数]|权重|拼音|备注))"
    r"(?:[(（].*)?"
)
_TOTAL = re.compile(r"(?i)(?:[合总共]\s*计|总数|total|sum)[:：]?|共计?\s*\d+\s*[个条项]")
_BETWEEN_LABELS = re.compile("[|,;，；、]")
_NAME_THEM = "A header with the names `word` and `label` chooses the columns."
_FEW_ROWS = 20  # too few for labels to show themselves by repeating


class Dictionary:
    """Which column of a table holds the words, and which hold their labels."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._doubts: list[str] = []
        self._start = self._header_row() + 1
        self.header = _cells(table.head[self._start - 1].cells) if self._start else []
        self._is_wide = _are_label_headings(self.header)  # each column lists one label's words
        rows = (r for r in table.rows(self._start) if any(r.cells[1:]) or not is_remark(r.cells[0]))
        # Files that were joined end to end repeat their header.
        self._rows = [row for row in rows if not self.header or _cells(row.cells) != self.header]
        self._total = self._rows.pop() if self.header and _ends_in_total(self._rows) else None
        self._values: dict[int, list[str]] = defaultdict(list)  # per column, its filled cells
        for _, cells in self._rows:
            for column, cell in enumerate(_cells(cells)):
                if cell:
                    self._values[column].append(cell)
        columns = sorted(self._values)
        self._texts = [c for c in columns if not _are_numbers(self._values[c])]
        self._numbers = len(columns) - len(self._texts)
        self._word = (self._named("word") or [self._guess_word(min(columns, default=0))])[0]
        self.labels = self._named("label") or self._named("pos") or self._guess_labels()
        named = USUAL_LABEL.fullmatch(table.sheet or "")  # a sheet called 人名 lists such words
        self.sheet_label = [named[0]] if named and not self.labels else []

    def is_word_list(self) -> bool:
        """Whether it says no more than a list does, in which a tab ends each word."""
        first = self._word == min(self._values, default=0)
        if self.table.delimiter != "\t" or self.header or self.labels or not first:
            return False
        for doubt in self._doubts:
            logging.getLogger(__name__).warning("%s: %s", self.table.name, doubt)
        return True

    def rows(self, log: ReadLog) -> Iterator[ListRow]:
        if self._numbers > 8:
            hint = "Save vectors as word2vec text, with spaces between the values."
            raise LatticeError(f"a table with {self._numbers} columns of numbers", hint, log.file)
        if self._word in self.labels:
            raise LatticeError("a table with labels but no words", _NAME_THEM, self.table.name)
        log.doubts += self._doubts
        n_labelled = len(self._values[self.labels[0]]) if self.labels else 0
        if not self.header and 10 * n_labelled > 9 * len(self._rows):
            first = list(filter(None, _cells(self._rows[0][1])))
            if len(first) == 1:
                log.doubts.append(
                    f"{quoted(first[0])} is read as a word. If it is a title, remove it."
                )
        for row in self.table.head[: max(self._start - 1, 0)]:
            log.skip("title", row.line, quoted(" ".join(row.cells).strip()))
        if total := self._total:
            log.skip("remarks", total.line, quoted(" ".join(total.cells).strip()))
        if self._is_wide:
            for line, cells in self._rows:
                named = zip(cells, self.header, strict=False)
                yield from ((line, word, [name]) for word, name in named if name and word.strip())
            return
        tags = {tag for column in self.labels for tag in self._values[column]}
        is_tagged = self.labels == self._named("pos") or (not self.header and tags & {"n", "v"})
        for line, cells in self._rows:
            word, *given = (cells[c] if c < len(cells) else "" for c in (self._word, *self.labels))
            given = _cells(_BETWEEN_LABELS.split(normalize("NFC", "|".join(given))))
            labels = [*filter(None, given), *self.sheet_label]
            yield line, word.strip(" \t"), without_parts_of_speech(labels) if is_tagged else labels

    def _header_row(self) -> int:
        head = [_cells(row.cells) for row in self.table.head]
        for at, cells in enumerate(head[: MAX_TITLE + 1]):
            filled = {c: cell for c, cell in enumerate(cells) if cell}
            rest = [row for row in head[at + 1 :] if row != cells]
            below = {c: [row[c] for row in rest if row[c]] for c in filled}
            named = [cell for cell in filled.values() if heading(cell)]
            if any(cell in below[c] or NUMBER.fullmatch(cell) for c, cell in filled.items()):
                continue
            if len(named) > 1 or (at == 0 and _are_label_headings(cells)):
                return at
            is_title = any(len(list(filter(None, row))) > len(filled) for row in rest)
            if at > self.table.title_rows() or any(map(USUAL_LABEL.fullmatch, filled.values())):
                continue
            if named and len(filled) == 1 and not is_title and at == 0:
                return at
            is_latin = any(_is_over_latin(cell, below[c]) for c, cell in [*filled.items()][1:])
            if len(filled) > 1 and (named or is_latin):
                if not (named and (is_latin or any(map(_are_numbers, below.values())))):
                    self._doubts.append(
                        f"{quoted(' '.join(filled.values()))} is read as the header. If it is a "
                        "word, put the header `word,label` above it."
                    )
                return at
        return -1

    def _named(self, role: str) -> list[int]:
        return [c for c, name in enumerate(self.header) if heading(name) == role]

    def _unnamed(self) -> list[int]:
        return [c for c in self._texts if c >= len(self.header) or not heading(self.header[c])]

    def _guess_word(self, first: int) -> int:
        """The first column of text, unless it plainly holds labels or codes for a later one."""
        columns = [c for c in self._unnamed() if not are_usual(self._values[c])] or [first]
        values = self._values[columns[0]]
        for column in columns[1:]:
            others = self._values[column]
            are_codes = "".join(values).isascii() and len(values) > 2 and not repeat(others)
            is_chinese = not "".join(others).isascii()
            if is_chinese and (are_codes or 3 * len(set(values)) <= len(set(others))):
                if not ("".join(values).isascii() and repeat(values)):
                    self._doubts.append(f"{quoted(others[0])} is read as a word. {_NAME_THEM}")
                return column
        return columns[0]

    def _guess_labels(self) -> list[int]:
        chosen: list[int] = []
        passed: list[int] = []
        columns = [c for c in self._unnamed() if c != self._word and not self._is_wide]
        # The surest go first: a column of notes may stand before the labels.
        for column in sorted(columns, key=lambda c: not are_usual(self._values[c])):
            values = self._values[column]
            filled = (
                cells for _, cells in self._rows[:200] if len(cells) > max(column, self._word)
            )
            if are_readings([(r[self._word].strip(), r[column]) for r in filled if r[column]]):
                continue
            if chosen:
                is_label = are_usual(values) or not set(values).isdisjoint(self._values[chosen[0]])
            else:
                is_label = are_usual(values) or repeat(values) or len(values) <= _FEW_ROWS
                if is_label and not (are_usual(values) or repeat(values) or values[0].isascii()):
                    self._doubts.append(f"{quoted(values[0])} is read as a label. {_NAME_THEM}")
            (chosen if is_label else passed).append(column)
        if passed:
            cell = quoted(self._values[passed[0]][0])
            self._doubts.append(f"the column that holds {cell} is not read. {_NAME_THEM}")
        return chosen


def read_dictionaries(dictionaries: Sequence[Dictionary], log: ReadLog) -> Iterator[ListRow]:
    """A workbook's sheets. Beside a dictionary, a sheet with no header and no labels is notes."""
    has_labels = any(each.labels or each.sheet_label for each in dictionaries)
    for dictionary in dictionaries:
        if dictionary.labels or dictionary.header or dictionary.sheet_label or not has_labels:
            yield from dictionary.rows(log)
        else:
            name = dictionary.table.name.removeprefix(f"{log.file}, ")
            log.doubts.append(f"{name} is not read. If it holds words, put `word` above them.")


def _cells(cells: Sequence[str]) -> list[str]:
    return [cell.strip().strip("\ufeff\u200b") for cell in cells]


def heading(name: str) -> str | None:
    """What a column of this name holds: "word", "label", "pos" or "other"."""
    found = _HEADINGS.fullmatch(column_key(name))
    return found.lastgroup if found else None


def _ends_in_total(rows: Sequence[Row]) -> bool:
    last = [cell for row in rows[1:][-1:] for cell in _cells(row.cells) if cell]
    return bool(last and _TOTAL.fullmatch(last[0])) and all(map(NUMBER.fullmatch, last[1:]))


def _are_label_headings(cells: Sequence[str]) -> bool:
    names = list(filter(None, cells))
    return len(names) > 1 and are_usual(names)


def _is_over_latin(cell: str, below: Sequence[str]) -> bool:
    """Whether a cell is Chinese above Latin labels."""
    return not cell.isascii() and "".join(below).isascii() and repeat(below)


def _are_numbers(values: Sequence[str]) -> bool:
    """Most are enough: a column of frequencies may hold a few such as N/A."""
    return 2 * sum(bool(NUMBER.fullmatch(value)) for value in values) > len(values)
