"""What kind of character each code point is."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from lattice.texts import Ints, Texts

OTHER, SPACE, LETTER, DIGIT = range(4)


def classes(codes: Ints) -> NDArray[np.uint8]:
    return _class_table().take(codes, mode="clip")


def runs(texts: Texts) -> tuple[Ints, NDArray[np.uint8]]:
    """Where a letter is followed by a letter, or a digit by a digit, and which of the two it is."""
    own = classes(texts.codes)
    goes_on = own >= LETTER
    goes_on[:-1] &= own[:-1] == own[1:]
    goes_on[texts.bounds[1:] - 1] = False
    return goes_on.nonzero()[0], own[goes_on]


@cache
def _class_table() -> NDArray[np.uint8]:
    table = np.full(0x10000, OTHER, np.uint8)
    table[[code for code in range(0x3001) if chr(code).isspace()]] = SPACE
    for code in (*range(0x250), *range(0xFF10, 0xFF5B)):  # Latin, and its full-width forms
        if chr(code).isalpha() or chr(code).isdecimal():
            table[code] = LETTER if chr(code).isalpha() else DIGIT
    return table
