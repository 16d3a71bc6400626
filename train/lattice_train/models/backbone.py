"""A Transformer, BERT or NEZHA straight into the decoder, and NEZHA with the words inside it."""

from lattice.errors import LatticeError
from lattice_train.backbones.nezha import InlineWords
from lattice_train.batches import Batch
from lattice_train.models.base import Model
from lattice_train.models.inputs import standardize_words
from lattice_train.nn.decoders.base import Encoded
from lattice_train.nn.inputs import TokenVectors, token_dropout
from lattice_train.spec import ModelSpec


class BackboneAlone(Model):
    def assemble(self, spec: ModelSpec) -> int:
        if not self.backbone:
            hint = "Set architecture to transformer, bert or nezha."
            raise LatticeError(f"the model {self.settings.model!r} needs a backbone", hint)
        return self.backbone.config.width

    def encode(self, batch: Batch) -> Encoded:
        states = self.backbone_states(batch)
        assert states is not None
        return Encoded(states, None, batch.layout)


class InlineWordsModel(BackboneAlone):
    states_keep = False

    def assemble(self, spec: ModelSpec) -> int:
        width = super().assemble(spec)
        assert self.backbone
        self.words = TokenVectors(0, 0, spec.inputs.lexicon.dim, std=0, tuned=False)
        standardize_words(self.words, spec)
        self.backbone.admit_words(spec.inputs.lexicon.dim)
        return width

    def encode(self, batch: Batch) -> Encoded:
        head, tail, mask = batch.layout.words()
        [vectors] = self.words(batch.words.ids, batch.words.vectors, batch.words.has_vector)
        mask = token_dropout(mask, self.settings.word_dropout, self.training)
        words = InlineWords(vectors, head + 1, tail + 1, mask)  # [CLS] is at 0
        return Encoded(self.read(batch.input_ids, batch.lengths, words), None, batch.layout)
