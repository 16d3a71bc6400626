"""Which tags each character may take, whatever a model's scores say."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from lattice.tagging.found import Mask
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


def allowed_tags(texts: Texts, joined: Ints, labels: int) -> Mask | None:
    """[B, n, K], or None if all are. O always is, so every sample has a path.

    No entity begins or ends in white space, or between one of the `joined` characters and the next.
    """
    begins = classes(texts.codes) != SPACE
    if not len(joined) and begins.all():
        return None
    ends = begins.copy()
    ends[joined] = begins[joined + 1] = False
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
