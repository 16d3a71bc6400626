import json
import pickle
import re

import pandas as pd
import polars as pl
import pytest

import lattice
from lattice import Dataset, Document, Entity, LatticeError


@pytest.fixture
def dataset(tmp_path, word_list, corpus_file):
    gold = Document("去了。重庆人和药店", (Entity(3, 9, "ORG"), Entity(3, 5, "LOC")))
    files = [corpus_file("train.jsonl", gold), corpus_file("test.jsonl", Document("重庆"))]
    return lattice.build(
        files, gaz=word_list("药店", "重庆"), output=tmp_path / "data", max_chars=6
    )


def test_a_sample_counts_from_its_own_text(dataset):
    _, sample = dataset.samples("train")
    assert sample.to_dict() == {
        "text": "重庆人和药店",
        "doc": 0,
        "offset": 3,
        "words": [
            {"word": "重庆", "head": 0, "tail": 1, "id": 21129},
            {"word": "药店", "head": 4, "tail": 5, "id": 21130},
        ],
        "entities": [
            {"start": 0, "end": 6, "label": "ORG", "text": "重庆人和药店"},
            {"start": 0, "end": 2, "label": "LOC", "text": "重庆"},
        ],
    }
    assert "ORG" in sample._repr_html_()


def test_lattices_name_words_by_lexicon_row(dataset):
    train, test = (dataset.lattices(*dataset.shards(split)) for split in ("train", "test"))
    assert train.texts.strings() == ["去了。", "重庆人和药店"]
    assert train.word_bounds.tolist() == [0, 0, 2]
    assert [a.tolist() for a in (train.head, train.tail, train.row)] == [[0, 4], [1, 5], [1, 0]]
    assert train.label_ids.tolist() == [0, 0, 0, 5, 6, 6, 6, 6, 7]
    assert test.label_ids is None
    assert (dataset.labelled("train"), dataset.labelled("test")) == (True, False)


def test_pandas_and_polars_read_it(dataset):
    assert pd.read_parquet(dataset.path / "train")["n_chars"].tolist() == [3, 6]
    assert pd.read_parquet(dataset.path / "test")["label_ids"].isna().all()
    both = pl.read_parquet(dataset.path / "*" / "part-*.parquet")
    shards = [shard for split in ("test", "train") for shard in dataset.shards(split)]
    assert both.to_dicts() == [row for s in shards for row in dataset.table(s).to_pylist()]
    assert pl.read_parquet(dataset.path / "words.parquet")["word"][1] == "重庆"


def test_hugging_face_datasets_reads_it(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    datasets = pytest.importorskip("datasets", reason="Hugging Face datasets is not installed")
    loaded = datasets.load_dataset("parquet", data_dir=str(dataset.path), cache_dir=tmp_path / "hf")
    for split in ("train", "test"):
        assert list(loaded[split]) == dataset.table(*dataset.shards(split)).to_pylist()


def test_it_pickles_by_path(dataset):
    assert dataset.embeddings.shape == (3, 50)
    assert len(pickle.dumps(dataset)) < 1000
    assert pickle.loads(pickle.dumps(dataset)).fingerprint == dataset.fingerprint


def test_a_missing_split_is_named(dataset):
    with pytest.raises(LatticeError, match=r"no dev split\nIt has train, test"):
        dataset.samples("dev")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("train/part-00000.parquet", lambda d: list(d.samples("train"))),
        ("words.parquet", lambda d: d.words),
        ("embeddings.npy", lambda d: d.embeddings),
        ("vocab.txt", lambda d: d.vocabulary),
    ],
)
@pytest.mark.parametrize("damage", ["flipped", "cut", "missing"])
def test_a_damaged_file_is_named(dataset, name, read, damage):
    path = dataset.path / name
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.unlink()
    if damage != "missing":
        path.write_bytes(data if damage == "flipped" else data[:20])
    for attempt in (read, Dataset.verify):
        with pytest.raises(LatticeError, match=f"{re.escape(name)}: damaged"):
            attempt(dataset)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(format_version=99), "format version 99"),
        (lambda m: m.pop("offset"), "offset is missing"),
        (lambda m: m.update(labels=[1]), r"labels\[0\]"),
        (lambda m: m["splits"].update(train=None), "splits.train"),
        (lambda m: m["splits"]["train"]["shards"].pop(), "splits.train.shards"),
        (lambda m: m["splits"]["test"]["shards"][0].update(path="../x"), "splits.test.shards"),
        (lambda m: m["sha256"].update({"../outside": ""}), "sha256"),
        (lambda m: m["sha256"].update({"other.txt": ""}), "sha256"),
        (lambda m: m["settings"].update(max_chars=0), "settings.max_chars"),
        (lambda m: m["settings"].update(max_chars="256"), "settings.max_chars"),
        (lambda m: m["settings"].update(max_tokens=None), "settings.max_tokens"),
        (lambda m: m["labels"].pop(), "labels is wrong"),
        (lambda m: m.update(offset=5), "offset is wrong"),
        (lambda m: m["splits"]["test"].update(labelled=True), "splits.test.labelled"),
        (lambda m: m["splits"]["train"].update(most_characters=1), "train.most_characters"),
        (lambda m: m["splits"]["train"].update(most_tokens=10**12), "train.most_tokens"),
    ],
)
def test_a_manifest_that_cannot_be_trusted(dataset, edit, message):
    edit(dataset.manifest)
    (dataset.path / "manifest.json").write_text(json.dumps(dataset.manifest))
    with pytest.raises(LatticeError, match=message):
        lattice.check(dataset.path)
