"""The decoders, against a list of every well-formed path."""

import itertools
import re
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lattice_train.nn.decoders.crf import CRFDecoder
from lattice_train.nn.decoders.tags import SoftmaxDecoder, Transitions, label_smoothing
from lattice_train.nn.kernels import crf as crf_ops
from lattice_train.nn.kernels.crf import negative_log_likelihood, on_host

LETTERS = "OBMESbmes"  # two entity types
ENTITY = re.compile("BM*E|S|bm*e|s")


def spelled(path):
    return "".join(LETTERS[tag] for tag in path)


@cache
def paths(n):
    every = itertools.product(range(len(LETTERS)), repeat=n)
    return torch.tensor([p for p in every if not ENTITY.sub("", spelled(p)).strip("O")])


def path_scores(crf, emissions):
    """The score of each of `paths(n)`, for emissions [n, K]."""
    tags = paths(len(emissions))
    scores = emissions.double()[torch.arange(len(emissions)), tags].sum(1)
    moved = crf.transitions.double()[tags[:, :-1], tags[:, 1:]].sum(1)
    return scores + moved + crf.start[tags[:, 0]] + crf.end[tags[:, -1]]


def problem(seed, lengths, scale):
    torch.manual_seed(seed)
    crf = Transitions(len(LETTERS), learned=True)
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter, std=min(scale, 300))
    emissions = (scale * torch.randn(len(lengths), max(lengths), len(LETTERS))).requires_grad_()
    return crf, emissions, torch.tensor(lengths)


problems = st.builds(
    problem,
    st.integers(0, 1000),
    st.lists(st.integers(1, 5), min_size=1, max_size=3),
    st.sampled_from([1, 30, 1e4]),
)


@given(problems, st.sampled_from([negative_log_likelihood, crf_ops._Loss.apply]))  # CPU, GPU
def test_loss_and_gradients(problem, way):
    crf, emissions, lengths = problem
    tags, expected = torch.randint(len(LETTERS), emissions.shape[:2]), 0
    for sample, n in enumerate(lengths.tolist()):
        gold = int(torch.randint(len(paths(n)), ()))
        tags[sample, :n] = paths(n)[gold]
        expected -= path_scores(crf, emissions[sample, :n]).log_softmax(0)[gold]
    loss, inputs = (
        way(emissions, tags, lengths, *crf()),
        [emissions, *crf.parameters()],
    )
    slack = 1e-5 * float(emissions.detach().abs().max())
    torch.testing.assert_close(loss, expected.float(), atol=slack, rtol=1e-5)
    gradients = torch.autograd.grad(loss, inputs), torch.autograd.grad(expected, inputs)
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


@given(problems, st.sampled_from(["loop", "scan", "softmax"]))
def test_a_partly_labelled_samples_loss_sums_the_paths_that_fit(problem, kind):
    crf, emissions, lengths = problem
    tags, expected = torch.zeros(emissions.shape[:2], dtype=torch.int64), 0
    known = torch.randint(2, (len(lengths), 2))
    for sample, n in enumerate(lengths.tolist()):
        unknown = ("BMES" * (1 - known[sample, 0])) + ("bmes" * (1 - known[sample, 1]))
        as_seen = torch.tensor([0 if tag in unknown else i for i, tag in enumerate(LETTERS)])
        tags[sample, :n] = gold = as_seen[paths(n)[int(torch.randint(len(paths(n)), ()))]]
        if kind == "softmax":
            logs = emissions[sample, :n].double().log_softmax(1)
            expected -= sum(logs[t, as_seen == gold[t]].logsumexp(0) for t in range(n))
        else:
            logs = path_scores(crf, emissions[sample, :n]).log_softmax(0)
            expected -= logs[(as_seen[paths(n)] == gold).all(1)].logsumexp(0)

    decoder = (SoftmaxDecoder if kind == "softmax" else CRFDecoder)(9, 2, 0)
    decoder.crf = crf
    with pytest.MonkeyPatch.context() as patch:
        if kind == "scan":
            patch.setattr(crf_ops, "_forward_backward", crf_ops.scan)
        loss = decoder.loss(emissions, lengths, {"tags": tags, "known": known.bool()})
    inputs = [emissions, *(crf.parameters() if kind != "softmax" else ())]
    slack = 1e-5 * max(float(emissions.detach().abs().max()), 3)
    torch.testing.assert_close(loss, expected.float(), atol=slack, rtol=1e-5)
    gradients = torch.autograd.grad(loss, inputs), torch.autograd.grad(expected, inputs)
    torch.testing.assert_close(*gradients, atol=slack, rtol=1e-4)


@given(problems)
@torch.no_grad()
def test_entities_are_the_best_paths_and_scores_their_posteriors(problem):
    crf, emissions, lengths = problem
    expected, posteriors = [], []
    for sample, n in enumerate(lengths.tolist()):
        chances = path_scores(crf, emissions[sample, :n]).softmax(0)
        for found in ENTITY.finditer(spelled(paths(n)[chances.argmax()])):
            expected.append((sample, *found.span(), int(found[0].islower())))
            stretch = paths(n)[:, found.start() : found.end()]
            posteriors.append(float(chances[(stretch == stretch[chances.argmax()]).all(1)].sum()))
    *places, scores = on_host(emissions, lengths, *crf()).entities()
    assert list(zip(*places, strict=True)) == expected
    assert scores.tolist() == pytest.approx(posteriors, abs=1e-6)


@pytest.mark.parametrize("budget", [2**25, 4 * 8 * 9**3, 1], ids=["whole", "sliced", "looped"])
@pytest.mark.parametrize("n", [1, 2, 7, 64, 301])
def test_the_scan_equals_the_cpus_loop(monkeypatch, n, budget):
    monkeypatch.setattr(crf_ops, "_BUDGET", budget)
    crf, emissions, lengths = problem(n, [n, 1, (n + 1) // 2, n], 3)
    tags = torch.zeros(4, n, dtype=torch.int64)
    loss = negative_log_likelihood(emissions, tags, lengths, *crf())
    of_emissions, of_moves = torch.autograd.grad(loss, [emissions, crf.transitions])
    with torch.no_grad():
        log_z, marginals, pairs = crf_ops.scan(emissions, lengths, *crf())
        real, moves = torch.arange(n) < lengths[:, None], (lengths - 1).sum()
        gold = (
            emissions[..., 0][real].sum()
            + crf.transitions[0, 0] * moves
            + 4 * (crf.start + crf.end)[0]
        )
    marginals[..., 0] -= real.float()
    pairs[0, 0] -= moves
    found = log_z.sum() - gold, marginals, pairs
    torch.testing.assert_close(found, (loss, of_emissions, of_moves), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("labels", [0, 1, 3, 20])
def test_the_cpus_loops_equal_dense_ones_for_any_number_of_labels(labels):
    emissions, lengths, *transitions = crf_ops.random_problem(1 + 4 * labels, torch.manual_seed(0))
    emissions[..., 1:] += (torch.rand_like(emissions[..., 1:]) > 0.3).log()
    scores = on_host(emissions, lengths, *transitions)
    log_z, _, *counts = map(torch.from_numpy, scores.forward_backward())
    expected = crf_ops.scan(emissions, lengths, *transitions)
    torch.testing.assert_close((log_z, *counts), expected, atol=1e-4, rtol=1e-4, check_dtype=False)

    moves, start, end = transitions
    best, sources = start + emissions[0, 0], []
    for emitted in emissions[0, 1:]:
        offer, source = (best[:, None] + moves).max(0)
        best, sources = offer + emitted, [source, *sources]
    path = itertools.accumulate(
        sources, lambda tag, source: source[tag], initial=(best + end).argmax()
    )
    assert scores.best_tags()[0, ::-1].tolist() == list(map(int, path))


def test_the_scan_stays_in_range_for_huge_emissions():
    crf, emissions, lengths = problem(0, [5, 3], 1e4)
    with torch.no_grad():
        log_z, marginals, _ = crf_ops.scan(emissions, lengths, *crf())
        scores = path_scores(crf, emissions[0])
    assert float(log_z[0]) == pytest.approx(float(scores.logsumexp(0)), rel=1e-5)
    assert marginals[0].argmax(1).tolist() == paths(5)[scores.argmax()].tolist()
    assert marginals.isfinite().all()


def test_the_loss_is_float32_under_mixed_precision():
    crf, emissions, lengths = problem(0, [4, 2], 3)
    halved, tags = emissions.bfloat16(), torch.zeros(2, 4, dtype=torch.int64)
    with torch.autocast("cpu", torch.bfloat16):
        loss = negative_log_likelihood(halved, tags, lengths, *crf())
    torch.testing.assert_close(loss, negative_log_likelihood(halved.float(), tags, lengths, *crf()))


def test_softmax_is_cross_entropy_and_still_decodes_well_formed():
    _, emissions, lengths = problem(3, [30, 11], 5)
    tags, softmax = torch.randint(9, (2, 30)), SoftmaxDecoder(9, 2, 0)
    real = torch.arange(30) < lengths[:, None]
    expected = torch.nn.functional.cross_entropy(emissions[real], tags[real], reduction="sum")
    torch.testing.assert_close(softmax.loss(emissions, lengths, {"tags": tags}), expected)
    assert ENTITY.sub("", spelled(emissions[0].argmax(1))).strip("O")
    assert not ENTITY.sub("", spelled(softmax.scores(emissions, lengths).best_tags()[0])).strip("O")


def test_label_smoothing_is_the_divergence_from_even_odds_at_the_real_characters():
    _, emissions, lengths = problem(3, [30, 11], 5)
    logs = emissions[torch.arange(30) < lengths[:, None]].log_softmax(-1)
    expected = torch.nn.functional.kl_div(logs, torch.full_like(logs, 1 / 9), reduction="sum")
    torch.testing.assert_close(label_smoothing(emissions, lengths), expected)
