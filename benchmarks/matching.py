"""Bulk matching beside the Aho-Corasick libraries and pygtrie, on real sentences."""

import argparse
import gc
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import ahocorasick
import ahocorasick_rs
import daachorse
import pygtrie

from benchmarks.measure import HEADER, best_seconds, input_path, row
from lattice import Lexicon, read_corpus
from lattice.lexicon.matching.trie import KERNEL_FROM

CORPORA = ("resume/train.char.bmes", "cluener/train.json", "formats/msra-test.bio")

# How a peer matches one text, and how its result reads as (head, tail) pairs. Only the first is
# timed: a peer is not charged for putting its matches in order, nor for arrays.
Peer = tuple[Callable[[str], list[Any]], Callable[[Any], tuple[int, int]]]


def peers(words: Sequence[str]) -> Iterable[tuple[str, Peer]]:
    double_array = daachorse.CharwiseDoubleArrayAhoCorasick(words)
    yield "daachorse", (double_array.find_overlapping, lambda m: (m[0], m[1] - 1))

    rust = ahocorasick_rs.AhoCorasick(words)
    find = rust.find_matches_as_indexes
    yield "ahocorasick-rs", (lambda text: find(text, True), lambda m: (m[1], m[2] - 1))

    automaton = ahocorasick.Automaton(ahocorasick.STORE_LENGTH)
    for word in words:
        automaton.add_word(word)
    automaton.make_automaton()
    yield "pyahocorasick", (lambda t: list(automaton.iter(t)), lambda m: (m[0] - m[1] + 1, m[0]))

    trie = pygtrie.CharTrie.fromkeys(words)

    def walk(text: str) -> list[tuple[int, str]]:
        return [(at, step.key) for at in range(len(text)) for step in trie.prefixes(text[at:])]

    yield "pygtrie", (walk, lambda m: (m[0], m[0] + len(m[1]) - 1))


def each_of(match: Callable[[str], Any], texts: Sequence[str]) -> list[Any]:
    return list(map(match, texts))


def compare(lexicon: Lexicon, sentences: int | None = None, only: str | None = None) -> None:
    data = input_path("LATTICE_DATA")
    texts = [document.text for name in CORPORA for document in read_corpus(data / name)][:sentences]
    job = f"`match_batch`, {sum(map(len, texts)):,} characters"

    cold = best_seconds(lambda: lexicon.match_batch(texts), 9)
    cold_one = best_seconds(partial(each_of, lexicon.match, texts[:500])) / 500
    for _ in range(KERNEL_FROM // sum(map(len, texts))):  # as a long job does
        lexicon.match_batch(texts)
    matches = lexicon.match_batch(texts)
    columns = (matches.text_index, matches.head, matches.tail)
    expected = sorted(zip(*(column.tolist() for column in columns), strict=True))
    words = [word for word in lexicon.words(range(len(lexicon))) if len(word) > 1]
    for name, (match, span) in peers(words):
        found = sorted((n, *span(m)) for n, text in enumerate(texts) for m in match(text))
        assert found == expected, f"{name} finds other matches"
        gc.freeze()  # the collector would charge a peer for this script's own objects
        ours = best_seconds(lambda: lexicon.match_batch(texts), 9)
        theirs = best_seconds(partial(each_of, match, texts))
        row(job, ours * 1e3, name, theirs * 1e3, "ms")
        if name == "daachorse":
            theirs = best_seconds(lambda match=match: sum(len(match(text)) for text in texts))
            row(job, ours * 1e3, f"{name}, results only counted", theirs * 1e3, "ms")
            row("The same, before the kernel loads", cold * 1e3, "the same", theirs * 1e3, "ms")
            sides = [partial(each_of, side, texts[:500]) for side in (lexicon.match, match)]
            turns = [[best_seconds(side, 1) / 500 for side in sides] for _ in range(25)]
            ours, theirs = map(min, zip(*turns, strict=True))
            row("`match`, one sentence per call", ours * 1e6, name, theirs * 1e6, "µs")
            row("The same, before the kernel loads", cold_one * 1e6, name, theirs * 1e6, "µs")
        if name == only:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few words and few sentences")
    words, sentences = (5000, 500) if parser.parse_args().quick else (None, None)
    print(HEADER)
    compare(Lexicon.open(input_path("LATTICE_VECTORS"), max_words=words), sentences)


if __name__ == "__main__":
    main()
