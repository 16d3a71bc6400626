"""What a run reads: its dataset, and what its settings name. Each is opened and hashed once."""

from functools import cache, partial
from pathlib import Path

from lattice.corpus.options import ReadOptions
from lattice.dataset.dataset import Dataset
from lattice.errors import Hint, LatticeError
from lattice_train.backbones.pretrained import Pretrained, find_pretrained
from lattice_train.settings import Settings
from lattice_train.training.data.raw_text import RawText
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.objectives.teachers import Teacher


class Sources:
    def __init__(
        self, dataset: Dataset, output: Path, reading: ReadOptions, context: DistributedContext
    ) -> None:
        self.dataset, self._output = dataset, output
        self._pretrained, self._raw = (
            cache(find_pretrained),
            cache(partial(RawText, options=reading)),
        )
        self._teacher = cache(
            partial(Teacher, labels=dataset.entity_types("train"), context=context)
        )

    def pretrained(self, settings: Settings) -> Pretrained | None:
        return (
            self._pretrained(settings.backbone) if settings.backbone and not settings.init else None
        )

    def teachers(self, settings: Settings) -> list[Teacher]:
        folders = list(map(Path, settings.teacher))
        if self._output.resolve() in map(Path.resolve, folders):
            hint = Hint("Name another folder with {output}.", output=...)
            raise LatticeError("the student would replace its teacher", hint, self._output)
        return list(map(self._teacher, folders))

    def raw(self, settings: Settings) -> RawText:
        self.teachers(settings)  # a wrong one is refused before a long file is read
        return self._raw(settings.unlabelled)

    def samples(self, settings: Settings) -> int:
        """Train's samples, and the raw texts."""
        gold = sum(shard.samples for shard in self.dataset.shards("train"))
        return gold + (self.raw(settings).count if settings.teacher else 0)

    def fingerprints(self, settings: Settings) -> dict[str, str | None]:
        pretrained = self.pretrained(settings)
        return {
            "dataset": self.dataset.fingerprint,
            "checkpoint": pretrained.fingerprint if pretrained else None,
            "teacher": " ".join(each.fingerprint for each in self.teachers(settings)) or None,
            "unlabelled": self.raw(settings).fingerprint if settings.teacher else None,
        }
