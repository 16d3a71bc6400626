"""Which matrix rows stand in for a word that no file gives a vector."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lattice.lexicon.matching.folding import LOWER_CASE
from lattice.lexicon.matching.trie import Trie
from lattice.lexicon.vectors.words import FROM_FILE, FROM_LOWERCASE, FROM_PARTS, RANDOM
from lattice.texts import Ints, Texts


@dataclass(frozen=True)
class Compositions:
    """How the vectors of a run of words are made: each is the mean of its parts."""

    origins: NDArray[np.uint8]  # per word: an index into ORIGINS
    n_parts: Ints  # per word
    parts: Ints  # matrix rows, word after word


def compositions(words: Texts, trie: Trie, own: Ints, first: int) -> Compositions:
    """For the folded `words` from row `first` on. `own` is each word's matrix row, or -1."""
    own = np.append(own, -1)  # so that a word that is not found, row -1, has no vector
    single = own[first:-1].copy()
    origins = np.where(single >= 0, FROM_FILE, RANDOM).astype(np.uint8)
    if (own < 0).all():
        return Compositions(origins, np.zeros(len(single), np.int64), single[:0])

    lacking = np.flatnonzero(single < 0)
    single[lacking] = own[trie.find(LOWER_CASE.texts(words.take(lacking + first)))]
    origins[lacking[single[lacking] >= 0]] = FROM_LOWERCASE

    whole = np.flatnonzero(single >= 0)
    owners, parts = [whole], [single[whole]]
    # Cut the rest from the left, into the longest words that have vectors.
    cutting = np.flatnonzero(single < 0)
    at, ends = words.bounds[cutting + first], words.bounds[cutting + first + 1]
    while len(cutting):
        part, step = np.full(len(cutting), -1), np.ones(len(cutting), np.int64)
        for length, index, rows in trie.prefixes(words.codes, at, ends - at):
            usable = own[rows] >= 0
            part[index[usable]], step[index[usable]] = own[rows[usable]], length
        owners.append(cutting[part >= 0])
        parts.append(part[part >= 0])
        origins[owners[-1]] = FROM_PARTS
        at = at + step
        cutting, at, ends = cutting[at < ends], at[at < ends], ends[at < ends]
    owner = np.concatenate(owners)
    in_order = np.concatenate(parts)[np.argsort(owner, kind="stable")]
    return Compositions(origins, np.bincount(owner, minlength=len(single)), in_order)
