"""From files and options, or from a saved folder, to a lexicon's arrays."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from lattice.errors import LatticeError
from lattice.io.files import StrPath
from lattice.lexicon.arrays import Arrays
from lattice.lexicon.cache import cached
from lattice.lexicon.compiling import LEXICON, Plan, compile_lexicon
from lattice.lexicon.sources import SourceFile

log = logging.getLogger(__name__)

_HASHED_ON_OPENING = 32 << 20  # bytes; larger arrays wait for `Lexicon.verify`
_WARNINGS = {"bad_rows": "bad rows", "undecodable": "words that could not be decoded"}


def open_compiled(plan: Plan) -> Arrays:
    """Compile a plan unless the cache has it. Either way, warn of what its files lost."""
    arrays = cached(LEXICON, plan.request(), plan.stamps(), partial(compile_lexicon, plan))
    tables = [arrays.fields["tables"][name] for name in plan.tables]
    for source in (*arrays.fields["sources"][-len(plan.files) :], *tables):
        for doubt in source["doubts"]:
            log.warning("%s: %s", source["name"], doubt)
        for reason, what in _WARNINGS.items():
            if count := source["skipped"].get(reason):
                first = next(found for found in source["examples"] if found["reason"] == reason)
                message = "%s: skipped %s: %d. The first is on line %d: %s."
                log.warning(message, source["name"], what, count, first["line"], first["found"])
    return arrays


def open_saved(folder: Path) -> Arrays:
    """A saved lexicon, or the one inside a dataset or a model."""
    if not (folder / LEXICON.record).exists():
        if not (folder / "lexicon").is_dir():
            hint = "Give a vector file or word list, or the folder of a dataset or a model."
            raise LatticeError("this folder holds no compiled lexicon", hint, folder)
        folder /= "lexicon"
    arrays = Arrays(folder, LEXICON)
    arrays.verify(lambda file: file.st_size <= _HASHED_ON_OPENING)
    return arrays


def refuse_changes(folder: Path, changes: Mapping[str, object]) -> None:
    """Refuse the first option that asks a saved lexicon to be other than it is."""
    if option := next((option for option, asked in changes.items() if asked), None):
        cause = f"{option} cannot change a lexicon that is already compiled"
        raise LatticeError(cause, "Give the files that it was made from.", folder)


def table_files(
    char_vectors: StrPath | None, bigram_vectors: StrPath | None, skip_bad_rows: bool
) -> dict[str, SourceFile]:
    files = {}
    if char_vectors is not None:
        from lattice.lexicon.formats.bert import character_source

        files["characters"] = character_source(char_vectors, skip_bad_rows)
    if bigram_vectors is not None:
        files["bigrams"] = SourceFile(Path(bigram_vectors), skip_bad_rows=skip_bad_rows)
    return files
