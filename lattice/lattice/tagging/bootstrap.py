"""How much of a difference in F1 may be the luck of which documents were tested."""

import numpy as np

from lattice.texts import Ints

RESAMPLES, CONFIDENCE, SEED = 10_000, 0.95, 1
_CELLS = 1 << 22  # drawn at a time


def difference_interval(first: Ints, second: Ints) -> tuple[float, float]:
    """The paired bootstrap's percentile interval for the second tagger's F1 less the first's.

    Each has a row for every document: its gold and predicted entities together, and its correct
    ones. Documents with equal rows are drawn as one kind, so the cost hardly grows with the data.
    """
    kinds, counts = np.unique(np.hstack([first, second]), axis=0, return_counts=True)
    random, step = np.random.default_rng(SEED), max(_CELLS // len(kinds), 1)
    sums = []
    for done in range(0, RESAMPLES, step):
        drawn = random.multinomial(len(first), counts / len(first), min(step, RESAMPLES - done))
        sums.append(drawn @ kinds)
    totals = np.concatenate(sums)
    f1 = 2 * totals[:, 1::2] / totals[:, ::2].clip(min=1)
    low, high = np.quantile(f1[:, 1] - f1[:, 0], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
