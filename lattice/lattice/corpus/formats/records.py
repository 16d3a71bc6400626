"""Records as documents, for the formats that hold one record per line or row."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Block, Document, Entity
from lattice.corpus.formats.offsets import Conventions, Counting
from lattice.corpus.formats.reader import Reader, Segment, has_content, is_empty
from lattice.corpus.formats.tokens import Sentences, assemble, has_positions, without_position
from lattice.corpus.nesting import crossing
from lattice.corpus.tags import MAX_LABEL, flatten
from lattice.errors import LatticeError
from lattice.io.text import split_lines
from lattice.texts import bounds_of

Raw = TypeVar("Raw")

# Their exports hold tasks that give no labels, too: those that are not done, or were rejected.
_TOOLS = LABEL_STUDIO, PRODIGY = "Label Studio", "Prodigy"

SURROGATE = re.compile("[\ud800-\udfff]")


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


def tagged(tokens: list[str], tags: list[str] | None, id: Any = None, shape: str = "") -> Record:
    if tags is not None and len(tokens) != len(tags):
        cause = f"{len(tokens)} tokens but {len(tags)} tags, in {quoted(''.join(tokens))}"
        raise LatticeError(cause, "Give each token one tag.")
    if "" in tokens:
        found = (("empty_tokens", quoted("".join(tokens))),) * tokens.count("")
        return Record([token or " " for token in tokens], tags, id, shape, found)
    return Record(tokens, tags, id, shape)


def label_named(label: Any) -> str:
    name = str(label).strip() if type(label) in (str, int) else ""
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


@dataclass(frozen=True, kw_only=True)
class RecordReader(Reader):
    positions: bool = False
    conventions: Conventions = Conventions()  # noqa: RUF009 (it is immutable)

    def collect(
        self,
        rows: Iterable[tuple[int, Raw]],
        parse: Callable[[Raw], Record],
        diagnostics: Diagnostics,
    ) -> list[Document]:
        """The documents of numbered rows. What `parse` raises is given the row's place."""
        records: list[Record] = []
        lines: list[int] = []
        for line, row in rows:
            try:
                records.append(record := parse(row))
                if diagnostics.building:
                    self._check_labels(record, diagnostics, line)
            except LatticeError as error:
                file = error.file or diagnostics.file
                raise LatticeError(error.cause, error.hint, file, error.line or line) from None
            lines.append(line)
            for kind, found in record.findings:
                diagnostics.add(kind, line, found)
        sentences = self._assemble(records, lines, diagnostics)
        documents = []
        for record, line in zip(records, lines, strict=True):
            text, entities = record.content, None
            if not isinstance(text, str):
                sentence = next(sentences)
                text, entities = sentence.text, None if record.labels is None else sentence.entities
            elif record.labels is not None:
                entities = checked(text, record.labels, diagnostics, line)
            if SURROGATE.search(text):
                diagnostics.add("lone_surrogates", line, quoted(text))
                text = SURROGATE.sub("\ufffd", text)
            documents.append(Document(text, entities, record.id, record.fields, record.read_from))
            if diagnostics.building and is_empty(documents[-1]):
                diagnostics.add("empty_records", line)
        return documents

    def _check_labels(self, record: Record, diagnostics: Diagnostics, line: int) -> None:
        if (record.labels is not None) == self.labelled:
            return
        if record.labels is None and not "".join(record.content).strip():
            return
        if record.labels is None and record.shape in _TOOLS:
            if record.shape == LABEL_STUDIO:
                diagnostics.add("unannotated_tasks", line, quoted(record.content))
            return
        fault = "has no labels" if self.labelled else "has labels"
        raise LatticeError(
            f"{quoted(''.join(record.content))} {fault}, unlike the first records of the file",
            "Keep labelled and unlabelled records in separate files. "
            "A text with no entities has an empty list of them.",
        )

    def _assemble(
        self, records: list[Record], lines: list[int], diagnostics: Diagnostics
    ) -> Iterator[Document]:
        """The records that are made of tokens, all at once."""
        chosen = [i for i, record in enumerate(records) if isinstance(record.content, list)]
        if not chosen:
            return iter(())
        words = list(chain.from_iterable(records[i].content for i in chosen))
        tag_lists: Iterable[Any] = (
            records[i].labels or ["O"] * len(records[i].content) for i in chosen
        )
        tags = list(chain.from_iterable(tag_lists))
        bounds = bounds_of(np.array([len(records[i].content) for i in chosen]))
        ids = np.arange(len(words))

        def line_of(token: int) -> int:
            return lines[chosen[int(np.searchsorted(bounds, token, "right")) - 1]]

        words = list(map(without_position, words)) if self.positions else words
        return iter(assemble(Sentences(words, tags, ids, bounds, line_of), diagnostics))


@dataclass(frozen=True, kw_only=True)
class LineReader(RecordReader):
    """A format with one record per line."""

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        lines = enumerate(split_lines(segment.data, diagnostics.file, segment.line), segment.line)
        return self.collect(
            (row for row in lines if self.is_record(row[1])), self.parse, diagnostics
        )

    def is_record(self, line: str) -> bool:
        return has_content(line)

    @abstractmethod
    def parse(self, line: str) -> Record: ...


def first_records(
    rows: Iterable[tuple[int, Raw]], parse: Callable[[Raw], Record], file: str
) -> list[Record]:
    """The records from which a file is judged."""
    records: list[Record] = []
    for line, row in rows:
        try:
            records.append(parse(row))
        except LatticeError as error:
            # After a sound record, an odd one is damage rather than a file of another kind.
            kind = LatticeError if records else type(error)
            raise kind(error.cause, error.hint, file, line) from None
    return records


def judge(records: Sequence[Record]) -> dict[str, Any]:
    """The fields of a `RecordReader`, from a file's first records."""
    labelled = [r for r in records if r.labels is not None or r.shape in _TOOLS]
    tokens = [token for r in records if isinstance(r.content, list) for token in r.content[:100]]
    shapes = [r.shape for r in labelled if r.labels] + [r.shape for r in records if r.shape]
    return {
        "labelled": bool(labelled),
        "variant": shapes[0] if shapes else "",
        "positions": has_positions(tokens),
    }


def checked(
    text: str, given: Sequence[Any], diagnostics: Diagnostics, line: int
) -> tuple[Entity, ...]:
    """A text's entities by start, longest first, and each only once. What is odd is counted."""
    entities = sorted(given, key=lambda entity: (entity.start, -entity.end))
    overlap = any(second.start < first.end for first, second in pairwise(entities))
    if overlap:
        entities = list(dict.fromkeys(entities))
        repeats = len(given) - len(entities)
        diagnostics.add_many("repeated_spans", repeats, lambda _: (line, quoted(text)))
    for entity in entities:
        if entity.label.isdecimal():
            diagnostics.add("numbered_labels", line, _shown(entity, text))
    if overlap:
        spans = Block.of([Document("", tuple(entities))]).spans
        assert spans is not None
        crossed = crossing((entity.start, entity.end) for entity in entities)
        for entity, has_tags in zip(entities, flatten(spans), strict=True):
            if not has_tags:
                diagnostics.add("overlapping_spans", line, _shown(entity, text))
            if (entity.start, entity.end) in crossed:
                diagnostics.add("crossing_spans", line, _shown(entity, text))
    return tuple(entities)


def _shown(entity: Entity, text: str) -> str:
    return f"{quoted(text[entity.start : entity.end])} {entity.label}"
