import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice import LatticeError, Lexicon
from lattice.lexicon.matching.trie import Trie
from lattice.lexicon.vectors.words import ORIGINS, compositions
from lattice.texts import Texts

VECTORS = "重庆 3 4\n药店 1 0\n重 8 8\n店 0 2\ngpu 0.5 -0.5\n零 0 0\n"


def codes(text):
    return Texts.of([text]).codes


def vector(lexicon, word):
    return lexicon.vectors(lexicon.rows([word]))[0].tolist()


def test_each_fallback_in_its_turn(write):
    files = [
        write("药店\nGPU\n重庆药店\n重装店\n北京\n上海\n"),
        write(VECTORS, "first.vec"),
        write("药店 9 9\n上海 7 7\n", "second.vec"),
    ]
    lexicon = Lexicon.open(files, normalize="none")
    rows = range(6)
    assert lexicon.words(rows) == ["药店", "GPU", "重庆药店", "重装店", "北京", "上海"]
    origins = [ORIGINS[origin] for origin in lexicon.origins(rows)]
    assert origins == ["file", "lowercase", "parts", "parts", "random", "file"]
    expected = [[1, 0], [0.5, -0.5], [2, 2], [4, 5], vector(lexicon, "北京"), [7, 7]]
    assert lexicon.vectors(rows).tolist() == expected
    assert lexicon.membership(rows).tolist() == [0b111, 1, 1, 1, 1, 0b101]
    assert lexicon.report["origins"] == {"file": 7, "lowercase": 1, "parts": 2, "random": 1}
    assert [source.has_vectors for source in lexicon.sources] == [False, True, True]
    assert lexicon.vectors([]).shape == (0, 2)
    with pytest.raises(IndexError):
        lexicon.vectors(lexicon.rows(["没有"]))


@given(st.dictionaries(st.text("甲乙aA", min_size=1, max_size=4), st.booleans(), min_size=1))
def test_compositions_equal_the_rules_spelled_out(has_vector):
    own = {word: n for n, word in enumerate(has_vector) if has_vector[word]}

    def parts(word):
        for form in (word, word.lower()):
            if form in own:
                return [own[form]]
        found = []
        while word:
            size = max((n for n in range(len(word) + 1) if word[:n] in own), default=1)
            found += [own[word[:size]]] if word[:size] in own else []
            word = word[size:]
        return found

    words = Texts.of(list(has_vector))
    made = compositions(words, Trie.of(words)[0], np.array([own.get(w, -1) for w in has_vector]), 0)
    assert made.n_parts.tolist() == [len(parts(word)) for word in has_vector]
    assert made.parts.tolist() == [part for word in has_vector for part in parts(word)]


def test_a_random_vector_depends_on_its_word_alone(write):
    words = [f"词{n}" for n in range(400)] + ["甲乙", "乙甲"]
    many = Lexicon.open(write("\n".join(words)), normalize="none")
    assert vector(Lexicon.open(write("乙甲"), normalize="none"), "乙甲") == vector(many, "乙甲")
    values = many.vectors(range(len(many)))
    assert values.shape == (402, 50) and values.dtype == np.float32
    assert len(np.unique(values, axis=0)) == 402
    assert 0.99 < np.abs(values).max() / (3 / 50) ** 0.5 <= 1
    assert abs(values.mean()) < 0.005 and values.var() * 50 == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("none", [[3, -4], [0.5, 0], [0, 0], [2.0**100] * 2]),
        ("l2", [[0.6, -0.8], [1, 0], [0, 0], [0.5**0.5] * 2]),
        ("minmax", [[1, 0], [0.5, 0], [0, 0], [0, 0]]),
    ],
)
def test_normalising(write, method, expected):
    path = write(f"甲 3 -4\n乙 0.5 0\n丙 0 0\n丁 {2**100} {2**100}\n")
    lexicon = Lexicon.open(path, normalize=method)
    np.testing.assert_allclose(lexicon.vectors(range(4)), expected, rtol=1e-6)
    table = lexicon.characters
    np.testing.assert_allclose(table.vectors(table.rows(codes("甲乙丙丁"))), expected, rtol=1e-6)


def test_words_that_fold_together_keep_the_earliest(write):
    lexicon = Lexicon.open(write("GPU 1 0\ngpu 0 1\n"), lowercase=True)
    assert (lexicon.words(range(len(lexicon))), vector(lexicon, "gpu")) == (["GPU"], [1, 0])


def test_excluding_and_keeping_the_first_words(write):
    files = [write(VECTORS, "a.vec"), write("北京\n上海\n")]
    exclude = [write("药店\nGpu\n", "no.txt"), write("", "empty.txt")]
    lexicon = Lexicon.open(files, exclude=exclude, lowercase=True, normalize="none")
    assert lexicon.words(range(len(lexicon))) == ["重庆", "重", "店", "零", "北京", "上海"]
    assert vector(lexicon, "店") == [0, 2]
    assert lexicon.report["sources"][0]["skipped"] == {"excluded": 2}
    first = Lexicon.open(files, max_words=1)
    assert first.words(range(len(first))) == ["重庆", "北京"]
    with pytest.raises(LatticeError, match="every word"):
        Lexicon.open(files[1], exclude=files[1])


def test_files_of_different_widths(write):
    with pytest.raises(LatticeError, match=r"b\.vec: .*width 3, but .*a\.vec has width 2"):
        Lexicon.open([write(VECTORS, "a.vec"), write("山 1 2 3\n", "b.vec")])


def test_extending_leaves_old_words_as_they_were(write):
    base = Lexicon.open([write(VECTORS, "a.vec"), write("北京\n")], lowercase=True)
    more = base.extended(
        [write("GPU\n重庆药店\n", "new.txt"), write("北京 1 1\n山 0 5\n", "b.vec")]
    )
    old = range(len(base))
    assert more.words(range(len(more))) == [*base.words(old), "重庆药店", "山"]
    assert np.array_equal(more.vectors(old), base.vectors(old))
    assert vector(more, "重庆药店") == pytest.approx([0.5**0.5] * 2)
    assert vector(more, "山") == [0, 1]
    assert more.look_up(["gpu"])[0]["sources"] == ["a.vec", "new.txt"]
    assert len(more.characters) == len(base.characters) == 3
    assert (len(more.match("重庆药店")), len(base.match("重庆药店"))) == (3, 2)


def test_character_and_bigram_tables(write):
    lexicon = Lexicon.open(
        write("重庆\n"),
        normalize="none",
        char_vectors=write("重 1 0\n</s> 9 9\na 2 0\n8 3 0\nＢ 4 0\n", "chars.vec"),
        bigram_vectors=write("重庆 1 1 1\n重 9 9 9\na8 2 2 2\n", "bigrams.vec"),
    )
    characters, bigrams = lexicon.characters, lexicon.bigrams
    values = characters.vectors(characters.rows(codes("重AＡ８Ｂ庆𠮷")))
    assert values[:, 0].tolist() == [1, 2, 2, 3, 4, 0, 0]
    values = bigrams.vectors(bigrams.rows(codes("重庆庆重Ａ８").reshape(3, 2)))
    assert (bigrams.dim, values[:, 0].tolist()) == (3, [1, 0, 2])
    assert Lexicon.open(write("重庆\n重\n")).characters is None
    with pytest.raises(LatticeError, match="no vector for any entry of one character"):
        Lexicon.open(write("重庆\n"), char_vectors=write("重庆 1 0\n", "words.vec"))
    with pytest.raises(LatticeError, match="no such file"):
        Lexicon.open(write("重庆\n"), char_vectors="missing.vec")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("layout", ["safetensors", "zip", "legacy"])
def test_characters_from_a_bert(tmp_path, write, layout, dtype):
    torch = pytest.importorskip("torch")
    matrix = torch.arange(18.0).reshape(6, 3).to(getattr(torch, dtype))[1:]
    tensors = {"bert.position_ids": torch.arange(4), "bert.pooler.bias": torch.ones(3)}
    tensors["bert.embeddings.word_embeddings.weight"] = matrix
    (bert := tmp_path / "bert").mkdir()
    write("[PAD]\n\u2028\n重\n##庆\n庆\n", "bert/vocab.txt")
    if layout == "safetensors":
        weights = bert / "model.safetensors"
        pytest.importorskip("safetensors.torch").save_file(tensors, weights)
    else:
        weights = bert / "pytorch_model.bin"
        torch.save(tensors, weights, _use_new_zipfile_serialization=layout == "zip")
    table = Lexicon.open(write("重庆\n"), char_vectors=bert, normalize="none").characters
    assert table.vectors(table.rows(codes("重庆"))).tolist() == matrix[[2, 4]].tolist()

    weights.write_bytes(weights.read_bytes()[:150])
    with pytest.raises(LatticeError, match="cannot be read as pretrained weights"):
        Lexicon.open(write("重庆\n"), char_vectors=bert)


def test_a_checkpoint_that_holds_more_than_tensors_is_refused(tmp_path, write):
    torch = pytest.importorskip("torch")
    write("重\n", "vocab.txt")
    torch.save({"hook": print}, tmp_path / "pytorch_model.bin")
    with pytest.raises(LatticeError, match="cannot be read as pretrained weights"):
        Lexicon.open(write("重庆\n"), char_vectors=tmp_path)
