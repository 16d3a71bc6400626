"""An objective's model with what learning adds to it: the passes, the optimiser and the EMA."""

from torch import Tensor

from lattice_train.settings import Settings
from lattice_train.training.data.loader import Step
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.objectives.base import Objective
from lattice_train.training.optimizers import ScheduledOptimizer
from lattice_train.training.step import ForwardBackward
from lattice_train.training.weights import Weights


class Learner:
    def __init__(
        self, objective: Objective, settings: Settings, context: DistributedContext
    ) -> None:
        self.objective, self.settings, self.context = objective, settings, context
        self.model = objective.model.to(context.device).train()
        parameters, old = dict(self.model.named_parameters()), {*objective.pretrained_parameters()}
        self.pretrained = {name: p for name, p in parameters.items() if p in old}
        never = self.pretrained if settings.freeze >= settings.epochs else {}
        learned = {name: p for name, p in parameters.items() if name not in never}
        self.weights = Weights(learned, settings.average)
        self.optimizer = ScheduledOptimizer(learned, self.pretrained, settings, context.device)
        self._frozen: bool | None = None

    def begin_epoch(self, epoch: int) -> None:
        """Call it before an epoch's first step."""
        self.model.train()
        if (frozen := epoch < self.settings.freeze) != self._frozen:
            self._frozen = frozen
            for parameter in self.pretrained.values():
                parameter.requires_grad_(not frozen)
            self.passes = ForwardBackward(
                self.objective, self.context, self.settings, self.optimizer.scaler.scale
            )

    def step(self, step: Step, position: int = 0, total: int = 1) -> Tensor:
        """Learn from one of `passes.collated`, at `position` of the schedule's `total` samples."""
        loss = self.passes(step)
        self.optimizer.step(position, total)
        self.weights.update_ema(self.optimizer.steps)
        return loss
