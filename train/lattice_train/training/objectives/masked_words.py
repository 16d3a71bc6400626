"""The objective of `lattice pretrain`: masked words, scored by their loss on held-out text."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lattice.dataset.dataset import Dataset
from lattice.dataset.lattices import Lattices
from lattice.dataset.shards import Shard
from lattice.dataset.vocabulary import Vocabulary
from lattice.features.batches import Shape, cut_batches, input_ids
from lattice.texts import Ints, ranges
from lattice_train.backbones.fit import MARKERS
from lattice_train.backbones.masked_lm import MaskedLM
from lattice_train.batches import Packed
from lattice_train.devices import autocast
from lattice_train.settings import Settings
from lattice_train.training.data.loader import Step, TrainLoader
from lattice_train.training.data.masking import CHOSEN, WordMasking
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.objectives.base import Objective

_SKIPPED = -100  # the target that cross_entropy ignores
# Held-out batches, and so their masks, are the same in every epoch and every run.
_SCORED_SIZE, _SCORED_COST = 32, 500_000
_PADDED_TO = 16  # so that batches share the few shapes that CUDA graphs need


class TextLoader(TrainLoader):
    """Train's text, less any document whose text is scored. Labels play no part."""

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        super().__init__(dataset, replace(settings, hide_terms=False))
        self.has_dev, self.settings = "dev" in dataset.splits, settings
        self.lexicon = dataset.lexicon if settings.lexicon else None

    @cached_property
    def scored(self) -> Ints:
        """The train documents that are held out, or that repeat one of those, of dev or of test."""
        texts, documents = set(self.scored_texts()), self._dataset.documents("train")
        return np.flatnonzero([document.text in texts for document in documents])

    @cached_property
    def samples(self) -> int:
        return sum(map(len, self.shards()))

    def counts(self, vocabulary: Vocabulary, size: int) -> Ints:
        """How often each of the first `size` ids occurs in an epoch."""
        ids = (vocabulary.ids(shard.texts.codes) for shard in self.shards())
        return sum((np.bincount(each, minlength=size) for each in ids), np.zeros(size, np.int64))

    def dev_batches(self) -> Iterator[Lattices]:
        for lattices in self._dev_lattices():
            lengths = lattices.texts.lengths
            yield from map(lattices.take, cut_batches(lengths, lengths, _SCORED_SIZE, _SCORED_COST))

    def _lattices(self, shard: Shard) -> Lattices:
        lattices = self._dataset.lattices(shard)
        return lattices.take(np.flatnonzero(~np.isin(lattices.doc, self.scored)))


class MaskedWords(Objective):
    model: MaskedLM

    def __init__(
        self,
        model: MaskedLM,
        vocabulary: Vocabulary,
        loader: TextLoader,
        characters: int,  # in one epoch
        context: DistributedContext,
    ) -> None:
        self.model, self.samples = model, loader.samples
        self._loader, self._settings, self._context = loader, loader.settings, context
        self._masking = WordMasking(vocabulary, loader.lexicon)
        self._chosen_per_sample = CHOSEN * characters / loader.samples

    def steps(self, epoch: int) -> Iterator[Step]:
        for step in self._loader.steps(epoch, self._context.rank, self._context.count):
            seeded = [replace(each, data=(each.data.lattices, each.seed)) for each in step.batches]
            yield replace(step, batches=seeded)

    def collate(self, samples: tuple[Lattices, int]) -> Packed:
        """`samples` come with the seed of their masks."""
        texts, masked = samples[0].texts, self._masking(*samples)
        multiple = _PADDED_TO if self._settings.cuda_graphs else 1
        longest = int(texts.lengths.max())
        n = longest + -longest % multiple
        if limit := self.model.backbone.config.max_positions:
            n = max(min(n, limit - MARKERS), longest)
        ids = input_ids(self._masking.vocabulary, texts, Shape(n))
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
    def score(self, epoch: int) -> dict[str, float]:
        context, totals = self._context, np.zeros(3)
        for seed, lattices in enumerate(self._loader.dev_batches()):
            if seed % context.count == context.rank:
                batch = self.collate((lattices, seed)).to(context.device)
                with autocast(context.device, self._settings.precision):
                    logits, targets = self._predict(batch)
                loss = F.cross_entropy(logits, targets, reduction="sum")
                right, chosen = (logits.argmax(1) == targets).sum(), (targets != _SKIPPED).sum()
                totals += [float(loss), float(right), float(chosen)]
        summed, correct, count = np.sum(context.gather(totals), axis=0).tolist()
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
