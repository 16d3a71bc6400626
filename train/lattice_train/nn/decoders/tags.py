"""Decoders that give each character one BMES tag."""

import math
from abc import abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from lattice.dataset.lattices import Lattices
from lattice.decoding.decoders import TagDecoding
from lattice.decoding.tags import allowed_transitions
from lattice.texts import Doubles
from lattice_train.nn.decoders.base import Decoder, Encoded, Targets
from lattice_train.nn.kernels.crf import unpadded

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

    def __init__(self, width: int, labels: int, smoothing: float, threshold: float = 0.0) -> None:
        super().__init__()
        self.smoothing, self._threshold = smoothing, threshold
        self.projection = nn.Linear(width, 1 + 4 * labels)
        self.crf = Transitions(1 + 4 * labels, learned=self.learns_transitions)

    @abstractmethod
    def tag_loss(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """Of emissions [B, n, K] and tags [B, n], summed over the batch."""

    @abstractmethod
    def partial_loss(self, emissions: Tensor, fits: Tensor, lengths: Tensor) -> Tensor:
        """The same, where the gold is any of the tags that `fits` [B, n, K] allows."""

    @abstractmethod
    def soft_loss(self, emissions: Tensor, marginals: Tensor, lengths: Tensor) -> Tensor:
        """The same, against a teacher's `marginals` [B, n, K], which are 0 in the padding."""

    def forward(self, encoded: Encoded) -> Tensor:
        """The emissions [B, n, K]."""
        emissions: Tensor = self.projection(encoded.characters).float()
        return emissions

    def targets(self, lattices: Lattices, n: int) -> Targets:
        """The `tags` [B, n]. If files differ in their labels, the `known` ones [B, labels].

        For a teacher's entities, the `marginals` [B, n, K - 1] of every tag but O.
        """
        if lattices.probabilities is not None:
            return {"marginals": tag_marginals(lattices, n).astype(np.float16)}
        assert lattices.label_ids is not None
        tags, known = np.zeros((len(lattices), n), np.int32), lattices.known_labels
        tags[np.arange(n) < lattices.texts.lengths[:, None]] = lattices.label_ids
        return {"tags": tags} | ({} if known is None else {"known": known})

    def loss(self, logits: Tensor, lengths: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        if "marginals" in targets:
            inside = targets["marginals"].float()
            outside = (1 - inside.sum(2)).clamp(min=0) * unpadded(lengths, logits.shape[1])
            loss = self.soft_loss(logits, torch.cat([outside[..., None], inside], 2), lengths)
        elif "known" in targets:
            fits = fitting_tags(targets["tags"].long(), targets["known"])
            loss = self.partial_loss(logits, fits, lengths)
        else:
            loss = self.tag_loss(logits, targets["tags"].long(), lengths)
        if self.smoothing:
            loss = loss + self.smoothing * label_smoothing(logits, lengths)
        return loss

    def decoding(self) -> TagDecoding:
        moves, start, end = (part.numpy(force=True).astype(np.float64) for part in self.crf())
        return TagDecoding(moves, start, end, self._threshold)


def tag_marginals(lattices: Lattices, n: int) -> Doubles:
    """[B, n, K - 1]: each tag's probability, O's apart, from those of a teacher's entities.

    A character has one tag, so where entities nest, the shorter get only what the longer leave.
    """
    spans, given = lattices.entities, lattices.probabilities
    assert spans is not None and given is not None
    size, widths = len(lattices) * n, spans.end - spans.start
    start = spans.start + (n * np.arange(len(lattices))).repeat(np.diff(spans.bounds))
    marginals, room = np.zeros((size, 4 * len(spans.labels))), np.ones(size)
    for width in np.unique(widths)[::-1].tolist():
        own = widths == width
        places, wanted = start[own, None] + np.arange(width), given[own, None]
        asked = np.bincount(places.ravel(), wanted.repeat(width), size)
        granted = wanted * (room[places] / asked[places]).min(1, keepdims=True).clip(0, 1)
        roles = [0, *[1] * (width - 2), 2] if width > 1 else [3]
        cells = places * marginals.shape[1] + 4 * spans.label[own, None] + roles
        np.add.at(marginals.ravel(), cells, granted)
        room -= np.bincount(places.ravel(), granted.repeat(width), size)
    return marginals.reshape(len(lattices), n, -1)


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


class SoftmaxDecoder(TagDecoder):
    """Each character's tag is learned alone. Decoding still gives only well-formed tags."""

    learns_transitions = False

    def tag_loss(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        gold = emissions.log_softmax(-1).gather(2, tags[..., None])[..., 0]
        return -(gold * unpadded(lengths, tags.shape[1])).sum()

    def partial_loss(self, emissions: Tensor, fits: Tensor, lengths: Tensor) -> Tensor:
        fitting = emissions.log_softmax(-1).masked_fill(~fits, -torch.inf).logsumexp(-1)
        return -(fitting * unpadded(lengths, fits.shape[1])).sum()

    def soft_loss(self, emissions: Tensor, marginals: Tensor, lengths: Tensor) -> Tensor:
        return -(marginals * emissions.log_softmax(-1)).sum()
