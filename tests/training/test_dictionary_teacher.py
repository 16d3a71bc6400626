"""`train --teacher DICTIONARY`: with no gold, with a little, and beside a model."""

import json
from itertools import product

import numpy as np
import pytest

import lattice
from lattice import LatticeError
from lattice_train import Tagger, train
from tests.training.small import stopped_after, weights

CITIES = [chr(0x5000 + 2 * n) + chr(0x5001 + 2 * n) for n in range(40)]
THINGS = [chr(0x6000 + 2 * n) + chr(0x6001 + 2 * n) for n in range(40)]
OPTIONS = {"recipe": "fast", "epochs": 4, "settings": {"width": 32, "rate": 0.02, "batch_size": 16}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Only their vectors tell cities from things. The dictionary has 28 of the 40 cities."""
    folder, noise = tmp_path_factory.mktemp("files"), np.random.default_rng(0).normal
    signs = dict.fromkeys(CITIES, 1) | dict.fromkeys(THINGS, -1)
    vectors = [" ".join([word, *map(str, noise(sign, 0.1, 4))]) for word, sign in signs.items()]
    texts = [f"{verb}{word}了" for verb, word in product(["去", "看见", "他喜欢"], signs)]
    terms = ["term,label", *(f"{city},LOC" for city in CITIES[:28])]
    for name, lines in {"words.vec": vectors, "raw.txt": texts, "terms.csv": terms}.items():
        (folder / name).write_text("\n".join(lines), "utf-8")
    lattice.build(folder / "raw.txt", gaz=folder / "words.vec", output=folder / "data")
    return folder


@pytest.fixture(scope="module")
def student(files):
    best = train(files / "data", files / "m", teacher=files / "terms.csv", **OPTIONS)
    assert best["epoch"] == 4 and "dev_f1" not in best
    return files / "m"


def found(model, words):
    predictions = Tagger.load(model)(f"看见{word}了" for word in words)
    return [(entity.text, entity.label) for each in predictions for entity in each.entities]


def test_with_no_gold_it_finds_what_the_dictionary_lacks(student):
    assert found(student, CITIES + THINGS) == [(city, "LOC") for city in CITIES]


def test_a_dictionary_in_the_lexicon_is_not_copied(files, tmp_path):
    gaz = [files / "words.vec", files / "terms.csv"]
    data = lattice.build(files / "raw.txt", gaz=gaz, output=tmp_path / "data")
    train(data, tmp_path / "m", teacher=files / "terms.csv", **OPTIONS)
    assert found(tmp_path / "m", CITIES + THINGS) == [(city, "LOC") for city in CITIES]


def test_self_training_resumes_exactly_and_notices_another_dictionary(student, files, tmp_path):
    (terms := tmp_path / "terms.csv").write_bytes(written := (files / "terms.csv").read_bytes())
    with stopped_after(37), pytest.raises(LatticeError, match="stopped in epoch 3"):
        train(files / "data", tmp_path / "m", teacher=terms, **OPTIONS)
    terms.write_bytes(written + f"\n{THINGS[0]},LOC".encode())
    with pytest.raises(LatticeError, match="differs in teacher"):
        train(files / "data", tmp_path / "m", resume=True)
    terms.write_bytes(written)
    train(files / "data", tmp_path / "m", resume=True)
    assert weights(tmp_path / "m") == weights(student)


def test_a_little_gold_and_the_dictionary_each_teach_their_own(files, tmp_path):
    """Only gold has PER, and only the dictionary has ITEM."""
    rows = [
        {"text": f"李白去{city}", "label": [[0, 2, "PER"], [3, 5, "LOC"]]} for city in CITIES[:4]
    ]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = lattice.build(tmp_path / "train.jsonl", gaz=files / "words.vec", output=tmp_path / "d")
    (more := tmp_path / "more.csv").write_text("\n".join(f"{t},ITEM" for t in THINGS), "utf-8")
    raw = {"unlabelled": files / "raw.txt", **OPTIONS}
    train(data, tmp_path / "m", teacher=[files / "terms.csv", more], **raw)
    assert found(tmp_path / "m", [CITIES[-1], THINGS[0]]) == [
        (CITIES[-1], "LOC"),
        (THINGS[0], "ITEM"),
    ]
    assert Tagger.load(tmp_path / "m")(f"李白去{CITIES[9]}").entities[0].label == "PER"


def test_labels_that_the_dictionary_lacks_are_not_unlearned(student, files, tmp_path):
    """The raw text is full of cities, and this dictionary has none."""
    (more := tmp_path / "more.csv").write_text("\n".join(f"{t},ITEM" for t in THINGS), "utf-8")
    train(files / "data", tmp_path / "m", init=student, teacher=more, epochs=6)
    assert found(tmp_path / "m", CITIES + THINGS) == [
        *((city, "LOC") for city in CITIES),
        *((thing, "ITEM") for thing in THINGS),
    ]


def test_a_model_teaches_an_unlabelled_dataset_and_a_dictionary_wins(student, files, tmp_path):
    (more := tmp_path / "more.csv").write_text("\n".join(f"{t},LOC" for t in THINGS), "utf-8")
    train(files / "data", tmp_path / "m", teacher=[student, more], **OPTIONS)
    assert found(tmp_path / "m", CITIES + THINGS) == [(word, "LOC") for word in CITIES + THINGS]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [("北京,LOC\n上海,LOC\n", "none of its terms occurs"), ("北京\n上海\n", "has a label")],
)
def test_a_dictionary_that_teaches_nothing_is_refused(lines, cause, files, run, tmp_path):
    (terms := tmp_path / "terms.csv").write_text(lines, "utf-8")
    said = run("train", files / "data", "--teacher", terms, "-o", tmp_path / "m", code=1).stderr
    assert cause in said and list(tmp_path.iterdir()) == [terms]
