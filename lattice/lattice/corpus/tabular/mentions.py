"""One column of mentions for each label: how entities become such cells, and come back from them.

A cell has one item for each entity, as in `西宁; 兰州`. Where that would not say which occurrence
is meant, an item has a number: `兰州#2` is the second 兰州 of the text.
"""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import msgspec

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.records import Record
from lattice.corpus.mentions import Mention, align, occurrences
from lattice.corpus.tabular.rows import ENTITIES, HEADINGS, MENTIONS_HEADING, PREDICTED, SCORE
from lattice.errors import LatticeError
from lattice.io.headers import name_unread, role_of
from lattice.io.tables import Row, is_blank

log = logging.getLogger(__name__)

MAX_NAMED = 200  # rows in one message
HOW_TO_HEAD = "To read a column of mentions, head it entities:LABEL, as in entities:LOC."

_HOW_TO_NUMBER = (
    "To say which occurrence is meant, add its number: 兰州#2 is the text's second 兰州."
)
_USUAL_LABEL = re.compile(
    "PER(SON)?|LOC(ATION)?|ORG(ANI[SZ]ATION)?|GPE|人名|地名|(组织)?机构名", re.IGNORECASE
)
_MISSPELT_HEADING = re.compile(r"(?:(?i:entities)[-_ ]|实体[:：] ?)([^\W\d].*)")  # not entities_2
_BETWEEN = "; "
_NUMBERED = re.compile(r"(.+?)\s*[#＃](\d{1,6})", re.DOTALL)
_ITEM = r"[^;；\r\n]+"
_OTHER_SEPARATORS = re.compile("[,，、|]")


class _Written(msgspec.Struct):
    start: int
    end: int
    label: str
    text: str | None = None
    occurrence: int = 0


_WRITTEN = msgspec.json.Decoder(list[_Written | tuple[int, int, str]])


@dataclass(frozen=True)
class MentionColumns:
    names: tuple[str, ...]
    text: int
    labels: Mapping[int, str]  # by column
    spans: int | None = None  # the column of JSON that `predict` wrote
    added_from: int | None = None  # the first of `predict`'s columns, which follow the user's
    unread: tuple[int, ...] = ()  # other columns that may hold mentions
    blank: tuple[int, ...] = ()  # those that no row has filled so far

    @classmethod
    def find(cls, names: Sequence[str], text: int, rows: Sequence[Sequence[str]]) -> Self:
        headed = {i: m[1] for i, m in enumerate(map(MENTIONS_HEADING.fullmatch, names)) if m}
        spans = max((i for i, name in enumerate(names) if name.lower() == ENTITIES), default=None)
        first = min(headed, default=len(names))
        own = {text, spans, *headed, *(i for i, n in enumerate(names) if n in (PREDICTED, SCORE))}
        blank = tuple(i for i in range(len(names)) if i not in own)
        added_from = first if spans is not None and first < spans else None
        return cls(tuple(names), text, headed, spans, added_from, blank=blank).extended(rows)

    @property
    def columns(self) -> tuple[int, ...]:
        return (*self.labels, *([] if self.spans is None else [self.spans]))

    def extended(self, rows: Sequence[Sequence[str]]) -> Self:
        """With a decision on each column that `rows` are the first to fill."""
        filled = {i: own for i in self.blank if (own := [r for r in rows if not is_blank(r[i])])}
        if not filled:
            return self
        quotes = {i: sum(_quotes(r[self.text], r[i]) for r in own) for i, own in filled.items()}
        quoting = {i for i, own in filled.items() if 2 * quotes[i] > len(own)}
        named = {i: label for i in filled if (label := self._label_named(self.names[i]))}
        # The columns after `predict`'s first are a person's, added for the corrections.
        new = {i for i in filled if self.added_from is not None and i > self.added_from}
        chosen = (quoting & named.keys()) | (new & (quoting | named.keys()))
        # A customer's name may stand in the text too, so a label's name must vouch for the rest.
        if (chosen or self.labels) and not any(map(MENTIONS_HEADING.fullmatch, self.names)):
            chosen = quoting | named.keys()
        # A note, an id or another text is no label, whatever it holds.
        roles = {i: role_of(self.names[i], HEADINGS) for i in filled if i not in named}
        other = {i for i, role in roles.items() if role in ("text", "remark")}
        labels = {i: named.get(i, self.names[i]) for i in chosen - other if self.names[i]}
        unread = sorted((quoting | new | named.keys()) - other - labels.keys())
        blank = tuple(i for i in self.blank if i not in filled)
        return replace(self, labels={**self.labels, **labels}, unread=tuple(unread), blank=blank)

    def _label_named(self, name: str) -> str | None:
        if misspelt := _MISSPELT_HEADING.fullmatch(name):
            return misspelt[1]
        known = (label for label in self.labels.values() if label.casefold() == name.casefold())
        return next(known, name.upper() if _USUAL_LABEL.fullmatch(name) else None)

    def records(self, rows: Iterable[Row], file: str) -> Iterator[tuple[Row, Record]]:
        """Each row's record. All the rows that need a person are named together, at the end."""
        columns, faults, repeated = self, dict[int, str](), dict[int, str]()
        added, above = self.added_from, None
        for row in rows:
            # Of several rows that gave one text, `predict` fills its columns in the first alone.
            if added and row.cells[self.text] == above and not any(row.cells[added:]):
                continue
            above = row.cells[self.text]
            if (extended := columns.extended([row.cells])) is not columns:
                names = [self.names[i] or f"column {i + 1}" for i in extended.unread]
                name_unread(file, names, "labels", HOW_TO_HEAD)
                columns = extended
            text, cells = row.cells[self.text], dict[str, str]()
            for i, label in columns.labels.items():
                cells[label] = f"{cells[label]};{row.cells[i]}" if label in cells else row.cells[i]
            try:
                written = {} if self.spans is None else _written_spans(text, row.cells[self.spans])
            except msgspec.MsgspecError:
                faults[row.line] = f"the cell under {ENTITIES} is damaged: empty it"
                continue
            placed = _place(text, cells, written)
            if placed.faults:
                faults[row.line] = f"{', and '.join(placed.faults)}, in {quoted(text)}"
                continue
            if placed.repeated:
                repeated[row.line] = ", ".join(map(quoted, placed.repeated))
            changed = self.spans is not None and placed.entities != tuple(written)
            yield row, Record(text, list(placed.entities)).noting("corrected_mentions", changed)
        if repeated:
            cause = f"these mentions occur more often than they are listed:{_named(repeated)}"
            taken = "A new mention is marked at every place, and an unchanged one is not moved."
            log.warning("%s: %s\n%s %s", file, cause, taken, _HOW_TO_NUMBER)
        if faults:
            cause = faults.pop(line := next(iter(faults))) + _named(faults)
            hint = f"Copy each mention from the text, with ; between them. {_HOW_TO_NUMBER}"
            raise LatticeError(cause, hint, file, line)


def _written_spans(text: str, cell: str) -> dict[Entity, int]:
    """The spans under `entities` with their numbers, but for those that a changed text moved."""
    entities = {}
    for each in _WRITTEN.decode(cell) if cell.strip() else ():
        span = _Written(*each) if isinstance(each, tuple) else each
        inside = 0 <= span.start < span.end <= len(text)
        if inside and span.text in (None, text[span.start : span.end]):
            entities[Entity(span.start, span.end, span.label)] = span.occurrence
    return entities


def spanned_columns(names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """The columns in which `predict`'s spans fit best: one of them is the text that it tagged."""
    fits = [0] * len(names)
    for row in rows if ENTITIES in names else ():
        with suppress(msgspec.MsgspecError):
            for column, name in enumerate(names):
                if not MENTIONS_HEADING.fullmatch(name) and name not in (ENTITIES, PREDICTED):
                    fits[column] += len(_written_spans(row[column], row[names.index(ENTITIES)]))
    return [column for column, count in enumerate(fits) if count == max(fits) > 0]


def _named(rows: Mapping[int, str]) -> str:
    shown = "".join(f"\n  line {line}: {what}" for line, what in [*rows.items()][:MAX_NAMED])
    return shown + (f"\n  and {len(rows) - MAX_NAMED:,} more" if len(rows) > MAX_NAMED else "")


class _Placed(NamedTuple):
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


def _place(text: str, cells: Mapping[str, str], written: Mapping[Entity, int]) -> _Placed:
    """The entities that the cells of some labels mean.

    The row was `written` with some entities, each with its number or 0. What a person did not
    change keeps its offsets, and so do labels that have no cell.
    """
    editable = [entity for entity in written if entity.label in cells]
    fixed = [entity for entity in written if entity.label not in cells]
    filled = {label: cell.strip() for label, cell in cells.items() if cell.strip()}
    as_written = cells_of(text, ((text[e.start : e.end], e.label, written[e]) for e in editable))
    if filled == {label: cell.strip() for label, cell in as_written.items() if cell.strip()}:
        return _Placed(tuple(written))

    before: dict[Mention, list[Entity]] = {}
    for entity in editable:
        before.setdefault(Mention(text[entity.start : entity.end], entity.label), []).append(entity)
    listed, faults = Counter[Mention](), []
    for label, cell in filled.items():
        for string, number in _items(text, cell, [m.text for m in before]):
            if is_blank(string) and string not in text:
                continue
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
    plain = {entity for entity in editable if not written[entity]} - numbered
    before = {mention: [e for e in own if e in plain] for mention, own in before.items()}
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
    repeated = {m.text for m in aligned.ambiguous} | {text[e.start : e.end] for e in open_to_doubt}
    return _Placed(aligned.entities, tuple(faults), tuple(sorted(repeated)))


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


def _quotes(text: str, cell: str) -> bool:
    """Whether a cell begins with a mention of the text."""
    string, _ = next(_items(text, cell, ()), ("", None))
    return bool(string) and string in text and not string.isdecimal()  # 1 may be a count
