import pickle

import pytest

from lattice import LatticeError
from lattice.dataset.vocabulary import Vocabulary
from lattice.texts import Texts
from tests.dataset import plain


def ids(vocabulary, text):
    return vocabulary.ids(Texts.of([text]).codes).tolist()


def test_the_default_is_bert_chinese():
    vocabulary = Vocabulary.default()
    assert len(vocabulary) == 21128
    assert ids(vocabulary, "重庆人和药店") == [7028, 2412, 782, 1469, 5790, 2421]
    assert [vocabulary.id(token) for token in ("[PAD]", "[UNK]", "[CLS]")] == [0, 100, 101]
    assert "\u2028" in vocabulary.tokens


def test_every_character_has_one_id():
    vocabulary, text = Vocabulary.default(), "用“GPU Ｘ２00”在合肥İ\u2028😀\U0010ffff\0"
    assert ids(vocabulary, text) == [plain.character_id(c, vocabulary.tokens) for c in text]
    assert ids(vocabulary, "") == []


def test_the_order_of_fallbacks():
    vocabulary = Vocabulary(["[UNK]", "Ａ", "ｂ", "C", "d", "a", "B", "c", "d", " ", "##丁"])
    assert ids(vocabulary, "ＡＢＣＤ\u3000丁") == [1, 2, 3, 4, 9, 0]


def test_saving_and_pickling_keep_it(tmp_path):
    Vocabulary.default().save(tmp_path / "vocab.txt")
    assert Vocabulary.open(tmp_path) == Vocabulary.default()
    assert pickle.loads(pickle.dumps(Vocabulary.default())) == Vocabulary.default()
    assert Vocabulary(["[UNK]"]) != Vocabulary.default()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "text", ["[UNK]\n\n 山\n水\n", "[UNK]\r\n\r\n 山\r\n水", "[UNK] \n\n 山\t\n水\n  \n\n"]
)
def test_however_it_was_saved(tmp_path, encoding, text):
    (tmp_path / "v.txt").write_bytes(text.encode(encoding))
    assert Vocabulary.open(tmp_path / "v.txt").tokens == ("[UNK]", "", " 山", "水")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", r"no line \[UNK\]"),
        ("山\n水\n".encode(), r"no line \[UNK\]"),
        ("[UNK]\n山\n".encode() + b"\xff\n", "line 3: the vocabulary is not utf-8"),
    ],
)
def test_what_is_no_vocabulary(tmp_path, data, message):
    (tmp_path / "v.txt").write_bytes(data)
    with pytest.raises(LatticeError, match=message):
        Vocabulary.open(tmp_path / "v.txt")


def test_a_missing_special_token_is_named():
    with pytest.raises(LatticeError, match=r"\[CLS\]"):
        Vocabulary(["[UNK]"]).id("[CLS]")
