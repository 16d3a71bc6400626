"""Classes of characters, runs of letters or digits, full-width forms, and sentence ends."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from lattice.texts import Ints, Mask, Texts

OTHER, SPACE, LETTER, DIGIT = range(4)  # a LETTER is Latin, and either may be full-width

LINE_ENDS, SENTENCE_ENDS, SEMICOLONS = "\n\r\v\f\x85\u2028\u2029", "。！？｡!?", "；;"
CLOSERS = "”’」』）》】〕)]"  # these stay with the mark before them

# Full-width letters, digits and signs, and the ideographic space, to ASCII; for `str.translate`.
HALF_WIDTH = {0x3000: 0x20} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def half_width(codes: Ints) -> NDArray[np.uint32]:
    """`HALF_WIDTH`, for code points."""
    return np.where(codes > 0xFFFF, codes, _width_table().take(codes, mode="clip"))


def classes(codes: Ints) -> NDArray[np.uint8]:
    return _class_table().take(codes, mode="clip")


def inside_runs(texts: Texts) -> Mask:
    """[characters + 1]: whether each place lies between two letters, or two digits, of one text.

    Place i is just before `texts.codes[i]`, so a span [start, end) splits a run if either is true.
    """
    own = classes(texts.codes)
    inside = np.zeros(len(own) + 1, np.bool_)
    inside[1:-1] = (own[1:] >= LETTER) & (own[1:] == own[:-1])
    inside[texts.bounds] = False
    return inside


@cache
def _width_table() -> NDArray[np.uint32]:
    table = np.arange(0x10000, dtype=np.uint32)
    table[list(HALF_WIDTH)] = list(HALF_WIDTH.values())
    return table


@cache
def _class_table() -> NDArray[np.uint8]:
    table = np.full(0x10000, OTHER, np.uint8)
    table[[code for code in range(0x3001) if chr(code).isspace()]] = SPACE
    for code in (*range(0x250), *range(0xFF10, 0xFF5B)):  # Latin, and its full-width forms
        if chr(code).isalpha() or chr(code).isdecimal():
            table[code] = LETTER if chr(code).isalpha() else DIGIT
    return table
