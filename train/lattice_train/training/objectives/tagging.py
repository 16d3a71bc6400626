"""The objective of `lattice train`: a dataset's gold tags, scored by entity F1 on dev."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import islice
from operator import add

from torch import Tensor, nn

from lattice.dataset.lattices import Lattices
from lattice.tagging.evaluation import Scorer, tagged
from lattice.tagging.network import Network
from lattice.tagging.tagger import Tagger
from lattice_train.backend import network_of
from lattice_train.batches import Batcher, Packed
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec
from lattice_train.training.data.loader import Samples, Step, TrainLoader
from lattice_train.training.data.states import FrozenStates
from lattice_train.training.distributed import Process
from lattice_train.training.graphs import common_shape
from lattice_train.training.objectives.base import Objective


class Tagging(Objective):
    model: Model

    def __init__(
        self, spec: ModelSpec, model: Model, loader: TrainLoader, process: Process
    ) -> None:
        super().__init__(model, loader, process)
        self.spec, self._batcher = spec, Batcher(spec.inputs, self._resident(), process.device)
        self._states: FrozenStates | None = None

    def _resident(self) -> Iterable[Lattices] | None:
        """The samples whose pretrained vectors are kept on the device."""
        return self.loader.shards()

    def keep_frozen_states(self, fingerprint: str) -> None:
        """Let the backbone with this fingerprint read each text once, while it is frozen."""
        if self.settings.freeze and self.model.states_keep:
            self._states = FrozenStates(self.spec, self.model, fingerprint, self.process)

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return self.model.backbone_parameters()

    def begin_epoch(self, epoch: int, best: Mapping[str, Tensor]) -> None:
        if epoch >= self.settings.freeze:
            self._states = None

    def steps(self, epoch: int) -> Iterator[Step]:
        return self.loader.steps(epoch, self.process.rank, self.process.ranks, self._states)

    def collate(self, samples: Samples) -> Packed:
        lattices, states, hidden = samples
        graphed = self.settings.cuda_graphs and self.process.device.type == "cuda"
        shape = common_shape(lattices, self.spec.inputs) if graphed else None
        return self._batcher.pack(lattices, states, self.model.decoder, shape, hidden)

    def loss(self, batch: Packed) -> Tensor:
        loss: Tensor = self.model(self._batcher.unpack(batch))
        return loss

    def network(self, model: Model) -> Network:
        """This objective's model, or a copy of it, ready to tag."""
        states = self._states.for_scoring if self._states else None
        return network_of(self.spec, model, self.process.device, states)

    def score(self) -> dict[str, float]:
        process, scorer = self.process, Scorer()
        documents = islice(self.loader.dev_documents(), process.rank, None, process.ranks)
        labels = islice(self.loader.dev_labels(), process.rank, None, process.ranks)
        predictions = tagged(Tagger(self.network(self.model)), documents)
        for (document, prediction), known in zip(predictions, labels, strict=False):
            scorer.add(
                document.entities or (), [e for e in prediction.entities if e.label in known]
            )
        scorer = reduce(add, process.gather(scorer))
        scores = scorer.scores()
        return {
            f"dev_{name}": scores[name] for name in ("precision", "recall", "f1") if scorer.gold
        }

    def merit(self, metrics: Mapping[str, float]) -> float:
        return metrics["dev_f1"]

    def summary(self, metrics: Mapping[str, float]) -> str:
        return f"dev F1 {100 * metrics['dev_f1']:.2f}"
