"""torch as the back end of `lattice.tagging`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from lattice.dataset.lattices import Lattices
from lattice.decoding.scores import Scores
from lattice.errors import Hint
from lattice.lexicon.sources import Paths
from lattice.tagging.network import Network
from lattice.texts import Ints
from lattice_train.batches import Batcher, States
from lattice_train.devices import choose_device, explaining_memory
from lattice_train.models.base import Model
from lattice_train.serialization import load_model
from lattice_train.spec import ModelSpec

# Samples and cost: a CPU is quickest on what fits its cache, and a GPU on all that it can hold.
_CPU_BATCH, _CUDA_BATCH = (64, 200_000), (512, 4_000_000)
_MORE_MEMORY = Hint("Use {device}, or a machine with more memory.", device="cpu")


class TorchBackend:
    def __init__(
        self,
        spec: ModelSpec,
        model: Model,
        device: torch.device,
        states: Callable[[Lattices], States] | None,
    ) -> None:
        self._spec, self._model, self._device, self._states = spec, model, device, states
        self.batch_limits = _CPU_BATCH if device.type == "cpu" else _CUDA_BATCH

    @torch.inference_mode()
    def scores(self, lattices: Lattices, batches: Sequence[Ints]) -> Iterator[Scores]:
        states = self._states(lattices) if self._states else None
        with explaining_memory(_MORE_MEMORY):
            on_cpu = self._device.type == "cpu"
            batcher = Batcher(self._spec.inputs, None if on_cpu else [lattices], self._device)
            for chosen in batches:
                packed = batcher.pack(lattices.take(chosen), states and [states[i] for i in chosen])
                batch = batcher.unpack(packed.to(self._device))
                yield self._model.decoder.scores(self._model.logits(batch), batch.lengths)


def network_of(
    spec: ModelSpec,
    model: Model,
    device: torch.device,
    states: Callable[[Lattices], States] | None = None,
) -> Network:
    return Network(tuple(spec.labels), spec.inputs, TorchBackend(spec, model, device, states))


def load_network(folder: Path, device: str, gaz: Paths, reading: dict[str, Any]) -> Network:
    chosen = choose_device(device)
    spec, model = load_model(folder)
    spec = replace(spec, inputs=spec.inputs.with_words(gaz, **reading))
    with explaining_memory(_MORE_MEMORY):
        return network_of(spec, model.to(chosen), chosen)
