"""A document that remembers its row of a table, and how predictions stand beside that row."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from lattice.corpus.documents import Document

ENTITIES = "entities"  # the column of JSON; "entities:ORG" holds the mentions of one label
BETWEEN_MENTIONS = "; "

# A spreadsheet would evaluate such a CSV cell, so it is written after an apostrophe. Apostrophes
# that it already has are included, so that reading takes off just the one that was added.
FORMULA = re.compile(r"(?!-\d+(?:\.\d+)?\Z)'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    read: tuple[int, ...] = ()  # the columns from which the text and its labels came
    sheet: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class RowDocument(Document):
    """It equals the same document from any other format. Several rows may have given it."""

    header: Header = field(kw_only=True, repr=False)
    rows: list[list[str]] = field(kw_only=True, repr=False)

    __hash__ = Document.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Document):
            return NotImplemented
        return (self.text, self.entities, self.id) == (other.text, other.entities, other.id)


def other_fields(document: Document, reserved: Iterable[str]) -> dict[str, object]:
    """What a record had beside its text and labels, under names that are not `reserved`."""
    if not isinstance(document, RowDocument):
        return {} if document.id is None else {"id": document.id}
    fields: dict[str, object] = {}
    taken = set(reserved)
    for i, (name, cell) in enumerate(zip(document.header.names, document.rows[0], strict=False)):
        if i not in document.header.read and (name or cell):
            taken.add(key := unused(name or f"column {i + 1}", taken))
            fields[key] = cell
    return fields


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of name_2, name_3… that is not taken."""
    free, number = name, 1
    while free in taken:
        number += 1
        free = f"{name}_{number}"
    return free
