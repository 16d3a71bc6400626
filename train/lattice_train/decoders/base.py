"""What a model asks of its decoder."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from lattice.lattices.lattices import Lattices
from lattice.tagging.decoding import Scores
from lattice.texts import Ints


class Decoder(nn.Module, ABC):
    """States are the characters', [B, n, d], and lengths are [B]."""

    @abstractmethod
    def targets(self, lattices: Lattices, n: int) -> Ints:
        """The gold entities of samples that are padded to n characters, as `loss` takes them."""

    @abstractmethod
    def loss(self, states: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
        """Summed over the batch."""

    @abstractmethod
    def scores(self, states: Tensor, lengths: Tensor) -> Scores:
        """All that decoding needs, on the host."""
