"""Dictionaries as tables: CSV, TSV, sheets and JSON. A header says what each column holds."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any
from unicodedata import normalize

from lattice.errors import LatticeError
from lattice.io.headers import Header, find_header, header_at, listed, role_of, unclear
from lattice.io.tables import Row, Table, is_blank
from lattice.lexicon.formats.columns import (
    NAME_THEM,
    Columns,
    are_texts,
    cell_at,
    guess_columns,
    is_text,
    shown,
    stripped,
    values_of,
)
from lattice.lexicon.formats.rows import ListRow, ReadLog, is_remark, quoted
from lattice.lexicon.formats.tags import (
    NUMBER,
    USUAL_LABEL,
    are_repetitive,
    are_usual,
    split_labels,
    without_parts_of_speech,
)

HEADINGS = {
    "word": r"(key)?words?|terms?|entity|entities|(entity)?name|text|mention|phrase"
    r"|词[语条汇]?|单词|术语|名[称字词]|实体(名称?|词)?|关键[词字]|文本",
    "label": r"((entity|ner)?(labels?|types?|tags?)|category|class"
    r"|(.{0,4}类[型别]|标签|分类)(名称)?)\d*",
    "id": r"id|code|编[码号]|代码",
    "aliases": r"(alias(es)?|synonyms?|.{0,4}(别[名称]|简称)|同义词)\d*",
    "pattern": r"patterns?|regexp?|正则(表达式)?",
    "pos": r"pos|nature|词性",
    "other": r"freq(uency)?|count|weight|pinyin|notes?|序号|词频|频[次率数]|权重|拼音|备注",
    # Such as 药品名称 and ICD编码. They serve where no column has the plain heading.
    "qualified word": r".{1,4}名称|.{0,4}全称|标准[词名]",
    "qualified id": r".{1,6}(编[码号]|代码)|(entity|term|concept|kb)id",
}
_TOTAL = re.compile(r"(?i)(?:[合总共]\s*计|总数|total|sum)[:：]?|共计?\s*\d+\s*[个条项]")
_BETWEEN_LABELS = re.compile("[|,;，；、]")
# Names of drugs and operations hold , and 、 anywhere, and ; inside brackets.
_BETWEEN_ALIASES = re.compile("[|｜\r\n]|[;；](?![^(（|]{0,200}[)）])")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_PRINTED_LIST = re.compile(rf"\[(?:(?:{_QUOTED.pattern})[, ]*)*+\]")  # as pandas saves a list
_REMARKS = re.compile(r"(?m)^(?:#|//|```).*")  # around JSON


def read_tables(tables: Sequence[Table], log: ReadLog) -> Iterator[ListRow]:
    """A file's table, or a workbook's sheets. Beside a dictionary, a bare sheet holds notes."""
    dictionaries = [Dictionary(table, _header(table), log) for table in tables]
    has_labels = any(each.has_labels for each in dictionaries)
    for dictionary in dictionaries:
        if dictionary.has_labels or dictionary.header or not has_labels:
            yield from dictionary.rows()
        else:
            dictionary.warn("not read. If it holds words, put `word` above them.")


class Dictionary:
    """A table, and what each of its columns holds."""

    def __init__(self, table: Table, header: Header, log: ReadLog) -> None:
        self.header, self._table, self._log = header, table, log
        self._is_wide = bool(header) and not any(header.roles)  # each column lists a label's words
        self._rows = self._data_rows()
        if header:
            self._columns = Columns(None, (), False) if self._is_wide else self._named_columns()
        else:
            self._rows = rows = list(self._rows)  # the first label may come late
            self._columns = guess_columns(rows, table.name, self.warn)
        named = USUAL_LABEL.fullmatch(table.sheet or "")  # a sheet called 人名 lists such words
        self._sheet_labels = [named[0]] if named and not self._columns.labels else []
        self.has_labels = bool(self._columns.labels or self._sheet_labels or self._is_wide)

    def warn(self, text: str) -> None:
        self._log.warn(f"sheet {self._table.sheet}: {text}" if self._table.sheet else text)

    def rows(self) -> Iterator[ListRow]:
        if self._is_wide:
            for line, cells in self._rows:
                named = zip(cells, self.header.names, strict=False)
                yield from (ListRow(line, word, [name]) for word, name in named if name and word)
            return
        columns, split = self._columns, {}  # few different cells hold labels
        for line, cells in self._rows:
            word = "" if columns.word is None else cells[columns.word].strip(" \t")
            if (given := "|".join([cells[c] for c in columns.labels])) not in split:
                split[given] = self._labels(given)
            labels = split[given]
            if columns.labels and not labels and sum(map(bool, cells)) == 1:
                word, labels = split_labels(word, columns.known_labels)  # by another separator
            aliases = [alias for column in columns.aliases for alias in _aliases(cells[column])]
            id, pattern = cell_at(cells, columns.id), cell_at(cells, columns.pattern)
            yield ListRow(line, word, labels, id, aliases, pattern)

    def _labels(self, cells: str) -> list[str]:
        labels = filter(None, map(stripped, _items(normalize("NFC", cells), _BETWEEN_LABELS)))
        tags = [*dict.fromkeys(labels), *self._sheet_labels]
        return without_parts_of_speech(tags) if self._columns.are_tags else tags

    def _data_rows(self) -> Iterable[Row]:
        """Without titles, comments, a total, and the headers of files that were joined."""
        header, log, names = self.header, self._log, self.header.names
        for title in header.titles:
            log.skip("title", title.line, shown(title))
        width = max((column + 1 for column, name in enumerate(names) if name), default=0)
        unnamed = [column for column in range(width) if not names[column]]
        is_reported = False
        for row, following in pairwise(chain(self._table.rows(header.start), [None])):
            assert row is not None
            cells = row.cells
            if is_remark(cells[0]) and not any(cells[1:]):
                continue
            if not header:
                yield row
            elif following is None and _is_total(cells):
                log.skip("remarks", row.line, shown(row))
            elif names[0] not in cells[0] or tuple(map(stripped, cells[: len(names)])) != names:
                if "".join(cells[width:]).strip() and header.columns("pattern"):
                    advice = "Put a pattern that holds the separator in quotation marks."
                    log.bad_row(row.line, "the row has more cells than the header", advice)
                    continue
                stray = cells[width:] + [cells[column] for column in unnamed]
                if (
                    stray
                    and not is_reported
                    and (texts := [c for c in stray if is_text(c.strip())])
                ):
                    is_reported = True
                    found = f"as {quoted(texts[0])} on line {row.line}"
                    self.warn(f"cells with no heading above them, such {found}, are not read.")
                yield row

    def _named_columns(self) -> Columns:
        header, values = self.header, values_of(self._table.head[self.header.start :])
        word, pattern, id = self._one("word"), self._one("pattern"), self._one("id")
        labels, aliases = (
            header.columns("label") or header.columns("pos"),
            header.columns("aliases"),
        )
        if word is None and pattern is None:
            unnamed = [c for c, role in enumerate(header.roles) if role is None and c in values]
            texts = [c for c in unnamed if are_texts(values[c])] or unnamed
            # In 代码,简称,地区 the column after the aliases is not their term.
            if len(texts) > 1 or not (texts or aliases) or (aliases and texts[:1] > aliases[:1]):
                cause = "no heading says which column holds the words: there are "
                raise LatticeError(cause + listed(header.names), NAME_THEM, self._table.name)
            word = texts[0] if texts else None
        used = {word, pattern, id, *labels, *aliases, *header.columns("other")}
        if unread := listed(name for c, name in enumerate(header.names) if c not in used):
            self.warn(f"columns that are not read: {unread}. {NAME_THEM}")
        terms = [alias for column in aliases for cell in values[column] for alias in _aliases(cell)]
        with_commas = [alias for alias in terms if re.search("[,，、]", alias)]
        if 4 * len(with_commas) > len(terms):
            self.warn(f"{quoted(with_commas[0])} is read as one alias. Put | between several.")
        known = {label for column in labels for label in values[column]}
        return Columns(word, labels, not header.columns("label"), id, aliases, pattern, known)

    def _one(self, role: str) -> int | None:
        found = self.header.columns(role) or self.header.columns(f"qualified {role}")
        if len(found) > 1:
            names = [self.header.names[column] for column in found]
            raise unclear(
                f"more than one column could hold the {role}s:", names, None, self._log.file
            )
        return found[0] if found else None


def _header(table: Table) -> Header:
    """A header has known headings, or is all usual labels, as `人名,地名` is."""
    if not table.head:
        return Header((), ())
    top = header_at(table, 0, HEADINGS)
    names = list(filter(None, top.names))
    if len({*top.roles} - {None}) > 1 or (len(names) > 1 and are_usual(names)):
        return top
    header = find_header(table, HEADINGS)
    named = [column for column, role in enumerate(header.roles) if role]
    if len(named) > 1 or (named and not _is_entry(table, header, named[0])):
        return header
    return Header((), ())


def _is_entry(table: Table, header: Header, named: int) -> bool:
    """Whether a row with one heading has it by chance, as `名称,LOC` and `王安,name` do."""
    names, role, below = header.names, header.roles[named], values_of(table.head[header.start :])
    others = [column for column, name in enumerate(names) if name and column != named]
    if any(names[c] in below[c] or are_usual([names[c], *below[c]]) for c in others):
        return True
    if role in ("label", "pos", "pattern"):
        return False
    if not others:
        return table.title_rows() >= header.start
    letters = "".join([names[named], *below[named]])
    is_latin = letters.isascii() and letters.isalpha() and not names[others[0]].isascii()
    return named > others[0] and (
        is_latin or ("word" in str(role) and are_repetitive(below[named]))
    )


def is_json_dictionary(start: str) -> bool:
    """Whether JSON begins with an object that has a term. One with a `text` is a document."""
    try:
        first, _ = json.JSONDecoder().raw_decode(_REMARKS.sub("", start).lstrip("[ \t\n"))
    except (ValueError, RecursionError):
        return False
    if not isinstance(first, dict) or "text" in first:
        return False
    roles = {role_of(key, HEADINGS) for key, value in first.items() if isinstance(value, str)}
    return "pattern" in first or bool(roles & {"word", "qualified word", "pattern"})


def read_json(text: str, log: ReadLog) -> Iterator[ListRow]:
    """Objects, one per line or in an array, whose keys are headings. As in spaCy's files for its
    entity ruler, `pattern` is a plain term."""
    text = _REMARKS.sub("", text)
    is_array = text.lstrip().startswith("[")
    objects: list[tuple[int, dict[str, str]]] = []
    for line, row in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            found = json.loads(row) if is_array else [json.loads(row)] if row.strip() else []
            objects += [(number, _json_cells(each)) for number, each in enumerate(found, line)]
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            log.bad_row(line, f"not a dictionary's JSON ({getattr(error, 'msg', error)})")
    keys = list(dict.fromkeys(key for _, cells in objects for key in cells))
    rows = (Row(line, [cells.get(key, "") for key in keys]) for line, cells in objects)
    table = Table(log.file, chain([Row(0, keys.copy())], rows))
    if table.head:
        yield from Dictionary(table, header_at(table, 0, HEADINGS), log).rows()


def _json_cells(record: Any) -> dict[str, str]:
    if not isinstance(record, dict):
        raise ValueError("an entry must be an object")
    if isinstance(tokens := record.get("pattern"), list):
        if not all(
            isinstance(t, dict) and [*map(str.upper, t)] in (["TEXT"], ["ORTH"]) for t in tokens
        ):
            raise ValueError("a pattern of tokens may give only their TEXT")
        joined = "\0".join(str(text) for token in tokens for text in token.values())
        record["pattern"] = re.sub(r"(?a)(?<=\w)\0(?=\w)", " ", joined).replace("\0", "")
    cells = {}
    for key, value in record.items():
        items = value if isinstance(value, list) else [] if value is None else [value]
        cells["word" if key == "pattern" else key] = "|".join(map(str, items))
    return cells


def _items(cell: str, separator: re.Pattern[str]) -> list[str]:
    if _PRINTED_LIST.fullmatch(cell.strip()):
        return list(map("".join, _QUOTED.findall(cell)))
    return separator.split(cell)


def _aliases(cell: str) -> list[str]:
    items = [] if is_blank(cell) else _items(cell, _BETWEEN_ALIASES)
    return list(filter(None, map(str.strip, items)))


def _is_total(cells: Sequence[str]) -> bool:
    first, *rest = [*filter(None, map(stripped, cells))] or [""]
    return bool(_TOTAL.fullmatch(first)) and all(map(NUMBER.fullmatch, rest))
