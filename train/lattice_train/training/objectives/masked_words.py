"""The objective of `lattice pretrain`: masked words, scored by their loss on held-out text."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lattice.dataset.lattices import Lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.features.batches import Shape, cut_batches, input_ids
from lattice.texts import Ints, ranges
from lattice_train.backbones.config import MARKERS
from lattice_train.backbones.encoder import MaskedLM
from lattice_train.batches import Packed
from lattice_train.devices import autocast
from lattice_train.training.data.loader import Step, TrainLoader
from lattice_train.training.data.masking import CHOSEN, WordMasking
from lattice_train.training.distributed import Process
from lattice_train.training.objectives.base import Objective

_SKIPPED = -100  # the target that cross_entropy ignores
# Held-out batches, and so their masks, are the same in every epoch and every run.
_SCORED_SIZE, _SCORED_COST = 32, 500_000
_PADDED_TO = 16  # so that batches share the few shapes that CUDA graphs need


class TextLoader(TrainLoader):
    """Train's text, less any document whose text is scored. Labels play no part."""

    term_dropout = None

    def _is_usable(self, split: str) -> bool:
        return split in self.dataset.splits

    @cached_property
    def left_out(self) -> Ints:
        """The train documents that are held out, or that repeat one of those, of dev or of test."""
        texts, documents = set(self.scored_texts()), self.dataset.documents("train")
        return np.flatnonzero([document.text in texts for document in documents])

    def counts(self, vocabulary: Vocabulary, size: int) -> Ints:
        """How often each of the first `size` ids occurs in an epoch."""
        ids = (vocabulary.ids(shard.texts.codes) for shard in self.shards())
        return sum((np.bincount(each, minlength=size) for each in ids), np.zeros(size, np.int64))

    def dev_batches(self) -> Iterator[Lattices]:
        for lattices in self._dev_lattices():
            lengths = lattices.texts.lengths
            yield from map(lattices.take, cut_batches(lengths, lengths, _SCORED_SIZE, _SCORED_COST))


class MaskedWords(Objective):
    model: MaskedLM
    loader: TextLoader

    def __init__(
        self,
        model: MaskedLM,
        vocabulary: Vocabulary,
        loader: TextLoader,
        characters: int,  # in one epoch
        process: Process,
    ) -> None:
        super().__init__(model, loader, process)
        self.vocabulary = vocabulary
        lexicon = loader.dataset.lexicon if self.settings.lexicon else None
        self._masking = WordMasking(vocabulary, lexicon)
        self._chosen_per_sample = CHOSEN * characters / loader.samples

    def steps(self, epoch: int) -> Iterator[Step]:
        for step in self.loader.steps(epoch, self.process.rank, self.process.ranks):
            seeded = [replace(each, data=(each.data.lattices, each.seed)) for each in step.batches]
            yield replace(step, batches=seeded)

    def collate(self, samples: tuple[Lattices, int]) -> Packed:
        """`samples` come with the seed of their masks."""
        texts, masked = samples[0].texts, self._masking(*samples)
        multiple = _PADDED_TO if self.settings.cuda_graphs else 1
        longest = int(texts.lengths.max())
        n = longest + -longest % multiple
        if limit := self.model.backbone.config.max_positions:
            n = max(min(n, limit - MARKERS), longest)
        ids = input_ids(self.vocabulary, texts, Shape(n))
        places = ranges(np.arange(len(ids)) * ids.shape[1] + 1, texts.lengths)  # after [CLS]
        np.put(ids, places, masked.shown)
        padding = (0, -masked.chosen.sum() % multiple)
        targets = masked.ids[masked.chosen].astype(np.int64)
        return Packed.of(
            {
                "input_ids": ids,
                "lengths": texts.lengths + MARKERS,
                "places": np.pad(places[masked.chosen], padding),
                "targets": np.pad(targets, padding, constant_values=_SKIPPED),
            }
        )

    def loss(self, batch: Packed) -> Tensor:
        """The loop takes a mean per sample, which this makes the mean per chosen character."""
        return F.cross_entropy(*self._predict(batch), reduction="sum") / self._chosen_per_sample

    @torch.no_grad()
    def score(self) -> dict[str, float]:
        process, totals = self.process, np.zeros(3)
        for seed, lattices in enumerate(self.loader.dev_batches()):
            if seed % process.ranks == process.rank:
                batch = self.collate((lattices, seed)).to(process.device)
                with autocast(process.device, self.settings.precision):
                    logits, targets = self._predict(batch)
                loss = F.cross_entropy(logits, targets, reduction="sum")
                right, chosen = (logits.argmax(1) == targets).sum(), (targets != _SKIPPED).sum()
                totals += [float(loss), float(right), float(chosen)]
        summed, correct, count = np.sum(process.gather(totals), axis=0).tolist()
        return {"dev_loss": summed / count, "dev_accuracy": correct / count} if count else {}

    def merit(self, metrics: Mapping[str, float]) -> float:
        return -metrics["dev_loss"]

    def summary(self, metrics: Mapping[str, float]) -> str:
        return f"dev loss {metrics['dev_loss']:.3f}  accuracy {metrics['dev_accuracy']:.1%}"

    def _predict(self, batch: Packed) -> tuple[Tensor, Tensor]:
        """The logits [k, V] at the chosen places, and the true ids [k]."""
        sent = batch.tensors()
        ids = sent["input_ids"]
        mask = torch.arange(ids.shape[1], device=ids.device) < sent["lengths"][:, None]
        return self.model(ids, mask, sent["places"]).float(), sent["targets"]
