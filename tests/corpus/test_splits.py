"""Finding splits, and folders and archives of many files."""

import json
import pickle
from pathlib import Path

import pytest

from lattice import LatticeError
from lattice.corpus.discovery.splits import find_splits
from lattice.corpus.options import ReadOptions
from lattice.corpus.slices import slices
from tests.corpus.forms import CORPUS, SHAPES, agreed, as_columns, built, counts, json_lines
from tests.corpus.packing import fill, tarred, zipped

CLEAN = as_columns(CORPUS)


def names(splits):
    return {split: [Path(source).name for source in found] for split, found in splits.items()}


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train.char.bmes", "train"),
        ("weibo_conll.dev", "dev"),
        ("ner-VALID.txt", "dev"),
        ("val2.json", "dev"),
        ("validation-00000-of-00001", "dev"),
        ("msra_test.bio", "test"),
        ("latest.txt", "train"),
        ("devices.txt", "train"),
    ],
)
def test_a_whole_part_of_the_name_says_the_split(save, name, split):
    assert names(find_splits([save(CLEAN, name)])) == {split: [name]}


def test_a_folder_gives_only_its_corpus_files(tmp_path, monkeypatch):
    files = dict.fromkeys(["train.txt", "dev.txt", "test.txt", "latest.txt", ".train.swp"], CLEAN)
    files |= {
        "train.py": "import torch",
        "train/loop.py": "import torch",
        "train.log": "epoch 1",
        "train_config.json": '{"epochs": 5}',
        "train.model": b"\0\1\2\3" * 99,
        "train_words.txt": "合肥",
        "dev/manifest.json": json.dumps({"format": "flat-lattice dataset"}),
        "dev/vocab.txt": CLEAN,
        "test.raw": "合肥下雨",
        "test.out": json_lines(map(SHAPES["predict"], CORPUS)),
    }
    monkeypatch.chdir(fill(tmp_path, files))
    expected = {"train": ["train.txt"], "dev": ["dev.txt"], "test": ["test.txt"]}
    assert names(find_splits([], ignore=["train_words.txt"])) == expected
    assert names(find_splits([tmp_path, "train.txt"])) == expected
    assert names(find_splits([], test=["latest.txt"])) == {"test": ["latest.txt"]}
    assert names(find_splits(["."], dev=["test.txt"]))["dev"] == ["dev.txt", "test.txt"]


def test_a_labelled_file_that_no_split_takes_is_mentioned(tmp_path, caplog):
    files = dict.fromkeys(["train.txt", "eval.txt", "testa.txt"], CLEAN)
    files |= {
        "words.txt": "合肥 3 ns\n下雨 9 v\n",
        "vectors.txt": "2 2\n合肥 0.1 0.2\n下雨 0.3 0.4\n",
        "labels.txt": "O\nB-LOC\nI-LOC\n",
        "config.json": '{"epochs": 5}',
        "cut.txt.gz": b"\x1f\x8b\x08",
    }
    assert names(find_splits([fill(tmp_path, files)])) == {"train": ["train.txt"]}
    assert [Path(message.split(": ")[0]).name for message in caplog.messages] == [
        "eval.txt",
        "testa.txt",
    ]
    assert "dev=" in caplog.text


def test_where_no_name_says_a_split(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path, {"a.txt": CLEAN, "train_test.txt": CLEAN}))
    assert find_splits([]) == {}
    for corpus in (tmp_path, "train_test.txt"):
        with pytest.raises(LatticeError, match="train="):
            find_splits([corpus])
    with pytest.raises(LatticeError, match="no such file"):
        find_splits(["absent"])


@pytest.mark.parametrize("pack", [zipped, tarred, None])
def test_an_archive_or_folder_that_holds_the_splits(tmp_path, pack):
    files = {f"train/{i:02}.txt": as_columns([CORPUS[i % 3]]) for i in range(12)}
    files |= {"dev.txt": CLEAN, "notes.txt": "说明"}
    fill(tmp_path, {"all": pack(files)} if pack else files)
    splits = find_splits([tmp_path / "all" if pack else tmp_path])
    found = {split: [agreed(source) for source in each] for split, each in splits.items()}
    assert found == {"train": [CORPUS * 4], "dev": [CORPUS]}
    assert len(list(slices(splits["train"][0], ReadOptions()))) == 1


def test_unlabelled_files_are_left_out_beside_labelled_ones(tmp_path, save):
    files = {"a.txt": "说明", "b.txt": CLEAN, "c.json": '{"epochs": 5}'}
    for source in (fill(tmp_path, files), save(zipped(files))):
        assert (agreed(source), counts(source)) == (CORPUS, {"files_left_out": 2})
    assert [d.text for d in agreed(save(zipped({"a": "甲", "b": "乙"})))] == ["甲", "乙"]


def test_a_damaged_file_among_many_is_named(refusal):
    error = refusal(zipped({"a": CLEAN, "in/b": CLEAN + "雨\n"}), "all.zip")
    assert (error.file.endswith("all.zip/in/b"), error.line) == (True, 20)


def test_slices_of_a_large_file_travel_light(save):
    path = save("\ufeff" + CLEAN * 2000 + "雨 I-X\n")
    first, second, *_ = cut = list(slices(path, ReadOptions(), 100_000))
    assert len(pickle.dumps(second)) < 2000
    assert pickle.loads(pickle.dumps(second)).read()[1] == second.read()[1]
    key = first.key
    assert len({piece.key for piece in cut}) == len(cut)
    assert next(slices(path, ReadOptions(), 100_000)).key == key
    assert next(slices(path, ReadOptions(scheme="BIO"), 100_000)).key != key

    documents, reading = built(path, 100_000)
    assert documents[:-1] == CORPUS * 2000
    assert reading.notes["orphan_tags"].examples[0].line == 38_001

    save("\ufeff" + CLEAN.replace("雨", "雪") * 2000)
    assert next(slices(path, ReadOptions(), 100_000)).key != key
    with pytest.raises(LatticeError, match="changed while"):
        first.read()


def test_a_file_of_corrections_is_in_no_split_unless_it_is_alone(tmp_path):
    record = {"text": "合肥", "entities": [], "predicted": [[0, 2, "LOC"]], "score": 0.9}
    fill(tmp_path, {"train.txt": CLEAN, "dev-mistakes.jsonl": json_lines([record])})
    train, mistakes = tmp_path / "train.txt", tmp_path / "dev-mistakes.jsonl"
    expected = {"train": [train], "corrections": [mistakes]}
    assert find_splits([tmp_path]) == find_splits([train, mistakes]) == expected
    assert find_splits([], train=[train, mistakes]) == expected
    assert find_splits([mistakes]) == {"dev": [mistakes]}
    assert (built(mistakes)[0][0].entities, counts(mistakes)) == ((), {})
