"""From a reader's rows to a file's stored arrays, without the words that cannot be used."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any
from unicodedata import normalize

import numpy as np

from lattice.errors import Hint, LatticeError
from lattice.io.text import SURROGATE
from lattice.lexicon.arrays import ArrayWriter
from lattice.lexicon.entries import Entries, compile_pattern
from lattice.lexicon.formats.rows import ListRow, ReadLog, VectorRows, quoted, trimmed
from lattice.lexicon.formats.tags import PATTERN_LIKE
from lattice.lexicon.options import MAX_LABELS, MAX_WORD
from lattice.texts import Floats, Ints, Texts, bounds_of

_ROWS_AT_ONCE = 1 << 14
# Python's and Java's way to write a character, after any backslashes that escape each other.
_UNICODE_ESCAPE = re.compile(r"(?<!\\)((?:\\\\)*)\\u([0-9a-fA-F]{4})")
# An empty match depends only on what stands on either side of it: a letter, or an end.
_EMPTY_PLACES = (("", 0), ("a", 0), ("a", 1))


class WordCollector:
    """Keeps the usable words of a file while its vectors stream past to the disk."""

    def __init__(self, log: ReadLog, max_words: int | None) -> None:
        self._log = log
        self._wanted = max_words
        self._n_read = self._n_vectors = 0
        self._dim: int | None = None
        self._words: list[Texts] = []
        self._vector_rows: list[Ints] = []  # per word: its row in the matrix, or -1
        self._label_ids: dict[str, int] = {}
        self._entries: list[Entries] = []

    def write(
        self, file: Generator[ListRow | VectorRows, None, None], writer: ArrayWriter
    ) -> dict[str, Any]:
        """Write a file's arrays, and give the fields of its record."""
        with closing(file):
            writer.add("vectors", np.float32, self._matrices(file))
        self._check_encoding()
        self._check_labels()
        words, entries = Texts.joined(self._words), Entries.joined(self._entries)
        self._check_terms(entries)
        writer.add("word-codes", np.uint32, [words.codes])
        writer.add("word-bounds", np.int64, [words.bounds])
        writer.add("vector-rows", np.int32, self._vector_rows)
        entries.write(writer)
        contents = {
            "labels": list(self._label_ids),
            "ids": int(np.count_nonzero(entries.ids.lengths)),
            "aliases": int(entries.n_aliases.sum()),
            "patterns": len(entries.patterns),
        }
        return {"dim": self._dim, **self._log.fields(), **{k: v for k, v in contents.items() if v}}

    def _matrices(self, file: Iterable[ListRow | VectorRows]) -> Iterator[Floats]:
        batch: list[ListRow] = []
        for rows in file:
            if isinstance(rows, ListRow):
                self._n_read += 1
                if row := self._cleaned(rows):
                    batch.append(row)
                if len(batch) == _ROWS_AT_ONCE:
                    self._flush(batch)
            else:
                self._flush(batch)  # an archive may hold a list and then vectors
                room = self._wanted - self._n_read if self._wanted else len(rows.lines)
                yield self._add_vectors(rows.slice(0, room))
            if self._n_read == self._wanted:  # read no further: the next row may be a bad one
                break
        self._flush(batch)

    def _add_vectors(self, rows: VectorRows) -> Floats:
        words, lengths, dim = rows.words, rows.words.lengths, rows.vectors.shape[1]
        if self._dim not in (None, dim):
            raise LatticeError(
                f"its vectors have width {dim}, but others in the archive have width {self._dim}",
                "Unpack the archive, and give the one file that you want.",
                self._log.file,
            )
        is_odd = np.strings.isspace(words.codes.view("U1")) | (words.codes >> 11 == 0xD800 >> 11)
        usable = (np.diff(bounds_of(is_odd)[words.bounds]) == 0) & (lengths > 0)
        usable &= lengths <= MAX_WORD
        for row in np.flatnonzero(~usable).tolist():
            [word] = rows.slice(row, row + 1).words.strings()
            usable[row] = self._is_usable(word, int(rows.lines[row]))
        kept = np.flatnonzero(usable)
        self._words.append(words.take(kept))
        own = kept if rows.shared is None else rows.shared[kept]
        self._vector_rows.append(own + self._n_vectors)
        self._dim = dim
        self._n_read += len(words)
        self._n_vectors += len(rows.vectors)
        return rows.vectors

    def _flush(self, batch: list[ListRow]) -> None:
        entries = Entries.of(batch, self._label_ids)
        batch.clear()
        if len(self._label_ids) > MAX_LABELS:
            cause = f"has more than {MAX_LABELS:,} different labels, such as "
            hint = "If that column holds codes, put the heading `id` above it."
            raise LatticeError(cause + quoted([*self._label_ids][-1]), hint, self._log.file)
        self._entries.append(entries)
        self._words.append(entries.terms)
        self._vector_rows.append(np.full(len(entries.terms), -1, np.int32))

    def _cleaned(self, row: ListRow) -> ListRow | None:
        """The row with its usable terms, trimmed; None if nothing is left to match."""
        line, word, labels, id, aliases, pattern = row
        if word.isalnum() and len(word) <= MAX_WORD and not (aliases or pattern):  # as most are
            return row
        if aliases:
            aliases = [term for alias in aliases if (term := self._term(alias, line))]
        if pattern:
            pattern = _UNICODE_ESCAPE.sub(r"\1\\x{\2}", pattern)
            row = ListRow(line, trimmed(word), labels, id, aliases, pattern)
            return row if self._is_pattern(pattern, line) else None
        if aliases and not word.strip():
            word, *aliases = aliases
        elif (labels or id) and not word.strip():
            self._log.skip("no_term", line, quoted(id or labels[0]))
            return None
        elif not (word := self._term(word, line)):
            return None
        return ListRow(line, word, labels, id, aliases)

    def _term(self, given: str, line: int) -> str:
        if (word := trimmed(given) or given) != given:
            self._log.repair("trimmed", line, quoted(given))
        return word if self._is_usable(word, line) else ""

    def _is_usable(self, word: str, line: int) -> bool:
        if not word.strip():
            self._log.skip("whitespace", line, f"the word {word[:24]!r} is only white space")
        elif SURROGATE.search(word):
            shown = SURROGATE.sub("\ufffd", word[:24])
            self._log.skip("undecodable", line, f"the word {shown!r} has a broken character")
        elif len(word) > MAX_WORD:
            cause = f"a word of {len(word):,} characters passes the limit of {MAX_WORD:,}"
            self._log.bad_row(line, cause)
        else:
            return True
        return False

    def _is_pattern(self, text: str, line: int) -> bool:
        import re2

        try:
            pattern = compile_pattern(text)
        except re2.error as error:
            cause = f"the pattern `{text[:60]}` is wrong ({error.args[0].decode(errors='replace')})"
            advice = "Patterns are in RE2's syntax, which has no look-around or back-reference."
            self._log.bad_row(line, cause, advice)
            return False
        if any(pattern.fullmatch(context, at, at) for context, at in _EMPTY_PLACES):
            cause = f"the pattern `{text[:60]}` matches the empty string"
            self._log.bad_row(line, cause, "It must take at least one character: write + for *.")
            return False
        return True

    def _check_terms(self, entries: Entries) -> None:
        marks = np.flatnonzero(np.isin(entries.terms.codes, Texts.of(["\\[{*+|^"]).codes))
        marked = np.unique(entries.terms.bounds.searchsorted(marks, "right") - 1)
        terms = dict(zip(marked.tolist(), entries.terms.take(marked).strings(), strict=True))
        if odd := [number for number, term in terms.items() if PATTERN_LIKE.search(term)]:
            self._log.warn(
                f"terms that look like a pattern, but are matched as written: {len(odd):,}. "
                f"The first is on line {entries.lines[entries.term_entries[odd[0]]]}: "
                f"`{terms[odd[0]][:60]}`. Put patterns in a column with the heading `pattern`."
            )

    def _check_labels(self) -> None:
        """A slip in typing a label makes a new label."""
        plain: dict[str, str] = {}
        for name in self._label_ids:
            if re.search("[\x00-\x1f]", name):
                cause = f"the label {quoted(name)} holds a line break or a control character"
                raise LatticeError(cause, "Separate a word's labels with |.", self._log.file)
            other = plain.setdefault(normalize("NFKC", name).casefold().rstrip(".。"), name)
            if other != name:
                both = f"{quoted(other)} and {quoted(name)}"
                self._log.warn(f"{both} are two labels. If they are one, spell them alike.")

    def _check_encoding(self) -> None:
        """A few cut words are usual. Many mean that the file is not what it was taken for."""
        log = self._log
        if (broken := log.skipped["undecodable"]) > max(20, self._n_read // 20):
            raise LatticeError(
                f"{broken:,} of its {self._n_read:,} words are not {log.encoding}",
                Hint("Save all of it in one encoding, or name it with {encoding}.", encoding=...),
                log.file,
            )
