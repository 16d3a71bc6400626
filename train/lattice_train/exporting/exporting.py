"""Write a trained model as an exported folder."""

import csv
import logging
from collections.abc import Sequence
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
from lattice.lexicon.sources import Paths, paths_of, source_files
from lattice.lexicon.stored import stored_words
from lattice.tagging.loading import RuleFiles, open_rules, shared_out
from lattice.tagging.manifest import (
    ARRAYS,
    EXPORTED,
    LEXICON,
    MODEL,
    NETWORK,
    RULES,
    VOCAB,
    ExportRecord,
)
from lattice.tagging.rules import FILE_OPTIONS, Rules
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
    gaz: Paths = (),
    always: Paths = (),
    never: Paths = (),
    **reading: Any,
) -> dict[str, Any]:
    """Write a trained model as a small folder that `lattice.Tagger` runs with no torch.

    `max_words` keeps only so many of the words that come from vector files, and `int8` stores the
    network's weights in 8 bits. `gaz`, `always` and `never` are built in; they and `reading` are
    as in `Tagger.load`. The result gives the folder's `bytes`, its `words`, and the `difference`
    between its logits and torch's on sample text.
    """
    model, output = Path(model), Path(output)
    if max_words is not None and max_words < 1:
        cause = Hint("{max_words} leaves no words", max_words=max_words)
        raise LatticeError(cause, "Give 1 or more.")
    if EXPORTED.holds(model):
        raise LatticeError("is exported already", "Give a folder made by `lattice train`.", model)
    MODEL.read(model)
    check_replaceable(output, EXPORTED)
    if output.resolve().is_relative_to(model.resolve()):
        hint = Hint("Choose an {output} beside it.", output=...)
        raise LatticeError("lies inside the trained model's folder", hint, output)
    gaz, *files = map(paths_of, (gaz, always, never))
    for_words, *for_rules = shared_out([gaz, *files], reading, False)
    rules = list(map(RuleFiles, files, for_rules))
    spec, network = load_model(model)
    Rules(*open_rules(spec.labels, *rules))  # refuses wrong rules, naming the user's own files
    inputs = spec.inputs.with_words(gaz, **for_words)
    rows = _kept_rows(inputs, max_words)
    # The trained model, matching just the words that the exported one will.
    inputs = replace(inputs, excluded=np.setdiff1d(np.arange(len(inputs.lexicon)), rows))
    spec, basis = replace(spec, inputs=inputs), word_basis(spec, network)
    kept = np.flatnonzero(np.isin(seen := inputs.feature_vocab.words, rows))
    word_ids = np.append(0, kept + 1)

    with staged(output, EXPORTED) as folder, progress.task("Exporting"):
        write_bytes(folder / NETWORK, onnx_model(spec, network, basis, word_ids, int8))
        save_projected(inputs.lexicon, folder / LEXICON, rows, basis.numpy())
        arrays = {f"seen.{name}": keys for name, keys in vars(inputs.feature_vocab).items()}
        arrays["seen.words"] = rows.searchsorted(seen[kept])
        write_bytes(folder / ARRAYS, save(arrays | store_decoding(network.decoder.decoding())))
        if inputs.vocabulary:
            inputs.vocabulary.save(folder / VOCAB)
        for name, rule in zip(RULES, rules, strict=True):
            if rule.paths:
                _write_rule(folder / name, *rule)
        record = ExportRecord(
            labels=list(spec.labels),
            max_chars=inputs.max_chars,
            max_tokens=inputs.max_tokens,
            text=inputs.profile,
            word_labels=list(inputs.word_labels),
            uses_words=inputs.uses_words,
            uses_char_vectors=inputs.uses_char_vectors,
            trained_sources=len(inputs.sources),
            rule_folding=[name for name in ("lowercase", "fold_digits") if reading.get(name)],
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


def _write_rule(target: Path, paths: Sequence[Path], reading: dict[str, Any]) -> None:
    """The terms of the user's files, in whatever form those are, as one plain table."""
    of_files = {name: reading[name] for name in FILE_OPTIONS if name in reading}
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow(["word", "label", "note"])  # with a note, no row passes for a remark
        for source in source_files(paths, **of_files):
            arrays = source.read()
            words = stored_words(arrays).strings()
            labels: list[list[str]] = [[] for _ in words]
            for word, label in arrays["labels"].tolist() if "labels" in arrays else ():
                labels[word].append(arrays.fields["labels"][label])
            for term, names in zip(words, labels, strict=True):
                writer.writerow([term, "|".join(names), f"from {source.name}"])
