"""FLAT's relative positions, computed once for each way that two spans can lie.

The paper's R[i, j] depends only on (head i - head j, length i, length j). So R is built as a table
over those triples, and each pair of tokens holds only an index into it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Layout:
    """Where a batch's tokens lie: n characters, then m words, L = n + m in all."""

    n: int
    head: Tensor  # [B, L]
    reach_index: Tensor  # [B, L], the token's place in `reaches`
    reaches: Tensor  # [A], each tail - head that occurs, ascending; 0, for characters, is first
    mask: Tensor  # [B, L], true for real tokens

    def words(self) -> tuple[Tensor, Tensor, Tensor]:
        """The words' head, tail and mask, each [B, m]."""
        head = self.head[:, self.n :]
        return head, head + self.reaches[self.reach_index[:, self.n :]], self.mask[:, self.n :]

    def roles(self) -> Tensor:
        """[B, 3n, m]: for each character, 1 at the words that it begins, lies within, and ends."""
        head, tail, mask = (each[:, None] for each in self.words())
        at = torch.arange(self.n, device=head.device)[:, None]
        roles = torch.stack([at == head, (at > head) & (at < tail), at == tail], 2)
        return (roles.flatten(1, 2) & mask).float()


@dataclass(frozen=True)
class Relations:
    """R for a run of Q queries: R[b, i, j] = table[index[b, i, j]]."""

    table: Tensor  # [T, d]
    index: Tensor  # [B, Q, L]


def sinusoids(distances: Tensor, width: int) -> Tensor:
    """P [..., width]: all the sines, then all the cosines."""
    half = width // 2
    steps = torch.arange(half, device=distances.device)
    angles = distances[..., None] * torch.exp(steps * (-math.log(10000) / max(half - 1, 1)))
    return torch.cat([angles.sin(), angles.cos()], -1)


class PositionTable(nn.Module):
    """Fuses the four distances between spans, or just head-head and tail-tail."""

    def __init__(self, width: int, distances: int) -> None:
        super().__init__()
        self.width = width
        self.distances = distances
        self.fuse = nn.Linear(distances * width, width)

    def forward(self, layout: Layout, *, words_ask: bool) -> list[Relations]:
        """The characters' relations to every token and then, if `words_ask`, the words'."""
        n, reaches = layout.n, layout.reaches.shape[0]
        count = 2 * n - 1  # distances from 1 - n to n - 1, each known by its place in that range
        places = torch.arange(count, device=layout.head.device)
        weight = self.fuse.weight.view(self.width, self.distances, self.width).transpose(0, 1)
        if self.distances == 4 and not words_ask:  # a character's tail is its head
            weight = weight[:2] + weight[2:]
        # The linear map splits over the distances: terms[k][p] is the kth one's part at place p.
        projected = sinusoids(places - (n - 1), self.width) @ weight.flatten(0, 1).T
        terms = projected.view(count, -1, self.width).unbind(1)

        def table(asking: Tensor) -> Tensor:
            query, key = asking[:, None, None], layout.reaches[:, None]
            shifts = (-key, query, query - key) if len(terms) == 4 else (query - key,)
            total = terms[0] + self.fuse.bias
            for term, shift in zip(terms[1:], shifts, strict=True):
                # A triple whose distance leaves the range belongs to no real pair of tokens.
                where = (places + shift).clamp(0, count - 1)
                total = total + term.index_select(0, where.flatten()).view(*where.shape, self.width)
            return total.relu().flatten(0, 2)

        keys = (layout.reach_index * count + (n - 1) - layout.head)[:, None, :]
        relations = [Relations(table(layout.reaches[:1]), layout.head[:, :n, None] + keys)]
        if words_ask and reaches > 1:
            word_reach = (layout.reach_index[:, n:] - 1).clamp(min=0)
            queries = word_reach * (reaches * count) + layout.head[:, n:]
            relations.append(Relations(table(layout.reaches[1:]), queries[..., None] + keys))
        return relations
