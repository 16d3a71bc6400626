"""A tag after each word or chunk, one document per line: MSRA's and People's Daily's form."""

import re

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.reader import SAMPLE_WIDTH, CorpusFile, or_text
from lattice.corpus.formats.records import Record, RecordReader, tagged
from lattice.corpus.formats.tokens import join_words
from lattice.corpus.tags import parse_tag
from lattice.errors import LatticeError

# A bracket opens a compound, unless it is the word itself; the compound's tag follows its close.
_CHUNK = re.compile(r"(\[(?!/))?(.+?)/([^\W\d][\w.-]{0,99}+)(?:\]/?([^\W\d]\w{0,99}+))?")
PARTS_OF_SPEECH = {*"nvadmpuwrcq", "vn", "vi", "vt", "ud", "uj", "wd", "wj", "NN", "VV", "PU"}

# Among parts of speech, the names: People's Daily's and ICTCLAS's, the Penn Treebank's, and LAC's.
_NAME = re.compile(r"n[rstz]\w*|NR|PER|LOC|ORG|TIME")
_USUAL_TAG = re.compile(r"[oOnv]|n[rst]|N[NR]|PER|LOC|ORG|[BS][-_]\w+")  # not a unit, as in 3次/d
_LINE_ID = re.compile(r"\s*(\d{8}-[\d-]+)/m\s")  # People's Daily's


class Chunks(RecordReader):
    format = "chunks"
    options = ("encoding", "scheme")

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        rows = [] if file.eager else [row[:SAMPLE_WIDTH].split() for row in file.rows]
        words = [_CHUNK.fullmatch(word) for row in rows for word in row]
        tags = [word[3] for word in words if word and not word[2].isascii()]
        are_tagged = 3 * sum(map(bool, words)) > 2 * len(words)
        known = (
            any(map(_USUAL_TAG.fullmatch, tags)) or sum(map(str.isascii, tags)) >= 3 * len(rows) > 0
        )
        return are_tagged and known and len(words) > len(rows)

    @classmethod
    def open(cls, file: CorpusFile) -> "Chunks":
        words = (_CHUNK.fullmatch(word) for row in file.rows for word in row.split())
        tags = {word[3] for word in words if word}
        if any(map(_is_token_tag, tags)):
            return cls(variant="tags")
        return cls(variant="parts of speech" if tags & PARTS_OF_SPEECH else "")

    def parse(self, line: str) -> Record:
        id = _LINE_ID.match(line)
        chunks = _chunks(line[id.end() if id else 0 :])
        if self.variant == "tags":
            return tagged([(c[1] or "") + c[2] for c in chunks], [c[3] for c in chunks])
        words: list[str] = []
        opened: list[int] = []  # the first word of each compound that is open
        spans = []  # each with its first word, its last word and its tag
        closes = sum(bool(chunk[4]) for chunk in chunks)  # with none to come, a bracket is text
        for number, (bracket, word, tag, outer) in enumerate(chunk.groups("") for chunk in chunks):
            opens = bracket and closes > len(opened)
            words.append(word if opens else bracket + word)
            opened += [number] if opens else []
            spans.append((number, number, tag))
            if outer:
                closes -= 1
                if not opened:
                    raise LatticeError(f"]{outer} closes no compound", or_text("Add its [."))
                spans.append((opened.pop(), number, outer))
        text, starts = join_words(words)
        entities = [
            Entity(starts[first], starts[last] + len(words[last]), tag)
            for first, last, tag in spans
            if self._is_name(tag)
        ]
        return Record(text, entities, id and id[1])

    def _is_name(self, tag: str) -> bool:
        return bool(_NAME.fullmatch(tag)) if self.variant else tag not in ("o", "O")


def _is_token_tag(tag: str) -> bool:
    return len(tag) > 2 and parse_tag(tag) is not None


def _chunks(line: str) -> list[re.Match[str]]:
    """A word with no tag is the start of a chunk that holds a space."""
    chunks, words = [], []
    for word in line.split():
        words.append(word)
        if _CHUNK.fullmatch(word if len(words) == 1 else f" {word}"):
            chunks.append(_CHUNK.fullmatch(" ".join(words)))
            words = []
    if words:
        raise LatticeError(f"{quoted(' '.join(words))} has no tag", or_text("End it with /o."))
    return [chunk for chunk in chunks if chunk]
