"""Each pair's product of its query and its row of the position table, with no vector for a pair.

    scores[h, i, j] = queries[h, i] . table[h, index[i, j]]

Below, queries are [H, N, z] for all N queries of a batch, the table is [H, T, z], and index [N, L].
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lattice.kernels import summing_kernel
from lattice.texts import Floats, Ints
from lattice_train.devices import autocast

_BUDGET = 2**25  # elements of the queries-by-table product that are held at once


def position_scores(queries: Tensor, table: Tensor, index: Tensor) -> Tensor:
    """queries [H, B, Q, z], table [H, T, z], index [B, Q, L] -> [H, B, Q, L]"""
    if torch.compiler.is_compiling():  # a trace can follow plain torch only
        return (queries @ table.mT[:, None]).gather(3, index.expand(len(queries), -1, -1, -1))
    looped = queries.is_cpu and queries.dtype == torch.float32
    way: Any = Looped if looped else Multiplied
    scores: Tensor = way.apply(
        queries.flatten(1, 2).contiguous(),
        table.to(queries.dtype).contiguous(),
        index.flatten(0, 1),
    )
    return scores.view(len(queries), *index.shape)


class Multiplied(torch.autograd.Function):
    """For a GPU: multiply by the whole table and gather, a slice of the queries at a time.

    Left to autograd, every product would be kept for the backward pass.
    """

    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(queries, table, index)
        index = index.expand(len(queries), -1, -1)
        with autocast(queries.device, "fp32"):
            parts = [
                (queries[:, rows] @ table.mT).gather(2, index[:, rows])
                for rows in _slices(queries, table)
            ]
        return torch.cat(parts, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, table, index = ctx.saved_tensors
        heads, triples, _ = table.shape
        query_grad = torch.empty_like(queries)
        table_grad = torch.zeros_like(table, dtype=torch.promote_types(table.dtype, torch.float32))
        for rows in _slices(queries, table):
            part = grad[:, rows]
            spread = part.new_zeros(heads, part.shape[1], triples)
            spread.scatter_add_(2, index[rows].expand(heads, -1, -1), part)
            query_grad[:, rows] = spread @ table
            table_grad += spread.mT @ queries[:, rows]
        return query_grad, table_grad.to(table.dtype), None


def _slices(queries: Tensor, table: Tensor) -> Iterator[slice]:
    step = max(_BUDGET // (table.shape[0] * table.shape[1]), 1)
    return (slice(first, first + step) for first in range(0, queries.shape[1], step))


class Looped(torch.autograd.Function):
    """For a CPU: only the products that are wanted, which are a small share of them all."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(queries, table, index)
        scores = queries.new_empty(len(queries), *index.shape)
        _products(*(x.detach().numpy() for x in (queries, table, index, scores)))
        return scores

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, table, _ = ctx.saved_tensors
        grads = torch.zeros_like(queries), torch.zeros_like(table)
        _gradients(*(x.detach().numpy() for x in (*ctx.saved_tensors, grad.contiguous(), *grads)))
        return *grads, None


@summing_kernel
def _products(queries: Floats, table: Floats, index: Ints, scores: Floats) -> None:
    heads, count, width = queries.shape
    for h in range(heads):
        for i in range(count):
            for j in range(index.shape[1]):
                row, total = np.uint64(index[i, j]), np.float32(0)  # unsigned: no wrapping to check
                for k in range(width):
                    total += queries[h, i, k] * table[h, row, k]
                scores[h, i, j] = total


@summing_kernel
def _gradients(
    queries: Floats,
    table: Floats,
    index: Ints,
    grad: Floats,
    query_grad: Floats,
    table_grad: Floats,
) -> None:
    heads, count, width = queries.shape
    for h in range(heads):
        for i in range(count):
            for j in range(index.shape[1]):
                row, weight = np.uint64(index[i, j]), grad[h, i, j]
                if weight != 0:  # as it is for all padding
                    for k in range(width):
                        query_grad[h, i, k] += weight * table[h, row, k]
                        table_grad[h, row, k] += weight * queries[h, i, k]
