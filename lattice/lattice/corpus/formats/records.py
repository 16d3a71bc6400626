"""Records as documents, for the formats that hold one record per line or row."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Document, Entity
from lattice.corpus.formats.offsets import Conventions, Counting
from lattice.corpus.formats.reader import Reader, Segment, has_content, is_empty
from lattice.corpus.formats.tokens import assemble, has_positions, without_position
from lattice.corpus.nesting import crossing, in_order, outermost, overlap
from lattice.corpus.tags import MAX_LABEL
from lattice.errors import LatticeError
from lattice.io.text import SURROGATE, split_lines
from lattice.texts import bounds_of

# Their exports hold tasks that give no labels, too: those that are not done, or were rejected.
_TOOLS = LABEL_STUDIO, PRODIGY = "Label Studio", "Prodigy"

Rows = Iterable[tuple[int, Any]]  # records as their file has them, each with its line


@dataclass(slots=True)
class Record:
    """Tokens with their tags, or a text with its entities. `labels` is None if it has neither."""

    content: str | list[str]
    labels: list[str] | list[Entity] | None
    id: Any = None
    shape: str = ""  # the tool or corpus whose form it has
    findings: tuple[tuple[str, str], ...] = ()  # the kind of each finding, and what was found
    counting: Counting | None = None  # of its spans' offsets
    fields: Mapping[str, Any] | None = None  # these two are as on a `Document`
    read_from: tuple[str, ...] = ()

    def noting(self, kind: str, when: object, found: str = "") -> "Record":
        """The record with one more finding, if `when` is true. By default it shows the text."""
        if not when:
            return self
        return replace(self, findings=(*self.findings, (kind, found or quoted(self.content))))


@dataclass(frozen=True, kw_only=True)
class RecordReader(Reader):
    """A format needs only `parse`, if it has one record per line. Any other has its own `rows`."""

    positions: bool = False  # each token ends in its place in its word
    conventions: Conventions = Conventions()  # noqa: RUF009 (it is immutable)

    def rows(self, segment: Segment, file: str) -> Rows:
        lines = enumerate(split_lines(segment.data, file, segment.line), segment.line)
        return (row for row in lines if self.is_record(row[1]))

    def is_record(self, line: str) -> bool:
        return has_content(line)

    def parse(self, row: Any, /) -> Record:
        raise NotImplementedError

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        rows = self.rows(segment, diagnostics.file)
        return self.collect(parsed(rows, self.parse, diagnostics.file), diagnostics)

    def settled(self, first: Sequence[Record]) -> Self:
        """This reader, with what the file's first records show."""
        labelled = [r for r in first if r.labels is not None or r.shape in _TOOLS]
        tokens = [token for r in first if isinstance(r.content, list) for token in r.content[:100]]
        shapes = [r.shape for r in labelled if r.labels] + [r.shape for r in first if r.shape]
        variant = shapes[0] if shapes else ""
        return replace(
            self, labelled=bool(labelled), variant=variant, positions=has_positions(tokens)
        )

    def collect(
        self, numbered: Iterable[tuple[int, Record]], diagnostics: Diagnostics
    ) -> list[Document]:
        """The documents of records, each of which comes with its line."""
        records = list(numbered)
        for line, record in records:
            if diagnostics.building and (record.labels is not None) != self.labelled:
                _refuse_mixed(record, diagnostics, line)
            for kind, found in record.findings:
                diagnostics.add(kind, line, found)
        of_tokens = [each for each in records if isinstance(each[1].content, list)]
        sentences = self._sentences(of_tokens, diagnostics)
        documents = []
        for line, record in records:
            text, entities = record.content, None
            if not isinstance(text, str):
                sentence = next(sentences)
                text, entities = sentence.text, None if record.labels is None else sentence.entities
            elif record.labels is not None:
                entities = distinct_entities(text, record.labels, diagnostics, line)
            if SURROGATE.search(text):
                diagnostics.add("lone_surrogates", line, quoted(text))
                text = SURROGATE.sub("\ufffd", text)
            documents.append(Document(text, entities, record.id, record.fields, record.read_from))
            if diagnostics.building and is_empty(documents[-1]):
                diagnostics.add("empty_records", line)
        return documents

    def _sentences(
        self, records: list[tuple[int, Any]], diagnostics: Diagnostics
    ) -> Iterator[Document]:
        """The records that are made of tokens, all at once."""
        words = list(chain.from_iterable(record.content for _, record in records))
        words = list(map(without_position, words)) if self.positions else words
        tags = list(chain.from_iterable(r.labels or ["O"] * len(r.content) for _, r in records))
        bounds = bounds_of(np.array([len(record.content) for _, record in records]))

        def line_of(token: int) -> int:
            return records[int(np.searchsorted(bounds, token, "right")) - 1][0]

        yield from assemble(words, tags, np.arange(len(words)), bounds, line_of, diagnostics)


def parsed(rows: Rows, parse: Callable[[Any], Record], file: str) -> Iterator[tuple[int, Record]]:
    """Each row's line and record. What `parse` raises is given the row's place."""
    for number, (line, row) in enumerate(rows):
        try:
            yield line, parse(row)
        except LatticeError as error:
            # After a sound record, an odd one is damage rather than a file of another kind.
            kind = LatticeError if number else type(error)
            raise kind(error.cause, error.hint, file, error.line or line) from None


def tagged(tokens: list[str], tags: list[str] | None, shape: str = "") -> Record:
    if tags is not None and len(tokens) != len(tags):
        cause = f"{len(tokens)} tokens but {len(tags)} tags, in {quoted(''.join(tokens))}"
        raise LatticeError(cause, "Give each token one tag.")
    if "" in tokens:
        found = (("empty_tokens", quoted("".join(tokens))),) * tokens.count("")
        return Record([token or " " for token in tokens], tags, None, shape, found)
    return Record(tokens, tags, None, shape)


def label_named(label: Any) -> str:
    if type(label) is int:
        cause = f"a span's label is the number {label}, and the file does not say what it means"
        raise LatticeError(cause, "Replace each number by a name. In Parquet, use a ClassLabel.")
    name = label.strip() if isinstance(label, str) else ""
    if not 0 < len(name) <= MAX_LABEL or SURROGATE.search(name):
        cause = f"a span has the label {quoted(label)}"
        raise LatticeError(cause, f"Give it a name of 1 to {MAX_LABEL} characters.")
    return name


def split_tokens(text: str, count: int | None) -> list[str]:
    """The tokens of a line that has `count` tags: words between spaces, or else its characters."""
    words = [word for word in re.split("[ \x02]", text) if word]
    if len(words) == count:
        return words
    for line in (text, text.rstrip(" ")):
        # Characters a space apart, of which some may be spaces themselves.
        if len(line) % 2 and not line[1::2].strip(" \x02") and count in (None, len(line[::2])):
            return list(line[::2])
    return list(text) if len(text) == count or len(words) == 1 else words


def distinct_entities(
    text: str, given: Sequence[Any], diagnostics: Diagnostics, line: int
) -> tuple[Entity, ...]:
    """A text's entities in order, each only once. Repeats and overlaps are counted."""
    entities: list[Entity] = in_order(given)
    if overlap(entities):
        entities = list(dict.fromkeys(entities))
        repeats = len(given) - len(entities)
        diagnostics.add_many("repeated_spans", repeats, lambda _: (line, quoted(text)))
        outer, crossed = set(outermost(entities)), crossing((e.start, e.end) for e in entities)
        for entity in entities:
            shown = f"{quoted(text[entity.start : entity.end])} {entity.label}"
            if entity not in outer:
                diagnostics.add("overlapping_spans", line, shown)
            if (entity.start, entity.end) in crossed:
                diagnostics.add("crossing_spans", line, shown)
    return tuple(entities)


def _refuse_mixed(record: Record, diagnostics: Diagnostics, line: int) -> None:
    """A build needs a file's records all labelled or all not, but for blanks and open tasks."""
    text = "".join(record.content)
    if record.labels is not None or (text.strip() and record.shape not in _TOOLS):
        fault = "has no labels" if record.labels is None else "has labels"
        cause = f"{quoted(text)} {fault}, unlike the first records of the file"
        hint = (
            "Keep labelled and unlabelled records in separate files. "
            "A text with no entities has an empty list of them."
        )
        raise LatticeError(cause, hint, diagnostics.file, line)
    if text.strip() and record.shape == LABEL_STUDIO:
        diagnostics.add("unannotated_tasks", line, quoted(text))
