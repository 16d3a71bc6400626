import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import lattice
import lattice_train

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("LATTICE_TOKEN", None)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LATTICE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def cache_of_the_module(tmp_path_factory):
    """Each new lexicon looks over the whole cache, so one that all tests filled would be slow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LATTICE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parent.parent / "fixtures"


@pytest.fixture(scope="session")
def real_data():
    """The folder of public corpora and vectors, which the project may not redistribute."""
    if not os.environ.get("LATTICE_DATA"):
        pytest.skip("LATTICE_DATA does not name a folder of real corpora")
    return Path(os.environ["LATTICE_DATA"])


@pytest.fixture(scope="session")
def run():
    """Run a `lattice` command in this process, and check its exit code."""
    from lattice_cli.main import cli

    def run(*args, stdin=None, code=0):
        result = CliRunner().invoke(cli, list(map(str, args)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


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
    from tests.training.small import NARROW

    output = tmp_path_factory.mktemp("trained") / "model"
    lattice_train.train(dataset, output, epochs=6, device="cpu", settings=NARROW | {"rate": 0.01})
    return output
