"""On Python 3.14 the package is installed without gensim."""

import pickle
import sys


def test_what_needs_gensim_says_so(run, fixtures, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    (model := tmp_path / "words.model").write_bytes(pickle.dumps({}))
    for command in (
        ["vectors", fixtures / "corpus", "--unit", "character", "-o", tmp_path / "out.vec"],
        ["lexicon", model, "--gaz-format", "gensim"],
    ):
        assert "needs gensim, which is not installed" in run(*command, code=1).stderr
