"""Parquet: one record per row, as Hugging Face stores datasets. A row counts as a line."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document
from lattice.corpus.formats.joining import Row
from lattice.corpus.formats.json import JoinedJson
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.reader import MAX_RECORD, CorpusFile, NotCorpusError, Segment
from lattice.corpus.formats.records import Record, RecordReader, first_records, judge
from lattice.corpus.formats.schemas import LABEL_KEYS, TEXT_KEYS, TOKEN_KEYS, UIE, read_record
from lattice.corpus.tags import parse_tag
from lattice.errors import Hint, LatticeError
from lattice.io.archives import check_expansion, spooled

MAGIC = b"PAR1\x15"  # the mark, then the first byte of a page's or the footer's header
_BATCH_ROWS = 256
_loaded = lru_cache(maxsize=1)(json.loads)


@dataclass(frozen=True, kw_only=True)
class Parquet(RecordReader):
    format = "parquet"
    features: str = "{}"  # Hugging Face's account of the columns, as JSON
    tag_column: str | None = None  # of numbered tags, where it has no usual name

    @classmethod
    def open(cls, file: CorpusFile) -> RecordReader:
        if not file.member.stream.peek().startswith(MAGIC):
            hint = Hint("Leave {format} out.", format=...)
            raise NotCorpusError("not a Parquet file", hint, file.name)
        batches = _batches(file)
        if (first := next(batches, None)) is None:
            return cls(labelled=False)
        file.batches = chain([first], batches)
        features = _features(first.schema)
        trial = cls(
            labelled=False,
            features=json.dumps(features),
            tag_column=_tag_column(features, first.schema.names),
            conventions=Conventions(file.options.offsets),
        )
        with _explained(file.name):
            rows = first.to_pylist()
        judged = judge(first_records(enumerate(rows, 1), trial.parse, file.name))
        if judged["variant"] == UIE:
            return JoinedParquet(conventions=trial.conventions, **judged)
        return replace(trial, **judged)

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        """Batches of rows, in Arrow's stream format."""
        import pyarrow as pa

        row = 1
        for batch in file.batches:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield Segment(sink.getvalue().to_pybytes(), row)
            row += len(batch)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        import pyarrow as pa

        with _explained(diagnostics.file):
            rows = pa.ipc.open_stream(segment.data).read_all().to_pylist()
        return self.collect(enumerate(rows, segment.line), self.parse, diagnostics)

    def parse(self, row: dict[str, Any]) -> Record:
        for column, feature in _loaded(self.features).items():
            # A class for the whole text stays a number, so that it cannot pass for a tag.
            if isinstance(row.get(column), list | dict):
                row[column] = _named(row[column], feature, column)
        if self.tag_column:
            row["ner_tags"] = row.pop(self.tag_column)
        if not isinstance(row.get("id"), str | int | None):
            row["id"] = str(row["id"])
        return read_record(row, self.conventions)


@dataclass(frozen=True, kw_only=True)
class JoinedParquet(JoinedJson):
    """UIE's rows, which are joined by their text as they are in JSON."""

    format = "parquet"

    def rows(self, file: CorpusFile, size: int) -> Iterator[Row]:
        with _explained(file.name):
            values = chain.from_iterable(batch.to_pylist() for batch in file.batches)
            yield from ((file.name, *row) for row in enumerate(values, 1))


def _batches(file: CorpusFile) -> Iterator[Any]:
    """The columns that a record can use, a few rows at a time."""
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
        columns = _columns(table.schema_arrow, file.name)
        for batch in table.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
            unpacked += batch.nbytes  # run-length coding expands beyond what the footer says
            check_expansion(file.name, packed, unpacked)
            if batch.nbytes > MAX_RECORD * 4:
                cause = f"{len(batch)} rows hold more than {MAX_RECORD >> 18} MiB"
                raise LatticeError(cause, "Cut the texts into documents.", file.name)
            yield batch.replace_schema_metadata(table.schema_arrow.metadata)


def _columns(schema: Any, file: str) -> list[str]:
    names: list[str] = schema.names
    lists = {field.name for field in schema if hasattr(field.type, "value_field")}
    if not {*names} & {*TEXT_KEYS} and not lists & {*TOKEN_KEYS}:
        raise NotCorpusError(
            f"no column holds a text or a list of tokens: there are {quoted(names)}",
            "Give each sentence one row, with the list columns tokens and ner_tags.",
            file,
        )
    # Labels may go by any name, but floats are a wide embedding, and bytes an image.
    kinds = {field.name: str(field.type) for field in schema if "binary" not in str(field.type)}
    plain = {name for name, kind in kinds.items() if re.search(r"string|int\d", kind)}
    plain -= {"annotation_id"}  # it would ask for rows to be joined, as JSON's are
    known = {"id", "result_list", *TEXT_KEYS, *TOKEN_KEYS, *LABEL_KEYS, *plain}
    return [name for name in names if name in known]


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
def _explained(file: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = f"the Parquet file is cut short or damaged ({str(error).strip()})"
        raise LatticeError(cause, "Download or copy it again.", file) from None
