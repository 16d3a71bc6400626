"""What every writer takes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lattice.corpus.documents import Document, Entity


class Result(NamedTuple):
    document: Document  # as it was read
    entities: list[dict[str, Any]]  # as `Prediction.to_dict` gives them

    @property
    def spans(self) -> tuple[Entity, ...]:
        return tuple(Entity(e["start"], e["end"], e["label"]) for e in self.entities)


Results = Iterable[Sequence[Result]]  # in the parts that were tagged together
