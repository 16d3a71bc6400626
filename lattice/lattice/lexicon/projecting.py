"""What exporting and an exported model ask of a lexicon."""

from pathlib import Path

from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.matching.trie import KERNEL_FROM
from lattice.texts import Floats, Ints


def save_projected(lexicon: Lexicon, folder: Path, rows: Ints, basis: Floats) -> None:
    """Keep these ascending rows, renumbered, with their coordinates in `basis` [k, dim]."""
    lexicon.save(folder, rows, basis=basis)


def coordinates(lexicon: Lexicon, rows: Ints) -> Floats:
    """What an exported network reads of these words, [len(rows), k]."""
    return lexicon.coordinates(rows)


def match_by_kernel(lexicon: Lexicon) -> None:
    """From the first text on. A model loads numba anyway, and the kernel is quick on one line."""
    lexicon._trie._work = KERNEL_FROM + 1
