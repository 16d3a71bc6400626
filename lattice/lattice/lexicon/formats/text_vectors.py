"""word2vec text, which is also GloVe's form and fastText's .vec: a word and its values per line."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from lattice.lexicon.formats.entries import Entries, ReadLog, decoded, quoted
from lattice.lexicon.formats.numbers import POWERS, parse_plain_rows
from lattice.texts import Floats

HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*\r?(?:\n|\Z)")
KERNEL_FROM = 32 << 20  # bytes of text that Python parses in the time that loading numba takes

_NUMBER = re.compile(rb"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_NOT_IN_NUMBERS = re.compile(rb"[^-+.\deE]")
_THREADS = min(4, os.cpu_count() or 1)  # more would only wait for the one that reads and writes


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
) -> Iterator[Entries]:
    """Rows of width `dim`. If the header `promised` a number of them, its line is blank by now.

    `size` is the bytes that are known to be wanted.
    """
    log.check_width(dim)
    line, rows, bad = 1, 0, 0
    for block in _parsed(blocks, dim, size):
        n_lines = len(block.vectors) + len(block.others)
        lines = np.delete(np.arange(n_lines), list(block.others)) + line
        entries, done = Entries(decoded(block.words), lines, block.vectors), 0
        for place, cause in block.others.items():
            if cause is not None:
                # The rows before a fault go first: they may be all that `max_words` wants.
                yield entries.slice(done, done := int(lines.searchsorted(line + place)))
                if not (block.ended or log.skip_bad_rows) and rows + done + 1 < (promised or 0):
                    raise log.cut_short(promised, rows + done, line + place)
                log.bad_row(line + place, cause)
                bad += 1
        yield entries.slice(done, len(lines))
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
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[_Block]] = deque()
        for data in blocks:
            pending.append(pool.submit(_parse, data, dim, True))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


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
            at, parsed, n_bytes = parse_plain_rows(view, at, POWERS, vectors[rows:], spelled)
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
