"""Which labels a tagger gives, under which names, and from which probability."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lattice.decoding.scores import LEAST_THRESHOLD
from lattice.drawing.languages import listed
from lattice.errors import Hint, LatticeError
from lattice.tagging.predictions import Entities

# 0.7, "PER=0.2", a list of those, or {"*": 0.7, "PER": 0.2}
Threshold = float | str | Mapping[str, float] | Iterable[float | str] | None
# "PER,LOC=地点", a list of those, or {"PER": "PER", "LOC": "地点"}
Selection = str | Mapping[str, str] | Iterable[str] | None
Renaming = dict[str, str | None]  # None for a label that is left out

EVERY_LABEL = "*"


class Labels:
    """The labels by number: first the model's own, and then those that rules add."""

    def __init__(self, own: Sequence[str], selection: Selection, built_in: Renaming) -> None:
        """`selection` speaks of the names that an export's `built_in` renaming has given."""
        self.own, self._built_in = list(own), built_in
        self._selected = _parsed_selection(selection, [*own, *filter(None, built_in.values())])

    @property
    def selects(self) -> bool:
        return bool(self._selected or self._built_in)

    def given_name(self, label: str) -> str | None:
        """The name in the output, or None if the label is left out."""
        name = self._built_in.get(label, label)
        return self._selected.get(name) if name and self._selected else name

    def numbers(self, name: str) -> list[int]:
        """The label whose own name this is, or else those that are renamed to it."""
        if name in self.own:
            return [self.own.index(name)]
        return [
            number
            for number, label in enumerate(self.own)
            if name in (self._built_in.get(label), self.given_name(label))
        ]

    def renaming(self) -> Renaming:
        """That of every label, once the rules have added theirs."""
        known = [name for label in self.own if (name := self._built_in.get(label, label))]
        for name in self._selected:
            if name not in known:
                raise _unknown("labels", name, known)
        return {label: self.given_name(label) for label in self.own}

    def thresholds(self, threshold: Threshold) -> dict[str, float]:
        """By the labels' own names. A label that `threshold` says nothing of is absent."""
        given = _parsed_thresholds(threshold)
        chosen = dict.fromkeys(self.own, given.pop(EVERY_LABEL)) if EVERY_LABEL in given else {}
        for name, value in given.items():
            labels = [label for label in self.own if self.given_name(label) == name]
            if not (labels := labels or [self.own[number] for number in self.numbers(name)]):
                raise _unknown("threshold", name, self.own)
            chosen |= dict.fromkeys(labels, value)
        return chosen


class LabelMap:
    """From the labels' numbers to those of the names that they are given."""

    def __init__(self, renaming: Renaming) -> None:
        kept = list(filter(None, renaming.values()))
        self.names = tuple(dict.fromkeys(kept))
        numbers = {name: number for number, name in enumerate(self.names)}
        self._numbers = np.array([numbers[name] if name else -1 for name in renaming.values()])
        self._keeps_numbers = len(self.names) == len(renaming)
        self._merges = len(self.names) < len(kept)

    def __call__(self, entities: Entities) -> Entities:
        if self._keeps_numbers:
            return entities
        entities = entities._replace(label=self._numbers[entities.label])
        entities = entities.take(entities.label >= 0)
        if self._merges:  # a span that had two labels may now have one twice
            entities = entities.take((-entities.score).argsort(kind="stable"))
            spans = np.stack([entities.start, entities.end, entities.label], 1)
            entities = entities.take(np.unique(spans, axis=0, return_index=True)[1])
        return entities


def _unknown(option: str, name: str, known: Sequence[str]) -> LatticeError:
    cause = Hint(f"{{{option}}} names {name!r}, which the tagger never gives", **{option: ...})
    return LatticeError(cause, f"Its labels are {listed(dict.fromkeys(known), most=20)}.")


def _items(option: object, whole: Sequence[str] = ()) -> list[str]:
    """The parts between commas, also as a Chinese keyboard types them. A `whole` is not cut."""
    several = option if isinstance(option, Iterable) and not isinstance(option, str) else [option]
    items = []
    for given in map(str, several):
        typed = given.replace("，", ",").replace("＝", "=")
        items += [given] if given in whole else [part.strip() for part in typed.split(",")]
    return items


def _parsed_selection(selection: Selection, known: Sequence[str]) -> dict[str, str]:
    if selection is None:
        return {}
    pairs = list(selection.items()) if isinstance(selection, Mapping) else []
    for item in () if isinstance(selection, Mapping) else _items(selection, known):
        old, renamed, new = (item, "", "") if item in known else item.partition("=")
        pairs.append((old.strip(), (new if renamed else old).strip()))
    names: dict[str, str] = {}
    for old, new in pairs:
        if not (old and new and isinstance(new, str)) or names.setdefault(old, new) != new:
            fault = f"gives {old} two names" if old in names else "has an empty name"
            hint = Hint("Write it as {labels}.", labels="PER,LOC=地点")
            raise LatticeError(Hint(f"{{labels}} {fault}", labels=...), hint)
    return names


def _parsed_thresholds(threshold: Threshold) -> dict[str, float]:
    if threshold is None:
        return {}
    pairs: Iterable[tuple[str, float | str]]
    if isinstance(threshold, Mapping):
        pairs = threshold.items()
    else:
        pairs = (item.rpartition("=")[::2] for item in _items(threshold))
    values = {}
    for label, given in pairs:
        try:
            value = float(given)
        except (TypeError, ValueError):
            value = np.nan
        if not 0 <= value <= 1:
            cause = Hint(f"{{threshold}} has {given!r}, which is no probability", threshold=...)
            hint = "Give a number from 0 to 1, as in 0.7, or one for a label, as in PER=0.2."
            raise LatticeError(cause, hint)
        values[label.strip() or EVERY_LABEL] = max(value, LEAST_THRESHOLD)
    return values
