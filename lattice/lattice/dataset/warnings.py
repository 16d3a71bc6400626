"""What a finished build should warn its user about."""

from collections.abc import Iterator, Sequence

import numpy as np

from lattice.dataset.options import FEW_MATCHES
from lattice.dataset.passes import SplitBuild
from lattice.errors import Hint
from lattice.lexicon.lexicon import Lexicon
from lattice.texts import Ints


def warnings_about(splits: Sequence[SplitBuild]) -> Iterator[str]:
    for split in splits:
        for reading in split.readings:
            yield from reading.warnings()
    train = next((split for split in splits if split.name == "train"), None)
    if train and not train.labelled:
        yield (
            "The train split has no labels, so this dataset can pretrain a backbone but cannot "
            "train a tagger. If its files have labels, docs/formats.md shows the forms that are "
            "read."
        )
    elif train:
        yield from _unseen_labels(train, splits)
        if count := train.counts.cut_entities:
            yield Hint(
                f"Entities in train that no window can hold: {count:,}. Each is cut, so no model "
                "learns it whole. Raise {max_chars} or {max_tokens}.",
                max_chars=...,
                max_tokens=...,
            )
    if bare := [s for s in splits if s.counts.matches < FEW_MATCHES * s.counts.characters]:
        found = "; ".join(
            f"{s.counts.matches:,} in the {s.counts.characters:,} characters of {s.name}"
            for s in bare
        )
        yield Hint(
            f"ALMOST NO LEXICON WORD MATCHES: {found}. The likely causes:\n"
            "  - the corpus was misread: see its text with `lattice inspect`, and force {format} "
            "or {encoding};\n"
            "  - the text has spaces between its characters;\n"
            "  - one is in traditional characters and the other in simplified, or they differ in "
            "language;\n"
            "  - the lexicon is tiny, or holds only single characters: see `lattice lexicon`.",
            format=...,
            encoding=...,
        )


def unmatched_files(lexicon: Lexicon, matched: Ints) -> Iterator[str]:
    """A file of which no word matches is probably misread, so its first words are shown."""
    seen = int(np.bitwise_or.reduce(lexicon.membership(matched)))
    for number, source in enumerate(lexicon.sources):
        if not seen >> number & 1:
            rows = np.flatnonzero(lexicon.membership(np.arange(len(lexicon))) >> number & 1)
            first = ", ".join(repr(word[:40]) for word in lexicon.words(rows[:5]))
            found = f"Its first words were read as {first}." if first else "None of them was kept."
            yield Hint(
                f"{source.name}: none of its words matches the corpus. {found} If that is not "
                "what the file holds, set {gaz_format} or {gaz_encoding}.",
                gaz_format=...,
                gaz_encoding=...,
            )


def partial_label_warnings(splits: Sequence[SplitBuild]) -> Iterator[str]:
    """Where `labels_per_file` does less than its user may think."""
    train, *scored = splits
    for reading in train.readings:
        if reading.files > 1:
            yield Hint(
                f"{reading.file}: its {reading.files:,} files count as one for "
                "{labels_per_file}. To keep them apart, name each with {train}.",
                labels_per_file=...,
                train=...,
            )
    if not (files := train.labels_per_file()):
        yield Hint(
            "{labels_per_file} has no effect: every train file has the same labels.",
            labels_per_file=...,
        )
        return
    for file in files:
        if not file.labels:
            yield Hint(
                f"{file.file} has no entity, so with {{labels_per_file}} it teaches nothing. "
                "To teach that its texts hold none, join it to another train file.",
                labels_per_file=...,
            )
    for split in scored:
        for source, counts in split.source_counts.items():
            lacking = [
                name for name in train.counts.entity_types if name not in counts.entity_types
            ]
            partial = [name for name in lacking if any(name not in file.labels for file in files)]
            if split.labelled and partial:
                yield (
                    f"{split.readings[source].file} has no entity of {', '.join(partial[:10])}. "
                    f"Files in {split.name} are scored on every label, so if this one was not "
                    "labelled for them, right predictions will count as wrong."
                )


def _unseen_labels(train: SplitBuild, splits: Sequence[SplitBuild]) -> Iterator[str]:
    for split in splits:
        counts = split.counts.entity_types.items()
        if unseen := [
            f"{name} ({n:,})" for name, n in counts if name not in train.counts.entity_types
        ]:
            more = f" and {len(unseen) - 10} more" if len(unseen) > 10 else ""
            yield (
                f"{split.name} has labels that train lacks: {', '.join(unseen[:10])}{more}. "
                "A model cannot learn them, so they will be scored as missed."
            )
