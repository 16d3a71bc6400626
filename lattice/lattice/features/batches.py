"""Lattices as padded arrays. They hold ids and rows, never vectors, so they are cheap to move."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lattice.dataset.lattices import Lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.features.inputs import InputSpec
from lattice.features.tokens import SourceBits
from lattice.features.vocabulary import bigrams
from lattice.texts import Floats, Ints, Texts, padded_places


class Shape(NamedTuple):
    """The least sizes of a batch. One that needs more gets more."""

    characters: int = 0  # n
    words: int = 0  # m
    reaches: int = 0  # A


@dataclass(frozen=True)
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
    word_reaches: Ints  # [B, m] int16, the word's place in `reaches`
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
        self._texts, self._word_bounds = texts, lattices.word_bounds
        self._vocabulary, self._lengths = inputs.vocabulary, texts.lengths.astype(np.int32)

        # Each array has a last column that is the padding.
        self._characters = characters = np.empty((5, len(texts.codes) + 1), np.int32)
        characters[:, -1] = 0, -1, 0, 0, -1
        inputs.character_features.fill(texts, characters)
        table = inputs.bigram_vectors
        characters[4, :-1] = table.rows(bigrams(texts)) if table else -1

        self._words = words = np.zeros((7, len(rows) + 1), np.int32)
        self._bits = bits = np.zeros((2, len(rows) + 1), np.int64)
        self._likelihoods = np.zeros(len(rows) + 1, np.float32)
        words[0, :-1], words[0, -1], words[1, :-1] = rows, -1, inputs.word_ids.take(rows)
        words[2, :-1], words[3, :-1] = lattices.head, lattices.tail - lattices.head
        of_words = inputs.word_features(lattices, hidden)
        words[4, :-1], words[5, :-1], bits[0, :-1], self._likelihoods[:-1] = of_words
        if inputs.word_labels:
            bits[1, :-1], words[6, :-1] = inputs.label_features(lattices, hidden)

    def batch(self, chosen: Ints, shape: Shape) -> ArrayBatch:
        places = padded_places(self._texts.bounds, chosen, shape.characters)
        char_ids, char_rows, kinds, bigram_ids, bigram_rows = self._characters.take(places, axis=1)
        places = padded_places(self._word_bounds, chosen, shape.words)
        rows, ids, heads, reach, lengths, ranks, outermost = self._words.take(places, axis=1)
        source_bits, label_bits = self._bits.take(places, axis=1)
        occurs = np.bincount(reach.ravel(), minlength=1)
        occurs[0] = 1
        reaches = occurs.nonzero()[0].astype(np.int32)
        if len(reaches) < shape.reaches:
            reaches = reaches.take(np.arange(shape.reaches), mode="clip")
        ids_for_backbone = np.zeros((len(chosen), 0), np.int32)
        if self._vocabulary:
            ids_for_backbone = input_ids(self._vocabulary, self._texts.take(chosen), shape)
        return ArrayBatch(
            lengths=self._lengths[chosen],
            char_ids=char_ids,
            char_rows=char_rows,
            bigram_ids=bigram_ids,
            bigram_rows=bigram_rows,
            char_kinds=kinds,
            word_ids=ids,
            word_rows=rows,
            word_heads=heads,
            word_reaches=reaches.searchsorted(reach).astype(np.int16),
            length_buckets=lengths,
            rank_buckets=ranks,
            source_bits=source_bits,
            likelihoods=self._likelihoods.take(places),
            label_bits=label_bits,
            outermost=outermost,
            reaches=reaches,
            input_ids=ids_for_backbone,
        )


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
