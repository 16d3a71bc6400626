"""What a model asks of its decoder."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from lattice.dataset.lattices import Lattices
from lattice.decoding.decoders import Decoding
from lattice.decoding.scores import Scores
from lattice_train.nn.positions import Layout

Targets = dict[str, NDArray[Any]]


class Encoded(NamedTuple):
    characters: Tensor  # [B, n, d]
    words: Tensor | None  # [B, m, d], if the encoder has a state for each
    layout: Layout


class Decoder(nn.Module, ABC):
    @abstractmethod
    def forward(self, encoded: Encoded) -> Tensor:
        """The logits, in float32: the last that a network computes."""

    @abstractmethod
    def targets(self, lattices: Lattices, n: int) -> Targets:
        """The entities of samples that are padded to n characters, as `loss` takes them."""

    @abstractmethod
    def loss(self, logits: Tensor, lengths: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """Summed over the batch."""

    @abstractmethod
    def decoding(self) -> Decoding: ...

    def scores(self, logits: Tensor, lengths: Tensor) -> Scores:
        on_host = np.ascontiguousarray(logits.numpy(force=True))
        return self.decoding().scores(on_host, lengths.numpy(force=True))
