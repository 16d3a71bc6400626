"""The Triton kernel: interpreted and compiled with no GPU, and run on one if there is one."""

import os
import subprocess
import sys

import pytest
import torch

from lattice_train.nn.kernels.crf import checked, random_problem, scan, triton_kernel


def compare_with_the_scan(kernel, device, tags, lengths):
    """More strictly than the kernel checks itself, and on other inputs."""
    for scale, barred in ((1, 0), (1, 0.3), (1e4, 0)):
        _, _, *transitions = random_problem(tags, torch.manual_seed(tags))
        emissions = scale * torch.randn(len(lengths), max(lengths), tags)
        emissions[..., 1:] += (torch.rand_like(emissions[..., 1:]) >= barred).log()
        arguments = [x.to(device) for x in (emissions, torch.tensor(lengths), *transitions)]
        slack = 2e-4 if scale == 1 else 0.1  # the scan is the less exact where scores are huge
        torch.testing.assert_close(kernel(*arguments), scan(*arguments), atol=slack, rtol=1e-4)


def test_the_interpreted_kernel_equals_the_scan():
    """Triton reads the variable when it is imported, so this needs a process of its own."""
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "tests.training.test_kernels"]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True)
    assert (done.returncode, done.stdout.split()) == (0, [b"equal"]), done.stderr.decode()


@pytest.mark.parametrize("architecture", [80, 90])
def test_the_kernel_compiles(architecture, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from lattice_train.nn.kernels.crf_triton import forward_backward_kernel as kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = {"lengths": "*i64", "n": "i32", "tags": "i32", "BLOCK": "constexpr"}
    signature = {argument: types.get(argument, "*fp32") for argument in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": 16})
    compiled = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", architecture, 32))
    assert f".target sm_{architecture}" in compiled.asm["ptx"] and compiled.asm["cubin"]


@pytest.mark.gpu
@pytest.mark.parametrize("tags", [5, 33, 125])
def test_the_kernel_on_a_gpu_equals_the_scan(tags):
    gpu = torch.device("cuda")
    assert not triton_kernel(gpu, 129)
    compare_with_the_scan(triton_kernel(gpu, tags), gpu, tags, [100, 1, 2, 37, 100])


def slightly_wrong(*arguments):
    log_z, marginals, pairs = scan(*arguments)
    return log_z, marginals, pairs * 1.02


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("lattice_train.nn.kernels.crf:scan", None),
        ("tests.training.test_kernels:slightly_wrong", "differ"),
        ("no_triton_here:kernel", "No module named 'no_triton_here'"),
    ],
)
def test_a_kernel_that_fails_its_check_gives_way_with_a_warning(name, reason, caplog):
    state = torch.get_rng_state()
    assert checked(name, torch.device("cpu"), 5) == (None if reason else scan)
    assert [reason in message for message in caplog.messages] == [True] * bool(reason)
    assert torch.equal(state, torch.get_rng_state())


if __name__ == "__main__":
    from lattice_train.nn.kernels.crf_triton import forward_backward

    for tags in (5, 33):
        compare_with_the_scan(forward_backward, "cpu", tags, [7, 1, 2])
    print("equal")
