import pytest

import lattice
from tests.serving.servers import Held


@pytest.fixture(scope="session")
def dictionary(fixtures):
    return lattice.Tagger.load(fixtures / "dictionary.csv")


@pytest.fixture
def held(dictionary):
    tagger = Held(dictionary)
    yield tagger
    tagger.release.set()
