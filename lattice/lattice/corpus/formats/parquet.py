"""Parquet: one record per row, as Hugging Face stores datasets. A row counts as a line."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document
from lattice.corpus.formats.reader import MAX_RECORD, CorpusFile, NotCorpusError, Segment
from lattice.corpus.formats.records import Record, RecordReader, first_records, judge
from lattice.corpus.formats.schemas import LABEL_KEYS, TEXT_KEYS, TOKEN_KEYS, read_record
from lattice.errors import Hint, LatticeError
from lattice.io.archives import check_expansion, spooled

MAGIC = b"PAR1\x15"  # the mark, then the first byte of a page's or the footer's header
_BATCH_ROWS = 256


@dataclass(frozen=True, kw_only=True)
class Parquet(RecordReader):
    format = "parquet"
    class_names: tuple[tuple[str, tuple[str, ...]], ...]  # by column, what its numbers stand for

    @classmethod
    def open(cls, file: CorpusFile) -> "Parquet":
        if not file.member.stream.peek().startswith(MAGIC):
            hint = Hint("Leave {format} out.", format=...)
            raise NotCorpusError("not a Parquet file", hint, file.name)
        batches = _batches(file)
        if (first := next(batches, None)) is None:
            return cls(labelled=False, class_names=())
        file.batches = chain([first], batches)
        trial = cls(labelled=False, class_names=_class_names(first.schema))
        with _explained(file.name):
            rows = first.to_pylist()
        return replace(trial, **judge(first_records(enumerate(rows, 1), trial.parse, file.name)))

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
        for column, names in self.class_names:
            numbers = row[column] or []
            if all(number == -1 for number in numbers):  # how a test set's labels are withheld
                row[column] = None if numbers else numbers
            elif bad := [n for n in numbers if not isinstance(n, int) or not 0 <= n < len(names)]:
                cause = f"{column} holds {quoted(bad[0])}, and names only {len(names)} tags"
                raise LatticeError(cause, "Export the dataset again.")
            else:
                row[column] = [names[number] for number in numbers]
        if not isinstance(row.get("id"), str | int | None):
            row["id"] = str(row["id"])
        return read_record(row)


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
    # Tags may go by any name, but a list of numbers may be a wide embedding.
    worded = {name for name in lists if "string" in str(schema.field(name).type.value_type)}
    known = {"id", *TEXT_KEYS, *TOKEN_KEYS, *LABEL_KEYS}
    return [name for name in names if name in known | worded]


def _class_names(schema: Any) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """The names of the numbers in list columns, which Hugging Face keeps in the metadata."""
    found = []
    for column in (name for name in schema.names if name in LABEL_KEYS):
        with suppress(KeyError, TypeError, ValueError, RecursionError):
            feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
            inner = feature[0] if isinstance(feature, list) else feature["feature"]
            if hasattr(schema.field(column).type, "value_field"):
                found.append((column, tuple(map(str, inner["names"]))))
    return tuple(found)


@contextmanager
def _explained(file: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = f"the Parquet file is cut short or damaged ({str(error).strip()})"
        raise LatticeError(cause, "Download or copy it again.", file) from None
