"""Character-by-character forms of text. No form changes a text's length, so offsets hold."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lattice.texts import Texts

Codes = NDArray[np.uint32]

_FOLDED_BELOW = 0x20000  # no cased letter or digit lies beyond


@dataclass(frozen=True)
class Folding:
    """What is done to the lexicon and to text alike before they are compared."""

    lowercase: bool = False
    fold_digits: bool = False

    def codes(self, codes: Codes) -> Codes:
        if not (self.lowercase or self.fold_digits):
            return codes
        return np.where(codes < _FOLDED_BELOW, _table(self).take(codes, mode="clip"), codes)

    def texts(self, texts: Texts) -> Texts:
        return Texts(self.codes(texts.codes), texts.bounds)

    def string(self, text: str) -> str:
        if self.lowercase:
            # lower() would make two characters of the first, and look at the second's neighbours.
            text = text.replace("İ", "i").replace("Σ", "σ").lower()
        return re.sub(r"\d", "0", text) if self.fold_digits else text


LOWER_CASE = Folding(lowercase=True)


@cache
def _table(folding: Folding) -> Codes:
    every = Texts(np.arange(_FOLDED_BELOW, dtype=np.uint32), np.array([0, _FOLDED_BELOW]))
    return Texts.of([folding.string(every.strings()[0])]).codes


def half_width(codes: Codes) -> Codes:
    """Full-width letters, digits, signs and the ideographic space as their ASCII forms."""
    narrow = np.where((codes >= 0xFF01) & (codes <= 0xFF5E), codes - 0xFEE0, codes)
    return np.where(codes == 0x3000, np.uint32(0x20), narrow)
