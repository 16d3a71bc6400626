"""Columns: one token per row, with its tag last, and a blank line between sentences.

A corpus of millions of rows has only thousands of different ones. Arrow numbers the distinct
lines, Python parses each of those once, and all else is done on arrays of the numbers.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Block, Document
from lattice.corpus.formats.fields import (
    BREAK_ROW,
    COMMENT_ROW,
    is_labelled,
    is_tagged,
    is_telling,
    refuse_misplaced,
    sample_table,
    split_fields,
)
from lattice.corpus.formats.reader import CorpusFile, Reader, Segment, line_feeds, or_text
from lattice.corpus.formats.tokens import (
    TAG_FORMS,
    Sentences,
    assemble,
    has_positions,
    without_position,
)
from lattice.corpus.tags import gather, parse_tag
from lattice.errors import LatticeError
from lattice.io.text import decode
from lattice.texts import Ints

# The kinds of row. The first three hold a token.
TOKEN, EMPTY_TOKEN, BARE_TAG, BLANK, BREAK, COMMENT, SKIPPED = range(7)

_CACHED_LINE = 200  # bytes; longer lines seldom come twice


class Row(NamedTuple):
    kind: int
    token: str = " "
    tag: str = "O"


@dataclass(frozen=True, kw_only=True)
class Columns(Reader):
    format = "columns"
    separator: str
    width: int  # fields in a row
    header: str | None
    positions: bool

    @classmethod
    def open(cls, file: CorpusFile) -> "Columns":
        separator, header, table = sample_table(file)
        refuse_misplaced(file, table)
        # A file that is named as columns may have damaged tags, or none.
        forced = file.options.format and 2 * sum(len(row) > 1 for row in table) >= len(table)
        labelled = bool(forced) or is_labelled(table)
        widths = Counter(len(fields) for fields in table if is_tagged(fields))
        positions = has_positions([fields[0] for fields in table])
        return cls(
            labelled=labelled,
            variant="with word positions" if positions else "",
            separator=separator,
            width=max(widths, key=lambda w: (widths[w], w), default=2) if labelled else 1,
            header=header,
            positions=positions,
        )

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        blank = rf"[ \t\r{self.separator}]*"
        # Not before a tag that stands alone, for which the blank line is a token.
        token = rf'(?=[^\s{self.separator}]|[ \t]+\S+[ \t]+\S|{blank}\n)(?!"")'
        return file.cut(size, re.compile(rf"\n(?:-{{3,}})?{blank}\n{token}".encode()))

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        return list(self.block(segment, diagnostics))

    def block(self, segment: Segment, diagnostics: Diagnostics) -> Block:
        lines, ids = _number_lines(segment.data)
        rows = self._rows(lines, ids, segment, diagnostics)
        row_kinds, tokens, tags = map(list, zip(*rows, strict=True))
        first_line = segment.line
        del segment  # reusing its memory costs far less than getting more from the system
        kinds = gather(np.array(row_kinds, np.uint8), ids)  # line by line

        def note(name: str, at: Ints) -> None:
            def example(i: int) -> tuple[int, str]:
                return first_line + int(at[i]), quoted(lines[ids[at[i]]].decode().rstrip("\r\n"))

            diagnostics.add_many(name, len(at), example)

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
            return first_line + token + int(np.searchsorted(tokens_before, token, "right"))

        sentences = Sentences(tokens, tags, token_ids, bounds, line_of)
        block = assemble(sentences, diagnostics)
        return block if self.labelled else Block(block.texts, None)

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
        line = decode(data, "").removesuffix("\n").removesuffix("\r")
        if line.startswith("\ufeff") and line[1:2] not in ("\t", " "):
            line = line[1:]  # the mark of a file that was joined on
        if not line.replace(self.separator or " ", "").strip():
            return Row(BLANK)
        if BREAK_ROW.fullmatch(line.strip()):
            return Row(BREAK)
        if line == self.header:
            return Row(SKIPPED)
        fields = split_fields(line, self.separator)
        tag = fields[-1] if self.labelled else "O"
        if not parse_tag(tag) and COMMENT_ROW.fullmatch(line):
            return Row(COMMENT)
        if self.labelled and len(fields) == 1 and (not parse_tag(tag) or line.startswith(tag)):
            raise _bad_row(line, "needs both a token and a tag")
        if not parse_tag(tag):
            raise _bad_row(line, f"ends in {quoted(tag)}, which is not a tag", TAG_FORMS)
        if len(fields) > 3 and not fields[2].isascii() and is_telling(fields[1]):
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


def _bad_row(line: str, fault: str, advice: str = "") -> LatticeError:
    return LatticeError(f"the row {quoted(line)} {fault}", or_text(f"{advice} Fix the row."))


@lru_cache(maxsize=4)
def _cached(reader: Columns) -> Callable[[bytes], Row]:
    return lru_cache(maxsize=1 << 17)(reader.parse)


def _number_lines(data: bytes) -> tuple[list[bytes], Ints]:
    """The distinct lines in the order first seen, and each line's index among them."""
    import pyarrow as pa

    data = data if data.endswith(b"\n") else data + b"\n"
    ends = ((np.flatnonzero(feeds) + (at + 1)).astype(np.int32) for at, feeds in line_feeds(data))
    offsets = np.concatenate([np.zeros(1, np.int32), *ends])
    buffers, count = [None, pa.py_buffer(offsets), pa.py_buffer(data)], len(offsets) - 1
    numbered = pa.Array.from_buffers(pa.binary(), count, buffers).dictionary_encode()
    ids = np.frombuffer(numbered.indices.buffers()[1], np.int32, count)
    narrow = np.min_scalar_type(2 * len(numbered.dictionary))  # `block` may double the table
    return numbered.dictionary.to_pylist(), ids.astype(narrow)
