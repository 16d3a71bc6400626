"""Many texts as one array of code points, which is what the fast paths work on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Texts:
    codes: NDArray[np.uint32]  # every text's code points, end to end
    bounds: NDArray[np.int64]  # text i is codes[bounds[i] : bounds[i + 1]]

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Texts":
        joined = "".join(texts).encode("utf-32-le", "surrogatepass")
        bounds = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
        return cls(np.frombuffer(joined, np.uint32), bounds)

    @classmethod
    def joined(cls, runs: Iterable["Texts"]) -> "Texts":
        runs = [cls.of([]), *runs]
        lengths = np.concatenate([run.lengths for run in runs])
        return cls(np.concatenate([run.codes for run in runs]), bounds_of(lengths))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.bounds[1:] - self.bounds[:-1]  # np.diff takes five times as long on a few

    def take(self, rows: Ints) -> "Texts":
        starts = self.bounds[:-1][rows]
        lengths = self.bounds[1:][rows] - starts
        return Texts(self.codes[ranges(starts, lengths)], bounds_of(lengths))

    def strings(self) -> list[str]:
        joined = self.codes.tobytes().decode("utf-32-le", "surrogatepass")
        bounds = self.bounds.tolist()
        return [joined[bounds[i] : bounds[i + 1]] for i in range(len(self))]


def bounds_of(lengths: Ints) -> NDArray[np.int64]:
    """Where runs of these lengths begin when laid end to end, and where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=bounds[1:])
    return bounds


def ranges(starts: Ints, lengths: Ints) -> NDArray[np.int64]:
    """`arange(start, start + length)` for every pair, end to end."""
    bounds = bounds_of(lengths)
    joined: NDArray[np.int64] = np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(lengths)
    return joined
