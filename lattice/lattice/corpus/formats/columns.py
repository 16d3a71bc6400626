"""Columns: one token per row, beside its tag, and a blank line between sentences.

A corpus of millions of rows has only thousands of different ones. Arrow numbers the distinct
lines, Python parses each of those once, and all else is done on arrays of the numbers.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Block, Document
from lattice.corpus.formats.dialect import BREAK_ROW, COMMENT_ROW, Dialect, Sample, is_telling
from lattice.corpus.formats.reader import CORRECTIONS, CorpusFile, Reader, Segment, or_text
from lattice.corpus.formats.records import distinct_entities
from lattice.corpus.formats.tokens import TAG_FORMS, assemble, without_position
from lattice.corpus.tags import parse_tag
from lattice.errors import LatticeError
from lattice.io.text import decode
from lattice.texts import Ints

# The kinds of row. The first three hold a token.
TOKEN, EMPTY_TOKEN, BARE_TAG, BLANK, BREAK, COMMENT, SKIPPED = range(7)

_CACHED_LINE = 200  # bytes; longer lines seldom come twice


class Row(NamedTuple):
    kind: int
    token: str = " "
    tags: tuple[str, ...] = ()  # one for each layer
    number: str = ""  # of its sentence, or of its place in that


@dataclass(frozen=True, kw_only=True)
class Columns(Reader):
    format = "columns"
    options = ("encoding", "scheme")
    dialect: Dialect

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        return not file.eager and Sample(file).is_columns()

    @classmethod
    def open(cls, file: CorpusFile) -> "Columns":
        dialect = Sample(file).dialect()
        layers = len(dialect.layers)
        variants = ["with word positions"] * dialect.positions + [f"{layers} layers"] * (layers > 1)
        if any(row.startswith("# predicted =") for row in file.rows):
            variants = [CORRECTIONS]
        return cls(labelled=bool(layers), variant=", ".join(variants), dialect=dialect)

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        separator, numbered = self.dialect.separator, self.dialect.numbered
        blank = rf"[ \t\r{separator}]*"
        # Not before a tag that stands alone, for which the blank line is a token.
        token = rf'(?=[^\s{separator}]|[ \t]+\S+[ \t]+\S|{blank}\n)(?!"")'
        boundary = rf"\n(?:-{{3,}})?{blank}\n{token}"
        if numbered is not None:
            mark = re.escape(self.dialect.leading_separator)
            cell = rf"[^{mark}\n]"
            before = rf"(?:{cell}*+{mark}){{{numbered}}}"
            if first := re.escape(self.dialect.first_number):
                boundary += rf"|\n(?={before}[ \"]*{first}\"?{mark})"
            else:  # after a row whose number the next does not repeat
                row = rf"^(?!#){before}({cell}*+){mark}.*\n"
                boundary = rf"{row}(?:{blank}\n)*+(?=(?!#){before}(?!\1{mark}){cell}++{mark})"
        return file.cut(size, re.compile(boundary.encode(), re.MULTILINE))

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        return list(self.block(segment, diagnostics))

    def block(self, segment: Segment, diagnostics: Diagnostics) -> Block:
        lines, ids = _number_lines(segment.data)
        rows = self._rows(lines, ids, segment, diagnostics)
        row_kinds, tokens = [row.kind for row in rows], [row.token for row in rows]
        first_line = segment.line
        del segment  # reusing its memory costs far less than getting more from the system
        kinds = np.array(row_kinds, np.uint8).take(ids)  # line by line

        def note(name: str, at: Ints) -> None:
            def example(i: int) -> tuple[int, str]:
                return first_line + int(at[i]), quoted(lines[ids[at[i]]].decode().rstrip("\r\n"))

            diagnostics.add_many(name, len(at), example)

        if BARE_TAG in row_kinds:
            # A line feed as a token makes its row two lines: a blank one, then the tag.
            fed = 1 + np.flatnonzero((kinds[1:] == BARE_TAG) & (kinds[:-1] == BLANK))
            kinds[fed - 1], kinds[fed] = SKIPPED, TOKEN
            ids[fed] += len(tokens)
            tokens, rows = tokens + ["\n"] * len(tokens), rows * 2
        if BARE_TAG in row_kinds or EMPTY_TOKEN in row_kinds:
            note("empty_tokens", np.flatnonzero((kinds == BARE_TAG) | (kinds == EMPTY_TOKEN)))
        others = np.flatnonzero(kinds >= BLANK)  # the lines that hold no token
        note("comments", others[kinds[others] == COMMENT])
        tokens_before = others - np.arange(len(others))
        token_ids = ids[kinds < BLANK]
        edges = np.concatenate([[0], tokens_before[kinds[others] <= BREAK], [len(token_ids)]])
        if self.dialect.numbered is not None:
            edges = edges[[0, -1]] if self.dialect.numbers_sentences else edges
            edges = np.union1d(edges, self._first_tokens(rows, token_ids))
        bounds = edges[np.diff(edges, prepend=-1) > 0]

        def line_of(token: int) -> int:
            return first_line + token + int(np.searchsorted(tokens_before, token, "right"))

        def layer(number: int) -> Block:
            tags = [row.tags[number] if row.tags else "O" for row in rows]
            return assemble(tokens, tags, token_ids, bounds, line_of, diagnostics)

        if len(self.dialect.layers) < 2:
            return layer(0) if self.labelled else Block(layer(0).texts, None)
        layers = zip(*map(layer, range(len(self.dialect.layers))), strict=True)
        documents = []
        for start, versions in zip(bounds.tolist(), layers, strict=False):
            text, entities = versions[0].text, [e for each in versions for e in each.entities or ()]
            distinct = distinct_entities(text, entities, diagnostics, line_of(start))
            documents.append(Document(text, distinct))
        return Block.of(documents)

    def _first_tokens(self, rows: list[Row], ids: Ints) -> Ints:
        """Where the tokens' numbers begin again, or else where the sentence's number changes."""
        numbers = np.array([row.number for row in rows])
        if self.dialect.first_number:
            return np.flatnonzero((numbers == self.dialect.first_number)[ids])
        given = np.flatnonzero((numbers != "")[ids])  # it may stand on the first row alone
        sentences = np.unique(numbers, return_inverse=True)[1][ids[given]]
        return np.extract(np.diff(sentences, prepend=-1), given)

    def _rows(
        self, lines: list[bytes], ids: Ints, segment: Segment, diagnostics: Diagnostics
    ) -> list[Row]:
        rows: list[Row] = []
        parse = _cached(self) if max(map(len, lines)) <= _CACHED_LINE else self.parse
        try:
            rows.extend(map(parse, lines))
        except LatticeError as error:
            line = segment.line + int(np.argmax(ids == len(rows)))
            raise LatticeError(error.cause, error.hint, diagnostics.file, line) from None
        return rows

    def parse(self, data: bytes) -> Row:
        dialect = self.dialect
        whole = decode(data, "").removesuffix("\n").removesuffix("\r")
        if whole.startswith("\ufeff") and whole[1:2] not in ("\t", " "):
            whole = whole[1:]  # the mark of a file that was joined on
        if BREAK_ROW.fullmatch(whole.strip()):
            return Row(BREAK)
        if whole == dialect.header:
            return Row(SKIPPED)
        number, line = dialect.without_numbers(whole)
        if not line.replace(dialect.separator or " ", "").strip():
            return Row(BLANK)
        fields = dialect.fields(line)
        tags = tuple(fields[max(column, -len(fields))] for column in dialect.layers)
        wrong = next((tag for tag in tags if not parse_tag(tag)), None)
        may_be_comment = wrong is not None or dialect.leading or len(fields) > dialect.width
        if may_be_comment and COMMENT_ROW.fullmatch(whole):
            return Row(COMMENT)
        if tags and len(fields) == 1 and (wrong is not None or line.startswith(tags[0])):
            raise _bad_row(whole, "needs both a token and a tag")
        if wrong is not None:
            raise _bad_row(whole, f"has {quoted(wrong)}, which is not a tag", TAG_FORMS)
        is_second = len(fields) > 3 and not (fields[2].isascii() or parse_tag(fields[2]))
        if is_second and is_telling(fields[1]) and dialect.layers[:1] != (1 - len(fields),):
            raise _bad_row(whole, "holds more than one token with its tag")
        if len(fields) > dialect.width:
            raise _bad_row(whole, f"has {len(fields)} fields where other rows have {dialect.width}")
        if not dialect.separator and line[0] in " \t" and len(fields) < dialect.width:
            if line[1] in " \t":
                return Row(TOKEN, line[0], tags, number)
            fields = ["", *fields]
        if token := fields[0]:
            return Row(TOKEN, without_position(token) if dialect.positions else token, tags, number)
        return Row(BARE_TAG if len(fields) == 2 else EMPTY_TOKEN, " ", tags, number)


def _bad_row(line: str, fault: str, advice: str = "") -> LatticeError:
    return LatticeError(f"the row {quoted(line)} {fault}", or_text(f"{advice} Fix the row."))


@lru_cache(maxsize=4)
def _cached(reader: Columns) -> Callable[[bytes], Row]:
    return lru_cache(maxsize=1 << 17)(reader.parse)


def _number_lines(data: bytes) -> tuple[list[bytes], Ints]:
    """The distinct lines in the order first seen, and each line's index among them."""
    import pyarrow as pa

    data = data if data.endswith(b"\n") else data + b"\n"
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends], dtype=np.int32)
    buffers, count = [None, pa.py_buffer(offsets), pa.py_buffer(data)], len(offsets) - 1
    numbered = pa.Array.from_buffers(pa.binary(), count, buffers).dictionary_encode()
    ids = np.frombuffer(numbered.indices.buffers()[1], np.int32, count)
    narrow = np.min_scalar_type(2 * len(numbered.dictionary))  # `block` may double the table
    return numbered.dictionary.to_pylist(), ids.astype(narrow)
