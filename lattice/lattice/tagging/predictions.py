"""Entities: as arrays while they are worked on, and as the objects that a tagger returns."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, to_builtins

from lattice.texts import Doubles, Ints, Longs, Mask


class Entities(NamedTuple):
    """Those of some texts. `start` and `end` count on through all the texts, laid end to end."""

    start: Longs
    end: Longs
    label: Longs
    score: Doubles
    entry: Ints | None = None  # the dictionary entry that gave each, or -1; None if no entry did

    @classmethod
    def empty(cls) -> "Entities":
        nothing = np.empty(0, np.int64)
        return cls(nothing, nothing, nothing, np.empty(0), nothing)

    @property
    def entries(self) -> Ints:
        return np.full(len(self.start), -1) if self.entry is None else self.entry

    def take(self, chosen: Ints | Mask) -> "Entities":
        return Entities._make(None if column is None else column[chosen] for column in self)

    def joined(self, other: "Entities") -> "Entities":
        pairs = zip((*self[:4], self.entries), (*other[:4], other.entries), strict=True)
        return Entities._make(map(np.concatenate, pairs))

    def ordered(self, labels: Sequence[str] = ()) -> "Entities":
        """By start, then the longest first, then by the names in `labels`, if they are given."""
        if (self.start[1:] > self.start[:-1]).all():
            return self
        names = [np.array(labels)[self.label]] if labels else []
        return self.take(np.lexsort((*names, -self.end, self.start)))

    def mentions(self, texts: list[str]) -> list[str]:
        joined, starts, ends = "".join(texts), self.start.tolist(), self.end.tolist()
        return [joined[start:end] for start, end in zip(starts, ends, strict=True)]

    def overlapping(self, others: "Entities") -> Mask:
        """Which share a character with one of `others`, which are in order and apart."""
        ended = others.end.searchsorted(self.start, "right")
        return np.asarray(ended < others.start.searchsorted(self.end))


# Structs, because frozen dataclasses take ten times as long to make.
class PredictedEntity(Struct, frozen=True, gc=False, omit_defaults=True, repr_omit_defaults=True):
    """`text` is the input's `[start:end]`, and `score` the entity's posterior probability.

    `id` and `name` are those of the dictionary entry that it was found by, or was linked to.
    """

    start: int
    end: int
    label: str
    text: str
    score: float
    id: str | None = None
    name: str | None = None
    link_score: float | None = None


class Prediction(Struct, frozen=True, gc=False):
    text: str
    entities: tuple[PredictedEntity, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "entities": to_builtins(list(self.entities))}

    def _repr_html_(self) -> str:
        from lattice.drawing.pictures import notebook_picture

        return notebook_picture(self.text, self.entities)


class Predictions(list[Prediction]):
    """A list that displays itself in a notebook."""

    def _repr_html_(self) -> str:
        shown = "".join(prediction._repr_html_() for prediction in self[:100])
        return shown + (f"<p>and {len(self) - 100:,} more</p>" if len(self) > 100 else "")


def predictions_of(
    texts: list[str],
    entities: Entities,
    labels: list[str],
    mentions: list[str],
    links: list[list[Any]],
) -> list[Prediction]:
    """From entities in order. `links` is empty, or holds their ids, names and link scores.

    The objects are made a column at a time, which is far quicker than in a loop.
    """
    start, end = entities.start, entities.end
    firsts = [0, len(start)]  # of each text's entities
    if len(texts) > 1:
        bounds = np.array([0, *accumulate(map(len, texts))])
        first = start.searchsorted(bounds)
        origin = bounds[:-1].repeat(np.diff(first))
        start, end, firsts = start - origin, end - origin, first.tolist()
    columns = start.tolist(), end.tolist(), labels, mentions, entities.score.tolist(), *links
    objects = tuple(map(PredictedEntity, *columns))
    return list(map(Prediction, texts, [objects[a:b] for a, b in pairwise(firsts)]))
