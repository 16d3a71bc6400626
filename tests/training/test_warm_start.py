"""`train --init`: what is carried over, what is refused, and how such a run resumes."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import lattice
from lattice import LatticeError
from lattice_train import train
from lattice_train.serialization import load_model
from lattice_train.training.learner import Learner
from tests.training.small import make_batch
from tests.training.test_runs import on_call, weights

STORED = Path(__file__).parents[1] / "stored" / "v1"
OLD = STORED / "flat"
OPTIONS = {"epochs": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def changed(prebuilt, fixtures, tmp_path_factory):
    """Other text, a label that sorts first, a dictionary, and other rows for the words."""
    folder = tmp_path_factory.mktemp("changed")
    records = [{"text": "他带了龘靐和龘靐。", "label": [[3, 5, "AAA"], [6, 8, "AAA"]]}] * 3
    for document in list(prebuilt.documents("train"))[:20]:
        spans = [[e.start, e.end, e.label] for e in document.entities]
        records.append({"text": document.text, "label": spans})
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, records)))
    (folder / "new.tsv").write_text("龘靐\tAAA\n", "utf-8")
    gaz = [fixtures / "vectors.vec", folder / "new.tsv"]
    files = {"train": folder / "train.jsonl", "test": fixtures / "corpus" / "dev.bmes"}
    return lattice.build(gaz=gaz, matched_only=True, output=folder / "data", **files)


def test_the_old_tags_are_scored_as_before(model, dataset, changed, tmp_path, caplog):
    train(changed, tmp_path / "m", init=model, epochs=1, settings={"rate": 0, "holdout": 0})
    texts = [document.text for document in dataset.documents("dev")][:20]
    loaded = load_model(model), load_model(tmp_path / "m")
    shared = [label for label in loaded[0][0].labels if label in loaded[1][0].labels]
    assert loaded[1][0].labels == ("AAA", *shared) and "learned anew" not in caplog.text
    found = []
    for spec, network in loaded:
        batch = make_batch(spec, spec.inputs.lattices(texts))
        with torch.no_grad():
            scores = network.decoder.scores(network.logits(batch), batch.lengths)
        tags = [0, *(1 + 4 * spec.labels.index(name) + i for name in shared for i in range(4))]
        moves = scores.transitions[np.ix_(tags, tags)]
        found.append([scores.emissions[..., tags], moves, scores.start[tags]])
    torch.testing.assert_close(found[0], found[1], atol=1e-4, rtol=0)


def test_it_resumes_in_the_folder_that_it_starts_from(model, changed, run, tmp_path, monkeypatch):
    train(changed, tmp_path / "whole", init=model, **OPTIONS)
    output = shutil.copytree(model, tmp_path / "m")
    command = "train", changed.path, "--init", output, "-o", output, "--epochs=2", "--device=cpu"
    on_call(monkeypatch, Learner, "step", 3, lambda *_: signal.raise_signal(signal.SIGINT))
    assert "with the new labels AAA" in run(*command, "--resume", code=1).stderr
    assert weights(output) == weights(model)
    assert "Going on" in run("train", changed.path, "-o", output, "--resume").stderr
    assert "is already" in run(*command, "--resume").stderr
    assert weights(output) == weights(tmp_path / "whole")


def test_a_backbone_is_carried_over(prebuilt, tmp_path):
    train(prebuilt, tmp_path / "m", init=STORED / "bert-flat", epochs=1, settings={"rate": 0})
    old, new = (
        load_model(folder)[1].state_dict() for folder in (STORED / "bert-flat", tmp_path / "m")
    )
    torch.testing.assert_close(new, old)


def test_what_cannot_fit_is_named(prebuilt, fixtures, tmp_path):
    with pytest.raises(LatticeError, match="its layers is 1, and this run's is 2"):
        train(prebuilt, tmp_path / "m", init=OLD, settings={"layers": 2})
    with pytest.raises(LatticeError, match="not a model"):
        train(prebuilt, tmp_path / "m", init=prebuilt.path)
    long = tmp_path / "long.jsonl"
    long.write_text(json.dumps({"text": "北" * 600, "label": [[0, 2, "LOC"]]}))
    limits = {"max_chars": 600, "max_tokens": 2000}
    other = lattice.build(train=long, gaz=OLD, output=tmp_path / "data", **limits)
    with pytest.raises(LatticeError, match="a sample has 600"):
        train(other, tmp_path / "m", init=STORED / "bert-flat")
    (tmp_path / "wide.vec").write_text("北京 0.5 1.5 2.5\n上海 1.5 0.5 0.5\n", "utf-8")
    other = lattice.build(fixtures / "corpus", gaz=tmp_path / "wide.vec", output=tmp_path / "data")
    with pytest.raises(
        LatticeError, match=r"word vectors have \d+ values, and this dataset's have 3"
    ):
        train(other, tmp_path / "m", init=OLD)
    assert not list(tmp_path.glob("*m*"))
