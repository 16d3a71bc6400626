"""How a prediction differs from the gold entities."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from itertools import product

from lattice.drawing.pictures import Labelled

KINDS = MISSED, SPURIOUS, BOUNDARY_ERROR, WRONG_LABEL = (
    "missed",
    "spurious",
    "boundary error",
    "wrong label",
)

_Key = tuple[int, int, str]  # an entity's start, end and label


@dataclass(frozen=True)
class Mistake:
    """A gold entity that was not found, with what stood in its place; or a spurious prediction."""

    kind: str
    gold: Labelled | None
    predicted: tuple[Labelled, ...]

    @property
    def entities(self) -> tuple[Labelled, ...]:
        return self.predicted if self.gold is None else (self.gold, *self.predicted)


def find_mistakes(gold: Iterable[Labelled], predicted: Iterable[Labelled]) -> list[Mistake]:
    """The mistakes in one document, in its order.

    A wrong prediction stands in for the gold entities that it overlaps and that were not found.
    Where entities nest, the closest pairs come first, and each character of an entity is explained
    only once: so a slip in an outer entity is not also blamed for a missed inner one.
    """
    truths = {(e.start, e.end, e.label): e for e in gold}
    guesses = {(e.start, e.end, e.label): e for e in predicted}
    lacking, wrong = truths.keys() - guesses.keys(), guesses.keys() - truths.keys()
    stand_ins: dict[_Key, list[_Key]] = {truth: [] for truth in lacking}
    explained: set[tuple[_Key, int]] = set()
    for truth, guess in sorted(_overlapping(lacking, wrong), key=_distance):
        shared = range(max(truth[0], guess[0]), min(truth[1], guess[1]))
        if explained.isdisjoint(characters := set(product((truth, guess), shared))):
            explained |= characters
            stand_ins[truth].append(guess)
    mistakes = {}
    for truth, own in stand_ins.items():
        kind = MISSED if not own else WRONG_LABEL if own[0][:2] == truth[:2] else BOUNDARY_ERROR
        mistakes[truth] = Mistake(kind, truths[truth], tuple(guesses[key] for key in sorted(own)))
    for guess in wrong.difference(*stand_ins.values()):
        mistakes[guess] = Mistake(SPURIOUS, None, (guesses[guess],))
    return [mistakes[key] for key in sorted(mistakes, key=lambda key: (key[0], -key[1], key[2]))]


def _overlapping(truths: Set[_Key], guesses: Set[_Key]) -> Iterator[tuple[_Key, _Key]]:
    open_keys: list[_Key] = []
    for key in sorted(truths | guesses):
        open_keys = [other for other in open_keys if other[1] > key[0]]
        for other in open_keys:
            if (key in truths) != (other in truths):
                yield (key, other) if key in truths else (other, key)
        open_keys.append(key)


def _distance(pair: tuple[_Key, _Key]) -> tuple[float, bool]:
    """By the share of their characters that they have in common, and then by label."""
    truth, guess = pair
    first, second, third, last = sorted(truth[:2] + guess[:2])
    return -(third - second) / (last - first), truth[2] != guess[2]
