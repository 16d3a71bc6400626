"""Whole-word masking, with the lattice's words in place of a segmenter's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lattice.dataset.lattices import Lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.features.tokens import WordFeatures
from lattice.kernels import kernel
from lattice.lexicon.lexicon import Lexicon
from lattice.texts import Floats, Ints

CHOSEN = 0.15  # of the characters
_MASKED, _REPLACED = 0.8, 0.1  # of the chosen words; the others stay as they are


@dataclass(frozen=True)
class Masked:
    """Each array has one entry per character, beside the samples' `texts.codes`."""

    ids: Ints  # of the true characters
    shown: Ints  # the ids that the model reads
    chosen: NDArray[np.bool_]  # where it must predict the true id


class WordMasking:
    """Without a lexicon, every character is a word."""

    def __init__(self, vocabulary: Vocabulary, lexicon: Lexicon | None) -> None:
        self._vocabulary, self._mask_id = vocabulary, vocabulary.id("[MASK]")
        self._features = None if lexicon is None else WordFeatures(lexicon, lexicon.sources)

    def __call__(self, lattices: Lattices, seed: int) -> Masked:
        """The share is taken of the whole batch, since a short sample has no 15% of whole words."""
        random = np.random.default_rng(seed)
        ids = self._vocabulary.ids(lattices.texts.codes)
        lengths = self.segment(lattices, random)
        order = random.permutation(len(lengths))
        # The last word is taken if that comes nearer to the share than leaving it.
        middles = np.cumsum(lengths[order]) - lengths[order] / 2
        words = order[: max(np.searchsorted(middles, CHOSEN * len(ids)), 1)]
        draws = np.ones(len(lengths))
        draws[words] = random.random(len(words))
        draws = np.repeat(draws, lengths)
        # From the text, not the vocabulary, or the model would learn to doubt rare characters.
        shown = np.where(draws < _MASKED + _REPLACED, random.choice(ids, len(ids)), ids)
        shown[draws < _MASKED] = self._mask_id
        return Masked(ids, shown, draws < 1)

    def segment(self, lattices: Lattices, random: np.random.Generator) -> Ints:
        """The lengths of the words, end to end, in one random segmentation of every sample.

        A segmentation is as probable as FLAT's word features take it to be.
        """
        lengths = np.ones(len(lattices.texts.codes), np.int64)
        if self._features is None:
            return lengths
        starts = np.repeat(lattices.texts.bounds[:-1], np.diff(lattices.word_bounds))
        *_, likelihoods = self._features(lattices)
        draws = random.random(len(lengths))
        _walk(starts + lattices.head, starts + lattices.tail + 1, likelihoods, draws, lengths)
        return lengths[lengths > 0]


@kernel
def _walk(
    start: Ints, end: Ints, likelihood: Floats, draws: NDArray[np.float64], lengths: Ints
) -> None:
    """From left to right, put each drawn word's length at its first character, and 0 at the rest.

    Given a boundary at i, a word that starts there has the probability likelihood / P(boundary).
    """
    ending = np.zeros(len(lengths) + 1)  # the likelihood of the words that end at each boundary
    boundary, word = 1.0, 0
    for i in range(len(lengths)):
        boundary += ending[i]
        left = draws[i] * boundary
        while word < len(start) and start[word] == i:
            if lengths[i] == 1 and 0 <= left < likelihood[word]:
                lengths[i] = end[word] - i
                lengths[i + 1 : end[word]] = 0
            left -= likelihood[word]
            boundary -= likelihood[word]
            ending[end[word]] += likelihood[word]
            word += 1
