"""The two passes of a build over one split: what is handed to the workers, and what comes back."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lattice import progress
from lattice.corpus.diagnostics import Reading
from lattice.corpus.options import ReadOptions
from lattice.corpus.slices import SLICE_BYTES, Slice, slices
from lattice.dataset.counts import SplitCounts
from lattice.dataset.intermediate import Draft, MatchTask
from lattice.dataset.manifest import FileLabels, shard_name
from lattice.dataset.shards import Shard
from lattice.dataset.word_ids import WordIds
from lattice.dataset.writing import PlacedDraft, ShardWriter, shard_plans
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath, link_or_copy
from lattice.workers import Workers


@dataclass
class SplitBuild:
    """A split as it is being built."""

    name: str
    sources: Sequence[StrPath]
    options: ReadOptions
    counts: SplitCounts = field(default_factory=SplitCounts)
    readings: list[Reading] = field(default_factory=list)  # one for each source
    source_counts: dict[int, SplitCounts] = field(default_factory=dict)  # of those with documents
    drafts: list[PlacedDraft] = field(default_factory=list)
    reused: int = 0  # the characters of the drafts that an interrupted build left
    shards: list[Shard] = field(default_factory=list)

    @property
    def labelled(self) -> bool:
        return any(reading.labelled for reading in self.readings if reading.documents)

    def match(self, task: MatchTask, words: WordIds, workers: Workers) -> None:
        """Read and match the sources, and give ids to the words that are new."""
        running: deque[tuple[int, int]] = deque()  # of each slice at work: source and size

        def every_slice() -> Iterator[Slice]:
            for number, source in enumerate(self.sources):
                for piece in slices(source, self.options, SLICE_BYTES):
                    running.append((number, piece.size))
                    yield piece

        with progress.task(f"Matching {self.name}", _plain_size(self.sources)) as advance:
            for draft in workers.map(task, every_slice()):
                source, size = running.popleft()
                self._add(draft, source)
                words.add(draft.rows, draft.frequencies)
                advance(size)
        for reading in self.readings:
            reading.check()
        if not self.counts.documents:
            hint = f"Give a {self.name} file with text in it, or leave this one out."
            raise LatticeError("holds no document", hint, self.readings[0].file)

    def write(self, stage: Path, writer: ShardWriter, workers: Workers) -> None:
        """Write the shards, and give them their names in `stage`."""
        (stage / self.name).mkdir()
        with progress.task(f"Writing {self.name}", self.counts.characters) as advance:
            for shard in filter(None, workers.map(writer, shard_plans(self.drafts))):
                name = shard_name(self.name, len(self.shards))
                link_or_copy(shard.path, stage / name)
                self.shards.append(replace(shard, path=Path(name)))
                advance(shard.characters)

    def record(self) -> dict[str, Any]:
        """Its entry in the manifest."""
        return {
            "labelled": self.labelled,
            **asdict(self.counts),
            "files": [reading.to_json() for reading in self.readings],
            "shards": [asdict(shard) | {"path": shard.path.as_posix()} for shard in self.shards],
        }

    def labels_per_file(self) -> list[FileLabels]:
        """The labels in each source; nothing if all sources have the same."""
        files = [
            FileLabels(self.readings[source].file, counts.documents, list(counts.entity_types))
            for source, counts in self.source_counts.items()
        ]
        return files if any(file.labels != files[0].labels for file in files) else []

    def _add(self, draft: Draft, source: int) -> None:
        if draft.counts.documents:
            self._check_alike(draft.reading)
            documents, characters = self.counts.documents, self.counts.characters
            last_start = characters + draft.last_start
            self.drafts.append(PlacedDraft(draft.path, documents, characters, last_start))
            so_far = self.source_counts.get(source, SplitCounts())
            self.source_counts[source] = so_far + draft.counts
        if source < len(self.readings):
            self.readings[source] = self.readings[source].merge(draft.reading)
        else:
            self.readings.append(draft.reading)
        self.counts += draft.counts
        self.reused += draft.counts.characters if draft.reused else 0

    def _check_alike(self, reading: Reading) -> None:
        first = next((earlier for earlier in self.readings if earlier.documents), reading)
        if first.labelled != reading.labelled:
            labelled, bare = (first, reading) if first.labelled else (reading, first)
            raise LatticeError(
                f"has no labels, while {labelled.file}, also in {self.name}, has",
                Hint(
                    "Labelled and unlabelled files cannot share a split. Give this one with "
                    "{test}, or build it separately.",
                    test=...,
                ),
                bare.file,
            )


def _plain_size(sources: Sequence[StrPath]) -> int | None:
    """The bytes to be read, for the progress bar; None unless the files' sizes say."""
    paths = list(map(Path, sources))
    packed = {".gz", ".bz2", ".xz", ".zip", ".tgz", ".parquet"}
    if all(path.is_file() and path.suffix.lower() not in packed for path in paths):
        return sum(path.stat().st_size for path in paths)
    return None
