"""A train file says nothing about labels that never occur in it."""

import json
from pathlib import Path

import pytest

import lattice
from lattice import Document, Entity, LatticeError
from lattice.dataset.lattices import Lattices
from tests.dataset.folders import contents

STORED = Path(__file__).parents[1] / "stored" / "v2" / "dataset"
TEXT = "李白在重庆任教授。"
NAME, LOC, TITLE = Entity(0, 2, "NAME"), Entity(3, 5, "LOC"), Entity(6, 8, "TITLE")


@pytest.fixture
def build(corpus_file, word_list, tmp_path):
    def build(*files, name="data", **options):
        train = [corpus_file(f"{n}.jsonl", *documents) for n, documents in enumerate(files)]
        options = {"labels_per_file": True, "gaz": word_list("重庆"), "jobs": 1} | options
        return lattice.build(train=train, output=tmp_path / name, **options)

    return build


def known(dataset):
    return Lattices.join([dataset.lattices(shard) for shard in dataset.shards("train")])


def test_each_sample_knows_its_files_labels(build, small_slices, corpus_file):
    old = [Document(TEXT, (NAME,)), Document("", ()), Document(TEXT * 2, (LOC,))] * 40
    new = [Document(TEXT, (TITLE,)), Document(TEXT, (NAME,))] * 30
    dev = corpus_file("dev.jsonl", Document(TEXT, (Entity(0, 1, "A"), NAME, LOC, TITLE)))
    dataset = build(old, new, dev=dev, max_chars=10)
    assert len(dataset.shards("train")) > 2
    assert dataset.labels[1::4] == ("B-LOC", "B-NAME", "B-TITLE", "B-A")
    lattices, first, second = known(dataset), [True, True, False], [False, True, True]
    assert lattices.known_labels.tolist() == [first] * 120 + [second] * 60
    assert lattices.take([120, 119]).known_labels.tolist() == [second, first]
    assert dataset.lattices(*dataset.shards("dev")).known_labels is None


def test_only_the_manifest_and_the_fingerprint_change(build):
    a, b, c = (Document(TEXT + str(n), (entity,)) for n, entity in enumerate([NAME, NAME, LOC]))
    plain = build([a], [b, c], name="plain", labels_per_file=False)
    partial, other = build([a], [b, c]), build([a, b], [c], name="other")
    assert known(plain).known_labels is None
    assert len({plain.fingerprint, partial.fingerprint, other.fingerprint}) == 3
    ours, theirs = contents(partial.path), contents(plain.path)
    assert [str(name) for name in ours if ours[name] != theirs[name]] == ["manifest.json"]


def test_where_it_has_no_effect_it_says_so(build, caplog):
    files = [Document(TEXT, (NAME,))], [Document(TEXT[:4], (NAME,))]
    with pytest.raises(LatticeError, match="say the opposite"):
        build(*files, same_labels=True)
    same = build(*files)
    assert "has no effect where every train file has the same labels" in caplog.text
    assert contents(same.path) == contents(build(*files, name="b", labels_per_file=False).path)


def test_the_summary_and_the_warnings(run, corpus_file, word_list, tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("old/a.jsonl", "old/b.jsonl", "dev.jsonl"):
        corpus_file(name, Document(TEXT + name, (NAME,)))
    corpus_file("new.jsonl", Document(TEXT, (NAME, TITLE)))
    corpus_file("none.jsonl", Document(TEXT, ()))
    files = [f"--train={tmp_path / name}" for name in ("old", "new.jsonl", "none.jsonl")]
    files += [f"--dev={tmp_path / 'dev.jsonl'}", "--gaz", word_list("重庆")]
    result = run("build", *files, "--labels-per-file", "-o", tmp_path / "d")
    assert "old says nothing about TITLE\n" in result.stdout
    assert "new.jsonl has every label\n" in result.stdout
    warnings = " ".join(result.stderr.split())
    assert "none.jsonl has no entity, so" in warnings
    assert "dev has no entity of TITLE." in warnings


@pytest.mark.parametrize("change", [{"documents": 5}, {"labels": ["PER"]}, {"labels": None}])
def test_a_record_that_disagrees_with_train_is_damage(build, change):
    dataset = build([Document(TEXT, (NAME,))], [Document(TEXT, (LOC,))])
    dataset.manifest["labels_per_file"][0].update(change)
    (dataset.path / "manifest.json").write_text(json.dumps(dataset.manifest))
    with pytest.raises(LatticeError, match=r"damaged .labels_per_file"):
        lattice.Dataset(dataset.path)


def test_the_stored_example_and_shard_dataset():
    from lattice_train import ShardDataset, collate

    expected = [[True, True, False], [False, True, True]]
    assert known(lattice.Dataset(STORED)).known_labels.tolist() == expected
    assert collate(list(ShardDataset(STORED)))["known_labels"].tolist() == expected
    assert lattice.check(STORED).status != "fail"
