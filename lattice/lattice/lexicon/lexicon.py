"""A compiled lexicon: its words, where they occur in text, and their vectors."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import Hint, LatticeError, no_effect
from lattice.io.files import StrPath
from lattice.lexicon.arrays import Arrays
from lattice.lexicon.compiling import LexiconSpec, open_compiled, write_part
from lattice.lexicon.entries import Entries, EntryIndex, Labels
from lattice.lexicon.formats.models import find_pipeline
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.matching.trie import Match, Matches, Trie, as_texts
from lattice.lexicon.options import NORMALIZATIONS
from lattice.lexicon.sources import Paths, PerFile, paths_of, source_files, table_files
from lattice.lexicon.stored import LEXICON, open_saved, stored_folding, stored_words
from lattice.lexicon.vectors.projected import ProjectedVectors, partial_vectors
from lattice.lexicon.vectors.tables import VectorTable
from lattice.lexicon.vectors.words import FROM_FILE, ORIGINS, WordVectors
from lattice.texts import Floats, Ints, Texts

log = logging.getLogger(__name__)

Rows = Ints | Sequence[int]


@dataclass(frozen=True)
class Source:
    """One of the files that a lexicon was made from."""

    name: str
    has_vectors: bool
    words: int


class Lexicon:
    """Words in file order, first file first. A word's row is its place in that order."""

    def __init__(self, arrays: Arrays) -> None:
        fields = arrays.fields
        self._arrays = arrays
        self._words = stored_words(arrays)
        self.folding = folding = stored_folding(arrays)
        self._trie = Trie.stored(arrays, lambda: folding.texts(stored_words(arrays)))
        self._membership, self._ranks = arrays["membership"], arrays.get("ranks")
        self._labels = Labels.stored(arrays)
        self._vectors = (ProjectedVectors if "basis" in arrays else WordVectors)(
            arrays, self._words, fields["dim"]
        )
        self.dim: int = fields["dim"]
        self.normalize: str = fields["normalize"]
        self.label_names: tuple[str, ...] = tuple(fields.get("labels", ()))
        self.fingerprint = arrays.fingerprint
        self.sources = tuple(
            Source(source["name"], source["dim"] is not None, source["words"])
            for source in fields["sources"]
        )
        tables = {
            name: VectorTable(arrays, name, self.folding, self.normalize)
            for name in fields["tables"]
        }
        self.characters = tables.get("characters")
        self.bigrams = tables.get("bigrams")

    @classmethod
    def open(
        cls,
        source: Paths,
        *,
        lowercase: bool = False,
        fold_digits: bool = False,
        fold_width: bool = False,
        fold_traditional: bool = False,
        normalize: str = "l2",
        max_words: int | None = None,
        exclude: Paths = (),
        gaz_format: PerFile = None,
        gaz_encoding: PerFile = None,
        skip_bad_rows: bool = False,
        char_vectors: StrPath | None = None,
        bigram_vectors: StrPath | None = None,
        patterns: bool = False,
    ) -> "Lexicon":
        """Open vector files and word lists, compiling them into the cache if they are not there.

        The first source may be a folder: a dataset, a model or a saved lexicon. It keeps the
        settings that it was made with, and any files after it extend it.

        A lexicon matches only words, so a dictionary's patterns get a warning. `patterns` says that
        the caller matches `entries.patterns` itself.
        """
        paths = paths_of(source)
        if not paths:
            hint: str = Hint("Name a vector file or a word list with {gaz}.", gaz=...)
            raise LatticeError("no lexicon was given", hint)
        if normalize not in NORMALIZATIONS:
            hint = f"Choose one of {', '.join(NORMALIZATIONS)}."
            raise LatticeError(f"unknown normalisation {normalize!r}", hint)
        reading: dict[str, Any] = {"gaz_format": gaz_format, "gaz_encoding": gaz_encoding}
        reading |= {"max_words": max_words, "skip_bad_rows": skip_bad_rows}
        folding = Folding(lowercase, fold_digits, fold_width, fold_traditional)
        if paths[0].is_dir() and not find_pipeline(paths[0]):
            lexicon = cls(open_saved(paths[0]))
            had = lexicon.folding.options
            changes = {name: asked and not had[name] for name, asked in folding.options.items()}
            changes |= {
                "normalize": normalize not in ("l2", lexicon.normalize),
                "char_vectors": bool(char_vectors),
                "bigram_vectors": bool(bigram_vectors),
                "max_words": bool(max_words and not paths[1:]),
                "exclude": bool(exclude and not paths[1:]),
            }
            for name in filter(changes.get, changes):
                cause = Hint(f"{{{name}}} cannot change a compiled lexicon", **{name: ...})
                raise LatticeError(cause, "Give the files that it was made from.", paths[0])
            for name in () if paths[1:] else filter(reading.get, reading):
                log.warning(no_effect(name, "on a compiled lexicon"))
            return lexicon.extended(paths[1:], exclude=exclude, patterns=patterns, **reading)

        tables = table_files(char_vectors, bigram_vectors, skip_bad_rows)
        files, excluded = source_files(paths, **reading), source_files(paths_of(exclude))
        spec = LexiconSpec(files, excluded, tables, folding, normalize)
        return cls(open_compiled(spec, patterns=patterns))

    def extended(
        self,
        files: Paths,
        *,
        max_words: int | None = None,
        exclude: Paths = (),
        gaz_format: PerFile = None,
        gaz_encoding: PerFile = None,
        skip_bad_rows: bool = False,
        patterns: bool = False,
    ) -> "Lexicon":
        """This lexicon, with its rows and vectors unchanged, followed by the files' new words.

        The options apply to the new files only.
        """
        added = source_files(paths_of(files), gaz_format, gaz_encoding, max_words, skip_bad_rows)
        if not added:
            return self
        excluded = source_files(paths_of(exclude))
        spec = LexiconSpec(added, excluded, {}, self.folding, self.normalize, base=self._arrays)
        return Lexicon(open_compiled(spec, patterns=patterns))

    def __len__(self) -> int:
        return len(self._words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and bool(self.rows([word])[0] >= 0)

    def __repr__(self) -> str:
        names = ", ".join(source.name for source in self.sources)
        return f"<Lexicon of {len(self):,} words x {self.dim}, from {names}>"

    def __reduce__(self) -> tuple[Callable[[Path, str], "Lexicon"], tuple[Path, str]]:
        return _reopened, (self._arrays.folder, self.fingerprint)

    def match(self, text: str) -> list[Match]:
        """Every word of two or more characters in `text`: by head, and longest first."""
        found = self.match_batch([text])
        cells = zip(found.head.tolist(), found.tail.tolist(), found.row.tolist(), strict=True)
        return [Match(text[head : tail + 1], head, tail, row) for head, tail, row in cells]

    def match_batch(self, texts: Sequence[str] | Texts) -> Matches:
        """The matches of many texts, as arrays."""
        return self._trie.match(self.folding.texts(as_texts(texts)))

    def rows(self, words: Sequence[str] | Texts) -> Ints:
        """Each word's row, or -1."""
        return self._trie.find(self.folding.texts(as_texts(words)))

    def words(self, rows: Rows) -> list[str]:
        """The words as the first file to hold them spells them."""
        return self._words.take(_checked(rows)).strings()

    def vectors(self, rows: Rows) -> Floats:
        """Normalised vectors, [len(rows), dim]."""
        return self._vectors.normalized(_checked(rows), self.normalize)

    def coordinates(self, rows: Ints) -> Floats:
        """What an exported network reads of these words: their vectors in its `basis`."""
        assert isinstance(self._vectors, ProjectedVectors)
        return self._vectors.coordinates(rows, self.normalize)

    def origins(self, rows: Rows) -> NDArray[np.uint8]:
        """Which rule gave each word its vector, as an index into `vectors.ORIGINS`."""
        return self._arrays["origins"].take(_checked(rows))

    def membership(self, rows: Rows) -> NDArray[np.uint64]:
        """Bit i is set for the words that `sources[i]` holds."""
        return self._membership.take(rows)

    def labels(self, rows: Rows) -> Labels:
        """The labels that each file gives these words, as arrays."""
        return self._labels.take(_checked(rows))

    @cached_property
    def entries(self) -> Entries:
        """The rows of its word lists and dictionaries: names, ids, aliases, patterns and labels."""
        return Entries.stored(self._arrays, self._arrays.fields)

    def entries_at(self, texts: Texts, starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
        """The entries of the words `rows`, which occur from `texts.codes[starts]` on.

        Each cell is an index into `rows` and an entry: by index, and then in file order. Where
        terms are written just as the text is, they win over those that only fold to it.
        """
        return self._entry_index.find(texts, starts, rows)

    @cached_property
    def _entry_index(self) -> EntryIndex:
        return EntryIndex(self.entries, self.rows(self.entries.terms), len(self))

    def ranks(self, rows: Rows) -> Ints:
        """Each word's row in the whole lexicon, of which this one may be a saved part."""
        return np.asarray(rows, np.intp) if self._ranks is None else self._ranks.take(rows)

    def look_up(self, words: Sequence[str]) -> list[dict[str, Any]]:
        """Each word's row, its vector's origin, its files, and any labels and ids, as JSON."""
        entries, has_ids = [], len(self.entries.ids.codes) > 0
        for word, row in zip(words, self.rows(words).tolist(), strict=True):
            entry: dict[str, Any] = {"word": word, "row": None, "origin": None, "sources": []}
            if row >= 0:
                bits = int(self.membership([row])[0])
                names = [source.name for n, source in enumerate(self.sources) if bits >> n & 1]
                entry |= {"row": row, "origin": ORIGINS[self.origins([row])[0]], "sources": names}
            if self.label_names:
                ids = self.labels([row] if row >= 0 else []).label.tolist()
                entry["labels"] = [self.label_names[label] for label in dict.fromkeys(ids)]
            if has_ids:
                rows = np.array([row] if row >= 0 else [], np.intp)
                _, numbers = self.entries_at(Texts.of([word]), np.zeros_like(rows), rows)
                codes = self.entries.ids.take(numbers).strings()
                entry["ids"] = list(filter(None, dict.fromkeys(codes)))
            entries.append(entry)
        return entries

    def starting_with(self, prefix: str) -> Ints:
        """The rows of the words that begin with `prefix`, ascending."""
        rows = np.flatnonzero(self._words.lengths >= len(prefix))
        for place, code in enumerate(self.folding.texts(Texts.of([prefix])).codes):
            codes = self._words.codes[self._words.bounds[rows] + place]
            rows = rows[self.folding.codes(codes) == code]
        return rows

    def neighbours(self, word: str, *, count: int = 10) -> list[tuple[str, float]]:
        """The words nearest to `word`, with their cosines. Only vectors from a file compete."""
        [row] = self.rows([word])
        if row < 0:
            raise LatticeError(f"{word!r} is not in the lexicon", "Ask about a word that is.")
        rows = np.flatnonzero(self._arrays["origins"] == FROM_FILE)
        if not len(rows):
            hint = Hint("Add a vector file with {gaz}.", gaz=...)
            raise LatticeError("this lexicon has only word lists", hint)
        rows = rows[rows != row]
        cosines = self._vectors.cosines(row, rows)
        best = np.argsort(-cosines, kind="stable")[:count]
        return list(zip(self.words(rows[best]), cosines[best].tolist(), strict=True))

    @property
    def report(self) -> dict[str, Any]:
        """Sizes, settings, and what was detected, skipped and repaired in each file."""
        return copy.deepcopy(self._arrays.fields)

    def verify(self) -> None:
        """Hash every stored array, and name the first that is damaged."""
        self._arrays.verify()

    def save(
        self, folder: StrPath, rows: Rows | None = None, *, basis: Floats | None = None
    ) -> None:
        """Fill a new or empty folder that `open` takes. `rows` keeps just those, renumbered.

        With a `basis` of orthonormal rows [k, dim], it is the compact lexicon of an exported model.
        """
        if "basis" in self._arrays:
            raise partial_vectors()
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise LatticeError("is not empty", "Save the lexicon in a new folder.", folder)
        if rows is None and basis is None:
            self._arrays.copy_to(folder)
        else:
            kept = np.arange(len(self)) if rows is None else np.unique(_checked(rows))
            write_part(self._arrays, kept, folder, basis)


def _checked(rows: Rows) -> Ints:
    """numpy would take row -1, which stands for an absent word, as the last word."""
    rows = np.asarray(rows, np.intp)
    if rows.size and rows.min() < 0:
        raise IndexError(f"{rows.min()} is not a row of the lexicon")
    return rows


def _reopened(folder: Path, fingerprint: str) -> Lexicon:
    arrays = Arrays(folder, LEXICON)
    if arrays.fingerprint != fingerprint:
        raise LatticeError("the lexicon changed while in use", "Run the command again.", folder)
    return Lexicon(arrays)
