"""Character-by-character forms of text. No form changes a text's length, so offsets hold."""

import re
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lattice.characters import HALF_WIDTH
from lattice.texts import Texts

Codes = NDArray[np.uint32]

_FOLDED_BELOW = 0x20000  # no cased letter or digit lies beyond


@dataclass(frozen=True)
class Folding:
    """What is done to the lexicon and to text alike before they are compared."""

    lowercase: bool = False
    fold_digits: bool = False
    fold_width: bool = False
    fold_traditional: bool = False
    # Each traditional character, then its simplified form. A stored lexicon brings its own pairs,
    # so that it keeps its meaning when OpenCC's tables change.
    pairs: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.fold_traditional and not self.pairs:
            object.__setattr__(self, "pairs", _opencc_pairs())

    @property
    def options(self) -> dict[str, bool]:
        """The keyword arguments that ask for this folding."""
        return {name: bool(value) for name, value in vars(self).items() if name != "pairs"}

    def folds(self) -> bool:
        return self.lowercase or self.fold_digits or self.fold_width or self.fold_traditional

    def codes(self, codes: Codes) -> Codes:
        if not self.folds():
            return codes
        return np.where(codes < _FOLDED_BELOW, _table(self).take(codes, mode="clip"), codes)

    def texts(self, texts: Texts) -> Texts:
        return Texts(self.codes(texts.codes), texts.bounds) if self.folds() else texts

    def string(self, text: str) -> str:
        if self.fold_width:
            text = text.translate(HALF_WIDTH)
        if self.fold_traditional:
            text = text.translate(_translation(self.pairs))
        if self.lowercase:
            # lower() would make two characters of the first, and look at the second's neighbours.
            text = text.replace("İ", "i").replace("Σ", "σ").lower()
        return re.sub(r"\d", "0", text) if self.fold_digits else text


LOWER_CASE = Folding(lowercase=True)


@cache
def _table(folding: Folding) -> Codes:
    every = Texts(np.arange(_FOLDED_BELOW, dtype=np.uint32), np.array([0, _FOLDED_BELOW]))
    return Texts.of([folding.string(every.strings()[0])]).codes


@cache
def _translation(pairs: str) -> dict[int, int]:
    return str.maketrans(pairs[::2], pairs[1::2])


@cache
def _opencc_pairs() -> str:
    """What OpenCC makes of each character alone, with Taiwan's and Hong Kong's variants."""
    from opencc import OpenCC

    # 么 and 著 are variants in Taiwan, but everyday characters of their own in simplified text.
    codes = (*range(0x3400, 0xA000), *range(0xF900, 0xFB00))
    characters = [character for character in map(chr, codes) if character not in "么著"]
    simplified: dict[str, str] = {}
    for region in ("tw2s", "hk2s"):
        forms = OpenCC(region).convert("\n".join(characters)).split("\n")
        changes = zip(characters, forms, strict=True)
        simplified |= {old: new for old, new in changes if new != old and len(new) == 1}
    # A few forms are themselves simplified further: 薴 to 苧, and 苧 to 苎.
    return "".join(old + simplified.get(new, new) for old, new in sorted(simplified.items()))
