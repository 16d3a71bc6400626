"""What is known of a character or a matched word, apart from its vector."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lattice.dataset.lattices import Lattices
from lattice.features.vocabulary import FeatureVocab, ids_of
from lattice.kernels import kernel
from lattice.lexicon.lexicon import Lexicon, Source
from lattice.lexicon.vectors.tables import VectorTable
from lattice.texts import Floats, Ints, Longs, Texts, bounds_of

SourceBits = NDArray[np.uint64]  # per word; bit i stands for `Lexicon.sources[i]`

# Unicode categories that get a kind of their own; every other character is kind 0.
_CATEGORIES = ("Lo", "Lu", "Ll", "Nd", "Nl", "No", "Ps", "Pe", "Pi", "Pf", "Pd", "Po", "Zs", "So")
_KINDS = {category: kind for kind, category in enumerate(_CATEGORIES, 1)}
CHARACTER_KINDS = len(_CATEGORIES) + 1

LENGTH_BUCKETS, RANK_BUCKETS = 8, 24  # 2 to 9 characters; powers of two
# A word list has no order of frequency, and its user expects its words to matter.
_LISTED_RANK = 5000
_CHARACTER_RANK = 1000
_RARE_RANK = 50_000
_SPREAD = 40_503  # odd, and near 2**16 over the golden ratio
MOST_LABELS = 63  # one bit each


class CharacterFeatures:
    """A character's id, the row of its pretrained vector, its kind, and the id of its bigram.

    Each code point's are worked out when it is first met, and kept in one number, which threads can
    share. Bigrams are in a hash table, in order of their buckets.
    """

    def __init__(self, vocab: FeatureVocab, vectors: VectorTable | None) -> None:
        self._known, self._vectors = vocab.characters, vectors
        self._cells = np.zeros(0x110000, np.int64)  # 0 until met
        size = 2 << len(vocab.bigrams).bit_length()
        buckets = ((vocab.bigrams >> 32) * _SPREAD + vocab.bigrams) & (size - 1)
        order = buckets.argsort()
        self._bigrams = np.stack([vocab.bigrams[order], order + 1], 1)  # key and id
        self._buckets = bounds_of(np.bincount(buckets, minlength=size)).astype(np.int32)

    def __call__(self, texts: Texts) -> Ints:
        """[4, characters]"""
        out = np.empty((4, len(texts.codes)), np.int32)
        tables = self._cells, self._buckets, self._bigrams
        while not _look_up(texts.codes, texts.bounds, *tables, out):
            new = np.array([*set(texts.codes[self._cells[texts.codes] == 0].tolist())], np.uint32)
            kinds = np.array([_KINDS.get(unicodedata.category(chr(c)), 0) for c in new.tolist()])
            rows = self._vectors.rows(new) if self._vectors else -1
            self._cells[new] = (rows + 2) << 32 | ids_of(new, self._known) << 8 | kinds
        return out


@kernel
def _look_up(
    codes: Ints, bounds: Ints, cells: Ints, buckets: Ints, bigrams: Ints, out: Ints
) -> bool:
    """False, at the first character that has no cell yet."""
    for text in range(len(bounds) - 1):
        for at in range(bounds[text], bounds[text + 1]):
            code = np.int64(codes[at])
            cell = cells[code]
            if not cell:
                return False
            key = code << 32
            if at + 1 < bounds[text + 1]:
                key |= np.int64(codes[at + 1])
            bucket, bigram = (code * _SPREAD + key) & (len(buckets) - 2), 0
            for entry in range(buckets[bucket], buckets[bucket + 1]):
                bigram += bigrams[entry, 1] * (bigrams[entry, 0] == key)
            out[0, at], out[1, at] = cell >> 8 & 0xFFFFFF, (cell >> 32) - 2
            out[2, at], out[3, at] = cell & 0xFF, bigram
    return True


class WordFeatures:
    """A word's length, frequency rank and source files, and how likely it is to be meant."""

    def __init__(self, lexicon: Lexicon, trained: Sequence[Source]) -> None:
        """`trained` are the lexicon's first sources: those that the model learned from."""
        self._lexicon = lexicon
        self.sources = len(trained)
        self.width = LENGTH_BUCKETS + RANK_BUCKETS + self.sources + 1  # as one-hot floats
        added = lexicon.sources[len(trained) :]
        labelled = ["labels" in source for source in lexicon.report["sources"]]
        dictionaries = np.flatnonzero(labelled[: len(trained)]).tolist()
        stand_ins = [
            _stand_in(source, trained, dictionaries if has_labels else [])
            for source, has_labels in zip(added, labelled[len(trained) :], strict=True)
        ]
        self._counts_as = np.array([*range(len(trained)), *stand_ins])  # by source
        listed = [not source.has_vectors for source in trained] + [True] * len(added)
        self._listed = np.uint64(sum(1 << bit for bit in np.flatnonzero(listed).tolist()))
        self.has_lists = any(listed)

    def listed(self, rows: Ints) -> NDArray[np.bool_]:
        """Whether a word list, or a file given after training, holds each of these words."""
        return (self._lexicon.membership(rows) & self._listed).astype(np.bool_)

    def __call__(
        self, lattices: Lattices, hidden: SourceBits | None = None
    ) -> tuple[Longs, Floats]:
        """Every word's length bucket, rank bucket and bits of trained sources [3, words], and its
        likelihood, as if its `hidden` sources did not hold it."""
        sources = self._lexicon.membership(lattices.row)
        ranks = self._lexicon.ranks(lattices.row)
        if hidden is not None:
            # A word's rank is its place in its first source, which would give that source away.
            ranks = np.where(sources & -sources & hidden, _RARE_RANK, ranks)
            sources = sources & ~hidden
        if self.has_lists:
            ranks = np.where(sources & self._listed, np.minimum(ranks, _LISTED_RANK), ranks)
        features = np.array(
            [lattices.tail - lattices.head, ranks, sources.view(np.int64)], np.int64
        )
        _bucket(features, self._counts_as)
        return features, segment_likelihoods(lattices, ranks)


@kernel
def _bucket(features: Longs, counts_as: Longs) -> None:
    """From each word's reach, rank and sources to what a model reads of them."""
    for word in range(features.shape[1]):
        rank_bucket = sources = 0
        for power in range(1, RANK_BUCKETS):
            rank_bucket += features[1, word] + 1 >= 1 << power
        for source in range(len(counts_as)):
            sources |= (features[2, word] >> source & 1) << counts_as[source]
        features[0, word] = min(max(features[0, word], 1), LENGTH_BUCKETS) - 1
        features[1, word], features[2, word] = rank_bucket, sources


def feature_labels(lexicon: Lexicon) -> tuple[str, ...]:
    """The dictionaries' labels that a model reads: those with the most words, if not all."""
    counts: Counter[str] = Counter()
    for source in lexicon.report["sources"]:
        counts.update(source.get("labels", {}))
    return tuple(sorted(label for label, _ in counts.most_common(MOST_LABELS)))


class WordLabels:
    """The labels that dictionaries give a word, whichever of them holds it."""

    def __init__(self, lexicon: Lexicon, names: Sequence[str]) -> None:
        bits = {name: 1 << bit for bit, name in enumerate(names)}
        self._bits = np.array([bits.get(name, 0) for name in lexicon.label_names], np.int64)
        self._lexicon, self._any = lexicon, self._bits.any()

    def __call__(
        self, lattices: Lattices, hidden: SourceBits | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Every word's bits of `names`, and whether it has one and lies in no other that has."""
        bits = np.zeros(len(lattices.row), np.int64)
        if not self._any:
            return bits, bits > 0
        cells = self._lexicon.labels(lattices.row)
        shown = 1 if hidden is None else ~hidden.view(np.int64)[cells.index] >> cells.source & 1
        np.bitwise_or.at(bits, cells.index, self._bits[cells.label] * shown)
        starts = lattices.texts.bounds[:-1].repeat(np.diff(lattices.word_bounds))
        # Words come by head and then longest first, so any word around one comes before it.
        reached = np.maximum.accumulate((starts + lattices.tail) * (bits > 0))
        return bits, np.diff(reached, prepend=0) > 0


def _stand_in(added: Source, trained: Sequence[Source], dictionaries: list[int]) -> int:
    """The source that a file given after training counts as: its namesake, else the first of
    `dictionaries`, else the only word list, else the first file of vectors."""
    namesakes = [i for i, source in enumerate(trained) if source.name == added.name]
    lists = [i for i, source in enumerate(trained) if not source.has_vectors]
    vectors = [i for i, source in enumerate(trained) if source.has_vectors]
    return (namesakes or dictionaries or (lists if len(lists) == 1 else vectors) or lists)[0]


def segment_likelihoods(lattices: Lattices, ranks: Ints) -> Floats:
    """Each word's share of all the ways to segment its sample, under Zipf's law for the ranks."""
    likelihoods = np.zeros(len(ranks), np.float32)
    # As new arrays of one type, since numba would compile again for each other kind.
    bounds = np.array([lattices.texts.bounds, lattices.word_bounds], np.int64)
    _segment(bounds, np.array([lattices.head, lattices.tail, ranks], np.int64), likelihoods)
    return likelihoods


@kernel
def _segment(bounds: Ints, words: Ints, out: Floats) -> None:
    """Forward-backward over each sample's characters and words, which are in order of head.

    Masses are kept as ratios of neighbours, which cannot overflow, so no logarithm is needed.
    """

    def zipf(rank: int) -> float:
        """Probabilities that sum to about 1 over a lexicon of usual size."""
        return 1 / (12.0 * (rank + 10.0))

    head, tail, single = words[0], words[1], zipf(_CHARACTER_RANK)
    size = bounds[0, -1] - bounds[0, 0]
    # With Z[i] the mass of all from character i on, growth[i] is Z[i] / Z[i + 1].
    growth, reached = np.empty(size), np.empty(size + 1)
    shares = np.empty(len(out))  # a word's, of the ways that have a cut before it
    for sample in range(bounds.shape[1] - 1):
        n = bounds[0, sample + 1] - bounds[0, sample]
        first, word = bounds[1, sample], bounds[1, sample + 1]
        for i in range(n - 1, -1, -1):
            growth[i] = single
            while word > first and head[word - 1] == i:
                word -= 1
                share = zipf(words[2, word])
                for covered in range(i + 1, tail[word] + 1):
                    share /= growth[covered]
                shares[word] = share
                growth[i] += share
        reached[: n + 1] = 0  # the probability of a cut before each character
        reached[0] = 1
        for i in range(n):
            reached[i + 1] += reached[i] * single / growth[i]
            while word < bounds[1, sample + 1] and head[word] == i:
                out[word] = likelihood = reached[i] * shares[word] / growth[i]
                reached[tail[word] + 1] += likelihood
                word += 1
