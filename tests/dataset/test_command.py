import shutil
import subprocess
import sys

from lattice import Dataset
from tests.dataset.folders import contents, names


def test_the_bare_command_builds_the_current_folder(run, fixtures, tmp_path, monkeypatch):
    shutil.copytree(fixtures / "corpus", tmp_path, dirs_exist_ok=True)
    shutil.copy(fixtures / "terms.txt", tmp_path / "train-terms.txt")
    (tmp_path / "train.py").write_text("print('训练')\n", "utf-8")
    monkeypatch.chdir(tmp_path)
    summary = run("build", "--gaz", "train-terms.txt").stdout
    assert "Train    train.bmes (columns, BMES, utf-8)\nDev      dev.bmes" in summary
    first = contents(tmp_path / "lattice-data")
    run("build", "--gaz", "train-terms.txt")
    assert contents(tmp_path / "lattice-data") == first


def test_with_no_corpus_it_compiles_and_says_what_next(run, fixtures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATTICE_CACHE", str(tmp_path / "cache"))
    summary = run("build", "--gaz", fixtures / "vectors.vec").stdout
    assert "The lexicon is compiled" in summary
    assert "vectors.vec CORPUS" in summary
    assert names(tmp_path) == ["cache"]


def test_the_summary_tells_what_was_skipped_repaired_and_cut(run, tmp_path, word_list):
    corpus = tmp_path / "a.txt"
    corpus.write_text("重 I-LOC\n庆 I-LOC\n， O\n药 O\n店 O\n\n山 O\n", "utf-8")
    gaz = word_list("重庆", "药店", "重庆")
    result = run("build", "--gaz", gaz, "--train", corpus, "-o", tmp_path / "d", "--max-chars", 4)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "skipped, repeated: 1" in lines
    assert "tags that continue no entity, read as opening one: 1" in lines
    assert "documents cut into windows: 1" in lines
    assert "train 2 3 6 2 1" in lines
    assert "Words 2 distinct; vectors: 2 random" in lines
    assert "a.txt, line 1" in result.stderr
    assert Dataset(tmp_path / "d").max_chars == 4


def test_a_corpus_on_standard_input(run, tmp_path, word_list):
    gaz, rows = word_list("重庆"), "重 B-LOC\n庆 E-LOC\n"
    run("build", "--gaz", gaz, "-", "-o", tmp_path / "d", stdin=rows.encode())
    assert [d.text for d in Dataset(tmp_path / "d").documents("train")] == ["重庆"]


def test_without_a_lexicon_it_says_so(run, fixtures, tmp_path):
    assert "--gaz" in run("build", fixtures / "corpus", "-o", tmp_path / "d", code=1).stderr


def test_a_build_loads_no_heavy_library(fixtures, tmp_path):
    arguments = [
        "build",
        "--gaz",
        fixtures / "vectors.vec",
        fixtures / "corpus",
        "-o",
        tmp_path / "d",
    ]
    command = [sys.executable, "-X", "importtime", "-m", "lattice_cli", *arguments]
    log = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pyarrow" in loaded
    assert not loaded & {"torch", "gensim", "pygtrie", "pandas", "numba", "distributed"}
