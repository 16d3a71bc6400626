import json
import random

import pytest

from lattice import LatticeError, Lexicon, train_vectors

VECTORS = "重庆 1 0\n成都 0.8 0.6\n药店 0 1\n重量 -1 0\n"


@pytest.fixture
def gaz(write):
    return ["--gaz", write(VECTORS, "a.vec"), "--gaz", write("重庆\n重庆药店\n[b]\x1b[2J\n")]


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_size(run, gaz):
    assert "6 words x 2" in run("lexicon", *gaz).stdout
    [report] = objects(run("lexicon", *gaz, "--json"))
    assert [source["words"] for source in report["sources"]] == [4, 3]
    assert "4 words x 2" in run("lexicon", gaz[1]).stdout


def test_looking_up(run, gaz):
    assert objects(run("lexicon", *gaz, "重庆", "重庆药店", "上海", "--json")) == [
        {"word": "重庆", "row": 0, "origin": "file", "sources": ["a.vec", "lexicon.txt"]},
        {"word": "重庆药店", "row": 4, "origin": "parts", "sources": ["lexicon.txt"]},
        {"word": "上海", "row": None, "origin": None, "sources": []},
    ]
    assert "not in the lexicon" in run("lexicon", gaz[1], "上海").stdout


def test_browsing_by_prefix(run, gaz):
    found = objects(run("lexicon", *gaz, "--prefix", "重", "--json"))
    assert [entry["word"] for entry in found] == ["重庆", "重量", "重庆药店"]
    assert "1 of the 2 words" in run("lexicon", *gaz, "--prefix", "重庆", "--limit", 1).stdout
    assert "[b]\\u001b[2J" in run("lexicon", *gaz, "--lowercase", "--prefix", "[B").stdout


def test_neighbours(run, gaz):
    found = objects(run("lexicon", *gaz, "--neighbours", "重庆", "--json"))
    assert [entry["word"] for entry in found] == ["成都", "药店", "重量"]
    assert [entry["cosine"] for entry in found] == pytest.approx([0.8, 0, -1])
    assert "0.800" in run("lexicon", *gaz, "--neighbours", "重庆").stdout
    assert "not in the lexicon" in run("lexicon", *gaz, "--neighbours", "上海", code=1).stderr
    assert "only word lists" in run("lexicon", gaz[3], "--neighbours", "重庆", code=1).stderr
    assert "with --gaz." in run("lexicon", code=1).stderr


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("word", {"重庆药店", "的", "X200", "成都"}),
        ("character", set("重庆药店的X20成都")),
        ("bigram", {"重庆", "庆药", "药店", "店的", "的X", "X2", "20", "00", "成都"}),
    ],
)
def test_trained_vectors_load_as_a_lexicon(run, gaz, write, tmp_path, unit, expected):
    corpus, output = write("重庆药店的X200 成都\n" * 2 + "罕\n", "raw.txt"), tmp_path / "out.vec"
    run("vectors", corpus, "-o", output, "--unit", unit, *(gaz if unit == "word" else []))
    trained = Lexicon.open(output)
    assert set(trained.words(range(len(trained)))) == expected
    assert trained.dim == (2 if unit == "word" else 100)


def test_training_learns_from_context_and_repeats(write, tmp_path):
    chance = random.Random(0)
    topics = ["".join(map(chr, range(start, start + 150))) for start in (0x4E00, 0x5E00)]
    corpus = write("".join("".join(chance.sample(t, 20)) + "\n" for t in topics * 300))
    first, second = (
        train_vectors(corpus, tmp_path / name, unit="character", dim=8).path for name in "ab"
    )
    assert first.read_bytes() == second.read_bytes()
    near = Lexicon.open(first).neighbours(topics[0][0], count=50)
    assert all(word in topics[0] for word, _ in near)


def test_downloaded_vectors_are_replaced_only_on_request(run, write):
    output = write("4 2\n" + VECTORS, "sogou.vec")
    command = ["vectors", write("重庆药店\n" * 2), "--unit", "character", "-o", output]
    assert "--overwrite" in run(*command, code=1).stderr
    assert "成都" in Lexicon.open(output)
    run(*command, "--overwrite")
    run(*command)  # it is now as we wrote it
    assert "成都" not in Lexicon.open(output)


def test_training_refuses_what_would_lose_a_file_or_learn_nothing(write, tmp_path):
    corpus, vectors = write("重庆药店\n", "raw.txt"), write("4 2\n" + VECTORS, "a.vec")
    for output in (corpus, vectors):
        with pytest.raises(LatticeError, match="would replace a file that is read"):
            train_vectors(corpus, output, gaz=vectors, overwrite=True)
    with pytest.raises(LatticeError, match="Give gaz= for"):
        train_vectors(corpus, tmp_path / "out.vec")
    with pytest.raises(LatticeError, match="lower min_count="):
        train_vectors(corpus, tmp_path / "out.vec", gaz=vectors)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.vec", "raw.txt"]
