"""Placing mentions in a text. Sheets and language models say what is an entity, but not where."""

from collections.abc import Iterable
from typing import NamedTuple

from lattice.characters import inside_runs
from lattice.corpus.documents import Entity
from lattice.corpus.nesting import in_order
from lattice.texts import Mask, Texts


class Mention(NamedTuple):
    text: str
    label: str


class Alignment(NamedTuple):
    entities: tuple[Entity, ...]  # by start, then longest first
    missing: tuple[Mention, ...]  # those that the text has no place for
    ambiguous: tuple[Mention, ...]  # those that the list alone does not tie to their places


def align(
    text: str, mentions: Iterable[tuple[str, str]], placed: Iterable[Entity] = ()
) -> Alignment:
    """The entities for a list of (mention, label) in text order, beside any `placed` already.

    Mentions are taken longest first. An occurrence is free if it overlaps no entity so far, and
    has no edge inside a run of Latin letters or of digits. A string that is listed under one
    label takes every free occurrence. One that is listed under several takes them in the order
    of the list. Only a string with too few free occurrences goes inside another entity.

    A string is ambiguous if it has several labels, or more places to go than it has entries.
    """
    entities = list(placed)
    covered = bytearray(len(text))
    for entity in entities:
        covered[entity.start : entity.end] = b"\1" * (entity.end - entity.start)
    in_run = inside_runs(Texts.of([text]))
    listed: dict[str, list[str]] = {}
    for string, label in mentions:
        listed.setdefault(string, []).append(label)

    missing, ambiguous = [], []
    for string in sorted(listed, key=len, reverse=True):
        labels, width = listed[string], len(string)
        distinct = [Mention(string, label) for label in dict.fromkeys(labels)]
        starts, choices = _places(text, string, len(labels), covered, in_run, entities)
        if not starts:
            missing += distinct
            continue
        if len(distinct) > 1 or choices > len(labels):
            ambiguous += distinct
        if len(distinct) == 1:
            labels = labels[:1] * len(starts)
        for number, label in enumerate(labels):
            start = starts[min(number, len(starts) - 1)]  # the last may get several labels
            entities.append(Entity(start, start + width, label))
            covered[start : start + width] = b"\1" * width
    return Alignment(tuple(in_order(dict.fromkeys(entities))), tuple(missing), tuple(ambiguous))


def _places(
    text: str, string: str, wanted: int, covered: bytearray, in_run: Mask, entities: list[Entity]
) -> tuple[list[int], int]:
    """The starts for a string that is listed `wanted` times, and how many it could have had."""
    width = len(string)
    starts = occurrences(text, string)
    # `CT` is not meant in `ACTION`, unless it stands nowhere else.
    whole = [s for s in starts if not (in_run[s] or in_run[s + width])]
    free: list[int] = []
    nested: list[int] = []
    for start in whole or starts:
        if covered.find(1, start, start + width) >= 0:
            nested.append(start)
        elif not free or start >= free[-1] + width:
            free.append(start)
    if len(free) >= wanted:
        return (free if whole else free[:wanted]), len(free)
    # Entities seldom cross or share one place, so those occurrences are the last resort.
    clashing = {s for s in nested if any(_clashes(s, s + width, entity) for entity in entities)}
    nested = [start for start in nested if start not in clashing] or ([] if free else nested)
    return sorted(free + nested[: wanted - len(free)]), len(free) + len(nested)


def occurrences(text: str, string: str) -> list[int]:
    """Where a string begins in a text. Two places may overlap."""
    starts = [text.find(string) if string else -1]
    while starts[-1] >= 0:
        starts.append(text.find(string, starts[-1] + 1))
    return starts[:-1]


def _clashes(start: int, end: int, entity: Entity) -> bool:
    crosses = start < entity.start < end < entity.end or entity.start < start < entity.end < end
    return crosses or (start, end) == (entity.start, entity.end)
