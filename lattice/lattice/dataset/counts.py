"""What a build counts as it goes."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from lattice.corpus.documents import Spans
from lattice.dataset.lattices import Lattices


@dataclass(frozen=True)
class SplitCounts:
    """The counts of some documents. Its fields are the manifest's keys for a split."""

    documents: int = 0
    samples: int = 0
    characters: int = 0
    matches: int = 0
    entities: int = 0
    cut_documents: int = 0
    cut_entities: int = 0
    most_characters: int = 0
    most_tokens: int = 0
    entity_types: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, lattices: Lattices, spans: Spans | None) -> "SplitCounts":
        lengths, opens = lattices.texts.lengths, lattices.offset == 0
        types, cut_entities = {}, 0
        if spans is not None:
            counts = np.bincount(spans.label, minlength=len(spans.labels)).tolist()
            types = {name: n for name, n in zip(spans.labels, counts, strict=True) if n}
            cut_entities = int((spans.end > np.repeat(lengths, np.diff(spans.bounds))).sum())
        return cls(
            documents=int(opens.sum()),
            samples=len(lattices),
            characters=len(lattices.texts.codes),
            matches=len(lattices.row),
            entities=sum(types.values()),
            cut_documents=int((opens[:-1] & ~opens[1:]).sum()),
            cut_entities=cut_entities,
            most_characters=int(lengths.max(initial=0)),
            most_tokens=int((lengths + np.diff(lattices.word_bounds)).max(initial=0)),
            entity_types=types,
        )

    def __add__(self, other: "SplitCounts") -> "SplitCounts":
        ours, theirs = vars(self), vars(other)
        types = Counter(self.entity_types) + Counter(other.entity_types)
        sums = {key: ours[key] + theirs[key] for key in ours if key != "entity_types"}
        maxima = {key: max(ours[key], theirs[key]) for key in ("most_characters", "most_tokens")}
        return SplitCounts(**sums | maxima, entity_types=dict(sorted(types.items())))
