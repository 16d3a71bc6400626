"""A dictionary's labels as features, and its terms hidden where they give train's answers away."""

import json
import logging
from collections import Counter, defaultdict

import numpy as np
import pytest

import lattice
from lattice import LatticeError
from lattice.features.batches import make_arrays
from lattice.features.tokens import feature_labels
from lattice_train import Tagger, train
from lattice_train.serialization import load_model
from lattice_train.settings import resolve
from lattice_train.training.data.loader import TrainLoader
from tests.training.small import NARROW, learner_of, make_batch, stopped_after, untrained, weights
from tests.training.test_devices import NoStrays

OPTIONS = {"epochs": 4, "device": "cpu", "settings": NARROW | {"rate": 0.02, "recurrent": False}}


def term(number):
    """Two characters that no other term has. Only a dictionary can tell its label."""
    return chr(0x5000 + 2 * number) + chr(0x5001 + 2 * number)


def label(number):
    return "AB"[number % 2]


def write_terms(path, numbers, labelled=True):
    path.write_text("".join(term(n) + f"\t{label(n)}" * labelled + "\n" for n in numbers), "utf-8")
    return path


def build(folder, terms, *, labelled=True, before=(), **splits):
    """Each document has one entity, whose numbers are given by split."""
    for split, numbers in splits.items():
        records = ({"text": f"要{term(n)}一个", "label": [[1, 3, label(n)]]} for n in numbers)
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, records)))
    gaz = [*before, write_terms(folder / "terms.tsv", terms, labelled)]
    files = {split: folder / f"{split}.jsonl" for split in splits}
    return lattice.build(gaz=gaz, output=folder / "data", **files)


def shown(dataset, **changes):
    """How often an epoch shows each word as a term of the last source, and the loader."""
    loader, counts = TrainLoader(dataset, resolve("flat", changes)), Counter()
    for step in loader.steps(0):
        lattices, _, hidden = step.batches[0].data
        rows = lattices.row if hidden is None else lattices.row[hidden == 0]
        counts.update(dataset.lexicon.words(rows))
    return counts, loader


TRAIN = [*range(200), *range(50)]  # 50 terms are in two documents, and 150 in one


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("covered", [5, 40, 70])
def test_trains_coverage_falls_to_devs(covered, labelled, tmp_path):
    dev = range(200 - covered, 300 - covered)
    counts, _ = shown(build(tmp_path, range(200), labelled=labelled, train=TRAIN, dev=dev))
    assert counts.total() / len(TRAIN) == pytest.approx(covered / 100, abs=0.07)
    repeated = sum(counts[term(n)] for n in range(50))
    assert repeated == (100 if covered >= 40 else counts.total())  # leave-one-out comes first


@pytest.mark.parametrize("dev", [{}, {"dev": range(200, 240)}], ids=["held out", "dev"])
def test_a_list_made_from_all_the_labels_is_left_out_one_by_one(dev, tmp_path):
    counts, loader = shown(build(tmp_path, range(240), train=TRAIN, **dev))
    kept = Counter(term(n) for doc, n in enumerate(TRAIN) if doc not in loader.held_out)
    assert counts == {word: count for word, count in kept.items() if count > 1}
    assert "rarest" in loader.term_dropout.leaks[0].message


def test_an_independent_list_or_an_earlier_run_hides_nothing(tmp_path):
    dataset = build(tmp_path, range(0, 300, 3), train=TRAIN, dev=range(200, 300))
    assert shown(dataset)[1].term_dropout is None
    dataset = build(tmp_path, range(200), train=TRAIN, dev=range(200, 300))
    assert shown(dataset, hide_terms=False)[0].total() == len(TRAIN)


def test_a_hidden_term_looks_as_if_its_list_lacked_it(tmp_path):
    vectors = tmp_path / "words.vec"
    vectors.write_text("".join(f"{term(n)} {n}.5 0.5\n" for n in range(0, 200, 3)), "utf-8")
    splits = {"before": [vectors], "train": TRAIN, "dev": range(160, 260)}
    (other := tmp_path / "other").mkdir()
    spec, _, loader = untrained(build(tmp_path, range(200), **splits))
    plain_spec, _, plain_loader = untrained(build(other, range(50), **splits))
    lattices, hidden = loader.term_dropout(next(loader.shards()), 0)
    found = vars(make_arrays(spec.inputs, lattices, hidden=hidden))
    expected = vars(make_arrays(plain_spec.inputs, next(plain_loader.shards())))
    assert hidden.any() and found["label_bits"].any()
    for name in expected.keys() - {"word_rows"}:
        np.testing.assert_allclose(found[name], expected[name], 1e-5, err_msg=name)


def test_labels_reach_the_batch_and_stay_on_the_device(fixtures, tmp_path):
    entries = [("北京", "LOC"), ("北京", "ORG"), ("北京大学", "ORG"), ("大学", "X"), ("学生", "X")]
    (terms := tmp_path / "terms.csv").write_text("\n".join(map(",".join, entries)), "utf-8")
    (words := tmp_path / "words.txt").write_text("在北京\n", "utf-8")
    dataset = lattice.build(fixtures / "corpus", gaz=[words, terms], output=tmp_path / "data")
    spec, model, loader = untrained(dataset, **NARROW)
    lattices = spec.inputs.lattices(["在北京", "北京大学生"])
    labels = defaultdict(set)
    for sample, word, column in make_batch(spec, lattices).labels.nonzero().tolist():
        [found] = dataset.lexicon.words([lattices.row[lattices.word_bounds[sample] + word]])
        labels[sample, found].add(spec.inputs.word_labels[column % 3] + "!" * (column // 3))
    assert labels == {
        (0, "北京"): {"LOC", "ORG", "LOC!", "ORG!"},
        (1, "北京大学"): {"ORG", "ORG!"},
        (1, "北京"): {"LOC", "ORG"},
        (1, "大学"): {"X"},
        (1, "学生"): {"X", "X!"},
    }
    learner = learner_of(spec, model, loader, "meta")
    with NoStrays():
        assert learner.step(next(learner.collated(loader.steps(0)))).is_meta


def test_the_commonest_of_too_many_labels_are_read(tmp_path):
    rows = [f"{term(n)},L{n}\n" for n in range(70)] + [f"{term(70)},L69\n"]
    (tmp_path / "terms.csv").write_text("word,label\n" + "".join(rows), "utf-8")
    names = feature_labels(lattice.Lexicon.open(tmp_path / "terms.csv"))
    assert len(names) == 63 and "L69" in names


def test_a_model_reads_the_labels_of_a_dictionary_given_later(tmp_path, caplog):
    dataset = build(tmp_path, range(200), train=TRAIN, dev=range(130, 230))
    with caplog.at_level(logging.INFO):
        train(dataset, tmp_path / "m", **OPTIONS)
    assert "terms.tsv holds 100% of train's entities but only 70% of dev's" in caplog.text
    new = write_terms(tmp_path / "new.tsv", range(500, 510))
    tagger = Tagger.load(tmp_path / "m", gaz=new)
    for n in range(500, 510):
        assert [(e.text, e.label) for e in tagger(f"要{term(n)}一个").entities] == [
            (term(n), label(n))
        ]
    assert "plain words" not in caplog.text
    new.write_text("北京\tLOC\n上海\tA\n", "utf-8")
    Tagger.load(tmp_path / "m", gaz=new)
    assert "label LOC, so it reads those terms as plain words" in caplog.text

    with stopped_after(21), pytest.raises(LatticeError, match="stopped"):
        train(dataset, tmp_path / "stopped", **OPTIONS)
    train(dataset, tmp_path / "stopped", resume=True, device="cpu")
    assert weights(tmp_path / "stopped") == weights(tmp_path / "m")
    assert load_model(tmp_path / "m")[0].inputs.word_labels == ("A", "B")
