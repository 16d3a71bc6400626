"""Every recipe on a device other than the CPU: a card if there is one, and always `meta`."""

import copy
import os
import signal
import subprocess
import sys

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lattice import LatticeError
from lattice.tagging.manifest import read_metrics
from lattice_train import Tagger, train
from lattice_train.devices import autocast, choose_device
from lattice_train.models.base import Model
from lattice_train.settings import recipe_names
from tests.training.small import NARROW, NO_DROPOUT, changes, learner_of, make_batch, untrained

CASES = [(recipe, {}) for recipe in recipe_names()]
CASES += [("flat", {"layers": 2, "decoder": "softmax", "optimizer": "lamb"})]
CASES += [("flat", {"decoder": "span", "ensemble": 2})]
every_recipe = pytest.mark.parametrize(("recipe", "extra"), CASES, ids=str)


class NoStrays(TorchDispatchMode):
    """Fails on an operation that mixes devices, even one that torch allows by a hidden copy."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x) and x.dim()]
        assert len({tensor.device for tensor in tensors}) <= 1, operation
        return operation(*args, **(kwargs or {}))


def first_step(dataset, recipe, extra, folder, device):
    settings = changes(recipe, dataset, folder) | extra | {"freeze": False}
    spec, model, feed = untrained(dataset, recipe, **settings)
    learner = learner_of(spec, model, feed, device)
    return learner, next(learner.collated(feed.steps(0)))


@every_recipe
def test_a_step_stays_on_its_device_and_reads_nothing_back(recipe, extra, prebuilt, tmp_path):
    """A meta tensor holds no values, so any attempt to read one on the host raises."""
    learner, step = first_step(prebuilt, recipe, extra, tmp_path, "meta")
    with NoStrays():
        assert learner.step(step).is_meta
    assert all(parameter.grad.is_meta for parameter in learner.model.parameters())


class Transfers(TorchDispatchMode):
    """Lists the bytes of each copy from the host."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation is torch.ops.aten._to_copy.default and args[0].is_cpu and result.is_meta:
            self.sizes.append(args[0].nbytes)
        return result


def test_a_batch_reaches_the_device_in_one_small_copy(prebuilt, tmp_path):
    learner, _ = first_step(prebuilt, "flat", {}, tmp_path, "meta")
    step = next(iter(learner.objective.steps(0)))
    with Transfers() as transfers:
        learner.step(next(learner.collated([step])))
    (size,) = transfers.sizes
    assert 0 < size < 200 * len(step.batches[0].data.lattices.texts.codes)


def test_the_check_catches_a_tensor_on_the_wrong_device():
    with NoStrays(), pytest.raises(AssertionError):
        torch.ones(3, device="meta")[torch.arange(2)]


@pytest.mark.parametrize("name", ["gpu", "mps", "cuda:99"])
def test_a_device_that_is_not_there_is_explained(name):
    with pytest.raises(LatticeError, match="cpu"):
        choose_device(name)


@pytest.mark.parametrize(
    "error",
    [
        None,
        torch.OutOfMemoryError(),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."),
    ],
    ids=["host", "GPU", "library", "Windows"],
)
def test_running_out_of_memory_names_the_setting(error, prebuilt, tmp_path, monkeypatch):
    def forward(*_):
        if error:
            raise error
        torch.empty(2**55)

    monkeypatch.setattr(Model, "forward", forward)
    with pytest.raises(LatticeError, match="'batch_cost': 250000"):
        train(prebuilt, tmp_path / "m")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.gpu
@every_recipe
@pytest.mark.parametrize(("precision", "error"), [("fp32", 5e-3), ("bf16", 0.1)])
def test_cuda_equals_the_cpu(recipe, extra, precision, error, prebuilt, tmp_path):
    settings = changes(recipe, prebuilt, tmp_path) | extra | NO_DROPOUT
    spec, model, feed = untrained(prebuilt, recipe, **settings)
    if model.backbone:  # its dropout is its own; cuDNN's LSTM learns only in training mode
        model.backbone.eval()
    lattices = next(feed.shards()).take(range(12))

    def outcome(device, precision):
        moved = copy.deepcopy(model).to(device)
        batch = make_batch(spec, lattices, model.decoder, device=device)
        with autocast(device, precision):
            states, loss = moved.encode(batch).characters, moved(batch)
        gradients = torch.autograd.grad(loss, list(moved.parameters()))
        real = batch.layout.mask[:, : batch.layout.n]
        return states[real].cpu(), loss.cpu(), torch.cat([g.flatten().cpu() for g in gradients])

    on_cpu, on_gpu = outcome(torch.device("cpu"), "fp32"), outcome(torch.device("cuda"), precision)
    for expected, found in zip(on_cpu, on_gpu, strict=True):
        assert (found - expected).norm() < error * expected.norm()


@pytest.mark.gpu
@every_recipe
def test_graphs_give_the_gradients_of_plain_passes(recipe, extra, prebuilt, tmp_path):
    """In any order of shapes, with two batches in a step, and with each batch's own dropout."""
    settings = changes(recipe, prebuilt, tmp_path) | extra | {"accumulate": 2, "batch_size": 8}
    settings |= {"rate": 0, "backbone_rate": 0}
    spec, model, loader = untrained(prebuilt, recipe, freeze=False, cuda_graphs=True, **settings)
    graphed, plain = (
        learner_of(spec, copy.deepcopy(model), loader, "cuda") for _ in ("graphed", "plain")
    )
    plain._graphs = None

    def outcome(learner, step):
        loss = learner.step(step)
        return loss, torch.cat([p.grad.flatten() for p in learner.model.parameters()])

    for epoch in range(2):
        for step in plain.collated(loader.steps(epoch)):
            for found, expected in zip(outcome(graphed, step), outcome(plain, step), strict=True):
                assert (found - expected).norm() < 1e-3 * expected.norm()
    assert len(graphed._graphs._graphs) > 1


@pytest.mark.gpu
@every_recipe
def test_a_cuda_step_never_waits(recipe, extra, prebuilt, tmp_path):
    learner, step = first_step(prebuilt, recipe, extra | {"precision": "bf16"}, tmp_path, "cuda")
    learner.step(step)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = learner.step(step)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.gpu
@every_recipe
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_model_from_a_gpu_tags_alike_on_a_cpu(recipe, extra, precision, prebuilt, tmp_path):
    settings = changes(recipe, prebuilt, tmp_path) | extra | {"precision": precision}
    if "backbone" in settings:
        settings["freeze"] = 1
    train(prebuilt, tmp_path / "m", recipe=recipe, epochs=6, settings=settings | {"rate": 0.01})
    losses = [epoch["loss"] for epoch in read_metrics(tmp_path / "m")]
    assert losses[-1] < losses[0]
    texts = [document.text for document in prebuilt.documents("dev")]
    on_cpu, on_gpu = (
        [[e.text for e in found.entities] for found in Tagger.load(tmp_path / "m", device=d)(texts)]
        for d in ("cpu", "cuda")
    )
    assert sum(a != b for a, b in zip(on_cpu, on_gpu, strict=True)) <= 1  # a near tie may flip


@pytest.mark.gpu
def test_a_stopped_run_resumes_on_a_gpu(prebuilt, tmp_path):
    def stop(metrics):
        if metrics["epoch"] == 2:
            signal.raise_signal(signal.SIGTERM)

    options = {"epochs": 4, "settings": NARROW | {"precision": "fp32"}}
    train(prebuilt, tmp_path / "whole", **options)
    with pytest.raises(LatticeError, match="resume"):
        train(prebuilt, tmp_path / "m", on_epoch=stop, **options)
    train(prebuilt, tmp_path / "m", resume=True)
    whole, resumed = ([e["loss"] for e in read_metrics(tmp_path / m)] for m in ("whole", "m"))
    assert resumed == pytest.approx(whole, rel=1e-3)


def test_the_gpu_script_has_a_dry_run(fixtures, tmp_path):
    command = [fixtures.parent / "scripts" / "gpu", "--dry-run", tmp_path / "report.md"]
    done = subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    report = (tmp_path / "report.md").read_text("utf-8")
    for part in ("tests collected", "the dense formula", "`aten::", "| mean |"):
        assert part in report


def test_graphs_without_a_gpu_warn(prebuilt, caplog):
    learner_of(*untrained(prebuilt, cuda_graphs=True), "cpu")
    assert "cuda_graphs has no effect" in caplog.text
