"""`lattice build` beside gensim's load of the vectors; matching beside daachorse and pygtrie."""

from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.measure import LATTICE, beside, run, take_turns
from benchmarks.work import Work, input_path
from lattice import Dataset, Lexicon

GENSIM_ROWS, QUICK_ROWS = 30_000, 3000
MATCHED = [("resume", "train"), ("cluener", "train"), ("msra", "test")]


def build(work: Work) -> None:
    """Ours is a whole process, on all cores. gensim loads a part, and its time is scaled up."""
    from gensim.models import KeyedVectors

    vectors = input_path("LATTICE_VECTORS")
    with vectors.open("rb") as file:
        rows = int(next(file).split()[0])
        if work.quick:
            lines = [line.decode() for line in islice(file, QUICK_ROWS)]
            rows, width = len(lines), lines[0].rstrip().count(" ")
            vectors = work.written("first.vec", f"{rows} {width}\n{''.join(lines)}")
        while not work.quick and file.read(1 << 24):
            pass  # so that both sides find the file in the system's page cache
    part = min(rows, GENSIM_ROWS)
    load = partial(KeyedVectors.load_word2vec_format, vectors, limit=part)
    gensim = take_turns({"gensim": load}, 1)["gensim"] * rows / part

    with work.scratch() as name:
        folder, command = Path(name), [*LATTICE, "build", "--gaz", vectors, work.file("resume")]
        cold, *cached = (
            run(*command, "-o", folder / str(n), LATTICE_CACHE=folder / "cache").seconds
            for n in range(2 if work.quick else 4)
        )
        assert Dataset(folder / "0").fingerprint == Dataset(folder / "1").fingerprint
    beside("A cold build of Resume", cold, "gensim loading the vectors", gensim)
    beside("A build with the lexicon cached", min(cached), "gensim loading the vectors", gensim)


def matching(work: Work) -> None:
    """A peer is not charged for keeping its matches, putting them in order or making arrays."""
    import daachorse
    import numba  # noqa: F401 - the matcher then uses its kernel at once, as a long job comes to
    import pygtrie

    lexicon = Lexicon.open(input_path("LATTICE_VECTORS"), max_words=work.quick * QUICK_ROWS or None)
    words = [word for word in lexicon.words(range(len(lexicon))) if len(word) > 1]
    texts = [text for corpus, split in MATCHED for text in work.texts(corpus, split)]
    automaton = daachorse.CharwiseDoubleArrayAhoCorasick(words)
    trie = pygtrie.CharTrie.fromkeys(words)

    def walk(text: str) -> list[tuple[int, int]]:
        return [(i, i + len(hit.key)) for i in range(len(text)) for hit in trie.prefixes(text[i:])]

    def count(match, texts: list[str]) -> int:
        return sum(len(match(text)) for text in texts)

    peers, few = {"daachorse": automaton.find_overlapping, "pygtrie": walk}, texts[:500]
    for text in few:
        expected = sorted((match.head, match.tail + 1) for match in lexicon.match(text))
        assert all(sorted(m[:2] for m in match(text)) == expected for match in peers.values())
    assert len(lexicon.match_batch(texts).head) == count(peers["daachorse"], texts)

    jobs = {name: partial(count, match, texts) for name, match in peers.items()}
    bulk = take_turns({"ours": partial(lexicon.match_batch, texts), **jobs}, 3)
    jobs = {name: partial(count, match, few) for name, match in peers.items()}
    single = take_turns({"ours": partial(count, lexicon.match, few), **jobs}, 10)
    for peer in peers:
        job = f"`match_batch`, {sum(map(len, texts)):,} characters"
        beside(job, bulk["ours"] * 1e3, peer, bulk[peer] * 1e3, " ms")
    for peer in peers:
        ours, theirs = (single[side] / len(few) * 1e6 for side in ("ours", peer))
        beside("`match`, one sentence", ours, peer, theirs, " µs")


PARTS = {"build": build, "matching": matching}
