"""A run says when it waits for numba."""

import numba
import torch

from lattice_train.nn.kernels.dispatch import explaining_compilation


def test_only_real_compiling_is_told_and_only_once(caplog):
    caplog.set_level("INFO", "lattice_train")
    double = numba.njit(lambda x: 2 * x)
    for expected in (1, 0):
        caplog.clear()
        with explaining_compilation(torch.device("cpu")):
            assert double(1) == double(1.0)
        assert caplog.text.count("Compiling kernels") == expected
