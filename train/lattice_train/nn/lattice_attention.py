"""FLAT's encoder: attention over characters and words, by the distances between their spans."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn

from lattice.errors import LatticeError
from lattice_train.nn.dropout import Dropout
from lattice_train.nn.kernels.position_scores import position_scores
from lattice_train.nn.positions import Layout, PositionTable, Relations

_DROPOUT = 0.15  # the paper's, as is a feed-forward layer of three times the width


class RelativeAttention(nn.Module):
    """score[i, j] = (q[i] + u) . k[j] + (q[i] + v) . W_r R[i, j], in each head.

    As in the authors' code, keys are the tokens themselves and there is no output projection.
    """

    def __init__(self, width: int, heads: int, *, scaled: bool) -> None:
        super().__init__()
        self.heads = heads
        self.scale = (width // heads) ** -0.5 if scaled else 1.0
        self.query = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.relation = nn.Linear(width, width, bias=False)
        self.u = nn.Parameter(torch.zeros(width))
        self.v = nn.Parameter(torch.zeros(width))

    def forward(
        self,
        asking: Tensor,  # [B, Q, d]: the first Q tokens
        tokens: Tensor,  # [B, L, d]
        relations: list[Relations],  # the characters', and then the words' if they ask
        mask: Tensor,  # [B, L]
    ) -> Tensor:
        queries, values = self.query(asking), self.value(tokens)
        for_keys, for_table = (
            self._by_head(((queries + bias) * self.scale).to(queries.dtype))
            for bias in (self.u, self.v)
        )
        runs = for_table.split([run.index.shape[1] for run in relations], 2)
        parts = [
            position_scores(part, self._by_head(self.relation(run.table)), run.index)
            for part, run in zip(runs, relations, strict=True)
        ]
        scores = for_keys @ self._by_head(tokens).mT  # [H, B, Q, L]
        scores += parts[0] if len(parts) == 1 else torch.cat(parts, 2)
        with torch.no_grad():  # a masked key's weight is 0, and so is its gradient
            scores += mask.to(scores.dtype).log()[:, None, :]
        attended: Tensor = scores.softmax(-1) @ self._by_head(values)
        return attended.movedim(0, -2).flatten(-2)

    def _by_head(self, x: Tensor) -> Tensor:
        """[..., d] as [H, ..., z]."""
        return torch.unflatten(x, -1, (self.heads, -1)).movedim(-2, 0)


class LatticeLayer(nn.Module):
    def __init__(
        self,
        width: int,
        heads: int,
        feed_forward: int,
        dropout: float,
        *,
        scaled: bool,
        residual: bool,
    ) -> None:
        super().__init__()
        self.residual = residual
        self.attention = RelativeAttention(width, heads, scaled=scaled)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, feed_forward),
            nn.ReLU(),
            Dropout(dropout),
            nn.Linear(feed_forward, width),
            Dropout(dropout),
        )
        self.output_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, relations: list[Relations], mask: Tensor) -> Tensor:
        """New states [B, Q, d] of those of `tokens` [B, L, d] that `relations` has rows for."""
        asking = tokens[:, : sum(run.index.shape[1] for run in relations)].contiguous()
        attended = self.attention(asking, tokens, relations, mask)
        x = self.attention_norm(asking + attended if self.residual else attended)
        fed = self.feed_forward(x)
        states: Tensor = self.output_norm(x + fed if self.residual else fed)
        return states


class LatticeEncoder(nn.Module):
    def __init__(self, positions: PositionTable, layers: list[LatticeLayer]) -> None:
        super().__init__()
        self.positions = positions
        self.layers = nn.ModuleList(layers)

    def forward(self, tokens: Tensor, layout: Layout) -> Tensor:
        """The characters' states [B, n, d], from the inputs of all `tokens` [B, L, d]."""
        *inner, last = self.layers
        relations = self.positions(layout, words_ask=bool(inner))
        for layer in inner:
            tokens = layer(tokens, relations, layout.mask)
        states: Tensor = last(tokens, relations[:1], layout.mask)  # only characters go on
        return states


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
        # torch.export cannot branch on these sizes, so there is always room for one word.
        n, m = _size(characters.max()), _size((tokens - characters).max().clamp(min=1))
        places, words = torch.arange(n).expand(x.shape[0], n), characters + torch.arange(m)
        mask = torch.cat([places < characters, words < tokens], 1)
        source = torch.cat([places, words], 1) * mask
        head, tail = (batch[name].cpu().gather(1, source) for name in ("head", "tail"))
        reaches = torch.cat([torch.arange(2), (tail - head).flatten()]).unique()
        torch._check(reaches.shape[0] >= 2)
        reach_index = torch.searchsorted(reaches, tail - head)
        layout = Layout(n, *(part.to(x.device) for part in (head, reach_index, reaches, mask)))
        states: Tensor = self._encoder(
            x.gather(1, source.to(x.device)[..., None].expand(-1, -1, self._width)), layout
        )
        return states * layout.mask[:, :n, None]


def _size(count: Tensor) -> int:
    """A positive count as a size. `int` would fix it for good in an exported program."""
    size = cast(int, count.item())
    torch._check(size >= 1)
    return size
