"""A batch's arrays as tensors. Vectors are gathered on the host, so the lexicon stays there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lattice.lattices.lattices import Lattices
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.vectors.tables import VectorTable
from lattice.tagging.batches import ArrayBatch, make_arrays
from lattice.tagging.features import LENGTH_BUCKETS, RANK_BUCKETS
from lattice.tagging.inputs import InputSpec
from lattice.texts import Ints
from lattice_train.layers.positions import Layout
from lattice_train.spec import ModelSpec

States = Sequence[NDArray[np.float16]]  # for each sample, a frozen backbone's output [n, D]


@dataclass(frozen=True)
class Tokens:
    ids: Tensor  # [B, count], in the model's own table
    vectors: Tensor  # [B, count, dim], pretrained; dim is 0 if there are none
    found: Tensor  # [B, count], true where there is a pretrained vector


@dataclass(frozen=True)
class Batch:
    """B samples, padded to n characters and m words."""

    lengths: Tensor  # [B]
    characters: Tokens
    bigrams: Tokens
    kinds: Tensor  # [B, n]
    words: Tokens
    features: Tensor  # [B, m, F]
    likelihood: Tensor  # [B, m]
    layout: Layout
    input_ids: Tensor  # [B, n + 2]: [CLS] characters [SEP], for a backbone
    states: Tensor | None  # [B, n, D], in place of running a frozen backbone
    tags: Tensor | None  # [B, n]

    def to(self, device: torch.device) -> "Batch":
        moved: Batch = self if device.type == "cpu" else _moved(self, device)
        return moved


def make_batch(spec: ModelSpec, lattices: Lattices, states: States | None = None) -> Batch:
    return gathered(spec.inputs, make_arrays(spec.inputs, lattices), states)


def gathered(inputs: InputSpec, arrays: ArrayBatch, states: States | None = None) -> Batch:
    """The arrays as tensors, with each row's vector."""
    samples, n = arrays.char_ids.shape
    at_chars, at_words = np.arange(n) < arrays.lengths[:, None], arrays.word_rows >= 0

    def tokens(ids: Ints, rows: Ints, table: VectorTable | Lexicon | None) -> Tokens:
        found = rows >= 0
        vectors = np.zeros((*rows.shape, table.dim if table is not None else 0), np.float32)
        if table is not None:
            vectors[found] = table.vectors(rows[found])
        return Tokens(_long(ids), torch.from_numpy(vectors), torch.from_numpy(found))

    features = [
        arrays.length_buckets[..., None] == np.arange(LENGTH_BUCKETS),
        arrays.rank_buckets[..., None] == np.arange(RANK_BUCKETS),
        arrays.source_bits[..., None] >> np.arange(inputs.word_features.sources) & 1,
        arrays.likelihoods[..., None],
    ]
    padded_states = None
    if states is not None:
        padded_states = np.zeros((samples, n, states[0].shape[1]), np.float16)
        padded_states[at_chars] = np.concatenate(states)
    return Batch(
        lengths=_long(arrays.lengths),
        characters=tokens(arrays.char_ids, arrays.char_rows, inputs.char_vectors),
        bigrams=tokens(arrays.bigram_ids, arrays.bigram_rows, inputs.bigram_vectors),
        kinds=_long(arrays.char_kinds),
        words=tokens(arrays.word_ids, arrays.word_rows, inputs.lexicon),
        features=torch.from_numpy(np.concatenate(features, -1, dtype="f4") * at_words[..., None]),
        likelihood=torch.from_numpy(arrays.likelihoods),
        layout=Layout(
            n,
            head=torch.cat([torch.arange(n).expand(samples, n), _long(arrays.word_heads)], 1),
            kind=torch.nn.functional.pad(_long(arrays.word_reaches), (n, 0)),
            reaches=_long(arrays.reaches),
            mask=torch.from_numpy(np.hstack([at_chars, at_words])),
        ),
        input_ids=_long(arrays.input_ids),
        states=None if padded_states is None else torch.from_numpy(padded_states),
        tags=None if arrays.tags is None else _long(arrays.tags),
    )


def _long(values: Ints) -> Tensor:
    return torch.from_numpy(values.astype(np.int64))


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):  # a copy from pinned memory does not hold up the host
        pinned = value.pin_memory() if device.type == "cuda" else value
        return pinned.to(device, non_blocking=True)
    if isinstance(value, Batch | Tokens | Layout):
        return replace(value, **{name: _moved(part, device) for name, part in vars(value).items()})
    return value
