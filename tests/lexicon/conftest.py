import pytest

from lattice import Lexicon


@pytest.fixture(autouse=True)
def cache_of_the_test(tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICE_CACHE", f"{tmp_path}-cache")


@pytest.fixture
def write(tmp_path):
    """Put text or bytes in a file, and give its path."""

    def write(content, name="lexicon.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Open one file, and give its words with their vectors as the file has them."""

    def read(content, **options):
        lexicon = Lexicon.open(write(content), normalize="none", **options)
        rows = range(len(lexicon))
        return dict(zip(lexicon.words(rows), lexicon.vectors(rows).tolist(), strict=True))

    return read


@pytest.fixture
def report(write):
    """Open one file, and give what was detected and skipped in it."""
    return lambda content, **options: Lexicon.open(write(content), **options).report["sources"][0]
