"""Tell a lexicon's format from its content, and hand the file to that format's reader."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import PurePath

from lattice.errors import Hint, LatticeError
from lattice.io.archives import Member
from lattice.io.headers import role_of
from lattice.io.tables import DELIMITERS, delimited, workbook_tables
from lattice.io.text import Text, decode, failed_download
from lattice.io.workbooks import is_workbook
from lattice.lexicon.formats import dictionaries, word_lists
from lattice.lexicon.formats.models import read_gensim_model
from lattice.lexicon.formats.rows import ListRow, ReadLog, VectorRows, is_remark, quoted
from lattice.lexicon.formats.tags import PATTERN_LIKE, suffix_labels
from lattice.lexicon.formats.word2vec import (
    HEADER,
    fields_of,
    read_binary_vectors,
    read_text_vectors,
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
_TEXT_AFTER_A_TAB = re.compile(r"\S *+\t[\t ]*+[^\s\d.+-].*")
# Files that are given by mistake, known by their start or by most of their lines.
_JSON = re.compile(rb'\s*(?:\{\s*"|\[\s*["{\[])')
_TAGGED = re.compile(r"(?i)[ \t](?:O|[BIMESLU](?:[-_]\S{1,64})?)$|(?-i:,(?:O|[BIMES]-\w+))$")
_PROSE = re.compile(r"(?s)^(?=.{12}).*[，。！？；]|^.{200}")

Rows = Iterator[ListRow | VectorRows]


def read_member(
    member: Member, format: str, encoding: str | None, log: ReadLog, advance: Advance, whole: bool
) -> Rows:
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
        log.format = "table"
        yield from dictionaries.read_tables(list(workbook_tables(member)), log)
    elif format in ("gensim", "fasttext-binary"):
        yield from read_gensim_model(member, log, fasttext=format != "gensim")
    elif format == "word2vec-binary":
        yield from read_binary_vectors(member.stream, encoding, log, advance)
    else:
        text = Text(member, encoding)
        size = (member.size or 0) if whole else 0
        try:
            yield from _read_text(_counted(text.blocks(_BLOCK), advance), format, size, log)
        finally:  # the encoding may show late, and the caller may stop early
            log.encoding = text.encoding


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


def _read_text(blocks: Iterator[bytes], format: str, size: int, log: ReadLog) -> Rows:
    start = b""
    for block in blocks:
        if len(start := start + block) >= _SAMPLE_BYTES:
            break
    lines = start.lstrip(b"\r\n").split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    rows = [fields for line in lines if (fields := fields_of(line))]
    header = HEADER.match(start)
    if format in ("auto", "word2vec"):
        _refuse_sparse(rows, log.file)
    may_be_vectors = format == "auto" and not _named_delimiter([_text(lines[0]).strip()])
    if may_be_vectors and _is_vectors(lines, int(header[2]) if header else None):
        format = "word2vec"
    log.format = format

    if format != "word2vec":
        yield from _read_list(start, blocks, format, log)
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


def _read_list(start: bytes, rest: Iterator[bytes], format: str, log: ReadLog) -> Iterator[ListRow]:
    """Text that is not vectors. It is judged whole, since its first label may come late."""
    lines = _text(start).lstrip("\n").split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    sample = [row for line in lines if (row := line.strip(" \t")) and not is_remark(row)]
    detecting = format == "auto"
    if format in ("auto", "table") and dictionaries.is_json_dictionary(_text(start)):
        log.format = "table"
        return dictionaries.read_json(decode(b"".join([start, *rest]), log.file), log)
    if detecting and not _named_delimiter(sample):
        _refuse_others(start, sample, log.file)
    data = b"".join([start, *rest])
    if detecting and 2 * sum("@@" in row and "\t" not in row for row in sample) > len(sample):
        data, sample = data.replace(b"@@", b"\t"), [row.replace("@@", "\t") for row in sample]
    delimiters = (_named_delimiter(sample) or DELIMITERS) if format == "table" else ""
    if detecting:
        format, delimiters = _list_format(_text(data), sample, log)
    log.format = format
    if format == "table":
        return dictionaries.read_tables([delimited([data], log.file, delimiters)], log)
    return word_lists.read_word_list(_text(data), format, log, detected=detecting)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape").replace("\r\n", "\n").replace("\r", "\n")


def _list_format(text: str, sample: list[str], log: ReadLog) -> tuple[str, str]:
    """The format that most rows have, and for a table what may stand between its columns."""
    if delimiter := _named_delimiter(sample):
        return "table", delimiter
    if word_lists.is_input_method_list(text, sample):
        return "pinyin", ""
    n_tabbed = sum("\t" in row for row in sample)
    tabbed_texts = len(list(islice(_TEXT_AFTER_A_TAB.finditer(text), 2)))
    delimiters = "\t" if tabbed_texts and 2 * n_tabbed > len(sample) else ""
    for delimiter in ",;|，:：":
        count = sum(delimiter in row and "\t" not in row for row in sample)
        is_common = 3 * count > 2 * len(sample) and delimiter in DELIMITERS  # words hold the others
        if is_common or (2 * count > len(sample) and suffix_labels(text, delimiter)):
            delimiters += delimiter
    if delimiters or (PurePath(log.file).suffix.lower() == ".csv" and 2 * n_tabbed < len(sample)):
        return "table", delimiters or ","
    format = word_lists.list_format(text, sample, log)
    if format == "words" and tabbed_texts > 1:  # a dictionary in which most words have no label
        return "table", "\t"
    if not log.warnings:
        word_lists.check_words(sample, format, log)
    return format, ""


def _named_delimiter(sample: list[str]) -> str:
    """The one between a header's known names. Aliases and patterns may hold the others."""
    for row in sample[:3]:
        for delimiter in "\t,;|，:：":
            names = row.replace('"', "").split(delimiter, 64)
            roles = [role_of(name, dictionaries.HEADINGS) for name in names]
            if sum(map(bool, roles)) > 1:
                return delimiter
            if roles == ["pattern"] and any(map(PATTERN_LIKE.search, sample)):
                return ","
    return ""


def _refuse_others(start: bytes, sample: list[str], file: str) -> None:
    mistaken = "JSON" if _JSON.match(start) else failed_download(start)
    # Of a table's row, only the first cell with Chinese need be a word.
    cells = [re.split("[\t,;]|，(?=[A-Za-z_]+$)", row[:1000]) for row in sample]
    words = [next((cell for cell in row if not cell.isascii()), row[0]) for row in cells]
    for what, pattern, texts in (
        ("a tagged corpus", _TAGGED, sample),
        ("running text", _PROSE, words),
    ):
        if 3 * sum(bool(pattern.search(text)) for text in texts) > 2 * len(sample):
            mistaken = mistaken or what
    if mistaken:
        cause = f"not a lexicon: it looks like {mistaken}, beginning {quoted(start.lstrip())}"
        hint = "Give word vectors or a word list. If each line is one word, add {gaz_format}."
        raise LatticeError(cause, Hint(hint, gaz_format="words"), file)
