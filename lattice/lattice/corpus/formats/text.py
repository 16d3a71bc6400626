"""Plain text: one unlabelled document per line, kept exactly as it is."""

import re
from collections.abc import Callable, Sequence

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Block, Document
from lattice.corpus.formats.inline import commonest_marks, is_marked
from lattice.corpus.formats.reader import (
    SAMPLE_WIDTH,
    CorpusFile,
    NotCorpusError,
    Reader,
    Segment,
    UnreadLabelsError,
    or_text,
)
from lattice.io.text import failed_download, split_lines
from lattice.texts import Texts

_TAG = r"(?:O\b|[BIMELSU][-_][^\W\d][\w.-]{0,200}+)"
_TAGS = re.compile(
    rf"(?<![A-Za-z]){_TAG}[ ,'\"\x02]{{1,4}}{_TAG}"  # in a run
    rf"|(?:^|\t)[^\x00-\x7f]{{1,8}}[ \t/:]?{_TAG}(?:\t|$)"  # after a token
)
_ONE_CHARACTER = re.compile(rf"\s*[^\x00-\x7f]\d*(?:[\s,]+{_TAG})?\s*")
_OPENING_TAG = re.compile(r"(?<![A-Za-z])B[-_][^\W\d]\w")
_OTHER_LABELS = re.compile(
    r"""[(\[]\s*\d+,\s*\d+,\s*['"]\w|['"],\s*['"](?:[BS]-\w+|PER|LOC|ORG)['"]\)"""  # tuples
    r"""|\t\[?[\[{]["']|"entities" ?:"""  # JSON beside the text
    r"|\]\(?(?:PER|LOC|ORG)|[^\x00-\x7f]_N[NR]\b|<START:"  # the marks of other tools
    r"|[(（［<\[](?:PER|LOC|ORG)[ :：=,|][^\x00-\x7f]"  # and those that `inline` does not read
    r"|[^\x00-\x7f][ /:：=,|](?:PER|LOC|ORG)[)）］>\]]"
)
_OFFSETS = re.compile(
    r"^T\d+\t\S+ \d+ \d+"  # brat's, with no text beside it
    r"|^[^\t]+\t\d+\t\d+\t[^\t\d]+$"  # CCKS 2017 and 2018
    r'|""start"": ?\d+, ?""end""'  # Label Studio's CSV, with no header
)
_CONLL_2012 = re.compile(r"^\S+\s+\d+\s+\d+(?:\s+\S+){2}\s+[^\s*]*\*\S*(?:\s+\S+){5}")
# Each form, the test of a row, and the share of the rows that must pass it.
_FORMS: dict[str, tuple[Callable[[str], object], float]] = {
    "entities given by offsets": (_OFFSETS.search, 0.5),
    "tags, but not in a column of their own": (_TAGS.search, 0.3),
    "tags that stand before their tokens": (re.compile(rf"{_TAG}[ \t,;|]+\S").match, 0.8),
    "CoNLL-2012's bracketed columns": (_CONLL_2012.search, 0.5),
}


class PlainText(Reader):
    format = "text"

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        """Any other file is, unless reading it so would pass over its labels. That is an error."""
        rows = [] if file.eager else [row.strip()[:SAMPLE_WIDTH] for row in file.rows]
        if what := failed_download("\n".join(rows[:1]).encode()):
            hint = or_text("Download the corpus again.")
            raise NotCorpusError(f"not a corpus: it looks like {what}", hint, file.name)
        for form, (shows, share) in _FORMS.items():
            shown = [row for row in rows if shows(row)]
            if form.startswith("tags") and not any(map(_OPENING_TAG.search, shown)):
                continue  # `血型 O` and `请发 E-mail` are prose
            if shown and len(shown) >= share * len(rows):
                raise UnreadLabelsError(
                    f"its labels are in a form that is not read: {form}, as in {quoted(shown[0])}",
                    or_text("Convert it to columns or JSON, as docs/formats.md shows them."),
                    file.name,
                )
        for kind, shows in (("unread_labels", _OTHER_LABELS.search), ("unread_marks", is_marked)):
            found = [
                (kind, n, quoted(row)) for n, row in file.numbered_rows if shows(row[:SAMPLE_WIDTH])
            ]
            file.findings += found[:1]
        if not file.findings and (marks := commonest_marks(rows, 0.3)):
            file.findings.append(("unread_marks", file.first_line, quoted(marks[0][1])))
        # A pipe shows only its first line, which may be a row of columns.
        single = [row for row in file.rows if _ONE_CHARACTER.fullmatch(row)]
        if len(single) >= max(1 if file.eager else 3, 0.9 * len(file.rows)):
            file.findings.append(("single_characters", file.first_line, quoted(single[0])))
        return True

    @classmethod
    def open(cls, file: CorpusFile) -> "PlainText":
        return cls(labelled=False)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        return list(map(Document, split_lines(segment.data, diagnostics.file, segment.line)))

    def block(self, segment: Segment, diagnostics: Diagnostics) -> Block:
        lines = split_lines(segment.data, diagnostics.file, segment.line)
        empty = [number for number, line in enumerate(lines, segment.line) if not line.strip()]
        diagnostics.add_many("empty_records", len(empty), lambda i: (empty[i], ""))
        return Block(Texts.of([line for line in lines if line.strip()] if empty else lines), None)
