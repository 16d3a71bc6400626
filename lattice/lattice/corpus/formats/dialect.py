"""The dialect of a file of columns: its separator, and which fields are numbers, token and tags."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from lattice.corpus.formats.chunks import PARTS_OF_SPEECH
from lattice.corpus.formats.reader import CorpusFile
from lattice.corpus.formats.tokens import has_positions, without_position
from lattice.corpus.tags import parse_tag
from lattice.errors import LatticeError

COLUMN_ORDER = "Keep these columns, in this order: any sentence number, the token, its tags."

_SEPARATORS = ("", ",", ";", "|")  # "" stands for spaces and tabs
BREAK_ROW = re.compile(r'"?-{3,}"?[ \t,;|]*|-DOCSTART-.*|```\w*')
COMMENT_ROW = re.compile(r"#++ *+(?:[\w.-]+ *[=:]|\S+ +\S+ +\S|id |newdoc|newpar).*")
_HEADER = re.compile(
    r"(?:ner|bio|bmes|bioes)?[_-]?(?:tag|label|target|ner|bio)s?[_-]?\d*|(?:标签|标注|实体|类别)\d*",
    re.I,
)
_QUOTED = re.compile(r'\A"(.+)"\Z')  # as a spreadsheet saves a cell
_QUOTED_CHARACTER = re.compile(r'"(?:[^"]|"")"')
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
_OPENING_TAG = re.compile(r"B[-_]\D")  # not a size such as S-XL, nor the aircraft B-2
_NUMBER = re.compile(r"(?:[\w :#.-]{0,40}?\d[\w.-]{0,40})?", re.ASCII)  # 7, s7, Sentence: 7
# The labels of tags that mark grammar, and not entities.
_GRAMMAR = {
    *(tag.upper() for tag in PARTS_OF_SPEECH),
    *("NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "QP", "DNP", "LCP", "AD", "CD", "DEG", "DEC", "JJ"),
    *("NR", "NOUN", "PROPN", "VERB", "ADJ", "ADV", "ADP", "NUM", "PUNCT", "PRON"),
}

Table = list[list[str]]


class Dialect(NamedTuple):
    separator: str
    header: str | None = None
    leading: int = 0  # columns of numbers, before the token
    leading_separator: str = ""
    numbered: int | None = None  # the one of them that shows where a sentence begins
    first_number: str = ""  # set if that counts a sentence's tokens, and not the sentences
    layers: tuple[int, ...] = ()  # the columns of entities' tags, counted from the end
    width: int = 1  # fields from the token on
    positions: bool = False

    @property
    def numbers_sentences(self) -> bool:
        return self.numbered is not None and not self.first_number

    def without_numbers(self, line: str) -> tuple[str, str]:
        """A row's cell in the column `numbered`, and the row from its token on."""
        if not self.leading:
            return "", line
        *numbers, rest = line.split(self.leading_separator, self.leading)
        if self.numbered is None or len(numbers) < self.leading:
            return "", rest
        return numbers[self.numbered].strip(' "'), rest

    def fields(self, line: str) -> list[str]:
        """A line's fields. Only a spreadsheet's separator can leave the first one empty."""
        if separator := self.separator:
            fields = cells(line, separator)
            if line.startswith(separator * 2):
                fields[:2] = [separator]
            return [fields[0].strip(" ") or fields[0], *filter(None, map(str.strip, fields[1:]))]
        token, tab, rest = line.strip(" \t").partition("\t")
        if not tab or rest.isspace():
            token, _, rest = token.partition(" ")
        fields = [token.rstrip(" "), *rest.split()]
        if len(fields) == 1:
            fields = token.split() or fields  # perhaps a full-width space separates them
        if '"' in line and (
            _QUOTED_CHARACTER.fullmatch(fields[0]) or _QUOTED.fullmatch(fields[-1])
        ):
            return [_QUOTED.sub(r"\1", field).replace('""', '"') for field in fields]
        return fields


class Sample:
    """A file's first rows, split in the way that leaves a tag in most of them."""

    def __init__(self, file: CorpusFile) -> None:
        self.file = file
        lines = [row for row in file.rows if not BREAK_ROW.fullmatch(row.strip())]
        lines = [line for line in lines if not COMMENT_ROW.fullmatch(line)]
        text = "".join(lines)
        tables = {mark: _table(lines, Dialect(mark)) for mark in _SEPARATORS if mark in text}
        tagged = {mark: sum(map(_has_tag, table)) for mark, table in tables.items()}
        # `去, O` would split at its space too.
        separator = max(tagged, key=lambda mark: (tagged[mark], bool(mark) == bool(tagged[mark])))
        top = next(iter(tables[separator]), [])
        is_header = len(top) > 1 and not _has_tag(top) and any(map(_HEADER.fullmatch, top[1:]))
        header = lines.pop(0) if is_header else None
        self._dialect = _with_numbers(lines, Dialect(separator, header))
        self.table = _table(lines, self._dialect)
        self.tag_columns = _tag_columns(self.table)

    def is_columns(self) -> bool:
        # Test sets are handed out as sentences in one column, with no tags.
        table = self.table
        single = sum(len(row) == 1 and len(without_position(row[0])) == 1 for row in table)
        breaks = len(self.file.sample) - 1 - len(table)
        untagged = single >= max(20, 0.95 * len(table)) and 0 < 4 * breaks < single
        by_token = 2 * sum(map(_is_sentence, table)) < len(table)
        return by_token and (untagged or self._is_labelled())

    def dialect(self) -> Dialect:
        table = self.table
        dialect = self._dialect._replace(positions=has_positions([row[0] for row in table]))
        # A file that is named as columns may have damaged tags, or none.
        forced = self.file.options.format and 2 * sum(len(row) > 1 for row in table) >= len(table)
        if not (forced or self._is_labelled()):
            return dialect
        layers = [column for column in self.tag_columns if _marks_entities(table, column)]
        layers = layers or self.tag_columns[-1:] or [-1]
        self._refuse_misread(layers)
        widths = Counter(len(row) for row in table if _tag(row, layers[-1]))
        width = max(widths, key=lambda each: (widths[each], each), default=2)
        return dialect._replace(layers=tuple(layers), width=width)

    def _is_labelled(self) -> bool:
        """Whether these rows are tokens and tags, be they damaged, rather than lines of prose."""
        table, rows = self.table, len(self.table)
        tagged = (_tag(row, column) for column in self.tag_columns for row in table)
        if rows > 1 and any(map(_OPENING_TAG.match, tagged)):
            return True
        tags = [tag.upper() for row in table if (tag := _tag(row, -1))]
        lone = sum(map(_is_lone_character, table))
        # A line of prose can end in a letter, as `北京 B` does; a corpus has O or types as well.
        telling = any(len(tag) > 1 for tag in tags) or (len(tags) > 1 and bool({*"OIM"} & {*tags}))
        if telling and (2 * len(tags) >= rows or 5 * len(tags) >= rows >= 15):
            return True
        return 2 * lone > rows and (lone >= 3 or "O" in tags or len(tags) > 1)

    def _refuse_misread(self, layers: list[int]) -> None:
        """Refuse columns that would read without a fault, but give the wrong text or entities."""
        file, table = self.file, self.table
        runs = {a[0] for a, b in pairwise(table) if a[0] == b[0] and a[0][1:]}  # such as 句1, 句1
        named = [row for row in table if len(row) > 2 and (row[0].isascii() or row[0] in runs)]
        tokens_within = sum(
            any(not (f.isascii() or parse_tag(f)) for f in row[1:]) for row in named
        )
        has_breaks = self._dialect.numbered is not None or len(file.sample) > len(file.rows) + 1
        if len(named) >= max(2, 0.9 * len(table)) and 2 * tokens_within > len(table):
            cause, hint = "the first column holds names or numbers, not tokens", COLUMN_ORDER
        elif not has_breaks and any(map(_number_sentences, [*zip(*table, strict=False)][1:])):
            cause, hint = "the sentences' numbers stand after the tokens", COLUMN_ORDER
        elif any(_mostly_agree(table, *pair) for pair in pairwise(layers)):
            cause = "two columns of tags mostly agree, so one may be a prediction, and not a layer"
            hint = "Keep the gold column alone. Give layers that repeat each other as JSON spans."
        elif len(table) > 1 and all(_LANGUAGE.match(row[0]) for row in table):
            cause, hint = "every token begins with a language, as in WikiANN", "Remove that prefix."
        elif _are_whole_clauses(table, len(file.sample) - len(file.rows)):
            cause = "Label Studio's CoNLL export made whole clauses into tokens, and lost the spans"
            hint = "Export the project as JSON."
        else:
            return
        raise LatticeError(cause, hint, file.name, file.first_line)


def cells(line: str, separator: str) -> list[str]:
    """Split at `separator`. Quotes count only around a whole cell, so `"` can be a token."""
    if '"' not in line:
        return line.split(separator)
    found = _cell(separator).findall(separator + line)
    return [inside.replace('""', '"') or plain for inside, plain in found]


@cache
def _cell(separator: str) -> re.Pattern[str]:
    mark = re.escape(separator)
    # A quote and a space begin the tokens of a quotation, as in `" 好 "`, not a quoted cell.
    return re.compile(
        rf'{mark}(?:"(?! (?!"(?:{mark}|\Z)))((?:[^"\t]|"")*+)" *+(?={mark}|\Z)|([^{mark}]*))'
    )


def is_telling(field: str) -> bool:
    """Whether a field is an entity's tag, and not one letter that marks a word's edge."""
    tag = parse_tag(field)
    return tag is not None and bool(tag.label or tag.letter == "O")


def _has_type(field: str) -> bool:
    return field[:1].isupper() and is_telling(field) and field != "O"


def _table(lines: list[str], dialect: Dialect) -> Table:
    """The fields of the lines that have any."""
    rests = (dialect.without_numbers(line)[1] for line in lines)
    return [dialect.fields(rest) for rest in rests if rest.strip(f"{dialect.separator} \t")]


def _with_numbers(lines: list[str], dialect: Dialect) -> Dialect:
    """The dialect, with any columns before the token that number sentences or tokens."""
    mark = dialect.separator or ("\t" if any("\t" in line for line in lines) else " ")
    lines = [line for line in lines if line.strip(f"{mark} ")]
    for column in range(3):
        trial = dialect._replace(leading=column + 1, leading_separator=mark, numbered=column)
        numbers = [trial.without_numbers(line)[0] for line in lines]
        if not any(numbers) or not _mostly(map(_NUMBER.fullmatch, numbers)):
            break
        rest = _table(lines, trial)
        # `A1 n B-X` may be a token, its part of speech and its tag.
        is_sure = _mostly(map(str.isdecimal, numbers)) or not all(row[0].isascii() for row in rest)
        if not (is_sure and _mostly(map(_has_tag, rest))):
            break
        repeats = sum(number in ("", before) for before, number in pairwise(numbers))
        first = next((number for number in "01" if number in numbers), "")
        if repeats and 2 * repeats >= len(numbers) - 1:
            dialect = trial._replace(first_number="")
        elif first and not dialect.numbers_sentences:
            dialect = trial._replace(first_number=first)
        else:
            dialect = trial._replace(numbered=dialect.numbered)
    return dialect


def _number_sentences(cells: tuple[str, ...]) -> bool:
    """Whether a column has several numbers, each on one run of rows."""
    runs = [number for number, _ in groupby(cells)]
    is_numbers = all(map(_NUMBER.fullmatch, runs)) and not any(map(parse_tag, runs))
    return is_numbers and 1 < len(set(runs)) == len(runs) <= len(cells) / 2


def _mostly(tests: Iterable[object]) -> bool:
    results = [bool(test) for test in tests]
    return 2 * sum(results) > len(results)


def _tag(row: list[str], column: int) -> str:
    """The field that far from the row's end, if it is a tag and not the token."""
    return row[column] if len(row) > -column and parse_tag(row[column]) else ""


def _has_tag(row: list[str]) -> bool:
    return any(map(parse_tag, row[1:][-8:]))


def _tag_columns(table: Table) -> list[int]:
    columns = range(1 - min(max(map(len, table), default=0), 12), 0)
    return [c for c in columns if sum(bool(_tag(row, c)) for row in table) >= 0.8 * len(table)]


def _marks_entities(table: Table, column: int) -> bool:
    """Whether a column's tags are not those of words, parts of speech or chunks."""
    tags = [tag for row in table if (tag := parse_tag(_tag(row, column))) and tag.letter != "O"]
    return not _mostly(not tag.label or tag.label.upper() in _GRAMMAR for tag in tags)


def _mostly_agree(table: Table, one: int, other: int) -> bool:
    pairs = [(_tag(row, one), _tag(row, other)) for row in table]
    runs = [list(run) for outside, run in groupby(pairs, ("O", "O").__eq__) if not outside]
    return _mostly(all(a == b for a, b in run) for run in runs)


def _is_lone_character(fields: list[str]) -> bool:
    """One character beside short ASCII fields: a row of columns, whatever is wrong with it."""
    wide = [field for field in fields if not field.isascii()]
    return 2 <= len(fields) <= 4 and len(wide) == 1 and len(without_position(wide[0])) == 1


def _is_sentence(fields: list[str]) -> bool:
    """Whether a row is a whole sentence's tags, alone or after its tokens."""
    if len(fields) < 2 or not (is_telling(fields[-2]) and is_telling(fields[-1])):
        return False
    if len(fields) == 2:
        return _has_type(fields[0])  # `O O` may be the letter and its tag
    return is_telling(fields[0]) or not any(f.isascii() or parse_tag(f) for f in fields[1:3])


def _are_whole_clauses(table: Table, blank_lines: int) -> bool:
    """Label Studio cuts at spaces, which Chinese has only if it was segmented beforehand."""
    tokens = [row[0] for row in table if row[1:3] == ["-X-", "_"] and not row[0].isascii()]
    length = sum(map(len, tokens))
    return length > 4 * len(tokens) or (length > 2 * len(tokens) and len(tokens) <= blank_lines)
