"""ONNX Runtime as the back end of `lattice.tagging`."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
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
from lattice.features.attention_indices import attention_indices, dense_pooling, pooling_indices
from lattice.features.batches import ArrayBatch, Features, Shape, make_arrays
from lattice.features.inputs import InputSpec
from lattice.features.vocabulary import FeatureVocab
from lattice.lexicon.sources import Paths
from lattice.tagging.manifest import ARRAYS, NETWORK, VOCAB, ExportRecord
from lattice.tagging.network import Network
from lattice.texts import Floats, Ints
from lattice.workers import cores, ordered_map

_A_WORD = Shape(words=1)  # some operators refuse an empty tensor
_MOST_THREADS = 8
# The most samples and the highest cost: a batch is quickest while it fits the processor's cache.
_BATCH_WITH_ATTENTION, _BATCH_WITHOUT = (64, 40_000), (64, 200_000)
_BATCH_WITH_BACKBONE = 64, 80_000


class OnnxBackend:
    """A backbone's products are large, so threads share each one. Without a backbone they are
    small, and each thread takes whole batches."""

    def __init__(self, network: mmap | bytes, inputs: InputSpec, decoding: Decoding) -> None:
        self._network, self._inputs, self._decoding = network, inputs, decoding
        asked = os.environ.get("OMP_NUM_THREADS", "")  # which torch obeys too
        self._asked_threads = int(asked) if asked.isdecimal() else 0
        self._session, self._process = self._new_session(), os.getpid()
        declared = {each.name: each for each in self._session.get_inputs()}
        self._names = declared.keys()
        narrow = {"tensor(uint8)": np.uint8, "tensor(int16)": np.int16}  # as format 1 has some
        self._casts = {n: narrow[each.type] for n, each in declared.items() if each.type in narrow}
        self._heads = declared["pair_rows"].shape[1] if "pair_rows" in declared else 0
        self.batch_limits = _BATCH_WITH_ATTENTION if self._heads else _BATCH_WITHOUT
        if inputs.vocabulary:
            self.batch_limits = _BATCH_WITH_BACKBONE

    def __reduce__(self) -> tuple[type["OnnxBackend"], tuple[bytes, InputSpec, Decoding]]:
        return OnnxBackend, (self._network[:], self._inputs, self._decoding)

    def scores(self, lattices: Lattices, batches: Sequence[Ints]) -> Iterator[Scores]:
        features, lengths = Features(self._inputs, lattices), lattices.texts.lengths

        def scored(chosen: Ints) -> Scores:
            logits = self._run(features.batch(chosen, _A_WORD))
            return self._decoding.scores(logits, lengths[chosen])

        if len(batches) == 1 or self._inputs.vocabulary:
            return map(scored, batches)
        self._own_session()  # before any thread needs it
        return ordered_map(scored, batches, self._threads)

    def logits(self, lattices: Lattices) -> Floats:
        return self._run(make_arrays(self._inputs, lattices, _A_WORD))

    def _run(self, batch: ArrayBatch) -> Floats:
        arrays = vars(batch) | {n: getattr(batch, n).astype(t) for n, t in self._casts.items()}
        if "pool_words" in self._names:
            arrays |= pooling_indices(batch)
        if "pool_weights" in self._names:
            arrays |= dense_pooling(batch)
        if self._heads:
            arrays |= attention_indices(batch, self._heads, self._inputs.max_chars)
        if "word_vectors" in self._names:
            rows = batch.word_rows
            vectors = self._inputs.lexicon.coordinates(np.maximum(rows.ravel(), 0))
            arrays["word_vectors"] = vectors.reshape(*rows.shape, -1)
        feed = {name: arrays[name] for name in self._names}
        logits: Floats = self._own_session().run(["logits"], feed)[0]
        return logits

    @cached_property
    def _threads(self) -> int:
        return self._asked_threads or min(cores(), _MOST_THREADS)

    def _own_session(self) -> Any:
        if self._process != os.getpid():
            # A forked process has none of the session's threads, and its locks may be held. So it
            # makes its own, and never frees the one that it inherited.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
            self._session, self._process = self._new_session(), os.getpid()
        return self._session

    def _new_session(self) -> Any:
        runtime = _runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = self._threads if self._inputs.vocabulary else 1
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = runtime.InferenceSession(self._network[:], options, ["CPUExecutionProvider"])
        session.disable_fallback()
        session._model_bytes = None  # a second copy of the weights, which only a fallback reads
        return session


def _runtime() -> ModuleType:
    """ONNX Runtime reports its use to Microsoft, unless this variable is set when it starts."""
    unset = (name := "ORT_DISABLE_TELEMETRY") not in os.environ
    os.environ.setdefault(name, "1")
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        hint = "In a checkout of flat-lattice, run: pip install ."
        raise LatticeError(f"this needs {error.name}, which is not installed", hint) from None
    finally:
        if unset:
            os.environ.pop(name, None)
    module: ModuleType = onnxruntime
    return module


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
    with (folder / NETWORK).open("rb") as file:  # it stays readable if the folder is replaced
        network = mmap(file.fileno(), 0, access=ACCESS_READ)
    return Network(
        tuple(record.labels), inputs, OnnxBackend(network, inputs, load_decoding(arrays))
    )
