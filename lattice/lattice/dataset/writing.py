"""The second pass of a build: drafts get the dataset's ids, and become shards.

Shards are divided by the characters in them, not as the corpus was sliced, so neither the number
of workers nor how a file was saved changes their bytes.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lattice.dataset.columns import parquet_bytes
from lattice.dataset.gold import join_spans, retagged
from lattice.dataset.intermediate import load_draft
from lattice.dataset.lattices import Lattices
from lattice.dataset.shards import Shard, shard_table
from lattice.dataset.vocabulary import Vocabulary
from lattice.io.files import sha256, write_bytes, write_text

SHARD_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class PlacedDraft:
    """A draft, and where in its split it lies."""

    path: Path
    documents_before: int
    characters_before: int
    last_start: int  # the split's characters before the draft's last document


@dataclass(frozen=True)
class ShardPlan:
    """One shard: the documents that start from character `low` of their split and before `high`."""

    low: int
    high: int
    drafts: list[PlacedDraft]


def shard_plans(placed: Sequence[PlacedDraft]) -> Iterator[ShardPlan]:
    reaching: dict[int, list[PlacedDraft]] = {}
    for draft in placed:
        first = draft.characters_before // SHARD_CHARACTERS
        for number in range(first, draft.last_start // SHARD_CHARACTERS + 1):
            reaching.setdefault(number, []).append(draft)
    for number, own in reaching.items():
        yield ShardPlan(number * SHARD_CHARACTERS, (number + 1) * SHARD_CHARACTERS, own)


@dataclass(frozen=True)
class ShardWriter:
    """The second pass's task, with all that it needs to run on another machine."""

    word_ids: Path  # int32 per lexicon row; named for its content, the vocabulary and `types`
    vocabulary: Vocabulary
    types: tuple[str, ...]

    def __call__(self, plan: ShardPlan) -> Shard | None:
        """Write the shard beside the drafts. None if a long document leaves it with nothing."""
        places = [(d.path.name, d.documents_before, d.characters_before) for d in plan.drafts]
        key = repr([self.word_ids.name, plan.low, plan.high, places])
        path = self.word_ids.with_name(f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.parquet")
        record = path.with_suffix(".json")
        with suppress(OSError, ValueError, TypeError):
            done = Shard(path, *json.loads(record.read_bytes()))
            if sha256(path) == done.sha256:
                return done

        parts, entities = [], []
        for draft in plan.drafts:
            before = draft.characters_before
            part, spans = load_draft(draft.path, plan.low - before, plan.high - before)
            part = replace(part, doc=part.doc + draft.documents_before)
            if spans is not None and part.label_ids is not None:
                part = replace(part, label_ids=retagged(part.label_ids, spans.labels, self.types))
                entities.append(spans)
            parts.append(part)
        if not len(lattices := Lattices.join(parts)):
            return None
        codes = lattices.texts.codes
        word_ids = np.memmap(self.word_ids, np.int32, "r").take(lattices.row)
        joined = join_spans(entities) if entities else None
        data = parquet_bytes(shard_table(lattices, self.vocabulary.ids(codes), word_ids, joined))

        sizes = len(lattices), len(codes), len(codes) + len(word_ids)
        digest = hashlib.sha256(data).hexdigest()
        write_bytes(path, data)
        write_text(record, json.dumps([*sizes, digest]))
        return Shard(path, *sizes, digest)
