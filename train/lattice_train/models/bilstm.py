"""The usual baseline: a BiLSTM over the characters, and no words."""

from lattice_train.batches import Batch
from lattice_train.models.base import Model
from lattice_train.models.inputs import CharacterInput
from lattice_train.nn.decoders.base import Encoded
from lattice_train.nn.recurrent import BiLSTM
from lattice_train.spec import ModelSpec


class BiLSTMModel(Model):
    def assemble(self, spec: ModelSpec) -> int:
        self.characters = CharacterInput(spec)
        self.recurrent = BiLSTM(spec.settings.width, spec.settings.dropout)
        return spec.settings.width

    def encode(self, batch: Batch) -> Encoded:
        characters = self.characters(batch, self.backbone_states(batch))
        return Encoded(self.recurrent(characters, batch.lengths), None, batch.layout)
