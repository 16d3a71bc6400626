"""Forward-backward and Viterbi for a linear-chain CRF, as compiled loops for the CPU.

Throughout: emissions [B, n, K]; lengths [B], where 0 marks a sample that is only padding;
transitions [K, K], from row to column; start and end [K]. Whatever is forbidden scores -inf.

The tags are O, and then B, M, E and S of each label, and only what that scheme allows is computed.
Any closing tag (O, E, S) may be followed by any opening one (O, B, S), which is a quarter of all
transitions. Apart from those, a label's M and E follow only its B and M.
"""

import numpy as np

from lattice.kernels import kernel, summing_kernel
from lattice.texts import Doubles, Floats, Longs

# Below this, a sum of scaled probabilities may have lost terms, and is redone in logarithms.
_TINY = 1e-200
_NEVER = -1e300  # stands for -inf, whose difference from itself is NaN


@summing_kernel
def forward_backward(
    emissions: Floats,
    lengths: Longs,
    transitions: Doubles,
    start: Doubles,
    end: Doubles,
    log_z: Doubles,
    alpha: Doubles,
    marginals: Doubles,
    pairs: Doubles,
) -> None:
    """Fill the zeroed log_z [B], alpha and marginals [B, n, K], and pairs [K, K].

    `alpha` holds the log forward scores, `pairs` the expected count of each transition.
    """

    def add_product(left: Doubles, right: Doubles, out: Doubles) -> None:
        """out += left @ right, for the whole batch while four rows of `right` are in the cache."""
        for k in range(0, len(right), 4):
            first, second, third, fourth = right[k], right[k + 1], right[k + 2], right[k + 3]
            for row in range(len(out)):
                p, q, r, s = left[row, k], left[row, k + 1], left[row, k + 2], left[row, k + 3]
                if p or q or r or s:
                    for j in range(out.shape[1]):
                        out[row, j] += p * first[j] + q * second[j] + r * third[j] + s * fourth[j]

    batch, n, tags = emissions.shape
    count = tags // 2 + 1  # of closing tags, and of opening ones
    closing, opening = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for c in range(1, count):
        closing[c], opening[c] = 2 * c + c % 2, 2 * c - c % 2
    shift = -np.inf
    for i in closing:
        for j in opening:
            shift = max(shift, transitions[i, j])
    wide, tall = count + -count % 4, batch + -batch % 4  # in whole fours, for `add_product`
    weight, weight_t = np.zeros((wide, wide)), np.zeros((wide, wide))
    for c in range(count):
        for o in range(count):
            weight[c, o] = weight_t[o, c] = np.exp(transitions[closing[c], opening[o]] - shift)
    scaled = np.zeros((n, tall, wide))  # exp(alpha) of the step before, its largest made 1
    reach = np.zeros((n, batch, wide))  # scaled @ weight
    from_b = np.zeros((n, batch, count))  # how much of an M or an E comes from the B before it
    tops = np.zeros(batch)

    for b in range(batch):
        for j in range(tags if lengths[b] else 0):
            alpha[b, 0, j] = start[j] + emissions[b, 0, j]
    for t in range(1, n):
        for b in range(batch):
            if t < lengths[b]:
                tops[b] = _NEVER
                for i in closing:
                    tops[b] = max(tops[b], alpha[b, t - 1, i])
                for c in range(count):
                    scaled[t, b, c] = np.exp(alpha[b, t - 1, closing[c]] - tops[b])
        add_product(scaled[t], weight, reach[t])
        for b in range(batch):
            if t >= lengths[b]:
                continue
            for o, j in enumerate(opening):
                best, total = tops[b] + shift, reach[t, b, o]
                if total <= _TINY and tops[b] > _NEVER:
                    best, total = _NEVER, 0.0
                    for i in closing:
                        best = max(best, alpha[b, t - 1, i] + transitions[i, j])
                    for i in closing:
                        total += np.exp(alpha[b, t - 1, i] + transitions[i, j] - best)
                alpha[b, t, j] = np.log(total) + best + emissions[b, t, j]
            for i in range(1, tags, 4):
                for j in range(i + 1, i + 3):
                    by_b = alpha[b, t - 1, i] + transitions[i, j]
                    by_m = alpha[b, t - 1, i + 1] + transitions[i + 1, j]
                    best = max(by_b, by_m)
                    lesser = np.exp(min(by_b, by_m) - max(best, _NEVER))
                    alpha[b, t, j] = np.log(1 + lesser) + best + emissions[b, t, j]
                    from_b[t, b, j // 2 + j % 2] = (1 if by_b > by_m else lesser) / (1 + lesser)

    for b in range(batch):
        last = lengths[b] - 1
        if last >= 0:
            best, total = -np.inf, 0.0
            for j in range(tags):
                best = max(best, alpha[b, last, j] + end[j])
            for j in range(tags):
                marginals[b, last, j] = np.exp(alpha[b, last, j] + end[j] - best)
                total += marginals[b, last, j]
            log_z[b] = np.log(total) + best
            for j in range(tags):
                marginals[b, last, j] /= total

    # Each tag hands its marginal back to its predecessors, in proportion to what they gave it.
    outer = np.zeros((wide, wide))  # pairs, before they are multiplied by `weight`
    for t in range(n - 1, 0, -1):
        share, back = np.zeros((tall, wide)), np.zeros((batch, wide))
        for b in range(batch):
            if t >= lengths[b]:
                continue
            for o, j in enumerate(opening):
                if reach[t, b, o] > _TINY:
                    share[b, o] = marginals[b, t, j] / reach[t, b, o]
                elif marginals[b, t, j] > 0:
                    arrived = alpha[b, t, j] - emissions[b, t, j]
                    for i in closing:
                        given = np.exp(min(alpha[b, t - 1, i] + transitions[i, j] - arrived, 0.0))
                        marginals[b, t - 1, i] += marginals[b, t, j] * given
                        pairs[i, j] += marginals[b, t, j] * given
            for i in range(1, tags, 4):
                for j in range(i + 1, i + 3):
                    part = from_b[t, b, j // 2 + j % 2]
                    for source, given in (i, part), (i + 1, 1 - part):
                        marginals[b, t - 1, source] += marginals[b, t, j] * given
                        pairs[source, j] += marginals[b, t, j] * given
        add_product(share, weight_t, back)
        add_product(scaled[t].T, share, outer)
        for b in range(batch):
            for c in range(count):
                marginals[b, t - 1, closing[c]] += scaled[t, b, c] * back[b, c]

    for c in range(count):
        for o in range(count):
            pairs[closing[c], opening[o]] += outer[c, o] * weight[c, o]


@kernel
def viterbi(
    emissions: Floats,
    lengths: Longs,
    transitions: Doubles,
    start: Doubles,
    end: Doubles,
    path: Longs,
) -> None:
    """Fill the zeroed path [B, n] with each sequence's best tags."""
    n, tags = emissions.shape[1:]
    count = tags // 2 + 1
    closing, opening = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for c in range(1, count):
        closing[c], opening[c] = 2 * c + c % 2, 2 * c - c % 2
    block, least, most = np.zeros((count, count)), np.zeros(count), np.zeros(count)
    for c in range(count):
        least[c], most[c] = np.inf, -np.inf
        for o in range(count):
            block[c, o] = score = transitions[closing[c], opening[o]]
            least[c], most[c] = min(least[c], score), max(most[c], score)
    best, opened = np.zeros((n, tags)), np.zeros(count)

    for b in range(len(lengths)):
        for j in range(tags):
            best[0, j] = start[j] + emissions[b, 0, j]
        for t in range(1, lengths[b]):
            assured = -np.inf  # every opening tag gets this much, so most closing tags cannot win
            for c in range(count):
                assured, opened[c] = max(assured, best[t - 1, closing[c]] + least[c]), -np.inf
            for c in range(count):
                score = best[t - 1, closing[c]]
                if score + most[c] >= assured:
                    for o in range(count):
                        offer = score + block[c, o]
                        opened[o] = offer if offer > opened[o] else opened[o]
            for o, j in enumerate(opening):
                best[t, j] = opened[o] + emissions[b, t, j]
            for i in range(1, tags, 4):
                for j in range(i + 1, i + 3):
                    by_b = best[t - 1, i] + transitions[i, j]
                    by_m = best[t - 1, i + 1] + transitions[i + 1, j]
                    best[t, j] = max(by_b, by_m) + emissions[b, t, j]
        for t in range(lengths[b] - 1, -1, -1):
            top = -np.inf
            for i in range(tags):
                onward = end[i] if t == lengths[b] - 1 else transitions[i, path[b, t + 1]]
                if best[t, i] + onward > top:
                    top, path[b, t] = best[t, i] + onward, i
