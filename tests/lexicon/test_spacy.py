import json
import sys

import msgspec
import numpy as np
import pytest

from lattice import LatticeError, Lexicon
from lattice.lexicon.formats.models import string_hashes

ROWS = {"重庆": 1, "人和药店": 0, "成都": 1}


@pytest.fixture
def vocab(tmp_path, monkeypatch):
    """An installed pipeline, which fails if it is imported."""
    package = tmp_path / "site" / "zh_tiny_md"
    (vocab := package / "zh_tiny_md-1.0" / "vocab").mkdir(parents=True)
    (package / "__init__.py").write_text("raise AssertionError")
    for folder in (package, vocab.parent):
        (folder / "meta.json").write_text("{}")
    table = dict(zip(string_hashes([*ROWS]).tolist(), ROWS.values(), strict=True))
    (vocab / "key2row").write_bytes(msgspec.msgpack.encode({92: 0} | table))
    (vocab / "strings.json").write_text(json.dumps(sorted([*ROWS, "", "xxxx"])))
    with (vocab / "vectors").open("wb") as file:
        np.save(file, np.array([[1, 2], [3, 4]], np.float32))
    monkeypatch.syspath_prepend(package.parent)
    return vocab


def test_the_hashes_that_spacy_documents():
    assert string_hashes(["coffee", "spacy"]).tolist() == [
        3197928453018144401,
        10639093010105930009,
    ]


def test_a_pipeline_by_its_name_or_its_folder(vocab, write, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)  # so that importing it would fail
    for source in ("zh_tiny_md", vocab.parent, vocab.parent.parent):
        lexicon = Lexicon.open([source, write("重庆成都\n")], normalize="none")
        assert lexicon.words(range(4)) == [*ROWS, "重庆成都"]
        assert lexicon.vectors(range(4)).tolist() == [[3, 4], [1, 2], [3, 4], [3, 4]]
        found = lexicon.report["sources"][0]
        assert (found["name"], found["skipped"]) == ("zh_tiny_md-1.0", {"symbols": 1})
    assert len(Lexicon.open("zh_tiny_md", max_words=2)) == 2
    assert "zh_tiny_md" not in sys.modules


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("key2row", b"\x80", "no table of word vectors"),
        ("key2row", b"\x81\x01\x07", "damaged"),
        ("key2row", b"\x81", "damaged"),
        ("strings.json", b"[1]", "damaged"),
        ("vectors", b"", "damaged"),
        ("vectors", b"\x80\x04 a pickle", "damaged"),
    ],
)
def test_a_pipeline_with_no_usable_vectors(vocab, name, content, message):
    (vocab / name).write_bytes(content)
    with pytest.raises(LatticeError, match=message):
        Lexicon.open("zh_tiny_md")


def test_a_pipeline_that_is_not_installed():
    with pytest.raises(LatticeError, match="spacy download zh_core_none_md"):
        Lexicon.open("zh_core_none_md")
