"""`lattice build`, whole process, beside gensim's load and a plain Python build with pygtrie."""

import argparse
import compileall
import gc
import itertools
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pygtrie

import lattice
import lattice_cli
from benchmarks import plain_build
from benchmarks.measure import (
    HEADER,
    LATTICE,
    best_seconds,
    input_path,
    row,
    scratch,
    whole_process,
)

GENSIM = "import sys, gensim; gensim.models.KeyedVectors.load_word2vec_format(sys.argv[1])"


def write_corpus(path: Path, characters: int) -> None:
    """Resume's train sentences, over and over. Those with an entity left open are left out."""
    source = input_path("LATTICE_DATA") / "resume" / "train.char.bmes"
    sentences = [
        (text, tags)
        for text, tags in plain_build.sentences(source)
        if tags[0][0] in "BSO" and tags[-1][0] in "ESO"
    ]
    rows = [
        ("".join(f"{c} {tag}\n" for c, tag in zip(text, tags, strict=True)) + "\n").encode()
        for text, tags in sentences
    ]
    with path.open("wb") as file:
        for (text, _), lines in itertools.cycle(zip(sentences, rows, strict=True)):
            file.write(lines)
            if (characters := characters - len(text)) <= 0:
                return


def vector_file(folder: Path, quick: bool) -> Path:
    """The whole vector file or, for a quick run, its first rows."""
    whole = input_path("LATTICE_VECTORS")
    if not quick:
        return whole
    with whole.open("rb") as lines:
        dim = int(next(lines).split()[1])
        rows = list(itertools.islice(lines, 3000))
    (folder / "cut.vec").write_bytes(b"%d %d\n" % (len(rows), dim) + b"".join(rows))
    return folder / "cut.vec"


def resume(folder: Path, vectors: Path, repeats: int) -> None:
    command = [*LATTICE, "build", "--gaz", vectors, input_path("LATTICE_DATA") / "resume", "-o"]
    env = {"LATTICE_CACHE": folder / "cache"}
    # The peer goes first, so both find the file in the system's page cache.
    gensim, gensim_peak = whole_process([sys.executable, "-c", GENSIM, vectors])
    cold, cold_peak = whole_process([*command, folder / "cold"], env)
    cached = min(whole_process([*command, folder / f"cached-{i}"], env)[0] for i in range(repeats))
    first, second = (lattice.Dataset(folder / name) for name in ("cold", "cached-0"))
    assert first.fingerprint == second.fingerprint

    peer = "gensim loading the vectors"
    row("Build Resume, cold", cold, peer, gensim)
    row("Build Resume, cold: peak memory", cold_peak / 1e6, peer, gensim_peak / 1e6, "MB")
    row("Build Resume, lexicon cached", cached, peer, gensim)


def corpus_to_shards(folder: Path, vectors: Path, characters: int, repeats: int) -> None:
    """Ours is a whole process. The peer is timed with its imports done and its trie built."""
    corpus = folder / "train.bmes"
    write_corpus(corpus, characters)
    command = [*LATTICE, "build", "--gaz", vectors, corpus, "-o"]
    env = {"LATTICE_CACHE": folder / "cache"}
    ours = min(whole_process([*command, folder / f"large-{i}"], env)[0] for i in range(repeats))

    dataset = lattice.Dataset(folder / "large-0")
    trie = pygtrie.CharTrie.fromkeys(dataset.lexicon.words(np.arange(len(dataset.lexicon))))
    gc.freeze()  # or the collector would walk the trie again and again, at the peer's cost
    tokens, labels = list(dataset.vocabulary.tokens), list(dataset.labels)
    theirs = best_seconds(
        lambda: plain_build.build(corpus, trie, tokens, labels, folder / "plain"), repeats=1
    )
    assert pq.read_table(folder / "plain").equals(pq.read_table(dataset.path / "train"))
    job = f"Corpus file to shards, {characters / 1e6:g} million characters"
    row(job, ours, "plain Python with pygtrie", theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on small inputs")
    quick = parser.parse_args().quick
    for package in (lattice, lattice_cli):  # as installing a wheel does
        compileall.compile_dir(package.__path__[0], quiet=1)
    print(HEADER)
    with scratch() as name:
        folder = Path(name)
        vectors, repeats = vector_file(folder, quick), 1 if quick else 3
        resume(folder, vectors, repeats)
        corpus_to_shards(folder, vectors, 100_000 if quick else 25_000_000, repeats)


if __name__ == "__main__":
    main()
