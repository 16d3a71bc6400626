"""The encoder and the CRF in a user's own model, on batches from `collate`."""

import os
import runpy

import pytest
import torch

import lattice
from lattice import LatticeError
from lattice_train import CRF, FlatEncoder, ShardDataset, collate
from lattice_train.nn.positions import Layout
from tests.training.dense import DenseEncoder

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def samples(prebuilt):
    """Of several lengths; the last has no words."""
    *samples, last = (ShardDataset(prebuilt)[i] for i in range(5))
    return [*samples, {name: x[: last["n_chars"]] if x.dim() else x for name, x in last.items()}]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layers", [1, 2])
def test_the_encoder_equals_the_dense_formula_on_each_sample_alone(layers, device, samples):
    torch.manual_seed(0)
    batch, encoder = collate(samples), FlatEncoder(16, heads=2, layers=layers).eval()
    x = torch.randn(*batch["mask"].shape, 16)
    together = encoder.to(device)(x.to(device), batch).cpu()
    for sample, tokens, states in zip(samples, x, together, strict=True):
        n, head = int(sample["n_chars"]), sample["head"][None]
        reaches, index = (sample["tail"] - head).unique(return_inverse=True)
        layout = Layout(n, head, index, reaches, head >= 0)
        [alone] = DenseEncoder(encoder.cpu()._encoder)(tokens[None, : head.shape[1]], layout)
        torch.testing.assert_close(states[:n], alone, atol=1e-4, rtol=1e-4)
        assert not states[n:].any()
    assert encoder(x[4:, :n], collate(samples[4:])).shape == (1, n, 16)


@pytest.mark.parametrize("layers", [1, 2])
def test_an_exported_encoder_takes_batches_of_other_sizes(layers, samples):
    def arguments(chosen):
        batch = collate(chosen)
        batch = {name: batch[name] for name in ("mask", "head", "tail", "n_chars")}
        return torch.randn(*batch["mask"].shape, 16), batch

    encoder, example = FlatEncoder(16, heads=2, layers=layers).eval(), arguments(samples[:3])
    free = torch.export.Dim.AUTO
    shapes = (
        {0: free, 1: free},
        {k: dict.fromkeys(range(v.dim()), free) for k, v in example[1].items()},
    )
    exported = torch.export.export(encoder, example, dynamic_shapes=shapes).module()
    for x, batch in (example, arguments(samples[1:]), arguments(samples[4:] * 2)):
        torch.testing.assert_close(exported(x, batch), encoder(x, batch), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_crf_decodes_the_gold_that_it_is_sure_of(device, samples, prebuilt):
    batch, crf = collate(samples), CRF(prebuilt.labels).to(device)
    gold = torch.nn.functional.one_hot(batch["label_ids"].clamp(min=0), len(prebuilt.labels))
    gold = gold.float().to(device)
    assert crf.decode(gold, batch) == [sample["label_ids"].tolist() for sample in samples]
    assert crf.loss(40 * gold, batch).item() == pytest.approx(0, abs=1e-3)
    alone = [
        crf.loss(g[None, : s["n_chars"]], collate([s])) for g, s in zip(gold, samples, strict=True)
    ]
    torch.testing.assert_close(crf.loss(gold, batch), torch.stack(alone).mean())


def test_the_crf_does_not_punish_a_label_that_a_file_does_not_know():
    crf = CRF(["O", *(f"{role}-{label}" for label in "ABC" for role in "BMES")])
    batch = {"n_chars": torch.tensor([2]), "label_ids": torch.tensor([[0, 0]])}
    sure_of_b = 40 * torch.eye(13)[None, [5, 7]]
    for known, loss in ([[True, False]], 0), ([[False, True]], 80):
        found = crf.loss(sure_of_b, batch | {"known_labels": torch.tensor(known)})
        assert found.item() == pytest.approx(loss, abs=2)


def test_misuse_is_explained(samples, prebuilt):
    batch, crf = collate(samples), CRF(prebuilt.labels)
    per_token = torch.zeros(*batch["mask"].shape, len(prebuilt.labels))
    per_character = per_token[:, : batch.pop("label_ids").shape[1]]
    for call, words in [
        (lambda: CRF(["O", "B-PER", "I-PER"]), "B-, M-, E- and S-"),
        (lambda: crf.decode(per_token, batch), "no word"),
        (lambda: crf.loss(per_character, batch), "labelled split"),
        (lambda: FlatEncoder(30), "heads must divide"),
        (lambda: FlatEncoder(8)(per_character, batch), "token_ids"),
    ]:
        with pytest.raises(LatticeError, match=words):
            call()


@pytest.fixture
def example(fixtures, monkeypatch, capsys):
    """Run the example, and give its last score."""

    def run(data, epochs):
        monkeypatch.setattr("sys.argv", ["", str(data.path), str(epochs)])
        runpy.run_path(str(fixtures.parent / "examples" / "own_model.py"))
        return float(capsys.readouterr().out.split()[-1])

    return run


def test_the_example_learns_the_fixtures(example, dataset):
    assert example(dataset, 5) > 0.4


@pytest.mark.skipif("LATTICE_VECTORS" not in os.environ, reason="LATTICE_VECTORS is not set")
def test_the_example_learns_resume(example, real_data, tmp_path):
    gaz = os.environ["LATTICE_VECTORS"]
    assert example(lattice.build(real_data / "resume", gaz=gaz, output=tmp_path / "d"), 2) > 0.7
