"""Which tags each character may take, whatever a model's scores say."""

import numpy as np

from lattice.characters import SPACE, classes
from lattice.texts import Ints, Mask, Texts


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
