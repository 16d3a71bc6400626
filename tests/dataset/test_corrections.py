"""A corrected file replaces the labels of its texts, wherever they stand."""

import json

import pytest

import lattice
from lattice import Document, Entity, LatticeError
from lattice.corpus.writers import Output, Result, write_results
from lattice.tagging.predictions import PredictedEntity
from tests.dataset.folders import names

WRONG, RIGHT = (Entity(0, 2, "PER"),), (Entity(0, 2, "LOC"),)
PREDICTED = [PredictedEntity(0, 1, "ORG", "重", 0.9)]
TRAIN = [Document("重庆一", WRONG), Document("重庆二", RIGHT), Document("重庆一", WRONG)]
DEV = [Document("重庆三", WRONG), Document("重庆四", WRONG)]


@pytest.fixture
def corpus(corpus_file, tmp_path):
    (tmp_path / "corpus").mkdir()
    corpus_file("corpus/train.jsonl", *TRAIN)
    corpus_file("corpus/dev.jsonl", *DEV)
    corpus_file("corpus/test.jsonl", Document("重庆一"))
    return tmp_path / "corpus"


@pytest.fixture
def build(word_list, tmp_path):
    def build(*files, **options):
        return lattice.build(files, gaz=word_list("重庆"), output=tmp_path / "data", **options)

    return build


def corrected(path, *documents):
    results = [Result(document, PREDICTED, 0.5) for document in documents]
    write_results([results], path, Output.choose(path, to_correct=True), ["ORG"])
    return path


@pytest.mark.parametrize(
    "name", ["a.jsonl", "a.csv", "dev-mistakes.xlsx", "a.parquet", "corpus/suspects.jsonl"]
)
def test_labels_are_replaced_in_every_split_and_counted(name, corpus, run, word_list, tmp_path):
    fixed = [Document("重庆一", RIGHT), Document("重庆二", RIGHT), Document("重庆三", ())]
    file = corrected(tmp_path / name, *fixed)
    named = [] if file.parent == corpus else [file]
    summary = run("build", corpus, *named, "--gaz", word_list("重庆"), "-o", tmp_path / "d").stdout
    dataset = lattice.Dataset(tmp_path / "d")
    assert list(dataset.documents("train")) == [fixed[0], fixed[1], fixed[0]]
    assert list(dataset.documents("dev")) == [fixed[2], DEV[1]]
    assert list(dataset.documents("test")) == [Document("重庆一")]
    counts = [line[-1] for line in summary.splitlines() if "labels were corrected" in line]
    assert counts == ["2", "1", "0"]


def test_a_later_file_wins_but_one_file_must_agree_with_itself(corpus, build, tmp_path):
    first = corrected(tmp_path / "first.jsonl", Document("重庆三", ()))
    second = corrected(tmp_path / "second.jsonl", Document("重庆三", RIGHT))
    assert next(build(corpus, first, second).documents("dev")).entities == RIGHT
    corrected(first, Document("重庆三", ()), Document("重庆三", RIGHT))
    with pytest.raises(LatticeError, match=r"first\.jsonl: has '重庆三' twice"):
        build(corpus, first)


def test_a_correction_is_never_dropped(corpus, build, tmp_path):
    file = corrected(tmp_path / "a.jsonl", Document("重庆一", RIGHT), Document("重庆五", RIGHT))
    with pytest.raises(LatticeError, match=r"1 of the 2 corrected texts are not .* '重庆五'"):
        build(corpus, file)
    assert "data" not in names(tmp_path)
    assert [document.entities for document in build(file).documents("train")] == [RIGHT, RIGHT]


def test_a_correction_does_not_say_what_its_file_was_labelled_for(corpus_file, build, tmp_path):
    old, new = corpus_file("old.jsonl", *DEV), corpus_file("new.jsonl", *TRAIN)
    record = {
        "text": "重庆三",
        "entities": [{"start": 0, "end": 2, "label": "LOC"}],
        "predicted": [],
    }
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    dataset = build(tmp_path / "a.jsonl", train=[old, new], labels_per_file=True)
    assert [file["labels"] for file in dataset.manifest["labels_per_file"]] == [
        ["PER"],
        ["LOC", "PER"],
    ]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_what_is_forced_for_the_corpus_leaves_them_alone(corpus_file, build, tmp_path, name):
    fixed = Document("😀去重庆", (Entity(2, 4, "LOC"),))
    corpus = corpus_file("train.jsonl", Document(fixed.text, ()))
    dataset = build(corpus, corrected(tmp_path / name, fixed), offsets="utf-16")
    assert list(dataset.documents("train")) == [fixed]
