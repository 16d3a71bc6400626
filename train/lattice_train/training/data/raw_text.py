"""Unlabelled text, read once and set aside in chunks, so that memory does not grow with it."""

import hashlib
import json
import logging
import re
import tempfile
import unicodedata
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from lattice import progress
from lattice.characters import LINE_ENDS, SENTENCE_ENDS
from lattice.corpus.documents import Document
from lattice.corpus.options import ReadOptions
from lattice.corpus.reading import read_in_parts
from lattice.dataset.dataset import DATASET, Dataset
from lattice.errors import LatticeError, no_effect

log = logging.getLogger(__name__)

# A chunk ends about `_SPREAD` characters past the least, at a text that its own content picks. So
# lines that are added or removed change the chunks around them, and seldom more.
_LEAST, _SPREAD, _MOST = 16_000, 16_000, 128_000
_TELLING = 16  # characters; a shorter sentence may stand in two texts by chance
_SENTENCE_ENDS = re.compile(f"[{re.escape(SENTENCE_ENDS + LINE_ENDS)}]")


@dataclass(frozen=True)
class Chunk:
    key: str  # the hash of its texts
    characters: int
    start: int  # of its bytes in the temporary file
    size: int


class RawText:
    """The texts of corpus files or datasets, as they were when it was made, less the blank ones."""

    def __init__(
        self, paths: Sequence[str], options: ReadOptions, train: Dataset | None = None
    ) -> None:
        """`train` is a dataset whose train split is raw text too."""
        self._file = file = tempfile.TemporaryFile()  # noqa: SIM115 (no name, so a kill leaves none)
        weakref.finalize(self, file.close)
        self.chunks: list[Chunk] = []
        self.count = 0  # of texts
        if paths and all(map(_is_dataset, paths)):
            for name in filter(vars(options).get, vars(options)):
                log.warning(no_effect(name, "on a dataset, which is already read"))
        sources = [(str(train.path), train.documents("train"))] if train else []
        sources += [(path, _documents(path, options)) for path in paths]
        with progress.task("Reading the raw text") as advance:
            for path, documents in sources:
                before = len(self.chunks)
                for texts in _chunked(document.text for document in documents):
                    data = json.dumps(texts).encode()
                    key, characters = hashlib.sha256(data).hexdigest()[:32], sum(map(len, texts))
                    self.chunks.append(Chunk(key, characters, file.tell(), file.write(data)))
                    self.count += len(texts)
                    advance(characters)
                if len(self.chunks) == before:
                    raise LatticeError("there is no text in it", "Give one text per line.", path)
        self.fingerprint = hashlib.sha256("".join(c.key for c in self.chunks).encode()).hexdigest()

    def texts(self, chunk: Chunk) -> list[str]:
        self._file.seek(chunk.start)
        texts: list[str] = json.loads(self._file.read(chunk.size))
        return texts


def _is_dataset(path: str) -> bool:
    return (Path(path) / DATASET.record).is_file()


def _documents(path: str, options: ReadOptions) -> Iterator[Document]:
    if _is_dataset(path):
        dataset = Dataset(path)
        return chain.from_iterable(map(dataset.documents, dataset.splits))
    return chain.from_iterable(read_in_parts(path, options, "tag"))


def _chunked(texts: Iterable[str]) -> Iterator[list[str]]:
    chunk: list[str] = []
    characters = 0
    for text in filter(str.strip, texts):
        chunk.append(text)
        characters += len(text)
        ends = characters >= _LEAST and zlib.crc32(text.encode(errors="replace")) % _SPREAD < len(
            text
        )
        if ends or characters >= _MOST:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


class ScoredTexts:
    """Texts that a model is scored on. A text is `in` them if it is one, or has a long sentence of
    one, whatever its white space, letter case and width."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._hashes = {hash(piece) for text in texts for piece in _pieces(text)}

    def __contains__(self, text: str) -> bool:
        return not self._hashes.isdisjoint(map(hash, _pieces(text)))


def _pieces(text: str) -> list[str]:
    sentences = _SENTENCE_ENDS.split(unicodedata.normalize("NFKC", text).casefold())
    sentences = ["".join(sentence.split()) for sentence in sentences]
    return ["".join(sentences), *(each for each in sentences if len(each) >= _TELLING)]
