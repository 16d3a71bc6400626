"""Parquet: each row is read as a record of JSON would be, and counts as a line."""

import json
import os
import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import TEXT_COLUMN, ArrowRow, Document
from lattice.corpus.formats.json import Json, conventions_of
from lattice.corpus.formats.reader import MAX_RECORD, CorpusFile, NotCorpusError, Segment
from lattice.corpus.formats.records import Record, Rows
from lattice.corpus.formats.schemas import LABEL_KEYS
from lattice.corpus.tags import parse_tag
from lattice.errors import Hint, LatticeError
from lattice.io.archives import check_expansion, spooled

_MAGIC = b"PAR1\x15"  # the mark, then the first byte of a page's or the footer's header
_BATCH_ROWS = 256
_loaded = lru_cache(maxsize=1)(json.loads)


@dataclass(frozen=True, kw_only=True)
class Parquet(Json):
    format = "parquet"
    options = ("scheme", "offsets", "text_column")
    features: str = "{}"  # Hugging Face's account of the columns, as JSON

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        return file.member.stream.peek().startswith(_MAGIC)

    @classmethod
    def open(cls, file: CorpusFile) -> "Parquet":
        if not cls.recognizes(file):
            hint = Hint("Leave {format} out.", format=...)
            raise NotCorpusError("not a Parquet file", hint, file.name)
        batches = _batches(file)
        schema = next(batches)
        features = _features(schema)
        conventions = conventions_of(file, schema.names)
        tagged = (schema.metadata or {}).get(TEXT_COLUMN, b"").decode(errors="replace")
        if tagged in schema.names and not conventions.text_key:
            conventions = conventions._replace(text_key=tagged)
        conventions = conventions._replace(tags_key=_tag_column(features, schema.names))
        reader = cls(labelled=False, features=json.dumps(features), conventions=conventions)
        if (first := next(batches, None)) is None:
            return reader
        file.batches = chain([first], batches)
        return reader.settled_by(file, list(reader._rows(first, 1, file.name)))

    def cut(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        row = 1
        for batch in file.batches:
            yield Segment(pickle.dumps(batch), row)
            row += len(batch)

    def rows(self, segment: Segment, file: str) -> Rows:
        return self._rows(pickle.loads(segment.data), segment.line, file)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        documents = super().documents(segment, diagnostics)
        if self.joins or diagnostics.building:
            return documents
        batch = pickle.loads(segment.data)
        return [
            Document(d.text, d.entities, d.id, ArrowRow(batch, row), d.read_from)
            for row, d in enumerate(documents)
        ]

    def parse(self, value: Any) -> Record:
        # A class for the whole text stays a number, so that it cannot pass for a tag.
        named = {
            column: _named(value[column], feature, column)
            for column, feature in _loaded(self.features).items()
            if isinstance(value.get(column), list | dict)
        }
        return super().parse(value | named)

    def _rows(self, batch: Any, first: int, file: str) -> Rows:
        """Only the columns that are read become Python's values."""
        if self.usual_keys:
            names = [name for name in self.usual_keys if name in (self.conventions.text_key, "id")]
        else:
            names = _readable(batch.schema, self.conventions.text_key)
        batch = batch.select(names)
        try:
            rows = batch.to_pylist()
        except (ValueError, OverflowError):  # find the row
            for row in range(len(batch)):
                with _explained(file, first + row):
                    batch.slice(row, 1).to_pylist()
            raise
        for row in rows if "id" in names else ():
            row["id"] = row["id"] if isinstance(row["id"], str | int | None) else str(row["id"])
        return enumerate(rows, first)


def _batches(file: CorpusFile) -> Iterator[Any]:
    """The file's schema, and then its rows, a few at a time."""
    import pyarrow.parquet as pq

    member = file.member
    with ExitStack() as stack:
        source = stack.enter_context(
            member.path.open("rb") if member.path else spooled(member.stream)
        )
        packed, unpacked = source.seek(0, os.SEEK_END), 0
        stack.enter_context(_explained(file.name))
        table = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        check_expansion(file.name, packed, sum(group.total_byte_size for group in groups))
        yield (schema := table.schema_arrow)
        building = file.purpose == "build"
        columns = (
            _readable(schema, conventions_of(file, schema.names).text_key) if building else None
        )
        for batch in table.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
            size = batch.get_total_buffer_size()
            # Run-length coding expands beyond what the footer says, and a build keeps it all.
            check_expansion(file.name, packed, unpacked := unpacked + size * building)
            if size > MAX_RECORD * 4:
                cause = f"{len(batch)} rows hold more than {MAX_RECORD >> 18} MiB"
                raise LatticeError(cause, "Cut the texts into documents.", file.name)
            yield batch


def _readable(schema: Any, wanted: str | None) -> list[str]:
    """Texts and labels may go by any name, but floats are a wide embedding, and bytes an image."""
    kinds = {field.name: str(field.type) for field in schema}
    plain = {n for n, k in kinds.items() if re.search(r"string|int\d", k) and "binary" not in k}
    plain -= {"annotation_id"}  # it would ask for rows to be joined, as JSON's are
    known = {"id", "text", "result_list", wanted, *LABEL_KEYS, *plain}
    return [name for name in kinds if name in known]


def _features(schema: Any) -> dict[str, Any]:
    """The columns that hold a `ClassLabel` at any depth, from Hugging Face's metadata."""
    with suppress(AttributeError, KeyError, TypeError, ValueError, RecursionError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: each for name, each in features.items() if '"names"' in json.dumps(each)}
    return {}


def _inner(feature: Any) -> Any:
    """What a list holds, in any of the forms that versions of `datasets` have written."""
    if isinstance(feature, list) and feature:
        return feature[0]
    return feature.get("feature", feature) if isinstance(feature, dict) else None


def _class_names(feature: Any) -> list[str]:
    names = feature.get("names") if isinstance(feature, dict) else None
    return list(map(str, names)) if isinstance(names, list) else []


def _tag_column(features: dict[str, Any], columns: list[str]) -> str | None:
    names = {
        column: _class_names(_inner(features[column])) for column in columns if column in features
    }
    tagged = [c for c in names if len(names[c]) > 1 and all(map(parse_tag, names[c]))]
    if "ner_tags" in columns or {*tagged} & {*LABEL_KEYS}:
        return None
    return max(tagged, key=lambda column: "ner" in column.lower(), default=None)


def _named(value: Any, feature: Any, column: str) -> Any:
    """`value` with each `ClassLabel`'s name in place of its number."""
    inner = _inner(feature)
    if isinstance(value, dict) and isinstance(inner, dict):
        return {key: _named(each, inner.get(key), column) for key, each in value.items()}
    names = _class_names(inner)
    if not names:
        return [_named(each, inner, column) for each in value] if isinstance(value, list) else value
    numbers = value if isinstance(value, list) else [value]
    if numbers and all(number == -1 for number in numbers):  # how a test set's labels are withheld
        return None
    if bad := [n for n in numbers if not isinstance(n, int) or not 0 <= n < len(names)]:
        cause = f"{column} holds {quoted(bad[0])}, and names only {len(names)} tags"
        raise LatticeError(cause, "Export the dataset again.")
    return [names[number] for number in numbers] if isinstance(value, list) else names[value]


@contextmanager
def _explained(file: str, row: int | None = None) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = f"the Parquet file is cut short or damaged ({str(error).strip()})"
        raise LatticeError(cause, "Download or copy it again.", file, row) from None
