"""Write a trained model as an exported folder, and hold it to the trained one on sample text."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save

from lattice import progress
from lattice.decoding.decoders import store_decoding
from lattice.errors import Hint, LatticeError, no_effect
from lattice.features.inputs import InputSpec
from lattice.io.files import StrPath, sha256, write_bytes
from lattice.io.folders import check_replaceable, staged
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.manifest import (
    ARRAYS,
    EXPORTED,
    LEXICON,
    MODEL,
    NETWORK,
    VOCAB,
    ExportRecord,
)
from lattice.tagging.onnx import OnnxBackend, load_network
from lattice.tagging.options import TaggerOptions
from lattice.texts import Ints
from lattice_train.batches import Batcher
from lattice_train.exporting.network import onnx_model, word_basis
from lattice_train.models.base import Model
from lattice_train.serialization import load_model

log = logging.getLogger(__name__)

_SENTENCES = ("王小明2019年毕业于兰州大学，现任ABC公司总经理。", "南京市长江大桥", "😀")
_WORDS = (3, 8, 16, 32)  # in each of the texts that are made of the model's own words
# The root mean square of the difference, as a share of the spread of the logits. Rounding gives
# about a tenth of these.
_TOLERANCE, _INT8_TOLERANCE = 0.03, 0.2
_LEAST = -30  # how far below this a logit lies makes no difference to any entity


def export(
    model: StrPath,
    output: StrPath,
    *,
    max_words: int | None = None,
    int8: bool = False,
    overwrite: bool = False,
    **tagging: Any,
) -> dict[str, Any]:
    """Write a trained model as a small folder that `lattice.Tagger` runs with no torch.

    `max_words` keeps only so many of the words that come from vector files, and `int8` stores the
    network's weights in 8 bits. `tagging` are built in: the options of `Tagger.load`, such as
    `gaz`, `always`, `never`, `threshold`, `labels` and `link`. The result gives the folder's
    `bytes`, its `words`, and the `difference` between its logits and torch's on sample text.
    """
    model, output = Path(model), Path(output)
    if max_words is not None and max_words < 1:
        cause = Hint("{max_words} leaves no words", max_words=max_words)
        raise LatticeError(cause, "Give 1 or more.")
    if EXPORTED.holds(model):
        raise LatticeError("is exported already", "Give a folder made by `lattice train`.", model)
    MODEL.read(model)
    check_replaceable(output, EXPORTED, overwrite=overwrite)
    if output.resolve().is_relative_to(model.resolve()):
        hint = Hint("Choose an {output} beside it.", output=...)
        raise LatticeError("lies inside the trained model's folder", hint, output)
    options = TaggerOptions.of(**tagging)
    spec, network = load_model(model)
    inputs = spec.inputs.with_words(options.words.paths, **options.words.reading)
    rows = _kept_rows(inputs, max_words)
    # The trained model, matching just the words that the exported one will.
    inputs = replace(inputs, excluded=np.setdiff1d(np.arange(len(inputs.lexicon)), rows))
    spec, basis = replace(spec, inputs=inputs), word_basis(spec, network)
    kept = np.flatnonzero(np.isin(seen := inputs.feature_vocab.words, rows))
    word_ids = np.append(0, kept + 1)

    with staged(output, EXPORTED, overwrite=overwrite) as folder, progress.task("Exporting"):
        options.save(folder, spec.labels)
        write_bytes(folder / NETWORK, onnx_model(spec, network, basis, word_ids, int8))
        inputs.lexicon.save(folder / LEXICON, rows, basis=basis.numpy())
        arrays = {f"seen.{name}": keys for name, keys in vars(inputs.feature_vocab).items()}
        arrays["seen.words"] = rows.searchsorted(seen[kept])
        write_bytes(folder / ARRAYS, save(arrays | store_decoding(network.decoder.decoding())))
        if inputs.vocabulary:
            inputs.vocabulary.save(folder / VOCAB)
        record = ExportRecord(
            labels=list(spec.labels),
            max_chars=inputs.max_chars,
            max_tokens=inputs.max_tokens,
            text=inputs.profile,
            word_labels=list(inputs.word_labels),
            uses_words=inputs.uses_words,
            uses_char_vectors=inputs.uses_char_vectors,
            trained_sources=len(inputs.sources),
            int8=int8,
            lexicon=Lexicon.open(folder / LEXICON).fingerprint,
            sha256={path.name: sha256(path) for path in sorted(folder.iterdir()) if path.is_file()},
        )
        record.write(folder)
        difference = _check_against_torch(folder, inputs, network, int8)
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return {"bytes": size, "words": len(rows), "difference": difference}


def _kept_rows(inputs: InputSpec, max_words: int | None) -> Ints:
    """Word lists stay whole. Of the rest, the words that training met go first, then by rank."""
    rows = np.arange(len(inputs.lexicon))
    if inputs.excluded is not None:
        rows = np.setdiff1d(rows, inputs.excluded)
    if not len(rows):
        hint = Hint("Check the files given as {exclude}.", exclude=...)
        raise LatticeError("every word of the lexicon is excluded", hint)
    if max_words is None:
        return rows
    listed = inputs.word_features.listed(rows)
    others = rows[~listed]
    if len(others) <= max_words:
        log.warning(no_effect("max_words", f"here: vector files give {len(others):,} words"))
    order = np.argsort(~np.isin(others, inputs.feature_vocab.words), kind="stable")
    return np.union1d(rows[listed], others[order[:max_words]])


@torch.no_grad()
def _check_against_torch(folder: Path, inputs: InputSpec, model: Model, int8: bool) -> float:
    """The largest difference in any sample. One that rounding cannot explain is an error."""
    network = load_network(folder, (), {})
    exported, backend = network.inputs, network.backend
    assert isinstance(backend, OnnxBackend)
    texts = _sample_texts(exported)
    lattices, batcher = inputs.lattices(texts), Batcher(inputs, None, torch.device("cpu"))
    expected = model.logits(batcher.unpack(batcher.pack(lattices))).numpy()
    given = backend.logits(exported.lattices(texts))
    real = np.arange(expected.shape[1]) < lattices.texts.lengths[:, None]
    expected, given = (
        each[real].clip(_LEAST).reshape(real.sum(), -1) for each in (expected, given)
    )
    squares = np.add.reduceat(((given - expected) ** 2).mean(1), lattices.texts.bounds[:-1])
    difference = float(np.sqrt(squares / lattices.texts.lengths).max() / (expected.std() + 1e-6))
    if not difference <= (_INT8_TOLERANCE if int8 else _TOLERANCE):  # NaN fails too
        cause = f"the exported network differs from the trained one by {difference:.1%}"
        hint: str = "Nothing was written. Please report this, with the model's model.json."
        if int8:
            hint = Hint("Nothing was written. Export it without {int8}.", int8=True)
        raise LatticeError(cause, hint)
    return difference


def _sample_texts(inputs: InputSpec) -> list[str]:
    """Half of the words are the training text's, and half are any of the lexicon's."""
    random, lexicon, seen = np.random.default_rng(0), inputs.lexicon, inputs.feature_vocab.words
    texts = list(_SENTENCES)
    for count in _WORDS:
        rows = random.integers(len(lexicon), size=count)
        if len(seen):
            rows[::2] = random.choice(seen, len(rows[::2]))
        rows[-1] = len(lexicon) - 1  # of the last file, which may be a dictionary
        texts.append("".join(word[:12] for word in lexicon.words(rows)))
    return texts
