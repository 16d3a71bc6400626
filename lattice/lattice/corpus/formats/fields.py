"""A row's fields, whether a script or a spreadsheet wrote it, and what the fields look like."""

import re
from functools import cache

from lattice.corpus.formats.reader import CorpusFile
from lattice.corpus.formats.tokens import without_position
from lattice.corpus.tags import parse_tag
from lattice.errors import LatticeError

_SEPARATORS = ("", ",", ";", "|")  # "" stands for spaces and tabs
BREAK_ROW = re.compile(r'"?-{3,}"?[ \t,;|]*|-DOCSTART-.*|```\w*')
COMMENT_ROW = re.compile(r"#++ *+(?:[\w.-]+ *[=:]|\S+ +\S+ +\S|id |newdoc|newpar).*")
_HEADER = re.compile(r"(?:ner|bio|bmes|bioes)?[_-]?(?:tag|label|target|ner|bio)s?|标签|标注", re.I)
_QUOTED = re.compile(r'\A"(.+)"\Z')  # as a spreadsheet saves a cell
_QUOTED_CHARACTER = re.compile(r'"(?:[^"]|"")"')
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")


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


def sample_table(file: CorpusFile) -> tuple[str, str | None, list[list[str]]]:
    """The separator that leaves a tag at the end of most rows, the header, and the rows' fields."""
    lines = [row for row in file.rows if not BREAK_ROW.fullmatch(row.strip())]
    lines = [line for line in lines if not COMMENT_ROW.fullmatch(line)]
    readings = {mark: _table(lines, mark) for mark in _SEPARATORS}
    separator = max(readings, key=lambda mark: sum(map(is_tagged, readings[mark])))
    table = readings[separator]
    if table and len(table[0]) > 1 and _HEADER.fullmatch(table[0][-1]):
        return separator, lines[0], table[1:]
    return separator, None, table


def _table(lines: list[str], separator: str) -> list[list[str]]:
    """The fields of the lines that have any."""
    return [split_fields(line, separator) for line in lines if line.strip(f"{separator} \t")]


def is_tagged(fields: list[str]) -> bool:
    return len(fields) > 1 and parse_tag(fields[-1]) is not None


def is_telling(field: str) -> bool:
    """Whether a field is an entity's tag, and not one letter that marks a word's edge."""
    tag = parse_tag(field)
    return tag is not None and bool(tag.label or tag.letter == "O")


def _has_type(field: str) -> bool:
    return field[:1].isupper() and is_telling(field) and field != "O"


def is_labelled(table: list[list[str]]) -> bool:
    """Whether these rows are tokens and tags, be they damaged, rather than lines of prose."""
    tags = [fields[-1].upper() for fields in table if is_tagged(fields)]
    lone = sum(map(is_lone_character, table))
    # A line of prose can end in a letter, as `北京 B` does; a corpus has O or types as well.
    telling = any(len(tag) > 1 for tag in tags) or (len(tags) > 1 and bool({*"OIM"} & {*tags}))
    if telling and (2 * len(tags) >= len(table) or 5 * len(tags) >= len(table) >= 15):
        return True
    return 2 * lone > len(table) and (lone >= 3 or "O" in tags or len(tags) > 1)


def is_lone_character(fields: list[str]) -> bool:
    """One character beside short ASCII fields: a row of columns, whatever is wrong with it."""
    wide = [field for field in fields if not field.isascii()]
    return 2 <= len(fields) <= 4 and len(wide) == 1 and len(without_position(wide[0])) == 1


def is_sentence(fields: list[str]) -> bool:
    """Whether a row is a whole sentence's tags, alone or after its tokens."""
    if len(fields) < 2 or not (is_telling(fields[-2]) and is_telling(fields[-1])):
        return False
    if len(fields) == 2:
        return _has_type(fields[0])  # `O O` may be the letter and its tag
    return is_telling(fields[0]) or not (fields[1].isascii() or fields[2].isascii())


def refuse_misplaced(file: CorpusFile, table: list[list[str]]) -> None:
    """Refuse columns that would read without a fault, but whose token or tag is elsewhere."""
    wide = [row for row in table if len(row) > 2]
    unlike_tokens = [row for row in wide if row[0].isascii()]
    tokens_within = sum(not "".join(row[1:-1]).isascii() for row in unlike_tokens)
    typed = [row for row in wide if any(map(_has_type, row[1:-1]))]
    if len(unlike_tokens) >= max(2, 0.9 * len(table)) and 2 * tokens_within > len(table):
        cause, hint = "the first column holds numbers or names, not tokens", "Remove that column."
    elif typed and all(row[-1] in ("B", "I", "M", "E", "S") for row in table):
        cause, hint = "the last column marks words, not entities", "Put the entities' tags last."
    elif len(table) > 1 and all(_LANGUAGE.match(row[0]) for row in table):
        cause, hint = "every token begins with a language, as in WikiANN", "Remove that prefix."
    elif _are_whole_clauses(table, len(file.sample) - len(file.rows)):
        cause = "Label Studio's CoNLL export made whole clauses into tokens, so the spans are lost"
        hint = "Export the project as JSON."
    else:
        return
    raise LatticeError(cause, hint, file.name, file.first_line)


def _are_whole_clauses(table: list[list[str]], blank_lines: int) -> bool:
    """Label Studio cuts at spaces, which Chinese has only if it was segmented beforehand."""
    tokens = [row[0] for row in table if row[1:3] == ["-X-", "_"] and not row[0].isascii()]
    length = sum(map(len, tokens))
    return length > 4 * len(tokens) or (length > 2 * len(tokens) and len(tokens) <= blank_lines)


def split_fields(line: str, separator: str) -> list[str]:
    """A line's fields. Only a spreadsheet's separator can leave the first one empty."""
    if separator:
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
    if '"' in line and (_QUOTED_CHARACTER.fullmatch(fields[0]) or _QUOTED.fullmatch(fields[-1])):
        return [_QUOTED.sub(r"\1", field).replace('""', '"') for field in fields]
    return fields
