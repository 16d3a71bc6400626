"""The loop knows nothing of tagging: here it fits a straight line."""

import signal

import pytest
import torch

from lattice import LatticeError
from lattice.io.folders import staging_folder
from lattice.io.manifests import FolderFormat
from lattice.tagging.manifest import CHECKPOINT, METRICS, read_metrics
from lattice_train import train
from lattice_train.settings import Settings
from lattice_train.training.checkpoints import saved_run
from lattice_train.training.data.loader import MicroBatch, Step
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.fitting import fit
from lattice_train.training.learner import Learner
from lattice_train.training.objectives.base import Objective
from lattice_train.training.resuming import Run
from lattice_train.training.signals import Stop
from tests.training.small import NARROW

LINE = FolderFormat("line", "line.json", 1, frozenset({METRICS, CHECKPOINT}), "this test")


class Line(Objective):
    """y = 3x - 1, with a signal at the batch `stop_at`."""

    samples = 32

    def __init__(self, stop_at=0):
        torch.manual_seed(0)
        self.model, self.left = torch.nn.Linear(1, 1), stop_at

    def steps(self, epoch):
        return (Step([MicroBatch(4 * epoch + i, 1 / 8, i)], 8) for i in range(4))

    def collate(self, samples):
        return torch.randn(8, 1, generator=torch.Generator().manual_seed(samples))

    def loss(self, batch):
        self.left -= 1
        if not self.left:
            signal.raise_signal(signal.SIGTERM)
        return (self.model(batch) - (3 * batch - 1)).square().sum()

    def score(self, epoch):
        return {"error": abs(self.model.weight.item() - 3) + abs(self.model.bias.item() + 1)}

    def merit(self, metrics):
        return -metrics["error"]

    def summary(self, metrics):
        return f"error {metrics['error']:.2f}"


def fitted(objective, output, on_epoch=None, **settings):
    earlier = saved_run(staging_folder(output))
    run = earlier or Run(
        "line",
        {},
        Settings(epochs=12, optimizer="sgd", rate=0.1, momentum=0.3, average=True, **settings),
    )
    learner = Learner(objective, run.settings, DistributedContext(torch.device("cpu")))

    def save(folder, _finished):
        LINE.write(folder, {name: p.item() for name, p in objective.model.named_parameters()})

    fit(learner, run, output, LINE, save, resumed=bool(earlier), stop=Stop(), on_epoch=on_epoch)
    return LINE.read(output), run


def test_another_objective_learns_keeps_its_best_epoch_and_resumes_exactly(tmp_path):
    line, run = fitted(Line(), tmp_path / "whole")
    assert (line["weight"], line["bias"]) == pytest.approx((3, -1), abs=0.1)
    assert abs(line["weight"] - 3) + abs(line["bias"] + 1) == min(e["error"] for e in run.epochs)

    heard = []
    with pytest.raises(LatticeError, match="stopped in epoch 2"):
        fitted(Line(stop_at=6), tmp_path / "halves", heard.append)
    assert fitted(Line(), tmp_path / "halves", heard.append)[0] == line
    assert [epoch["loss"] for epoch in heard] == [epoch["loss"] for epoch in run.epochs]


@pytest.mark.parametrize(("scores", "epochs", "best"), [({"error": 1.0}, 4, 1), ({}, 12, 12)])
def test_a_plateau_stops_a_run_only_if_there_are_scores(scores, epochs, best, tmp_path):
    objective = Line()
    objective.score = lambda _: scores
    _, run = fitted(objective, tmp_path / "line", patience=3)
    assert (len(run.epochs), run.best_epoch) == (epochs, best)


def test_on_epoch_hears_each_row_of_the_metrics_after_it_is_saved(prebuilt, tmp_path):
    heard = []

    def fail_once(metrics):
        heard.append(dict(metrics))
        metrics.clear()  # it is the caller's own copy
        if len(heard) == 1:
            raise ConnectionError

    options = {"epochs": 2, "settings": NARROW, "on_epoch": fail_once}
    with pytest.raises(ConnectionError):
        train(prebuilt, tmp_path / "m", **options)
    assert train(prebuilt, tmp_path / "m", **options) in heard
    assert heard == read_metrics(tmp_path / "m") and [e["epoch"] for e in heard] == [1, 2]
