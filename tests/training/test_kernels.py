"""The Triton kernels: interpreted and compiled with no GPU, and run on one if there is one."""

import os
import subprocess
import sys
from dataclasses import replace
from pkgutil import resolve_name

import pytest
import torch

from lattice_train.nn.kernels import crf_scan
from lattice_train.nn.kernels.crf import FORWARD_BACKWARD, VITERBI
from lattice_train.nn.kernels.dispatch import checked

CPU = torch.device("cpu")
SIZES = [(FORWARD_BACKWARD, 5), (FORWARD_BACKWARD, 33), (VITERBI, 5), (VITERBI, 33)]


def compare_with_references(device, sizes, lengths):
    """More strictly than a kernel checks itself, and on other inputs."""
    for kernel, size in sizes:
        for scale, barred in ((1, 0), (1, 0.3), (1e4, 0)):
            _, _, *transitions = kernel.example(size, torch.Generator().manual_seed(1))
            torch.manual_seed(size)
            emissions = scale * torch.randn(len(lengths), max(lengths), size)
            emissions[..., 1:] += (torch.rand_like(emissions[..., 1:]) >= barred).log()
            arguments = [x.to(device) for x in (emissions, torch.tensor(lengths), *transitions)]
            found, expected = resolve_name(kernel.name)(*arguments), kernel.reference(*arguments)
            # The scan is the less exact of the two where scores are huge.
            slack = 2e-4 if scale == 1 else 0.1
            torch.testing.assert_close(found, expected, atol=slack, rtol=1e-4)


def test_interpreted_kernels_equal_their_references():
    """Triton reads the variable when it is imported, so this needs a process of its own."""
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "tests.training.test_kernels"]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True)
    assert (done.returncode, done.stdout.split()) == (0, [b"equal"]), done.stderr.decode()


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(
    "name",
    [
        "crf_triton:forward_backward_kernel",
        "crf_triton:viterbi_kernel",
    ],
)
def test_kernels_compile(name, architecture, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = resolve_name(f"lattice_train.ops.{name}")
    types = {"lengths": "*i64", "path": "*i64", "previous": "*i32", "BLOCK": "constexpr"}
    types |= dict.fromkeys(["n", "tags"], "i32")
    signature = {argument: types.get(argument, "*fp32") for argument in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": 16})
    compiled = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", architecture, 32))
    assert f".target sm_{architecture}" in compiled.asm["ptx"] and compiled.asm["cubin"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kernel", "size"),
    [*SIZES, (FORWARD_BACKWARD, 125), (VITERBI, 125)],
    ids=lambda value: getattr(value, "name", value),
)
def test_kernels_on_a_gpu_equal_their_references(kernel, size):
    assert kernel.on(torch.device("cuda"), size)
    assert not kernel.on(torch.device("cuda"), kernel.largest + 1)
    compare_with_references("cuda", [(kernel, size)], [100, 1, 2, 37, 100])


def slightly_wrong(*arguments):
    log_z, marginals, pairs = crf_scan.forward_backward(*arguments)
    return log_z, marginals, pairs * 1.02


@pytest.mark.parametrize(
    ("kernel", "name", "reason"),
    [
        (FORWARD_BACKWARD, "lattice_train.nn.kernels.crf_scan:forward_backward", None),
        (FORWARD_BACKWARD, "tests.training.test_kernels:slightly_wrong", "differ"),
        (VITERBI, "no_triton_here:viterbi", "No module named 'no_triton_here'"),
    ],
)
def test_a_kernel_that_fails_its_check_gives_way_with_one_warning(kernel, name, reason, caplog):
    state = torch.get_rng_state()
    with torch.inference_mode():
        found = [checked(replace(kernel, name=name), CPU, 5) for _ in range(2)]
    assert found == [None if reason else crf_scan.forward_backward] * 2
    assert [reason in message for message in caplog.messages] == [True] * bool(reason)
    assert torch.equal(state, torch.get_rng_state())


if __name__ == "__main__":
    compare_with_references(CPU, SIZES, [7, 1, 2])
    print("equal")
