"""Each character's tag is learned alone. Decoding still gives only well-formed tags."""

from torch import Tensor

from lattice_train.decoders.tags import TagDecoder
from lattice_train.ops.crf import unpadded


class SoftmaxDecoder(TagDecoder):
    learns_transitions = False

    def tag_loss(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        gold = emissions.log_softmax(-1).gather(2, tags[..., None])[..., 0]
        return -(gold * unpadded(lengths, tags.shape[1])).sum()
