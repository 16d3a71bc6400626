"""The editable trie: slower than a compiled lexicon, and the standard that it is held to."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lattice.errors import LatticeError
from lattice.io.files import StrPath, write_text
from lattice.lexicon.formats.word_lists import word_list_row
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.matching.trie import Match, Matches, as_texts
from lattice.lexicon.options import MAX_WORD
from lattice.lexicon.sources import Paths
from lattice.texts import Texts


class Gazetteer:
    """A set of words to add to, remove from, browse and match.

    Rows number the words in the order they were added; removing one leaves the others' rows alone.
    """

    def __init__(
        self,
        words: Iterable[str] = (),
        *,
        lowercase: bool = False,
        fold_digits: bool = False,
        fold_width: bool = False,
        fold_traditional: bool = False,
    ) -> None:
        import pygtrie

        if isinstance(words, str):
            raise TypeError("give a list of words; `Gazetteer.load` takes a file's name")
        self._folding = Folding(lowercase, fold_digits, fold_width, fold_traditional)
        self._trie = pygtrie.CharTrie()  # folded word -> row
        self._words: dict[int, str] = {}  # row -> the word as it was first spelled
        self._next_row = 0
        self._longest = 0
        for word in words:
            self.add(word)

    @classmethod
    def of(cls, lexicon: Lexicon) -> "Gazetteer":
        """A lexicon's words, with the same rows and folding."""
        gazetteer = cls()
        gazetteer._folding = lexicon.folding
        for word in lexicon.words(np.arange(len(lexicon))):
            gazetteer.add(word)
        return gazetteer

    @classmethod
    def load(cls, source: Paths, **options: Any) -> "Gazetteer":
        """The words of anything that `Lexicon.open` takes, with its options."""
        return cls.of(Lexicon.open(source, **options))

    def save(self, path: StrPath) -> None:
        """Write a word list, in the order of the rows."""
        write_text(Path(path), "".join(map(word_list_row, self)))

    def add(self, word: str) -> int:
        """Add a word unless it is there already, and return its row."""
        if not word.strip() or len(word) > MAX_WORD:
            hint = f"A word has 1 to {MAX_WORD:,} characters, not all of them white space."
            raise LatticeError(f"{word[:24]!r} cannot be a word", hint)
        row: int = self._trie.setdefault(self._folding.string(word), self._next_row)
        if row == self._next_row:
            self._words[row] = word
            self._next_row += 1
            self._longest = max(self._longest, len(word))
        return row

    def remove(self, word: str) -> None:
        """Remove a word, and not the longer ones that begin with it. Raises KeyError if absent."""
        if word not in self:
            raise KeyError(word)
        del self._words[self._trie.pop(self._folding.string(word))]

    def __len__(self) -> int:
        return len(self._words)

    def __iter__(self) -> Iterator[str]:
        return iter(self._words.values())

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self._folding.string(word) in self._trie

    def starting_with(self, prefix: str) -> list[str]:
        """The words that begin with `prefix`, in the order of the rows."""
        prefix = self._folding.string(prefix)
        rows = self._trie.values(prefix) if self._trie.has_node(prefix) else []
        return [self._words[row] for row in sorted(rows)]

    def match(self, text: str) -> list[Match]:
        """Every word of two or more characters in `text`: by head, and longest first."""
        folded = self._folding.string(text)
        return [
            Match(text[head : head + len(word)], head, head + len(word) - 1, row)
            for head in range(len(text))
            for word, row in reversed([*self._trie.prefixes(folded[head : head + self._longest])])
            if len(word) > 1
        ]

    def match_batch(self, texts: Sequence[str] | Texts) -> Matches:
        """The matches of many texts, as arrays."""
        cells = [
            (index, match.head, match.tail, match.row)
            for index, text in enumerate(as_texts(texts).strings())
            for match in self.match(text)
        ]
        return Matches(*np.array(cells, np.int32).reshape(-1, 4).T.copy())
