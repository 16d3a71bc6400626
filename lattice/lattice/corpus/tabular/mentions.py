"""One column of mentions for each label: how entities become such cells, and come back from them.

A cell has one item for each entity, as in `西宁; 兰州`. Where that would not say which occurrence
is meant, an item has a number: `兰州#2` is the second 兰州 of the text.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.mentions import Mention, align

_BETWEEN = "; "
_NUMBERED = re.compile(r"(.+?)\s*[#＃](\d{1,6})", re.DOTALL)
_ITEM = r"[^;；\r\n]+"
_OTHER_SEPARATORS = re.compile("[,，、|]")


class Placed(NamedTuple):
    entities: tuple[Entity, ...]
    faults: tuple[str, ...] = ()  # why the cells cannot be read
    repeated: tuple[str, ...] = ()  # mentions that have more places in the text than items


def numbers_of(
    text: str, entities: Sequence[Entity], placed: Collection[Entity] = ()
) -> dict[Entity, int]:
    """The number of each entity that a plain list would not put back in its place."""
    mentions = [Mention(text[e.start : e.end], e.label) for e in entities]
    aligned = align(text, mentions, placed)
    unclear = {text[e.start : e.end] for e in {*entities, *placed} ^ {*aligned.entities}}
    unclear |= {mention.text for mention in aligned.ambiguous}
    starts = {string: occurrences(text, string) for string in unclear}
    pairs = zip(entities, mentions, strict=True)
    return {e: starts[m.text].index(e.start) + 1 for e, m in pairs if m.text in unclear}


def cells_of(text: str, mentions: Iterable[tuple[str, str, int | None]]) -> dict[str, str]:
    """The cell of each label, from each entity's text, label and number."""
    items: dict[str, list[str]] = {}
    for item, label, number in mentions:
        if number:
            item += f" #{number}" if f"{item}#{number}" in text else f"#{number}"  # as in 6#1单元
        items.setdefault(label, []).append(item)
    return {label: _BETWEEN.join(each) for label, each in items.items()}


def place(text: str, cells: Mapping[str, str], written: Mapping[Entity, int]) -> Placed:
    """The entities that the cells of some labels mean.

    The row was `written` with some entities, each with its number or 0. What a person did not
    change keeps its offsets, and so do labels that have no cell.
    """
    editable = [entity for entity in written if entity.label in cells]
    fixed = [entity for entity in written if entity.label not in cells]
    filled = {label: cell.strip() for label, cell in cells.items() if cell.strip()}
    as_written = cells_of(text, ((text[e.start : e.end], e.label, written[e]) for e in editable))
    if filled == {label: cell.strip() for label, cell in as_written.items() if cell.strip()}:
        return Placed(tuple(written))

    before: dict[Mention, list[Entity]] = {}
    for entity in editable:
        before.setdefault(Mention(text[entity.start : entity.end], entity.label), []).append(entity)
    listed, faults = Counter[Mention](), []
    for label, cell in filled.items():
        for string, number in _items(text, cell, [m.text for m in before]):
            starts = occurrences(text, string)
            if not starts or (number is not None and not 0 < number <= len(starts)):
                item = string if number is None else f"{string}#{number}"
                faults.append(f"the {label} mention {quoted(item)} is not in the text")
            elif number is None:
                listed[Mention(string, label)] += 1
            else:
                fixed.append(Entity(starts[number - 1], starts[number - 1] + len(string), label))

    numbered = set(fixed)
    known = {mention.text for mention, own in before.items() if not numbered.issuperset(own)}
    before = {
        m: [e for e in own if not written[e] and e not in numbered] for m, own in before.items()
    }
    changed = [m for m, count in listed.items() if count != len(before.get(m, ()))]
    # A changed mention may enclose another, or claim the same string: that one is placed anew too.
    loose = [m for m in listed if any(m.text in other.text for other in changed)]
    fixed += [entity for mention in listed if mention not in loose for entity in before[mention]]
    aligned = align(text, [m for m in loose for _ in range(listed[m])], fixed)

    claims = Counter(mention.text for mention in loose)
    places = Counter((entity.start, entity.end) for entity in aligned.entities)
    shared = [e for e in aligned.entities if places[e.start, e.end] > 1 and e not in fixed]
    unclear = [m.text for m in aligned.ambiguous if claims[m.text] > 1 or m.text in known]
    for string in dict.fromkeys([*unclear, *(text[e.start : e.end] for e in shared)]):
        faults.append(_which(text, string, aligned.entities))
    # An edit may also uncover another occurrence of a mention that it did not change.
    open_to_doubt = numbers_of(text, [e for e in aligned.entities if e not in numbered], numbered)
    repeated = {
        *(m.text for m in aligned.ambiguous),
        *(text[e.start : e.end] for e in open_to_doubt),
    }
    return Placed(aligned.entities, tuple(faults), tuple(sorted(repeated)))


def _which(text: str, string: str, entities: Iterable[Entity]) -> str:
    labels = sorted({e.label for e in entities if text[e.start : e.end] == string})
    if len(labels) > 1:
        return f"{quoted(string)} is listed under {' and '.join(labels)}"
    count = len(occurrences(text, string))
    return f"{quoted(string)} occurs {count} times in the text, and is listed fewer times"


def _items(text: str, cell: str, written: Iterable[str]) -> Iterator[tuple[str, int | None]]:
    """Each mention of a cell, with the number of its occurrence if it has one."""
    # A model's mention may hold a separator, or end in white space. It is still one item.
    odd = {s.strip(): s for s in written if s.strip() and not re.fullmatch(_ITEM, s.strip())}
    odd |= {s.strip(): s for s in written if s != s.strip() and s.strip() not in written}
    whole = (rf"{re.escape(s)}(?:\s*#\d+)?(?=\s*(?:[;；\r\n]|\Z))" for s in odd if s)
    pattern = "|".join([*sorted(whole, key=len, reverse=True), _ITEM])
    for item in filter(None, map(str.strip, re.findall(rf"\s*({pattern})", cell))):
        pieces = [item] if item in text else list(map(str.strip, _OTHER_SEPARATORS.split(item)))
        if (found := _NUMBERED.fullmatch(item)) and found[1] in text:
            pieces = [item]
        for piece in filter(None, pieces):
            found = None if piece in text else _NUMBERED.fullmatch(piece)
            string = found[1] if found else piece
            yield odd.get(string, string), int(found[2]) if found else None


def quotes(text: str, cell: str) -> bool:
    """Whether a cell begins with a mention of the text."""
    string, _ = next(_items(text, cell, ()), ("", None))
    return bool(string) and string in text and not string.isdecimal()  # 1 may be a count


def occurrences(text: str, string: str) -> list[int]:
    starts = [text.find(string)]
    while starts[-1] >= 0:
        starts.append(text.find(string, starts[-1] + 1))
    return starts[:-1]
