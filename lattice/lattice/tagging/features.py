"""What is known of a character or a matched word, apart from its vector."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lattice.kernels import kernel
from lattice.lattices.lattices import Lattices
from lattice.lexicon.lexicon import Lexicon, Source
from lattice.texts import Floats, Ints

# Unicode categories that get a kind of their own; every other character is kind 0.
_CATEGORIES = ("Lo", "Lu", "Ll", "Nd", "Nl", "No", "Ps", "Pe", "Pi", "Pf", "Pd", "Po", "Zs", "So")
CHARACTER_KINDS = len(_CATEGORIES) + 1
_kinds = np.full(0x110000, -1, np.int8)  # by code point, filled in as they are met

_LENGTHS, _RANKS = 8, 24  # buckets: 2 to 9 characters; powers of two
# A word list has no order of frequency, and its user expects its words to matter.
_LISTED_RANK = 5000
_CHARACTER_RANK = 1000


def character_kinds(codes: Ints) -> Ints:
    for code in np.unique(codes[_kinds[codes] < 0]).tolist():
        category = unicodedata.category(chr(code))
        _kinds[code] = _CATEGORIES.index(category) + 1 if category in _CATEGORIES else 0
    return _kinds[codes]


class WordFeatures:
    """A word's length, frequency rank and source files, and how likely it is to be meant."""

    def __init__(self, lexicon: Lexicon, trained: Sequence[Source]) -> None:
        """`trained` are the lexicon's first sources: those that the model learned from."""
        self._lexicon = lexicon
        self.width = _LENGTHS + _RANKS + len(trained) + 1
        added = lexicon.sources[len(trained) :]
        columns = [*range(len(trained)), *(_stand_in(source, trained) for source in added)]
        self._columns = np.eye(len(trained), dtype=bool)[columns]  # [sources, trained sources]
        self._listed = np.array([not s.has_vectors for s in trained] + [True] * len(added))

    def __call__(self, lattices: Lattices) -> tuple[Floats, Floats]:
        """For every word, its features [words, width] and its likelihood [words]."""
        bits = np.arange(len(self._listed), dtype=np.uint64)
        held = (self._lexicon.membership(lattices.row)[:, None] >> bits & 1).astype(bool)
        ranks = self._lexicon.ranks(lattices.row)
        ranks = np.where(held @ self._listed, np.minimum(ranks, _LISTED_RANK), ranks)
        likelihood = segment_likelihoods(lattices, ranks)

        features = np.zeros((len(ranks), self.width), np.float32)
        words = np.arange(len(ranks))
        features[words, np.minimum(lattices.tail - lattices.head, _LENGTHS) - 1] = 1
        features[words, _LENGTHS + np.minimum(np.frexp(ranks + 1)[1], _RANKS) - 1] = 1
        features[:, _LENGTHS + _RANKS : -1] = held @ self._columns
        features[:, -1] = likelihood
        return features, likelihood


def _stand_in(added: Source, trained: Sequence[Source]) -> int:
    """The source that a file given after training counts as: its namesake, else the only word
    list, else the first file of vectors."""
    namesakes = [i for i, source in enumerate(trained) if source.name == added.name]
    lists = [i for i, source in enumerate(trained) if not source.has_vectors]
    vectors = [i for i, source in enumerate(trained) if source.has_vectors]
    return (namesakes or (lists if len(lists) == 1 else vectors) or lists)[0]


def segment_likelihoods(lattices: Lattices, ranks: Ints) -> Floats:
    """Each word's share of all the ways to segment its sample, under Zipf's law for the ranks."""
    starts = np.repeat(lattices.texts.bounds[:-1], np.diff(lattices.word_bounds))
    likelihoods = np.zeros(len(ranks), np.float32)
    _segment(
        starts + lattices.head,
        starts + lattices.tail + 1,
        _zipf(ranks),
        float(_zipf(np.array(_CHARACTER_RANK))),
        len(lattices.texts.codes),
        likelihoods,
    )
    return likelihoods


def _zipf(ranks: Ints) -> NDArray[np.float64]:
    """Log-probabilities that sum to about 1 over a lexicon of usual size."""
    scores: NDArray[np.float64] = -np.log(12.0 * (ranks + 10.0))
    return scores


@kernel
def _segment(
    start: Ints, end: Ints, score: NDArray[np.float64], single: float, n: int, out: Floats
) -> None:
    """Forward-backward over n characters and their words, which are in order of `start`.

    No word joins two samples, so samples laid end to end do not affect each other.
    """
    before, after = np.zeros(n + 1), np.zeros(n + 1)  # log mass of all before and after each gap
    for i in range(n):
        before[i + 1] = -np.inf
    word = 0
    for i in range(n):
        before[i + 1] = np.logaddexp(before[i + 1], before[i] + single)
        while word < len(start) and start[word] == i:
            before[end[word]] = np.logaddexp(before[end[word]], before[i] + score[word])
            word += 1
    for i in range(n - 1, -1, -1):
        after[i] = after[i + 1] + single
        while word > 0 and start[word - 1] == i:
            word -= 1
            onward = after[end[word]] + score[word]
            after[i] = np.logaddexp(after[i], onward)
            out[word] = np.exp(before[i] + onward - before[n])
