"""Forward-backward and Viterbi for a linear-chain CRF, as compiled loops for the CPU.

Throughout: emissions [B, n, K]; lengths [B], where 0 marks a sample that is only padding;
transitions [K, K], from row to column; start and end [K]. Whatever is forbidden scores -inf.
"""

import numpy as np
from numpy.typing import NDArray

from lattice.kernels import kernel

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Longs = NDArray[np.int64]

# Below this, a sum of scaled probabilities may have lost terms, and is redone in logarithms.
_TINY = 1e-200


@kernel
def forward_backward(
    emissions: Singles,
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
    n, tags = emissions.shape[1:]
    shift = -np.inf
    for i in range(tags):
        for j in range(tags):
            shift = max(shift, transitions[i, j])
    weight, weight_t = np.zeros((tags, tags)), np.zeros((tags, tags))
    for i in range(tags):
        for j in range(tags):
            weight[i, j] = weight_t[j, i] = np.exp(transitions[i, j] - shift)
    outer = np.zeros((tags, tags))  # pairs, before they are multiplied by `weight`
    scaled = np.zeros((n, tags))  # exp(alpha) of the step before, its largest made 1
    reach = np.zeros((n, tags))  # scaled @ weight
    share, back = np.zeros(tags), np.zeros(tags)

    for b in range(len(lengths)):
        last = lengths[b] - 1
        if last < 0:
            continue
        for j in range(tags):
            alpha[b, 0, j] = start[j] + emissions[b, 0, j]
        for t in range(1, last + 1):
            before, into = alpha[b, t - 1], reach[t]
            top = -np.inf
            for i in range(tags):
                top = max(top, before[i])
                into[i] = 0
            for i in range(tags):
                scaled[t, i] = mass = np.exp(before[i] - top)
                for j in range(tags):
                    into[j] += mass * weight[i, j]
            for j in range(tags):
                if into[j] > _TINY:
                    alpha[b, t, j] = np.log(into[j]) + top + shift + emissions[b, t, j]
                    continue
                best, total = -1e300, 0.0
                for i in range(tags):
                    best = max(best, before[i] + transitions[i, j])
                for i in range(tags):
                    total += np.exp(before[i] + transitions[i, j] - best)
                alpha[b, t, j] = np.log(total) + best + emissions[b, t, j]

        top, total = -np.inf, 0.0
        for j in range(tags):
            top = max(top, alpha[b, last, j] + end[j])
        for j in range(tags):
            share[j] = np.exp(alpha[b, last, j] + end[j] - top)
            total += share[j]
        log_z[b] = np.log(total) + top
        for j in range(tags):
            marginals[b, last, j] = share[j] / total

        # Each tag hands its marginal back to its predecessors, in proportion to what they gave it.
        for t in range(last, 0, -1):
            earlier = marginals[b, t - 1]
            for j in range(tags):
                back[j] = share[j] = 0
            for j in range(tags):
                if reach[t, j] > _TINY:
                    share[j] = mass = marginals[b, t, j] / reach[t, j]
                    for i in range(tags):
                        back[i] += mass * weight_t[j, i]
                elif marginals[b, t, j] > 0:
                    arrived = alpha[b, t, j] - emissions[b, t, j]
                    for i in range(tags):
                        given = np.exp(min(alpha[b, t - 1, i] + transitions[i, j] - arrived, 0.0))
                        earlier[i] += marginals[b, t, j] * given
                        pairs[i, j] += marginals[b, t, j] * given
            for i in range(tags):
                mass = scaled[t, i]
                earlier[i] += mass * back[i]
                for j in range(tags):
                    outer[i, j] += mass * share[j]

    for i in range(tags):
        for j in range(tags):
            pairs[i, j] += outer[i, j] * weight[i, j]


@kernel
def viterbi(
    emissions: Singles,
    lengths: Longs,
    transitions: Doubles,
    start: Doubles,
    end: Doubles,
    path: Longs,
) -> None:
    """Fill the zeroed path [B, n] with each sequence's best tags."""
    n, tags = emissions.shape[1:]
    best = np.zeros((n, tags))
    for b in range(len(lengths)):
        for j in range(tags):
            best[0, j] = start[j] + emissions[b, 0, j]
        for t in range(1, lengths[b]):
            here = best[t]
            for j in range(tags):
                here[j] = -np.inf
            for i in range(tags):
                score = best[t - 1, i]
                for j in range(tags):
                    offer = score + transitions[i, j]
                    here[j] = offer if offer > here[j] else here[j]
            for j in range(tags):
                here[j] += emissions[b, t, j]
        for t in range(lengths[b] - 1, -1, -1):
            top = -np.inf
            for i in range(tags):
                onward = end[i] if t == lengths[b] - 1 else transitions[i, path[b, t + 1]]
                if best[t, i] + onward > top:
                    top, path[b, t] = best[t, i] + onward, i
