from pathlib import Path

import pytest

from lattice import Gazetteer, LatticeError, Lexicon
from lattice.lexicon.matching import folding
from lattice.lexicon.matching.folding import Folding
from lattice.texts import Texts

BOTH = {"fold_width": True, "fold_traditional": True}
EVERY = "".join(map(chr, range(0x32400)))


@pytest.mark.parametrize(
    ("options", "text", "folded"),
    [
        ({"fold_width": True}, "Ｂ超（１２）　蘭。", "B超(12) 蘭。"),
        ({"fold_traditional": True}, "蘭州大學Ｂ臺灣", "兰州大学Ｂ台湾"),
        ({"fold_traditional": True}, "麻痺裡衞生", "麻痹里卫生"),
        ({"fold_traditional": True}, "什么著名的兰州", "什么著名的兰州"),
        (BOTH | {"lowercase": True, "fold_digits": True}, "Ｂ２號", "b0号"),
    ],
)
def test_foldings(options, text, folded):
    assert Folding(**options).string(text) == folded
    assert Folding(**options).texts(Texts.of([text])).strings() == [folded]


def test_every_character_folds_to_one_and_stays_there():
    both, every = Folding(True, True, **BOTH), Texts.of([EVERY])
    folded = both.string(EVERY)
    assert len(folded) == len(EVERY)
    assert both.texts(every).strings() == [folded] == [both.string(folded)]


def test_matches_keep_the_texts_own_characters(write):
    words = write("兰州大学\n蘭州大學\nＢ超\n")
    expected = [("蘭州大學", 0, 3, 0), ("B超", 4, 5, 1)]
    lexicon = Lexicon.open(words, **BOTH)
    for matcher in (lexicon, Gazetteer.of(lexicon), Gazetteer(["兰州大学", "Ｂ超"], **BOTH)):
        assert matcher.match("蘭州大學B超") == expected
        assert matcher.match_batch(["蘭州大學B超"]).row.tolist() == [0, 1]
    assert Lexicon.open(words).match("蘭州大学B超") == []


def test_a_stored_lexicon_keeps_its_own_table(write, tmp_path, monkeypatch):
    lexicon = Lexicon.open(write("兰州\n大学\n"), **BOTH)
    lexicon.save(tmp_path / "whole")
    lexicon.save(tmp_path / "part", [0])
    monkeypatch.setattr(folding, "_opencc_pairs", lambda: "州洲")
    for saved in (tmp_path / "whole", tmp_path / "part"):
        assert "蘭州" in Lexicon.open(saved, **BOTH)
        assert "蘭州" in Gazetteer.load(saved)
        assert "医院" in Lexicon.open([saved, write("醫院\n", "more.txt")])
    assert "蘭州" not in Lexicon.open(tmp_path / "lexicon.txt", **BOTH)


def test_the_stored_example():
    """It was written with a table of one pair."""
    lexicon = Lexicon.open(Path(__file__).parents[1] / "stored" / "v2" / "lexicon")
    assert [word in lexicon for word in ("蘭州", "Ｂ超", "大学", "大學")] == [
        True,
        True,
        True,
        False,
    ]
    assert [entry["labels"] for entry in lexicon.look_up(["蘭州", "B超"])] == [["LOC"], []]


@pytest.mark.parametrize("option", [None, *BOTH])
def test_a_saved_lexicon_takes_no_other_folding(write, tmp_path, option):
    Lexicon.open(write("兰州\n"), **({option: True} if option else {})).save(tmp_path / "saved")
    with pytest.raises(LatticeError, match="cannot change"):
        Lexicon.open(tmp_path / "saved", **BOTH)


def test_the_commands_take_the_flags(run, write, tmp_path):
    flags = ["--gaz", write("兰州\nB超\n"), "--fold-width", "--fold-traditional"]
    corpus = write("蘭州Ｂ超\n" * 2, "train.txt")
    assert "--fold-width --fold-traditional" in run("lexicon", *flags).stdout
    shown = run("inspect", *flags, "--json", "蘭州Ｂ超").stdout
    run("build", corpus, *flags, "-o", tmp_path / "data")
    built = run("inspect", tmp_path / "data", "--json").stdout
    assert all('"蘭州"' in output and '"Ｂ超"' in output for output in (shown, built))
    run("vectors", corpus, *flags, "-o", tmp_path / "out.vec")
    assert set(Gazetteer.load(tmp_path / "out.vec")) == {"兰州", "B超"}
