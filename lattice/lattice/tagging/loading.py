"""What a tagger's path is, and which of its files each option is for."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lattice.errors import LatticeError, no_effect
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.sources import for_each
from lattice.tagging.manifest import EXPORTED, MODEL, RULES, is_exported
from lattice.tagging.rules import ANY_FORM, FILE_OPTIONS, Always, Never

log = logging.getLogger(__name__)


def is_dictionary(path: Path) -> bool:
    """Whether it is a dictionary's file, and not a model's folder. Anything else is refused."""
    if not path.exists():
        hint = (
            "Give a folder made by `lattice train` or `lattice export`, or a dictionary such as "
            "terms.csv."
        )
        raise LatticeError("no such folder or file", hint, path)
    if path.is_dir():
        (EXPORTED if is_exported(path) else MODEL).read(path)
        return False
    for kind in (MODEL, EXPORTED):
        if path.name in {kind.record, *kind.entries} - {*RULES} and kind.holds(path.parent):
            raise LatticeError("only one file of a model", "Give the folder that holds it.", path)
    return True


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


class RuleFiles(NamedTuple):
    paths: list[Path]
    reading: dict[str, Any]  # as `shared_out` gives it


def open_rules(
    labels: Sequence[str], always: RuleFiles, never: RuleFiles
) -> tuple[Always | None, Never | None]:
    held = Always(always.paths, labels, **always.reading) if always.paths else None
    labels = held.labels if held else labels
    return held, Never(never.paths, labels, **never.reading) if never.paths else None
