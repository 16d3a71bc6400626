import json
import math
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lattice
from lattice.io.files import sha256

WORDS = ("重庆", "重庆人", "人和药店", "药店", "合肥")
PHARMACY = ("重庆人和药店", [(0, 2, "LOC"), (2, 6, "ORG")])


def finding(report, name):
    return next(each for each in report.checks if each.name == name)


@pytest.fixture
def copy(demo, tmp_path):
    return shutil.copytree(demo.path, tmp_path / "copy")


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def rewrite_dev(folder, change):
    """Change dev's sample 5, and record the new hash, as a faulty writer would."""
    path = folder / "dev/part-00000.parquet"
    table = pq.ParquetFile(path).read()
    rows = table.to_pylist()
    change(rows[5])
    pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
    edit_manifest(folder, lambda m: m["splits"]["dev"]["shards"][0].update(sha256=sha256(path)))


def assert_equals_counting_one_by_one(dataset):
    report = lattice.check(dataset)
    totals, matched, crossing, missed = Counter(), Counter(), Counter(), defaultdict(Counter)
    for split in dataset.splits:
        documents, samples = list(dataset.documents(split)), list(dataset.samples(split))
        words = defaultdict(set)
        for sample in samples:
            spans = ((sample.offset + w.head, sample.offset + w.tail + 1) for w in sample.words)
            words[sample.doc].update(spans)
        for doc, document in enumerate(documents):
            gold = {(entity.start, entity.end) for entity in document.entities}
            for entity in document.entities:
                totals[entity.label] += 1
                if (entity.start, entity.end) in words[doc]:
                    matched[entity.label] += 1
                elif entity.end - entity.start > 1:
                    missed[entity.label][document.text[entity.start : entity.end]] += 1
            for start, end in words[doc] - gold:
                if any(start < edge < end for span in gold for edge in span):
                    crossing[document.text[start:end]] += 1
        lengths = sorted(len(sample.text) + len(sample.words) for sample in samples)
        figures = report.splits[split]
        assert (figures.documents, figures.samples) == (len(documents), len(samples))
        assert figures.characters + figures.words == sum(lengths)
        assert list(figures.tokens.values()) == [
            lengths[math.ceil(len(lengths) * percent / 100) - 1] for percent in (50, 90, 99, 100)
        ]

    def assert_commonest(found, counts):
        assert [each.count for each in found] == [n for _, n in counts.most_common(20)]
        for each in found:
            assert counts[each.text] == each.count
            (sample,) = lattice.inspect(dataset, split=each.split, index=each.index)
            assert each.text[0] in sample.text

    assert {name: label.coverage for name, label in report.labels.items()} == {
        name: matched[name] / totals[name] for name in totals
    }
    for name, label in report.labels.items():
        assert_commonest(label.missed, missed[name])
    assert_commonest(report.crossing_words, crossing)
    assert finding(report, "crossing_words").count == crossing.total()


def test_the_fixtures_figures_are_those_counted_one_by_one(demo):
    assert_equals_counting_one_by_one(demo)


def test_shards_do_not_change_the_report(demo, sharded):
    assert lattice.check(sharded) == lattice.check(demo)


@pytest.mark.parametrize("seed", range(3))
def test_so_are_the_figures_of_nested_entities_in_windows(make_dataset, seed):
    random = np.random.default_rng(seed)

    def text(length):
        return "".join(random.choice(list("山水风"), length))

    def record():
        length = int(random.integers(6, 30))
        starts, sizes = random.integers(0, length - 5, 4), random.integers(1, 6, 4)
        spans = {(int(a), int(a + n), "AB"[a % 2]) for a, n in zip(starts, sizes, strict=True)}
        return text(length), sorted(spans)

    words = [text(length) for length in (2, 2, 2, 3, 3, 3, 4, 4, 5)]
    splits = {name: [record() for _ in range(30)] for name in ("train", "dev")}
    assert_equals_counting_one_by_one(make_dataset(words, **splits, max_chars=8))


def test_the_fixtures_pass(run, demo):
    report = json.loads(run("check", demo.path, "--json").stdout)
    assert list(report) == [
        "status",
        "checks",
        "splits",
        "labels",
        "crossing_words",
        "dictionaries",
    ]
    assert {each["status"] for each in report["checks"]} == {report["status"]} == {"pass"}
    assert report["splits"]["dev"]["entities"] == 124
    assert "12 pass, 0 warn, 0 fail" in run("check", demo.path).stdout


def test_shared_texts_are_whole_documents(run, make_dataset):
    long = ("重庆，药店，合肥", [(0, 2, "LOC")])
    same_start = ("重庆，药店，北京", [(0, 2, "LOC")])
    data = make_dataset(WORDS, train=[long], dev=[same_start], test=[same_start, long], max_chars=3)
    report = lattice.check(data)
    shared = finding(report, "shared_texts")
    assert (shared.status, shared.count) == ("warn", 2)
    assert [split.shared_with_train for split in report.splits.values()] == [0, 0, 1]
    assert [example.place for example in shared.examples] == ["test 3", "test 0"]
    assert "1 of test in train, 1 of test in dev" in " ".join(
        run("check", data.path).stdout.split()
    )


def test_weibo_has_forty_test_messages_in_train(real_data, word_list, tmp_path):
    data = lattice.build(real_data / "weibo", gaz=word_list(*WORDS), output=tmp_path / "d", jobs=1)
    report = lattice.check(data)
    assert report.splits["test"].shared_with_train == 40
    assert "40 of test in train" in finding(report, "shared_texts").message


def test_rare_and_unseen_labels_are_located(make_dataset):
    train = [("合肥", [(0, 2, "LOC")])] * 20 + [PHARMACY]
    report = lattice.check(make_dataset(WORDS, train=train, dev=[("去合肥", [(1, 3, "GPE")])]))
    assert list(map(str, finding(report, "rare_labels").examples)) == ["train 20: 人和药店 (ORG)"]
    assert list(map(str, finding(report, "unseen_labels").examples)) == ["dev 0: 合肥 (GPE)"]
    assert "Scores on dev will be rough" in finding(report, "splits").message
    assert report.status == "warn"


def test_repaired_tags_name_their_line(word_list, tmp_path):
    (corpus := tmp_path / "train.txt").write_text(
        "重 B-LOC\n庆 I-LOC\n\n去 O\n合 I-LOC\n肥 I-LOC\n", "utf-8"
    )
    data = lattice.build(corpus, gaz=word_list(*WORDS), output=tmp_path / "data", jobs=1)
    repairs = finding(lattice.check(data), "repairs")
    assert (repairs.status, repairs.count) == ("warn", 1)
    assert repairs.examples[0].place.endswith("train.txt, line 5")


def test_unknown_characters_cut_entities_and_an_idle_lexicon_warn(make_dataset):
    train = [PHARMACY, ("𠀀𠀀好", [(0, 1, "PER")])]
    report = lattice.check(make_dataset(["北京"], train=train, max_chars=3))
    warned = {each.name: each for each in report.checks if each.status == "warn"}
    assert warned.keys() >= {"unknown_characters", "cut_entities", "matches", "coverage"}
    assert warned["unknown_characters"].examples[0].text == "𠀀 U+20000 ×2"
    assert warned["cut_entities"].examples[0].text == "人和药店 ×1"
    assert (report.labels["PER"].one_character, report.labels["PER"].missed) == (1, ())


def test_an_unlabelled_dataset_is_checked_and_drawn(run, word_list, tmp_path):
    (corpus := tmp_path / "train.txt").write_text("重庆人和药店\n合肥的天气\n", "utf-8")
    data = lattice.build(corpus, gaz=word_list(*WORDS), output=tmp_path / "data", jobs=1)
    assert "Train has no entities" in run("check", data.path).stdout
    assert "合肥的天气" in lattice.inspect(data).to_html()


def test_every_damaged_file_is_named(run, copy):
    (copy / "dev/part-00000.parquet").write_bytes(b"PAR1")
    (copy / "embeddings.npy").unlink()
    largest = max((copy / "lexicon").rglob("*.*"), key=lambda path: path.stat().st_size)
    data = largest.read_bytes()
    largest.unlink()
    largest.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    (files,) = json.loads(run("check", copy, "--json", code=1).stdout)["checks"]
    assert {example["file"] for example in files["examples"]} == {
        str(path) for path in (copy / "dev/part-00000.parquet", copy / "embeddings.npy", largest)
    }
    assert "0 pass, 0 warn, 1 fail" in run("check", copy, code=1).stdout


@pytest.mark.parametrize(
    ("column", "cell", "value", "fault"),
    [
        ("token_ids", 0, 5, "a character's id is not the vocabulary's"),
        ("token_ids", -1, 10**6, "a word's id is out of range"),
        ("token_ids", -1, 100, "a word's id is out of range"),
        ("tail", -1, 200, "a head or tail is out of range"),
        ("head", 0, 1, "a head or tail is out of range"),
        ("head", slice(1), [], "its columns differ in length"),
        ("label_ids", 0, 17, "a tag's id is out of range"),
        ("label_ids", slice(1), [], "it does not have one tag per character"),
        (
            "entities",
            slice(0),
            [{"start": 0, "end": 99, "label": "A"}],
            "an entity lies outside its text",
        ),
    ],
)
def test_a_faulty_sample_fails(run, copy, column, cell, value, fault):
    rewrite_dev(copy, lambda row: row[column].__setitem__(cell, value))
    assert list(map(str, finding(lattice.check(copy), "ids").examples)) == [f"dev 5: {fault}"]
    assert fault in run("check", copy, code=1).stdout


def test_a_missing_cell_fails(copy):
    rewrite_dev(copy, lambda row: row.update(text=None))
    assert lattice.check(copy).status == "fail"


def test_vectors_must_be_finite_and_one_a_word(copy):
    path = copy / "embeddings.npy"
    np.save(path, np.full((3, 50), np.nan, np.float32))
    edit_manifest(copy, lambda manifest: manifest["sha256"].update({path.name: sha256(path)}))
    ids = finding(lattice.check(copy), "ids")
    assert (ids.status, ids.count) == ("fail", 2)


def test_a_manifest_that_cannot_be_read_is_an_error(run, copy, tmp_path):
    assert "not a dataset" in run("check", tmp_path, code=1).stderr
    edit_manifest(copy, lambda manifest: manifest["splits"]["dev"].update(files=[1]))
    assert "manifest.json: damaged" in run("check", copy, code=1).stderr


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "stored/v1/bert-flat", tmp_path / "model")


def zero_the_middle(path):
    data = bytearray(path.read_bytes())
    third = len(data) // 3
    data[third:-third] = bytes(len(data) - 2 * third)
    path.unlink()
    path.write_bytes(data)


@pytest.mark.parametrize(
    "name",
    [
        "model.safetensors",
        "vocab.txt",
        "metrics.jsonl",
        "lexicon/vectors-0.bin",
        "lexicon/lexicon.json",
    ],
)
def test_a_models_damaged_file_is_named(run, model, name):
    assert "1 pass, 0 warn, 0 fail" in run("check", model).stdout
    zero_the_middle(model / name)
    (files,) = lattice.check(model).checks
    assert [example.file for example in files.examples] == [str(model / name)]
    assert name in run("check", model, code=1).stdout


def test_loading_notices_zeroed_vectors_that_it_does_not_hash(model, monkeypatch):
    monkeypatch.setattr("lattice.lexicon.stored._HASHED_ON_OPENING", 0)
    lattice.Lexicon.open(model)
    zero_the_middle(model / "lexicon/vectors-0.bin")
    with pytest.raises(lattice.LatticeError, match=r"vectors-0\.bin: damaged"):
        lattice.Lexicon.open(model)
