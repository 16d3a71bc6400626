"""What every writer takes: a document, the entities to write, and the record's other fields."""

import datetime
import json
import pickle
import tempfile
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lattice.corpus.documents import ArrowRow, Document
from lattice.corpus.nesting import in_order
from lattice.corpus.writers import Result

T = TypeVar("T")


class Span(msgspec.Struct, omit_defaults=True, gc=False):
    """An entity as it is written. Gold has no score, and only a dictionary gives a link."""

    start: int
    end: int
    label: str
    text: str
    score: float | None = None
    id: str | None = None
    name: str | None = None
    link_score: float | None = None
    occurrence: int | None = None  # in a sheet, the number that its mention was given

    @property
    def link(self) -> dict[str, Any]:
        given = {"id": self.id, "name": self.name, "link_score": self.link_score}
        return {key: value for key, value in given.items() if value is not None}


class Record(msgspec.Struct, gc=False):
    document: Document
    entities: list[Span]
    predicted: list[Span] | None = None  # in a file to correct, where `entities` is the gold
    score: float | None = None

    @property
    def beside(self) -> dict[str, Any]:
        """What a file to correct shows beside the gold."""
        return {} if self.predicted is None else {"predicted": self.predicted, "score": self.score}

    @property
    def summary(self) -> str:
        """The predicted entities on one line, for a person to read."""
        return "; ".join(" ".join([f"{e.label}:", *e.text.split()]) for e in self.predicted or ())


Parts = Iterable[list[Record]]


def records_of(part: Sequence[Result], *, to_correct: bool = False) -> list[Record]:
    found = msgspec.convert([r.entities for r in part], list[list[Span]], from_attributes=True)
    if not to_correct:
        return list(map(Record, [result.document for result in part], found))
    records = []
    for (document, _, score), predicted in zip(part, found, strict=True):
        ordered = in_order(document.entities or ())
        gold = [Span(e.start, e.end, e.label, document.text[e.start : e.end]) for e in ordered]
        records.append(Record(document, gold, predicted, None if score is None else float(score)))
    return records


def fields_of(part: Sequence[Record]) -> Iterator[Mapping[str, Any]]:
    """All the fields of each record as Python values, and its id if none of them holds that."""
    batch, columns = None, {}
    for record in part:
        fields, id = record.document.fields or {}, record.document.id
        if isinstance(fields, ArrowRow):
            if fields.batch is not batch:  # a whole column converts far faster than its cells
                batch = fields.batch
                columns = dict(zip(fields, map(python_values, batch.columns), strict=True))
            fields = {name: column[fields.index] for name, column in columns.items()}
        if id is not None and "id" not in fields and "id" not in map(str.lower, fields):
            fields = {"id": id, **fields}
        yield fields


def other_fields(part: Sequence[Record], reserved: Collection[str]) -> Iterator[dict[str, Any]]:
    """What each record has beside its text and labels, under names that are not `reserved`."""
    for record, fields in zip(part, fields_of(part), strict=True):
        read = record.document.read_from
        others = {key: value for key, value in fields.items() if key not in read}
        if others and not others.keys().isdisjoint(reserved):
            others = dict(zip(renamed(others, reserved), others.values(), strict=True))
        yield others


def python_values(column: Any) -> list[Any]:
    """An Arrow array as a list."""
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # Python's times have no nanoseconds, and end in 9999
        return list(column.cast("string").to_pylist())


def renamed(names: Collection[str], reserved: Collection[str]) -> list[str]:
    """`names`, with a number after those that are `reserved`."""
    return [unused(name, {*names, *reserved}) if name in reserved else name for name in names]


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of name_2, name_3… that is not taken."""
    free, number = name, 1
    while free in taken:
        number += 1
        free = f"{name}_{number}"
    return free


def _plain(value: Any) -> str:
    """What JSON has no type for, such as pandas' subclass of datetime."""
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")


def as_json(value: object) -> bytes:
    """One line, with Chinese unescaped."""
    try:
        return msgspec.json.format(_ENCODER.encode(value), indent=0)
    except UnicodeEncodeError:  # half of a UTF-16 pair, which only an escape can write
        return json.dumps(msgspec.to_builtins(value, enc_hook=_plain)).encode()


def as_string(value: object) -> str:
    """Any field's value, for a column of text."""
    if isinstance(value, list | tuple | dict | bool | bytes):
        return as_json(value).decode().strip('"')
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def spooled(items: Iterable[T], folder: Path | None = None) -> Iterator[T]:
    """The same items, but only after all of them have been made. Meanwhile they wait on disk.

    A table names its columns before its first row, and any JSON record may bring a new key.
    """
    with tempfile.TemporaryFile(dir=folder) as file:
        count = 0
        for item in items:
            pickle.dump(item, file)
            count += 1
        file.seek(0)
        for _ in range(count):
            yield pickle.load(file)
