import json

import pytest

import lattice


@pytest.fixture
def word_list(tmp_path):
    def write(*words, name="words.txt"):
        (tmp_path / name).write_text("".join(f"{word}\n" for word in words), "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def corpus_file(tmp_path):
    """Write documents as doccano's JSON lines, which can hold any text and any spans."""

    def write(name, *documents):
        records = [
            {"text": d.text}
            | (
                {}
                if d.entities is None
                else {"label": [[e.start, e.end, e.label] for e in d.entities]}
            )
            for d in documents
        ]
        (tmp_path / name).write_text("".join(f"{json.dumps(r)}\n" for r in records), "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def small_slices(monkeypatch):
    """Make the fixture corpus dozens of slices and shards."""
    monkeypatch.setattr("lattice.dataset.splits.SLICE_BYTES", 4000)
    monkeypatch.setattr("lattice.dataset.writing.SHARD_CHARACTERS", 700)


@pytest.fixture
def build_fixtures(fixtures, tmp_path):
    def build(name="data", **options):
        options = {"gaz": [fixtures / "vectors.vec", fixtures / "terms.txt"]} | options
        return lattice.build(fixtures / "corpus", output=tmp_path / name, **options)

    return build
