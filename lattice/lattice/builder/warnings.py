"""What a finished build should warn its user about."""

from collections.abc import Iterator, Sequence

from lattice.builder.passes import SplitBuild
from lattice.dataset.options import FEW_MATCHES
from lattice.errors import Hint


def warnings_about(splits: Sequence[SplitBuild]) -> Iterator[str]:
    for split in splits:
        for reading in split.readings:
            yield from reading.warnings()
    train = next((split for split in splits if split.name == "train"), None)
    if train and train.labelled:
        yield from _unseen_labels(train, splits)
        if count := train.counts.cut_entities:
            yield Hint(
                f"Entities in train that no window can hold: {count:,}. Each is cut, and its "
                "pieces are trained on as entities. Raise {max_chars} or {max_tokens}.",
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
