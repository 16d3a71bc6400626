"""The characters' attention to a lattice as one compiled loop, for the CPU.

    scores[i, j] = for_keys[i] . keys[j] + for_table[i] . table[first[j] + i], in each head

A key's rows of the position table follow each other as the query moves along, so each lane takes
one query. Queries are [B, n, H, z], keys and values [B, L, H, z], `first` and `mask` [B, L], and
the table [H, z, T + LANES]. Inside a kernel, `_t` marks a matrix with a column for each query.
"""

# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from lattice.kernels import kernel
from lattice_train.ops.kernels import arrays
from lattice_train.ops.lanes import LANES, at_least, exp, load, multiply, spread, store, zeros


def attend(heads: int, first: Tensor, mask: Tensor, table: Tensor, *vectors: Tensor) -> Tensor:
    """[B, n, d], from table [T, d], and for_keys, for_table, keys and values [B, ..., d]."""
    table = torch.nn.functional.pad(table.T, (0, LANES)).unflatten(0, (heads, -1))
    by_head = (each.unflatten(2, (heads, -1)).contiguous() for each in vectors)
    return _Attention.apply(first.contiguous(), mask, table.contiguous(), *by_head).flatten(2)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, mask: Tensor, table: Tensor, *vectors: Tensor) -> Tensor:
        attended = torch.empty_like(vectors[0])
        batch, n, heads, _ = attended.shape
        weights = table.new_empty(batch, heads, mask.shape[1], n + -n % LANES)
        _forward(*arrays(first, mask, table, *vectors, weights, attended))
        ctx.save_for_backward(first, mask, table, *vectors, weights)
        return attended

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads = [torch.zeros_like(each) for each in ctx.saved_tensors[2:-1]]
        _backward(*arrays(*ctx.saved_tensors, grad, *grads))
        return None, None, *grads


@register_jitable
def _copy(source, target):
    """As much as both have room for."""
    for i in range(np.uint64(min(source.shape[0], target.shape[0]))):
        for j in range(np.uint64(min(source.shape[1], target.shape[1]))):
            target[i, j] = source[i, j]


@kernel
def _forward(first, mask, table, for_keys, for_table, keys, values, weights, attended):
    batch, n, heads, z = attended.shape
    for_keys_t, for_table_t, attended_t = zeros(z, n), zeros(z, n), zeros(z, n)
    for b in range(batch):
        for h in range(heads):
            weights_t = weights[b, h]
            _copy(for_keys[b, :, h].T, for_keys_t)
            _copy(for_table[b, :, h].T, for_table_t)
            multiply(keys[b, :, h], for_keys_t, weights_t)
            for i in range(0, n, LANES):
                top, total = spread(-np.inf), spread(0)
                for j in range(len(weights_t)):
                    if mask[b, j]:
                        score, row = load(weights_t, (j, i)), first[b, j] + i
                        for k in range(z):
                            score += load(for_table_t, (k, i)) * load(table, (h, k, row))
                        store(weights_t, (j, i), score)
                        top = at_least(top, score)
                for j in range(len(weights_t)):
                    weight = exp(load(weights_t, (j, i)) - top) if mask[b, j] else spread(0)
                    store(weights_t, (j, i), weight)
                    total += weight
                share = 1 / total
                for j in range(len(weights_t)):
                    store(weights_t, (j, i), load(weights_t, (j, i)) * share)
            multiply(values[b, :, h].T, weights_t, attended_t)
            _copy(attended_t.T, attended[b, :, h])


@kernel
def _backward(
    first, mask, table, for_keys, for_table, keys, values, weights, grad,
    of_table, of_for_keys, of_for_table, of_keys, of_values,
):  # fmt: skip
    (batch, n, heads, z), tokens = grad.shape, mask.shape[1]
    given_t, found_t, of_scores_t = zeros(z, n), zeros(z, n), zeros(tokens, n)
    given, found = zeros(n, z), zeros(tokens, z)
    for h in range(heads):
        for b in range(batch):
            weights_t = weights[b, h]
            _copy(grad[b, :, h].T, given_t)
            multiply(values[b, :, h], given_t, of_scores_t)  # so far, the weights' gradient
            _copy(for_table[b, :, h].T, given_t)
            found_t[:] = 0
            for i in range(0, n, LANES):
                mean = spread(0)
                for j in range(tokens):
                    mean += load(weights_t, (j, i)) * load(of_scores_t, (j, i))
                for j in range(tokens):
                    of_score = load(weights_t, (j, i)) * (load(of_scores_t, (j, i)) - mean)
                    store(of_scores_t, (j, i), of_score)
                    row = first[b, j] + i
                    for k in range(z if mask[b, j] else 0):
                        at = h, k, row
                        store(found_t, (k, i), load(found_t, (k, i)) + of_score * load(table, at))
                        store(of_table, at, load(of_table, at) + of_score * load(given_t, (k, i)))
            _copy(found_t.T, of_for_table[b, :, h])
            multiply(keys[b, :, h].T, of_scores_t, found_t)
            _copy(found_t.T, of_for_keys[b, :, h])
            for left, right, out in (of_scores_t, for_keys, of_keys), (weights_t, grad, of_values):
                _copy(right[b, :, h], given)
                multiply(left[:, :n], given, found)
                _copy(found, out[b, :, h])
