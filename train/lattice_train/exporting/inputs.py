"""The graph's inputs, and the vectors of characters and words that are made of them."""

import numpy as np
import torch
from torch import Tensor, nn

from lattice.features.attention_indices import ROLES
from lattice.features.inputs import InputSpec
from lattice.features.tokens import LENGTH_BUCKETS, RANK_BUCKETS
from lattice.lexicon.vectors.tables import VectorTable
from lattice.texts import Ints
from lattice_train.exporting.graph import Graph, Value
from lattice_train.models.inputs import CharacterInput, LabelInput, WordInput
from lattice_train.nn.inputs import TokenVectors, WordPool


class Feed:
    """The fields of an `ArrayBatch`, and its indices. There is always a place for a word.

    `word_vectors` are the words' coordinates in `basis` [k, dim], as an exported lexicon has them.
    """

    def __init__(self, graph: Graph, inputs: InputSpec, basis: Tensor, kept_ids: Ints) -> None:
        self.graph, self.inputs, self.basis, self.kept_ids = graph, inputs, basis, kept_ids

        def by_character(name: str) -> Value:
            return graph.input(name, np.int32, "B", "n")

        def by_word(name: str, dtype: type = np.int32) -> Value:
            return graph.input(name, dtype, "B", "m")

        self.lengths = graph.input("lengths", np.int32, "B")
        self.input_ids = graph.input("input_ids", np.int32, "B", "n + 2")
        self.char_ids, self.char_rows = by_character("char_ids"), by_character("char_rows")
        self.bigram_ids, self.bigram_rows = by_character("bigram_ids"), by_character("bigram_rows")
        self.kinds = by_character("char_kinds")
        self.word_ids = by_word("word_ids")
        self.word_vectors = graph.input("word_vectors", np.float32, "B", "m", len(basis))
        self.length_buckets = by_word("length_buckets")
        self.rank_buckets = by_word("rank_buckets")
        self.source_bits = by_word("source_bits", np.int64)
        self.likelihoods = by_word("likelihoods", np.float32)
        self.label_bits = by_word("label_bits", np.int64)
        self.outermost = by_word("outermost").cast(np.float32)

        self.n, self.places = self.char_ids.size(1), self.char_ids.places(1)
        self.ends = self.lengths.cast(np.int64).unsqueeze(1)  # [B, 1]
        self.real_words = by_word("word_rows") > np.int32(-1)
        self.reaches = graph.input("reaches", np.int32, "A").cast(np.int64)
        self.reach_index = by_word("word_reaches").cast(np.int64)
        self.head = by_word("word_heads").cast(np.int64)
        self.reach = self.reaches.take(self.reach_index)
        self.tail = self.head + self.reach
        self.pool_counts = graph.input("pool_counts", np.int64, ROLES)
        self.pool_words = graph.input("pool_words", np.int64, "P")
        self.pool_characters = graph.input("pool_characters", np.int64, "P", 2)
        self.pool_shares = graph.input("pool_shares", np.float32, "P", 1)

    def by_role(self, pairs: Value) -> list[Value]:
        """Something [P, ...] for each pair of a word and a character, as one part for each role."""
        return self.graph.ops("Split", ROLES, pairs, self.pool_counts)


def characters(feed: Feed, layer: CharacterInput, states: Value | None, bias: Tensor) -> Value:
    """[B, n, d], with one more `bias`.

    The projection of vectors side by side is a sum of projections, so each part becomes a table.
    """
    graph, linear = feed.graph, layer.projection.linear
    weights, bias, terms = linear.weight, linear.bias + bias, []
    for part, table, ids, rows in (
        (layer.characters, feed.inputs.char_vectors, feed.char_ids, feed.char_rows),
        (layer.bigrams, feed.inputs.bigram_vectors, feed.bigram_ids, feed.bigram_rows),
    ):
        own, weights, tables = weights[:, : part.width], weights[:, part.width :], []
        if table:
            tables.append((_standardized(part, table), rows, own[:, : table.dim]))
        if part.table:
            tables.append((part.table.weight, ids, own[:, -part.table.embedding_dim :]))
        if part is layer.characters and len(tables) == 2:
            terms.append(_merged(feed, *(values @ weight.T for values, _, weight in tables)))
        else:
            terms += [graph.look_up(*each) for each in tables]
    if layer.kinds:
        own, weights = weights.tensor_split([layer.kinds.embedding_dim], 1)
        terms.append(graph.look_up(layer.kinds.weight @ own.T + bias, feed.kinds))
    if states:
        normed = states.op("LayerNormalization", torch.ones(weights.shape[1]))
        terms.append(normed.linear(weights * layer.settings.backbone_scale))
    return graph.op("Sum", *terms, *([] if layer.kinds else [bias]))


def _merged(feed: Feed, by_row: Tensor, by_id: Tensor) -> Value:
    """The sum of the characters' two tables, in one look-up: an id settles its character's row."""
    assert feed.inputs.char_vectors
    rows = feed.inputs.char_vectors.rows(feed.inputs.feature_vocab.characters.astype(np.uint32))
    table = torch.cat([by_id + by_row[np.append(-1, rows)], by_id[0] + by_row.roll(1, 0)])
    ids, with_no_id = feed.char_ids, feed.char_rows + np.int32(len(by_id) + 1)
    return feed.graph.look_up(table, (ids > np.int32(0)).op("Where", ids, with_no_id))


def _standardized(part: TokenVectors, table: VectorTable) -> Tensor:
    """With a last row of zeros, for row -1."""
    vectors = torch.from_numpy(table.vectors(np.arange(len(table))))
    return torch.nn.functional.pad((vectors - part.mean) * part.scale, (0, 0, 0, 1))


def word_map(feed: Feed, part: TokenVectors, layer: nn.Linear) -> tuple[Tensor, Tensor]:
    """The weight and bias that standardise `word_vectors`, and put them through `layer`."""
    weight = layer.weight[:, : len(part.mean)] * part.scale
    return weight @ feed.basis.T, layer.bias - weight @ part.mean


def words(feed: Feed, layer: WordInput) -> Value:
    """[B, m, d]"""
    graph, linear, vectors = feed.graph, layer.projection.linear, feed.word_vectors
    (weight, bias), terms = word_map(feed, layer.words, linear), []
    if table := layer.words.table:
        kept = table.weight[torch.from_numpy(feed.kept_ids)]
        terms.append(graph.look_up(kept, feed.word_ids, linear.weight[:, -kept.shape[1] :]))
    if not layer.features:
        return graph.op("Sum", vectors.linear(weight, bias), *terms)
    lengths, ranks, rest = layer.features.weight.tensor_split(
        [LENGTH_BUCKETS, LENGTH_BUCKETS + RANK_BUCKETS], 1
    )
    buckets = feed.length_buckets * np.int32(RANK_BUCKETS) + feed.rank_buckets
    terms.append(graph.op("Gather", (lengths.T[:, None] + ranks.T + bias).flatten(0, 1), buckets))
    sources = _bits(feed.source_bits, rest.shape[1] - 1)
    vectors = vectors.join(sources, feed.likelihoods.unsqueeze(2), axis=2)
    return graph.op("Sum", vectors.linear(torch.cat([weight, rest], 1)), *terms)


def with_pooled(feed: Feed, layer: WordPool, characters: Value, words: Value) -> Value:
    """The characters, with the means of their words added, but for the layer's bias."""
    rows = words.reshape(-1, layer.linear.out_features).take(feed.pool_words) * feed.pool_shares
    parts = map(Value.linear, feed.by_role(rows), layer.linear.weight.chunk(ROLES, 1))
    return characters.add_at(feed.pool_characters, feed.graph.op("Concat", *parts, axis=0))


def with_labels(
    feed: Feed, layer: LabelInput, characters: Value, words: Value
) -> tuple[Value, Value]:
    """As `LabelInput.forward`, added to the characters and the words. Padding has no labels."""
    count = layer.words.shape[1]
    labels = _bits(feed.label_bits, count)
    labels = labels.join(labels * feed.outermost.unsqueeze(2), axis=2)
    rows = labels.reshape(-1, 2 * count).take(feed.pool_words) * feed.pool_shares.op("Sign")
    zeros = feed.char_ids.op("Shape").join([2 * count], axis=0).op("ConstantOfShape")
    counts = map(zeros.add_at, feed.by_role(feed.pool_characters), feed.by_role(rows))
    around = feed.graph.op("Concat", *counts, axis=2).op("Min", 1.0)
    to_characters, to_words = (each.flatten(0, 1).T for each in (layer.characters, layer.words))
    return characters + around.linear(to_characters), words + labels.linear(to_words)


def _bits(numbers: Value, count: int) -> Value:
    """[B, m] -> [B, m, count]"""
    masks = np.int64(1) << np.arange(count)
    return numbers.unsqueeze(2).op("BitwiseAnd", masks).cast(np.bool_).cast(np.float32)
