import io
import sys

import pytest

from lattice import LatticeError
from tests.corpus.forms import built


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Write text or bytes to a file whose name says nothing of its format."""
    folder = tmp_path_factory.mktemp("saved")

    def save(content, name="corpus"):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def refusal(save):
    """The error that building from this content ends in, whatever the size of the slices."""

    def refusal(content, name="corpus", **options):
        errors = []
        for size in (1, 1 << 20):
            with pytest.raises(LatticeError) as caught:
                built(save(content, name), size, **options)
            errors.append(caught.value)
        assert str(errors[0]) == str(errors[1])
        assert errors[0].hint
        assert name in errors[0].file
        return errors[0]

    return refusal


@pytest.fixture
def pipe(monkeypatch):
    def pipe(content):
        data = content.encode() if isinstance(content, str) else content
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return "-"

    return pipe
