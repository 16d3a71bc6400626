"""`lattice.train_vectors`: cut a user's own text into tokens, and write their vectors."""

import logging
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from lattice.corpus.reading import read_corpus
from lattice.errors import Hint, LatticeError, no_effect
from lattice.io.files import StrPath, replacing
from lattice.lexicon.formats.entries import MAX_WIDTH, MAX_WORD
from lattice.lexicon.formats.gensim_models import require_gensim
from lattice.lexicon.formats.text_vectors import HEADER
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.matching.matches import Matches
from lattice.lexicon.options import UNITS
from lattice.lexicon.sources import Paths, paths_of
from lattice.lexicon.vectors.skip_gram import TokenFile, train_skip_gram

_TEXTS_AT_ONCE = 2048
_LATIN_RUN = re.compile(f"[0-9A-Za-z]{{1,{MAX_WORD}}}")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedVectors:
    path: Path
    words: int
    dim: int
    tokens: int  # in the text that they were trained on


def train_vectors(
    corpus: Paths,
    output: StrPath,
    *,
    gaz: Lexicon | Paths = (),
    unit: Literal["word", "character", "bigram"] = "word",
    dim: int | None = None,
    window: int = 5,
    min_count: int = 2,
    epochs: int = 5,
    seed: int = 1,
    jobs: int = 1,
    format: str | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    **lexicon_options: Any,
) -> TrainedVectors:
    """Train skip-gram vectors on any corpus, and write them as word2vec text, commonest first.

    Words are cut with the lexicon `gaz`. `dim` defaults to the width of its vectors, so that the
    result can stand beside them, and otherwise to 100. With one job, a seed repeats exactly.
    """
    output = Path(output)
    if unit not in UNITS:
        raise LatticeError(f"unknown unit {unit!r}", f"Choose one of {', '.join(UNITS)}.")
    if (unit == "word") != (isinstance(gaz, Lexicon) or bool(gaz)):
        hint: str = Hint(
            "Give {gaz} for word vectors, or {unit} without it.", gaz=..., unit="character"
        )
        raise LatticeError("a lexicon is needed to cut words, and only for that", hint)
    if min(window, min_count, epochs, jobs) < 1 or not (dim is None or 2 <= dim <= MAX_WIDTH):
        hint = f"{{dim}} is from 2 to {MAX_WIDTH:,}, and every other number is at least 1."
        raise LatticeError("a setting is out of range", Hint(hint, dim=...))
    require_gensim("training vectors")
    _check_replaceable(output, [] if isinstance(gaz, Lexicon) else paths_of(gaz))
    if unit != "word" or isinstance(gaz, Lexicon):
        for name in filter(lexicon_options.get, lexicon_options):
            log.warning(no_effect(name, "without a file as {gaz}", gaz=...))
    lexicon = None
    if unit == "word":
        lexicon = gaz if isinstance(gaz, Lexicon) else Lexicon.open(gaz, **lexicon_options)
        if dim is None and any(source.has_vectors for source in lexicon.sources):
            dim = lexicon.dim

    texts = (
        document.text
        for path in paths_of(corpus)
        for document in read_corpus(path, format=format, encoding=encoding, text_column=text_column)
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".lattice-", dir=output.parent) as scratch:
        sentences = TokenFile(Path(scratch) / "tokens.txt")
        tokens = sentences.write(_words(texts, lexicon) if lexicon else _characters(texts, unit))
        settings = {"window": window, "min_count": min_count, "seed": seed, "workers": jobs}
        vectors = train_skip_gram(sentences, epochs, vector_size=dim or 100, **settings)
    with replacing(output) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{len(vectors)} {vectors.vector_size}\n")
        for word, vector in zip(vectors.index_to_key, vectors.vectors, strict=True):
            file.write(f"{word} {' '.join(f'{value:.6f}' for value in vector.tolist())}\n")
    return TrainedVectors(output, len(vectors), vectors.vector_size, tokens)


def _check_replaceable(output: Path, lexicon_files: Sequence[Path]) -> None:
    if not output.exists():
        return
    if output.is_file() and not any(p.exists() and p.samefile(output) for p in lexicon_files):
        with output.open("rb") as file:
            first = file.readline(100)
        if not first or HEADER.fullmatch(first):
            return
    cause = "is one of the lexicon's files, or is not a vector file, so it will not be replaced"
    raise LatticeError(cause, Hint("Choose another place with {output}.", output=...), output)


def _characters(texts: Iterable[str], unit: str) -> Iterator[list[str]]:
    width = 2 if unit == "bigram" else 1
    for text in texts:
        yield [run[at : at + width] for run in text.split() for at in range(len(run) - width + 1)]


def _words(texts: Iterator[str], lexicon: Lexicon) -> Iterator[list[str]]:
    while batch := list(islice(texts, _TEXTS_AT_ONCE)):
        # White space always ends a word, since a vector file could not hold one with a space.
        runs = [text.split() for text in batch]
        flat = [run for text in runs for run in text]
        cuts = iter(_cut(flat, lexicon.match_batch(flat), lexicon))
        for text in runs:
            yield [word for _ in text for word in next(cuts)]


def _cut(texts: Sequence[str], matches: Matches, lexicon: Lexicon) -> Iterator[list[str]]:
    """From the left: the longest lexicon word, or run of letters and digits, or one character."""
    ends: list[dict[int, int]] = [{} for _ in texts]  # per text: where a word starts -> its end
    columns = (matches.text_index, matches.head, matches.tail)
    for index, head, tail in zip(*(column.tolist() for column in columns), strict=True):
        ends[index].setdefault(head, tail + 1)
    for text, end_of in zip(map(lexicon.folding.string, texts), ends, strict=True):
        words, at = [], 0
        while at < len(text):
            latin = _LATIN_RUN.match(text, at)
            end = max(end_of.get(at, at + 1), latin.end() if latin else 0)
            words.append(text[at:end])
            at = end
        yield words
