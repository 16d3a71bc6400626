import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lattice_train.nn.dropout import Dropout
from lattice_train.nn.inputs import WordPool
from lattice_train.nn.kernels import position_scores
from lattice_train.nn.lattice_attention import LatticeEncoder, LatticeLayer
from lattice_train.nn.positions import Layout, PositionTable
from lattice_train.nn.recurrent import BiLSTM
from tests.training.dense import DenseEncoder
from tests.training.small import NARROW, make_batch, untrained

WIDTH = 12


@st.composite
def samples(draw):
    n = draw(st.integers(1, 9) | st.sampled_from([16, 17, 35]))
    spans = [(head, tail) for head in range(n) for tail in range(head + 1, n)]
    return n, draw(st.lists(st.sampled_from(spans), max_size=6, unique=True)) if spans else []


def layout_of(batch):
    n, m = max(n for n, _ in batch), max(len(words) for _, words in batch)
    spans = torch.tensor(
        [[(i, i) for i in range(n)] + words + [(0, 0)] * (m - len(words)) for _, words in batch]
    )
    mask = [[i < k for i in range(n)] + [j < len(words) for j in range(m)] for k, words in batch]
    reaches, kind = (spans[..., 1] - spans[..., 0]).unique(return_inverse=True)
    return Layout(n, spans[..., 0], kind, reaches, torch.tensor(mask))


def encoder_of(layers, distances=4, scaled=True, residual=True):
    torch.manual_seed(0)
    stack = [LatticeLayer(WIDTH, 3, 8, 0, scaled=scaled, residual=residual) for _ in range(layers)]
    encoder = LatticeEncoder(PositionTable(WIDTH, distances), stack)
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return encoder


@given(
    st.lists(samples(), min_size=1, max_size=3),
    st.integers(1, 3),
    st.sampled_from([2, 4]),
    st.booleans(),
    st.booleans(),
)
def test_outputs_and_gradients_equal_the_dense_formula(batch, layers, distances, scaled, residual):
    layout, encoder = layout_of(batch), encoder_of(layers, distances, scaled, residual)
    tokens = torch.randn(*layout.head.shape, WIDTH, requires_grad=True)
    real = layout.mask[:, : layout.n]
    probe = torch.randn(int(real.sum()), WIDTH)

    def outcome(module):
        states = module(tokens, layout)[real]
        return states, torch.autograd.grad(states, [tokens, *encoder.parameters()], probe)

    torch.testing.assert_close(
        outcome(encoder), outcome(DenseEncoder(encoder)), atol=2e-4, rtol=1e-3
    )


def test_the_gpus_way_of_scoring_equals_the_cpus_even_in_slices(monkeypatch):
    monkeypatch.setattr(position_scores, "_BUDGET", 100)
    torch.manual_seed(0)
    queries = torch.randn(2, 11, 5, requires_grad=True)
    table = torch.randn(2, 17, 5, requires_grad=True)
    index, probe = torch.randint(17, (11, 6)), torch.randn(2, 11, 6)

    def outcome(scores):
        return scores, torch.autograd.grad(scores, [queries, table], probe)

    expected = outcome(torch.einsum("hiz,hijz->hij", queries, table[:, index]))
    for way in (position_scores.Multiplied, position_scores.Looped):
        torch.testing.assert_close(outcome(way.apply(queries, table, index)), expected)


def test_one_very_long_word_adds_one_length_to_the_table():
    layout = layout_of([(200, [(0, 199), (3, 4)])])
    characters, words = PositionTable(WIDTH, 4)(layout, words_ask=True)
    assert (len(characters.table), len(words.table)) == (3 * 399, 2 * 3 * 399)


def test_the_bilstm_equals_torchs_on_each_sample_alone():
    width = 8
    torch.manual_seed(0)
    ours, theirs = BiLSTM(width, 0), torch.nn.LSTM(width, width // 2, bidirectional=True)
    with torch.no_grad():
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.copy_(own)
    x, lengths = torch.randn(5, 6, width), torch.tensor([6, 1, 4, 6, 2])
    x[0, 2] *= 1000  # saturates the gates
    x.requires_grad_()
    probe = torch.randn(int(lengths.sum()), width)

    def outcome(module, samples):
        states = torch.cat(list(samples))
        return states, torch.autograd.grad(states, [x, *module.parameters()], probe)

    found = outcome(ours, (states[:n] for states, n in zip(ours(x, lengths), lengths, strict=True)))
    expected = outcome(theirs, (theirs(each[:n])[0] for each, n in zip(x, lengths, strict=True)))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
    ours(x, lengths).sum().backward()  # clipping and accumulating change each gradient in place
    assert len({parameter.grad.data_ptr() for parameter in ours.parameters()}) == 8


@pytest.mark.parametrize("p", [0.15, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    torch.manual_seed(0)
    ones = torch.ones(100_001, 3)
    dropped = Dropout(p)(ones)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([p] * 3, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)
    assert Dropout(p).eval()(ones) is ones


def test_pooling_takes_the_weighted_mean_of_the_words_in_each_role():
    torch.manual_seed(0)
    batch = [(6, [(0, 3), (0, 1), (1, 3), (2, 5)]), (3, [(1, 2)])]
    pool, words, likelihood = WordPool(4), torch.randn(2, 4, 4), torch.rand(2, 4)
    sums, totals = torch.zeros(2, 6, 3, 4), torch.zeros(2, 6, 3, 1)
    for b, (_, spans) in enumerate(batch):
        for j, (head, tail) in enumerate(spans):
            for i in range(head, tail + 1):
                role = 0 if i == head else 2 if i == tail else 1
                sums[b, i, role] += (likelihood[b, j] + 0.15) * words[b, j]
                totals[b, i, role] += likelihood[b, j] + 0.15
    expected = pool.linear((sums / totals.clamp(min=1)).flatten(2))
    torch.testing.assert_close(pool(words, layout_of(batch), likelihood), expected)


def test_an_ensemble_takes_the_mean_of_encoders_that_learn_alone(dataset):
    spec, model, loader = untrained(dataset, ensemble=3, **NARROW)
    _, single, _ = untrained(dataset, **NARROW)
    batch = make_batch(spec, next(loader.shards()).take(range(5)), model.decoder)
    logits, losses = [], []
    for encoder in model.eval().encoders:
        state = encoder.state_dict()
        single.load_state_dict({k: state.get(k, v) for k, v in single.state_dict().items()})
        logits.append(single.eval().logits(batch))
        losses.append(single(batch))
    assert not torch.allclose(logits[0], logits[1])
    torch.testing.assert_close(model.logits(batch), sum(logits) / 3)
    torch.testing.assert_close(model(batch), sum(losses) / 3)
