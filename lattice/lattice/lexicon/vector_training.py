"""`lattice.train_vectors`: cut a user's own text into tokens, and write their vectors."""

import logging
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from lattice import progress
from lattice.corpus.reading import read_corpus
from lattice.errors import Hint, LatticeError, no_effect
from lattice.io.files import StrPath
from lattice.io.outputs import check_output, writing
from lattice.lexicon.formats.models import require_gensim
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.matching.trie import Matches
from lattice.lexicon.options import MAX_WIDTH, MAX_WORD, UNITS
from lattice.lexicon.sources import Paths, paths_of

_TEXTS_AT_ONCE = 2048
_TOKENS_PER_LINE = 10_000  # gensim ignores the rest of a longer sentence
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
    overwrite: bool = False,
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
    inputs = [*paths_of(corpus), *paths_of(lexicon_options.get("exclude", ()))]
    inputs += [] if isinstance(gaz, Lexicon) else paths_of(gaz)
    check_output(output, overwrite=overwrite, inputs=list(map(str, inputs)))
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
    with tempfile.TemporaryDirectory(prefix="flat-lattice-") as scratch:
        sentences = _TokenFile(Path(scratch) / "tokens.txt")
        tokens = sentences.write(_words(texts, lexicon) if lexicon else _characters(texts, unit))
        settings = {"window": window, "min_count": min_count, "seed": seed, "workers": jobs}
        vectors = _train_skip_gram(sentences, epochs, vector_size=dim or 100, **settings)
    with (
        writing(output, overwrite=overwrite) as path,
        path.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.write(f"{len(vectors)} {vectors.vector_size}\n")
        for word, vector in zip(vectors.index_to_key, vectors.vectors, strict=True):
            file.write(f"{word} {' '.join(f'{value:.6f}' for value in vector.tolist())}\n")
    return TrainedVectors(output, len(vectors), vectors.vector_size, tokens)


@dataclass(frozen=True)
class _TokenFile:
    """The text is cut once, into a file, because gensim reads it again every epoch."""

    path: Path

    def write(self, sentences: Iterable[list[str]]) -> int:
        tokens = 0
        with (
            self.path.open("w", encoding="utf-8", errors="replace") as file,
            progress.task("Cutting text") as advance,
        ):
            for sentence in sentences:
                for at in range(0, len(sentence), _TOKENS_PER_LINE):
                    file.write(" ".join(sentence[at : at + _TOKENS_PER_LINE]) + "\n")
                tokens += len(sentence)
                advance(1)
        return tokens

    def __iter__(self) -> Iterator[list[str]]:
        with self.path.open(encoding="utf-8") as file:
            yield from map(str.split, file)


def _train_skip_gram(sentences: _TokenFile, epochs: int, **settings: int) -> Any:
    from gensim.models import Word2Vec
    from gensim.models.callbacks import CallbackAny2Vec

    model = Word2Vec(sg=1, **settings)
    model.build_vocab(sentences)
    if len(model.wv) < 2:
        raise LatticeError(
            f"fewer than two distinct tokens occur {settings['min_count']} times in the text",
            Hint("Give more text, or lower {min_count}.", min_count=...),
        )
    with progress.task("Training vectors", epochs) as advance:
        watcher = CallbackAny2Vec()
        watcher.on_epoch_end = lambda _: advance(1)
        model.train(
            sentences, total_examples=model.corpus_count, epochs=epochs, callbacks=[watcher]
        )
    return model.wv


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
