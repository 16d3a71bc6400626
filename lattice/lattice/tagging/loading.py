"""What a tagger's path is, and which of its files each option is for."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lattice.errors import LatticeError, no_effect
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.sources import for_each
from lattice.tagging.manifest import MODEL
from lattice.tagging.rules import ANY_FORM, FILE_OPTIONS

log = logging.getLogger(__name__)


def is_dictionary(path: Path) -> bool:
    """Whether it is a dictionary's file, and not a model's folder. Anything else is refused."""
    if not path.exists():
        hint = "Give a folder made by `lattice train`, or a dictionary such as terms.csv."
        raise LatticeError("no such folder or file", hint, path)
    if path.is_dir():
        MODEL.read(path)
    elif path.name in {MODEL.record, *MODEL.entries} and MODEL.holds(path.parent):
        raise LatticeError("only one file of a model", "Give the folder that holds it.", path)
    return not path.is_dir()


def shared_out(
    groups: Sequence[list[Path]], reading: dict[str, Any], of_dictionary: bool
) -> list[dict[str, Any]]:
    """The options for the words' files, then for each kind of rule's, which are never cut short."""
    if unknown := reading.keys() - {"max_words", "exclude", *FILE_OPTIONS, *Folding().options}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    files = [path for group in groups for path in group]
    shares: list[dict[str, Any]] = [{} for _ in groups]
    for name, value in reading.items():
        takers = [share for share, group in zip(shares, groups, strict=True) if group]
        if not value and name != "max_words":
            continue
        if name in Folding().options:
            takers = [share for share in takers if of_dictionary or share is not shares[0]]
            if not of_dictionary and (not takers or name in ANY_FORM):
                log.warning(no_effect(name, "on a model, which folds words as its dataset did"))
        elif name not in FILE_OPTIONS or not files:
            takers = shares[:1]  # a model warns of those that need a file
        elif name != "skip_bad_rows":
            values = iter(for_each(files, value, name))
            for share, group in zip(takers, filter(None, groups), strict=True):
                share[name] = [next(values) for _ in group]
            continue
        for share in takers:
            share[name] = value
    return shares
