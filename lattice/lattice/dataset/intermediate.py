"""The first pass of a build: slices of a corpus are read, matched, cut and put aside as drafts.

A draft knows nothing of the rest of the corpus. Its words are lexicon rows and its labels are its
own, so it can be made anywhere, in any order, and serves again after an interruption.
"""

import hashlib
import json
import threading
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lattice.corpus.diagnostics import Reading
from lattice.corpus.documents import Block, Spans
from lattice.corpus.slices import Slice
from lattice.dataset.counts import SplitCounts
from lattice.dataset.gold import window_spans, window_tags
from lattice.dataset.lattices import Lattices, Matcher, make_lattices
from lattice.dataset.word_ids import first_seen
from lattice.io.files import write_bytes
from lattice.lexicon.lexicon import Lexicon
from lattice.processes import WorkerError
from lattice.texts import Ints, Texts

_LATTICE_ARRAYS = ("doc", "offset", "word_bounds", "head", "tail", "row")

_gazetteers: dict[str, Matcher] = {}  # at most one, by its lexicon's fingerprint
_making_gazetteer = threading.Lock()


@dataclass(frozen=True)
class Draft:
    """What the first pass tells the rest of the build. The samples themselves stay in the file."""

    path: Path
    reused: bool
    counts: SplitCounts
    reading: Reading
    last_start: int  # the characters before its last document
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
    keep_entities_whole: bool = False

    def __call__(self, piece: Slice) -> Draft:
        key = hashlib.sha256(f"{piece.key} {self.keep_entities_whole}".encode()).hexdigest()
        path = self.folder / f"{key[:32]}.draft"
        if bundle := read_bundle(path):
            return _reopened(path, *bundle)
        block, reading = piece.read()
        lattices, spans = self._cut(block)
        last_start = int(block.texts.bounds[:-1].max(initial=0))
        counts = SplitCounts.of(lattices, spans)
        draft = Draft(path, False, counts, reading, last_start, *first_seen(lattices.row))
        _save(draft, lattices, spans)
        return draft

    def _cut(self, block: Block) -> tuple[Lattices, Spans | None]:
        lattices = make_lattices(
            block.texts,
            _gazetteer(self.lexicon) if self.matcher == "pygtrie" else self.lexicon,
            max_chars=self.max_chars,
            max_tokens=self.max_tokens,
            keep_whole=block.spans if self.keep_entities_whole else None,
        )
        if block.spans is None:
            return lattices, None
        cut = block.spans, block.texts.bounds, lattices.texts.bounds
        return replace(lattices, label_ids=window_tags(*cut)), window_spans(*cut)


def load_draft(path: Path, low: int, high: int) -> tuple[Lattices, Spans | None]:
    """A draft's documents that start at or after its character `low`, and before `high`."""
    if (bundle := read_bundle(path)) is None:
        raise WorkerError("this draft is missing or damaged", "Run the command again.", path)
    record, arrays = bundle
    document_starts = arrays["bounds"][:-1].astype(np.int64) - arrays["offset"]  # per sample
    first, last = np.searchsorted(document_starts, (low, high))

    def owned(name: str) -> tuple[slice, NDArray[np.int64]]:
        bounds = arrays[name][first : last + 1].astype(np.int64)
        return slice(bounds[0], bounds[-1]), bounds - bounds[0]

    (chars, char_bounds), (words, word_bounds) = owned("bounds"), owned("word_bounds")
    lattices = Lattices(
        Texts(arrays["codes"][chars].astype(np.uint32), char_bounds),
        arrays["doc"][first:last].astype(np.int64),
        arrays["offset"][first:last],
        word_bounds,
        arrays["head"][words],
        arrays["tail"][words],
        arrays["row"][words],
    )
    if "label_ids" not in arrays:
        return lattices, None
    entities, entity_bounds = owned("entity_bounds")
    start, end, label = (arrays[name][entities] for name in ("start", "end", "label"))
    spans = Spans(entity_bounds, start, end, label, tuple(record["labels"]))
    return replace(lattices, label_ids=arrays["label_ids"][chars]), spans


def _gazetteer(lexicon: Lexicon) -> Matcher:
    """Made once in a process, not once a slice: it takes seconds."""
    from lattice.lexicon.gazetteer import Gazetteer

    with _making_gazetteer:
        if lexicon.fingerprint not in _gazetteers:
            _gazetteers.clear()
            _gazetteers[lexicon.fingerprint] = Gazetteer.of(lexicon)
        return _gazetteers[lexicon.fingerprint]


def _save(draft: Draft, lattices: Lattices, spans: Spans | None) -> None:
    record = {
        "counts": asdict(draft.counts),
        "reading": draft.reading.dump(),
        "last_start": draft.last_start,
        "labels": spans.labels if spans else (),
    }
    arrays: dict[str, Ints] = {
        "rows": draft.rows,
        "frequencies": draft.frequencies,
        "codes": lattices.texts.codes,
        "bounds": lattices.texts.bounds,
        **{name: getattr(lattices, name) for name in _LATTICE_ARRAYS},
    }
    if spans is not None and lattices.label_ids is not None:
        arrays |= {"label_ids": lattices.label_ids, "entity_bounds": spans.bounds}
        arrays |= {"start": spans.start, "end": spans.end, "label": spans.label}
    write_bundle(draft.path, record, arrays)


def _reopened(path: Path, record: dict[str, Any], arrays: dict[str, Ints]) -> Draft:
    counts, reading = SplitCounts(**record["counts"]), Reading.load(record["reading"])
    rows, frequencies = (arrays[name].astype(np.int64) for name in ("rows", "frequencies"))
    return Draft(path, True, counts, reading, record["last_start"], rows, frequencies)


def write_bundle(path: Path, record: Mapping[str, Any], arrays: Mapping[str, Ints]) -> None:
    """Arrays hold no negative number, and each is stored in its narrowest type."""
    narrow = {name: a.astype(np.min_scalar_type(a.max(initial=0))) for name, a in arrays.items()}
    text = json.dumps(record)
    write_bytes(path, save(narrow, {"record": text, "crc": _crc(text, narrow)}))


def read_bundle(path: Path) -> tuple[dict[str, Any], dict[str, Ints]] | None:
    """The record and the arrays; None unless the file is there, as it was written."""
    try:
        with safe_open(path, "np") as file:
            stored, names = file.metadata(), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        sound = stored["crc"] == _crc(stored["record"], arrays)
    except (OSError, SafetensorError, KeyError, TypeError):
        return None
    return (json.loads(stored["record"]), arrays) if sound else None


def _crc(record: str, arrays: Mapping[str, Ints]) -> str:
    sums = [(name, a.dtype.str, zlib.crc32(a.data)) for name, a in sorted(arrays.items())]
    return str(zlib.crc32(repr([record, sums]).encode()))
