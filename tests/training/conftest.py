import pytest
import torch

from lattice_train.backbones.config import SIZES, Size


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(autouse=True)
def tinier_backbones(monkeypatch):
    monkeypatch.setitem(SIZES, "tiny", Size(32, 64, 2, 2))
