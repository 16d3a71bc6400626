"""Where lexicon words occur in text. Heads and tails count characters from 0, both inclusive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.texts import Texts


class Match(NamedTuple):
    word: str  # as the text spells it
    head: int
    tail: int
    row: int


@dataclass(frozen=True, eq=False)
class Matches:
    """One cell per match: by text, then by head, and longest first within a head."""

    text_index: NDArray[np.int32]
    head: NDArray[np.int32]
    tail: NDArray[np.int32]
    row: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.row)


def as_texts(texts: Sequence[str] | Texts) -> Texts:
    if isinstance(texts, str):  # it would pass for a sequence of one-character texts
        raise TypeError("give a list of strings, not one string")
    return texts if isinstance(texts, Texts) else Texts.of(texts)
