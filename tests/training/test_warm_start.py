"""`train --init`: what is carried over, what is refused, and how such a run resumes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import lattice
from lattice import LatticeError
from lattice_train import Tagger, evaluate, train
from lattice_train.serialization import load_model
from tests.training.small import NARROW, make_batch, stopped_after, weights, write_nested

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
    shared = loaded[0][0].labels
    assert {*loaded[1][0].labels} == {"AAA", *shared} and "learned anew" not in caplog.text
    found = []
    for spec, network in loaded:
        batch = make_batch(spec, spec.inputs.lattices(texts))
        with torch.no_grad():
            scores = network.decoder.scores(network.logits(batch), batch.lengths)
        tags = [0, *(1 + 4 * spec.labels.index(name) + i for name in shared for i in range(4))]
        moves = scores.transitions[np.ix_(tags, tags)]
        found.append([scores.emissions[..., tags], moves, scores.start[tags]])
    torch.testing.assert_close(found[0], found[1], atol=1e-4, rtol=0)


def test_it_resumes_in_the_folder_that_it_starts_from(model, changed, run, tmp_path):
    train(changed, tmp_path / "whole", init=model, **OPTIONS)
    output = shutil.copytree(model, tmp_path / "m")
    command = "train", changed.path, "--init", output, "-o", output, "--epochs=2", "--device=cpu"
    with stopped_after(3):
        assert "with the new labels AAA" in run(*command, "--resume", code=1).stderr
    assert weights(output) == weights(model)
    assert "Going on" in run("train", changed.path, "-o", output, "--resume").stderr
    assert "is already" in run(*command, "--resume").stderr
    assert weights(output) == weights(tmp_path / "whole")


def only(label, dataset, folder, gaz):
    """A dataset whose texts have entities of every label, but that marks one label only."""
    with (folder / "train.jsonl").open("w") as file:
        for document in list(dataset.documents("train"))[:100]:
            spans = [[e.start, e.end, e.label] for e in document.entities if e.label == label]
            print(json.dumps({"text": document.text, "label": spans}), file=file)
    return lattice.build(train=folder / "train.jsonl", gaz=gaz, output=folder / "data")


def test_labels_that_the_new_data_lacks_are_kept(model, dataset, tmp_path):
    data, options = only("ORG", dataset, tmp_path, model), {"init": model, "epochs": 2}
    best = train(data, tmp_path / "m", **options)
    before, now = (evaluate(m, dataset, split="dev") for m in (model, tmp_path / "m"))
    assert now["labels"]["TITLE"]["f1"] > before["labels"]["TITLE"]["f1"] - 0.1 > 0.4
    assert best["dev_precision"] > 0.5  # a title in a held-out text is no mistake
    train(data, tmp_path / "m", **options, settings={"keep_labels": False})
    assert Tagger.load(tmp_path / "m").labels == ("ORG",)
    with pytest.raises(LatticeError, match=r"(?s)starts at random, and train has no .*TITLE.*crf"):
        train(data, tmp_path / "m", **options, settings={"decoder": "span"})


def test_a_span_model_keeps_its_width_and_its_nesting(dataset, fixtures, tmp_path):
    gaz = fixtures / "vectors.vec"
    nested = lattice.build(train=write_nested(tmp_path), gaz=gaz, output=tmp_path / "nested")
    train(nested, tmp_path / "old", epochs=1, settings=NARROW | {"span_width": 40})
    train(only("ORG", dataset, tmp_path, gaz), tmp_path / "new", init=tmp_path / "old", epochs=1)
    old, new = (load_model(tmp_path / name)[0].spans for name in ("old", "new"))
    assert old.nests and new == old


def test_a_backbone_is_carried_over(prebuilt, tmp_path):
    still = {"rate": 0, "backbone_rate": 0}
    train(prebuilt, tmp_path / "m", init=STORED / "bert-flat", epochs=1, settings=still)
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
