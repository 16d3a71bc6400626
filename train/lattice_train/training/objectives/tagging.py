"""The objective of `lattice train`: a dataset's gold tags, scored by entity F1 on dev."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import islice
from operator import add

from torch import Tensor, nn

from lattice.dataset.lattices import Lattices
from lattice.tagging.evaluation import tagged
from lattice.tagging.scoring import Scorer
from lattice.tagging.tagger import Tagger
from lattice_train.backend import network_of
from lattice_train.batches import Batcher, Packed
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec
from lattice_train.training.data.loader import Samples, Step, TrainLoader
from lattice_train.training.data.states import FrozenStates
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.graphs import common_shape
from lattice_train.training.objectives.base import Objective
from lattice_train.training.signals import Stop


class Tagging(Objective):
    model: Model

    def __init__(
        self, spec: ModelSpec, model: Model, loader: TrainLoader, context: DistributedContext
    ) -> None:
        self.model, self.samples = model, loader.samples
        self.spec, self._loader, self._context = spec, loader, context
        self._batcher = Batcher(spec.inputs, self._resident(), context.device)
        self._states: FrozenStates | None = None

    def _resident(self) -> Iterable[Lattices] | None:
        """The samples whose pretrained vectors are kept on the device."""
        return self._loader.shards()

    def keep_frozen_states(self, fingerprint: str, stop: Stop) -> None:
        """Let the backbone with this fingerprint read each text once, while it is frozen."""

        def read(input_ids: Tensor, lengths: Tensor) -> Tensor:
            stop.check()
            assert self.model.backbone
            self.model.backbone.eval()
            return self.model.read(input_ids, lengths)

        device, first = self._context.device, self._context.rank / self._context.count
        self._states = FrozenStates(self.spec, read, fingerprint, device, first)

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return self.model.backbone_parameters()

    def steps(self, epoch: int) -> Iterator[Step]:
        states, context = self._frozen_states(epoch), self._context
        return self._loader.steps(
            epoch, context.rank, context.count, states.for_training if states else None
        )

    def collate(self, samples: Samples) -> Packed:
        lattices, on_gpu = samples.lattices, self._context.device.type == "cuda"
        shape = (
            common_shape(lattices, self.spec.inputs)
            if on_gpu and self.spec.settings.cuda_graphs
            else None
        )
        return self._batcher.pack(
            lattices, samples.states, self.model.decoder, shape, samples.hidden
        )

    def loss(self, batch: Packed) -> Tensor:
        loss: Tensor = self.model(self._batcher.unpack(batch))
        return loss

    def score(self, epoch: int) -> dict[str, float]:
        states, context, scorer = self._frozen_states(epoch), self._context, Scorer()
        for_scoring = states.for_scoring if states else None
        tagger = Tagger(network_of(self.spec, self.model, context.device, for_scoring))
        documents = islice(self._loader.dev_documents(), context.rank, None, context.count)
        labels = islice(self._loader.dev_labels(), context.rank, None, context.count)
        for (document, prediction), known in zip(tagged(tagger, documents), labels, strict=False):
            found = [each for each in prediction.entities if known is None or each.label in known]
            scorer.add(document.entities or (), found)
        scorer = reduce(add, context.gather(scorer))
        scores = scorer.scores()
        return {
            f"dev_{name}": scores[name] for name in ("precision", "recall", "f1") if scorer.gold
        }

    def merit(self, metrics: Mapping[str, float]) -> float:
        return metrics["dev_f1"]

    def summary(self, metrics: Mapping[str, float]) -> str:
        return f"dev F1 {100 * metrics['dev_f1']:.2f}"

    def _frozen_states(self, epoch: int) -> FrozenStates | None:
        return self._states if epoch < self.spec.settings.freeze else None
