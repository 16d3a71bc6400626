"""Lattices as padded arrays. They hold ids and rows, never vectors, so they are cheap to move."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lattice.dataset.lattices import Lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.features.inputs import InputSpec
from lattice.features.tokens import SourceBits
from lattice.features.vocabulary import bigrams
from lattice.kernels import kernel
from lattice.texts import Floats, Ints, Longs, Texts


class Shape(NamedTuple):
    """The least sizes of a batch. One that needs more gets more."""

    characters: int = 0  # n
    words: int = 0  # m
    reaches: int = 0  # A


@dataclass
class ArrayBatch:
    """B samples, padded to n characters and m words.

    An id is a place in the model's own table, and a row is a pretrained vector's place in the
    lexicon or one of its tables. A row is -1 in the padding and where there is no such vector.
    All other padding is 0.
    """

    lengths: Ints  # [B] int32
    char_ids: Ints  # [B, n] int32
    char_rows: Ints  # [B, n] int32
    bigram_ids: Ints  # [B, n] int32
    bigram_rows: Ints  # [B, n] int32
    char_kinds: Ints  # [B, n] int32
    word_ids: Ints  # [B, m] int32
    word_rows: Ints  # [B, m] int32; at least 0 for every real word
    word_heads: Ints  # [B, m] int32
    word_reaches: Ints  # [B, m] int32, the word's place in `reaches`
    length_buckets: Ints  # [B, m] int32
    rank_buckets: Ints  # [B, m] int32
    source_bits: Ints  # [B, m] int64
    likelihoods: Floats  # [B, m]
    label_bits: Ints  # [B, m] int64; bit i stands for `InputSpec.word_labels[i]`
    outermost: Ints  # [B, m] int32; 1 for a labelled word that lies in no other labelled word
    reaches: Ints  # [A] int32, each tail - head that occurs, from 0 up; padding repeats the last
    input_ids: Ints  # [B, n + 2] int32, [CLS] characters [SEP]; [B, 0] without a backbone


class Features:
    """Those of all the characters and words of some samples, end to end, to make batches of.

    `hidden` names, for each word, the sources that must seem not to hold it.
    """

    def __init__(
        self, inputs: InputSpec, lattices: Lattices, hidden: SourceBits | None = None
    ) -> None:
        if not inputs.uses_words:
            none, bounds = lattices.row[:0], lattices.word_bounds * 0
            lattices = replace(lattices, word_bounds=bounds, head=none, tail=none, row=none)
        texts, rows = lattices.texts, lattices.row
        self._inputs, self._texts = inputs, texts
        self._bounds = np.array([texts.bounds, lattices.word_bounds], np.int64)
        self._characters = inputs.character_features(texts)
        if table := inputs.bigram_vectors:
            self._characters = np.vstack([self._characters, table.rows(bigrams(texts))], dtype="i4")
        of_words, self._likelihoods = inputs.word_features(lattices, hidden)
        labels = inputs.label_features(lattices, hidden) if inputs.word_labels else ()
        columns = rows, inputs.word_ids.take(rows), lattices.head, lattices.tail
        self._words = np.array([*columns, *of_words, *labels], np.int64)

    def batch(self, chosen: Ints, shape: Shape) -> ArrayBatch:
        """Of these samples."""
        features = self._bounds, self._characters, self._words, self._likelihoods
        lengths, characters, words, bits, likelihoods, reaches = _pad(chosen, *features, *shape)
        vocabulary = self._inputs.vocabulary
        return ArrayBatch(
            lengths=lengths,
            char_ids=characters[0],
            char_rows=characters[1],
            char_kinds=characters[2],
            bigram_ids=characters[3],
            bigram_rows=characters[4],
            word_rows=words[0],
            word_ids=words[1],
            word_heads=words[2],
            word_reaches=words[3],
            length_buckets=words[4],
            rank_buckets=words[5],
            outermost=words[6],
            source_bits=bits[0],
            label_bits=bits[1],
            likelihoods=likelihoods,
            reaches=reaches,
            input_ids=input_ids(vocabulary, self._texts.take(chosen), shape)
            if vocabulary
            else np.empty((len(chosen), 0), np.int32),
        )


@kernel
def _pad(
    chosen: Ints,
    bounds: Longs,
    characters: Ints,
    words: Longs,
    likelihoods: Floats,
    n: int,
    m: int,
    least_reaches: int,
) -> tuple[Ints, Ints, Ints, Ints, Floats, Ints]:
    """The rows for bigrams' vectors and for labels may be missing from the features."""
    for sample in chosen:
        n = max(n, bounds[0, sample + 1] - bounds[0, sample])
        m = max(m, bounds[1, sample + 1] - bounds[1, sample])
    size = len(chosen)
    lengths, by_character = np.zeros(size, np.int32), np.zeros((5, size, n), np.int32)
    by_word, bits = np.zeros((7, size, m), np.int32), np.zeros((2, size, m), np.int64)
    padded_likelihoods = np.zeros((size, m), np.float32)
    by_character[1], by_character[4], by_word[0] = -1, -1, -1
    places = np.zeros(n + 1, np.int32)  # by reach: 1 if it occurs, and later its place in `reaches`
    for b, sample in enumerate(chosen):
        start = bounds[0, sample]
        lengths[b] = bounds[0, sample + 1] - start
        for row in range(len(characters)):
            for i in range(lengths[b]):
                by_character[row, b, i] = characters[row, start + i]
        for j, word in enumerate(range(bounds[1, sample], bounds[1, sample + 1])):
            for row in range(6):
                by_word[row, b, j] = words[row, word]
            by_word[3, b, j] -= by_word[2, b, j]  # from the tail to the reach
            places[by_word[3, b, j]] = 1
            bits[0, b, j], padded_likelihoods[b, j] = words[6, word], likelihoods[word]
            if len(words) > 7:
                bits[1, b, j], by_word[6, b, j] = words[7, word], words[8, word]
    reaches, count = np.zeros(max(n + 1, least_reaches), np.int32), 1
    places[0] = 0
    for reach in range(1, n):
        if places[reach]:
            reaches[count:], places[reach] = reach, count
            count += 1
    for b in range(size):
        for j in range(m):
            by_word[3, b, j] = places[by_word[3, b, j]]
    reaches = reaches[: max(count, least_reaches)]
    return lengths, by_character, by_word, bits, padded_likelihoods, reaches


def make_arrays(
    inputs: InputSpec,
    lattices: Lattices,
    shape: Shape | None = None,
    hidden: SourceBits | None = None,
) -> ArrayBatch:
    """All these samples as one batch."""
    return Features(inputs, lattices, hidden).batch(np.arange(len(lattices)), shape or Shape())


def input_ids(vocabulary: Vocabulary | None, texts: Texts, shape: Shape | None = None) -> Ints:
    """What a backbone reads."""
    if vocabulary is None:
        return np.zeros((len(texts), 0), np.int32)
    lengths = texts.lengths
    real = np.arange(lengths.max(initial=shape.characters if shape else 0)) < lengths[:, None]
    ids = np.zeros((len(real), real.shape[1] + 2), np.int32)
    ids[:, 1:-1][real] = vocabulary.ids(texts.codes)
    ids[:, 0] = vocabulary.id("[CLS]")
    ids[np.arange(len(ids)), lengths + 1] = vocabulary.id("[SEP]")
    return ids


# Lengths are blurred by this share before sorting, so that batches differ between epochs.
_BLUR = 0.05


def cut_batches(
    characters: Ints,
    tokens: Ints,
    size: int,
    cost: int,
    shuffle: "np.random.Generator | None" = None,
) -> list[Ints]:
    """Indices of the samples in each batch, given each sample's characters and tokens.

    A batch holds at most `size` samples. It costs samples x most characters x most tokens, the
    pairs that attention scores, and only a batch of one may cost more than `cost`.
    """
    if len(tokens) == 1 and not shuffle:
        return [np.zeros(1, np.intp)]
    blur = shuffle.uniform(1 - _BLUR, 1 + _BLUR, len(tokens)) if shuffle else 1
    order = np.lexsort((tokens, characters * blur))
    batches: list[Ints] = []
    while len(order):
        next_up = order[:size]
        costs = np.arange(1, len(next_up) + 1) * np.maximum.accumulate(characters[next_up])
        costs *= np.maximum.accumulate(tokens[next_up])
        count = max(int(np.searchsorted(costs, cost, side="right")), 1)
        batches.append(order[:count])
        order = order[count:]
    return [batches[i] for i in shuffle.permutation(len(batches))] if shuffle else batches


def sizes(lattices: Lattices) -> tuple[Ints, Ints]:
    """Each sample's number of characters, and of tokens."""
    characters = lattices.texts.lengths
    return characters, characters + lattices.word_bounds[1:] - lattices.word_bounds[:-1]
