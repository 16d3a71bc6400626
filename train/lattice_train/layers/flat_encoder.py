"""FLAT's encoder for users' own models, on batches from `collate`."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lattice.errors import LatticeError
from lattice_train.layers.lattice_attention import LatticeEncoder, LatticeLayer
from lattice_train.layers.positions import Layout, PositionTable

_DROPOUT = 0.15  # the paper's, as is a feed-forward layer of three times the width


class FlatEncoder(nn.Module):
    """Attention over characters and words, by the four distances between their spans."""

    def __init__(self, width: int, *, heads: int = 8, layers: int = 1) -> None:
        super().__init__()
        if min(width, heads, layers) < 1 or width % heads or width % 2:
            cause = f"cannot make {layers} layers of width {width} with {heads} heads"
            raise LatticeError(cause, "All must be positive, and heads must divide an even width.")
        shape = width, heads, 3 * width, _DROPOUT
        stack = [LatticeLayer(*shape, scaled=True, residual=True) for _ in range(layers)]
        self._width, self._encoder = width, LatticeEncoder(PositionTable(width, 4), stack)

    def forward(self, x: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """From x [B, L, width], a vector for each of `token_ids`, to the characters' states
        [B, n, width], with 0 in the padding. The batch may be on any device."""
        if x.shape != (shape := (*batch["mask"].shape, self._width)):
            cause = f"x has shape {tuple(x.shape)}, and must have {shape}"
            raise LatticeError(cause, "Give one vector for each of the batch's token_ids.")
        # In the batch, a sample's words follow its own characters. In a `Layout` they follow the
        # longest sample's, and `source` says where each of its tokens comes from.
        characters, tokens = batch["n_chars"].cpu()[:, None], batch["mask"].cpu().sum(1, True)
        n, m = int(characters.max()), int((tokens - characters).max())
        places, words = torch.arange(n).expand(len(x), n), characters + torch.arange(m)
        mask = torch.cat([places < characters, words < tokens], 1)
        source = torch.cat([places, words], 1) * mask
        head, tail = (batch[name].cpu().gather(1, source) for name in ("head", "tail"))
        reaches, reach_index = (tail - head).unique(return_inverse=True)
        layout = Layout(n, *(part.to(x.device) for part in (head, reach_index, reaches, mask)))
        states: Tensor = self._encoder(x.take_along_dim(source.to(x.device)[..., None], 1), layout)
        return states * layout.mask[:, :n, None]
