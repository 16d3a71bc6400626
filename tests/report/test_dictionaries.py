"""A dictionary's labels in `inspect`, and its scores in `check`."""

import json
import pickle

import pytest

import lattice
from lattice_train import evaluate
from tests.report.test_check import PHARMACY, finding

TERMS = ("重庆,LOC", "重庆人,PER", "人和药店,ORG", "人和药店,<b>", "药店")


@pytest.fixture
def dictionary(tmp_path):
    def write(*rows, name="terms.csv"):
        (tmp_path / name).write_text("".join(f"{row}\n" for row in ("term,label", *rows)), "utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize("matched_only", [False, True])
def test_words_carry_their_labels(make_dataset, dictionary, matched_only):
    gaz = [dictionary("合肥,LOC", *TERMS), dictionary("重庆,CITY", "重庆,LOC", name="more.csv")]
    data = make_dataset([], gaz=gaz, train=[PHARMACY], matched_only=matched_only)
    expected = [("PER",), ("LOC", "CITY"), ("ORG", "<b>"), ()]
    assert data.words["labels"].to_pylist() == [[], *map(list, expected)]
    afresh = lattice.inspect(PHARMACY[0], lexicon=data.lexicon)
    for (sample,) in (data.samples("train"), lattice.inspect(data), afresh):
        assert [word.labels for word in pickle.loads(pickle.dumps(sample)).words] == expected
        assert sample.words[0] == ("重庆人", 0, 2, sample.words[0].id, ("PER",))


def test_inspect_shows_them(run, browse, make_dataset, dictionary):
    data = make_dataset([], gaz=dictionary(*TERMS), train=[PHARMACY])
    words = json.loads(run("inspect", data.path, "--json").stdout)["words"]
    assert [word.get("labels") for word in words] == [["PER"], ["LOC"], ["ORG", "<b>"], None]
    assert "   2    5  [ORG/<b>] 21131  . . 人和药店" in run("inspect", data.path).stdout
    bar = browse(lattice.inspect(data).to_html()).locator("#cards i", has_text="人和药店")
    assert bar.evaluate("bar => getComputedStyle(bar, '::after').content") == '"ORG/<b>"'


def test_scores_are_those_of_evaluate(fixtures, dictionary, tmp_path, monkeypatch):
    monkeypatch.setattr("lattice.dataset.writing.SHARD_CHARACTERS", 2000)
    files = [fixtures / "guide/dictionary.csv", dictionary("大学,ORG", "他,PER", "北京,ORG")]
    options = {"output": tmp_path / "data", "max_chars": 12, "jobs": 1}
    data = lattice.build(fixtures / "corpus", gaz=[fixtures / "terms.txt", *files], **options)
    for figures, file in zip(lattice.check(data).dictionaries, files, strict=True):
        assert figures.name == file.name
        for split in data.splits:
            expected = evaluate(file, data, split=split)
            keys = "precision", "recall", "f1", "labels"
            assert figures.splits[split] == {key: expected[key] for key in keys}


def test_worst_terms_come_from_train_and_dev(run, make_dataset, dictionary):
    gaz = dictionary("苹果,ORG", "小米,ORG", "华为,ORG", "香蕉,ORG", "吃了,VERB")
    data = make_dataset(
        [],
        gaz=gaz,
        train=[("华为和苹果", [(0, 2, "ORG"), (3, 5, "ORG")]), ("吃了小米和苹果", [])],
        dev=[("苹果和苹果", []), ("华为", [(0, 2, "ORG")]), ("以华为荣", [])],
        test=[("香蕉", [])],
    )
    report = lattice.check(data)
    assert report.to_dict()["dictionaries"][0]["worst_terms"] == (
        {"text": "苹果", "label": "ORG", "wrong": 3, "right": 1, "split": "train", "index": 1},
        {"text": "小米", "label": "ORG", "wrong": 1, "right": 0, "split": "train", "index": 1},
    )
    found = finding(report, "dictionaries")
    assert found.status == "warn"
    assert "on dev: precision 25%, recall 100%. It has labels that no gold" in found.message
    lines = [" ".join(line.split()) for line in run("check", data.path).stdout.splitlines()]
    assert "ORG 50% / 100% 25% / 100% 0% / 0% 苹果 3:1, 小米 1:0" in lines


def test_a_file_does_not_judge_labels_that_it_lacks(dictionary, tmp_path):
    files = {"old": ("重庆的教授", [0, 2, "LOC"]), "new": ("教授去重庆", [0, 2, "TITLE"])}
    for name, (text, span) in files.items():
        (tmp_path / name).write_text(json.dumps({"text": text, "label": [span]}))
    data = lattice.build(
        train=[tmp_path / name for name in files],
        gaz=dictionary("重庆,LOC", "教授,TITLE"),
        output=tmp_path / "data",
        labels_per_file=True,
    )
    report = lattice.check(data)
    assert report.dictionaries[0].splits["train"]["precision"] == 1
    assert list(map(str, finding(report, "labels_per_file").examples)) == [
        f"{tmp_path / 'old'}: says nothing about TITLE",
        f"{tmp_path / 'new'}: says nothing about LOC",
    ]


@pytest.mark.parametrize(
    ("listed", "status", "message"),
    [
        (range(45), "warn", "words.txt holds 100% of train's entities but only 12% of dev's."),
        (range(80), "warn", "words.txt holds even the rarest entities of train."),
        (range(0, 80, 2), "pass", "No word list gives train's entities away."),
    ],
)
def test_a_list_made_from_the_labels(make_dataset, listed, status, message):
    names = [chr(0x4E00 + number) + "店" for number in range(80)]
    records = [(f"去{name}", [(1, 3, "ORG")]) for name in names]
    data = make_dataset([names[i] for i in listed], train=records[:40], dev=records[40:])
    found = finding(lattice.check(data), "leaking_lists")
    assert (found.status, found.message[: len(message)]) == (status, message)
