"""The character vocabulary: one character, one id."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath, write_text
from lattice.io.text import guess_encoding
from lattice.texts import Ints

UNKNOWN = "[UNK]"
MAX_BYTES = 64 << 20
_CODE_POINTS = 0x110000


class Vocabulary:
    """The lines of a BERT-style vocab.txt. A token's id is its line, counted from 0."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = tuple(tokens)

    @staticmethod
    @cache
    def default() -> "Vocabulary":
        """BERT Chinese's 21,128 entries."""
        return Vocabulary.open(Path(__file__).with_name("vocab.txt"))

    @classmethod
    def open(cls, path: StrPath) -> "Vocabulary":
        """Read a vocab.txt, or the one in a folder."""
        path = Path(path, "vocab.txt") if Path(path).is_dir() else Path(path)
        hint = f"Give a BERT-style vocab.txt: UTF-8, one token per line, {UNKNOWN} among them."
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise LatticeError(f"over {MAX_BYTES >> 20} MB, too large for a vocabulary", hint, path)
        try:
            text = data.decode(encoding := guess_encoding(data))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise LatticeError(f"the vocabulary is not {encoding}", hint, path, line) from None
        # Not splitlines or strip: U+2028 is a token, and a lone space may be.
        lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
        tokens = [line if len(line) == 1 else line.rstrip(" \t") for line in lines]
        while tokens and not tokens[-1]:
            tokens.pop()
        if UNKNOWN not in tokens:
            raise LatticeError(f"the vocabulary has no line {UNKNOWN}", hint, path)
        return cls(tokens)

    def save(self, path: StrPath) -> None:
        write_text(Path(path), "\n".join(self.tokens) + "\n")

    def __len__(self) -> int:
        return len(self.tokens)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.tokens == other.tokens

    def __hash__(self) -> int:
        return hash(self.tokens)

    def __reduce__(self) -> tuple[Callable[[tuple[str, ...]], "Vocabulary"], tuple[object]]:
        return _unpickled, (self.tokens,)

    def id(self, token: str) -> int:
        """The id of a token that must be there, such as [CLS]."""
        if token not in self._lines:
            hint = Hint("Build the dataset with a {vocab} that has it.", vocab=...)
            raise LatticeError(f"the vocabulary has no line {token}", hint)
        return self._lines[token]

    def ids(self, codes: Ints) -> NDArray[np.int32]:
        """Each code point's id; else its lower-case or half-width form's; else [UNK]'s."""
        ids = self._known.take(codes)
        if ids.size and ids.min() < 0:
            new = np.flatnonzero(np.bincount(codes[ids < 0]))
            self._known[new] = [self._look_up(chr(code)) for code in new.tolist()]
            ids = self._known.take(codes)
        return ids

    def _look_up(self, character: str) -> int:
        narrow = _half_width(character)
        for form in (character, character.lower(), narrow, narrow.lower()):
            if form in self._lines:
                return self._lines[form]
        return self._lines[UNKNOWN]

    @cached_property
    def _lines(self) -> dict[str, int]:
        """Of a token that stands twice, the first line."""
        return dict(zip(reversed(self.tokens), reversed(range(len(self))), strict=True))

    @cached_property
    def _known(self) -> NDArray[np.int32]:
        """Per code point, its id, or -1 until it is first met."""
        return np.full(_CODE_POINTS, -1, np.int32)


@lru_cache(maxsize=1)
def _unpickled(tokens: tuple[str, ...]) -> Vocabulary:
    """A worker is sent the vocabulary with every task, and keeps its tables between them."""
    return Vocabulary(tokens)


def _half_width(character: str) -> str:
    """Wider than `characters.HALF_WIDTH`: stored ids count on ￥ and its like being folded too."""
    kind, _, code = unicodedata.decomposition(character).partition(" ")
    return chr(int(code, 16)) if kind == "<wide>" else character
