"""Lists with one word per line: plain, or as jieba, HanLP, LAC and input methods write them."""

import io
import re
from collections.abc import Callable, Container, Iterator, Sequence

from lattice.errors import LatticeError
from lattice.lexicon.formats.rows import ListRow, ReadLog, escaped, is_remark, quoted
from lattice.lexicon.formats.tags import (
    LABEL,
    PART_OF_SPEECH,
    USUAL_LABEL,
    are_readings,
    are_repetitive,
    are_usual,
    is_unit,
    split_labels,
    suffix_labels,
    without_parts_of_speech,
)
from lattice.lexicon.options import MAX_WORD

Parser = Callable[[str], list[tuple[str, list[str]]]]  # a row's words, with their tags

_SPACES = " \u3000\xa0"
_GAP = f"(?<![{_SPACES}])[{_SPACES}]++"
_TAG = f"{PART_OF_SPEECH.pattern}|{USUAL_LABEL.pattern}"  # one after a frequency may be anything
_JIEBA = re.compile(
    rf"{_GAP}(?:-?[0-9]+(?:\.[0-9]+)?(?:{_GAP}([A-Za-z_]+|{USUAL_LABEL.pattern}))?|({_TAG}))$"
)
_SURELY_JIEBA = re.compile(rf" [0-9]+ (?:{_TAG})$")
_HANLP = re.compile(rf"{_GAP}((?:{LABEL}{_GAP}[0-9]+(?:{_GAP}|$))++)$")
_RIME_HEADER = re.compile(r"(?ms)\A(?:#[^\n]*\n|\s)*+(?:---|name:).*?^\.\.\.$")
_MORE_THAN_A_WORD = re.compile(r"[ :：]|/[A-Za-z]+$|、.+、.+、")
_IF_WRONG = ". If that is wrong, add {gaz_format}."
# Before a word: its number or count, as in `1、兰州` and `7 兰州`, or its label.
_PREFIX = re.compile(rf"(?:\d+(?:[、.)）]|{_GAP})|({USUAL_LABEL.pattern}){_GAP})\s*+(?=[^\d\s])")
_LONGEST_ROW = 4 * MAX_WORD  # a longer one is not worth parsing: its word is over the limit


def list_format(text: str, sample: Sequence[str], log: ReadLog) -> str:
    """Which kind of list `text` is. `sample` is its first rows."""
    # A tab shows where a word ends, so only the other rows leave anything to guess.
    rows = [row[-_LONGEST_ROW:].strip() for row in sample if "\t" not in row]
    chinese = [row for row in rows if not row.isascii()]
    enough = 1 if len(sample) <= 10 else 2  # one odd row does not change how the others are read
    if sum(bool(_SURELY_JIEBA.search(row)) for row in rows) >= enough:
        return "jieba"
    tags = [found[1].split()[0] for row in chinese if (found := _HANLP.search(row))]
    if sum(bool(USUAL_LABEL.fullmatch(tag)) for tag in tags) >= enough or (
        2 * len(tags) > max(len(chinese), enough)
        and (are_repetitive(tags) or "".join(tags).islower())
    ):
        return "hanlp"
    annotated = [row for row in rows if _JIEBA.search(row)]
    numbered = [row for row in annotated if not row.isascii()]
    if len(annotated) == len(sample) and (numbered or len(sample) >= 5):
        return "jieba"
    for format, separator in (("lac", "/"), ("hanlp", _SPACES)):
        if (labels := suffix_labels(text, separator)).total() >= enough:
            if not any(are_usual([label]) for label in labels):
                guess = f"endings such as {quoted(min(labels))} are read as labels"
                log.warn(guess + _IF_WRONG, gaz_format="words")
            if format == "lac" or not any(row[-1].isdigit() for row in numbered):
                return format
            return "jieba"
    if not (numbered := [row for row in numbered if not split_labels(row, ())[1]]):
        return "words"
    # "云计算 5" is a word and its frequency, but "小米 11" is a word. Go by the other rows.
    jieba = 2 * len(numbered) > sum(not row.isascii() for row in sample)
    taken_as = "a word and its frequency or tag" if jieba else "one word"
    guess = f"{quoted(numbered[0])} is read as {taken_as}, and so are rows like it"
    log.warn(guess + _IF_WRONG, gaz_format="words" if jieba else "jieba")
    return "jieba" if jieba else "words"


def is_input_method_list(text: str, sample: Sequence[str]) -> bool:
    rows = [row for row in sample if "\t" not in row and not row.isascii()]
    pairs = [(word := _chinese_field(row), row.replace(word, " ")) for row in rows]
    return bool(_RIME_HEADER.match(text)) or are_readings(pairs)


def read_word_list(text: str, format: str, log: ReadLog, *, detected: bool) -> Iterator[ListRow]:
    """In a `detected` format, a row may also give its labels in another way than the rest do."""
    parse = _parser(text, format)
    takes_labels = format != "pinyin" and (detected or format != "words")
    known = {label for each in ",，;|" for label in suffix_labels(text, each)} if detected else ()
    if detected and format == "words" and (row := _prefixed_row(text)):
        parse = _without_prefix
        [(word, _)] = parse(row)
        log.warn(f"{quoted(row)} is read as {quoted(word)}{_IF_WRONG}", gaz_format=format)
    header = _RIME_HEADER.match(text) if format == "pinyin" else None
    first = header[0].count("\n") + 2 if header else 1
    for line, row in enumerate(io.StringIO(text), 1):
        # Lists that were joined end to end keep their byte-order marks.
        if line < first or not (row := row.removeprefix("\ufeff").strip(" \t\n")):
            continue
        word, tab, rest = row.partition("\t")
        if word.isalnum() and (not tab or rest.isdigit()) and format != "pinyin":  # as most are
            yield ListRow(line, word)
        elif is_remark(row) and format != "pinyin":  # there, comments are part of the format
            log.skip("remarks", line, quoted(row))
        elif (tab and format != "pinyin") or len(row) > _LONGEST_ROW:
            tags = [tag for each in rest.split("\t") if re.fullmatch(LABEL, tag := each.strip())]
            if not takes_labels or are_readings([(word, " ".join(tags))]):
                tags = []
            yield ListRow(line, word.rstrip(" "), without_parts_of_speech(tags))
        else:
            for word, tags in parse(row) if parse else [(row, [])]:
                if detected and word == row:
                    word, tags = split_labels(row, known)
                yield ListRow(line, word, without_parts_of_speech(tags))


def _parser(text: str, format: str) -> Parser | None:
    separator = {"lac": "/", "hanlp": _SPACES}.get(format)
    labels: Container[str] = ()
    if separator:  # with no evidence for any label, the format was named by the user
        labels = suffix_labels(text, separator) or suffix_labels(text, separator, sure=True)

    def jieba(row: str) -> list[tuple[str, list[str]]]:
        if (found := _HANLP.search(row)) and USUAL_LABEL.fullmatch(found[1].split()[0]):
            return hanlp(row)
        if not (found := _JIEBA.search(row.rstrip())):
            return [(row, [])]
        return [(row[: found.start()], list(filter(None, found.groups())))]

    def hanlp(row: str) -> list[tuple[str, list[str]]]:
        if found := _HANLP.search(row.rstrip()):
            return [(row[: found.start()], found[1].split()[::2])]
        if _SURELY_JIEBA.search(row):
            return jieba(row)
        *word, tag = row.rsplit(maxsplit=1) or [""]
        return [(word[0], [tag])] if word and tag in labels else [(row, [])]

    def lac(row: str) -> list[tuple[str, list[str]]]:
        # A row may be a phrase that is already cut: `花/n 开/v`.
        pieces = row.split() if all("/" in piece for piece in row.split()) else [row]
        cuts = [(piece, *piece.rstrip().rpartition("/")[::2]) for piece in pieces]
        found = [
            (word, [tag])
            for piece, word, tag in cuts
            if word and not is_unit(piece) and (tag in labels or (cuts[1:] and not word.isascii()))
        ]
        return found if found and len(found) == len(cuts) else [(row, [])]

    def pinyin(row: str) -> list[tuple[str, list[str]]]:
        return [] if row.startswith("#") else [(_chinese_field(row), [])]

    return {"jieba": jieba, "hanlp": hanlp, "lac": lac, "pinyin": pinyin}.get(format)


def _prefixed_row(text: str) -> str | None:
    """The first row with something before its word, if nearly all rows are so."""
    rows = [row for line in text[:4096].split("\n") if (row := line.strip())]
    prefixed = list(filter(_PREFIX.match, rows))
    return prefixed[0] if 10 * len(prefixed) > 9 * max(len(rows), 2) else None


def _without_prefix(row: str) -> list[tuple[str, list[str]]]:
    found = _PREFIX.match(row)
    return [(row[found.end() :], list(filter(None, found.groups()))) if found else (row, [])]


def _chinese_field(row: str) -> str:
    """The word of an input method's row, whose reading may come before it or after it."""
    fields = re.split("\t" if "\t" in row else rf"[{_SPACES}(]+", row)
    return next((field for field in fields if max(field, default="") >= "\u2e80"), fields[0])


def check_words(sample: Sequence[str], format: str, log: ReadLog) -> None:
    """Warn if a list's first rows seem to give something else than its words."""
    chinese = "\n".join(row for row in sample if not row.isascii())
    words = [row.word for row in read_word_list(chinese, format, ReadLog(False), detected=True)]
    odd = [word for word in words if word.isascii() or _MORE_THAN_A_WORD.search(word)]
    if len(odd) >= 2 and 5 * len(odd) >= 4 * len(words):
        log.warn(
            f"{quoted(odd[0])} is read as a word, and so are rows like it. If that is wrong, put "
            "each word first, with a tab before anything else; if right, add {gaz_format}.",
            gaz_format=format,
        )


def word_list_row(word: str) -> str:
    """The line that reads back as `word`."""
    if re.search("[\t\n\r\ud800-\udfff]", word):
        hint = "Remove it first: a word in a list has no tab, line end or broken character."
        raise LatticeError(f"a word list cannot hold {word!r}", hint)
    word = escaped(word)
    # A second column keeps the 12 of "iPhone 12" from passing for a frequency, or LOC for a label.
    return f"{word}\t1\n" if re.search(r"[\s/,;|，:：(`@]", word) else f"{word}\n"
