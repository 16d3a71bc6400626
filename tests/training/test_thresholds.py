"""Entities chosen by their probability, from a CRF and from the joint decoder."""

import json
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lattice
import lattice_train
from lattice.decoding.decoders import JointDecoding, load_decoding, store_decoding
from lattice.decoding.spans import SpanScores
from lattice.decoding.tags import TagScores, allowed_transitions
from lattice_train.nn.kernels.crf import on_host
from lattice_train.serialization import load_model
from lattice_train.settings import resolve
from tests.training.small import NARROW, NO_DROPOUT, make_batch, untrained
from tests.training.test_decoders import ENTITY, path_scores, paths, problems, spelled


@torch.no_grad()
def posteriors(crf, emissions, lengths):
    """Each (sample, start, end, label), by a sum over every path."""
    found = Counter()
    for sample, n in enumerate(lengths.tolist()):
        chances = path_scores(crf, emissions[sample, :n]).softmax(0).tolist()
        for path, chance in zip(paths(n).tolist(), chances, strict=True):
            for each in ENTITY.finditer(spelled(path)):
                found[sample, *each.span(), int(each[0].islower())] += chance
    return found


def by_span(found):
    *places, scores = found
    return dict(zip(zip(*places, strict=True), scores, strict=True))


@given(problems, st.sampled_from([0.05, 0.4, 0.7]))
def test_a_crf_takes_the_probable_spans_that_overlap_no_likelier_one(problem, threshold):
    crf, emissions, lengths = problem
    expected = {}
    for span, p in posteriors(crf, emissions, lengths).most_common():
        sample, start, end, _ = span
        if p >= threshold and not any(
            sample == s and start < j and i < end for s, i, j, _ in expected
        ):
            expected[span] = p
    scores = replace(on_host(emissions, lengths, *crf()), threshold=threshold)
    assert by_span(scores.entities()) == pytest.approx(expected, abs=1e-6)


@given(problems)
def test_a_held_entity_passes_any_threshold(problem):
    crf, emissions, lengths = problem
    allowed = np.ones(emissions.shape, np.bool_)
    allowed[0, 0] = np.arange(9) == 8  # S of the second label
    scores = replace(on_host(emissions, lengths, *crf()), threshold=0.99)
    assert by_span(scores.entities(allowed))[0, 0, 1, 1] >= 0.99


@given(problems)
def test_a_joint_probability_is_the_mean_of_the_two(problem):
    crf, emissions, lengths = problem
    odds = torch.randn(*emissions.shape[:2], 3, 2) * 3
    logits = torch.cat([emissions, odds.flatten(2)], 2).numpy(force=True)
    chain = (part.double().numpy(force=True) for part in crf())
    decoding = JointDecoding(*chain, *np.zeros((2, 2, 2), np.bool_), 0.4)
    scores = load_decoding(store_decoding(decoding)).scores(logits, lengths.numpy())
    of_crf = posteriors(crf, emissions, lengths)
    for b, i, w, label in product(*map(range, odds.shape)):
        mean = (of_crf[b, i, i + w + 1, label] + odds[b, i, w, label].sigmoid().item()) / 2
        found = 1 / (1 + np.exp(-scores.logits[b, i, w, label]))
        assert found == pytest.approx(mean, abs=0.003)


def test_the_joint_loss_is_the_span_loss_and_half_of_the_crfs(dataset):
    spec, model, loader = untrained(dataset, **NARROW | NO_DROPOUT | {"decoder": "joint"})
    batch = make_batch(spec, next(loader.shards()).take(range(8)), model.decoder)
    spans, tags = (
        part.loss(part(model.encode(batch)), batch.lengths, batch.targets)
        for part in (model.decoder.spans, model.decoder.tags)
    )
    torch.testing.assert_close(model(batch), spans + tags / 2)


def test_a_joint_model_keeps_its_entities_in_a_warm_start_and_obeys_rules(prebuilt, tmp_path):
    quick = NARROW | NO_DROPOUT | {"decoder": "joint", "rate": 0.01}
    lattice_train.train(prebuilt, tmp_path / "a", epochs=4, settings=quick)
    still = {"rate": 0, "span_width": 40}
    lattice_train.train(prebuilt, tmp_path / "b", init=tmp_path / "a", epochs=1, settings=still)
    text = "曾任北方工业大学教授"
    first, second = (lattice_train.Tagger.load(tmp_path / name)(text).entities for name in "ab")
    assert first == second != ()

    (tmp_path / "never.txt").write_text(first[0].text, "utf-8")
    ruled = lattice_train.Tagger.load(tmp_path / "a", never=tmp_path / "never.txt")
    assert first[0].text not in [each.text for each in ruled(text).entities]


def test_a_span_that_a_rule_holds_adds_no_doubt():
    flat = np.zeros((2, 1, 1), np.bool_)
    scores = SpanScores(np.zeros((1, 2, 1, 1), np.float32), np.array([2]), *flat, 0.4)
    allowed = np.ones((1, 2, 5), np.bool_)
    assert scores.uncertainty(allowed) == pytest.approx([2 * np.log(2)])
    allowed[0, 0] = np.arange(5) == 4
    assert scores.uncertainty(allowed) == pytest.approx([np.log(2)])


@pytest.mark.parametrize(("decoder", "nests"), [("joint", ()), ("span", (("ORG", "LOC"),))])
def test_one_slip_does_not_make_a_joint_model_nest(decoder, nests, fixtures, tmp_path):
    spans = [[[0, 4, "ORG"]]] * 200 + [[[0, 4, "ORG"], [0, 2, "LOC"]]]
    rows = ({"text": f"北京大学{i}", "label": each} for i, each in enumerate(spans))
    (corpus := tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    dataset = lattice.build(corpus, gaz=fixtures / "vectors.vec", output=tmp_path / "data")
    assert untrained(dataset, **NARROW | {"decoder": decoder})[0].spans.nests == nests


def test_a_warm_start_keeps_a_threshold_that_was_chosen(prebuilt, tmp_path):
    def threshold(init):
        lattice_train.train(prebuilt, tmp_path / "next", init=init, epochs=1)
        return load_model(tmp_path / "next")[0].settings.threshold

    lattice_train.train(prebuilt, tmp_path / "a", epochs=1, settings=NARROW | {"threshold": 0.7})
    assert threshold(tmp_path / "a") == 0.7
    assert threshold(prebuilt.path.with_name("flat")) == 0.4  # 0.1.0 had no such setting


@pytest.mark.parametrize(
    ("recipe", "nested", "expected"),
    [
        ("flat", False, ("crf", 0.4)),
        ("flat", True, ("span", 0.35)),
        ("flat-paper", False, ("crf", 0)),
        ("best", False, ("joint", 0.45)),
        ("best", True, ("span", 0.35)),
    ],
)
def test_the_data_chooses_and_the_user_overrides(recipe, nested, expected):
    chosen = resolve(recipe, {}, nested=nested)
    assert (chosen.decoder, chosen.threshold) == expected
    own = resolve(recipe, {"decoder": "softmax", "threshold": 0.6}, nested=nested)
    assert (own.decoder, own.threshold) == ("softmax", 0.6)


def test_a_threshold_that_would_list_every_span_is_refused():
    with pytest.raises(lattice.LatticeError, match="threshold cannot be 1e-09"):
        resolve("flat", {"threshold": 1e-9})


@given(problems, st.sampled_from([0, 0.4]), st.sampled_from([0.05, 0.3, 0.6, 0.9]), st.booleans())
def test_a_labels_threshold_removes_or_adds_only_that_labels_entities(problem, own, chosen, spans):
    crf, emissions, lengths = problem
    scores = replace(on_host(emissions, lengths, *crf()), threshold=own)
    if spans:
        logits = torch.randn(*emissions.shape[:2], 3, 2).numpy() * 2 - 1
        scores = SpanScores(logits, lengths.numpy(), *np.zeros((2, 2, 2), np.bool_), own := 0.4)
    usual = by_span(scores.entities(None))
    others = {span: p for span, p in usual.items() if span[3] == 1}
    found = by_span(scores.with_thresholds(np.array([chosen, np.nan])).entities(None))
    assert {span: p for span, p in found.items() if span[3] == 1} == others
    assert all(p >= chosen for span, p in found.items() if span[3] == 0)
    if own and chosen > own:
        assert found == others | {span: p for span, p in usual.items() if p >= chosen}
    for span in by_span(scores.candidates(None, chosen)) if chosen < (own or 1) else ():
        assert span[3] or any(s == span[0] and span[1] < j and i < span[2] for s, i, j, _ in found)


@pytest.mark.parametrize("size", [55, 500], ids=["scaled", "in logarithms"])
def test_long_samples_with_extreme_scores_keep_their_probabilities(size):
    random, tags = np.random.default_rng(0), 13
    emissions = random.uniform(-size, size, (3, 300, tags)).astype(np.float32)
    moves = (
        np.where(a, random.uniform(-19, 19, a.shape), -np.inf) for a in allowed_transitions(tags)
    )
    scores = TagScores(emissions, np.array([0, 300, 7]), *moves)
    spans, (_, _, marginals, _) = scores.candidates(None, 0.001), scores.forward_backward()
    ending = np.zeros((3, 300, 3))
    np.add.at(ending, (spans.sample, spans.end - 1, spans.label), spans.score)
    np.testing.assert_allclose(ending, marginals[..., 3::4] + marginals[..., 4::4], atol=0.005)
