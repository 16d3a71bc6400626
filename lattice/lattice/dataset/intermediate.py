"""The first pass of a build: each slice of a corpus becomes an intermediate shard.

Such a shard knows nothing of the rest of the corpus. Its words are lexicon rows and its labels are
its own, so it can be made anywhere, in any order, and serves again after an interruption.
"""

import hashlib
import json
import threading
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lattice.corpus.diagnostics import Reading
from lattice.corpus.documents import Block, Spans
from lattice.corpus.slices import Slice
from lattice.dataset.corrections import Corrected, Corrections
from lattice.dataset.file_labels import FileCounts, count_files
from lattice.dataset.lattices import Lattices, Matcher, make_lattices
from lattice.dataset.windows import window_spans, window_tags
from lattice.dataset.word_ids import first_seen
from lattice.io.files import write_bytes
from lattice.lexicon.lexicon import Lexicon
from lattice.texts import Ints, Texts
from lattice.workers import WorkerError

SUFFIX = ".matched"
_LATTICE_ARRAYS = ("doc", "offset", "word_bounds", "head", "tail", "row")
_SPAN_ARRAYS = ("bounds", "start", "end", "label")

_gazetteers: dict[str, Matcher] = {}  # at most one, by its lexicon's fingerprint
_making_gazetteer = threading.Lock()


@dataclass(frozen=True)
class Counts:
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
    def of(cls, lattices: Lattices) -> "Counts":
        lengths, opens = lattices.texts.lengths, lattices.offset == 0
        types, cut_entities = {}, 0
        if (spans := lattices.entities) is not None:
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

    def __add__(self, other: "Counts") -> "Counts":
        ours, theirs = vars(self), vars(other)
        types = Counter(self.entity_types) + Counter(other.entity_types)
        sums = {key: ours[key] + theirs[key] for key in ours if key != "entity_types"}
        maxima = {key: max(ours[key], theirs[key]) for key in ("most_characters", "most_tokens")}
        return Counts(**sums | maxima, entity_types=dict(sorted(types.items())))


@dataclass(frozen=True)
class Summary:
    """What the rest of a build must know of an intermediate shard."""

    counts: Counts
    reading: Reading
    files: list[FileCounts]  # before any correction
    corrected: Corrected
    labels: tuple[str, ...]
    last_start: int  # the characters before its last document


@dataclass(frozen=True)
class Intermediate:
    """What a worker hands back. The samples themselves stay in the file."""

    path: Path
    reused: bool
    summary: Summary
    rows: Ints  # its distinct words, in the order first seen
    frequencies: Ints


@dataclass(frozen=True)
class MatchTask:
    """The first pass's task, with all that it needs to run on another machine."""

    folder: Path
    lexicon: Lexicon
    matcher: str
    max_chars: int
    max_tokens: int
    corrections: Corrections
    whole_entities: bool = False  # whether cuts avoid the gold, which only train's may

    def __call__(self, piece: Slice) -> Intermediate:
        key = repr([piece.key, self.whole_entities, self.corrections.entities])
        path = self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}{SUFFIX}"
        if stored := _load(path):
            summary, arrays = stored
            return Intermediate(path, True, summary, arrays["rows"], arrays["frequencies"])

        block, reading = piece.read()
        files = list(count_files(block.spans, reading)) if block.spans else []
        block, corrected = self.corrections.apply(block)
        lattices = self._lattices(block)

        labels = block.spans.labels if block.spans else ()
        last_start = int(block.texts.bounds[:-1].max(initial=0))
        summary = Summary(Counts.of(lattices), reading, files, corrected, labels, last_start)
        rows, frequencies = first_seen(lattices.row)
        _save(path, summary, _arrays(lattices) | {"rows": rows, "frequencies": frequencies})
        return Intermediate(path, False, summary, rows, frequencies)

    def _lattices(self, block: Block) -> Lattices:
        lattices = make_lattices(
            block.texts,
            _gazetteer(self.lexicon) if self.matcher == "pygtrie" else self.lexicon,
            max_chars=self.max_chars,
            max_tokens=self.max_tokens,
            keep_whole=block.spans if self.whole_entities else None,
        )
        if block.spans is None:
            return lattices
        cut = block.spans, block.texts.bounds, lattices.texts.bounds
        return replace(lattices, label_ids=window_tags(*cut), entities=window_spans(*cut))


def _gazetteer(lexicon: Lexicon) -> Matcher:
    """Made once in a process, not once a slice: it takes seconds."""
    from lattice.lexicon.gazetteer import Gazetteer

    with _making_gazetteer:
        if lexicon.fingerprint not in _gazetteers:
            _gazetteers.clear()
            _gazetteers[lexicon.fingerprint] = Gazetteer.of(lexicon)
        return _gazetteers[lexicon.fingerprint]


def load_lattices(path: Path) -> Lattices:
    """An intermediate shard's samples. Arrays as long as the text keep their narrow types."""
    if (stored := _load(path)) is None:
        cause = "this intermediate shard is missing or damaged"
        raise WorkerError(cause, "Run the command again.", path)
    summary, arrays = stored
    for name in {"bounds", "doc", "word_bounds", "entities.bounds"} & set(arrays):
        arrays[name] = arrays[name].astype(np.int64)
    texts = Texts(arrays["codes"].astype(np.uint32), arrays["bounds"])
    lattices = Lattices(texts, *(arrays[name] for name in _LATTICE_ARRAYS))
    if "label_ids" not in arrays:
        return lattices
    bounds, start, end, label = (arrays[f"entities.{name}"] for name in _SPAN_ARRAYS)
    entities = Spans(bounds, start, end, label, summary.labels)
    return replace(lattices, label_ids=arrays["label_ids"], entities=entities)


def _arrays(lattices: Lattices) -> dict[str, Ints]:
    arrays: dict[str, Ints] = {"codes": lattices.texts.codes, "bounds": lattices.texts.bounds}
    arrays |= {name: getattr(lattices, name) for name in _LATTICE_ARRAYS}
    if lattices.label_ids is not None:
        arrays["label_ids"] = lattices.label_ids
        arrays |= {f"entities.{name}": getattr(lattices.entities, name) for name in _SPAN_ARRAYS}
    return arrays


def _save(path: Path, summary: Summary, arrays: Mapping[str, Ints]) -> None:
    """Arrays hold no negative number, and each is stored in its narrowest type."""
    narrow = {name: a.astype(np.min_scalar_type(a.max(initial=0))) for name, a in arrays.items()}
    record = json.dumps(asdict(summary), default=sorted)  # a set becomes a list
    write_bytes(path, save(narrow, {"summary": record, "crc": _crc(record, narrow)}))


def _load(path: Path) -> tuple[Summary, dict[str, Any]] | None:
    """None unless the file is there, as it was written."""
    try:
        with safe_open(path, "np") as file:
            stored, names = file.metadata(), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        sound = stored["crc"] == _crc(stored["summary"], arrays)
    except (OSError, SafetensorError, KeyError, TypeError):
        return None
    return (msgspec.convert(json.loads(stored["summary"]), Summary), arrays) if sound else None


def _crc(record: str, arrays: Mapping[str, Ints]) -> str:
    sums = [(name, a.dtype.str, zlib.crc32(a.data)) for name, a in sorted(arrays.items())]
    return str(zlib.crc32(repr([record, sums]).encode()))
