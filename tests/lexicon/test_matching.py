import os
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice import Gazetteer, LatticeError, Lexicon, read_corpus
from lattice.kernels import interpreted
from lattice.lexicon.matching import trie
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.matching.perfect_hash import PerfectHash
from lattice.lexicon.matching.trie import Trie
from lattice.texts import Texts

ALPHABET = "重庆人aA1２𠮷\0"
WORDS = st.lists(st.text(ALPHABET, min_size=1, max_size=5), max_size=30)
TEXTS = st.lists(st.text(ALPHABET + " \n\ud800", max_size=25), max_size=6)


def brute_force(words, texts, fold=str):
    rows = {word: row for row, word in enumerate(dict.fromkeys(map(fold, words)))}
    return [
        (index, head, tail, rows[fold(text[head : tail + 1])])
        for index, text in enumerate(texts)
        for head in range(len(text))
        for tail in range(len(text) - 1, head, -1)
        if fold(text[head : tail + 1]) in rows
    ]


def cells(matches):
    columns = (matches.text_index, matches.head, matches.tail, matches.row)
    return list(zip(*(column.tolist() for column in columns), strict=True))


@given(WORDS, TEXTS, st.booleans(), st.booleans(), st.sampled_from([2, 7, 1 << 16]))
def test_both_tries_equal_brute_force(words, texts, lowercase, fold_digits, stride):
    def fold(text):
        text = text.replace("A", "a") if lowercase else text
        return text.replace("1", "0").replace("２", "0") if fold_digits else text

    texts = [*texts, "", "".join(words)]
    expected = brute_force(words, texts, fold)
    folding = Folding(lowercase, fold_digits)
    compiled, _ = Trie.of(folding.texts(Texts.of(words)))
    with pytest.MonkeyPatch.context() as patch, interpreted():
        patch.setattr(trie, "_STRIDE", stride)
        assert cells(compiled.match(folding.texts(Texts.of(texts)))) == expected
    gazetteer = Gazetteer(words, lowercase=lowercase, fold_digits=fold_digits)
    assert cells(gazetteer.match_batch(texts)) == expected


@pytest.fixture(params=["numpy", "kernel"])
def matcher(request):
    pytest.importorskip("numba")  # once it is loaded, the kernel is used
    with interpreted() if request.param == "numpy" else nullcontext():
        yield


class InMemory(dict):
    def add(self, name, dtype, pieces):
        self[name] = np.concatenate([*pieces], dtype=dtype)


@given(WORDS, TEXTS, st.integers(0, 40), st.booleans())
def test_the_kernel_on_a_stored_trie_equals_brute_force(words, texts, before, with_cells):
    pytest.importorskip("numba")
    words = list(dict.fromkeys(words))
    # The padding puts the edge between two steps of the kernel inside the texts.
    texts = [*["x" * 8] * 123, "x" * before, "".join(words), "", *texts]
    Trie.of(Texts.of(words))[0].write(arrays := InMemory(), cells=with_cells)
    stored = Trie.stored(arrays, lambda: Texts.of(words))
    assert cells(stored.match(Texts.of(texts))) == brute_force(words, texts)
    assert stored.find(Texts.of(words)).tolist() == list(range(len(words)))


@given(WORDS, WORDS)
def test_finding_equals_a_dictionary(words, asked):
    rows = {word: row for row, word in enumerate(dict.fromkeys(words))}
    compiled, given_rows = Trie.of(Texts.of(words))
    assert given_rows.tolist() == [rows[word] for word in words]
    asked = [*asked, *words, ""]
    assert compiled.find(Texts.of(asked)).tolist() == [rows.get(word, -1) for word in asked]


@pytest.mark.parametrize("count", [1, 2, 3, 5, 3 * 2**13 - 1])
@pytest.mark.parametrize("step", [2, 2 << 21])
def test_the_hash_holds_regular_keys_and_no_others(count, step):
    keys = np.arange(count, dtype=np.uint64) * np.uint64(step)
    table = PerfectHash.of(keys)
    found, slots = table.find(keys)
    assert len(found) == len(set(slots.tolist())) == count
    assert len(table.find(keys + np.uint64(1))[0]) == 0


def test_the_hash_holds_key_zero_whatever_is_beside_it():
    chance = np.random.default_rng(0)
    for count in range(1, 100):
        keys = np.unique(np.append(0, chance.integers(1 << 40, size=count))).astype(np.uint64)
        assert len(PerfectHash.of(keys).find(keys)[0]) == len(keys)


def test_the_lattice_of_a_sentence(write, matcher):
    lexicon = Lexicon.open(write("重庆\n重庆人\n人和药店\n药店\n人\n"))
    expected = [("重庆人", 0, 2, 1), ("重庆", 0, 1, 0), ("人和药店", 2, 5, 2), ("药店", 4, 5, 3)]
    assert lexicon.match("重庆人和药店") == Gazetteer.of(lexicon).match("重庆人和药店") == expected
    assert len(lexicon.match_batch(["重", "庆", "", "药店"])) == 1
    assert len(lexicon.match_batch([])) == len(lexicon.match("")) == 0
    assert "人" in lexicon and "人和" not in lexicon
    with pytest.raises(TypeError, match="list of strings"):
        lexicon.match_batch("重庆")


def test_folding_keeps_offsets_and_the_texts_own_spelling(write, matcher):
    lexicon = Lexicon.open(write("gpu\nGPU\n5号线\nοσ\nis\n"), lowercase=True, fold_digits=True)
    assert lexicon.words(range(2)) == ["gpu", "5号线"]
    expected = [("İS", 0, 1, 3), ("Gpu", 2, 4, 0), ("８号线", 5, 7, 1), ("ΟΣ", 8, 9, 2)]
    text = "İSGpu８号线ΟΣ"
    assert lexicon.match(text) == Gazetteer.of(lexicon).match(text) == expected


def test_a_repetitive_document_is_ordinary(write, matcher):
    lexicon = Lexicon.open(write("".join("哈" * n + "\n" for n in range(2, 21))))
    matches = lexicon.match_batch(["哈" * 100_000])
    assert len(matches) == sum(100_001 - n for n in range(2, 21))
    assert (matches.tail - matches.head == matches.row + 1).all()
    assert (np.diff(matches.head) >= 0).all()


def test_the_longest_word_matches_and_too_many_matches_are_refused(write, matcher):
    lexicon = Lexicon.open(write("".join("哈" * n + "\n" for n in (*range(2, 80), 1024))))
    assert lexicon.match("哈" * 1024)[0][1:] == (0, 1023, 78)
    with pytest.raises(LatticeError, match="more than 64 lexicon words"):
        lexicon.match_batch(["哈" * 100_000])


def test_editing_a_gazetteer():
    gazetteer = Gazetteer(["重庆", "重庆人", "药店"])
    assert (gazetteer.add("重庆"), gazetteer.add("重量")) == (0, 3)
    gazetteer.remove("重庆")
    assert (len(gazetteer), list(gazetteer)) == (3, ["重庆人", "药店", "重量"])
    assert gazetteer.starting_with("重") == ["重庆人", "重量"]
    assert gazetteer.starting_with("无") == []
    assert gazetteer.match("重庆人") == [("重庆人", 0, 2, 1)]
    with pytest.raises(KeyError):
        gazetteer.remove("重庆")
    with pytest.raises(LatticeError, match="cannot be a word"):
        gazetteer.add("\u3000")


@pytest.mark.parametrize(
    "words",
    [
        ["重庆", "New York", "花园\u3000"],
        ["小米 11", "小米 12"],
        ["甲@@乙"],
        ["兰州/LOC", "兰州,LOC", "西宁 xi ning", '"桥"', " 山"],
    ],
)
def test_a_saved_gazetteer_loads_the_same(tmp_path, words):
    Gazetteer(words).save(tmp_path / "words.txt")
    assert list(Gazetteer.load(tmp_path / "words.txt")) == words


def test_a_word_that_a_list_cannot_hold_is_not_saved_wrongly(tmp_path):
    with pytest.raises(LatticeError, match="cannot hold"):
        Gazetteer(["重\t庆"]).save(tmp_path / "words.txt")
    assert not list(tmp_path.iterdir())


def test_known_matches_on_resume(real_data, matcher):
    if not os.environ.get("LATTICE_VECTORS"):
        pytest.skip("LATTICE_VECTORS does not name the whole vector file")
    lexicon = Lexicon.open(os.environ["LATTICE_VECTORS"])
    seen, counts = set(), []
    for split in ("train", "dev", "test"):
        documents = read_corpus(real_data / "resume" / f"{split}.char.bmes")
        matches = lexicon.match_batch([document.text for document in documents])
        seen.update(matches.row.tolist())
        counts.append((len(matches), len(seen)))
    assert counts == [(98_429, 9_566), (11_081, 10_208), (11_854, 10_807)]
    assert lexicon.report["sources"][0]["skipped"] == {"whitespace": 18}
