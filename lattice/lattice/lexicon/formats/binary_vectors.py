"""word2vec binary: a header line, then each word, a space and its float32 values."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from lattice.errors import Hint, LatticeError
from lattice.io.text import canonical, guess_encoding
from lattice.lexicon.formats.entries import MAX_WORD, Entries, ReadLog, finite_rows, quoted
from lattice.lexicon.formats.text_vectors import HEADER
from lattice.progress import Advance
from lattice.texts import Texts

_BLOCK = 4 << 20


def read_binary_vectors(
    stream: IO[bytes], encoding: str | None, log: ReadLog, advance: Advance
) -> Iterator[Entries]:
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
        entries = Entries(
            Texts.of([word.decode(log.encoding, "surrogateescape") for word in words]),
            np.arange(rows + 1, rows + 1 + len(words)),
            np.frombuffer(b"".join(values), "<f4").reshape(-1, dim),
        )
        yield from finite_rows(entries, log)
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
