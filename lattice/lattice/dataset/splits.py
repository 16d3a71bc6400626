"""A split as it is being built: what is handed to the workers, and what comes back."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lattice import progress
from lattice.corpus.diagnostics import Reading
from lattice.corpus.options import ReadOptions
from lattice.corpus.slices import SLICE_BYTES, Slice, slices
from lattice.dataset.corrections import Corrected
from lattice.dataset.file_labels import FileCounts
from lattice.dataset.intermediate import Counts, Intermediate, MatchTask
from lattice.dataset.manifest import shard_name
from lattice.dataset.shards import Shard
from lattice.dataset.word_ids import WordIds
from lattice.dataset.writing import Placed, WriteTask, shard_plans
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath, link_or_copy
from lattice.workers import Workers


@dataclass
class SplitBuild:
    name: str
    sources: Sequence[StrPath]
    options: ReadOptions
    counts: Counts = field(default_factory=Counts)
    readings: list[Reading] = field(default_factory=list)  # one for each source
    files: list[FileCounts] = field(default_factory=list)
    corrected: Corrected = field(default_factory=list)
    reused: int = 0  # the characters that an interrupted build had matched
    placed: list[Placed] = field(default_factory=list)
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
            for intermediate in workers.map(task, every_slice()):
                source, size = running.popleft()
                self._add(intermediate, source)
                words.add(intermediate.rows, intermediate.frequencies)
                advance(size)
        for reading in self.readings:
            reading.check()
        if not self.counts.documents:
            hint = f"Give a {self.name} file with text in it, or leave this one out."
            raise LatticeError("holds no document", hint, self.readings[0].file)

    def write(self, stage: Path, task: WriteTask, workers: Workers) -> None:
        """Write the shards, and give them their names in `stage`."""
        (stage / self.name).mkdir()
        with progress.task(f"Writing {self.name}", self.counts.characters) as advance:
            for shard in filter(None, workers.map(task, shard_plans(self.placed))):
                name = shard_name(self.name, len(self.shards))
                link_or_copy(shard.path, stage / name)
                self.shards.append(replace(shard, path=Path(name)))
                advance(shard.characters)

    def record(self) -> dict[str, Any]:
        """Its entry in the manifest."""
        return {
            "labelled": self.labelled,
            **asdict(self.counts),
            "corrected": sum(changed for _, changed in self.corrected),
            "files": [reading.to_json() for reading in self.readings],
            "shards": [asdict(shard) | {"path": shard.path.as_posix()} for shard in self.shards],
        }

    def _add(self, intermediate: Intermediate, source: int) -> None:
        summary = intermediate.summary
        if summary.counts.documents:
            self._check_alike(summary.reading)
            documents, characters = self.counts.documents, self.counts.characters
            last_start = characters + summary.last_start
            self.placed.append(Placed(intermediate.path.name, documents, characters, last_start))
        if source < len(self.readings):
            self.readings[source] = self.readings[source].merge(summary.reading)
        else:
            self.readings.append(summary.reading)
        for file in summary.files:
            if self.files and self.files[-1].file == file.file:
                self.files[-1].extend(file)
            else:
                self.files.append(file)
        self.counts += summary.counts
        self.corrected += summary.corrected
        self.reused += summary.counts.characters if intermediate.reused else 0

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
