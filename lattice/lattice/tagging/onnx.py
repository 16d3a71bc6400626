"""ONNX Runtime as the back end of `lattice.tagging`."""

import ctypes
import os
from collections import deque
from collections.abc import Iterator, Sequence
from mmap import ACCESS_READ, mmap
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from safetensors.numpy import load

from lattice.dataset.lattices import Lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.decoding.decoders import Decoding, load_decoding
from lattice.decoding.scores import Scores
from lattice.errors import LatticeError
from lattice.features.attention_indices import flat_layout
from lattice.features.batches import Shape, make_arrays
from lattice.features.inputs import InputSpec
from lattice.features.vocabulary import FeatureVocab
from lattice.lexicon.projecting import coordinates, match_by_kernel
from lattice.lexicon.sources import Paths, for_each
from lattice.tagging.loading import RuleFiles
from lattice.tagging.manifest import ARRAYS, NETWORK, RULES, VOCAB, ExportRecord
from lattice.tagging.network import Network
from lattice.texts import Floats, Ints

_A_WORD = Shape(words=1)  # some operators refuse an empty tensor
_MOST_THREADS = 8


class OnnxBackend:
    """A backbone's products are large, so threads share each one. Without a backbone they are
    small, and each thread takes whole batches."""

    batch_limits = (64, 80_000)

    def __init__(self, network: mmap | bytes, inputs: InputSpec, decoding: Decoding) -> None:
        self._network, self._inputs, self._decoding = network, inputs, decoding
        threads = _threads()
        self._within, self._across = (threads, 1) if inputs.vocabulary else (1, threads)
        self._session, self._process = self._new_session(), os.getpid()
        self._shapes = {each.name: each.shape for each in self._session.get_inputs()}

    def __reduce__(self) -> tuple[type["OnnxBackend"], tuple[bytes, InputSpec, Decoding]]:
        return OnnxBackend, (self._network[:], self._inputs, self._decoding)

    def scores(self, lattices: Lattices, batches: Sequence[Ints]) -> Iterator[Scores]:
        def scored(chosen: Ints) -> Scores:
            samples = lattices if len(lattices) == 1 else lattices.take(chosen)
            return self._decoding.scores(self.logits(samples), samples.texts.lengths)

        if min(self._across, len(batches)) <= 1:
            yield from map(scored, batches)
            return
        from concurrent.futures import Future, ThreadPoolExecutor

        with ThreadPoolExecutor(self._across) as pool:  # for this call only, so none is forked
            ahead: deque[Future[Scores]] = deque()
            for chosen in batches:
                ahead.append(pool.submit(scored, chosen))
                if len(ahead) > self._across:
                    yield ahead.popleft().result()
            yield from (each.result() for each in ahead)

    def logits(self, lattices: Lattices) -> Floats:
        batch = make_arrays(self._inputs, lattices, _A_WORD)
        arrays = dict(vars(batch))
        if shape := self._shapes.get("pair_rows"):
            arrays |= flat_layout(batch, shape[1], self._inputs.max_chars)
        if "word_vectors" in self._shapes:
            rows = batch.word_rows
            vectors = coordinates(self._inputs.lexicon, np.maximum(rows.ravel(), 0))
            arrays["word_vectors"] = vectors.reshape(*rows.shape, -1)
        if self._process != os.getpid():
            # A forked process has none of the session's threads, and its locks may be held. So it
            # makes its own, and never frees the one that it inherited.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
            self._session, self._process = self._new_session(), os.getpid()
        logits: Floats = self._session.run(["logits"], {n: arrays[n] for n in self._shapes})[0]
        return logits

    def _new_session(self) -> Any:
        runtime = _runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self._within, 3
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = runtime.InferenceSession(self._network[:], options, ["CPUExecutionProvider"])
        session.disable_fallback()
        session._model_bytes = None  # a second copy of the weights, which only a fallback reads
        return session


def _threads() -> int:
    """`OMP_NUM_THREADS`, which torch obeys too; else one for each core."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def _runtime() -> ModuleType:
    """ONNX Runtime reports its use to Microsoft, unless this variable is set when it starts."""
    unset = (name := "ORT_DISABLE_TELEMETRY") not in os.environ
    os.environ.setdefault(name, "1")
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        hint = 'In a checkout of flat-lattice, run: pip install ".[serve]"'
        raise LatticeError(f"this needs {error.name}, which is not installed", hint) from None
    finally:
        if unset:
            os.environ.pop(name, None)
    module: ModuleType = onnxruntime
    return module


RULE_FORM = {"gaz_format": "table", "gaz_encoding": "utf-8"}  # of the rules that are built in


def load_network(folder: Path, gaz: Paths, reading: dict[str, Any]) -> Network:
    record = ExportRecord.read(folder)
    lexicon = record.verify(folder)
    arrays = load((folder / ARRAYS).read_bytes())
    inputs = InputSpec(
        lexicon,
        lexicon.sources[: record.trained_sources],
        FeatureVocab(*(arrays[f"seen.{name}"] for name in ("characters", "bigrams", "words"))),
        record.max_chars,
        record.max_tokens,
        Vocabulary.open(folder / VOCAB) if VOCAB in record.sha256 else None,
        uses_words=record.uses_words,
        uses_char_vectors=record.uses_char_vectors,
        profile=record.text,
        word_labels=tuple(record.word_labels),
    ).with_words(gaz, **reading)
    match_by_kernel(inputs.lexicon)
    with (folder / NETWORK).open("rb") as file:  # it stays readable if the folder is replaced
        network = mmap(file.fileno(), 0, access=ACCESS_READ)
    return Network(
        tuple(record.labels), inputs, OnnxBackend(network, inputs, load_decoding(arrays))
    )


def with_built_in(folder: Path, given: Sequence[RuleFiles]) -> list[RuleFiles]:
    """The files of `always` and of `never`, each followed by the folder's own."""
    record, rules = ExportRecord.read(folder), []
    for name, (paths, reading) in zip(RULES, given, strict=True):
        if name in record.sha256:
            reading = reading | dict.fromkeys(record.rule_folding, True)
            for option, own in RULE_FORM.items():
                reading[option] = [*for_each(paths, reading.get(option), option), own]
            paths = [*paths, folder / name]
        rules.append(RuleFiles(paths, reading))
    return rules
