"""The span decoder, beside plain loops over all spans."""

import json
import logging
import math
import shutil
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import logsigmoid

import lattice
import lattice_train
from lattice.corpus.documents import Block, Document, Entity
from lattice.dataset.lattices import Lattices
from lattice.decoding.decoders import load_decoding, store_decoding
from lattice.decoding.nesting import Nesting
from lattice.decoding.spans import SpanScores
from lattice_train.settings import recipe_names
from tests.training.small import NARROW, NO_DROPOUT, changes, make_batch, untrained, write_nested

TEXTS = ["曾任北方工业大学教授，后来在北京的博物馆工作", "😀", "重庆人和药店"]


@pytest.fixture(scope="module")
def nested(fixtures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    return lattice.build(write_nested(folder), gaz=fixtures / "vectors.vec", output=folder / "d")


def noisy_model(dataset, **changes):
    spec, model, loader = untrained(dataset, **NARROW | NO_DROPOUT | {"decoder": "span"} | changes)
    with torch.no_grad():
        for parameter in model.decoder.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return spec, model.eval(), loader


@torch.no_grad()
def test_logits_are_those_of_a_loop_over_all_spans(dataset):
    spec, model, _ = noisy_model(dataset, span_width=5)
    lattices, decoder = spec.inputs.lattices(TEXTS), model.decoder
    encoded = model.encode(make_batch(spec, lattices))
    logits, matched = decoder(encoded), 0
    for sample, text in enumerate(TEXTS):
        own, states = lattices.take([sample]), encoded.characters[sample]
        words = list(zip(own.head.tolist(), own.tail.tolist(), strict=True))
        for first, width in product(range(logits.shape[1]), range(5)):
            if (last := first + width) >= len(text):
                assert logits[sample, first, width].max() < -1000
                continue
            start, end = (
                decoder.ends(states[first]).chunk(2)[0],
                decoder.ends(states[last]).chunk(2)[1],
            )
            expected = start @ decoder.biaffine @ end + decoder.widths[:, width]
            expected += decoder.first(states[first]) + decoder.last(states[last])
            expected += logsigmoid(decoder.inside(states[first : last + 1]) + 2).sum(0)
            if (first, last) in words:
                word = encoded.words[sample, words.index((first, last))]
                together = torch.cat([word, states[first], states[last]])
                expected += decoder.word(decoder.word_input(together).relu())
                matched += 1
            torch.testing.assert_close(logits[sample, first, width], expected, atol=1e-3, rtol=1e-4)
    assert matched > 3


@pytest.mark.parametrize("kind", ["gold", "smoothed", "partly known", "taught"])
def test_the_loss_is_that_of_a_loop_over_all_spans(kind, dataset):
    share = 0.0 if kind == "gold" else 0.2
    spec, model, loader = noisy_model(dataset, span_width=3, boundary_smoothing=share)
    lattices, labels = next(loader.shards()).take(range(8)), range(len(spec.labels))
    spans, random = lattices.entities, np.random.default_rng(0)
    assert (spans.end - spans.start).max() > 3
    known = np.ones((8, len(labels)), bool)
    if kind == "partly known":
        known = random.random(known.shape) < 0.5
        known[np.arange(8).repeat(np.diff(spans.bounds)), spans.label] = True
        lattices = replace(lattices, known_labels=known)
    if kind == "taught":
        lattices = replace(lattices, probabilities=random.random(len(spans.start), np.float32))
    batch = make_batch(spec, lattices, model.decoder)
    logits, expected = model.logits(batch).detach().double().tolist(), 0.0
    for sample, n in enumerate(lattices.texts.lengths.tolist()):
        every = [(i, j) for i, j in combinations(range(n + 1), 2) if j - i <= 3]
        wanted = dict.fromkeys(product(every, labels), 0.0)
        for k in range(*spans.bounds[sample : sample + 2]):
            if (gold := (spans.start[k], spans.end[k])) in every:
                near = [s for s in every if abs(s[0] - gold[0]) + abs(s[1] - gold[1]) == 1]
                near, own = ([], lattices.probabilities[k]) if kind == "taught" else (near, 1)
                wanted[gold, spans.label[k]] += own - share / 4 * len(near)
                for span in near:
                    wanted[span, spans.label[k]] += share / 4
        for ((i, j), label), p in wanted.items():
            logit = logits[sample][i][j - i - 1][label]
            expected += known[sample, label] * (math.log1p(math.exp(logit)) - p * logit)
    assert model(batch).item() == pytest.approx(expected, rel=1e-4)


def plainly_decoded(scores, sample, allowed):
    n, (_, _, widths, labels) = scores.lengths[sample], scores.logits.shape
    likely = []
    for start, reach, label in product(range(n), range(widths), range(labels)):
        p = 1 / (1 + math.exp(-scores.logits[sample, start, reach, label]))
        roles = [4] if not reach else [1, *[2] * (reach - 1), 3]
        if start + reach < n and p >= scores.threshold:
            tags = 4 * label + np.array(roles)
            if allowed[sample, np.arange(start, start + reach + 1), tags].all():
                likely.append((p, set(range(start, start + reach + 1)), label))
    taken = []
    for p, places, label in sorted(likely, key=lambda each: -each[0]):
        if all(
            not places & other
            or (places == other and scores.shares[label, its])
            or (places > other and scores.nests[label, its])
            or (places < other and scores.nests[its, label])
            for _, other, its in taken
        ):
            taken.append((p, places, label))
    return {(sample, min(places), max(places) + 1, label): p for p, places, label in taken}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([0, 0.5, 1]), st.sampled_from([0.8, 1]))
def test_decoding_is_that_of_a_loop_over_all_spans(seed, nesting, freedom):
    random = np.random.default_rng(seed)
    logits = random.normal(-2, 2, (3, 9, 4, 2)).astype(np.float32)
    nests, allowed = random.random((2, 2)) < nesting, random.random((3, 9, 9)) < freedom
    scores = SpanScores(logits, random.integers(1, 10, 3), nests, nests & nests.T, 0.4)
    *places, p = scores.entities(allowed)
    expected = {k: v for i in range(3) for k, v in plainly_decoded(scores, i, allowed).items()}
    assert dict(zip(zip(*places, strict=True), p, strict=True)) == pytest.approx(expected)


def test_doubt_is_the_entropy_of_the_real_spans():
    logits = np.full((2, 3, 2, 1), -20, np.float32)
    logits[0, 0, 1] = logits[0, 2, 0] = logits[1, 0, 1] = 0  # the last runs past its sample
    scores = SpanScores(logits, np.array([3, 1]), *np.zeros((2, 1, 1), bool), 0.5)
    assert scores.uncertainty().tolist() == pytest.approx([2 * math.log(2), 0])


SPANS = st.tuples(st.integers(0, 8), st.integers(1, 4), st.sampled_from("AB"))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sets(SPANS, max_size=5), min_size=1, max_size=3))
def test_the_pairs_of_labels_are_those_that_train_shows(texts):
    texts = [[Entity(start, start + width, label) for start, width, label in t] for t in texts]
    block = Block.of([Document("字" * 12, tuple(text)) for text in texts])
    limits = Nesting([Lattices(block.texts, *[None] * 6, entities=block.spans)]).limits()
    pairs = [(a, b) for text in texts for a in text for b in text if a != b]
    held = [(a, b) for a, b in pairs if a.start <= b.start and b.end <= a.end]
    same = [(a, b) for a, b in held if (a.start, a.end) == (b.start, b.end)]
    assert set(limits.nests) == {(a.label, b.label) for a, b in held if (a, b) not in same}
    assert set(map(frozenset, limits.shares)) == {frozenset([a.label, b.label]) for a, b in same}


@pytest.fixture(scope="module")
def nesting_model(nested, tmp_path_factory):
    output = tmp_path_factory.mktemp("nesting") / "model"
    quick = NARROW | NO_DROPOUT | {"rate": 0.01, "holdout": 0, "average": False, "batch_size": 8}
    lattice_train.train(nested, output, epochs=10, device="cpu", settings=quick)
    return output


def found_in(model, text):
    return {(e.text, e.label) for e in lattice_train.Tagger.load(model)(text).entities}


def test_the_default_learns_nested_entities_and_two_labels_for_one_span(nesting_model):
    expected = {("南京银行", "ORG"), ("南京银行", "BRAND"), ("南京", "LOC")}
    assert found_in(nesting_model, "他在南京银行工作") == expected


def test_a_warm_start_keeps_the_spans_under_another_width(nested, nesting_model, tmp_path):
    still = {"rate": 0, "holdout": 0, "span_width": 6}
    lattice_train.train(nested, tmp_path / "m", init=nesting_model, epochs=1, settings=still)
    assert (
        found_in(tmp_path / "m", "南京银行工作") == found_in(nesting_model, "南京银行工作") != set()
    )


def test_a_warm_start_keeps_the_nesting_that_train_lacks(nesting_model, tmp_path, caplog):
    row = {"text": "北京大学在南京银行", "label": [[0, 4, "ORG"], [0, 2, "LOC"], [5, 9, "BRAND"]]}
    (tmp_path / "train.jsonl").write_text(json.dumps(row))
    less = lattice.build(tmp_path / "train.jsonl", gaz=nesting_model, output=tmp_path / "data")
    start = {"init": nesting_model, "epochs": 1}
    lattice_train.train(less, tmp_path / "m", **start, settings={"rate": 0})
    assert found_in(tmp_path / "m", "南京银行工作") == found_in(nesting_model, "南京银行工作")
    assert len(found_in(tmp_path / "m", "他在南京银行工作")) == 3
    lattice_train.train(less, tmp_path / "m", **start, settings={"decoder": "crf"})
    assert "span decoder is replaced by one that starts at random" in caplog.text


@pytest.mark.parametrize(
    ("spans", "said"),
    [
        (None, "spans does not go with settings.decoder"),
        ({"width": 0}, "spans.width cannot be 0"),
        ({"width": 10**10}, "spans.width cannot be 1"),
        ({"width": 8, "shares": [["ORG", "X"]]}, "spans names 'X'"),
    ],
)
def test_edited_limits_are_named(spans, said, nesting_model, tmp_path):
    path = shutil.copytree(nesting_model, tmp_path / "m") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"spans": spans}))
    for opening in (lattice.check, lattice_train.Tagger.load):
        with pytest.raises(lattice.LatticeError, match=said):
            opening(path.parent)


@pytest.mark.parametrize(
    ("corpus", "chosen", "said"),
    [
        ("nested", {}, "80 of train's entities (57.1%) overlap another. The decoder is span"),
        ("nested", {"decoder": "crf"}, "the crf decoder cannot learn them"),
        ("nested", {"span_width": 4}, "longer, and cannot be learned: 20."),
        ("prebuilt", {}, "The decoder is crf"),
        ("prebuilt", {"span_width": 9}, "span_width has no effect"),
        ("nested", {"decoder": "joint"}, "Its CRF cannot learn inner entities"),
        ("nested", {"smoothing": 0.2}, "smoothing has no effect"),
    ],
)
def test_train_says_which_decoder_it_chose(corpus, chosen, said, request, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        dataset = request.getfixturevalue(corpus)
        lattice_train.train(dataset, tmp_path / "m", epochs=1, settings=NARROW | chosen)
    assert said in caplog.text


@pytest.mark.parametrize("recipe", recipe_names())
def test_every_encoder_feeds_it_and_flat_labels_never_overlap(recipe, prebuilt, tmp_path):
    chosen = changes(recipe, prebuilt, tmp_path) | {"decoder": "span", "threshold": 0.01}
    spec, model, loader = untrained(prebuilt, recipe, **chosen)
    batch = make_batch(spec, next(loader.shards()).take(range(3)), model.decoder)
    model(batch).backward()
    assert all(parameter.grad.any() for parameter in model.decoder.parameters())

    decoding = load_decoding(store_decoding(model.decoder.decoding()))
    logits = model.logits(batch).detach().numpy() + 5
    sample, start, end, *_ = decoding.scores(logits, batch.lengths.numpy()).entities()
    assert len(start) > 3
    assert ((start[1:] >= end[:-1]) | (sample[1:] > sample[:-1])).all()
