"""What the decoders share that give each character one BMES tag."""

import math
from abc import abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from lattice.lattices.lattices import Lattices
from lattice.tagging.decoding import allowed_transitions
from lattice.tagging.decodings import TagDecoding
from lattice_train.decoders.base import Decoder, Encoded, Targets
from lattice_train.ops.crf import unpadded

_PARTS = ("transitions", "start", "end")


class Transitions(nn.Module):
    """Scores of transitions [K, K], of first tags and of last tags [K]: -inf where the tag scheme
    forbids one, and otherwise `learned` or 0."""

    def __init__(self, tags: int, *, learned: bool) -> None:
        super().__init__()
        self._learned = learned
        for name, allowed in zip(_PARTS, allowed_transitions(tags), strict=True):
            self.register_buffer(f"_{name}", torch.tensor(allowed).log(), persistent=False)
            if learned:
                self.register_parameter(name, nn.Parameter(torch.zeros(allowed.shape)))

    def forward(self) -> list[Tensor]:
        return [
            getattr(self, f"_{name}") + (getattr(self, name) if self._learned else 0)
            for name in _PARTS
        ]


class TagDecoder(Decoder):
    learns_transitions: bool

    def __init__(self, width: int, labels: int, smoothing: float) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.projection = nn.Linear(width, 1 + 4 * labels)
        self.crf = Transitions(1 + 4 * labels, learned=self.learns_transitions)

    @abstractmethod
    def tag_loss(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """Of emissions [B, n, K] and tags [B, n], summed over the batch."""

    @abstractmethod
    def partial_loss(self, emissions: Tensor, fits: Tensor, lengths: Tensor) -> Tensor:
        """The same, where the gold is any of the tags that `fits` [B, n, K] allows."""

    def forward(self, encoded: Encoded) -> Tensor:
        """The emissions [B, n, K]."""
        emissions: Tensor = self.projection(encoded.characters).float()
        return emissions

    def targets(self, lattices: Lattices, n: int) -> Targets:
        """The `tags` [B, n]. If files differ in their labels, the `known` ones [B, labels]."""
        assert lattices.label_ids is not None
        tags, known = np.zeros((len(lattices), n), np.int32), lattices.known_labels
        tags[np.arange(n) < lattices.texts.lengths[:, None]] = lattices.label_ids
        return {"tags": tags} | ({} if known is None else {"known": known})

    def loss(self, logits: Tensor, lengths: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        tags = targets["tags"].long()
        if "known" in targets:
            loss = self.partial_loss(logits, fitting_tags(tags, targets["known"]), lengths)
        else:
            loss = self.tag_loss(logits, tags, lengths)
        if self.smoothing:
            loss = loss + self.smoothing * label_smoothing(logits, lengths)
        return loss

    def decoding(self) -> TagDecoding:
        return TagDecoding(*(part.numpy(force=True).astype(np.float64) for part in self.crf()))


def fitting_tags(tags: Tensor, known: Tensor) -> Tensor:
    """[B, n, K]: a character's gold tag, and where that is O, any tag of a label that is not
    `known` [B, labels] for its sample."""
    free = nn.functional.pad((~known)[..., None].expand(-1, -1, 4).flatten(1), (1, 0))
    gold = tags[..., None] == torch.arange(free.shape[1], device=tags.device)
    return gold | (gold[..., :1] & free[:, None])


def label_smoothing(emissions: Tensor, lengths: Tensor) -> Tensor:
    """KL(uniform, softmax of the emissions), summed over the characters."""
    divergence = -emissions.log_softmax(-1).mean(-1) - math.log(emissions.shape[-1])
    return (divergence * unpadded(lengths, emissions.shape[1])).sum()
