"""The characters' attention to a lattice as one compiled loop, for the CPU.

    scores[i, j] = for_keys[i] . keys[j] + for_table[i] . table[first[j] + i], in each head

A key's rows of the position table follow each other as the query moves along, so each lane takes
one query. Queries are [B, n, H, z], keys and values [B, L, H, z], `first` and `mask` [B, L], and
the table [T, H, z], with z in whole lanes. Inside a kernel, `_t` marks a transposed matrix.
"""

# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from lattice.kernels import kernel
from lattice_train.ops.kernels import arrays
from lattice_train.ops.lanes import (
    LANES,
    at_least,
    exp,
    following,
    load,
    multiply,
    spread,
    store,
    zeros,
)


def attend(heads: int, first: Tensor, mask: Tensor, table: Tensor, *vectors: Tensor) -> Tensor:
    """[B, n, d], from table [T, d], and for_keys, for_table, keys and values [B, ..., d]."""
    z = table.shape[1] // heads
    by_head = [each.unflatten(-1, (heads, z)).contiguous() for each in (table, *vectors)]
    if z % LANES == 0:
        return _Attention.apply(first, mask, *by_head).flatten(2)
    padded = (torch.nn.functional.pad(each, (0, -z % LANES)) for each in by_head)
    return _Attention.apply(first, mask, *padded)[..., :z].flatten(2)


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
    for i in range(len(source)):
        for k in range(0, source.shape[1], LANES):
            store(target, (i, k), load(source, (i, k)))


@register_jitable
def _transpose(source, target):
    for i in range(np.uint64(source.shape[0])):
        for k in range(np.uint64(source.shape[1])):
            target[k, i] = source[i, k]


@register_jitable
def _used(mask):
    """The number of tokens up to the last real one."""
    count = len(mask)
    while count and not mask[count - 1]:
        count -= 1
    return count


@kernel
def _forward(first, mask, table, for_keys, for_table, keys, values, weights, attended):
    batch, n, heads, z = attended.shape
    given_t, table_t = zeros(z, n), zeros(z, len(table) + LANES)
    for h in range(heads):
        _transpose(table[:, h], table_t)
        for b in range(batch):
            tokens = _used(mask[b])
            weights_t = weights[b, h, :tokens]
            _transpose(for_keys[b, :, h], given_t)
            multiply(keys[b, :tokens, h], given_t, weights_t)
            _transpose(for_table[b, :, h], given_t)
            for i in range(0, n, LANES):
                top, total = spread(-np.inf), spread(0)
                for p in range(0, tokens, 4):
                    q, r, s = following(p, tokens)
                    at_p, at_q = load(weights_t, (p, i)), load(weights_t, (q, i))
                    at_r, at_s = load(weights_t, (r, i)), load(weights_t, (s, i))
                    for k in range(z):
                        query = load(given_t, (k, i))
                        at_p += query * load(table_t, (k, first[b, p] + i))
                        at_q += query * load(table_t, (k, first[b, q] + i))
                        at_r += query * load(table_t, (k, first[b, r] + i))
                        at_s += query * load(table_t, (k, first[b, s] + i))
                    for j, score in (p, at_p), (q, at_q), (r, at_r), (s, at_s):
                        store(weights_t, (j, i), score)
                        top = at_least(top, score) if mask[b, j] else top
                for j in range(tokens):
                    weight = exp(load(weights_t, (j, i)) - top) if mask[b, j] else spread(0)
                    store(weights_t, (j, i), weight)
                    total += weight
                share = 1 / total
                for j in range(tokens):
                    store(weights_t, (j, i), load(weights_t, (j, i)) * share)
            multiply(weights_t.T[:n], values[b, :tokens, h], attended[b, :, h])


@kernel
def _backward(
    first, mask, table, for_keys, for_table, keys, values, weights, grad,
    of_table, of_for_keys, of_for_table, of_keys, of_values,
):  # fmt: skip
    batch, n, heads, z = grad.shape
    given_t, room_t = zeros(z, n), zeros(mask.shape[1], n)
    given, rows = zeros(n, z), zeros(len(table), z)
    for h in range(heads):
        _copy(table[:, h], rows)
        of_rows = zeros(len(table), z)
        for b in range(batch):
            tokens = _used(mask[b])
            weights_t, of_scores_t = weights[b, h, :tokens], room_t[:tokens]
            _transpose(grad[b, :, h], given_t)
            multiply(values[b, :tokens, h], given_t, of_scores_t)  # so far, of the weights
            for i in range(0, n, LANES):
                mean = spread(0)
                for j in range(tokens):
                    mean += load(weights_t, (j, i)) * load(of_scores_t, (j, i))
                for j in range(tokens):
                    of_score = load(weights_t, (j, i)) * (load(of_scores_t, (j, i)) - mean)
                    store(of_scores_t, (j, i), of_score)

            # Here the lanes run along z, so that every store fills one cache line.
            _copy(for_table[b, :, h], given)
            found = zeros(n, z)
            for j in range(tokens):
                for k in range(0, z if mask[b, j] else 0, LANES):
                    for i in range(n):
                        of_score, own, at = of_scores_t[j, i], (i, k), (first[b, j] + i, k)
                        store(found, own, load(found, own) + of_score * load(rows, at))
                        store(of_rows, at, load(of_rows, at) + of_score * load(given, own))
            _copy(found, of_for_table[b, :, h])

            multiply(of_scores_t.T[:n], keys[b, :tokens, h], of_for_keys[b, :, h])
            multiply(of_scores_t[:, :n], for_keys[b, :, h], of_keys[b, :, h])
            multiply(weights_t[:, :n], grad[b, :, h], of_values[b, :, h])
        _copy(of_rows, of_table[:, h])
