"""Files that are in none of the formats, and would be misread as plain text."""

import re
from collections.abc import Callable

from lattice.corpus.layouts import CorpusFile, NotCorpusError, UnreadLabelsError
from lattice.corpus.notes import quoted
from lattice.io.downloads import failed_download

_JUDGED = 2000  # characters of a row
_IF_TEXT = "If this file is plain text after all, add --format text."

_SLASHED_WORD = re.compile(r"[^/]*[^/\x00-\x7f][^/]*/[A-Za-z][A-Za-z0-9_-]*(?:\]/?[A-Za-z]+)?")
_TAG = r"(?:O\b|[BIMELSU][-_][^\W\d][\w.-]{0,200}+)"
_TAGS = re.compile(
    rf"(?<![A-Za-z]){_TAG}[ ,'\"\x02]{{1,4}}{_TAG}"  # in a run
    rf"|(?:^|\t)[^\x00-\x7f]{{1,8}}[ \t/:]?{_TAG}(?:\t|$)"  # after a token
)
_OPENING_TAG = re.compile(r"(?<![A-Za-z])B[-_][^\W\d]\w")
_MARKED_ENTITY = re.compile(
    r"\{\{\w+:[^{}]+\}\}"  # BosonNLP
    r"|\[[@$][^#\[]+#[^*\[]+\*\]"  # YEDDA
    r"|<ENAMEX |<(PER|PERSON|LOC|LOCATION|ORG|ORGANIZATION|GPE)>"
)
_OFFSETS = re.compile(
    r"^T\d+\t\S+ \d+ \d+"  # brat
    r"|\|\|\|\d+\s+\d+\s+\w+"  # CMeEE's first release
    r"|^[^\t]+\t\d+\t\d+\t[^\t\d]+$"  # CCKS 2017 and 2018
    r'|""start"": ?\d+, ?""end""'  # Label Studio's CSV
)


def _has_slashed_words(row: str) -> bool:
    words = row.split()
    slashed = sum(bool(_SLASHED_WORD.fullmatch(word[-64:])) for word in words)
    return slashed >= 3 and 2 * slashed > len(words)


def _is_conll_2012(row: str) -> bool:
    fields = row.split()
    return len(fields) > 10 and (fields[1] + fields[2]).isdecimal() and "*" in fields[5]


# Each form, the test of a row, and the share of the rows that must pass it.
_FORMS: dict[str, tuple[Callable[[str], object], float]] = {
    "a tag after each word": (_has_slashed_words, 0.5),
    "entities marked within the text": (_MARKED_ENTITY.search, 0.3),
    "entities given by offsets": (_OFFSETS.search, 0.5),
    "tags, but not as the last column of every row": (_TAGS.search, 0.3),
    "CoNLL-2012's bracketed columns": (_is_conll_2012, 0.5),
}


def refuse_lookalike(file: CorpusFile) -> None:
    rows = [row.strip()[:_JUDGED] for row in file.rows]
    if what := failed_download("\n".join(rows[:1]).encode()):
        hint = f"Download the corpus again. {_IF_TEXT}"
        raise NotCorpusError(f"not a corpus: it looks like {what}", hint, file.name)
    for form, (shows, share) in _FORMS.items():
        shown = [row for row in rows if shows(row)]
        if shows == _TAGS.search and not any(map(_OPENING_TAG.search, shown)):
            continue  # `血型 O` and `请发 E-mail` are prose
        if shown and len(shown) >= share * len(rows):
            raise UnreadLabelsError(
                f"its labels are in a form that is not read: {form}, as in {quoted(shown[0])}",
                f"Convert it to columns or JSON, as docs/formats.md shows them. {_IF_TEXT}",
                file.name,
            )
