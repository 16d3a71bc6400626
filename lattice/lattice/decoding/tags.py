"""From the scores of BMES tags to entities and their posterior probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from lattice.decoding import crf
from lattice.decoding.scores import ScoredSpans, choose
from lattice.kernels import kernel, summing_kernel
from lattice.texts import Doubles, Floats, Longs, Mask

# While emissions and transitions are this near to 0, products of their exponentials stay in range.
_MOST_EMISSION, _MOST_TRANSITION = 60.0, 20.0


def allowed_transitions(tags: int) -> tuple[Mask, Mask, Mask]:
    """Which tag may follow which [K, K], and which may come first and last [K]."""
    label, role = np.divmod(np.arange(tags) - 1, 4)  # O takes the role of S
    leaves_open, continues = role < 2, (role == 1) | (role == 2)
    allowed = np.where(leaves_open[:, None], continues & (label[:, None] == label), ~continues)
    return allowed, ~continues, ~leaves_open


@dataclass(frozen=True)
class TagScores:
    """A batch's scores of K tags. What the tag scheme forbids scores -inf.

    Probabilities are shares of the paths that are `allowed` [B, n, K], which need not cover the
    padding.
    """

    emissions: Floats  # [B, n, K]
    lengths: Longs  # [B]
    transitions: Doubles  # [K, K], from row to column
    start: Doubles  # [K]
    end: Doubles  # [K]
    threshold: float = 0.0  # the least probability of an entity; with 0, the best path is taken
    thresholds: Doubles | None = None  # those that the user chose, by label

    def with_thresholds(self, thresholds: Doubles) -> "TagScores":
        return replace(self, thresholds=np.nan_to_num(thresholds))

    def entities(self, allowed: Mask | None = None) -> ScoredSpans:
        """By falling probability, each span above its threshold that overlaps none before it.

        A label with no threshold has the entities of the best path, and those go first.
        """
        labels, chosen = len(self.start) // 4, self.thresholds
        floors = np.full(labels, self.threshold, np.float64)
        if chosen is not None:
            floors = np.where(chosen > 0, np.minimum(chosen, self.threshold or 1), floors)
        spans = self._spans(allowed, floors)
        flat = np.zeros((labels, labels), np.bool_)
        priority = spans.score if self.threshold else spans.score + (floors == 0)[spans.label]
        taken = choose(spans, priority, flat, flat)
        return spans.take(taken if chosen is None else taken & (spans.score >= chosen[spans.label]))

    def candidates(self, allowed: Mask | None, floor: float) -> ScoredSpans:
        return self._spans(allowed, np.full(len(self.start) // 4, floor))

    def uncertainty(self, allowed: Mask | None = None) -> Doubles:
        """The entropy of each character's tag, summed by sample [B]."""
        marginals, _ = self._posteriors(allowed)
        terms = marginals * np.log(marginals.clip(min=1e-30))
        entropy: Doubles = -terms.sum((1, 2), np.float64)
        return entropy

    def best_tags(self) -> Longs:
        """[B, n], with O in the padding."""
        tags = np.zeros(self.emissions.shape[:2], np.int64)
        crf.viterbi(self.emissions, self.lengths, self.transitions, self.start, self.end, tags)
        return tags

    def forward_backward(self) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        """log Z [B], alpha and marginals [B, n, K], and each transition's expected count [K, K]."""
        shape, transitions = self.emissions.shape, self.transitions
        out = np.zeros(shape[0]), np.zeros(shape), np.zeros(shape), np.zeros(transitions.shape)
        crf.forward_backward(self.emissions, self.lengths, transitions, self.start, self.end, *out)
        return out

    def _spans(self, allowed: Mask | None, floors: Doubles) -> ScoredSpans:
        """Those that reach their label's floor, or, where that is 0, that lie on the best path."""
        on_path = np.count_nonzero(floors) < len(floors)
        path = self._barring(allowed).best_tags() if on_path else np.empty((0, 0), np.int64)
        places, scores = _list_spans(*self._posteriors(allowed), self.lengths, floors, path)
        return ScoredSpans(places[0], places[1], places[2], places[3], scores)

    def _posteriors(self, allowed: Mask | None) -> tuple[Floats, Floats]:
        """Each tag's probability [B, n, K], and [B, n, labels, 2] the probability that an M, and
        an E, comes after a B rather than after an M."""
        emissions, (samples, n, tags) = self.emissions, self.emissions.shape
        after_begin = np.empty((samples, n, tags // 4, 2), np.float32)
        if np.abs(emissions).max() < _MOST_EMISSION:
            marginals = np.exp(emissions)
            if allowed is not None:
                marginals[: allowed.shape[0], : allowed.shape[1]] *= allowed
            moves = self.transitions, self.start, self.end
            if _scaled_forward_backward(marginals, self.lengths, *moves, after_begin):
                return marginals, after_begin
        _, alpha, exact, _ = self._barring(allowed).forward_backward()
        begin = np.arange(1, tags, 4)[:, None]
        by_begin, by_middle = (
            alpha[:, :-1, before] + self.transitions[before, begin + np.array([1, 2])]
            for before in (begin, begin + 1)
        )
        with np.errstate(invalid="ignore"):  # where neither can be, nothing is read
            after_begin[:, 1:] = np.exp(by_begin - np.logaddexp(by_begin, by_middle))
        return exact.astype(np.float32), after_begin

    def _barring(self, allowed: Mask | None) -> "TagScores":
        if allowed is None:
            return self
        emissions = self.emissions.copy()
        emissions[: allowed.shape[0], : allowed.shape[1]][~allowed] = -np.inf
        return replace(self, emissions=emissions)


@summing_kernel
def _scaled_forward_backward(
    factors: Floats,
    lengths: Longs,
    transitions: Doubles,
    start: Doubles,
    end: Doubles,
    after_begin: Floats,
) -> bool:
    """Turn `factors`, the emissions' exponentials, into marginals, and fill `after_begin`.

    This is `crf.forward_backward` with no logarithms: each step is scaled to a sum of 1. Nothing
    is done, and the result is false, if a transition is too large for that.
    """

    def multiply(vector: Doubles, matrix: Doubles, out: Doubles) -> None:
        for j in range(len(out)):
            out[j] = 0.0
        for k in range(0, len(out), 4):
            p, q, r, s = vector[k], vector[k + 1], vector[k + 2], vector[k + 3]
            for j in range(len(out)):
                out[j] += (
                    p * matrix[k, j]
                    + q * matrix[k + 1, j]
                    + r * matrix[k + 2, j]
                    + s * matrix[k + 3, j]
                )

    def weight(score: float) -> float:
        return np.exp(score) if abs(score) < _MOST_TRANSITION else np.nan

    n, tags = factors.shape[1:]
    labels, count = tags // 4, tags // 2 + 1
    # Place c stands for a closing tag (O, E, S, E, S...) and for an opening one (O, B, S, B, S...).
    wide = count + -count % 4
    across, back = np.zeros((wide, wide)), np.zeros((wide, wide))
    first, last, within = np.zeros(wide), np.zeros(wide), np.zeros((labels, 4))
    for c in range(count):
        first[c], last[c] = weight(start[2 * c - c % 2]), weight(end[2 * c + c % 2])
        for o in range(count):
            across[c, o] = back[o, c] = weight(transitions[2 * c + c % 2, 2 * o - o % 2])
    for k in range(labels):
        for move in range(4):  # B to M, B to E, M to M, M to E
            within[k, move] = weight(transitions[4 * k + 1 + move // 2, 4 * k + 2 + move % 2])
    if np.isnan(across.sum() + first.sum() + last.sum() + within.sum()):
        return False

    alpha, scales = np.zeros((n + 1, tags)), np.ones(n + 1)  # row t + 1 is character t's
    closed, opened, inner = np.zeros(wide), np.zeros(wide), np.zeros((labels, 2))
    for b in range(len(lengths)):
        for t in range(lengths[b]):
            if t:
                multiply(closed, across, opened)
            else:
                opened[:], closed[:] = first, 0
            scale = scales[t]
            total = closed[0] = alpha[t + 1, 0] = opened[0] * scale * factors[b, t, 0]
            for k in range(labels):
                begun, going = alpha[t, 4 * k + 1], alpha[t, 4 * k + 2]
                to_m = begun * within[k, 0] + going * within[k, 2]
                to_e = begun * within[k, 1] + going * within[k, 3]
                after_begin[b, t, k, 0] = begun * within[k, 0] / to_m
                after_begin[b, t, k, 1] = begun * within[k, 1] / to_e
                as_b = opened[2 * k + 1] * scale * factors[b, t, 4 * k + 1]
                as_m = to_m * scale * factors[b, t, 4 * k + 2]
                as_e = to_e * scale * factors[b, t, 4 * k + 3]
                as_s = opened[2 * k + 2] * scale * factors[b, t, 4 * k + 4]
                alpha[t + 1, 4 * k + 1], alpha[t + 1, 4 * k + 2] = as_b, as_m
                alpha[t + 1, 4 * k + 3] = closed[2 * k + 1] = as_e
                alpha[t + 1, 4 * k + 4] = closed[2 * k + 2] = as_s
                total += as_b + as_m + as_e + as_s
            scales[t + 1] = 1 / total

        # Going back, `closed` holds the beta of the closing tags, and `inner` that of B and M.
        closed[:] = last / (closed * last).sum()
        inner[:] = 0
        for t in range(lengths[b] - 1, -1, -1):
            scale = scales[t]
            opened[0] = closed[0] * scale * factors[b, t, 0]
            factors[b, t, 0] = alpha[t + 1, 0] * closed[0]
            for k in range(labels):
                betas = inner[k, 0], inner[k, 1], closed[2 * k + 1], closed[2 * k + 2]
                opened[2 * k + 1] = betas[0] * scale * factors[b, t, 4 * k + 1]
                as_m = betas[1] * scale * factors[b, t, 4 * k + 2]
                as_e = betas[2] * scale * factors[b, t, 4 * k + 3]
                opened[2 * k + 2] = betas[3] * scale * factors[b, t, 4 * k + 4]
                inner[k, 0] = within[k, 0] * as_m + within[k, 1] * as_e
                inner[k, 1] = within[k, 2] * as_m + within[k, 3] * as_e
                for role in range(4):
                    factors[b, t, 4 * k + 1 + role] = alpha[t + 1, 4 * k + 1 + role] * betas[role]
            multiply(opened, back, closed)
        factors[b, lengths[b] :] = 0
    return True


@kernel
def _list_spans(
    marginals: Floats,
    after_begin: Floats,
    lengths: Longs,
    floors: Doubles,
    path: Longs,
) -> tuple[Longs, Doubles]:
    """The sample, start, end and label [4, count] of `TagScores._spans`, and their scores.

    Each is followed back from its last tag, since a further M can only lower its probability.
    """
    least = 1.0
    for floor in floors:
        least = min(least, floor if floor else 1.0)
    most = lengths.sum() * int(1 / least + 1)  # the spans that end at one place add up to 1
    places, scores, count = np.empty((4, most), np.int64), np.empty(most), 0
    for b in range(len(lengths)):
        for last in range(lengths[b]):
            for label in range(len(floors)):
                floor, begin = floors[label], 4 * label + 1
                t, opens, goes_on = last, begin + 3, begin + 2  # S or E, and before that B or M
                whole, rest = marginals[b, t, opens], marginals[b, t, goes_on]
                while True:
                    if (whole >= floor if floor else path[b, t] == opens) and count < len(scores):
                        places[0, count], places[1, count] = b, t
                        places[2, count], places[3, count] = last + 1, label
                        scores[count] = min(whole, 1.0)
                        count += 1
                    if not (rest >= floor if floor else path[b, t] == goes_on):
                        break
                    whole = rest * after_begin[b, t, label, goes_on - begin - 1]
                    t, opens, goes_on, rest = t - 1, begin, begin + 1, rest - whole
    return places[:, :count].copy(), scores[:count].copy()
