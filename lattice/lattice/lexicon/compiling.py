"""Join read files into one lexicon, or cut one down."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lattice.errors import Hint, LatticeError
from lattice.lexicon.arrays import Array, Arrays, ArrayWriter
from lattice.lexicon.cache import cached
from lattice.lexicon.labels import Labels
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.matching.trie import Trie
from lattice.lexicon.sources import SourceFile
from lattice.lexicon.stored import LEXICON, MAX_SOURCES, stored_folding, stored_words
from lattice.lexicon.vectors.fallbacks import Compositions, compositions
from lattice.lexicon.vectors.tables import write_table
from lattice.lexicon.vectors.words import FROM_FILE, ORIGINS, WordVectors, matrix_names
from lattice.texts import Ints, Texts, bounds_of

log = logging.getLogger(__name__)

DIM_WITHOUT_VECTORS = 50
TABLE_WIDTHS = {"characters": 1, "bigrams": 2}  # characters in a key
_WARNINGS = {
    "bad_rows": "skipped bad rows",
    "undecodable": "skipped words that could not be decoded",
    "remarks": "skipped comments and totals",
    "trimmed": "trimmed white space or quotation marks from words",
}


@dataclass(frozen=True)
class LexiconSpec:
    """What a lexicon is to be made from. With a `base`, that lexicon's rows come first."""

    files: Sequence[SourceFile]
    excluded: Sequence[SourceFile]
    tables: Mapping[str, SourceFile]  # keyed as TABLE_WIDTHS is
    folding: Folding
    normalize: str
    base: Arrays | None = None


def open_compiled(spec: LexiconSpec) -> Arrays:
    """Compile a lexicon unless the cache has it. Either way, warn of what its files lost."""
    request = [
        [file.request() for file in spec.files],
        [file.request() for file in spec.excluded],
        {name: file.request() for name, file in spec.tables.items()},
        [vars(spec.folding), spec.normalize, spec.base and spec.base.fingerprint],
    ]
    files = [*spec.files, *spec.excluded, *spec.tables.values()]
    stamps, paths = [file.stamp for file in files], [file.path for file in files]
    arrays = cached(LEXICON, request, stamps, paths, partial(_compile, spec))
    tables = [arrays.fields["tables"][name] for name in spec.tables]
    for source in (*arrays.fields["sources"][-len(spec.files) :], *tables):
        for doubt in source["doubts"]:
            # A doubt is stored with its flag, and is part of the fingerprint.
            text, flag, format = f"{source['name']}: {doubt}".rpartition("--gaz-format ")
            log.warning(Hint(text + "{gaz_format}.", gaz_format=format[:-1]) if flag else format)
        for reason, what in _WARNINGS.items():
            if count := (source["skipped"] | source["repaired"]).get(reason):
                first = next(found for found in source["examples"] if found["reason"] == reason)
                message = "%s: %s: %d. The first is on line %d: %s."
                log.warning(message, source["name"], what, count, first["line"], first["found"])
    return arrays


def _compile(spec: LexiconSpec, writer: ArrayWriter) -> dict[str, Any]:
    base = spec.base
    sources = [] if base is None else list(base.fields["sources"])
    if len(sources) + len(spec.files) > MAX_SOURCES:
        cause = f"a lexicon is made from at most {MAX_SOURCES} files"
        raise LatticeError(cause, "Join some of the word lists into one.")
    read = [file.read_words() for file in spec.files]
    dim = _common_width(spec, read)

    # Entries are the base's words, then each file's words that are not excluded, repeats and all.
    old = Texts.of([]) if base is None else stored_words(base)
    excluded, _ = Trie.of(
        spec.folding.texts(Texts.joined([stored_words(file.read()) for file in spec.excluded]))
    )
    kept = [np.flatnonzero(excluded.find(spec.folding.texts(stored_words(r))) < 0) for r in read]
    entries = Texts.joined(
        [old, *(stored_words(r).take(k) for r, k in zip(read, kept, strict=True))]
    )
    if not len(entries):
        hint = Hint("Check the files given as {exclude}.", exclude=...)
        raise LatticeError("every word of the lexicon is excluded", hint)
    trie, rows = Trie.of(spec.folding.texts(entries))
    # Rows count up as words first come, so an entry is new when it passes every earlier row.
    is_new = np.diff(np.maximum.accumulate(rows), prepend=-1) > 0
    words = entries.take(np.flatnonzero(is_new))

    own = np.full(len(words), -1, np.int64)  # each word's row in the stacked matrices
    membership = np.zeros(len(words), np.uint64)
    matrices = []
    label_names = [] if base is None else list(base.fields.get("labels", []))
    labels = [Labels.stored(base or {})]
    if base is not None:
        from_file = np.flatnonzero(base["origins"] == FROM_FILE)
        own[from_file] = base["parts"][base["part-bounds"][from_file]]
        membership[: len(old)] = base["membership"]
        matrices = [(base, name) for name in matrix_names(base)]
    at = len(old)
    for file, arrays, keep in zip(spec.files, read, kept, strict=True):
        here = slice(at, at := at + len(keep))
        bit = np.uint64(1 << len(sources))
        membership[rows[here]] |= bit
        if arrays.fields["dim"]:
            offered = arrays["vector-rows"][keep]
            wanted = np.flatnonzero((offered >= 0) & (own[rows[here]] < 0))[::-1]  # first one wins
            own[rows[here][wanted]] = offered[wanted] + sum(len(a[n]) for a, n in matrices)
            matrices.append((arrays, "vectors"))
        distinct = int(np.count_nonzero(membership & bit))
        dropped = {"excluded": len(arrays["vector-rows"]) - len(keep)}
        dropped["repeated"] = len(keep) - distinct
        counts = {}
        if "labels" in arrays:
            found, added = _file_labels(arrays, keep, rows[here], len(sources), label_names)
            labels.append(found)
            dropped["repeated"] -= added
            totals = np.bincount(found.label).tolist()
            counts["labels"] = {name: n for name, n in zip(label_names, totals, strict=False) if n}
        sources.append(_described(file, arrays, distinct, dropped) | counts)

    made = compositions(spec.folding.texts(words), trie, own, len(old))
    if base is not None:
        made = Compositions(
            np.concatenate([base["origins"], made.origins]),
            np.concatenate([np.diff(base["part-bounds"]), made.n_parts]),
            np.concatenate([base["parts"], made.parts]),
        )
    _write_words(writer, words, spec.folding, trie, membership, made)
    if label_names:
        Labels.joined(labels).write(writer)
    for number, (arrays, name) in enumerate(matrices):
        writer.share(f"vectors-{number}", arrays, name)

    if base is None:
        tables = {name: _write_given(writer, name, f, spec) for name, f in spec.tables.items()}
        if "characters" not in tables:
            stacked = {f"vectors-{n}": arrays[name] for n, (arrays, name) in enumerate(matrices)}
            tables |= _write_own_characters(writer, spec.folding.texts(words), own, stacked, dim)
        whole_size = len(words)
    else:
        tables = _share_tables(writer, base)
        whole_size = base.fields["whole_size"] + len(words) - len(old)
        if "basis" in base:
            writer.share("basis", base)
        if "ranks" in base:
            ranks = np.arange(base.fields["whole_size"], whole_size)
            writer.add("ranks", np.int32, [base["ranks"], ranks])
    return {
        "words": len(words),
        "whole_size": whole_size,
        "dim": dim,
        # Version 1 has the first two. Naming the others only when set keeps its fingerprints.
        "lowercase": False,
        "fold_digits": False,
        **{name: True for name, asked in spec.folding.options.items() if asked},
        "normalize": spec.normalize,
        "origins": _counted(made.origins),
        "sources": sources,
        "tables": tables,
        **({"labels": label_names} if label_names else {}),
        **({"projected": len(base["basis"])} if base and "basis" in base else {}),
    }


def compile_subset(whole: Arrays, rows: Ints, writer: ArrayWriter) -> dict[str, Any]:
    """A lexicon of just these ascending rows, whose vectors are worked out and stored."""
    fields = whole.fields
    words = stored_words(whole).take(rows)
    folding = stored_folding(whole)
    trie, _ = Trie.of(folding.texts(words))
    made = Compositions(whole["origins"][rows], np.ones(len(rows), np.int64), np.arange(len(rows)))
    _write_words(writer, words, folding, trie, whole["membership"][rows], made)
    vectors = WordVectors(whole, stored_words(whole), fields["dim"])
    writer.add("vectors-0", np.float32, vectors.in_steps(rows))
    writer.add("ranks", np.int32, [whole["ranks"][rows] if "ranks" in whole else rows])
    if "labels" in fields:
        labels = Labels.stored(whole)
        labels.take(rows, labels.bounds(fields["words"])).write(writer)
    _share_tables(writer, whole)
    return {**fields, "words": len(rows), "origins": _counted(made.origins)}


def _file_labels(
    file: Arrays, kept: Ints, rows: Ints, source: int, names: list[str]
) -> tuple[Labels, int]:
    """A file's labels, and how many of its entries repeat a word only to give it another.

    Entry `kept[i]` became row `rows[i]`. Labels that are new are added to `names`.
    """
    known = {name: number for number, name in enumerate(names)}
    ids = np.array([known.setdefault(name, len(known)) for name in file.fields["labels"]])
    names[:] = known
    entries, labels = file["labels"][np.isin(file["labels"][:, 0], kept)].T
    places, labels = kept.searchsorted(entries), ids[labels]
    _, first = np.unique(rows[places].astype(np.int64) * len(names) + labels, return_index=True)
    first.sort()
    added = len(np.setdiff1d(places[first], np.unique(rows, return_index=True)[1]))
    sources = np.full(len(first), source, np.int32)
    return Labels(rows[places[first]].astype(np.int32), sources, labels[first]), added


def _common_width(spec: LexiconSpec, read: Sequence[Arrays]) -> int:
    widths = [] if spec.base is None else [("the lexicon that it joins", spec.base.fields["dim"])]
    for file, arrays in zip(spec.files, read, strict=True):
        if dim := arrays.fields["dim"]:
            widths.append((str(file.path), dim))
            if dim != widths[0][1]:
                raise LatticeError(
                    f"its vectors have width {dim}, but {widths[0][0]} has width {widths[0][1]}",
                    "Give vector files of one width, or give this one's words as a word list.",
                    file.path,
                )
    return int(widths[0][1]) if widths else DIM_WITHOUT_VECTORS


def _write_words(
    writer: ArrayWriter,
    words: Texts,
    folding: Folding,
    trie: Trie,
    membership: Array,
    made: Compositions,
) -> None:
    writer.add("word-codes", np.uint32, [words.codes])
    writer.add("word-bounds", np.int64, [words.bounds])
    writer.add("membership", np.uint64, [membership])
    writer.add("origins", np.uint8, [made.origins])
    writer.add("part-bounds", np.int64, [bounds_of(made.n_parts)])
    writer.add("parts", np.int32, [made.parts])
    trie.write(writer)
    if folding.fold_traditional:
        writer.add("simplified", np.uint32, [Texts.of([folding.pairs]).codes])


def _write_given(
    writer: ArrayWriter, name: str, file: SourceFile, spec: LexiconSpec
) -> dict[str, Any]:
    """The table for `char_vectors` or `bigram_vectors`."""
    arrays, width = file.read_words(), TABLE_WIDTHS[name]
    words, vector_rows = spec.folding.texts(stored_words(arrays)), arrays["vector-rows"]
    usable = np.flatnonzero((words.lengths == width) & (vector_rows >= 0))
    if not len(usable):
        wanted = "one character" if width == 1 else "two characters"
        hint = f"Give a vector file of {name}."
        raise LatticeError(f"holds no vector for any entry of {wanted}", hint, file.path)
    codes = words.take(usable).codes.reshape(-1, width)
    size = write_table(writer, name, codes, lambda n: arrays["vectors"][vector_rows[usable[n]]])
    dropped = {"other_length": len(words) - len(usable), "repeated": len(usable) - size}
    return _described(file, arrays, size, dropped)


def _write_own_characters(
    writer: ArrayWriter, words: Texts, own: Ints, matrices: Mapping[str, Array], dim: int
) -> dict[str, Any]:
    """The table of the lexicon's own one-character entries, if it has any with vectors."""
    rows = np.flatnonzero((words.lengths == 1) & (own >= 0))
    if not len(rows):
        return {}
    characters = words.take(rows)
    arrays = {**matrices, "parts": own[rows], "part-bounds": np.arange(len(rows) + 1)}
    vectors = WordVectors(arrays, characters, dim)
    size = write_table(writer, "characters", characters.codes[:, None], vectors.take)
    return {"characters": {"name": None, "words": size, "dim": dim}}


def _share_tables(writer: ArrayWriter, base: Arrays) -> dict[str, Any]:
    tables: dict[str, Any] = base.fields["tables"]
    for name in tables:
        writer.share(f"{name}-keys", base)
        writer.share(f"{name}-vectors", base)
    return tables


def _described(
    file: SourceFile, arrays: Arrays, words: int, dropped: Mapping[str, int]
) -> dict[str, Any]:
    skipped = arrays.fields["skipped"] | {reason: n for reason, n in dropped.items() if n}
    return {"name": file.name, "words": words, **arrays.fields, "skipped": skipped}


def _counted(origins: Ints) -> dict[str, int]:
    return dict(zip(ORIGINS, np.bincount(origins, minlength=len(ORIGINS)).tolist(), strict=True))
