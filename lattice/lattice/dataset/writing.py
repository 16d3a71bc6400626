"""The second pass of a build: intermediate shards get the dataset's ids, and become its shards.

Shards are divided by the characters in them, not as the corpus was sliced, so neither the number
of workers nor how a file was saved changes their bytes.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lattice.dataset.intermediate import load_lattices
from lattice.dataset.lattices import Lattices
from lattice.dataset.shards import Shard, parquet_bytes, shard_table
from lattice.dataset.vocabulary import Vocabulary
from lattice.io.files import sha256, write_bytes, write_text
from lattice.texts import Ints

SHARD_CHARACTERS = 1 << 20


class Placed(NamedTuple):
    """An intermediate shard, and where in its split it lies."""

    name: str
    documents_before: int
    characters_before: int
    last_start: int  # the split's characters before its last document


class ShardPlan(NamedTuple):
    """One shard: the documents that start from character `low` of their split and before `high`."""

    low: int
    high: int
    parts: list[Placed]


def shard_plans(placed: Sequence[Placed]) -> Iterator[ShardPlan]:
    reaching: dict[int, list[Placed]] = {}
    for part in placed:
        first = part.characters_before // SHARD_CHARACTERS
        for number in range(first, part.last_start // SHARD_CHARACTERS + 1):
            reaching.setdefault(number, []).append(part)
    for number, parts in reaching.items():
        yield ShardPlan(number * SHARD_CHARACTERS, (number + 1) * SHARD_CHARACTERS, parts)


@dataclass(frozen=True)
class WriteTask:
    """The second pass's task, with all that it needs to run on another machine."""

    word_ids: Path  # int32 per lexicon row; named for its content and the other two fields
    vocabulary: Vocabulary
    labels: tuple[str, ...]

    @classmethod
    def prepare(
        cls, folder: Path, word_ids: Ints, vocabulary: Vocabulary, labels: tuple[str, ...]
    ) -> "WriteTask":
        numbering = hashlib.sha256(word_ids.data)
        numbering.update(repr([vocabulary.tokens, labels]).encode())
        write_bytes(path := folder / f"{numbering.hexdigest()[:32]}.ids", word_ids.data)
        return cls(path, vocabulary, labels)

    def __call__(self, plan: ShardPlan) -> Shard | None:
        """Write the shard in the work folder. None if a long document leaves it with nothing."""
        key = hashlib.sha256(repr([self.word_ids.name, plan]).encode()).hexdigest()
        path = self.word_ids.with_name(f"{key[:32]}.parquet")
        record = path.with_suffix(".json")
        with suppress(OSError, ValueError, TypeError):
            done = Shard(path, *json.loads(record.read_bytes()))
            if sha256(path) == done.sha256:
                return done

        lattices = Lattices.join([self._share(plan, part) for part in plan.parts])
        if not len(lattices):
            return None
        codes = lattices.texts.codes
        word_ids = np.memmap(self.word_ids, np.int32, "r").take(lattices.row)
        data = parquet_bytes(shard_table(lattices, self.vocabulary.ids(codes), word_ids))

        sizes = len(lattices), len(codes), len(codes) + len(word_ids)
        digest = hashlib.sha256(data).hexdigest()
        write_bytes(path, data)
        write_text(record, json.dumps([*sizes, digest]))
        return Shard(path, *sizes, digest)

    def _share(self, plan: ShardPlan, part: Placed) -> Lattices:
        """The samples that `part` gives to the shard, with the dataset's numbers for its own."""
        lattices = load_lattices(self.word_ids.with_name(part.name))
        document_starts = part.characters_before + lattices.texts.bounds[:-1] - lattices.offset
        lattices = lattices.take(slice(*document_starts.searchsorted((plan.low, plan.high))))
        lattices = replace(lattices, doc=lattices.doc + part.documents_before)
        if (spans := lattices.entities) is None or lattices.label_ids is None:
            return lattices
        numbers = {label: number for number, label in enumerate(self.labels)}
        # A label that no span has may be missing from the dataset's.
        label = np.array([numbers.get(name, 0) for name in spans.labels], np.int32)
        tag = np.append(0, 1 + 4 * label[:, None] + np.arange(4)).astype(np.int32)
        entities = replace(spans, label=label[spans.label], labels=self.labels)
        return replace(lattices, label_ids=tag.take(lattices.label_ids), entities=entities)
