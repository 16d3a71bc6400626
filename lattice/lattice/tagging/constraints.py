"""Which tags each character may take, whatever a model's scores say."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from lattice.tagging.decoding import Mask
from lattice.texts import Ints, Texts

OTHER, SPACE, LETTER, DIGIT = range(4)


def classes(codes: Ints) -> NDArray[np.uint8]:
    return _class_table().take(codes, mode="clip")


def runs(texts: Texts) -> NDArray[np.uint8]:
    """Per character, LETTER or DIGIT if both it and the next in its text are that; else OTHER."""
    own = classes(texts.codes)
    run = np.where((own >= LETTER) & (own == np.roll(own, -1)), own, np.uint8(OTHER))
    run[texts.bounds[1:] - 1] = OTHER
    return run


def allowed_tags(texts: Texts, joined: Mask, labels: int) -> Mask:
    """[B, n, K]. No entity begins or ends in white space, or between two joined characters.

    `joined` says of each character whether it is joined to the next. O is always allowed, so
    every sample has a path.
    """
    space = classes(texts.codes) == SPACE
    begins, ends = ~(space | np.roll(joined, 1)), ~(space | joined)
    real = np.arange(texts.lengths.max()) < texts.lengths[:, None]
    roles = np.ones((*real.shape, 5), np.bool_)  # O, B, M, E, S
    for role, allowed in ((1, begins), (3, ends), (4, begins & ends)):
        roles[real, role] = allowed
    return roles.take([0] + [1, 2, 3, 4] * labels, axis=2)


@cache
def _class_table() -> NDArray[np.uint8]:
    table = np.full(0x10000, OTHER, np.uint8)
    table[[code for code in range(0x3001) if chr(code).isspace()]] = SPACE
    for code in (*range(0x250), *range(0xFF10, 0xFF5B)):  # Latin, and its full-width forms
        if chr(code).isalpha() or chr(code).isdecimal():
            table[code] = LETTER if chr(code).isalpha() else DIGIT
    return table
