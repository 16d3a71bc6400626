"""What a finished build should warn its user about."""

from collections.abc import Iterator, Sequence

from lattice.builder.passes import Split
from lattice.dataset.options import FEW_MATCHES


def warnings_about(splits: Sequence[Split]) -> Iterator[str]:
    for split in splits:
        for reading in split.readings:
            yield from reading.warnings()
    train = next((split for split in splits if split.name == "train"), None)
    if train and train.labelled:
        yield from _unseen_labels(train, splits)
        if count := train.tally.cut_entities:
            yield (
                f"Entities in train that no window can hold: {count:,}. Each is cut, and its "
                "pieces are trained on as entities. Raise --max-chars or --max-tokens to hold them."
            )
    if bare := [s for s in splits if s.tally.matches < FEW_MATCHES * s.tally.characters]:
        found = "; ".join(
            f"{s.tally.matches:,} in the {s.tally.characters:,} characters of {s.name}"
            for s in bare
        )
        yield (
            f"ALMOST NO LEXICON WORD MATCHES: {found}. The likely causes:\n"
            "  - the corpus was misread: see its text with `lattice inspect`, and force --format "
            "or --encoding;\n"
            "  - the text has spaces between its characters;\n"
            "  - one is in traditional characters and the other in simplified, or they differ in "
            "language;\n"
            "  - the lexicon is tiny, or holds only single characters: see `lattice lexicon`."
        )


def _unseen_labels(train: Split, splits: Sequence[Split]) -> Iterator[str]:
    for split in splits:
        counts = split.tally.entity_types.items()
        if unseen := [
            f"{name} ({n:,})" for name, n in counts if name not in train.tally.entity_types
        ]:
            more = f" and {len(unseen) - 10} more" if len(unseen) > 10 else ""
            yield (
                f"{split.name} has labels that train lacks: {', '.join(unseen[:10])}{more}. "
                "A model cannot learn them, so they will be scored as missed."
            )
