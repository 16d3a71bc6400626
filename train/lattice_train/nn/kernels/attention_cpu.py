"""The characters' attention to a lattice as one compiled loop, for the CPU.

    scores[i, j] = (q[i] + u) . keys[j] + (q[i] + v) . table[rows[j] + i], in each head

A key's rows of the position table follow each other as the query moves along, so each lane takes
one query. Queries are [B, n, H, z], keys and values [B, L, H, z], `rows` and `mask` [B, L], the
table [T, H, z], and `biases` [2, H, z] are u and v. z is in whole lanes. Inside a kernel, `_t`
marks a transposed matrix.
"""

# mypy: allow-untyped-decorators

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from lattice.kernels import kernel
from lattice.texts import Floats, Ints, Mask
from lattice_train.nn.kernels.dispatch import applied, in_threads
from lattice_train.nn.kernels.lanes import (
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


def attend(heads: int, scale: float, rows: Tensor, mask: Tensor, *vectors: Tensor) -> Tensor:
    """[B, n, d], from the table, biases, queries, keys and values, each [..., d]."""
    z, factor = vectors[0].shape[1] // heads, torch.tensor([scale], device="cpu").float()
    by_head = [each.unflatten(-1, (heads, z)).contiguous() for each in vectors]
    if z % LANES == 0:
        return applied(_Attention, factor, rows, mask, *by_head).flatten(2)
    padded = (torch.nn.functional.pad(each, (0, -z % LANES)) for each in by_head)
    return applied(_Attention, factor, rows, mask, *padded)[..., :z].flatten(2)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        *_, queries, keys, _ = inputs
        (batch, n, heads, z), attended = queries.shape, torch.empty_like(queries)
        weights = queries.new_empty(batch, heads, keys.shape[1], n + -n % LANES)
        ctx.split = heads, 3 * z * weights.numel()
        in_threads(_forward, *ctx.split, *inputs, weights, attended)
        ctx.save_for_backward(*inputs, weights)
        return attended

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        grads = [torch.empty_like(each) for each in saved[3:-1]]
        in_threads(_backward, *ctx.split, *saved, grad, *grads)
        return None, None, None, *grads


@register_jitable
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        for k in range(0, source.shape[1], LANES):
            store(target, (i, k), load(source, (i, k)))


@register_jitable
def _shift(source: Floats, bias: Floats, scale: Floats, target: Floats) -> None:
    """target = (source + bias) x scale"""
    for i in range(len(source)):
        for k in range(0, source.shape[1], LANES):
            store(target, (i, k), (load(source, (i, k)) + load(bias, (k,))) * scale[0])


@register_jitable
def _transpose(source: Floats, target: Floats) -> None:
    for i in range(np.uint64(source.shape[0])):
        for k in range(np.uint64(source.shape[1])):
            target[k, i] = source[i, k]


@register_jitable
def _used(mask: Mask) -> int:
    """The number of tokens up to the last real one."""
    count = len(mask)
    while count and not mask[count - 1]:
        count -= 1
    return count


@kernel
def _forward(
    first: int, last: int, scale: Floats, rows: Ints, mask: Mask, table: Floats, biases: Floats,
    queries: Floats, keys: Floats, values: Floats, weights: Floats, attended: Floats,
) -> None:  # fmt: skip
    batch, n, _, z = queries.shape
    asking, asking_t, table_t = zeros(n, z), zeros(z, n), zeros(z, len(table) + LANES)
    for h in range(first, last):
        _transpose(table[:, h], table_t)
        for b in range(batch):
            tokens = _used(mask[b])
            weights_t = weights[b, h, :tokens]
            _shift(queries[b, :, h], biases[0, h], scale, asking)
            _transpose(asking, asking_t)
            multiply(keys[b, :tokens, h], asking_t, weights_t)
            _shift(queries[b, :, h], biases[1, h], scale, asking)
            _transpose(asking, asking_t)
            for i in range(0, n, LANES):
                top, total = spread(-np.inf), spread(0)
                for p in range(0, tokens, 4):
                    q, r, s = following(p, tokens)
                    at_p, at_q = load(weights_t, (p, i)), load(weights_t, (q, i))
                    at_r, at_s = load(weights_t, (r, i)), load(weights_t, (s, i))
                    for k in range(z):
                        query = load(asking_t, (k, i))
                        at_p += query * load(table_t, (k, rows[b, p] + i))
                        at_q += query * load(table_t, (k, rows[b, q] + i))
                        at_r += query * load(table_t, (k, rows[b, r] + i))
                        at_s += query * load(table_t, (k, rows[b, s] + i))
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
    first: int, last: int, scale: Floats, rows: Ints, mask: Mask, table: Floats, biases: Floats,
    queries: Floats, keys: Floats, values: Floats, weights: Floats, grad: Floats, of_table: Floats,
    of_biases: Floats, of_queries: Floats, of_keys: Floats, of_values: Floats,
) -> None:  # fmt: skip
    batch, n, _, z = queries.shape
    grad_t, room_t = zeros(z, n), zeros(mask.shape[1], n)
    asking, own_table = zeros(n, z), zeros(len(table), z)  # one head's, so that they stay cached
    for h in range(first, last):
        _copy(table[:, h], own_table)
        of_own_table, of_own_biases = zeros(len(table), z), zeros(2, z)
        for b in range(batch):
            tokens = _used(mask[b])
            weights_t, of_scores_t = weights[b, h, :tokens], room_t[:tokens]
            _transpose(grad[b, :, h], grad_t)
            multiply(weights_t[:, :n], grad[b, :, h], of_values[b, :, h])
            multiply(values[b, :tokens, h], grad_t, of_scores_t)  # so far, of the weights
            for i in range(0, n, LANES):
                mean = spread(0)
                for j in range(tokens):
                    mean += load(weights_t, (j, i)) * load(of_scores_t, (j, i))
                for j in range(tokens):
                    of_score = load(weights_t, (j, i)) * (load(of_scores_t, (j, i)) - mean)
                    store(of_scores_t, (j, i), of_score)

            _shift(queries[b, :, h], biases[0, h], scale, asking)
            multiply(of_scores_t[:, :n], asking, of_keys[b, :, h])
            multiply(of_scores_t.T[:n], keys[b, :tokens, h], of_queries[b, :, h])
            _shift(queries[b, :, h], biases[1, h], scale, asking)
            # Here the lanes run along z, so that every store fills one cache line.
            for k in range(0, z, LANES):
                for i in range(n):
                    query, by_table = load(asking, (i, k)), spread(0)
                    for j in range(tokens):
                        of_score, at = of_scores_t[j, i], (rows[b, j] + i, k)
                        by_table += of_score * load(own_table, at)
                        store(of_own_table, at, load(of_own_table, at) + of_score * query)
                    by_keys, by_table = (
                        load(of_queries, (b, i, h, k)) * scale[0],
                        by_table * scale[0],
                    )
                    store(of_queries, (b, i, h, k), by_keys + by_table)
                    store(of_own_biases, (0, k), load(of_own_biases, (0, k)) + by_keys)
                    store(of_own_biases, (1, k), load(of_own_biases, (1, k)) + by_table)
                for j in range(tokens, mask.shape[1]):
                    store(of_keys, (b, j, h, k), spread(0))
                    store(of_values, (b, j, h, k), spread(0))
        _copy(of_own_table, of_table[:, h])
        _copy(of_own_biases, of_biases[:, h])
