import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from lattice.errors import LatticeError
from lattice_train.backbones.config import BackboneConfig
from lattice_train.backbones.encoder import Backbone
from lattice_train.backbones.nezha import InlineWords
from tests.backbones import dense

ARCHITECTURES = ["transformer", "bert", "nezha"]
KINDS = [*ARCHITECTURES, "inline"]
WORD_DIM = 5
LENGTHS = [12, 7, 1, 9]
SPANS = [[(0, 1), (0, 11), (4, 6), (10, 11)], [(2, 5)], [], [(7, 8), (1, 2)]]


def make(kind, **changes):
    """A small backbone whose every parameter, the gates too, is far from where it starts."""
    torch.manual_seed(0)
    config = BackboneConfig.sized("nezha" if kind == "inline" else kind, "tiny", 50)
    config = replace(config, **{"width": 24, "feed_forward": 32, "heads": 3, **changes})
    backbone = Backbone(config)
    if kind == "inline":
        backbone.admit_words(WORD_DIM)
    for parameter in backbone.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return backbone.eval()


def batch(lengths=LENGTHS, spans=SPANS, device="cpu"):
    """Ids, their mask and words, with random values wherever there is padding."""
    torch.manual_seed(1)
    counts = torch.tensor([len(sample) for sample in spans])
    n, m = max(lengths), int(counts.max())
    ends = torch.randint(-99, 99, (len(lengths), m, 2))
    for row, sample in zip(ends, spans, strict=True):
        row[: len(sample)] = torch.tensor(sample).view(-1, 2)
    vectors = torch.randn(len(lengths), m, WORD_DIM)
    words = (vectors, *ends.unbind(2), torch.arange(m) < counts[:, None])
    ids = torch.randint(50, (len(lengths), n))
    mask = torch.arange(n) < torch.tensor(lengths)[:, None]
    return ids.to(device), mask.to(device), InlineWords(*(part.to(device) for part in words))


def states(backbone, ids, mask, words, last=1):
    return backbone.states(ids, mask, last=last, words=words if backbone.inline else None)


@pytest.mark.parametrize(
    ("size", "count"), [("tiny", 13_480_242), ("small", 29_787_314), ("base", 101_359_794)]
)
def test_parameter_counts_of_the_transformer_with_a_crf_over_90_tags(size, count):
    with torch.device("meta"):
        backbone = Backbone(BackboneConfig.sized("transformer", size, 21128))
    decoder = (backbone.config.width + 1) * 90 + 90 * 90 + 2 * 90
    assert sum(parameter.numel() for parameter in backbone.parameters()) + decoder == count


@pytest.mark.parametrize("kind", KINDS)
def test_config_as_json_and_state_rebuild_the_backbone(kind):
    backbone = make(kind)
    config = BackboneConfig(**json.loads(json.dumps(asdict(backbone.config))))
    rebuilt = Backbone(config)
    if backbone.inline:
        rebuilt.admit_words(WORD_DIM)
    rebuilt.eval()
    rebuilt.load_state_dict(backbone.state_dict())
    assert torch.equal(states(rebuilt, *batch()), states(backbone, *batch()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads": 5}, "does not divide"),
        ({"layers": 0}, "layers must be"),
        ({"max_positions": None}, "max_positions must be"),
        ({"dropout": 1.5}, "dropout must lie"),
        ({"architecture": "gpt"}, "transformer, bert, nezha"),
    ],
)
def test_impossible_configs_are_refused(changes, message):
    with pytest.raises(LatticeError, match=message):
        make("bert", **changes)


def test_an_unknown_size_is_refused():
    with pytest.raises(LatticeError, match="tiny, small, base, large"):
        BackboneConfig.sized("bert", "huge", 50)


def test_transformer_equals_torchs_own_layers():
    backbone = make("transformer")
    ids, _, _ = batch()
    assert_close(backbone(ids)[0], dense.transformer_states(backbone, ids[0]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["nezha", "inline"])
@pytest.mark.parametrize(("max_distance", "last"), [(3, 1), (11, 2), (64, 9)])
def test_nezha_equals_the_dense_formula_in_outputs_and_gradients(kind, max_distance, last):
    backbone = make(kind, max_distance=max_distance).double()
    ids, mask, words = batch()
    words = replace(words, vectors=words.vectors.double().requires_grad_())
    fast = states(backbone, ids, mask, words, last)[mask]
    slow = []
    for index, length in enumerate(LENGTHS):
        spans = SPANS[index] if backbone.inline else []
        vectors = words.vectors[index, : len(spans)]
        layers = dense.nezha_layers(backbone, ids[index, :length], vectors, spans)
        slow.append(torch.stack(layers[-last:]).mean(dim=0))
    slow = torch.cat(slow)
    assert_close(fast, slow, atol=1e-5, rtol=0)

    inputs = [*backbone.parameters(), *([words.vectors] if backbone.inline else [])]
    direction = torch.randn_like(fast)
    gradients = [torch.autograd.grad(output, inputs, direction) for output in (fast, slow)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_padding_and_batch_neighbours_change_nothing(kind):
    backbone = make(kind)
    ids, mask, words = batch()
    together = states(backbone, ids, mask.long(), words)
    for i, (length, spans) in enumerate(zip(LENGTHS, SPANS, strict=True)):
        own_words = InlineWords(*(part[i : i + 1, : len(spans)] for part in vars(words).values()))
        alone = states(backbone, ids[i : i + 1, :length], None, own_words)
        assert_close(together[i, :length], alone[0], atol=1e-5, rtol=0)


def test_inline_is_plain_nezha_at_step_0_and_without_words():
    backbone = make("nezha")
    ids, mask, words = batch()
    plain = backbone(ids, mask)
    old = set(backbone.parameters())
    backbone.admit_words(WORD_DIM)
    assert set(backbone.new_parameters()) == set(backbone.parameters()) - old
    assert_close(backbone.states(ids, mask, words=words), plain)

    (backbone.states(ids, mask, words=words) * torch.randn_like(plain)).sum().backward()
    for gate in backbone.inline.gates:
        assert gate.grad.all(), "a shut gate must be able to open"
        gate.data += 1
    assert not torch.allclose(backbone.states(ids, mask, words=words), plain, atol=1e-2)
    assert_close(backbone(ids, mask), plain)
    assert_close(backbone.states(ids, mask, words=replace(words, mask=words.mask & False)), plain)


def test_only_a_nezha_built_for_words_reads_them():
    with pytest.raises(LatticeError, match="nezha backbone only"):
        make("bert").admit_words(WORD_DIM)
    ids, mask, words = batch()
    with pytest.raises(ValueError, match="admit_words"):
        make("nezha").states(ids, mask, words=words)


@pytest.mark.parametrize("kind", ["transformer", "nezha", "inline"])
def test_long_input_needs_no_tensor_larger_than_the_scores(kind):
    sizes = []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    backbone, inputs = make(kind, layers=2), batch([600], [[(0, 1), (590, 599)]])
    with Watch(), torch.no_grad():
        assert states(backbone, *inputs).isfinite().all()
    assert max(sizes) <= backbone.config.heads * 600 * 600


def test_bert_refuses_more_positions_than_it_has():
    backbone = make("bert", max_positions=8)
    assert backbone(torch.ones(1, 8, dtype=torch.long)).shape == (1, 8, 24)
    with pytest.raises(LatticeError, match="at most 8 positions, not 9"):
        backbone(torch.ones(1, 9, dtype=torch.long))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spans", [SPANS, [[]] * 4], ids=["words", "no words"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_mixed_precision_is_close_and_trains_every_parameter(kind, spans, dtype, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    backbone = make(kind)
    exact = states(backbone, *batch(spans=spans))
    backbone.to(device)
    inputs = batch(spans=spans, device=device)
    assert_close(states(backbone, *inputs).cpu(), exact, atol=1e-4, rtol=0)
    with torch.autocast(device, dtype):
        assert_close(states(backbone, *inputs).float().cpu(), exact, atol=0.15, rtol=0)
        loss = states(backbone.train(), *inputs).float().square().mean()
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in backbone.parameters())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spans", [SPANS, [[]] * 4], ids=["words", "no words"])
def test_a_step_stays_on_its_device_and_never_reads_a_value(kind, spans):
    backbone = make(kind).to("meta").train()
    states(backbone, *batch(spans=spans, device="meta"), last=2).sum().backward()
    assert all(parameter.grad.is_meta for parameter in backbone.parameters())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("columns", "scale"), [(6, 1e-4), (64, 1.0), (200, 1e4)])
def test_pretrained_vectors_keep_their_angles_and_take_our_scale(architecture, columns, scale):
    torch.manual_seed(0)
    backbone = Backbone(BackboneConfig(architecture, 300, 64, 8, 1, 1, max_positions=8))
    before = backbone.embedding.weight.detach().clone()
    random = np.random.default_rng(0)
    vectors = scale * (random.normal(size=(100, 6)) @ random.normal(size=(6, columns)) + 7)
    backbone.inputs.start_from(np.arange(100, 201), np.vstack([vectors, np.zeros(columns)]))

    after = backbone.embedding.weight.detach()
    assert torch.equal(after[:100], before[:100])
    assert torch.equal(after[200:], before[200:])
    started = after[100:200]
    assert_close(started.norm(dim=1), before.norm(dim=1).mean().expand(100), rtol=0.03, atol=0)
    ours = torch.nn.functional.normalize(started)
    theirs = torch.nn.functional.normalize(torch.tensor(vectors - vectors.mean(axis=0))).float()
    assert_close(ours @ ours.T, theirs @ theirs.T, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(0, 4), (0, 40), (1, 4), (1, 40)])
def test_too_few_vectors_to_centre_leave_the_table_alone(shape):
    backbone = make("transformer")
    before = backbone.embedding.weight.detach().clone()
    backbone.inputs.start_from(torch.arange(shape[0]), torch.ones(shape))
    assert torch.equal(backbone.embedding.weight, before)
