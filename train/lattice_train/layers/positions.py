"""FLAT's relative positions, computed once for each way that two spans can lie.

The paper's R[i, j] depends only on (head i - head j, length i, length j). So R is built as a table
over those triples, the queries are multiplied by the table, and each pair gathers one scalar.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

# The most elements of the queries-by-table product that are held at once: on a CPU, what stays in
# its cache; elsewhere, enough to keep the device busy.
_CPU_BUDGET, _DEVICE_BUDGET = 2**20, 2**26


@dataclass(frozen=True)
class Layout:
    """Where a batch's tokens lie: n characters, then m words, L = n + m in all."""

    n: int
    head: Tensor  # [B, L]
    kind: Tensor  # [B, L], the token's place in `reaches`
    reaches: Tensor  # [A], each tail - head that occurs, ascending; 0, for characters, is first
    mask: Tensor  # [B, L], true for real tokens

    def words(self) -> tuple[Tensor, Tensor, Tensor]:
        """The words' head, tail and mask, each [B, m]."""
        head = self.head[:, self.n :]
        return head, head + self.reaches[self.kind[:, self.n :]], self.mask[:, self.n :]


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
        n, kinds = layout.n, len(layout.reaches)
        count = 2 * n - 1  # distances from 1 - n to n - 1, each known by its place in that range
        places = torch.arange(count, device=layout.head.device)
        # The linear map splits over the distances: terms[p, k] is its part for the kth, at place p.
        weight = self.fuse.weight.view(self.width, self.distances, self.width).transpose(0, 1)
        terms = sinusoids(places - (n - 1), self.width) @ weight.flatten(0, 1).T
        terms = terms.view(count, self.distances, self.width).unbind(1)

        def table(asking: Tensor) -> Tensor:
            query, key = asking[:, None, None], layout.reaches[:, None]
            shifts = (-key, query, query - key) if self.distances == 4 else (query - key,)
            total = terms[0] + self.fuse.bias
            for term, shift in zip(terms[1:], shifts, strict=True):
                # A triple whose distance leaves the range belongs to no real pair of tokens.
                where = (places + shift).clamp(0, count - 1)
                total = total + term.index_select(0, where.flatten()).view(*where.shape, self.width)
            return total.relu().flatten(0, 2)

        keys = (layout.kind * count + (n - 1) - layout.head)[:, None, :]
        relations = [Relations(table(layout.reaches[:1]), layout.head[:, :n, None] + keys)]
        if words_ask and kinds > 1:
            queries = (layout.kind[:, n:] - 1).clamp(min=0) * (kinds * count) + layout.head[:, n:]
            relations.append(Relations(table(layout.reaches[1:]), queries[..., None] + keys))
        return relations


def position_scores(queries: Tensor, table: Tensor, index: Tensor) -> Tensor:
    """scores[h, b, i, j] = queries[h, b, i] . table[h, index[b, i, j]]

    queries [H, B, Q, z], table [H, T, z], index [B, Q, L]; the result is [H, B, Q, L].
    """
    table = table.to(queries.dtype).contiguous()
    scores: Tensor = _Gathered.apply(queries.flatten(1, 2), table, index.flatten(0, 1))
    return scores.view(len(queries), *index.shape)


class _Gathered(torch.autograd.Function):
    """Multiply and gather, a slice of the queries at a time. Autograd would keep every product."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(queries, table, index)
        heads = len(queries)
        scores = queries.new_empty(heads, *index.shape)
        with torch.autocast(queries.device.type, enabled=False):
            for rows in _slices(queries, table):
                products = queries[:, rows] @ table.mT
                torch.gather(products, 2, index[rows].expand(heads, -1, -1), out=scores[:, rows])
        return scores

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, table, index = ctx.saved_tensors
        heads, triples, _ = table.shape
        of_queries = torch.empty_like(queries)
        of_table = torch.zeros_like(table, dtype=torch.promote_types(table.dtype, torch.float32))
        for rows in _slices(queries, table):
            part = grad[:, rows]
            spread = part.new_zeros(heads, part.shape[1], triples)
            spread.scatter_add_(2, index[rows].expand(heads, -1, -1), part)
            of_queries[:, rows] = spread @ table
            of_table += (queries[:, rows].mT @ spread).mT
        return of_queries, of_table.to(table.dtype), None


def _slices(queries: Tensor, table: Tensor) -> Iterator[slice]:
    budget = _CPU_BUDGET if queries.device.type == "cpu" else _DEVICE_BUDGET
    step = max(budget // (table.shape[0] * table.shape[1]), 16)
    return (slice(first, first + step) for first in range(0, queries.shape[1], step))
