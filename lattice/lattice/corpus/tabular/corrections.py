"""Reading a table that has a column of mentions for each label, as people type or correct it."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import msgspec

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.records import Record
from lattice.corpus.tabular.mentions import place, quotes
from lattice.corpus.tabular.rows import ENTITIES, HEADINGS, MENTIONS_HEADING, PREDICTED, SCORE
from lattice.errors import LatticeError
from lattice.io.headers import name_unread, role_of
from lattice.io.tables import Row

log = logging.getLogger(__name__)

MAX_NAMED = 200  # rows in one message
HOW_TO_HEAD = "To read a column of mentions, head it entities:LABEL, as in entities:LOC."

_HOW_TO_NUMBER = (
    "To say which occurrence is meant, add its number: 兰州#2 is the text's second 兰州."
)
_USUAL_LABEL = re.compile(
    "PER(SON)?|LOC(ATION)?|ORG(ANI[SZ]ATION)?|GPE|人名|地名|(组织)?机构名", re.IGNORECASE
)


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
        headed = {
            i: m[1] for i, name in enumerate(names) if (m := MENTIONS_HEADING.fullmatch(name))
        }
        spans = max((i for i, name in enumerate(names) if name.lower() == ENTITIES), default=None)
        first = min(headed, default=len(names))
        own = {text, spans, *headed, *(i for i, n in enumerate(names) if n in (PREDICTED, SCORE))}
        blank = tuple(i for i in range(len(names)) if i not in own)
        added_from = first if spans is not None and first < spans else None
        return cls(tuple(names), text, headed, spans, added_from, blank=blank).judged(rows)

    @property
    def columns(self) -> list[int]:
        return [*self.labels, *([] if self.spans is None else [self.spans])]

    def judged(self, rows: Sequence[Sequence[str]]) -> Self:
        """With a decision on each column that `rows` are the first to fill."""
        filled = {i: given for i in self.blank if (given := [r for r in rows if r[i].strip()])}
        if not filled:
            return self
        quoting = {
            i
            for i, given in filled.items()
            if 2 * sum(quotes(r[self.text], r[i]) for r in given) > len(given)
        }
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
        known = (label for label in self.labels.values() if label.casefold() == name.casefold())
        return next(known, name.upper() if _USUAL_LABEL.fullmatch(name) else None)

    def records(self, rows: Iterable[Row], file: str) -> Iterator[tuple[Row, Record]]:
        """Each row's record. All the rows that need a person are named together, at the end."""
        columns, faults, repeated = self, dict[int, str](), dict[int, str]()
        for row in rows:
            if (judged := columns.judged([row.cells])) is not columns:
                names = [self.names[i] or f"column {i + 1}" for i in judged.unread]
                name_unread(file, names, "labels", HOW_TO_HEAD)
                columns = judged
            text, cells = row.cells[self.text], dict[str, str]()
            for i, label in columns.labels.items():
                cells[label] = f"{cells[label]};{row.cells[i]}" if label in cells else row.cells[i]
            try:
                written = {} if self.spans is None else written_spans(text, row.cells[self.spans])
            except msgspec.MsgspecError:
                faults[row.line] = f"the cell under {ENTITIES} is damaged: empty it"
                continue
            placed = place(text, cells, written)
            if placed.faults:
                faults[row.line] = f"{', and '.join(placed.faults)}, in {quoted(text)}"
                continue
            if placed.repeated:
                repeated[row.line] = ", ".join(map(quoted, placed.repeated))
            changed = self.spans is not None and placed.entities != tuple(written)
            yield row, Record(text, list(placed.entities)).noting("corrected_mentions", changed)
        if repeated:
            cause = f"these mentions occur more often than they are listed:{_named(repeated)}"
            taken = (
                "A new mention is marked at every place, and an unchanged one stays where it was."
            )
            log.warning("%s: %s\n%s %s", file, cause, taken, _HOW_TO_NUMBER)
        if faults:
            cause = faults.pop(line := next(iter(faults))) + _named(faults)
            hint = f"Copy each mention from the text, with ; between them. {_HOW_TO_NUMBER}"
            raise LatticeError(cause, hint, file, line)


def written_spans(text: str, cell: str) -> dict[Entity, int]:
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
                    fits[column] += len(written_spans(row[column], row[names.index(ENTITIES)]))
    return [column for column, count in enumerate(fits) if count == max(fits) > 0]


def _named(rows: Mapping[int, str]) -> str:
    shown = "".join(f"\n  line {line}: {what}" for line, what in [*rows.items()][:MAX_NAMED])
    return shown + (f"\n  and {len(rows) - MAX_NAMED:,} more" if len(rows) > MAX_NAMED else "")
