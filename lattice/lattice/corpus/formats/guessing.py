"""What a file of each format looks like. A guess only reads a sample, and parses no record."""

import logging
import re
from collections.abc import Callable

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats import chunks, fields, inline, parquet, uer
from lattice.corpus.formats.json_values import whole_object
from lattice.corpus.formats.reader import (
    JUDGED,
    CorpusFile,
    NotCorpusError,
    UnreadLabelsError,
    or_text,
)
from lattice.corpus.formats.schemas import TEXT_KEYS, TOKEN_KEYS
from lattice.corpus.formats.tokens import without_position
from lattice.errors import Hint
from lattice.io.downloads import failed_download

log = logging.getLogger(__name__)

_OPENING = re.compile(r"""[\s\[]*\{\s*["'}]|\s*\[\s*\[\s*"[^\n]*\{""")
_ARRAY = re.compile(r'\s*\[[\s\[{]*"(?:[^"\\\n]|\\.)*+"\s*[,:]')
_TEXT_KEY = re.compile(rf"""["'](?:{"|".join(TEXT_KEYS + TOKEN_KEYS)})["']\s*:""")
_JSON_LINE = re.compile(r'\s*+(?:\{?\s*+"\w+"\s*:|[][{}],?\s*$)')
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.\w+)?$", re.I)

_TAG = r"(?:O\b|[BIMELSU][-_][^\W\d][\w.-]{0,200}+)"
_TAGS = re.compile(
    rf"(?<![A-Za-z]){_TAG}[ ,'\"\x02]{{1,4}}{_TAG}"  # in a run
    rf"|(?:^|\t)[^\x00-\x7f]{{1,8}}[ \t/:]?{_TAG}(?:\t|$)"  # after a token
)
_OPENING_TAG = re.compile(r"(?<![A-Za-z])B[-_][^\W\d]\w")
_CHIP_SPAN = re.compile(r"\|\|\|\s*\d+\s+-?\d+\s+\w")
_CHUNK_TAG = re.compile(r"[oOnv]|n[rst]|N[NR]|PER|LOC|ORG|[BS][-_]\w+")  # not a unit, as in 3次/d
_OTHER_LABELS = re.compile(
    r"""[(\[]\s*\d+,\s*\d+,\s*['"]\w|['"],\s*['"](?:[BS]-\w+|PER|LOC|ORG)['"]\)"""  # tuples
    r"""|\t\[?[\[{]["']|"entities" ?:"""  # JSON beside the text
    r"|\]\(?(?:PER|LOC|ORG)|[^\x00-\x7f]_N[NR]\b|<START:"  # the marks of other tools
)
_OFFSETS = re.compile(
    r"^T\d+\t\S+ \d+ \d+"  # brat's, with no text beside it
    r"|^[^\t]+\t\d+\t\d+\t[^\t\d]+$"  # CCKS 2017 and 2018
    r'|""start"": ?\d+, ?""end""'  # Label Studio's CSV, with no header
)


def is_parquet(file: CorpusFile) -> bool:
    return file.member.stream.peek().startswith(parquet.MAGIC)


def is_json(file: CorpusFile) -> bool:
    """Prose may begin with a bracket too, so it takes more: a key, or the file's name."""
    if not file.rows:
        return False
    first, head = file.rows[0].strip(), "\n".join(file.rows)
    if file.eager:
        value = whole_object(first) or {}
        return any(isinstance(value.get(key), str | list | dict) for key in TEXT_KEYS + TOKEN_KEYS)
    has_key = bool(_TEXT_KEY.search(head)) or '"entities"' in head
    if _JSON_NAME.search(file.name) and (has_key or first[0] in "[{"):
        return True
    if _ARRAY.match(head) or (len(file.rows) > 1 and all(map(whole_object, file.rows[:3]))):
        return True  # even if no key of theirs is known
    # The start may be damaged, so most of the lines can speak for the file as well.
    like_json = sum(bool(_JSON_LINE.match(row)) for row in file.rows)
    return has_key and (bool(_OPENING.match(head)) or 2 * like_json > len(file.rows))


def is_uer(file: CorpusFile) -> bool:
    return bool(uer.with_header(file)) or (not file.eager and uer.are_tagged(file.rows, "\t", -1))


def is_columns(file: CorpusFile) -> bool:
    *_, table = fields.sample_table(file)
    if file.eager:
        if any(fields.is_tagged(row) and fields.is_lone_character(row) for row in table):
            warning = f"{file.name} is read as plain text. For columns, add {{format}}."
            log.warning(Hint(warning, format="columns"))
        return False
    # Test sets are handed out as sentences in one column, with no tags.
    single = sum(len(row) == 1 and len(without_position(row[0])) == 1 for row in table)
    breaks = len(file.sample) - 1 - len(table)
    untagged = single >= max(20, 0.95 * len(table)) and 0 < 4 * breaks < single
    by_token = 2 * sum(map(fields.is_sentence, table)) < len(table)
    return by_token and (untagged or fields.is_labelled(table))


def is_brat(file: CorpusFile) -> bool:
    return any(name.lower().endswith(".ann") for name in file.companions)


def is_chip(file: CorpusFile) -> bool:
    barred = sum("|||" in row for row in file.rows)
    return (
        not file.eager and 5 * barred >= len(file.rows) and any(map(_CHIP_SPAN.search, file.rows))
    )


def is_inline(file: CorpusFile) -> bool:
    return not file.eager and sum(map(inline.is_marked, file.rows)) >= 0.3 * len(file.rows) > 0


def is_chunks(file: CorpusFile) -> bool:
    rows = [] if file.eager else [row[:JUDGED].split() for row in file.rows]
    words = [chunks.CHUNK.fullmatch(word) for row in rows for word in row]
    tags = [word[3] for word in words if word and not word[2].isascii()]
    tagged = 3 * sum(map(bool, words)) > 2 * len(words)
    known = any(map(_CHUNK_TAG.fullmatch, tags)) or sum(map(str.isascii, tags)) >= 3 * len(rows) > 0
    return tagged and known and len(words) > len(rows)


def _is_conll_2012(row: str) -> bool:
    cells = row.split()
    return len(cells) > 10 and (cells[1] + cells[2]).isdecimal() and "*" in cells[5]


# Each form, the test of a row, and the share of the rows that must pass it.
_FORMS: dict[str, tuple[Callable[[str], object], float]] = {
    "entities given by offsets": (_OFFSETS.search, 0.5),
    "tags, but not as the last column of every row": (_TAGS.search, 0.3),
    "CoNLL-2012's bracketed columns": (_is_conll_2012, 0.5),
}


def is_text(file: CorpusFile) -> bool:
    """Any other file is, unless reading it so would pass over its labels. That is an error."""
    rows = [] if file.eager else [row.strip()[:JUDGED] for row in file.rows]
    if what := failed_download("\n".join(rows[:1]).encode()):
        hint = or_text("Download the corpus again.")
        raise NotCorpusError(f"not a corpus: it looks like {what}", hint, file.name)
    for form, (shows, share) in _FORMS.items():
        shown = [row for row in rows if shows(row)]
        if shows == _TAGS.search and not any(map(_OPENING_TAG.search, shown)):
            continue  # `血型 O` and `请发 E-mail` are prose
        if shown and len(shown) >= share * len(rows):
            raise UnreadLabelsError(
                f"its labels are in a form that is not read: {form}, as in {quoted(shown[0])}",
                or_text("Convert it to columns or JSON, as docs/formats.md shows them."),
                file.name,
            )
    for kind, shows in (
        ("unread_labels", _OTHER_LABELS.search),
        ("unread_marks", inline.is_marked),
    ):
        found = [(kind, n, quoted(row)) for n, row in file.numbered_rows if shows(row[:JUDGED])]
        file.doubts += found[:1]
    single = [row for row in file.rows if len(row.strip()) == 1]
    if (
        len(single) >= max(1 if file.eager else 3, 0.9 * len(file.rows))
        and not "".join(single).isascii()
    ):
        file.doubts.append(("single_characters", file.first_line, quoted(single[0])))
    return True
