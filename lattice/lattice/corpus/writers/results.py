"""What every writer takes."""

from collections.abc import Iterable, Sequence
from itertools import compress, pairwise
from typing import Any, NamedTuple

from lattice.corpus.documents import Block, Document, Entity
from lattice.corpus.tags import flatten


class Result(NamedTuple):
    document: Document  # as it was read
    entities: list[dict[str, Any]]  # as `Prediction.to_dict` gives them

    @property
    def spans(self) -> tuple[Entity, ...]:
        return tuple(Entity(e["start"], e["end"], e["label"]) for e in self.entities)

    @property
    def overlaps(self) -> bool:
        """Entities come by their start, so neighbours tell."""
        return any(b["start"] < a["end"] for a, b in pairwise(self.entities))

    @property
    def flat(self) -> Document:
        """With the entities that tags can hold: the longest, and of one span's labels the best."""
        if not self.overlaps:
            return Document(self.document.text, self.spans)
        ranked = self._replace(entities=sorted(self.entities, key=lambda e: -e["score"]))
        block = Block.of([Document(self.document.text, ranked.spans)])
        assert block.spans is not None
        kept = compress(next(iter(block)).entities or (), flatten(block.spans))
        return Document(self.document.text, tuple(kept))


Results = Iterable[Sequence[Result]]  # in the parts that were tagged together
