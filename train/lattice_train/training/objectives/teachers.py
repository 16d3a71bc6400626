"""What teachers say of raw text: models' probable spans, and dictionaries' matches."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from lattice import progress
from lattice.errors import Hint, LatticeError
from lattice.features.term_dropout import Leak, TermDropout
from lattice.io.cache import Hold, cache_folder, trim
from lattice.io.files import replacing, sha256
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging import onnx as exported
from lattice.tagging.manifest import RULES, is_exported, record_of
from lattice.tagging.options import is_dictionary, model_path
from lattice.tagging.tagger import Tagger
from lattice.texts import ranges
from lattice_train.backend import load_network
from lattice_train.devices import autocast, quick_precision
from lattice_train.training.data.raw_text import Chunk, RawText
from lattice_train.training.distributed import Process

log = logging.getLogger(__name__)

FLOOR = 0.01  # a span that is less probable is not kept
_VERSION = 1  # of what the cache holds
_FIRST_ESTIMATE, _BETWEEN_ESTIMATES = 20.0, 600.0  # seconds
_HIDDEN = 0.9  # the share of the time that a teacher's terms are hidden from the student's input

# Spans as rows. A place counts the characters of a chunk's texts, laid end to end.
Candidates = NDArray[np.void]
_ROW = np.dtype([("start", "<i4"), ("end", "<i4"), ("label", "<i4"), ("probability", "<f4")])


class Teachers:
    """A dictionary's matches are entities. In the rest of the text, the models' mean counts."""

    def __init__(self, names: Sequence[str], process: Process) -> None:
        paths = list(map(model_path, names))
        self._files = files = list(filter(is_dictionary, paths))
        self.dictionary = Tagger.load(files[0], gaz=files[1:]) if files else None
        self.models = [ModelTeacher(path, process) for path in paths if path not in files]
        taggers: list[ModelTeacher | Tagger] = [*self.models, *filter(None, [self.dictionary])]
        self.labels = sorted({label for each in taggers for label in each.labels})
        self.fingerprint = " ".join([*(m.fingerprint for m in self.models), *map(sha256, files)])

    def student_labels(self, own: tuple[str, ...]) -> tuple[str, ...]:
        """`own` are those of its gold, and of the model that it starts from."""
        labels = own or (self.models[0].labels if self.models else ())
        if self.dictionary and (new := sorted({*self.dictionary.labels} - {*labels})):
            log.info("Labels that only the dictionary teaches: %s.", ", ".join(new))
            labels += tuple(new)
        for model in self.models:
            model.check_labels(labels)
        return labels

    def check_matches(self, raw: RawText) -> None:
        if self.dictionary and not self.models:
            tagged = (each for chunk in raw.chunks for each in self.dictionary(raw.texts(chunk)))
            if not any(each.entities for each in tagged):
                hint = "Give text that mentions them. `lattice predict` shows what they match."
                raise LatticeError("none of its terms occurs in the raw text", hint, self._files[0])

    def term_dropout(self, lexicon: Lexicon) -> TermDropout | None:
        """A student that is shown its teacher's terms as a word list would only copy that list."""
        if not self.dictionary:
            return None
        terms = self.dictionary.lexicon
        rows = lexicon.rows(terms.words(np.arange(len(terms))))
        holders, leaks = lexicon.membership(rows[rows >= 0]), []
        for number, source in enumerate(lexicon.sources):
            shared = np.count_nonzero(holders & np.uint64(1 << number))
            if 2 * shared > source.words and not source.has_vectors:
                log.info("%s holds the teacher's terms, so it is mostly hidden.", source.name)
                leaks.append(Leak(number, np.zeros(1), _HIDDEN, ""))
        return TermDropout(lexicon, 1, (), (), leaks) if leaks else None

    def candidates(
        self, raw: RawText, chunk: Chunk, labels: Sequence[str], student: Tagger | None = None
    ) -> Candidates:
        """Each span once: by start, and then longest first. A `student` stands in for models."""
        texts, parts = raw.texts(chunk), [np.empty(0, _ROW)]
        for model in self.models:
            parts.append(rows := model.candidates(raw, chunk))
            rows["label"] = np.array([*map(labels.index, model.labels)])[rows["label"]]
            rows["probability"] /= len(self.models)
        if student:
            parts.append(_rows(student, texts, labels))
        rows = np.concatenate(parts)
        if self.dictionary:
            matches = _rows(self.dictionary, texts, labels)
            matched = np.zeros(chunk.characters + 1)
            matched[1 + ranges(matches["start"], matches["end"] - matches["start"])] = 1
            before = matched.cumsum()  # the matched characters before each place
            rows = np.concatenate([matches, rows[before[rows["start"]] == before[rows["end"]]]])
        keys = np.stack([rows["start"], -rows["end"], rows["label"]], 1)
        _, first, span = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        summed = rows[first]
        summed["probability"] = np.bincount(span, rows["probability"])
        return summed


class ModelTeacher:
    """A trained or exported model. What it says of each chunk is kept in the user's cache."""

    def __init__(self, folder: Path, process: Process) -> None:
        """The model is only loaded when there is something to tag."""
        record = record_of(folder)
        if record.sha256.keys() & {*RULES, "options.json"}:
            log.warning(
                "Only the network of %s teaches, and not its built-in rules or options.", folder
            )
        self._record = folder / record.kind.record  # which holds the hashes of the other files
        self._folder, self._process = folder, process
        self.labels, self.fingerprint = tuple(record.labels), sha256(self._record)
        name = hashlib.sha256(f"{self.fingerprint} {_VERSION}".encode()).hexdigest()[:32]
        self._kept = cache_folder() / "teachers" / name
        self._hold = Hold(self._kept)

    def check_labels(self, labels: Sequence[str]) -> None:
        own, students = {*self.labels}, {*labels}
        sides = {"the teacher": own - students, "the student": students - own}
        if differences := [f"only {k} has {', '.join(sorted(v))}" for k, v in sides.items() if v]:
            hint = Hint("Train a teacher on this dataset, as with {recipe}.", recipe="bert-flat")
            cause = f"this teacher's labels are not the student's: {'; '.join(differences)}"
            raise LatticeError(cause, hint, self._folder)

    def tag(self, raw: RawText) -> None:
        """Tag the chunks that are not in the cache."""
        chunks, process = raw.chunks, self._process
        # Ranks that share a cache share the work, since each begins with a part of its own.
        order = dict.fromkeys(chunks[process.rank :: process.ranks] + chunks)
        missing = [chunk for chunk in order if self._stored(chunk) is None]
        total, left = (sum(chunk.characters for chunk in each) for each in (chunks, missing))
        state = f"has {left:,} of {total:,} characters left to tag"
        log.info("Teacher %s %s. Its work is kept in %s", self._folder, state, self._kept)
        begun, due, done = time.perf_counter(), _FIRST_ESTIMATE, 0
        with progress.task(f"Tagging with {self._folder}", left) as advance:
            for chunk in missing:
                self.candidates(raw, chunk)
                advance(chunk.characters)
                seconds, done = time.perf_counter() - begun, done + chunk.characters
                if seconds >= due:  # a job's log has no bar
                    due, speed = seconds + _BETWEEN_ESTIMATES, done / seconds
                    rest = timedelta(seconds=round(max(left / process.ranks - done, 0) / speed))
                    log.info("It tags %.0f characters a second: about %s to go.", speed, rest)
        self.__dict__.pop("_loaded", None)  # the student needs the memory
        trim()

    def candidates(self, raw: RawText, chunk: Chunk) -> Candidates:
        """Tagged if they are not in the cache, even if it was deleted in the middle of the run."""
        if (rows := self._stored(chunk)) is not None:
            return rows
        try:
            self._kept.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cause = f"the teacher's work cannot be kept here ({error.strerror})"
            raise LatticeError(cause, "Set LATTICE_CACHE to another folder.", self._kept) from None
        with FileLock(self._kept / f"{chunk.key}.lock"):
            if (rows := self._stored(chunk)) is None:  # else another process was at it
                tagger, precision = self._loaded
                with self._process.interruptible(), autocast(self._process.device, precision):
                    rows = _rows(tagger, raw.texts(chunk), self.labels)
                with replacing(self._kept / f"{chunk.key}.npy") as path, path.open("wb") as file:
                    np.save(file, rows)
        return rows

    def _stored(self, chunk: Chunk) -> Candidates | None:
        """None if the file is missing or damaged."""
        try:
            rows: Candidates = np.load(self._kept / f"{chunk.key}.npy")
        except (OSError, ValueError, EOFError):
            return None
        return rows if rows.dtype == _ROW else None

    @cached_property
    def _loaded(self) -> tuple[Tagger, str]:
        """With the precision that it runs in."""
        if sha256(self._record) != self.fingerprint:
            cause = "this teacher was replaced after the run began"
            raise LatticeError(cause, "Run the same again.", self._folder)
        process = self._process
        if is_exported(self._folder):
            network = exported.load_network(self._folder, (), {})
        else:
            network = load_network(self._folder, str(process.device), (), {})
        # Only a backbone is large enough to gain, and soft targets swamp bfloat16's error.
        precision = quick_precision(process.device) if network.inputs.vocabulary else "fp32"
        return Tagger(replace(network, floor=FLOOR)), precision


def _rows(tagger: Tagger, texts: list[str], labels: Sequence[str]) -> Candidates:
    rows: list[tuple[int, int, int, float]] = []
    place, numbers = 0, {label: number for number, label in enumerate(labels)}
    for each in tagger(texts):
        for e in each.entities:
            rows.append((place + e.start, place + e.end, numbers[e.label], e.score))
        place += len(each.text)
    return np.array(rows, _ROW)
