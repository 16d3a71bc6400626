"""A tag after each word or chunk, one document per line: MSRA's and People's Daily's form."""

import re
from dataclasses import dataclass

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.reader import CorpusFile, or_text
from lattice.corpus.formats.records import LineReader, Record, tagged
from lattice.corpus.tags import parse_tag
from lattice.errors import LatticeError

# A bracket opens a compound, unless it is the word itself; the compound's tag follows its close.
CHUNK = re.compile(r"(\[(?!/))?(.+?)/([^\W\d][\w.-]{0,99}+)(?:\]/?([^\W\d]\w{0,99}+))?")
PARTS_OF_SPEECH = {*"nvadmpuwrcq", "vn", "vi", "vt", "ud", "uj", "wd", "wj", "NN", "VV", "PU"}

# Among parts of speech, the names: People's Daily's and ICTCLAS's, the Penn Treebank's, and LAC's.
_NAME = re.compile(r"n[rstz]\w*|NR|PER|LOC|ORG|TIME")
_LINE_ID = re.compile(r"\s*(\d{8}-[\d-]+)/m\s")  # People's Daily's


@dataclass(frozen=True, kw_only=True)
class Chunks(LineReader):
    format = "chunks"

    @classmethod
    def open(cls, file: CorpusFile) -> "Chunks":
        words = (CHUNK.fullmatch(word) for row in file.rows for word in row.split())
        tags = {word[3] for word in words if word}
        if any(map(_is_token_tag, tags)):
            return cls(labelled=True, variant="tags")
        return cls(labelled=True, variant="parts of speech" if tags & PARTS_OF_SPEECH else "")

    def parse(self, line: str) -> Record:
        id = _LINE_ID.match(line)
        chunks = _chunks(line[id.end() if id else 0 :])
        if self.variant == "tags":
            return tagged([(c[1] or "") + c[2] for c in chunks], [c[3] for c in chunks])
        pieces: list[str] = []
        compounds: list[int] = []  # where those that are open begin
        entities, length = [], 0
        closes = sum(bool(chunk[4]) for chunk in chunks)  # with none to come, a bracket is text
        for bracket, word, tag, outer in (chunk.groups("") for chunk in chunks):
            opens = bracket and closes > len(compounds)
            word = word if opens else bracket + word
            if pieces and (joint := pieces[-1][-1] + word[0]).isascii() and joint.isalnum():
                pieces.append(" ")
                length += 1
            compounds += [length] if opens else []
            entities.append(Entity(length, length + len(word), tag))
            pieces.append(word)
            length += len(word)
            if outer:
                closes -= 1
                if not compounds:
                    raise LatticeError(f"]{outer} closes no compound", or_text("Add its [."))
                entities.append(Entity(compounds.pop(), length, outer))
        named = [entity for entity in entities if self._is_name(entity.label)]
        return Record("".join(pieces), named, id and id[1])

    def _is_name(self, tag: str) -> bool:
        return bool(_NAME.fullmatch(tag)) if self.variant else tag not in ("o", "O")


def _is_token_tag(tag: str) -> bool:
    return len(tag) > 2 and parse_tag(tag) is not None


def _chunks(line: str) -> list[re.Match[str]]:
    """A word with no tag is the start of a chunk that holds a space."""
    chunks, words = [], []
    for word in line.split():
        words.append(word)
        if CHUNK.fullmatch(word if len(words) == 1 else f" {word}"):
            chunks.append(CHUNK.fullmatch(" ".join(words)))
            words = []
    if words:
        raise LatticeError(f"{quoted(' '.join(words))} has no tag", or_text("End it with /o."))
    return [chunk for chunk in chunks if chunk]
