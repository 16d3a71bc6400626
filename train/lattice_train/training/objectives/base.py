"""What the loop learns: an epoch's batches, their loss, and how an epoch is scored."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from lattice_train.batches import Packed
from lattice_train.training.data.loader import Step, TrainLoader
from lattice_train.training.distributed import Process


class Objective(ABC):
    """Epochs are counted from 0. Under torchrun, every rank has an objective of its own."""

    def __init__(self, model: nn.Module, loader: TrainLoader, process: Process) -> None:
        self.model, self.loader, self.process = model, loader, process
        self.settings = loader.settings
        self.samples = loader.samples  # in one epoch, over all ranks

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """Those that learn at `backbone_rate`, and that `freeze` holds still."""
        return []

    def begin_epoch(self, epoch: int, best: Mapping[str, Tensor]) -> None:  # noqa: B027
        """Also called when an epoch is resumed. `best` are the best epoch's weights so far."""

    @abstractmethod
    def steps(self, epoch: int) -> Iterator[Step]:
        """This rank's steps. They must be the same on every call, for a resume to be exact."""

    @abstractmethod
    def collate(self, samples: Any) -> Packed:
        """The `data` of a step's batch as arrays on the host."""

    @abstractmethod
    def loss(self, batch: Packed) -> Tensor:
        """Summed over a collated batch. A CUDA graph may replay it, so it reads nothing back."""

    @abstractmethod
    def score(self) -> dict[str, float]:
        """The model's metrics on held-out data, the same on every rank; empty if there is none."""

    @abstractmethod
    def merit(self, metrics: Mapping[str, float]) -> float:
        """What the best epoch is chosen by. Higher is better."""

    @abstractmethod
    def summary(self, metrics: Mapping[str, float]) -> str:
        """The metrics in a few words, for an epoch's line of the log."""
