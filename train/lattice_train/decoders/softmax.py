"""Each character's tag is learned alone. Decoding still gives only well-formed tags."""

import torch
from torch import Tensor

from lattice_train.decoders.tags import TagDecoder
from lattice_train.ops.crf import unpadded


class SoftmaxDecoder(TagDecoder):
    learns_transitions = False

    def tag_loss(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        gold = emissions.log_softmax(-1).gather(2, tags[..., None])[..., 0]
        return -(gold * unpadded(lengths, tags.shape[1])).sum()

    def partial_loss(self, emissions: Tensor, fits: Tensor, lengths: Tensor) -> Tensor:
        fitting = emissions.log_softmax(-1).masked_fill(~fits, -torch.inf).logsumexp(-1)
        return -(fitting * unpadded(lengths, fits.shape[1])).sum()

    def soft_loss(self, emissions: Tensor, marginals: Tensor, lengths: Tensor) -> Tensor:
        return -(marginals * emissions.log_softmax(-1)).sum()
