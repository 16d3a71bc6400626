"""A window's edge inside a sentence may break an entity, so one more sample is laid across it."""

from dataclasses import dataclass

import numpy as np

from lattice.dataset.lattices import Lattices
from lattice.dataset.windows import SENTENCE_END, punctuation_grades
from lattice.texts import Ints, Mask, ranges


@dataclass(frozen=True)
class Bridges:
    """Stretches [start, end) around such cuts, as places in the windows' codes. None overlap."""

    start: Ints
    cut: Ints
    end: Ints

    @classmethod
    def over(cls, windows: Lattices, max_chars: int) -> "Bridges | None":
        if not windows.offset.any():
            return None
        texts = windows.texts
        grades = punctuation_grades(texts.codes, texts.lengths)[texts.bounds[:-1] - 1]
        bridged = (windows.offset > 0) & (grades < SENTENCE_END)  # of each window's start
        shared = bridged & np.roll(bridged, -1)  # a window between two bridges gives half to each
        lent = np.minimum(texts.lengths >> shared, max_chars // 2)
        after = np.flatnonzero(bridged & (lent > 0) & (np.roll(lent, 1) > 0))
        cut = texts.bounds[after]
        return cls(cut - lent[after - 1], cut, cut + lent[after]) if len(cut) else None

    def kept(self, start: Ints, end: Ints, on_bridge: Mask, size: int) -> Mask:
        """Which entities stand: near a cut the bridge's, and elsewhere the windows'.

        All of an entity that the bridge gives counts as near, so those inside it come with it.
        """
        before, after = -((self.start - self.cut) // 4), -((self.cut - self.end) // 4)  # at least 1
        near = np.zeros(size, np.bool_)
        near[ranges(self.cut - before, before + after)] = True

        def touching() -> Mask:
            count = np.append(0, near.cumsum())
            return np.asarray(count[end] > count[start])

        taken = on_bridge & touching()
        near[ranges(start[taken], (end - start)[taken])] = True
        return np.asarray(on_bridge == touching())
