"""JSON: one record per line, an array of records, or records printed over many lines."""

import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from statistics import mode
from typing import Any, ClassVar, Self

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document
from lattice.corpus.formats.annotators import Row, joined
from lattice.corpus.formats.inline import is_marked
from lattice.corpus.formats.json_syntax import loaded, scan, whole_object
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.reader import (
    CORRECTIONS,
    SAMPLE_BYTES,
    CorpusFile,
    NotCorpusError,
    Segment,
    batches,
    has_content,
)
from lattice.corpus.formats.records import LABEL_STUDIO, Record, RecordReader, Rows, parsed
from lattice.corpus.formats.schemas import TEXT_NAMES, TOKEN_KEYS, UIE, read_record, text_key
from lattice.corpus.formats.spans import ccks_counting
from lattice.errors import LatticeError
from lattice.io.headers import ColumnError, choose_column, role_of, unclear
from lattice.io.text import SURROGATE, decode, split_lines

_DOCUMENT_NAME = re.compile(r"\d+|.+\.(?:json|txt)")
_OPENING = re.compile(r"""[\s\[]*\{\s*["'}]|\s*\[\s*\[\s*"[^\n]*\{""")
_ARRAY = re.compile(r'\s*\[[\s\[{]*"(?:[^"\\\n]|\\.)*+"\s*[,:]')
_KEY = re.compile(r"""["'](\w{1,40})["']\s*:""")
_JSON_LINE = re.compile(r'\s*+(?:\{?\s*+"\w+"\s*:|[][{}],?\s*$)')
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.\w+)?$", re.I)


@dataclass(frozen=True, kw_only=True)
class Json(RecordReader):
    format = "json"
    options: ClassVar[tuple[str, ...]] = ("encoding", "scheme", "offsets", "text_column")
    by_line: bool = False
    keeps_blanks: bool = False  # a pipe's every line is answered, so a blank is an empty record
    joins: bool = False  # records about one text may stand anywhere, so all are held and joined
    # Set where the texts alone are read: the keys of the first records, and what they are for.
    usual_keys: tuple[str, ...] = ()
    read_from: tuple[str, ...] = ()

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        """Prose may begin with a bracket too, so it takes more: a key, or the file's name."""
        if not file.rows:
            return False
        first, head = file.rows[0].strip(), "\n".join(file.rows)
        wanted = file.options.text_column
        if file.eager:
            keys = whole_object(first) or {}
            return bool(keys and wanted) or any(map(_is_known, keys))
        has_key = any(key == wanted or _is_known(key) for key in set(_KEY.findall(head)))
        if _JSON_NAME.search(file.name) and (has_key or first[0] in "[{"):
            return True
        if _ARRAY.match(head) or (len(file.rows) > 1 and all(map(whole_object, file.rows[:3]))):
            return True  # even if no key of theirs is known
        # The start may be damaged, so most of the lines can speak for the file as well.
        like_json = sum(bool(_JSON_LINE.match(row)) for row in file.rows)
        return has_key and (bool(_OPENING.match(head)) or 2 * like_json > len(file.rows))

    @classmethod
    def open(cls, file: CorpusFile) -> "Json":
        first, by_line = first_values(file)
        records = [value for _, value in first if isinstance(value, dict)]
        tasks = [record["data"] for record in records if isinstance(record.get("data"), dict)]
        conventions = conventions_of(file, (key for each in records + tasks for key in each))
        reader = cls(conventions=conventions, by_line=by_line, keeps_blanks=file.eager)
        return reader.settled_by(file, first)

    def settled_by(self, file: CorpusFile, first: Sequence[tuple[int, Any]]) -> Self:
        """This reader, with all that a file's `first` values show."""
        objects = [value for _, value in first if isinstance(value, dict)]
        reader = self._with(ccks=ccks_counting(objects))
        records = []
        for _, value in first:
            with suppress(LatticeError):  # raised again below, if it matters
                records.append(reader.parse(value))
        may_skip_labels = file.purpose == "tag" and not file.companions
        if may_skip_labels and (texts := reader._for_texts(objects, records)):
            return texts
        countings = [record.counting for record in records if record.counting]
        units = {"utf-16" if each.utf16 else "code-points" for each in countings if each.proven}
        unit = self.conventions.unit or (units.pop() if len(units) == 1 else None)
        reader = reader._with(unit=unit, usual=mode([each.name for each in countings] or [""]))
        if len(records) < len(first):
            records = [record for _, record in parsed(first, reader.parse, file.name)]
        # Where Label Studio's spans are on a title, a task with none says nothing of its body.
        tasks = (r for r in records if r.shape == LABEL_STUDIO and r.labels and r.read_from)
        marked = list(dict.fromkeys(task.read_from[0] for task in tasks))
        if len(marked) > 1:
            raise unclear(
                "the tasks have spans on several texts:", marked, "text_column", file.name
            )
        if marked not in ([], ["text"]):
            reader = reader._with(text_key=marked[0])
        repeats = any(r.shape == UIE for r in records) or any("annotation_id" in o for o in objects)
        joins = bool(file.companions) or (repeats and not file.eager)
        reader = replace(reader.settled(records), joins=joins)
        if not reader.labelled and file.purpose != "tag":
            lines = zip(first, records, strict=True)
            inline = ((line, r.content) for (line, _), r in lines if is_marked("".join(r.content)))
            file.findings += (("unread_labels", n, quoted(text)) for n, text in islice(inline, 1))
        if reader.labelled and any("predicted" in record.read_from for record in records):
            return replace(reader, variant=CORRECTIONS)
        return reader

    def _with(self, **conventions: Any) -> Self:
        return replace(self, conventions=self.conventions._replace(**conventions))

    def _for_texts(self, objects: list[dict[str, Any]], records: list[Record]) -> Self | None:
        """A reader of the texts alone, unless it takes their tags to tell tokens from spaces."""
        key = next(filter(None, (text_key(each, self.conventions) for each in objects)), "")
        texts = [each for each in objects if isinstance(each.get(key, 0), str | None)]
        if not texts or any(isinstance(record.content, list) for record in records):
            return None
        # New labels replace old ones. A user's own {"city": "合肥"} could pass for mentions.
        labelled = (record for record in records if record.labels and record.shape != "mentions")
        labels = {other for record in labelled for other in record.read_from[1:]}
        keys = tuple(dict.fromkeys(other for each in texts for other in each))
        reader = self._with(text_key=key).settled(records)
        return replace(reader, usual_keys=keys, read_from=(key, *sorted(labels)))

    def cut(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        """The file, cut between its values."""
        if self.by_line:
            return file.cut(size)
        return batches(scan(file.chunks(), file.name), size, lambda row: len(row[1]))

    def rows(self, segment: Segment, file: str) -> Rows:
        if not self.by_line:
            yield from _values(pickle.loads(segment.data), file, self.conventions.text_key)
            return
        for line, source in enumerate(split_lines(segment.data, file, segment.line), segment.line):
            source = source.strip().lstrip("\ufeff")
            if source[:1] == "{" or has_content(source) or self.keeps_blanks:
                yield line, loaded(source or "{}", file, line)

    def parse(self, value: Any) -> Record:
        return read_record(value, self.conventions)

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        if not self.joins:
            return self.cut(file, size)
        sources = {
            file.name: [row for s in self.cut(file, size) for row in self.rows(s, file.name)]
        }
        for name, data in file.companions.items():
            sources[name] = list(_values(scan(iter([data]), name), name, None))
        rows = [
            Row(name, value, *record)
            for name, own in sources.items()
            for (_, value), record in zip(own, parsed(own, self.parse, name), strict=True)
        ]
        records = joined(rows, strict=file.purpose != "tag")
        return batches(records, size, lambda row: 3 * len(row[1].content))

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        if self.joins:
            return self.collect(pickle.loads(segment.data), diagnostics)
        if not self.read_from:
            return super().documents(segment, diagnostics)
        documents, key, file = [], self.read_from[0], diagnostics.file
        for line, value in self.rows(segment, file):
            text = value.get(key) if type(value) is dict else None
            if type(text) is str and not SURROGATE.search(text):  # nearly always, so be quick
                documents.append(Document(text, None, value.get("id"), value, self.read_from))
            else:
                documents += self.collect(
                    parsed([(line, value)], self._irregular, file), diagnostics
                )
        return documents

    def _irregular(self, value: Any) -> Record:
        """A record to tag, whose text is null, damaged or absent."""
        key = self.read_from[0]
        has_text = isinstance(value, dict) and isinstance(value.get(key), str | None)
        # Spark leaves out a field that is null.
        if not has_text or not (key in value or value.keys() <= set(self.usual_keys)):
            return self.parse(value)
        record = Record(value.get(key) or "", None, value.get("id"))
        record.fields, record.read_from = value, self.read_from
        return record.noting("missing_texts", value and key not in value, quoted(value))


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


def first_values(file: CorpusFile) -> tuple[list[tuple[int, Any]], bool]:
    """The first records with their lines, and whether the file has one per line."""
    wanted = file.options.text_column
    rows = [(n, row.strip()) for n, row in file.numbered_rows]
    if rows and not rows[0][1].startswith("["):
        whole = [(n, value) for n, row in rows if (value := whole_object(row)) is not None]
        opening = sum(row.startswith("{") and row != "{" for _, row in rows)
        if 2 * opening > len(rows) and any(_inner(v, wanted)[0] is v for _, v in whole):
            return whole, True
    sources = scan(file.look_ahead(), file.name)
    first = next(batches(sources, SAMPLE_BYTES // 2, lambda row: len(row[1])), None)
    return list(_values(pickle.loads(first.data) if first else (), file.name, wanted)), False


def _values(sources: Rows, file: str, wanted: str | None) -> Rows:
    for line, source in sources:
        for value in _inner(loaded(decode(source, file, line), file, line), wanted):
            yield line, value


def _is_known(key: str) -> bool:
    return key in (*TOKEN_KEYS, "entities") or bool(role_of(key, {"text": "|".join(TEXT_NAMES)}))


def _inner(value: Any, wanted: str | None) -> list[Any]:
    """The records in a value: itself, unless it is {"data": [records]} or {name: text}."""
    if not isinstance(value, dict) or not value or wanted in value:
        return [value]
    if all(isinstance(v, str) and _DOCUMENT_NAME.fullmatch(k) for k, v in value.items()):
        return [{"id": name, "text": text} for name, text in value.items()]
    for key in ("data", "records", "examples", "documents", "items"):
        match value.get(key):
            case [dict(), *_] as records if not any(map(_is_known, value.keys() - {key})):
                return list(records)
    return [value]
