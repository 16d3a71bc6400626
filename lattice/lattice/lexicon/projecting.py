"""What exporting and an exported model ask of a lexicon."""

from pathlib import Path

from lattice.lexicon.compiling import write_part
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.matching.trie import KERNEL_FROM
from lattice.lexicon.vectors.projected import ProjectedVectors
from lattice.texts import Floats, Ints


def save_projected(lexicon: Lexicon, folder: Path, rows: Ints, basis: Floats) -> None:
    """Keep these ascending rows, renumbered, with their coordinates in `basis` [k, dim]."""
    folder.mkdir()
    write_part(lexicon._arrays, rows, folder, basis)


def coordinates(lexicon: Lexicon, rows: Ints) -> Floats:
    """What an exported network reads of these words, [len(rows), k]."""
    assert isinstance(lexicon._vectors, ProjectedVectors)
    return lexicon._vectors.coordinates(rows, lexicon.normalize)


def match_by_kernel(lexicon: Lexicon) -> None:
    """From the first text on. A model loads numba anyway, and the kernel is quick on one line."""
    lexicon._trie._work = KERNEL_FROM + 1
