import pytest
import torch

import lattice
import lattice_train
from lattice_train.backbones.config import SIZES, Size
from tests.training.small import NARROW


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(autouse=True)
def tinier_backbones(monkeypatch):
    monkeypatch.setitem(SIZES, "tiny", Size(32, 64, 2, 2))


@pytest.fixture(scope="session")
def dataset(fixtures, tmp_path_factory):
    output = tmp_path_factory.mktemp("fixtures") / "data"
    return lattice.build(fixtures / "corpus", gaz=fixtures / "vectors.vec", output=output)


@pytest.fixture(scope="session")
def prebuilt(fixtures):
    """A smaller dataset that is in the repository, and has a word list beside its vectors."""
    return lattice.Dataset(fixtures.parent / "tests" / "stored" / "v1" / "dataset")


@pytest.fixture(scope="session")
def model(dataset, tmp_path_factory):
    output = tmp_path_factory.mktemp("trained") / "model"
    lattice_train.train(dataset, output, epochs=6, device="cpu", settings=NARROW | {"rate": 0.01})
    return output
