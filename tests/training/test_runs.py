"""A run: repeatable, interrupted, resumed, diverging, and spread over ranks."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from itertools import count

import pytest
import torch
from safetensors.torch import load_file

import lattice
from lattice import LatticeError
from lattice.tagging.manifest import read_metrics
from lattice_train import Tagger, evaluate, train
from lattice_train import serialization as folders
from lattice_train.training import loop
from lattice_train.training.objectives.tagging import Tagging
from tests.training.small import NARROW, after, changes, stopped_after, weights

OPTIONS = {"epochs": 3, "device": "cpu", "settings": NARROW | {"rate": 0.01}}
FLAGS = ["--epochs=3", "--device=cpu", *(f"--set={k}={v}" for k, v in OPTIONS["settings"].items())]


def on_call(monkeypatch, owner, name, number, action):
    """Run `action` on the arguments before this call of a function."""
    original, calls = getattr(owner, name), count(1)

    def wrapped(*args):
        if next(calls) == number:
            action(*args)
        return original(*args)

    monkeypatch.setattr(owner, name, wrapped)


@pytest.fixture(scope="module")
def whole(prebuilt, tmp_path_factory):
    output = tmp_path_factory.mktemp("whole") / "m"
    train(prebuilt, output, **OPTIONS)
    return output


def test_a_seed_repeats(whole, prebuilt, tmp_path):
    train(prebuilt, tmp_path / "m", **OPTIONS)
    assert weights(tmp_path / "m") == weights(whole)
    train(prebuilt, tmp_path / "m", seed=1, **OPTIONS)
    assert weights(tmp_path / "m") != weights(whole)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 3), (signal.SIGTERM, 16)])
def test_a_signal_saves_and_says_how_to_go_on(number, step, whole, prebuilt, run, tmp_path):
    signals = [number] * (2 if number == signal.SIGTERM else 1)  # as under Slurm and torchrun
    with after(step, lambda: list(map(signal.raise_signal, signals))):
        stopped = run("train", prebuilt.path, "-o", tmp_path / "m", *FLAGS, code=1)
    assert "--resume" in stopped.stderr and not (tmp_path / "m").exists()
    refused = run("train", prebuilt.path, "-o", tmp_path / "m", "--resume", "--seed=5", code=1)
    assert "differs in seed" in refused.stderr
    assert "Going on" in run("train", prebuilt.path, "-o", tmp_path / "m", "--resume").stderr
    assert weights(tmp_path / "m") == weights(whole)
    losses = [[epoch["loss"] for epoch in read_metrics(each)] for each in (tmp_path / "m", whole)]
    assert losses[0] == losses[1]
    assert "is already" in run("train", prebuilt.path, "-o", tmp_path / "m", "--resume").stderr


@pytest.mark.parametrize("other", ["train", "pretrain"])
def test_another_command_does_not_replace_an_unfinished_run(other, whole, prebuilt, run, tmp_path):
    command = "train", prebuilt.path, "-o", tmp_path / "m", *FLAGS
    with stopped_after(3):
        run(*command, code=1)
    saved = (checkpoint := tmp_path / ".m.staging" / "checkpoint.safetensors").read_bytes()
    said = run(other, *command[1:4], "--epochs=1", code=1).stderr
    differs = "epochs" if other == "train" else "recipe"
    assert all(word in said for word in ("unfinished run", differs, "--resume", "--overwrite"))
    assert checkpoint.read_bytes() == saved
    assert "Going on" in run(*command).stderr  # the same command needs no option
    assert weights(tmp_path / "m") == weights(whole)


@pytest.mark.parametrize("damaged", [False, True])
def test_overwrite_discards_an_unfinished_run(damaged, prebuilt, run, tmp_path):
    command = "train", prebuilt.path, "-o", tmp_path / "m", *FLAGS
    with stopped_after(1):
        run(*command, code=1)
    if damaged:
        (tmp_path / ".m.staging" / "checkpoint.safetensors").write_bytes(b"cut")
    assert "--overwrite" in run(*command, "--epochs=1", code=1).stderr
    run(*command, "--epochs=1", "--overwrite")
    assert len(read_metrics(tmp_path / "m")) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_model_that_was_changed_is_replaced_only_with_overwrite(whole, prebuilt, run, tmp_path):
    output = shutil.copytree(whole, tmp_path / "m")
    (output / "model.safetensors").write_bytes(b"the user's own weights")
    command = "train", prebuilt.path, "-o", output, *FLAGS, "--epochs=1"
    assert "--overwrite" in run(*command, code=1).stderr
    run(*command, "--overwrite")
    assert Tagger.load(output).labels


KILLED = """
import os, signal, sys
from lattice_train import serialization as folders
from lattice_train.training import loop
from lattice_cli.main import cli
loop.CHECKPOINT_SECONDS, left, save = 0, int(sys.argv[1]), folders.save_file
def half_save(tensors, path, metadata):
    global left
    save(tensors, path, metadata)
    if not (left := left - 1):
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
folders.save_file = half_save
cli(sys.argv[2:])
"""


def test_kills_in_the_middle_of_saves_lose_nothing(whole, prebuilt, run, tmp_path):
    arguments = ["train", prebuilt.path, "-o", tmp_path / "m", *FLAGS, "--resume"]
    (tmp_path / ".m.staging").mkdir()  # as a kill in the very first save leaves it
    (tmp_path / ".m.staging" / ".checkpoint.safetensors.0123abcd.partial").write_bytes(b"half")
    killed = subprocess.run([sys.executable, "-c", KILLED, "12", *arguments], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert "in epoch 2" in run(*arguments).stderr
    assert weights(tmp_path / "m") == weights(whole)
    assert {p.name for p in (tmp_path / "m").iterdir()} == {p.name for p in whole.iterdir()}


def test_an_early_kill_does_not_resume_the_run_before_it(whole, prebuilt, tmp_path):
    train(prebuilt, tmp_path / "m", epochs=1, settings=NARROW | {"lexicon": False})
    with after(3, sys.exit), pytest.raises(SystemExit):
        train(prebuilt, tmp_path / "m", **OPTIONS)
    train(prebuilt, tmp_path / "m", resume=True, **OPTIONS)
    assert weights(tmp_path / "m") == weights(whole)


@pytest.mark.parametrize(
    ("recipe", "extra"),
    [("flat-paper", {}), ("bert-flat", {"freeze": 1, "optimizer": "lamb", "accumulate": 2})],
)
def test_a_full_disk_at_any_save_can_be_resumed(recipe, extra, prebuilt, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    settings = changes(recipe, prebuilt, tmp_path) | extra | {"batch_size": 32, "average": False}
    options = {"recipe": recipe, "epochs": 2, "device": "cpu", "settings": settings}
    train(prebuilt, tmp_path / "whole", **options)

    def full(*_):
        raise OSError(28, "No space left on device")

    for failures in count():  # each try gets one save further than the one before
        with pytest.MonkeyPatch.context() as patch:
            on_call(patch, folders, "save_file", 2, full)
            try:
                train(prebuilt, tmp_path / "m", resume=True, **options)
                break
            except OSError:
                assert failures < 20 and not (tmp_path / "m").exists()
    assert failures > 4
    assert weights(tmp_path / "m") == weights(tmp_path / "whole")


@pytest.mark.parametrize("step", [2, 19])
def test_a_loss_that_is_not_finite_keeps_the_best_model(step, prebuilt, tmp_path, monkeypatch):
    def spoil(objective, _):
        objective.model.decoder.projection.weight.data.fill_(torch.nan)

    on_call(monkeypatch, Tagging, "loss", step, spoil)
    with pytest.raises(LatticeError, match=r"(?s)stopped being finite.*settings=.'rate': 0.0025"):
        train(prebuilt, tmp_path / "m", **OPTIONS)
    assert [path.name for path in tmp_path.iterdir()] == (["m"] if step == 19 else [])
    if step == 19:
        best = max(epoch["dev_f1"] for epoch in read_metrics(tmp_path / "m"))
        assert evaluate(tmp_path / "m", prebuilt, split="dev")["f1"] == best


def test_early_stopping_keeps_the_first_of_the_best_epochs(prebuilt, tmp_path, monkeypatch):
    scores, kept = iter([0.2, 0.5, 0.4, 0.5, 0.9]), []

    def score(self):
        kept.append(self.model.decoder.projection.weight.detach().clone())
        return {"dev_f1": next(scores)}

    monkeypatch.setattr(Tagging, "score", score)
    best = train(prebuilt, tmp_path / "m", settings=NARROW | {"patience": 2, "average": False})
    assert (best["epoch"], len(kept)) == (2, 4)
    assert torch.equal(
        load_file(tmp_path / "m" / "model.safetensors")["decoder.projection.weight"], kept[1].cpu()
    )


def test_with_no_dev_split_a_share_of_train_is_held_out(fixtures, run, tmp_path):
    corpus, gaz = fixtures / "corpus" / "dev.bmes", fixtures / "vectors.vec"
    data = lattice.build(train=corpus, gaz=gaz, output=tmp_path / "d").path
    said = run("train", data, "-o", tmp_path / "m", *FLAGS).stderr
    assert "8 train documents are held out" in said and "72 samples" in said
    said = run("train", data, "-o", tmp_path / "m", *FLAGS, "--set=holdout=0", "--set=patience=1")
    assert "the last one is kept" in said.stderr and "epoch 3" in said.stdout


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


def test_nothing_of_the_users_is_replaced_and_labels_are_needed(prebuilt, fixtures, run, tmp_path):
    (tmp_path / "notes.txt").write_text("北京\n", "utf-8")
    assert "not a model" in run("train", prebuilt.path, "-o", tmp_path, code=1).stderr
    assert "not a model" in run("train", prebuilt.path, "-o", prebuilt.path, code=1).stderr
    run("build", "--gaz", fixtures / "terms.txt", tmp_path / "notes.txt", "-o", tmp_path / "d")
    assert "labelled" in run("train", tmp_path / "d", "-o", tmp_path / "m", code=1).stderr


def test_the_current_folder_is_not_replaced(prebuilt, fixtures, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    building = ("build", "--gaz", fixtures / "terms.txt", fixtures / "corpus")
    for command in (building, ("train", prebuilt.path)):
        assert "runs in" in run(*command, "-o", ".", code=1).stderr


# Starting torch three times takes longer than the training, so one launch runs every command.
# The first joins the process group, and the next finds it already made.
EACH_RANK = """
import json, sys
from unittest.mock import patch
import torch.distributed
from lattice_cli.main import cli
with patch("torch.distributed.destroy_process_group") as destroy:
    for arguments in json.loads(sys.argv[1]):
        cli(arguments, standalone_mode=False)
destroy.assert_called_once()
torch.distributed.destroy_process_group()
"""


def test_two_ranks_equal_one_process_that_accumulates_two(prebuilt, tmp_path):
    recipes, commands = {"flat": {}, "bert-flat": {"freeze": 1}}, []
    for recipe, extra in recipes.items():
        # 120 samples make nine batches, the last a short one, so one rank sits a step out.
        settings = changes(recipe, prebuilt, tmp_path) | extra | {"batch_size": 14, "epochs": 2}
        settings |= {"optimizer": "sgd", "rate": 0.03, "clip": 10}
        one, two = (tmp_path / f"{recipe}-{ranks}" for ranks in (1, 2))
        train(prebuilt, one, recipe=recipe, device="cpu", settings=settings | {"accumulate": 2})
        flags = [
            f"--recipe={recipe}",
            "--device=cpu",
            *(f"--set={k}={v}" for k, v in settings.items()),
        ]
        commands.append(["train", str(prebuilt.path), "-o", str(two), *flags])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    command += ["--no-python", sys.executable, "-c", EACH_RANK, json.dumps(commands)]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved") == done.stderr.count("Epoch 1/") == len(recipes)

    for recipe in recipes:
        one, two = (tmp_path / f"{recipe}-{ranks}" for ranks in (1, 2))
        tensors = (load_file(folder / "model.safetensors") for folder in (one, two))
        torch.testing.assert_close(*tensors, atol=1e-4, rtol=1e-3)
        for alone, shared in zip(read_metrics(one), read_metrics(two), strict=True):
            assert shared | {"seconds": 0} == pytest.approx(alone | {"seconds": 0}, rel=1e-4)
        assert json.loads((two / "model.json").read_bytes())["training"]["finished"]
