"""Training on files that are labelled for some labels only."""

import json

import pytest

import lattice
from lattice_train import Tagger, train
from tests.training.small import NARROW, learner_of, untrained
from tests.training.test_devices import NoStrays

TEXT, PERSON, PLACE = "李白去了北京", [0, 2, "PER"], [4, 6, "LOC"]


@pytest.fixture(scope="module")
def partly(fixtures, tmp_path_factory):
    """One text throughout. Only the few new documents mark its place."""
    folder = tmp_path_factory.mktemp("partly")
    for name, count, spans in (("old", 90, [PERSON]), ("new", 10, [PERSON, PLACE])):
        record = json.dumps({"text": TEXT, "label": spans})
        (folder / f"{name}.jsonl").write_text(f"{record}\n" * count)
    files, gaz = [folder / "old.jsonl", folder / "new.jsonl"], fixtures / "vectors.vec"
    return lattice.build(train=files, gaz=gaz, labels_per_file=True, output=folder / "data")


def test_old_files_do_not_outvote_a_new_label(partly, tmp_path):
    settings = NARROW | {"rate": 0.02, "recurrent": False}
    best = train(partly, tmp_path / "m", epochs=4, device="cpu", settings=settings)
    assert [entity.label for entity in Tagger.load(tmp_path / "m")(TEXT).entities] == ["PER", "LOC"]
    assert best["dev_f1"] == 1  # a place in a held-out old document is no mistake


def test_a_dev_split_older_than_a_label_is_not_scored_on_it(partly, fixtures, tmp_path):
    old, new = (partly.path.with_name(f"{name}.jsonl") for name in ("old", "new"))
    (dev := tmp_path / "dev.jsonl").write_text(json.dumps({"text": TEXT, "label": [PERSON]}))
    files = {"train": [old, new], "dev": dev, "gaz": fixtures / "vectors.vec"}
    data = lattice.build(**files, labels_per_file=True, output=tmp_path / "data")
    heard, settings = [], NARROW | {"rate": 0.02, "recurrent": False}
    train(data, tmp_path / "m", epochs=4, settings=settings, on_epoch=heard.append)
    assert heard[-1]["dev_f1"] == 1


def test_a_step_stays_on_its_device(partly):
    spec, model, loader = untrained(partly, **NARROW)
    learner = learner_of(spec, model, loader, "meta")
    with NoStrays():
        assert learner.step(next(learner.collated(loader.steps(0)))).is_meta
