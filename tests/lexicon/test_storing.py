import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from lattice import LatticeError, Lexicon
from lattice.lexicon import cache as caching
from lattice.lexicon.sources import SourceFile

VECTORS = "重庆 3 4\n药店 1 0\n重 8 8\n店 0 2\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that get parsed, in order."""
    names, entries = [], SourceFile._rows
    monkeypatch.setattr(
        SourceFile, "_rows", lambda file, log: names.append(file.name) or entries(file, log)
    )
    return names


@pytest.fixture
def files(write):
    return [write(VECTORS, "a.vec"), write("重庆药店\n北京\n", "terms.txt")]


def contents(lexicon):
    rows = range(len(lexicon))
    return lexicon.words(rows), lexicon.vectors(rows).tolist(), lexicon.match("北京重庆药店")


def flip(path):
    path.chmod(0o644)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_a_file_is_parsed_once_and_its_matrix_stored_once(files, parsed, tmp_path):
    for n, lexicon in enumerate(
        [
            Lexicon.open(files[0]),
            Lexicon.open(files[0], lowercase=True, normalize="none"),
            Lexicon.open(files),
            Lexicon.open(files[0]).extended(files[1]),
        ]
    ):
        lexicon.save(tmp_path / f"saved{n}")
    assert parsed == ["a.vec", "terms.txt"]
    assert len({path.stat().st_ino for path in tmp_path.glob("saved*/vectors-0.bin")}) == 1


@pytest.mark.parametrize("small", [1 << 20, 4], ids=["small", "big"])
def test_a_changed_file_is_compiled_again(write, cache, monkeypatch, small):
    monkeypatch.setattr(caching, "_SMALL", small)
    path = write(VECTORS)
    old, was = Lexicon.open(path), path.stat()
    while path.stat().st_ctime_ns == was.st_ctime_ns:  # a file's clock ticks coarsely
        write(VECTORS.replace("药店", "书店"))
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert "书店" in Lexicon.open(path)
    assert len(list(cache.rglob("source.json"))) == 1
    shutil.rmtree(cache)
    old.save(path.with_name("old"))  # though its cache entry is gone
    assert "药店" in Lexicon.open(path.with_name("old"))


@pytest.mark.parametrize("damage", [flip, Path.unlink, lambda path: path.write_bytes(b"{")])
def test_a_damaged_cache_does_no_harm(files, cache, damage):
    expected = contents(Lexicon.open(files))
    for name in sorted({path.name for path in cache.glob("*/*/*")}):
        for path in [path for path in cache.rglob(name) if path.stat().st_size][:1]:
            path.chmod(0o644)
            damage(path)
        assert contents(Lexicon.open(files)) == expected, name


def test_a_big_array_is_hashed_only_if_it_was_written_to(files, cache, monkeypatch, parsed):
    monkeypatch.setattr(caching, "_SMALL", 0)
    expected = contents(Lexicon.open(files))
    [matrix] = cache.rglob("vectors-0.bin")
    flip(matrix)
    later = matrix.with_name("lexicon.json").stat().st_mtime_ns + 10**9
    os.utime(matrix, ns=(later, later))
    assert contents(Lexicon.open(files)) == expected
    assert parsed == ["a.vec", "terms.txt", "a.vec"]


def test_builds_that_share_the_cache_compile_once(files, parsed):
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(Lexicon.open, [files] * 4))
    assert all(contents(lexicon) == contents(opened[0]) for lexicon in opened)
    assert parsed == ["a.vec", "terms.txt"]


def test_a_failed_compile_leaves_nothing(write, cache):
    with pytest.raises(LatticeError):
        Lexicon.open(write(VECTORS + "坏 1\n"))
    assert not [path for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_a_cache_that_cannot_be_written(files, cache, caplog):
    cache.write_text("a file where the folder should be")
    assert len(Lexicon.open(files)) == 6
    assert "LATTICE_CACHE" in caplog.text


@pytest.mark.parametrize("links", [True, False])
def test_stored_bytes_depend_on_content_alone(files, tmp_path, cache, monkeypatch, links):
    expected = contents(Lexicon.open(files))
    Lexicon.open(files).save(tmp_path / "first")
    shutil.rmtree(cache)
    (tmp_path / "elsewhere").mkdir()
    if not links:
        monkeypatch.setattr(Path, "hardlink_to", Mock(side_effect=OSError("another file system")))
    Lexicon.open([shutil.move(f, tmp_path / "elsewhere") for f in files]).save(tmp_path / "second")
    shutil.rmtree(cache)
    first, second = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("first", "second")
    )
    assert first == second
    assert not any(path.stat().st_mode & 0o222 for path in (tmp_path / "second").glob("*.bin"))
    assert contents(pickle.loads(pickle.dumps(Lexicon.open(tmp_path / "second")))) == expected


@pytest.mark.parametrize("rows", [[5, 1, 4, 1], []])
def test_saving_some_rows(files, tmp_path, write, rows):
    whole = Lexicon.open(files)
    whole.save(tmp_path / "model" / "lexicon", rows)
    part, rows = Lexicon.open(tmp_path / "model"), sorted(set(rows))
    here = range(len(part))
    assert (part.words(here), part.ranks(here).tolist()) == (whole.words(rows), rows)
    for column in ("vectors", "origins", "membership"):
        assert np.array_equal(getattr(part, column)(here), getattr(whole, column)(rows))
    assert len(part.match("北京重庆药店")) == len(rows)
    assert len(part.characters) == 2
    more = Lexicon.open([tmp_path / "model", write("上海\n")])
    assert more.ranks(range(len(more))).tolist() == [*rows, len(whole)]


def test_a_saved_lexicon_names_what_is_wrong_with_it(files, tmp_path):
    Lexicon.open(files).save(saved := tmp_path / "saved")
    with pytest.raises(LatticeError, match="lowercase= cannot change"):
        Lexicon.open(saved, lowercase=True)
    with pytest.raises(LatticeError, match="not empty"):
        Lexicon.open(files).save(saved)
    lexicon = Lexicon.open(saved)
    flip(saved / "vectors-0.bin")
    for check in (lexicon.verify, lambda: Lexicon.open(saved)):
        with pytest.raises(LatticeError, match=r"vectors-0\.bin: damaged"):
            check()
    record = json.loads((saved / "lexicon.json").read_bytes())
    (saved / "lexicon.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(LatticeError, match="format version 99"):
        Lexicon.open(saved)


def test_a_small_lexicon_loads_nothing_heavy(files):
    script = (
        "import sys, lattice; lattice.Lexicon.open(sys.argv[1:]).match('重庆');"
        "print({'gensim', 'numba', 'pyarrow', 'pygtrie', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *files]).strip() == b"set()"
