"""The usual baseline: a BiLSTM over the characters, and no words."""

from torch import Tensor

from lattice_train.batches import Batch
from lattice_train.blueprint import Blueprint
from lattice_train.layers.recurrent import BiLSTM
from lattice_train.models.base import Model
from lattice_train.models.inputs import CharacterInput


class BiLSTMModel(Model):
    def assemble(self, blueprint: Blueprint) -> int:
        self.characters = CharacterInput(blueprint)
        self.recurrent = BiLSTM(blueprint.settings.width, blueprint.settings.dropout)
        return blueprint.settings.width

    def encode(self, batch: Batch) -> Tensor:
        characters = self.characters(batch, self.backbone_states(batch))
        states: Tensor = self.recurrent(characters, batch.lengths)
        return states
