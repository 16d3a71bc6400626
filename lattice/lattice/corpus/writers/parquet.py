"""Results as Parquet: every column with its type, and `entities` as a list of structs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from lattice.corpus.documents import TEXT_COLUMN, ArrowRow
from lattice.corpus.writers import Output
from lattice.corpus.writers.records import (
    Parts,
    Record,
    Span,
    as_string,
    fields_of,
    python_values,
    renamed,
    spooled,
)

ROW_GROUP_BYTES = 32 << 20  # in memory; a row group is held until it is this large

_SPAN = {"start": "int64", "end": "int64", "label": "string", "text": "string", "score": "double"}
_LINK = {"id": "string", "name": "string", "link_score": "double"}
_MISFIT = (pa.ArrowException, OverflowError, TypeError, UnicodeEncodeError)


def write_parquet(
    parts: Parts, file: BinaryIO, output: Output, *, ids: bool, source: Path | None
) -> None:
    """The rows wait on disk until the last has shown what columns and types they all need."""
    types: dict[str, Any] = {}
    metadata: dict[bytes, bytes] = {}

    def tables() -> Iterator[Any]:
        for part in parts:
            for _, records in groupby(part, _schema):
                yield _table(list(records), output, ids=ids)
        if not types:
            yield _with_entities(_no_rows(source), [], output, ids=ids)

    def noted(table: Any) -> Any:
        for field in table.schema:
            types[field.name] = _common(types.get(field.name, field.type), field.type)
        metadata.update(table.schema.metadata or {})
        return table

    # Beside the output there is room, and the system's temporary folder may be memory.
    path = Path(str(getattr(file, "name", "")))
    waiting = spooled(map(noted, tables()), path.parent if path.is_file() else None)
    first = next(waiting)
    own = [name for name in _own_names(output) if name in types]
    names = [name for name in types if name not in own] + own
    schema = pa.schema([(name, _storable(types[name])) for name in names], metadata)
    with pq.ParquetWriter(file, schema) as writer:
        group, size = list[Any](), 0
        for table in chain([first], waiting):
            if size >= ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
            group.append(pa.table([_column(table, field) for field in schema], schema=schema))
            size += table.nbytes
        writer.write_table(pa.concat_tables(group))


def arrow_table(rows: Sequence[ArrowRow]) -> Any:
    """Rows of one schema, as the slices of their batches."""
    runs = groupby(enumerate(rows), lambda each: (id(each[1].batch), each[1].index - each[0]))
    starts = ((next(run)[1], 1 + sum(1 for _ in run)) for _, run in runs)
    return pa.Table.from_batches([row.batch.slice(row.index, count) for row, count in starts])


def _schema(record: Record) -> Any:
    fields = record.document.fields
    return fields.batch.schema if isinstance(fields, ArrowRow) else None


def _table(records: Sequence[Record], output: Output, *, ids: bool) -> Any:
    documents = [record.document for record in records]
    if rows := [each.fields for each in documents if isinstance(each.fields, ArrowRow)]:
        table = arrow_table(rows)
    else:
        fields = list(fields_of(records))
        keys = dict.fromkeys(chain.from_iterable(fields))
        table = pa.table({key: _array([each.get(key) for each in fields]) for key in keys})
    if output.redact or output.to_correct:  # the old labels would leak, or rival the new
        labels = {key for document in documents for key in document.read_from[1:]}
        table = table.drop_columns([name for name in table.column_names if name in labels])
    # The offsets need their text, which a list of tokens is not.
    texts, [key] = [each.text for each in documents], documents[0].read_from[:1] or [None]
    if key not in table.column_names or [as_string(v) for v in table[key].to_pylist()] != texts:
        key, table = "text", _appended(table, {"text": pa.array(texts, pa.string())})
    metadata = {k: v for k, v in (table.schema.metadata or {}).items() if k != TEXT_COLUMN}
    table = table.replace_schema_metadata(metadata | ({} if key == "text" else {TEXT_COLUMN: key}))
    return _with_entities(table, records, output, ids=ids)


def _no_rows(source: Path | None) -> Any:
    if source:
        with suppress(pa.ArrowException, OSError):  # it is no Parquet file
            return pq.read_schema(source).empty_table()
    return pa.table({"text": pa.array([], pa.string())})


def _own_names(output: Output) -> list[str]:
    return ["entities", "predicted", "score"] if output.to_correct else ["entities"]


def _with_entities(table: Any, records: Sequence[Record], output: Output, *, ids: bool) -> Any:
    own = {"entities": _spans([record.entities for record in records], ids=ids)}
    if output.to_correct:
        own["predicted"] = _spans([record.predicted or [] for record in records], ids=ids)
        own["score"] = pa.array([record.score for record in records], pa.float64())
    return _appended(table, own)


def _appended(table: Any, columns: dict[str, Any]) -> Any:
    arrays, names = [*table.columns, *columns.values()], renamed(table.column_names, columns)
    return pa.table(arrays, [*names, *columns], metadata=table.schema.metadata)


def _spans(lists: Sequence[Sequence[Span]], *, ids: bool) -> Any:
    ids = ids or any(span.id is not None or span.name is not None for s in lists for span in s)
    keys = _SPAN | _LINK if ids else _SPAN
    struct = pa.struct({key: pa.type_for_alias(name) for key, name in keys.items()})
    return pa.array(msgspec.to_builtins(lists), pa.list_(struct))


def _array(values: list[Any]) -> Any:
    """A column of one type, or else of text."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) < 2 or kinds == {int, float}:  # Arrow would cut a time down to a date beside it
        with suppress(*_MISFIT):
            return pa.array(values)
    return _strings(values)


def _strings(values: list[Any]) -> Any:
    return pa.array([None if value is None else as_string(value) for value in values], pa.string())


def _common(first: Any, second: Any) -> Any:
    """The type that holds both, or else text."""
    if first == second:
        return first
    schemas = [pa.schema({"": first}), pa.schema({"": second})]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _storable(type: Any) -> Any:
    """Parquet has no struct without fields, which is what JSON's `{}` would be."""
    return pa.string() if "struct<>" in str(type) else type


def _column(table: Any, field: Any) -> Any:
    if field.name not in table.column_names:
        return pa.nulls(len(table), field.type)
    column = table[field.name]
    if column.type == field.type:
        return column
    values = python_values(column)
    if field.type == pa.string():
        return _strings(values)
    try:
        return pa.array(values, field.type)
    except _MISFIT:  # a whole number above 2 ** 53, in a column that has fractions too
        return column.cast(field.type, safe=False)
