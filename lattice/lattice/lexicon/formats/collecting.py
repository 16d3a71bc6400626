"""From a reader's entries to a file's stored arrays, without the words that cannot be used."""

import re
from collections.abc import Iterator, Sequence
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from lattice.errors import Hint, LatticeError
from lattice.lexicon.arrays import ArrayWriter
from lattice.lexicon.formats.entries import MAX_LABELS, MAX_WORD, Entries, ReadLog, quoted
from lattice.texts import Floats, Ints, Texts, bounds_of


class WordCollector:
    """Keeps the usable words of a file while its vectors stream past to the disk."""

    def __init__(self, log: ReadLog, max_words: int | None) -> None:
        self.dim: int | None = None
        self._log = log
        self._wanted = max_words
        self._runs = [Texts.of([])]
        self._vector_rows: list[Ints] = []  # per kept word: its row in the matrix, or -1
        self.label_ids: dict[str, int] = {}
        self._labelled: list[Ints] = []  # a row for each label of a kept word: that word, its id

    def collect(self, file: Iterator[Entries]) -> Iterator[Floats]:
        rows = n_vectors = n_kept = 0
        for entries in file:
            if self._wanted is not None and rows + len(entries.lines) > self._wanted:
                entries = entries.slice(0, self._wanted - rows)
            kept = np.flatnonzero(self._usable(entries))
            self._runs.append(entries.words.take(kept))
            if entries.labels:
                self._add_labels([entries.labels[row] for row in kept.tolist()], n_kept)
            n_kept += len(kept)
            if entries.vectors is None:
                self._vector_rows.append(np.full(len(kept), -1, np.int32))
            else:
                self._set_width(entries.vectors.shape[1])
                own = kept if entries.vector_rows is None else entries.vector_rows[kept]
                self._vector_rows.append(own + n_vectors)
                n_vectors += len(entries.vectors)
                yield entries.vectors
            if (rows := rows + len(entries.lines)) == self._wanted:
                break
        self._check_encoding(rows)
        self._check_labels()

    def write(self, writer: ArrayWriter) -> None:
        lengths = np.concatenate([run.lengths for run in self._runs])
        writer.add("word-codes", np.uint32, (run.codes for run in self._runs))
        writer.add("word-bounds", np.int64, [bounds_of(lengths)])
        writer.add("vector-rows", np.int32, self._vector_rows)
        if self.label_ids:
            writer.add("labels", np.int32, self._labelled)

    def _add_labels(self, labels: Sequence[Sequence[str]], first: int) -> None:
        ids = self.label_ids
        pairs = [
            (word, ids.setdefault(name, len(ids)))
            for word, names in enumerate(labels, first)
            for name in names
        ]
        self._labelled.append(np.array(pairs, np.int32).reshape(-1, 2))
        if len(ids) > MAX_LABELS:
            cause = f"has more than {MAX_LABELS:,} different labels, such as {[*ids][-1][:24]!r}"
            hint = "Check which column is called `label`, or remove it if it holds no labels."
            raise LatticeError(cause, hint, self._log.file)

    def _usable(self, entries: Entries) -> NDArray[np.bool_]:
        words, lengths = entries.words, entries.words.lengths

        def count(chosen: NDArray[np.bool_]) -> Ints:
            return np.diff(bounds_of(chosen.view(np.uint8))[words.bounds])

        blank = count(np.strings.isspace(words.codes.view("U1"))) == lengths
        broken = count(words.codes >> 11 == 0xD800 >> 11) > 0
        usable: NDArray[np.bool_] = ~blank & ~broken & (lengths <= MAX_WORD)
        for row in np.flatnonzero(~usable).tolist():
            [word], line = entries.slice(row, row + 1).words.strings(), int(entries.lines[row])
            if blank[row]:
                self._log.skip("whitespace", line, f"the word {word[:24]!r} is only white space")
            elif broken[row]:
                shown = re.sub("[\ud800-\udfff]", "\ufffd", word[:24])
                self._log.skip("undecodable", line, f"the word {shown!r} has a broken character")
            else:
                cause = f"a word of {len(word):,} characters passes the limit of {MAX_WORD:,}"
                self._log.bad_row(line, cause)
        return usable

    def _set_width(self, dim: int) -> None:
        if self.dim not in (None, dim):
            raise LatticeError(
                f"its vectors have width {dim}, but others in the archive have width {self.dim}",
                "Unpack the archive, and give the one file that you want.",
                self._log.file,
            )
        self.dim = dim

    def _check_labels(self) -> None:
        """A slip in typing a label makes a new label."""
        plain: dict[str, str] = {}
        for name in self.label_ids:
            if re.search("[\x00-\x1f]", name):
                cause = f"the label {quoted(name)} holds a line break or a control character"
                raise LatticeError(cause, "Separate a word's labels with |.", self._log.file)
            other = plain.setdefault(normalize("NFKC", name).casefold().rstrip(".。"), name)
            if other != name:
                both = f"{quoted(other)} and {quoted(name)}"
                self._log.doubts.append(
                    f"{both} are two labels. If they are one, spell them alike."
                )

    def _check_encoding(self, rows: int) -> None:
        """A few cut words are usual. Many mean that the file is not what it was taken for."""
        log = self._log
        if (broken := log.skipped["undecodable"]) > max(20, rows // 20):
            raise LatticeError(
                f"{broken:,} of its {rows:,} words are not {log.encoding}",
                Hint("Save all of it in one encoding, or name it with {encoding}.", encoding=...),
                log.file,
            )
