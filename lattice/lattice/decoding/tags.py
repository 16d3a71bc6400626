"""From the scores of BMES tags to entities and their posterior probabilities.

Tag 0 is O, and tags 1 + 4t to 4 + 4t are B, M, E and S of label t.
"""

from dataclasses import dataclass, replace

import numpy as np

from lattice.decoding import crf
from lattice.decoding.scores import ScoredSpans
from lattice.kernels import kernel
from lattice.texts import Doubles, Floats, Longs, Mask


def allowed_transitions(tags: int) -> tuple[Mask, Mask, Mask]:
    """Which tag may follow which [K, K], and which may come first and last [K]."""
    label, role = np.divmod(np.arange(tags) - 1, 4)  # O takes the role of S
    leaves_open, continues = role < 2, (role == 1) | (role == 2)
    allowed = np.where(leaves_open[:, None], continues & (label[:, None] == label), ~continues)
    return allowed, ~continues, ~leaves_open


@dataclass(frozen=True)
class TagScores:
    """A batch's scores of K tags. What the tag scheme forbids scores -inf."""

    emissions: Floats  # [B, n, K]
    lengths: Longs  # [B]
    transitions: Doubles  # [K, K], from row to column
    start: Doubles  # [K]
    end: Doubles  # [K]
    threshold: float = 0.0  # the least probability of an entity; with 0, the best path is taken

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

    def doubts(self, allowed: Mask | None = None) -> Doubles:
        """The entropy of each character's tag, among those `allowed`, summed by sample [B]."""
        _, _, marginals, _ = (
            self if allowed is None else self._barring(~allowed)
        ).forward_backward()
        return np.asarray(-(marginals * np.log(marginals.clip(min=1e-300))).sum((1, 2)))

    def candidates(self, allowed: Mask | None, floor: float) -> ScoredSpans:
        """Every span whose probability, among the paths that are `allowed`, is at least `floor`."""
        scores = self if allowed is None else self._barring(~allowed)
        _, alpha, marginals, _ = scores.forward_backward()
        return scores._probable(alpha, marginals, floor)

    def _probable(self, alpha: Doubles, marginals: Doubles, floor: float) -> ScoredSpans:
        most = int(self.lengths.sum() / floor) + 1  # those that end at one place add up to 1
        places, scores = np.empty((4, most), np.int64), np.empty(most)
        arrays = self.emissions, self.lengths, self.transitions, alpha, marginals
        count = _list_spans(*arrays, floor, places, scores)
        sample, start, end, label = places[:, :count].copy()
        return ScoredSpans(sample, start, end, label, scores[:count].copy())

    def _barring(self, barred: Mask) -> "TagScores":
        emissions = self.emissions.copy()
        emissions[: barred.shape[0], : barred.shape[1]][barred] = -np.inf
        return replace(self, emissions=emissions)

    def entities(self, allowed: Mask | None = None) -> ScoredSpans:
        """The entities of each sample's chosen tags, of those that are `allowed` [B, n, K].

        A sample whose tags are allowed anyway keeps its scores. The others' scores are shares
        of what is allowed. `allowed` need not cover the padding.
        """
        _, alpha, marginals, _ = self.forward_backward()
        tags = self._probable_tags(alpha, marginals) if self.threshold else self.best_tags()
        if allowed is not None:
            samples, n, count = allowed.shape
            cells = np.arange(0, allowed.size, count).reshape(samples, n) + tags[:samples, :n]
            if not (fits := allowed.take(cells)).all():
                return self._barring(~(np.expand_dims(fits.all(1), (1, 2)) | allowed)).entities()
        places, scores = np.empty((4, tags.size), np.int64), np.empty(tags.size)
        count = _read_off(tags, self.emissions, self.transitions, alpha, marginals, places, scores)
        sample, start, end, label = places[:, :count].copy()
        return ScoredSpans(sample, start, end, label, scores[:count].copy())

    def _probable_tags(self, alpha: Doubles, marginals: Doubles) -> Longs:
        """By falling probability, each span above the threshold that overlaps none before it."""
        sample, start, end, label, score = self._probable(alpha, marginals, self.threshold)
        tags = np.zeros(self.emissions.shape[:2], np.int64)
        _write_tags((-score).argsort(kind="stable"), sample, start, end, label, tags)
        return tags


@kernel
def _list_spans(
    emissions: Floats,
    lengths: Longs,
    transitions: Doubles,
    alpha: Doubles,
    marginals: Doubles,
    floor: float,
    places: Longs,
    scores: Doubles,
) -> int:
    """Count the spans of at least this probability, and fill them in as `_read_off` does.

    Each is followed back from its last tag, since a further B or M can only lower its probability.
    """
    count = 0
    for b in range(len(lengths)):
        for last in range(lengths[b]):
            for label in range(emissions.shape[2] // 4):
                begin, middle = 4 * label + 1, 4 * label + 2
                t, tag = last, begin + 2
                whole, rest = marginals[b, t, begin + 3], marginals[b, t, tag]
                while True:
                    if whole >= floor and count < len(scores):
                        places[0, count], places[1, count] = b, t
                        places[2, count], places[3, count] = last + 1, label
                        scores[count] = min(whole, 1.0)
                        count += 1
                    if not rest >= floor:
                        break
                    own = emissions[b, t, tag] - alpha[b, t, tag]
                    t -= 1
                    whole = rest * np.exp(alpha[b, t, begin] + transitions[begin, tag] + own)
                    rest *= np.exp(alpha[b, t, middle] + transitions[middle, tag] + own)
                    tag = middle
    return count


@kernel
def _write_tags(
    order: Longs, sample: Longs, start: Longs, end: Longs, label: Longs, tags: Longs
) -> None:
    """Write the tags of each span in turn, if all its characters are still O."""
    for i in order:
        own = tags[sample[i], start[i] : end[i]]
        if not own.any():
            own[:] = 4 * label[i] + 2
            own[0] -= 1
            own[-1] = 4 * label[i] + (3 if len(own) > 1 else 4)


@kernel
def _read_off(
    tags: Longs,
    emissions: Floats,
    transitions: Doubles,
    alpha: Doubles,
    marginals: Doubles,
    places: Longs,
    scores: Doubles,
) -> int:
    """Count the entities of `tags`, and fill in each one's sample, start, end, label and score.

    P(tags[s..e]) = P(tag e) x the product of P(tag t - 1 | tag t) for t in s + 1..e
    """
    count, start, inner = 0, 0, 0.0
    for b in range(len(tags)):
        for t in range(tags.shape[1]):
            tag = tags[b, t]
            if tag == 0:
                continue
            label, role = divmod(tag - 1, 4)
            if role == 0 or role == 3:
                start, inner = t, 0.0
            else:
                before = tags[b, t - 1]
                step = transitions[before, tag] + emissions[b, t, tag]
                inner += alpha[b, t - 1, before] + step - alpha[b, t, tag]
            if role >= 2:
                places[0, count], places[1, count] = b, start
                places[2, count], places[3, count] = t + 1, label
                scores[count] = min(marginals[b, t, tag] * np.exp(inner), 1.0)
                count += 1
    return count
