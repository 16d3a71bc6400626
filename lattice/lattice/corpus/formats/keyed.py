"""What JSON and Parquet share: records whose fields have names, in any of the schemas."""

import pickle
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import mode
from typing import Any, Self

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document
from lattice.corpus.formats.joining import Row, joined
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.reader import CORRECTIONS, CorpusFile, NotCorpusError, Segment
from lattice.corpus.formats.records import (
    LABEL_STUDIO,
    SURROGATE,
    Record,
    RecordReader,
    first_records,
    judge,
)
from lattice.corpus.formats.schemas import UIE, read_record, text_key
from lattice.corpus.formats.spans import ccks_counting
from lattice.errors import LatticeError
from lattice.io.headers import ColumnError, choose_column, unclear

Values = Iterable[tuple[int, Any]]  # each with its line or row

_JOINED_TOGETHER = 1000  # records in a segment


@dataclass(frozen=True, kw_only=True)
class KeyedReader(RecordReader):
    joins: bool = False  # records about one text may stand anywhere, so all are held and joined
    # Set where the texts alone are read: the keys of the first records, and what they are for.
    usual_keys: tuple[str, ...] = ()
    read_from: tuple[str, ...] = ()

    @abstractmethod
    def parts(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        """The file, cut between its values."""

    @abstractmethod
    def values(self, part: Segment, file: str) -> Values: ...

    def judged(self, file: CorpusFile, first: Sequence[tuple[int, Any]]) -> Self:
        """This reader, with all that a file's `first` values settle."""
        values = [value for _, value in first]
        objects = [value for value in values if isinstance(value, dict)]
        conventions = self.conventions._replace(ccks=ccks_counting(objects))
        reader = replace(self, conventions=conventions)
        records = []
        for value in values:
            with suppress(LatticeError):  # raised again below, if it matters
                records.append(reader.parse(value))
        may_skip_labels = file.purpose == "tag" and not file.companions
        if may_skip_labels and (texts := reader._for_texts(objects, records)):
            return texts
        countings = [record.counting for record in records if record.counting]
        units = {"utf-16" if each.utf16 else "code-points" for each in countings if each.proven}
        conventions = conventions._replace(
            unit=conventions.unit or (units.pop() if len(units) == 1 else None),
            usual=mode([each.name for each in countings] or [""]),
        )
        if len(records) < len(values):
            records = first_records(
                first, replace(reader, conventions=conventions).parse, file.name
            )
        reader = replace(reader, conventions=_with_marked_text(conventions, records, file.name))
        repeats = any(r.shape == UIE for r in records) or any("annotation_id" in o for o in objects)
        joins = bool(file.companions) or (repeats and not file.eager)
        reader = replace(reader, joins=joins, **judge(records))
        if reader.labelled and any("predicted" in record.read_from for record in records):
            return replace(reader, variant=CORRECTIONS)
        return reader

    def _for_texts(self, objects: list[dict[str, Any]], records: list[Record]) -> Self | None:
        """A reader of the texts alone, unless it takes their tags to tell tokens from spaces."""
        key = next(filter(None, (text_key(each, self.conventions) for each in objects)), "")
        texts = [each for each in objects if isinstance(each.get(key, 0), str | None)]
        if not texts or any(isinstance(record.content, list) for record in records):
            return None
        # New labels replace old ones. A user's own {"city": "合肥"} could pass for mentions.
        labelled = (record for record in records if record.labels and record.shape != "mentions")
        labels = {other for record in labelled for other in record.read_from[1:]}
        return replace(
            self,
            conventions=self.conventions._replace(text_key=key),
            usual_keys=tuple(dict.fromkeys(other for each in texts for other in each)),
            read_from=(key, *sorted(labels)),
            **judge(records),
        )

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        if not self.joins:
            yield from self.parts(file, size)
            return
        rows = [
            Row(name, line, value, first_records([(line, value)], self.parse, name)[0])
            for name, values in self.sources(file, size)
            for line, value in values
        ]
        records = joined(rows, strict=file.purpose != "tag")
        for start in range(0, len(records), _JOINED_TOGETHER):
            yield Segment(pickle.dumps(records[start : start + _JOINED_TOGETHER]), 1)

    def sources(self, file: CorpusFile, size: int) -> Iterator[tuple[str, Values]]:
        """The values to be joined, and the name of the file that they are from."""
        return ((file.name, self.values(part, file.name)) for part in self.parts(file, size))

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        if self.joins:
            return self.collect(pickle.loads(segment.data), lambda record: record, diagnostics)
        values = self.values(segment, diagnostics.file)
        if not self.read_from:
            return self.collect(values, self.parse, diagnostics)
        documents, key = [], self.read_from[0]
        for line, value in values:
            text = value.get(key) if type(value) is dict else None
            if type(text) is str and not SURROGATE.search(text):  # nearly always, so be quick
                documents.append(Document(text, None, value.get("id"), value, self.read_from))
            else:
                documents += self.collect([(line, value)], self._odd_text, diagnostics)
        return documents

    def parse(self, value: Any) -> Record:
        return read_record(value, self.conventions)

    def _odd_text(self, value: Any) -> Record:
        """A record whose text is null, damaged or absent."""
        key = self.read_from[0]
        if isinstance(value, dict) and isinstance(text := value.get(key), str | None):
            record = Record(
                text or "", None, value.get("id"), fields=value, read_from=self.read_from
            )
            if key in value or not value:
                return record
            if value.keys() <= set(self.usual_keys):  # Spark leaves out a field that is null
                return record.noting("missing_texts", True, quoted(value))
        return self.parse(value)


def _with_marked_text(conventions: Conventions, records: list[Record], file: str) -> Conventions:
    """Where Label Studio's spans are on a title, a task with none says nothing of its body."""
    tasks = (r for r in records if r.shape == LABEL_STUDIO and r.labels and r.read_from)
    marked = list(dict.fromkeys(task.read_from[0] for task in tasks))
    if len(marked) > 1:
        raise unclear("the tasks have spans on several texts:", marked, "text_column", file)
    return conventions if marked in ([], ["text"]) else conventions._replace(text_key=marked[0])


def conventions_of(file: CorpusFile, keys: Iterable[str]) -> Conventions:
    """What the options say about a file whose records have these keys."""
    conventions, names = Conventions.of(file), list(dict.fromkeys(keys))
    if file.options.text_column is None or not names:
        return conventions
    try:
        column = choose_column(names, "", file.options.text_column)
    except ColumnError as error:
        raise NotCorpusError(error.cause, error.hint, file.name) from None
    return conventions._replace(text_key=names[column or 0])
