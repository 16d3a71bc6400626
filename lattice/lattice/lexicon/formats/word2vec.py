"""word2vec's two formats: text, which is also GloVe's and fastText's .vec, and binary.

Each may begin with a line that gives its number of rows and their width. Then a row of text is a
word and its values, and a binary row is a word, a space and float32 values.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
from numpy.typing import NDArray

from lattice.errors import Hint, LatticeError
from lattice.io.text import canonical, guess_encoding
from lattice.kernels import kernel
from lattice.lexicon.formats.rows import ReadLog, VectorRows, decoded, finite_rows, quoted
from lattice.lexicon.options import MAX_WORD
from lattice.progress import Advance
from lattice.texts import Floats, Texts
from lattice.workers import cores, ordered_map

HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*\r?(?:\n|\Z)")
KERNEL_FROM = 32 << 20  # bytes of text that Python parses in the time that loading numba takes

_NUMBER = re.compile(rb"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_NOT_IN_NUMBERS = re.compile(rb"[^-+.\deE]")
_BLOCK = 4 << 20
# By sign, then exponent. A branch on the sign would be guessed wrongly half the time.
_POWERS = np.array([[float(f"{sign}1e{power}") for power in range(-99, 100)] for sign in "+-"])
_MOST_THREADS = 4  # more would only wait for the one that reads and writes


@dataclass(frozen=True)
class _Block:
    words: bytes  # each ended by a line feed
    vectors: Floats
    others: dict[int, str | None]  # lines that gave no row, from 0: why, or None if it is blank
    ended: bool  # whether its last line has a line end


def fields_of(line: bytes) -> list[bytes]:
    """Only ASCII space and tab separate fields: other white space may be part of a word."""
    return [field for field in line.removesuffix(b"\r").replace(b"\t", b" ").split(b" ") if field]


def read_text_vectors(
    blocks: Iterable[bytes], dim: int, promised: int | None, size: int, log: ReadLog
) -> Iterator[VectorRows]:
    """Rows of width `dim`. If the header `promised` a number of them, its line is blank by now.

    `size` is the bytes that are known to be wanted.
    """
    log.check_width(dim)
    line, rows, bad = 1, 0, 0
    for block in _parsed(blocks, dim, size):
        n_lines = len(block.vectors) + len(block.others)
        lines = np.delete(np.arange(n_lines), list(block.others)) + line
        found, done = VectorRows(decoded(block.words), lines, block.vectors), 0
        for place, cause in block.others.items():
            if cause is not None:
                # The rows before a fault go first: they may be all that `max_words` wants.
                yield found.slice(done, done := int(lines.searchsorted(line + place)))
                if not (block.ended or log.skip_bad_rows) and rows + done + 1 < (promised or 0):
                    raise log.cut_short(promised, rows + done, line + place)
                log.bad_row(line + place, cause)
                bad += 1
        yield found.slice(done, len(lines))
        line, rows = line + n_lines, rows + len(lines)
    if promised is not None and rows + bad < promised:
        raise log.cut_short(promised, rows)
    if promised is not None and rows > promised:
        log.repaired["rows_beyond_header"] += rows - promised


def _parsed(blocks: Iterable[bytes], dim: int, size: int) -> Iterator[_Block]:
    """Parse in order: in Python while the file may be small, then by the kernel in threads."""
    blocks, seen = iter(blocks), 0
    for data in blocks:
        seen += len(data)
        fast = max(size, seen) >= KERNEL_FROM
        yield _parse(data, dim, fast)
        if fast:
            break  # the kernel is loaded now, so threads will not each compile it
    if (following := next(blocks, None)) is not None:
        threads = min(cores(), _MOST_THREADS)
        parse = partial(_parse, dim=dim, fast=True)
        yield from ordered_map(parse, chain([following], blocks), threads)


def _parse(data: bytes, dim: int, fast: bool) -> _Block:
    if not (ended := data.endswith(b"\n")):
        data += b"\n"
    # A row takes at least two bytes a value, and the kernel may begin one more.
    vectors = np.empty((len(data) // (2 * dim) + 1, dim), np.float32)
    view, spelled = np.frombuffer(data, np.uint8), np.empty(len(data), np.uint8)
    words: list[bytes] = []
    others: dict[int, str | None] = {}
    at = rows = 0
    while at < len(data):
        if fast:
            at, parsed, n_bytes = _parse_plain_rows(view, at, _POWERS, vectors[rows:], spelled)
            words.append(spelled[:n_bytes].tobytes())
            rows += parsed
            if at == len(data):
                break
        line = data[at : (at := data.index(b"\n", at) + 1) - 1]
        fields = fields_of(line)
        if len(fields) == dim and line.startswith((b" ", b"\t")) and _NUMBER.fullmatch(fields[0]):
            fields.insert(0, b"")  # the word was itself a space
        cause = _fill(vectors[rows], fields) if fields else None
        if fields and cause is None:
            words.append(fields[0] + b"\n")
            rows += 1
        else:
            others[rows + len(others)] = cause
    return _Block(b"".join(words), vectors[:rows], others, ended)


def _fill(vector: Floats, fields: list[bytes]) -> str | None:
    """Put a row's values in `vector`, or say what is wrong with them."""
    word, *values = fields
    if len(values) != len(vector):
        return (
            f"the row of {quoted(word)} has width {len(values)}, "
            f"but the file's vectors have width {len(vector)}"
        )
    with np.errstate(over="ignore"):
        try:
            vector[:] = list(map(float, values))
            # float() also takes "nan" and "1_000".
            if np.isfinite(vector).all() and not _NOT_IN_NUMBERS.search(b"".join(values)):
                return None
        except ValueError:
            pass
        wrong = next(v for v in values if not (_NUMBER.fullmatch(v) and np.isfinite(np.float32(v))))
    hint = " (write decimals with a point)" if re.fullmatch(rb"-?\d+,\d+", wrong) else ""
    return f"the row of {quoted(word)} holds {quoted(wrong)}, which is not a finite number{hint}"


@kernel
def _parse_plain_rows(
    data: NDArray[np.uint8],
    start: int,
    powers: NDArray[np.float64],
    vectors: Floats,
    words: NDArray[np.uint8],
) -> tuple[int, int, int]:
    """The fast path: parse lines from `start` on, up to the first that it is not sure of.

    `data` ends in a line feed, which stops every scan; so does each word written.
    Returns where it stopped, how many rows it wrote, and how many bytes of words.
    """
    # Unsigned, an index needs no test for being negative, and one comparison tells a digit.
    one, ten, zero = np.uint64(1), np.uint64(10), np.uint64(ord("0"))
    rows = word_bytes = 0
    while start < len(data):
        at, word_end = np.uint64(start), word_bytes
        while data[at] != 32 and data[at] != 9 and data[at] != 10:
            words[word_end] = data[at]
            word_end += 1
            at += one
        plain = word_end > word_bytes
        for column in range(vectors.shape[1]):
            if not plain or (data[at] != 32 and data[at] != 9):
                return start, rows, word_bytes
            at += one
            negative = np.uint64(data[at] == 45)
            at += negative
            first = at
            digits, power = np.uint64(0), 0
            while data[at] - zero < ten:
                digits = digits * ten + (data[at] - zero)
                at += one
            plain = bool(at > first)
            if data[at] == 46:
                at += one
                while data[at] - zero < ten:
                    digits = digits * ten + (data[at] - zero)
                    power -= 1
                    at += one
            value = float(np.int64(digits))
            if at - first > np.uint64(18):  # too many digits for an integer
                value, plain = 0.0, plain and bool(at - first <= np.uint64(40))
                for byte in data[first:at]:
                    value = value if byte == 46 else value * 10 + (byte - zero)
                power = max(power, -40)
            if data[at] | 32 == 101:  # e or E
                sign = -1 if data[at + one] == 45 else 1
                at += one + np.uint64(data[at + one] == 45 or data[at + one] == 43)
                first, exponent = at, 0
                while 48 <= data[at] <= 57 and exponent < 50:
                    exponent = exponent * 10 + int(data[at]) - 48
                    at += one
                if at == first or exponent >= 50:
                    return start, rows, word_bytes
                power += sign * exponent
            # The true number lies between these two. If both round to one float32, so does it.
            value *= powers[negative, np.uint64(power + 99)]
            rounded = np.float32(value * (1 - 1e-14))
            plain &= (rounded == np.float32(value * (1 + 1e-14))) & (abs(value) < 3e38)
            vectors[rows, column] = rounded
        while data[at] == 32 or data[at] == 9:
            at += one
        at += np.uint64(data[at] == 13)
        if not plain or data[at] != 10:
            break
        words[word_end] = 10
        start, rows, word_bytes = int(np.int64(at)) + 1, rows + 1, word_end + 1
    return start, rows, word_bytes


def read_binary_vectors(
    stream: IO[bytes], encoding: str | None, log: ReadLog, advance: Advance
) -> Iterator[VectorRows]:
    if not (header := HEADER.fullmatch(stream.readline(100))):
        cause = "not word2vec binary: it does not begin with its number of rows and its width"
        raise LatticeError(cause, Hint("Leave out {gaz_format}.", gaz_format=...), log.file)
    promised, dim = int(header[1]), int(header[2])
    log.check_width(dim)
    encoding = encoding and canonical(encoding)
    rows, data = 0, b""
    while more := stream.read(_BLOCK):
        advance(len(more))
        words, values, data = _split(data + more, 4 * dim, promised - rows)
        if encoding is None and not all(map(bytes.isascii, words)):
            encoding = guess_encoding(b"\n".join(words))
        log.encoding = encoding or "utf-8"
        found = VectorRows(
            Texts.of([word.decode(log.encoding, "surrogateescape") for word in words]),
            np.arange(rows + 1, rows + 1 + len(words)),
            np.frombuffer(b"".join(values), "<f4").reshape(-1, dim),
        )
        yield from finite_rows(found, log)
        rows += len(words)
        if len(data) > 4 * (dim + MAX_WORD) + 2 or (rows == promised and data.strip()):
            raise LatticeError(
                f"after {rows:,} rows of width {dim} comes {quoted(data)}, "
                f"which does not fit the header's {promised:,} rows of that width",
                "Download or copy the file again, or fix its header.",
                log.file,
            )
    if rows < promised:
        raise log.cut_short(promised, rows)


def _split(data: bytes, row_bytes: int, most: int) -> tuple[list[bytes], list[bytes], bytes]:
    """The words and values of the whole rows in `data`, and what is left over."""
    words: list[bytes] = []
    values: list[bytes] = []
    at = 0
    while len(words) < most:
        space = data.find(b" ", at)
        if space < 0 or (end := space + 1 + row_bytes) > len(data):
            break
        words.append(data[at:space].lstrip(b"\n"))  # some writers end a row with a line feed
        values.append(data[space + 1 : end])
        at = end
    return words, values, data[at:]
