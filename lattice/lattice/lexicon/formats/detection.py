"""Tell a lexicon's format from its content, and hand the file to that format's reader."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from lattice.errors import Hint, LatticeError
from lattice.io.archives import Member
from lattice.io.tables import workbook_tables
from lattice.io.text import MAX_LINE, Text, line_too_long
from lattice.io.workbooks import is_workbook
from lattice.lexicon.formats.binary_vectors import read_binary_vectors
from lattice.lexicon.formats.dictionaries import Dictionary, read_dictionaries
from lattice.lexicon.formats.entries import Entries, ReadLog, list_entries, quoted
from lattice.lexicon.formats.gensim_models import read_gensim_model
from lattice.lexicon.formats.lists import read_list
from lattice.lexicon.formats.text_vectors import HEADER, fields_of, read_text_vectors
from lattice.progress import Advance

_SAMPLE_BYTES = 1 << 16
_SAMPLE_LINES = 200
_BLOCK = 4 << 20

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_BYTE_ORDERS = {b"\xff\xfe": "-le", b"\xfe\xff": "-be", b"\0\0": "-be"}  # for the report
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
# Loose on purpose: a row of bad numbers is a faulty vector, and must not pass for a word.
_NUMERIC = re.compile(rb"[-+]?(?:[\d.,]*\d[\d.,]*+(?:e[-+]?\d+)?|nan|inf(?:inity)?),?", re.I)
_ENDS_IN_NUMBER = re.compile(rb"[ \t][-+.,:\deE]+\s*$")
_SPARSE = re.compile(rb"\d+:[-+.\deE]+")


def read_member(
    member: Member, format: str, encoding: str | None, log: ReadLog, advance: Advance, whole: bool
) -> Iterator[Entries]:
    """`advance` is told the bytes of text read; `whole` says that every row will be wanted."""
    head = member.stream.peek()[:_SAMPLE_BYTES]
    if _PICKLE.match(head) and format != "gensim":
        raise LatticeError(
            "a Python pickle, as gensim saves, and loading one can run any code in it",
            Hint("If you trust the file, add {gaz_format}.", gaz_format="gensim"),
            member.name,
        )
    if format == "gensim" and not _PICKLE.match(head):
        format = "auto"  # the option allows a pickle, and other files may stand beside one
    if format == "auto" and head.startswith(_FASTTEXT_MAGIC):
        format = "fasttext-binary"
    if format == "auto" and _is_binary_vectors(head):
        format = "word2vec-binary"

    log.format = format
    if is_workbook(member):
        log.format, sheets = "table", list(map(Dictionary, workbook_tables(member)))
        yield from list_entries(read_dictionaries(sheets, log), log)
    elif format in ("gensim", "fasttext-binary"):
        yield from read_gensim_model(member, log, fasttext=format != "gensim")
    elif format == "word2vec-binary":
        yield from read_binary_vectors(member.stream, encoding, log, advance)
    else:
        text = Text(member, encoding)
        size = (member.size or 0) if whole else 0
        for entries in _read_text(_counted(_blocks(text), advance), format, size, log):
            log.encoding = text.encoding + _BYTE_ORDERS.get(head[:2], "")
            yield entries


def _blocks(text: Text) -> Iterator[bytes]:
    """`text.blocks`; but once a plain file is known to be UTF-8, without their three copies."""
    path, at = text.member.path, len(text.mark)
    for block in text.blocks(_SAMPLE_BYTES if path else _BLOCK):
        yield block
        at += len(block)
        if path and text.verbatim and not block.isascii():
            break
    else:
        return
    with path.open("rb") as file:
        while True:
            file.seek(at + _BLOCK)
            size = _BLOCK + len(ending := file.readline(MAX_LINE))
            if len(ending) == MAX_LINE:
                raise line_too_long(text.member.name)
            file.seek(at)
            if not (block := file.read(size)):
                return
            yield block
            at += len(block)


def _counted(blocks: Iterator[bytes], advance: Advance) -> Iterator[bytes]:
    for block in blocks:
        advance(len(block))
        yield block


def _is_binary_vectors(head: bytes) -> bool:
    if not (header := HEADER.match(head)):
        return False
    body = head[header.end() :]
    lines = [line for line in body.split(b"\n")[:_SAMPLE_LINES] if line.strip()]
    if 2 * sum(bool(_ENDS_IN_NUMBER.search(line[-64:])) for line in lines) >= len(lines):
        return False
    return bool(re.search("[\x00-\x08\ufffd]", body[: _SAMPLE_BYTES // 2].decode(errors="replace")))


def _read_text(blocks: Iterator[bytes], format: str, size: int, log: ReadLog) -> Iterator[Entries]:
    start = b""
    for block in blocks:
        if len(start := start + block) >= _SAMPLE_BYTES:
            break
    lines = start.lstrip(b"\r\n").split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    rows = [fields for line in lines if (fields := fields_of(line))]
    header = HEADER.match(start)
    if format in ("auto", "word2vec"):
        _refuse_sparse(rows, log.file)
    if format == "auto" and _is_vectors(lines, int(header[2]) if header else None):
        format = "word2vec"
    log.format = format

    if format != "word2vec":
        yield from list_entries(read_list(start, blocks, format, log), log)
    elif header:
        start = b"\n" * header[0].count(b"\n") + start[header.end() :]
        promised, dim = int(header[1]), int(header[2])
        yield from read_text_vectors(chain([start], blocks), dim, promised, size, log)
    elif rows:
        [(dim, _)] = Counter(len(fields) - 1 for fields in rows).most_common(1)
        yield from read_text_vectors(chain([start], blocks), dim, None, size, log)


def _is_vectors(lines: list[bytes], header_width: int | None) -> bool:
    # The first values of each row. In "小米 11<tab>7", the 11 belongs to the word.
    rows = [
        fields_of(line.strip().partition(b"\t")[2])[:8] or fields[1:9]
        for line in lines
        if (fields := fields_of(line))
    ]
    if header_width is not None and not (rows := rows[1:]):
        return True
    # With no header, one number after a word is a frequency or a weight.
    fractions = any(b"." in value for values in rows for value in values)
    least = 1 if header_width == 1 or (header_width and fractions) else 2
    numeric = [sum(bool(_NUMERIC.fullmatch(value[:64])) for value in values) for values in rows]
    plain = sum(n == len(values) >= least for n, values in zip(numeric, rows, strict=True))
    return bool(rows) and (2 * plain >= len(rows) or max(numeric) >= 6)


def _refuse_sparse(rows: list[list[bytes]], file: str) -> None:
    sparse = [fields for fields in rows if fields[1:] and all(map(_SPARSE.fullmatch, fields[1:9]))]
    if any(b"." in fields[1] or len(fields) > 2 for fields in sparse) and (
        2 * len(sparse) >= len(rows) - 1
    ):
        raise LatticeError(
            f"its rows are sparse ({quoted(b' '.join(sparse[0][:3]))}), as PPMI vectors are",
            "Give dense vectors: such collections publish SGNS ones beside the PPMI ones.",
            file,
        )
