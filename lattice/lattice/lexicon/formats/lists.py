"""Text that is not vectors: tell a list from a table, and both from what is no lexicon."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from lattice.errors import Hint, LatticeError
from lattice.io.downloads import failed_download
from lattice.io.tables import DELIMITERS, delimited
from lattice.io.text import decode
from lattice.lexicon.formats.dictionaries import Dictionary, heading
from lattice.lexicon.formats.entries import ListRow, ReadLog, is_remark, quoted
from lattice.lexicon.formats.labels import suffix_labels
from lattice.lexicon.formats.word_lists import (
    doubt_words,
    is_input_method_list,
    list_format,
    read_word_list,
)

_SAMPLE_LINES = 200
_TEXT_AFTER_A_TAB = re.compile(r"\S *+\t[\t ]*+[^\s\d.+-]")
# Files that are given by mistake, known by their start or by most of their lines.
_JSON = re.compile(rb'\s*(?:\{\s*"|\[\s*["{\[])')
_TAGGED = re.compile(r"(?i)[ \t](?:O|[BIMESLU](?:[-_]\S{1,64})?)$|(?-i:,(?:O|[BIMES]-\w+))$")
_PROSE = re.compile(r"(?s)^(?=.{12}).*[，。！？；]|^.{200}")


def read_list(start: bytes, rest: Iterator[bytes], format: str, log: ReadLog) -> Iterator[ListRow]:
    """A list is judged whole, since its first label may come late."""
    rows = _text(start).lstrip("\n").split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    sample = [row for line in rows if (row := line.strip(" \t")) and not is_remark(row)]
    if format == "auto":
        _refuse_others(start, sample, log.file)
    text = _text(data := b"".join([start, *rest]))
    if format == "auto" and is_input_method_list(text, sample):
        format = "pinyin"
    delimiters = DELIMITERS if format == "table" else ""
    if format == "auto":
        delimiters = _delimiters(text, sample, log.file)
    if delimiters:
        # Broken bytes are an error only if it stays a table: a list skips such words.
        dictionary = Dictionary(
            delimited([data.decode(errors="replace").encode()], log.file, delimiters)
        )
        if format == "table" or not dictionary.is_word_list():
            decode(data, log.file)
            log.format = "table"
            return dictionary.rows(log)
    if format == "auto":
        format = list_format(text, sample, log)
        if not log.doubts:
            doubt_words(sample, format, log)
    log.format = format
    return read_word_list(text, format, log)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape").replace("\r\n", "\n").replace("\r", "\n")


def _delimiters(text: str, sample: list[str], file: str) -> str:
    """The characters that may stand between columns, if the text may be a table."""
    found = "\t" if _TEXT_AFTER_A_TAB.search(text) else ""
    for delimiter in ",;|，:：":
        count = sum(delimiter in row and "\t" not in row for row in sample)
        if delimiter in ":：" and 2 * count <= len(sample):  # titles and addresses hold these
            continue
        is_common = 3 * count > 2 * len(sample) and delimiter in DELIMITERS  # words hold the others
        is_named = any(
            sum(map(bool, map(heading, row.split(delimiter, 64)))) > 1 for row in sample[:1]
        )
        found += delimiter if is_common or is_named or suffix_labels(text, delimiter) else ""
    is_csv = PurePath(file).suffix.lower() == ".csv" and not any("\t" in row for row in sample)
    return found or (",;" if is_csv else "")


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
