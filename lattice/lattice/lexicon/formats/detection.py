"""Tell a lexicon's format from its content, and hand the file to that format's reader."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from lattice.errors import Hint, LatticeError
from lattice.io.archives import Member
from lattice.io.downloads import failed_download
from lattice.io.text import MAX_LINE, Text
from lattice.lexicon.formats.binary_vectors import read_binary_vectors
from lattice.lexicon.formats.entries import Entries, ReadLog, quoted
from lattice.lexicon.formats.gensim_models import read_gensim_model
from lattice.lexicon.formats.text_vectors import HEADER, fields_of, read_text_vectors
from lattice.lexicon.formats.word_lists import (
    ANNOTATION,
    FULL_ANNOTATION,
    doubts_about,
    read_word_list,
)
from lattice.progress import Advance

_SAMPLE_BYTES = 1 << 16
_SAMPLE_LINES = 200
_BLOCK = 4 << 20

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
# Loose on purpose: a row of bad numbers is a faulty vector, and must not pass for a word.
_NUMERIC = re.compile(rb"[-+]?(?:[\d.,]*\d[\d.,]*+(?:e[-+]?\d+)?|nan|inf(?:inity)?),?", re.I)
_ENDS_IN_NUMBER = re.compile(rb"[ \t][-+.,:\deE]+\s*$")
_SPARSE = re.compile(rb"\d+:[-+.\deE]+")

# Files that are given by mistake, known by their start or by most of their lines.
_JSON = re.compile(rb'\s*(?:\{\s*"|\[\s*["{\[])')
_LINES = {
    "a tagged corpus": r"(?i)[ \t](?:O|[BIMESLU](?:[-_]\S+)?)$",
    "running text": r"(?s)^(?=.{12}).*[，。！？；]|^.{200}",
    "a table with commas or semicolons between its columns": r"^[^\t]*[,;]",
}
_IF_WORDS = "Give word vectors or a word list. If each line really is one word, add {gaz_format}."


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
        format = (
            "auto"  # that option is permission to unpickle, and other files may stand beside one
        )
    if format == "auto" and head.startswith(_FASTTEXT_MAGIC):
        format = "fasttext-binary"
    if format == "auto" and _is_binary_vectors(head):
        format = "word2vec-binary"

    log.format = format
    if format in ("gensim", "fasttext-binary"):
        yield from read_gensim_model(member, log, fasttext=format != "gensim")
    elif format == "word2vec-binary":
        yield from read_binary_vectors(member.stream, encoding, log, advance)
    else:
        text = Text(member, encoding)
        size = (member.size or 0) if whole else 0
        for entries in _read_text(_counted(_blocks(text), advance), format, size, log):
            log.encoding = text.encoding
            yield entries


def _blocks(text: Text) -> Iterator[bytes]:
    """`text.blocks`; but once a plain file is known to be UTF-8, without their three copies."""
    path, at = text.member.path, len(text.mark)
    for block in text.blocks(_SAMPLE_BYTES if path else _BLOCK):
        yield block
        at += len(block)
        if path and text.encoding == "utf-8" and not block.isascii():
            break
    else:
        return
    with path.open("rb") as file:
        while True:
            file.seek(at + _BLOCK)
            size = _BLOCK + len(ending := file.readline(MAX_LINE))
            if len(ending) == MAX_LINE:
                cause = f"a line is longer than the limit of {MAX_LINE >> 20} MiB"
                raise LatticeError(cause, "Check that this is the right file.", path)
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
    if b"\n" not in start.rstrip() and b"\r" in start.strip():
        hint = r"Save it with \n or \r\n line ends."
        raise LatticeError("its lines end in a bare carriage return", hint, log.file)
    lines = start.lstrip(b"\r\n").split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    rows = [fields for line in lines if (fields := fields_of(line))]
    header = HEADER.match(start)
    if format in ("auto", "word2vec"):
        _refuse_sparse(rows, log.file)
    if format == "auto":
        is_vectors = _is_vectors(lines, int(header[2]) if header else None)
        format = "word2vec" if is_vectors else _list_format(start, lines, log)
        if not is_vectors and not log.doubts:
            log.doubts += doubts_about(lines, jieba=format == "jieba")
    log.format = format

    if format != "word2vec":
        yield from read_word_list(chain([start], blocks), jieba=format == "jieba")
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
    return bool(rows) and (2 * sum(n >= least for n in numeric) >= len(rows) or max(numeric) >= 6)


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


def _list_format(start: bytes, lines: list[bytes], log: ReadLog) -> str:
    rows = [row for line in lines if (row := line.strip(b" \t\r"))]
    untabbed = [row for row in rows if b"\t" not in row]  # a tab shows where a word ends
    mistaken = ["JSON"] if _JSON.match(start) else list(filter(None, [failed_download(start)]))
    if not mistaken and any(FULL_ANNOTATION.search(row) for row in untabbed):
        return "jieba"
    texts = [row.decode(errors="replace") for row in rows]
    for what, pattern in _LINES.items():
        if 3 * sum(bool(re.search(pattern, text)) for text in texts) > 2 * len(rows):
            mistaken.append(what)
    if mistaken:
        raise LatticeError(
            f"not a lexicon: it looks like {mistaken[0]}, beginning {quoted(start.lstrip())}",
            Hint(_IF_WORDS, gaz_format="words"),
            log.file,
        )

    # "云计算 5" is a word and its frequency, but "小米 11" is a word. Go by the other rows.
    annotated = [row for row in untabbed if ANNOTATION.search(row)]
    chinese = [row for row in annotated if not row.isascii()]
    if len(annotated) == len(rows) and (chinese or len(rows) >= 5):
        return "jieba"
    if not chinese:
        return "words"
    jieba = 2 * len(chinese) > sum(not row.isascii() for row in rows)
    taken_as = "a word and its frequency or tag" if jieba else "one word"
    log.doubts.append(
        f"{quoted(chinese[0])} is read as {taken_as}, and so are rows like it. "
        f"If that is wrong, add --gaz-format {'words' if jieba else 'jieba'}."
    )
    return "jieba" if jieba else "words"
