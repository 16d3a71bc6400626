"""What is known of a character or a matched word, apart from its vector."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lattice.kernels import kernel
from lattice.lattices.lattices import Lattices
from lattice.lexicon.lexicon import Lexicon, Source
from lattice.texts import Floats, Ints

Bytes = NDArray[np.uint8]

# Unicode categories that get a kind of their own; every other character is kind 0.
_CATEGORIES = ("Lo", "Lu", "Ll", "Nd", "Nl", "No", "Ps", "Pe", "Pi", "Pf", "Pd", "Po", "Zs", "So")
CHARACTER_KINDS = len(_CATEGORIES) + 1
_kinds = np.full(0x110000, -1, np.int8)  # by code point, filled in as they are met

LENGTH_BUCKETS, RANK_BUCKETS = 8, 24  # 2 to 9 characters; powers of two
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
        self.sources = len(trained)
        self.width = LENGTH_BUCKETS + RANK_BUCKETS + self.sources + 1  # as one-hot floats
        added = lexicon.sources[len(trained) :]
        self._stand_ins = [_stand_in(source, trained) for source in added]
        listed = [not source.has_vectors for source in trained] + [True] * len(added)
        self._listed = np.uint64(sum(1 << bit for bit in np.flatnonzero(listed).tolist()))

    def listed(self, rows: Ints) -> NDArray[np.bool_]:
        """Whether a word list, or a file given after training, holds each of these words."""
        return (self._lexicon.membership(rows) & self._listed).astype(np.bool_)

    def __call__(self, lattices: Lattices) -> tuple[Bytes, Bytes, NDArray[np.int64], Floats]:
        """Every word's length bucket, rank bucket, bits of trained sources, and likelihood."""
        held = self._lexicon.membership(lattices.row)
        ranks = self._lexicon.ranks(lattices.row)
        ranks = np.where(held & self._listed, np.minimum(ranks, _LISTED_RANK), ranks)
        sources = held & np.uint64((1 << self.sources) - 1)
        for bit, stand_in in enumerate(self._stand_ins, self.sources):
            sources |= (held >> np.uint64(bit) & np.uint64(1)) << np.uint64(stand_in)
        return (
            (np.minimum(lattices.tail - lattices.head, LENGTH_BUCKETS) - 1).astype(np.uint8),
            (np.minimum(np.frexp(ranks + 1)[1], RANK_BUCKETS) - 1).astype(np.uint8),
            sources.view(np.int64),  # torch cannot shift unsigned integers
            segment_likelihoods(lattices, ranks),
        )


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
