"""The stored lexicon: what its record must hold, and its arrays.

word-codes, word-bounds   the words' code points end to end, and where each begins
membership, origins       per word: a bit for each file that holds it; the rule for its vector
ranks                     in a part of a lexicon, each word's row in the whole
vectors-N                 each vector file's matrix, not normalised
parts, part-bounds        per word, the rows of the stacked matrices whose mean is its vector
trie-*                    per depth, a perfect hash from (parent, character) to a word's row
label-*, entry-*          the words' `Labels` (from format 2), and the `Entries` (from format 3)
characters-*, bigrams-*   sorted code points, and their vectors
simplified                each traditional character, followed by its simplified form
basis                     in an export, the directions in which `vectors-0` gives coordinates
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from lattice.errors import LatticeError
from lattice.io.manifests import Count, FolderFormat, Positive
from lattice.lexicon import entries
from lattice.lexicon.arrays import Array, Arrays
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.matching.perfect_hash import CELLS_PER_BUCKET
from lattice.lexicon.options import MAX_SOURCES, MAX_WIDTH
from lattice.lexicon.vectors.projected import EXTRA_BYTES
from lattice.texts import Texts

LEXICON = FolderFormat("lexicon", "lexicon.json", 3, frozenset(), "lattice build")

_HASHED_ON_OPENING = 32 << 20  # bytes; larger arrays wait for `Lexicon.verify`


class _Table(Struct):
    name: str | None
    words: Count
    dim: Positive


class _Source(Struct):
    name: str
    words: Count
    format: str | None
    encoding: str | None
    compression: str | None
    dim: Positive | None
    skipped: dict[str, Count]
    repaired: dict[str, Count]
    labels: dict[str, Count] = field(default_factory=dict)


class _Contents(Struct, forbid_unknown_fields=True):
    words: Count
    whole_size: Count
    dim: Annotated[int, Meta(ge=1, le=MAX_WIDTH)]
    lowercase: bool
    fold_digits: bool
    normalize: Literal["l2", "none", "minmax"]
    origins: dict[Literal["file", "lowercase", "parts", "random"], Count]
    sources: Annotated[list[_Source], Meta(min_length=1, max_length=MAX_SOURCES)]
    tables: dict[Literal["characters", "bigrams"], _Table]
    fold_width: bool = False
    fold_traditional: bool = False
    labels: list[str] = field(default_factory=list)
    projected: Count | None = None  # in an exported model, the coordinates kept of each vector


class _Description(Struct):
    dtype: Literal["|u1", "<u2", "<u4", "<u8", "<i4", "<i8", "<f4"]
    shape: Annotated[list[Count], Meta(min_length=1, max_length=2)]
    sha256: str
    zlib: Count | None = None  # its file's size, if that is compressed
    filter: Literal["planes", "steps"] | None = None  # what was done before compressing


class _Record(Struct):
    fingerprint: str
    contents: _Contents
    arrays: dict[str, object]


def open_saved(folder: Path) -> Arrays:
    """A saved lexicon, or the one inside a dataset or a model."""
    if not (folder / LEXICON.record).exists():
        if not (folder / "lexicon").is_dir():
            hint = "Give a vector file or word list, or the folder of a dataset or a model."
            raise LatticeError("this folder holds no compiled lexicon", hint, folder)
        folder /= "lexicon"
    record = LEXICON.load(folder, _Record)
    layout = _layout(record)
    for name in (*layout, *record.arrays):
        key = f"arrays.{name}"
        found = LEXICON.validate(folder, record.arrays.get(name), _Description, key)
        dtype, *shape = layout.get(name, ("",))
        sizes = zip(shape, found.shape, strict=False)
        fits = len(shape) == len(found.shape) and all(a in (None, b) for a, b in sizes)
        if found.dtype != dtype or not fits:
            detail = f"{key} does not fit the words, dim and tables in contents"
            raise LEXICON.damaged(folder / LEXICON.record, detail)
    arrays = Arrays(folder, LEXICON)
    arrays.verify(lambda file: file.st_size <= _HASHED_ON_OPENING)
    sizes = arrays["trie-sizes"].tolist()  # the matching kernel trusts these
    fits = sum(sizes) == len(arrays["trie-pilots"])
    fits &= "trie-cells" not in arrays or len(arrays["trie-cells"]) == sum(sizes) * CELLS_PER_BUCKET
    if not fits or any(size < 2 or size.bit_count() != 1 for size in sizes):
        raise LEXICON.damaged(folder / LEXICON.record, "arrays.trie-sizes does not fit the trie")
    cells = entries.Labels.stored(arrays)
    for key, used in (("labels", cells.label), ("sources", cells.source)):
        if used.max(initial=-1) >= len(getattr(record.contents, key)):
            raise LEXICON.damaged(folder / LEXICON.record, f"contents.{key} is too short")
    return arrays


def _layout(record: _Record) -> dict[str, tuple[str, *tuple[int | None, ...]]]:
    """Each array's type and shape. None stands for any length."""
    contents, n = record.contents, record.contents.words
    layout: dict[str, tuple[str, *tuple[int | None, ...]]] = {
        "word-codes": ("<u4", None),
        "word-bounds": ("<i8", n + 1),
        "membership": ("<u8", n),
        "origins": ("|u1", n),
        "part-bounds": ("<i8", n + 1),
        "parts": ("<i4", None),
        "trie-sizes": ("<i8", None),
        "trie-pilots": ("<u2", None),
    }
    optional: dict[str, tuple[str, int | None]] = {"trie-cells": ("<u8", None), "ranks": ("<i4", n)}
    for name in (*entries.NUMBER_COLUMNS, *entries.LABEL_ARRAYS):
        optional[entries.array_name(name)] = ("<i4", None)
    for name in map(entries.array_name, entries.TEXT_COLUMNS):
        optional |= {f"{name}-codes": ("<u4", None), f"{name}-bounds": ("<i8", None)}
    layout |= {name: form for name, form in optional.items() if name in record.arrays}
    for number in range(sum(name.startswith("vectors-") for name in record.arrays)):
        layout[f"vectors-{number}"] = ("<f4", None, contents.dim)
    if (kept := contents.projected) is not None:
        layout["vectors-0"] = ("|u1", None, kept + EXTRA_BYTES)
        layout["basis"] = ("<f4", kept, contents.dim)
    for name, table in contents.tables.items():
        layout[f"{name}-keys"] = ("<u8", table.words)
        layout[f"{name}-vectors"] = ("<f4", table.words, table.dim if kept is None else 0)
    if contents.fold_traditional:
        layout["simplified"] = ("<u4", None)
    if contents.labels:
        layout |= dict.fromkeys(entries.LABEL_ARRAYS, ("<i4", None))
    return layout


def stored_words(arrays: Mapping[str, Array]) -> Texts:
    return Texts(arrays["word-codes"], arrays["word-bounds"])


def stored_folding(arrays: Arrays) -> Folding:
    options = {name: arrays.fields.get(name, False) for name in Folding().options}
    pairs = arrays["simplified"].tobytes().decode("utf-32-le") if "simplified" in arrays else ""
    return Folding(**options, pairs=pairs)
