"""A batch's characters and words as input vectors, put together as the settings say."""

import numpy as np
import torch
from torch import Tensor, nn

from lattice.features.tokens import CHARACTER_KINDS
from lattice_train.batches import Batch
from lattice_train.nn.inputs import Projection, TokenVectors, token_dropout
from lattice_train.nn.positions import Layout
from lattice_train.spec import ModelSpec

_WORDS_SAMPLED = 20_000  # a lexicon's first, and so commonest, stand for all of it
_LABEL_STD = 0.15  # about as loud as a character's own input


class CharacterInput(nn.Module):
    """A character, the bigram that it begins, its kind, and a backbone's state for it."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.settings = settings = spec.settings

        def vectors(name: str, width: int, std: float) -> TokenVectors:
            count = len(getattr(spec.inputs.feature_vocab, name))
            table = spec.inputs.char_vectors if name == "characters" else spec.inputs.bigram_vectors
            dim = table.dim if table else 0
            part = TokenVectors(count, width, dim, std=std, tuned=settings.tune_vectors)
            if table and settings.vector_length:
                rows = np.arange(0, len(table), 1 + len(table) // _WORDS_SAMPLED)
                part.standardize(table.vectors(rows), settings.vector_length)
            return part

        self.characters = vectors("characters", settings.char_width, 0.3)
        self.bigrams = vectors("bigrams", settings.bigram_width, 0.1)
        self.kinds = None
        if settings.features:
            self.kinds = nn.Embedding(CHARACTER_KINDS, 16)
            nn.init.normal_(self.kinds.weight, std=0.3)
        inputs = self.characters.width + self.bigrams.width
        inputs += self.kinds.embedding_dim if self.kinds else 0
        inputs += spec.backbone.width if spec.backbone else 0
        self.projection = Projection(inputs, settings.width, settings.input_dropout)

    def forward(self, batch: Batch, states: Tensor | None) -> Tensor:
        """[B, n, d], given the backbone's `states` [B, n, D] if there is one."""
        settings = self.settings
        kept = token_dropout(
            batch.layout.mask[:, : batch.layout.n], settings.char_dropout, self.training
        )
        parts = []
        for part, tokens, p in (
            (self.characters, batch.characters, settings.char_dropout),
            (self.bigrams, batch.bigrams, settings.table_dropout),
        ):
            if part.width:
                ids = token_dropout(tokens.ids * kept, p, self.training)
                parts += part(ids, tokens.vectors, kept & tokens.has_vector)
        if self.kinds:
            parts.append(self.kinds(batch.kinds))
        if states is not None:
            normed = nn.functional.layer_norm(states.float(), states.shape[-1:])
            parts.append(normed * settings.backbone_scale)
        projected: Tensor = self.projection(parts)
        return projected


class WordInput(nn.Module):
    """A word, and its features."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.settings = settings = spec.settings
        count, dim = len(spec.inputs.feature_vocab.words), spec.inputs.lexicon.dim
        self.words = TokenVectors(count, settings.word_width, dim, std=0.1, tuned=False)
        standardize_words(self.words, spec)
        self.projection = Projection(self.words.width, settings.width, settings.input_dropout)
        self.features = None
        if settings.features:
            self.features = nn.Linear(spec.inputs.word_features.width, settings.width, bias=False)

    def forward(self, batch: Batch) -> Tensor:
        """[B, m, d]"""
        ids = token_dropout(batch.words.ids, self.settings.table_dropout, self.training)
        words: Tensor = self.projection(
            self.words(ids, batch.words.vectors, batch.words.has_vector)
        )
        return words + self.features(batch.features) if self.features else words


class LabelInput(nn.Module):
    """The dictionary labels of a word, and of the words that a character begins, lies within and
    ends. Pooling would drown a term's label among the other words there."""

    def __init__(self, labels: int, width: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.randn(2, labels, width) * _LABEL_STD)
        self.characters = nn.Parameter(torch.randn(3 * 2, labels, width) * _LABEL_STD)

    def forward(self, labels: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """`Batch.labels` -> what to add to the characters [B, n, d] and to the words [B, m, d]"""
        around = (layout.roles() @ labels).clamp(max=1).view(len(labels), layout.n, -1)
        return around @ self.characters.flatten(0, 1), labels @ self.words.flatten(0, 1)


def standardize_words(words: TokenVectors, spec: ModelSpec) -> None:
    if length := spec.settings.vector_length:
        rows = np.arange(min(len(spec.inputs.lexicon), _WORDS_SAMPLED))
        words.standardize(spec.inputs.lexicon.vectors(rows), length)
