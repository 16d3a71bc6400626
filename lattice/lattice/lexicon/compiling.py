"""Join read files into one lexicon, or cut one down."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lattice.errors import Hint, LatticeError
from lattice.lexicon.arrays import Array, Arrays, ArrayWriter
from lattice.lexicon.cache import cached
from lattice.lexicon.entries import Entries, Labels
from lattice.lexicon.formats.rows import warn_of
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.matching.trie import Rows, Trie
from lattice.lexicon.options import MAX_SOURCES
from lattice.lexicon.sources import SourceFile
from lattice.lexicon.stored import LEXICON, stored_folding, stored_words
from lattice.lexicon.vectors.projected import projected_rows
from lattice.lexicon.vectors.tables import write_table
from lattice.lexicon.vectors.words import (
    FROM_FILE,
    ORIGINS,
    Compositions,
    WordVectors,
    compositions,
    matrix_names,
)
from lattice.texts import Floats, Ints, Texts, bounds_of

DIM_WITHOUT_VECTORS = 50
TABLE_WIDTHS = {"characters": 1, "bigrams": 2}  # characters in a key

Fields = dict[str, Any]
Matrices = list[tuple[Arrays, str]]  # each as its folder and its name there


@dataclass(frozen=True)
class LexiconSpec:
    """What a lexicon is to be made from. With a `base`, that lexicon's rows come first."""

    files: Sequence[SourceFile]
    excluded: Sequence[SourceFile]
    tables: Mapping[str, SourceFile]  # keyed as TABLE_WIDTHS is
    folding: Folding
    normalize: str
    base: Arrays | None = None


def open_compiled(spec: LexiconSpec, *, patterns: bool) -> Arrays:
    """Compile a lexicon unless the cache has it. Either way, warn of what its files lost, and of
    their patterns unless the caller matches `patterns`."""
    request = [
        [file.request() for file in spec.files],
        [file.request() for file in spec.excluded],
        {name: file.request() for name, file in spec.tables.items()},
        [vars(spec.folding), spec.normalize, spec.base and spec.base.checksum],
    ]
    files = [*spec.files, *spec.excluded, *spec.tables.values()]
    stamps, paths = [file.stamp for file in files], [file.path for file in files]
    arrays = cached(LEXICON, request, stamps, paths, partial(_compile, spec))
    tables = [arrays.fields["tables"][name] for name in spec.tables]
    for source in (*arrays.fields["sources"][-len(spec.files) :], *tables):
        warn_of(source, patterns=not patterns)
    for file in spec.excluded:
        warn_of({"name": file.name, **file.read().fields}, patterns=True)
    return arrays


def _compile(spec: LexiconSpec, writer: ArrayWriter) -> Fields:
    base: Mapping[str, Array] = spec.base or {}
    before: Fields = spec.base.fields if spec.base else {"sources": [], "whole_size": 0}
    sources, fold = list(before["sources"]), spec.folding.texts
    if len(sources) + len(spec.files) > MAX_SOURCES:
        cause = f"a lexicon is made from at most {MAX_SOURCES} files"
        raise LatticeError(cause, "Join some of the word lists into one.")
    read = [file.read_words() for file in spec.files]
    dim = _common_width(spec, read)

    # The base's words, then each file's words that are not excluded, repeats and all.
    old = stored_words(base) if base else Texts.of([])
    excluded, _ = Trie.of(fold(Texts.joined(stored_words(file.read()) for file in spec.excluded)))
    kept = [np.flatnonzero(excluded.find(fold(stored_words(arrays))) < 0) for arrays in read]
    listed = Texts.joined([old, *map(Texts.take, map(stored_words, read), kept)])
    if not len(listed) and not any("patterns" in arrays.fields for arrays in read):
        hint = Hint("Check the files given as {exclude}.", exclude=...)
        raise LatticeError("every word of the lexicon is excluded", hint)
    trie, rows = Trie.of(fold(listed))
    # Rows count up as words first come, so a word is new when its row passes every earlier one.
    words = listed.take(np.flatnonzero(np.diff(np.maximum.accumulate(rows), prepend=-1) > 0))
    _, *rows_of_files, _ = np.split(rows, np.cumsum([len(old), *map(len, kept)]))

    # Which files hold each word, and what the dictionaries among them say of it.
    membership = np.zeros(len(words), np.uint64)
    membership[: len(old)] = base.get("membership", 0)
    label_ids = {name: number for number, name in enumerate(before.get("labels", ()))}
    labels, entries = [Labels.stored(base)], [Entries.stored(base, before)]
    for file, arrays, its_rows in zip(spec.files, read, rows_of_files, strict=True):
        bit = np.uint64(1 << len(sources))
        membership[its_rows] |= bit
        own = Entries.stored(arrays, arrays.fields).as_source(len(sources), label_ids)
        entries.append(own := own.keeping(excluded.find(fold(own.terms)) < 0))
        cells, n_useful = _word_labels(own, trie.find(fold(own.terms)), len(label_ids))
        labels.append(cells)
        distinct = int(np.count_nonzero(membership & bit))
        dropped = {"excluded": len(arrays["vector-rows"]) - len(its_rows)}
        dropped["repeated"] = len(its_rows) - distinct - n_useful
        sources.append(_described(file, arrays, distinct, dropped))
        if "labels" in arrays.fields:
            of_patterns = own.labels([pattern.entry for pattern in own.patterns])
            totals = np.bincount(np.append(cells.label, of_patterns.label)).tolist()
            sources[-1]["labels"] = {x: n for x, n in zip(label_ids, totals, strict=False) if n}
    Entries.joined(entries).write(writer)
    if label_ids:
        Labels.joined(labels).write(writer)

    matrices, matrix_rows = _stacked(spec.base, read, kept, rows_of_files, len(words))
    for number, (arrays, name) in enumerate(matrices):
        writer.share(f"vectors-{number}", arrays, name)
    made = compositions(fold(words), trie, matrix_rows, len(old))
    whole_size = before["whole_size"] + len(words) - len(old)
    if spec.base:
        made = Compositions(
            np.concatenate([base["origins"], made.origins]),
            np.concatenate([np.diff(base["part-bounds"]), made.n_parts]),
            np.concatenate([base["parts"], made.parts]),
        )
        tables = _share_tables(writer, spec.base)
        if "basis" in base:
            writer.share("basis", spec.base)
        if "ranks" in base:
            added = np.arange(before["whole_size"], whole_size)
            writer.add("ranks", np.int32, [base["ranks"], added])
    else:
        tables = {name: _write_given(writer, name, f, spec) for name, f in spec.tables.items()}
        if "characters" not in tables:
            tables |= _write_own_characters(writer, fold(words), matrix_rows, matrices, dim)
    _write_words(writer, words, spec.folding, membership, made)
    trie.write(writer)
    return {
        "words": len(words),
        "whole_size": whole_size,
        "dim": dim,
        **spec.folding.options,
        "normalize": spec.normalize,
        "origins": _counted(made.origins),
        "sources": sources,
        "tables": tables,
        **({"labels": list(label_ids)} if label_ids else {}),
        **({"projected": len(base["basis"])} if "basis" in base else {}),
    }


def write_part(whole: Arrays, rows: Ints, folder: Path, basis: Floats | None = None) -> None:
    """A lexicon of just these ascending rows, whose vectors are worked out and stored.

    With a `basis` it is an exported model's: its vectors are projected, the rest is compressed,
    and it has no entries, no cells of the trie, and no vectors of characters or bigrams.
    """
    writer = ArrayWriter(folder, LEXICON, compress=basis is not None)
    fields, folding = dict(whole.fields), stored_folding(whole)
    words = stored_words(whole).take(rows)
    trie, _ = Trie.of(folding.texts(words))
    trie.write(writer, cells=basis is None)
    vectors = WordVectors(whole, stored_words(whole), fields["dim"])
    distinct, shared = vectors.distinct(rows)
    made = Compositions(whole["origins"][rows], np.ones(len(rows), np.int64), shared)
    _write_words(writer, words, folding, whole["membership"][rows], made)
    writer.add("ranks", np.int32, [whole["ranks"][rows] if "ranks" in whole else rows])
    if "labels" in fields:
        Labels.stored(whole).take(rows).write(writer)
    if basis is None:
        writer.add("vectors-0", np.float32, vectors.in_steps(distinct))
        _share_tables(writer, whole)
        entries = Entries.stored(whole, fields)
        entries.keeping(trie.find(folding.texts(entries.terms)) >= 0).write(writer)
    else:
        steps = (projected_rows(step, basis) for step in vectors.in_steps(distinct))
        writer.add_mapped("vectors-0", np.uint8, steps)
        writer.add("basis", np.float32, [basis])
        fields["projected"] = len(basis)
        for name in fields["tables"]:
            writer.add(f"{name}-keys", np.uint64, [whole[f"{name}-keys"]])
            writer.add(f"{name}-vectors", np.float32, [whole[f"{name}-vectors"][:, :0]])
    writer.finish(fields | {"words": len(rows), "origins": _counted(made.origins)})


def _word_labels(entries: Entries, rows: Rows, n_labels: int) -> tuple[Labels, int]:
    """The distinct labels that one file gives each word, where `rows` are those of its terms.

    Also counts the terms that repeat a word to some purpose: to give it an id, or another label.
    """
    cells = entries.labels(entries.term_entries)
    pairs = rows[cells.index].astype(np.int64) * n_labels + cells.label
    first = np.sort(np.unique(pairs, return_index=True)[1])
    is_useful = entries.ids.lengths[entries.term_entries] > 0
    is_useful[cells.index[first]] = True
    is_useful[np.unique(rows, return_index=True)[1]] = False
    labels = Labels(rows[cells.index[first]], cells.source[first], cells.label[first])
    return labels, int(is_useful.sum())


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


def _stacked(
    base: Arrays | None,
    read: Sequence[Arrays],
    kept: Sequence[Ints],
    rows: Sequence[Ints],
    n_words: int,
) -> tuple[Matrices, Ints]:
    """Every matrix, and each word's row if they were stacked, or -1. Its first vector wins.

    The words `kept[i]` of file `read[i]` have become `rows[i]`.
    """
    matrices: Matrices = []
    own = np.full(n_words, -1, np.int64)
    if base is not None:
        from_file = np.flatnonzero(base["origins"] == FROM_FILE)
        own[from_file] = base["parts"][base["part-bounds"][from_file]]
        matrices = [(base, name) for name in matrix_names(base)]
    for arrays, its_words, its_rows in zip(read, kept, rows, strict=True):
        if arrays.fields["dim"]:
            offered = arrays["vector-rows"][its_words]
            wanted = np.flatnonzero((offered >= 0) & (own[its_rows] < 0))[::-1]
            own[its_rows[wanted]] = offered[wanted] + sum(len(a[name]) for a, name in matrices)
            matrices.append((arrays, "vectors"))
    return matrices, own


def _write_words(
    writer: ArrayWriter, words: Texts, folding: Folding, membership: Array, made: Compositions
) -> None:
    writer.add("word-codes", np.uint32, [words.codes])
    writer.add("word-bounds", np.int64, [words.bounds])
    writer.add("membership", np.uint64, [membership])
    writer.add("origins", np.uint8, [made.origins])
    writer.add("part-bounds", np.int64, [bounds_of(made.n_parts)])
    writer.add("parts", np.int32, [made.parts])
    if folding.fold_traditional:
        writer.add("simplified", np.uint32, [Texts.of([folding.pairs]).codes])


def _write_given(writer: ArrayWriter, name: str, file: SourceFile, spec: LexiconSpec) -> Fields:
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
    writer: ArrayWriter, words: Texts, matrix_rows: Ints, matrices: Matrices, dim: int
) -> Fields:
    """The table of the lexicon's own one-character entries, if it has any with vectors."""
    rows = np.flatnonzero((words.lengths == 1) & (matrix_rows >= 0))
    if not len(rows):
        return {}
    characters = words.take(rows)
    arrays = {f"vectors-{n}": folder[name] for n, (folder, name) in enumerate(matrices)}
    arrays |= {"parts": matrix_rows[rows], "part-bounds": np.arange(len(rows) + 1)}
    vectors = WordVectors(arrays, characters, dim)
    size = write_table(writer, "characters", characters.codes[:, None], vectors.take)
    return {"characters": {"name": None, "words": size, "dim": dim}}


def _share_tables(writer: ArrayWriter, base: Arrays) -> Fields:
    tables: Fields = base.fields["tables"]
    for name in tables:
        writer.share(f"{name}-keys", base)
        writer.share(f"{name}-vectors", base)
    return tables


def _described(file: SourceFile, arrays: Arrays, words: int, dropped: Mapping[str, int]) -> Fields:
    skipped = arrays.fields["skipped"] | {reason: n for reason, n in dropped.items() if n}
    return {"name": file.name, "words": words, **arrays.fields, "skipped": skipped}


def _counted(origins: Ints) -> dict[str, int]:
    return dict(zip(ORIGINS, np.bincount(origins, minlength=len(ORIGINS)).tolist(), strict=True))
