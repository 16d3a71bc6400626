"""A batch as a model reads it. The host sends ids, and the device looks up their vectors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lattice.dataset.lattices import Lattices
from lattice.features.batches import Shape, make_arrays
from lattice.features.inputs import InputSpec
from lattice.features.tokens import LENGTH_BUCKETS, RANK_BUCKETS, SourceBits
from lattice.features.vocabulary import bigrams
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.vectors.tables import VectorTable
from lattice.texts import Ints
from lattice_train.nn.decoders.base import Decoder
from lattice_train.nn.positions import Layout

States = Sequence[NDArray[np.float16]]  # for each sample, a frozen backbone's output [n, D]

_ROWS_AT_ONCE = 16_384
_TARGET = "target."  # before the names of the decoder's arrays


@dataclass(frozen=True)
class Packed:
    """Named arrays in one buffer, so that a whole batch reaches a GPU in one copy."""

    buffer: Tensor  # bytes
    fields: tuple[tuple[str, str, tuple[int, ...]], ...]  # each array's name, type and shape

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]]) -> "Packed":
        ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)  # keeps each aligned
        buffer = np.concatenate([array.reshape(-1).view(np.uint8) for _, array in ordered])
        fields = tuple((name, array.dtype.name, array.shape) for name, array in ordered)
        return cls(torch.from_numpy(buffer), fields)

    def to(self, device: torch.device) -> "Packed":
        # A copy from pinned memory does not hold up the host.
        buffer = self.buffer.pin_memory() if device.type == "cuda" else self.buffer
        return Packed(buffer.to(device, non_blocking=True), self.fields)

    def tensors(self) -> dict[str, Tensor]:
        """Views of the buffer."""
        types = [getattr(torch, dtype) for _, dtype, _ in self.fields]
        sizes = [math.prod(f[2]) * t.itemsize for f, t in zip(self.fields, types, strict=True)]
        parts = zip(self.fields, types, self.buffer.split_with_sizes(sizes), strict=True)
        return {name: part.view(dtype).view(shape) for (name, _, shape), dtype, part in parts}


@dataclass(frozen=True)
class Tokens:
    ids: Tensor  # [B, count], in the model's own table
    vectors: Tensor  # [B, count, dim], pretrained; dim is 0 if there are none
    has_vector: Tensor  # [B, count], true where there is a pretrained vector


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
    labels: Tensor  # [B, m, 2D]: a word's D dictionary labels; and again if it is outermost
    layout: Layout
    input_ids: Tensor  # [B, n + 2]: [CLS] characters [SEP], for a backbone
    states: Tensor | None  # [B, n, D], in place of running a frozen backbone
    targets: dict[str, Tensor]  # the decoder's own; empty in tagging


class Batcher:
    """Makes batches of the samples in `parts`, and keeps the vectors of those on the device.

    With no `parts`, the device is the CPU, and each batch reads its vectors from the lexicon. That
    is quicker where a sample is met only once.
    """

    def __init__(
        self, inputs: InputSpec, parts: Iterable[Lattices] | None, device: torch.device
    ) -> None:
        self._inputs = inputs
        tables = inputs.char_vectors, inputs.bigram_vectors, inputs.lexicon
        lookups: Iterable[_Lookup] = map(_Lookup, tables)
        if parts is not None:
            used = [np.array([-1])] * 3
            for part in parts:
                used = list(map(np.union1d, used, _rows(inputs, part)))
            lookups = (_Resident(*each, device) for each in zip(tables, used, strict=True))
        self._characters, self._bigrams, self._words = lookups

    def pack(
        self,
        lattices: Lattices,
        states: States | None = None,
        decoder: Decoder | None = None,
        shape: Shape | None = None,
        hidden: SourceBits | None = None,
    ) -> Packed:
        """The host's part. With a `decoder`, the batch holds its targets."""
        arrays = dict(vars(make_arrays(self._inputs, lattices, shape, hidden)))
        samples, n = arrays["char_ids"].shape
        if decoder:
            arrays |= {_TARGET + k: v for k, v in decoder.targets(lattices, n).items()}
        if states is not None:
            arrays["states"] = np.zeros((samples, n, states[0].shape[1]), np.float16)
            arrays["states"][np.arange(n) < arrays["lengths"][:, None]] = np.concatenate(states)
        return Packed.of(arrays)

    def unpack(self, packed: Packed) -> Batch:
        """The device's part."""
        sent = packed.tensors()
        samples, n = sent["char_ids"].shape
        lengths, likelihood = sent["lengths"].long(), sent["likelihoods"]
        words = self._words.tokens(sent["word_ids"], sent["word_rows"])

        def up_to(count: int) -> Tensor:
            return torch.arange(count, device=lengths.device)

        features = [
            sent["length_buckets"][..., None] == up_to(LENGTH_BUCKETS),
            sent["rank_buckets"][..., None] == up_to(RANK_BUCKETS),
            sent["source_bits"][..., None] >> up_to(self._inputs.word_features.sources) & 1,
            likelihood[..., None],
        ]
        labels = sent["label_bits"][..., None] >> up_to(len(self._inputs.word_labels)) & 1
        places = up_to(n).expand(samples, n)
        return Batch(
            lengths=lengths,
            characters=self._characters.tokens(sent["char_ids"], sent["char_rows"]),
            bigrams=self._bigrams.tokens(sent["bigram_ids"], sent["bigram_rows"]),
            kinds=sent["char_kinds"].int(),
            words=words,
            features=torch.cat([part.float() for part in features], -1)
            * words.has_vector[..., None],
            likelihood=likelihood,
            labels=torch.cat([labels, labels * sent["outermost"][..., None]], -1).float(),
            layout=Layout(
                n,
                head=torch.cat([places, sent["word_heads"].long()], 1),
                reach_index=torch.nn.functional.pad(sent["word_reaches"].long(), (n, 0)),
                reaches=sent["reaches"].long(),
                mask=torch.cat([places < lengths[:, None], words.has_vector], 1),
            ),
            input_ids=sent["input_ids"],
            states=sent.get("states"),
            targets={k.removeprefix(_TARGET): v for k, v in sent.items() if k.startswith(_TARGET)},
        )


def _rows(inputs: InputSpec, lattices: Lattices) -> tuple[Ints, Ints, Ints]:
    """The pretrained vectors that these samples use: of characters, of bigrams and of words."""
    texts, none = lattices.texts, lattices.row[:0]
    return (
        inputs.char_vectors.rows(np.unique(texts.codes)) if inputs.char_vectors else none,
        inputs.bigram_vectors.rows(bigrams(texts)) if inputs.bigram_vectors else none,
        lattices.row if inputs.uses_words else none,
    )


class _Lookup:
    """Reads a table on the host. Row -1 has the vector 0."""

    def __init__(self, table: VectorTable | Lexicon | None) -> None:
        self._table, self._dim = table, 0 if table is None else table.dim

    def tokens(self, ids: Tensor, rows: Tensor) -> Tokens:
        return Tokens(ids, self._vectors(rows.flatten()).view(*rows.shape, self._dim), rows >= 0)

    def _vectors(self, rows: Tensor) -> Tensor:
        wanted, vectors = rows.numpy(), np.zeros((len(rows), self._dim), np.float32)
        if self._table is not None:
            vectors[wanted >= 0] = self._table.vectors(wanted[wanted >= 0])
        return torch.from_numpy(vectors)


class _Resident(_Lookup):
    """Keeps some rows of a table on a device. `rows` ascend from -1."""

    def __init__(
        self, table: VectorTable | Lexicon | None, rows: Ints, device: torch.device
    ) -> None:
        super().__init__(table)
        kept = torch.from_numpy(rows.astype(np.int32))
        self._rows, self._matrix = kept.to(device), torch.empty(len(kept), self._dim, device=device)
        for first in range(0, len(kept), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            self._matrix[part] = super()._vectors(kept[part]).to(device)

    def _vectors(self, rows: Tensor) -> Tensor:
        return self._matrix.index_select(0, torch.searchsorted(self._rows, rows))
