import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lattice import Document, Entity, Lexicon
from lattice.corpus.documents import Block
from lattice.dataset.lattices import Lattices, make_lattices
from tests.dataset import plain
from tests.dataset.generated import WORDS, documents


@pytest.fixture(scope="module")
def lexicon(tmp_path_factory):
    path = tmp_path_factory.mktemp("windows") / "words.txt"
    path.write_text("\n".join([*WORDS, *("哈" * n for n in range(2, 21))]), "utf-8")
    return Lexicon.open(path)


def cut(lexicon, docs, max_chars, max_tokens=1024):
    block = Block.of(docs)
    return make_lattices(
        block.texts, lexicon, max_chars=max_chars, max_tokens=max_tokens, keep_whole=block.spans
    )


def listed(lattices):
    words = list(zip(lattices.head, lattices.tail, lattices.row, strict=True))
    bounds = lattices.word_bounds
    return [
        (text, lattices.doc[i], lattices.offset[i], words[bounds[i] : bounds[i + 1]])
        for i, text in enumerate(lattices.texts.strings())
    ]


@pytest.mark.parametrize(
    ("max_chars", "expected"),
    [
        (7, ["一二三四五六七"]),
        (8, ["一二。", "三四，五六七八"]),
        (8, ["一。二。", "三四五六七"]),
        (8, ["一二，", "三四 五六七八"]),
        (8, ["一二 ", "三四五六七八"]),
        (4, ["一二三四", "五六七八", "九"]),
        (8, ["“一二？！”", "三四五"]),
        (6, ["一，", "二三3.14", "五"]),
        (8, ["Go on.", " Now"]),
    ],
)
def test_where_a_cut_falls(lexicon, max_chars, expected):
    assert cut(lexicon, [Document("".join(expected))], max_chars).texts.strings() == expected


def test_an_entity_is_kept_whole_even_across_a_full_stop(lexicon):
    document = Document("一二三。四五六", (Entity(2, 6, "BOOK"),))
    assert cut(lexicon, [document], 5).texts.strings() == ["一二", "三。四五六"]


def test_an_entity_that_no_window_holds_is_cut_as_late_as_can_be(lexicon):
    document = Document("一二三四五六七八", (Entity(1, 7, "BOOK"),))
    assert cut(lexicon, [document], 4).texts.strings() == ["一", "二三四五", "六七八"]


def test_a_cut_through_an_outer_entity_spares_the_inner_ones(lexicon):
    spans = (0, 9), (2, 8), (4, 6)
    document = Document("一二三四五六七八九", tuple(Entity(*span, "X") for span in spans))
    assert cut(lexicon, [document], 7).texts.strings() == ["一二", "三四五六七八九"]
    assert cut(lexicon, [document], 3).texts.strings() == ["一二", "三四", "五六七", "八九"]


@settings(max_examples=200)
@given(st.lists(documents(), max_size=4), st.integers(1, 14), st.integers(1, 24))
def test_windows_and_words_equal_the_plain_way(lexicon, docs, max_chars, max_tokens):
    expected = []
    for doc, d in enumerate(docs):
        for start, end in plain.windows(d.text, WORDS, max_chars, max_tokens, d.entities):
            text = d.text[start:end]
            words = [(h, t, WORDS.index(text[h : t + 1])) for h, t in plain.words_in(text, WORDS)]
            expected.append((text, doc, start, words))
    assert listed(cut(lexicon, docs, max_chars, max_tokens)) == expected


def test_a_flood_of_matches_is_an_ordinary_document(lexicon):
    lattices = cut(lexicon, [Document("哈" * 100_000)], 256)
    # 60 characters hold 59 + 58 + ... + 41 words, and 61 would pass 1,024 tokens.
    assert lattices.texts.lengths.tolist() == [60] * 1666 + [40]
    assert set(np.diff(lattices.word_bounds)[:-1]) == {sum(range(41, 60))}


def test_a_million_characters(lexicon):
    lattices = cut(lexicon, [Document("山水人山水，人人山。" * 100_000)], 256)
    assert lattices.texts.lengths.tolist() == [250] * 4000
    assert lattices.offset.tolist() == list(range(0, 1_000_000, 250))


@given(st.lists(documents(), min_size=1, max_size=5), st.randoms())
def test_taking_and_joining(lexicon, docs, random):
    lattices = cut(lexicon, docs, 6)
    lattices = Lattices(**vars(lattices) | {"label_ids": lattices.texts.codes + 1})
    chosen = random.choices(range(len(lattices)), k=len(lattices))
    joined = Lattices.join([lattices.take(chosen), lattices.take([]), lattices])
    assert listed(joined) == [listed(lattices)[i] for i in chosen] + listed(lattices)
    assert np.array_equal(joined.label_ids, joined.texts.codes + 1)
