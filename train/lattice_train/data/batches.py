"""Lattices as padded tensors. All lookups happen here, on the host, so the lexicon stays there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lattice.lattices.lattices import Lattices
from lattice.lexicon.matching.folding import Codes
from lattice.lexicon.vectors.tables import VectorTable
from lattice.tagging.feature_vocab import Keys, bigram_keys, bigrams, ids_of
from lattice.tagging.features import character_kinds
from lattice.texts import Ints
from lattice_train.layers.positions import Layout
from lattice_train.spec import ModelSpec

Mask = NDArray[np.bool_]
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
    settings, seen, texts = spec.settings, spec.seen, lattices.texts
    if not settings.lexicon:
        lattices = _without_words(lattices)
    at_characters, at_words = _mask(texts.lengths), _mask(np.diff(lattices.word_bounds))

    def tokens(keys: Ints, known: Keys, table: VectorTable | None, codes: Codes) -> Tokens:
        ids = _padded(ids_of(keys, known), at_characters)
        if table is None:
            return Tokens(ids, torch.zeros(*ids.shape, 0), torch.zeros_like(ids, dtype=torch.bool))
        rows = _padded(table.rows(codes), at_characters, -1)
        vectors = torch.from_numpy(table.vectors(rows.numpy().ravel()))
        return Tokens(ids, vectors.view(*ids.shape, -1), rows >= 0)

    features, likelihood = spec.word_features(lattices)
    return Batch(
        lengths=torch.from_numpy(texts.lengths),
        characters=tokens(texts.codes, seen.characters, spec.char_vectors, texts.codes),
        bigrams=tokens(bigram_keys(texts), seen.bigrams, spec.bigram_vectors, bigrams(texts)),
        kinds=_padded(character_kinds(texts.codes), at_characters),
        words=Tokens(
            _padded(ids_of(lattices.row, seen.words), at_words),
            _padded(spec.lexicon.vectors(lattices.row), at_words),
            torch.from_numpy(at_words),
        ),
        features=_padded(features, at_words),
        likelihood=_padded(likelihood, at_words),
        layout=_layout(lattices, at_characters, at_words),
        input_ids=input_ids(spec, lattices),
        states=None if states is None else _padded(np.concatenate(states), at_characters),
        tags=None if lattices.label_ids is None else _padded(lattices.label_ids, at_characters),
    )


def input_ids(spec: ModelSpec, lattices: Lattices) -> Tensor:
    if (vocabulary := spec.vocabulary) is None:
        return torch.zeros(len(lattices), 0, dtype=torch.int64)
    lengths = lattices.texts.lengths
    ids = np.zeros((len(lattices), lengths.max() + 2), np.int64)
    ids[:, 1:-1][_mask(lengths)] = vocabulary.ids(lattices.texts.codes)
    ids[:, 0] = vocabulary.id("[CLS]")
    ids[np.arange(len(ids)), lengths + 1] = vocabulary.id("[SEP]")
    return torch.from_numpy(ids)


def _layout(lattices: Lattices, at_characters: Mask, at_words: Mask) -> Layout:
    batch, n = at_characters.shape
    reach = lattices.tail - lattices.head
    reaches = np.union1d([0], reach).astype(np.int64)
    word_kinds = _padded(np.searchsorted(reaches, reach), at_words)
    return Layout(
        n,
        head=torch.cat([torch.arange(n).expand(batch, n), _padded(lattices.head, at_words)], 1),
        kind=torch.nn.functional.pad(word_kinds, (n, 0)),
        reaches=torch.from_numpy(reaches),
        mask=torch.from_numpy(np.hstack([at_characters, at_words])),
    )


def _without_words(lattices: Lattices) -> Lattices:
    none = lattices.row[:0]
    return replace(lattices, word_bounds=lattices.word_bounds * 0, head=none, tail=none, row=none)


def _mask(counts: Ints) -> Mask:
    return np.arange(counts.max()) < counts[:, None]


def _padded(values: NDArray[Any], mask: Mask, padding: int = 0) -> Tensor:
    """Values laid end to end, spread over the true places of `mask`."""
    dtype = np.int64 if values.dtype.kind in "iu" else values.dtype
    padded = np.full(mask.shape + values.shape[1:], padding, dtype)
    padded[mask] = values
    return torch.from_numpy(padded)


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):  # a copy from pinned memory does not hold up the host
        pinned = value.pin_memory() if device.type == "cuda" else value
        return pinned.to(device, non_blocking=True)
    if isinstance(value, Batch | Tokens | Layout):
        return replace(value, **{name: _moved(part, device) for name, part in vars(value).items()})
    return value
