"""Write a trained model as an exported folder."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from lattice import progress
from lattice.decoding.decoders import store_decoding
from lattice.errors import Hint, LatticeError, no_effect
from lattice.features.inputs import InputSpec
from lattice.io.files import StrPath, sha256, write_bytes
from lattice.io.folders import check_replaceable, staged
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.projecting import save_projected
from lattice.tagging.manifest import (
    ARRAYS,
    EXPORTED,
    LEXICON,
    MODEL,
    NETWORK,
    VOCAB,
    ExportRecord,
)
from lattice.tagging.options import TaggerOptions
from lattice.texts import Ints
from lattice_train.exporting.checking import check_against_torch
from lattice_train.exporting.network import onnx_model, word_basis
from lattice_train.serialization import load_model

log = logging.getLogger(__name__)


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
        save_projected(inputs.lexicon, folder / LEXICON, rows, basis.numpy())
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
        difference = check_against_torch(folder, inputs, network, int8)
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
