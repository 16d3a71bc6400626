"""Tag new text with a trained model."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch

from lattice.corpus.documents import Document
from lattice.io.files import StrPath
from lattice.lattices.lattices import Lattices
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.sources import Paths
from lattice.tagging.batching import chunks, cut_batches, sizes
from lattice.tagging.predictions import PredictedEntity, Prediction, Predictions
from lattice_train.data.batches import States, make_batch
from lattice_train.devices import choose_device, explaining_memory, reuse_freed_memory
from lattice_train.models.base import Model
from lattice_train.serialization import load_model
from lattice_train.spec import ModelSpec

CHUNK = 200_000  # characters that are matched, and sorted into batches, together

# Samples and cost: a CPU is quickest on what fits its cache, and a card on all that it can hold.
_CPU_BATCH, _CUDA_BATCH = (64, 200_000), (512, 4_000_000)


class Tagger:
    """A trained model, from `Tagger.load`. Call it on texts of any length."""

    def __init__(
        self,
        spec: ModelSpec,
        model: Model,
        device: torch.device,
        states: Callable[[Lattices], States] | None = None,
    ) -> None:
        self._spec, self._model, self._device, self._states = spec, model, device, states

    @classmethod
    def load(
        cls, path: StrPath, *, device: str = "auto", gaz: Paths = (), **reading: Any
    ) -> "Tagger":
        """Open a model folder. The words of the `gaz` files join its lexicon, for this tagger only.

        `reading` are `Lexicon.open`'s options for reading those files.
        """
        chosen = choose_device(device)
        spec, model = load_model(Path(path))
        spec = replace(spec, lexicon=spec.lexicon.extended(gaz, **reading))
        reuse_freed_memory()
        with explaining_memory("Use --device cpu."):
            return cls(spec, model.to(chosen), chosen)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._spec.types

    @property
    def lexicon(self) -> Lexicon:
        return self._spec.lexicon

    @overload
    def __call__(self, texts: str) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str]) -> list[Prediction]: ...
    def __call__(self, texts: str | Iterable[str]) -> Prediction | list[Prediction]:
        """One prediction for each text, in order; for a lone string, its prediction."""
        if isinstance(texts, str):
            return self._tag([texts])[0]
        predictions = Predictions()
        for chunk in chunks(map(Document, texts), CHUNK):
            predictions += self._tag([document.text for document in chunk])
        return predictions

    @torch.inference_mode()
    def _tag(self, texts: list[str]) -> list[Prediction]:
        lattices = self._spec.lattices(texts)
        states = self._states(lattices) if self._states else None
        limits = _CPU_BATCH if self._device.type == "cpu" else _CUDA_BATCH
        found: list[list[PredictedEntity]] = [[] for _ in texts]
        for chosen in cut_batches(*sizes(lattices), *limits):
            samples = lattices.take(chosen)
            batch = make_batch(self._spec, samples, states and [states[i] for i in chosen])
            with explaining_memory("Use --device cpu, or a machine with more memory."):
                emissions = self._model.emissions(batch.to(self._device))
            sample, start, end, label, score = self._model.decoder.entities(
                emissions, batch.lengths
            )
            offset = samples.offset[sample]
            columns = samples.doc[sample], start + offset, end + offset, label, np.round(score, 4)
            for doc, first, last, kind, p in zip(*(c.tolist() for c in columns), strict=True):
                text = texts[doc][first:last]
                found[doc].append(PredictedEntity(first, last, self.labels[kind], text, p))
        return [
            Prediction(text, tuple(sorted(entities, key=lambda entity: entity.start)))
            for text, entities in zip(texts, found, strict=True)
        ]
