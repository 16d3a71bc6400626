"""The library leaves its host as it found it. The command tunes its own process."""

import errno
import os
import subprocess
import sys

import loky
import pytest
import torch

from lattice import LatticeError
from lattice_cli.display.shell import command_line
from lattice_cli.main import STEPS
from lattice_cli.process import tune_process
from lattice_train.devices import choose_device
from lattice_train.training.distributed import joined
from tests.training.small import changes

HOST = """
import logging, os, random, resource, signal, sys
import numpy, torch

def state():
    backends = torch.backends
    return {
        "threads": (torch.get_num_threads(), torch.get_num_interop_threads()),
        "Python's seed": random.getstate(),
        "NumPy's seed": str(numpy.random.get_state()),
        "torch's seed": torch.get_rng_state().tolist(),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "variables": {k: v for k, v in os.environ.items() if "TORCHINDUCTOR" not in k},
        "logging": (logging.root.level, logging.root.handlers[:]),
        "errors": numpy.geterr(),
        "modes": (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")),
        "defaults": (torch.get_default_dtype(), torch.get_default_device()),
        "flags": (
            torch.get_float32_matmul_precision(), torch.are_deterministic_algorithms_enabled(),
            backends.cudnn.benchmark, backends.cudnn.allow_tf32, backends.cudnn.enabled,
            backends.mkldnn.enabled,
        ),
        "denormals": (torch.tensor(1e-40) * 1).item(),
        "allocator": "mallopt" in symbols,
    }

symbols = []
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and symbols.append(args[1]))
torch.set_num_threads(2)
resource.setrlimit(resource.RLIMIT_NOFILE, (80, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
before = state()

import lattice, lattice_train.training.data.states
lattice_train.training.data.states._SAMPLES_PER_FILE = 1  # 120 files, which cannot all be open
data, backbone, model = sys.argv[1:]
frozen = {"recipe": "bert-flat", "backbone": backbone, "settings": {"freeze": True}}
lattice_train.train(data, model, epochs=1, device="cpu", **frozen)
lattice_train.Tagger.load(model, device="cpu")("北京")
lattice_train.evaluate(model, data, device="cpu")
print([name for name, value in state().items() if value != before[name]])
"""


def test_the_host_is_left_alone_and_may_allow_few_open_files(prebuilt, tmp_path):
    backbone = changes("bert-flat", prebuilt, tmp_path)["backbone"]
    command = [sys.executable, "-c", HOST, prebuilt.path, backbone, tmp_path / "m"]
    env = os.environ | {"OMP_WAIT_POLICY": "PASSIVE"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.stdout == "[]\n", done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has CPU quotas")
@pytest.mark.parametrize(
    ("given", "quota", "expected"),
    [
        ({}, 64, {"GOMP_SPINCOUNT", "KMP_BLOCKTIME"}),
        ({}, 2, {"GOMP_SPINCOUNT", "KMP_BLOCKTIME", "OMP_NUM_THREADS"}),
        ({"OMP_WAIT_POLICY": "ACTIVE", "OMP_NUM_THREADS": "7"}, 2, set()),
    ],
)
def test_the_command_shares_the_cores_unless_the_user_has_chosen(given, quota, expected):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", environment := dict(given))
        patch.setattr(os, "sched_getaffinity", lambda _: range(64))
        patch.setattr(loky, "cpu_count", lambda **_: quota)
        tune_process(runs_a_model=True)
    assert environment.items() >= given.items()
    assert environment.keys() - given.keys() == {"OPENBLAS_NUM_THREADS", *expected}
    assert "OMP_NUM_THREADS" not in expected or environment["OMP_NUM_THREADS"] == "2"


def imitate_gpu(monkeypatch, capability, built):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)


@pytest.mark.parametrize(
    ("capability", "built", "usable"),
    [
        ((6, 1), "sm_75 sm_80 sm_120 compute_120", False),
        ((12, 0), "sm_80 sm_90", False),
        ((8, 0), "sm_86", False),
        ((8, 9), "sm_80 sm_86", True),
        ((12, 0), "sm_90 compute_90", True),
        ((10, 0), "sm_100a", True),
        ((9, 4), "gfx90a gfx942", True),
    ],
)
def test_a_gpu_that_torch_has_no_kernels_for(capability, built, usable, monkeypatch, caplog):
    imitate_gpu(monkeypatch, capability, built)
    assert choose_device("auto").type == ("cuda" if usable else "cpu")
    assert ("no kernels" in caplog.text) != usable
    if not usable:
        with pytest.raises(
            LatticeError, match=r"capability {}\.{}\nUse device=".format(*capability)
        ):
            choose_device("cuda")


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_gpus_talk_over_gloo_where_there_is_no_nccl(backend, monkeypatch):
    imitate_gpu(monkeypatch, (8, 0), "sm_80")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: backend == "nccl")
    monkeypatch.setattr(torch.distributed, "init_process_group", sys.exit)
    with pytest.raises(SystemExit, match=backend), joined("auto"):
        pass


@pytest.mark.parametrize(
    ("platform", "file", "quiet"),
    [("win32", None, True), ("win32", "a?", False), ("linux", None, False)],
)
def test_a_broken_pipe_on_windows_ends_quietly(platform, file, quiet, run, monkeypatch):
    def write(*_, **__):
        monkeypatch.setattr(sys, "platform", platform)
        raise OSError(errno.EINVAL, "Invalid argument", file)

    monkeypatch.setattr("lattice_train.train", write)
    assert (run("train", "data", "-o", "model", code=1).stderr == "") == quiet


@pytest.mark.parametrize(
    ("platform", "expected"),
    [("win32", r'ls C:\模型 "my data" "a&b"'), ("linux", r"ls 'C:\模型' 'my data' 'a&b'")],
)
def test_a_suggested_command_is_quoted_for_the_shell(platform, expected, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    assert command_line("ls", r"C:\模型", "my data", "a&b") == expected


def test_help_lists_the_commands_under_the_users_steps(run):
    sections = run("--help").stdout.split("\n\n")[-len(STEPS) :]
    for section, (step, names) in zip(sections, STEPS.items(), strict=True):
        heading, *rows = section.splitlines()
        assert heading == f"{step}:"
        assert tuple(row.split()[0] for row in rows if row[2] != " ") == names
