"""The labels that a lexicon's dictionaries give to its words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lattice.lexicon.arrays import Array, ArrayWriter
from lattice.texts import Ints, ranges

ARRAYS = ("label-rows", "label-sources", "label-ids")


@dataclass(frozen=True, eq=False)
class Labels:
    """One cell for each label that a file gives a word: by word, then as the files list them."""

    index: NDArray[np.int32]  # the word's place among the rows that were asked for
    source: NDArray[np.int32]  # an index into `Lexicon.sources`
    label: NDArray[np.int32]  # an index into `Lexicon.label_names`

    def __len__(self) -> int:
        return len(self.label)

    @classmethod
    def stored(cls, arrays: Mapping[str, Array]) -> "Labels":
        """Those of every row, so that `index` is the row."""
        return cls(*(arrays.get(name, np.empty(0, np.int32)) for name in ARRAYS))

    @classmethod
    def joined(cls, runs: Sequence["Labels"]) -> "Labels":
        index, source, label = np.hstack([(r.index, r.source, r.label) for r in runs]).astype("i4")
        order = np.argsort(index, kind="stable")
        return cls(index[order], source[order], label[order])

    def take(self, rows: Ints, bounds: Ints) -> "Labels":
        """Those of some rows. `bounds` is where each row's cells begin."""
        starts = bounds[:-1].take(rows)
        counts = bounds[1:].take(rows) - starts
        labelled = np.flatnonzero(counts)
        cells = ranges(starts[labelled], counts[labelled])
        index = labelled.astype(np.int32).repeat(counts[labelled])
        return Labels(index, self.source[cells], self.label[cells])

    def named(self, names: Sequence[str]) -> dict[int, tuple[str, ...]]:
        """By `index`, the distinct labels of each word that has any."""
        found: dict[int, tuple[str, ...]] = {}
        for index, label in dict.fromkeys(
            zip(self.index.tolist(), self.label.tolist(), strict=True)
        ):
            found[index] = (*found.get(index, ()), names[label])
        return found

    def bounds(self, n_rows: int) -> Ints:
        return self.index.searchsorted(np.arange(n_rows + 1, dtype=np.int32))

    def write(self, writer: ArrayWriter) -> None:
        for name, column in zip(ARRAYS, (self.index, self.source, self.label), strict=True):
            writer.add(name, np.int32, [column])
