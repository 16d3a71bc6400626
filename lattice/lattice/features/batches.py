"""Lattices as padded arrays. They hold ids and rows, never vectors, so they are cheap to move."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lattice.dataset.lattices import Lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.features.inputs import InputSpec
from lattice.features.tokens import SourceBits
from lattice.features.vocabulary import bigram_keys, bigrams, ids_of
from lattice.texts import Floats, Ints, Mask, Texts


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
    char_kinds: Ints  # [B, n] uint8
    word_ids: Ints  # [B, m] int32
    word_rows: Ints  # [B, m] int32; at least 0 for every real word
    word_heads: Ints  # [B, m] int32
    word_reaches: Ints  # [B, m] int16, the word's place in `reaches`
    length_buckets: Ints  # [B, m] uint8
    rank_buckets: Ints  # [B, m] uint8
    source_bits: Ints  # [B, m] int64
    likelihoods: Floats  # [B, m]
    label_bits: Ints  # [B, m] int64; bit i stands for `InputSpec.word_labels[i]`
    outermost: Ints  # [B, m] uint8; 1 for a labelled word that lies in no other labelled word
    reaches: Ints  # [A] int32, each tail - head that occurs, from 0 up; padding repeats the last
    input_ids: Ints  # [B, n + 2] int32, [CLS] characters [SEP]; [B, 0] without a backbone


def make_arrays(
    inputs: InputSpec,
    lattices: Lattices,
    shape: Shape | None = None,
    hidden: SourceBits | None = None,
) -> ArrayBatch:
    """`hidden` names, for each word, the sources that must seem not to hold it."""
    shape, texts, known = shape or Shape(), lattices.texts, inputs.feature_vocab
    if not inputs.uses_words:
        none, bounds = lattices.row[:0], lattices.word_bounds * 0
        lattices = replace(lattices, word_bounds=bounds, head=none, tail=none, row=none)
    lengths, bounds = texts.lengths, lattices.word_bounds
    by_character = _Padding(lengths, shape.characters)
    by_word = _Padding(bounds[1:] - bounds[:-1], shape.words)

    char_ids, char_rows, char_kinds = inputs.character_features(texts.codes)
    table = inputs.bigram_vectors
    bigram_rows = table.rows(bigrams(texts)) if table else np.full(len(char_ids), -1)

    reach = lattices.tail - lattices.head
    occurs = np.bincount(reach, minlength=1)
    occurs[0] = 1
    reaches = occurs.nonzero()[0].astype(np.int32)
    length_buckets, rank_buckets, source_bits, likelihoods = inputs.word_features(lattices, hidden)
    label_bits, outermost = inputs.label_features(lattices, hidden)
    return ArrayBatch(
        lengths=lengths.astype(np.int32),
        char_ids=by_character(char_ids),
        char_rows=by_character(char_rows, padding=-1),
        bigram_ids=by_character(ids_of(bigram_keys(texts), known.bigrams)),
        bigram_rows=by_character(bigram_rows, padding=-1),
        char_kinds=by_character(char_kinds, np.uint8),
        word_ids=by_word(ids_of(lattices.row, known.words)),
        word_rows=by_word(lattices.row, padding=-1),
        word_heads=by_word(lattices.head),
        word_reaches=by_word(reaches.searchsorted(reach), np.int16),
        length_buckets=by_word(length_buckets, np.uint8),
        rank_buckets=by_word(rank_buckets, np.uint8),
        source_bits=by_word(source_bits, np.int64),
        likelihoods=by_word(likelihoods, np.float32),
        label_bits=by_word(label_bits, np.int64),
        outermost=by_word(outermost, np.uint8),
        reaches=reaches.take(np.arange(max(len(reaches), shape.reaches)), mode="clip"),
        input_ids=input_ids(inputs.vocabulary, texts, shape),
    )


def input_ids(vocabulary: Vocabulary | None, texts: Texts, shape: Shape | None = None) -> Ints:
    """What a backbone reads."""
    shape = shape or Shape()
    if vocabulary is None:
        return np.zeros((len(texts), 0), np.int32)
    mask = _mask(texts.lengths, shape.characters)
    ids = np.zeros((len(mask), mask.shape[1] + 2), np.int32)
    ids[:, 1:-1][mask] = vocabulary.ids(texts.codes)
    ids[:, 0] = vocabulary.id("[CLS]")
    ids[np.arange(len(ids)), mask.sum(1) + 1] = vocabulary.id("[SEP]")
    return ids


def _mask(counts: Ints, least: int) -> Mask:
    return np.arange(counts.max(initial=least)) < counts[:, None]


class _Padding:
    """Spreads values, which lie end to end, over rows of these lengths."""

    def __init__(self, counts: Ints, least: int) -> None:
        # One sentence needs no padding, and its time goes mostly to small calls like these.
        self._mask = None if len(counts) == 1 and counts[0] >= least else _mask(counts, least)

    def __call__(
        self, values: NDArray[Any], dtype: DTypeLike = np.int32, padding: int = 0
    ) -> NDArray[Any]:
        if self._mask is None:
            return values.astype(dtype)[None]
        padded = np.full(self._mask.shape, padding, dtype)
        padded[self._mask] = values
        return padded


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
