"""A corpus's records, one at a time or in bulk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lattice.corpus.nesting import in_order
from lattice.texts import Ints, Texts, bounds_of

if TYPE_CHECKING:
    import pyarrow as pa

CHUNK = 200_000  # characters that are matched, and sorted into batches, together
TEXT_COLUMN = (
    b"flat-lattice.text"  # in Parquet's metadata: the column that was tagged, if not `text`
)


@dataclass(frozen=True, order=True, slots=True)
class Entity:
    """A labelled span: `text[start:end]` of its document."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Document:
    """One record of a corpus. `entities` is None if it is unlabelled; `id` is the record's own.

    A record of JSON, Parquet or a table keeps all its `fields`, as the file has them.
    `read_from` names those that gave the text, which comes first, and the entities.
    """

    text: str
    entities: tuple[Entity, ...] | None = None
    id: Any = None
    fields: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    read_from: tuple[str, ...] = field(default=(), compare=False, repr=False)


class ArrowRow(Mapping[str, Any]):
    """The fields of a Parquet row. A writer takes them from `batch` to keep their types."""

    __slots__ = ("batch", "index")

    def __init__(self, batch: "pa.RecordBatch", index: int) -> None:
        self.batch, self.index = batch, index

    def __getitem__(self, name: str) -> Any:
        return self.batch[name][self.index].as_py()

    def __iter__(self) -> Iterator[str]:
        yield from self.batch.schema.names

    def __len__(self) -> int:
        return int(self.batch.num_columns)


@dataclass(frozen=True)
class Spans:
    """The entities of many texts, by text, then start, then longest first."""

    bounds: Ints  # text i owns the entries from bounds[i] to bounds[i + 1]
    start: Ints
    end: Ints
    label: Ints  # indexes `labels`
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Block:
    """Consecutive documents as arrays: all labelled, or all unlabelled."""

    texts: Texts
    spans: Spans | None

    @classmethod
    def of(cls, documents: Sequence[Document]) -> "Block":
        texts = Texts.of([document.text for document in documents])
        if all(document.entities is None for document in documents):
            return cls(texts, None)
        groups = [in_order(document.entities or ()) for document in documents]
        labels: dict[str, int] = {}
        rows = [
            (e.start, e.end, labels.setdefault(e.label, len(labels))) for g in groups for e in g
        ]
        start, end, label = np.array(rows, np.int64).reshape(-1, 3).T
        bounds = bounds_of(np.array([len(group) for group in groups]))
        return cls(texts, Spans(bounds, start, end, label, tuple(labels)))

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Document]:
        if (spans := self.spans) is None:
            yield from map(Document, self.texts.strings())
            return
        labels = [spans.labels[label] for label in spans.label.tolist()]
        entities = list(map(Entity, spans.start.tolist(), spans.end.tolist(), labels))
        for i, text in enumerate(self.texts.strings()):
            yield Document(text, tuple(entities[spans.bounds[i] : spans.bounds[i + 1]]))


def chunks(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Consecutive documents, about `CHUNK` characters at a time."""
    chunk: list[Document] = []
    characters = 0
    for document in documents:
        chunk.append(document)
        characters += len(document.text) + 1
        if characters >= CHUNK:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
