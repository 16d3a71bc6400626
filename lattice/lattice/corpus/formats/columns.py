"""Columns: a token a row, with its tag last, and a blank line between sentences.

A corpus of millions of rows has only thousands of different ones. Arrow numbers the distinct
lines, Python parses each of those once, and all else is done on arrays of the numbers.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lattice.corpus.documents import Block, Document
from lattice.corpus.layouts import CorpusFile, Layout, Part
from lattice.corpus.notes import Notes, quoted
from lattice.corpus.tables import cells
from lattice.corpus.tags import parse_tag
from lattice.corpus.tokens import TAG_FORMS, Sentences, assemble, has_positions, without_position
from lattice.errors import LatticeError
from lattice.io.text import decode
from lattice.texts import Ints

log = logging.getLogger(__name__)

# The kinds of row. The first three hold a token.
TOKEN, EMPTY_TOKEN, BARE_TAG, BLANK, BREAK, COMMENT, SKIPPED = range(7)

_SEPARATORS = ("", ",", ";", "|")  # "" stands for spaces and tabs
_BREAK = re.compile(r'"?-{3,}"?[ \t,;|]*|-DOCSTART-.*')
_COMMENT = re.compile(r"#++ *+(?:[\w.-]+ *[=:]|\S+ +\S+ +\S|id |newdoc|newpar).*")
_HEADER = re.compile(r"(?:ner|bio|bmes|bioes)?[_-]?(?:tag|label|target|ner|bio)s?|标签|标注", re.I)
_QUOTED = re.compile(r'\A"(.+)"\Z')  # as a spreadsheet saves a cell
_QUOTED_CHARACTER = re.compile(r'"(?:[^"]|"")"')
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
_CACHED_LINE = 200  # bytes; longer lines seldom come twice


class Row(NamedTuple):
    kind: int
    token: str = " "
    tag: str = "O"


@dataclass(frozen=True, kw_only=True)
class Columns(Layout):
    format = "columns"
    separator: str
    width: int  # fields in a row
    header: str | None
    positions: bool

    def parts(self, file: CorpusFile, size: int) -> Iterator[Part]:
        blank = rf"[ \t\r{self.separator}]*"
        # Not before a tag that stands alone, for which the blank line is a token.
        token = rf'(?=[^\s{self.separator}]|[ \t]+\S+[ \t]+\S|{blank}\n)(?!"")'
        return file.cut(size, re.compile(rf"\n(?:-{{3,}})?{blank}\n{token}".encode()))

    def documents(self, part: Part, notes: Notes) -> Sequence[Document]:
        return list(self.block(part, notes))

    def block(self, part: Part, notes: Notes) -> Block:
        lines, ids = _number_lines(part.data)
        row_kinds, tokens, tags = map(list, zip(*self._rows(lines, ids, part, notes), strict=True))
        kinds = np.array(row_kinds, np.uint8).take(ids)  # line by line

        def note(name: str, at: Ints) -> None:
            def example(i: int) -> tuple[int, str]:
                return part.line + int(at[i]), quoted(lines[ids[at[i]]].decode().rstrip("\r\n"))

            notes.add_many(name, len(at), example)

        if BARE_TAG in row_kinds:
            # A line feed as a token makes its row two lines: a blank one, then the tag.
            fed = 1 + np.flatnonzero((kinds[1:] == BARE_TAG) & (kinds[:-1] == BLANK))
            kinds[fed - 1], kinds[fed] = SKIPPED, TOKEN
            ids[fed] += len(tokens)
            tokens, tags = tokens + ["\n"] * len(tokens), tags * 2
        if BARE_TAG in row_kinds or EMPTY_TOKEN in row_kinds:
            note("empty_tokens", np.flatnonzero((kinds == BARE_TAG) | (kinds == EMPTY_TOKEN)))
        others = np.flatnonzero(kinds >= BLANK)  # the lines that hold no token
        note("comments", others[kinds[others] == COMMENT])
        tokens_before = others - np.arange(len(others))
        token_ids = ids[kinds < BLANK]
        edges = np.concatenate([[0], tokens_before[kinds[others] <= BREAK], [len(token_ids)]])
        bounds = edges[np.diff(edges, prepend=-1) > 0]

        def line_of(token: int) -> int:
            return part.line + token + int(np.searchsorted(tokens_before, token, "right"))

        block = assemble(Sentences(tokens, token_ids, tags, token_ids, bounds, line_of), notes)
        return block if self.labelled else Block(block.texts, None)

    def _rows(self, lines: list[bytes], ids: Ints, part: Part, notes: Notes) -> list[Row]:
        rows: list[Row] = []
        parse = _cached(self) if max(map(len, lines)) <= _CACHED_LINE else self.parse
        try:
            rows.extend(map(parse, lines))
        except LatticeError as error:
            line = part.line + int(np.argmax(ids == len(rows)))
            raise LatticeError(error.cause, error.hint, notes.file, line) from None
        return rows

    def parse(self, data: bytes) -> Row:
        line = decode(data, "").removesuffix("\n").removesuffix("\r")
        if line.startswith("\ufeff") and line[1:2] not in ("\t", " "):
            line = line[1:]  # the mark of a file that was joined on
        if not line.replace(self.separator or " ", "").strip():
            return Row(BLANK)
        if _BREAK.fullmatch(line.strip()):
            return Row(BREAK)
        if line == self.header:
            return Row(SKIPPED)
        fields = _fields(line, self.separator)
        tag = fields[-1] if self.labelled else "O"
        if not parse_tag(tag) and _COMMENT.fullmatch(line):
            return Row(COMMENT)
        if self.labelled and len(fields) == 1 and (not parse_tag(tag) or line.startswith(tag)):
            raise _bad_row(line, "needs both a token and a tag")
        if not parse_tag(tag):
            raise _bad_row(line, f"ends in {quoted(tag)}, which is not a tag", TAG_FORMS)
        if len(fields) > 3 and not fields[2].isascii() and _is_telling(fields[1]):
            raise _bad_row(line, "holds more than one token with its tag")
        if len(fields) > self.width:
            raise _bad_row(line, f"has {len(fields)} fields where other rows have {self.width}")
        if not self.separator and line[0] in " \t" and len(fields) < self.width:
            if line[1] in " \t":
                return Row(TOKEN, line[0], tag)
            fields = ["", *fields]
        if token := fields[0]:
            return Row(TOKEN, without_position(token) if self.positions else token, tag)
        return Row(BARE_TAG if len(fields) == 2 else EMPTY_TOKEN, " ", tag)


def detect(file: CorpusFile, forced: bool) -> Layout | None:
    if file.eager and not forced:
        if any(_is_tagged(row) and _is_lone_character(row) for row in _table(file.rows, "")):
            log.warning("%s is read as plain text. For columns, add --format columns.", file.name)
        return None
    lines = [row for row in file.rows if not _BREAK.fullmatch(row.strip())]
    lines = [line for line in lines if not _COMMENT.fullmatch(line)]
    _refuse_bare_returns(file, lines)
    readings = {mark: _table(lines, mark) for mark in _SEPARATORS}
    separator = max(readings, key=lambda mark: sum(map(_is_tagged, readings[mark])))
    table, header = readings[separator], None
    if table and len(table[0]) > 1 and _HEADER.fullmatch(table[0][-1]):
        table, header = table[1:], lines[0]
    labelled = _is_labelled(table) or (forced and 2 * sum(len(f) > 1 for f in table) >= len(table))
    if not (labelled or forced or _is_characters(table, file)):
        return None
    if not forced and 2 * sum(map(_is_sentence, table)) >= len(table):
        return None
    _refuse_misplaced(file, table)
    widths = Counter(len(fields) for fields in table if _is_tagged(fields))
    positions = has_positions([fields[0] for fields in table])
    return Columns(
        labelled=labelled,
        variant="with word positions" if positions else "",
        separator=separator,
        width=max(widths, key=lambda w: (widths[w], w), default=2) if labelled else 1,
        header=header,
        positions=positions,
    )


def _table(lines: list[str], separator: str) -> list[list[str]]:
    """The fields of the lines that have any."""
    return [_fields(line, separator) for line in lines if line.strip(f"{separator} \t")]


def _is_tagged(fields: list[str]) -> bool:
    return len(fields) > 1 and parse_tag(fields[-1]) is not None


def _is_telling(field: str) -> bool:
    """Whether a field is an entity's tag, and not one letter that marks a word's edge."""
    tag = parse_tag(field)
    return tag is not None and bool(tag.type or tag.letter == "O")


def _has_type(field: str) -> bool:
    return field[:1].isupper() and _is_telling(field) and field != "O"


def _is_labelled(table: list[list[str]]) -> bool:
    """Whether these rows are tokens and tags, be they damaged, rather than lines of prose."""
    tags = [fields[-1].upper() for fields in table if _is_tagged(fields)]
    lone = sum(map(_is_lone_character, table))
    # A line of prose can end in a letter, as `北京 B` does; a corpus has O or types as well.
    telling = any(len(tag) > 1 for tag in tags) or (len(tags) > 1 and bool({*"OIM"} & {*tags}))
    if telling and (2 * len(tags) >= len(table) or 5 * len(tags) >= len(table) >= 15):
        return True
    return 2 * lone > len(table) and (lone >= 3 or "O" in tags or len(tags) > 1)


def _is_lone_character(fields: list[str]) -> bool:
    """One character beside short ASCII fields: a row of columns, whatever is wrong with it."""
    wide = [field for field in fields if not field.isascii()]
    return 2 <= len(fields) <= 4 and len(wide) == 1 and len(without_position(wide[0])) == 1


def _is_sentence(fields: list[str]) -> bool:
    """Whether a row is a whole sentence's tags, alone or after its tokens."""
    if len(fields) < 2 or not (_is_telling(fields[-2]) and _is_telling(fields[-1])):
        return False
    if len(fields) == 2:
        return _has_type(fields[0])  # `O O` may be the letter and its tag
    return _is_telling(fields[0]) or not (fields[1].isascii() or fields[2].isascii())


def _is_characters(table: list[list[str]], file: CorpusFile) -> bool:
    """Whether these are sentences in one column with no tags, as test sets are handed out."""
    single = sum(len(fields) == 1 and len(without_position(fields[0])) == 1 for fields in table)
    breaks = len(file.sample) - 1 - len(table)
    return single >= max(20, 0.95 * len(table)) and 0 < 4 * breaks < single


def _refuse_bare_returns(file: CorpusFile, lines: list[str]) -> None:
    rows = lines[0].split("\r") if len(lines) == 1 else []
    if len(rows) > 2 and _is_labelled(_table(rows, "")):
        cause = r"the lines end in a bare \r, and only \n and \r\n end a line"
        raise LatticeError(cause, "Save the file with Unix or Windows line ends.", file.name, 1)


def _refuse_misplaced(file: CorpusFile, table: list[list[str]]) -> None:
    """Refuse columns that would read without a fault, but whose token or tag is elsewhere."""
    wide = [row for row in table if len(row) > 2]
    unlike_tokens = [row for row in wide if row[0].isascii()]
    tokens_within = sum(not "".join(row[1:-1]).isascii() for row in unlike_tokens)
    typed = [row for row in wide if any(map(_has_type, row[1:-1]))]
    if len(unlike_tokens) >= max(2, 0.9 * len(table)) and 2 * tokens_within > len(table):
        cause, hint = "the first column holds numbers or names, not tokens", "Remove that column."
    elif typed and all(row[-1] in ("B", "I", "M", "E", "S") for row in table):
        cause, hint = "the last column marks words, not entities", "Put the entities' tags last."
    elif len(table) > 1 and all(_LANGUAGE.match(row[0]) for row in table):
        cause, hint = "every token begins with a language, as in WikiANN", "Remove that prefix."
    else:
        return
    raise LatticeError(cause, hint, file.name, file.first_line)


def _fields(line: str, separator: str) -> list[str]:
    """A line's fields. Only a spreadsheet's separator can leave the first one empty."""
    if separator:
        fields = cells(line, separator)
        if line.startswith(separator * 2):
            fields[:2] = [separator]
        return [fields[0].strip(" ") or fields[0], *filter(None, map(str.strip, fields[1:]))]
    token, tab, rest = line.strip(" \t").partition("\t")
    if not tab or rest.isspace():
        token, _, rest = token.partition(" ")
    fields = [token.rstrip(" "), *rest.split()]
    if len(fields) == 1:
        fields = token.split() or fields  # perhaps a full-width space separates them
    if '"' in line and (_QUOTED_CHARACTER.fullmatch(fields[0]) or _QUOTED.fullmatch(fields[-1])):
        return [_QUOTED.sub(r"\1", field).replace('""', '"') for field in fields]
    return fields


def _bad_row(line: str, fault: str, advice: str = "") -> LatticeError:
    hint = f"{advice} Mend the row; or, if this file is plain text, add --format text."
    return LatticeError(f"the row {quoted(line)} {fault}", hint.lstrip())


@lru_cache(maxsize=4)
def _cached(layout: Columns) -> Callable[[bytes], Row]:
    return lru_cache(maxsize=1 << 17)(layout.parse)


def _number_lines(data: bytes) -> tuple[list[bytes], Ints]:
    """The distinct lines in the order first seen, and each line's index among them."""
    import pyarrow as pa

    data = data if data.endswith(b"\n") else data + b"\n"
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    offsets = np.zeros(len(ends) + 1, np.int32)
    np.add(ends, 1, out=offsets[1:], casting="unsafe")
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    numbered = pa.Array.from_buffers(pa.binary(), len(ends), buffers).dictionary_encode()
    ids = np.frombuffer(numbered.indices.buffers()[1], np.int32, len(ends))
    return numbered.dictionary.to_pylist(), ids.astype(np.intp)
