"""What a finished build should warn its user about."""

from collections.abc import Iterator, Sequence

import numpy as np

from lattice.dataset.manifest import FileLabels
from lattice.dataset.options import FEW_MATCHES
from lattice.dataset.splits import SplitBuild
from lattice.errors import Hint, no_effect
from lattice.lexicon.lexicon import Lexicon
from lattice.texts import Ints


def label_warnings(splits: Sequence[SplitBuild]) -> Iterator[str]:
    """What reading repaired, and the gold that no model can learn."""
    for split in splits:
        for reading in split.readings:
            yield from reading.warnings()
    if (train := splits[0]).name != "train" or not train.labelled:
        return
    for split in splits[1:]:
        counts, trained = split.counts.entity_types, train.counts.entity_types
        if unseen := [f"{name} ({n:,})" for name, n in counts.items() if name not in trained]:
            more = f" and {len(unseen) - 10} more" if len(unseen) > 10 else ""
            yield (
                f"{split.name} has labels that train lacks: {', '.join(unseen[:10])}{more}. "
                "A model cannot learn them, so they will be scored as missed."
            )
    if count := train.counts.cut_entities:
        yield Hint(
            f"Entities in train that no window can hold: {count:,}. Each is cut, so no model "
            "learns it whole. Raise {max_chars} or {max_tokens}.",
            max_chars=...,
            max_tokens=...,
        )


def match_warnings(splits: Sequence[SplitBuild], lexicon: Lexicon, matched: Ints) -> Iterator[str]:
    """A split or a lexicon file with next to no matches was probably misread."""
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
    seen = int(np.bitwise_or.reduce(lexicon.membership(matched)))
    for number, source in enumerate(lexicon.sources):
        if source.words and not seen >> number & 1:  # patterns are no words
            rows = np.flatnonzero(lexicon.membership(np.arange(len(lexicon))) >> number & 1)
            first = ", ".join(repr(word[:40]) for word in lexicon.words(rows[:5]))
            found = f"Its first words were read as {first}." if first else "None of them was kept."
            yield Hint(
                f"{source.name}: none of its words matches the corpus. {found} If that is not "
                "what the file holds, set {gaz_format} or {gaz_encoding}.",
                gaz_format=...,
                gaz_encoding=...,
            )


def per_file_warnings(files: Sequence[FileLabels]) -> Iterator[str]:
    """Where `labels_per_file` does less than its user may think."""
    if not files:
        yield no_effect("labels_per_file", "where every train file has the same labels")
        return
    for file in files:
        if not file.labels:
            yield Hint(
                f"{file.file} has no entity, so with {{labels_per_file}} it teaches nothing. "
                "To teach that its texts hold none, join it to another train file.",
                labels_per_file=...,
            )
