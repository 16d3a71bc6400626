"""Open an exported model."""

import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors.numpy import load

from lattice.lattices.vocabulary import Vocabulary
from lattice.lexicon.projecting import match_by_kernel
from lattice.lexicon.sources import Paths, for_each
from lattice.tagging.decoding import load_decoding
from lattice.tagging.feature_vocab import FeatureVocab
from lattice.tagging.inputs import InputSpec
from lattice.tagging.loading import RuleFiles
from lattice.tagging.manifest import ARRAYS, NETWORK, RULES, VOCAB, ExportRecord
from lattice.tagging.network import Network
from lattice.tagging.runtime import OnnxBackend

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
        network = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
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
