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


OLD = [Document(f"{TEXT}{n}", (NAME, LOC)) for n in range(200)]
NEW = [Document(f"{TEXT}新{n}", (NAME, LOC, TITLE)[: 2 + n % 2]) for n in range(40)]


def test_a_new_label_stops_a_build_until_an_option_says_why(build):
    expected = r"(?s)TITLE is in 20 of the 40 .*1\.jsonl, and in none of the 200 .*0\.jsonl"
    with pytest.raises(LatticeError, match=expected) as caught:
        build(OLD, NEW, labels_per_file=False)
    assert caught.value.options == {"labels_per_file": True, "same_labels": True}
    assert known(build(OLD, NEW, labels_per_file=False, same_labels=True)).known_labels is None
    assert known(build(OLD, NEW)).known_labels[:, 2].tolist() == [False] * 200 + [True] * 40


@pytest.mark.parametrize(
    "files",
    [
        (OLD[:15], NEW),  # too small to tell
        (OLD, [*OLD, *NEW[:6]]),  # a rare label
        (OLD, NEW[1:2]),  # one document says nothing of a file
    ],
)
def test_a_label_may_be_missing_by_chance(build, files):
    assert build(*files, labels_per_file=False).entity_types("train") == ("LOC", "NAME", "TITLE")


@pytest.mark.parametrize("old_files", [1, 10, 200])
def test_the_files_of_one_folder_are_told_apart(
    corpus_file, word_list, tmp_path, small_slices, old_files
):
    (tmp_path / "files").mkdir()
    for number in range(old_files):
        corpus_file(f"files/{number:03d}.jsonl", *OLD[number::old_files])
    corpus_file("files/new.jsonl", *NEW)
    options = {"train": tmp_path / "files", "gaz": word_list("重庆"), "output": tmp_path / "data"}
    with pytest.raises(LatticeError, match=r"TITLE is in 20 of the 40 documents of \S*new\.jsonl"):
        lattice.build(**options, jobs=1)
    dataset = lattice.build(**options, jobs=1, labels_per_file=True)
    assert known(dataset).known_labels.tolist() == [[True, True, False]] * 200 + [[True] * 3] * 40
