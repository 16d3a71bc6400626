"""The cache keeps to its limit, and evicting harms nothing."""

import os
import pickle
import subprocess
import sys

import pytest

import lattice
from lattice import LatticeError, Lexicon
from lattice.io.cache import Hold, cache_folder, cache_limit, trim


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(cache, number, last_use):
    """An entry of frozen states that takes 1 MB."""
    folder = cache / "states" / f"{number:032x}-1"
    Hold(folder).release()
    folder.mkdir(exist_ok=True)
    (folder / "states.npy").write_bytes(bytes(10**6))
    os.utime(folder.with_suffix(".used"), (last_use, last_use))
    return folder


def compile_list(path, word="重庆"):
    path.write_text(f"{word}\n药店\n", "utf-8")
    assert word in Lexicon.open(path)


@pytest.mark.skipif(sys.platform != "linux", reason="this is Linux's place")
def test_the_usual_place(tmp_path, monkeypatch):
    monkeypatch.delenv("LATTICE_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_folder() == tmp_path / ".cache" / "flat-lattice"


def test_the_limit_is_a_size(monkeypatch, fixtures):
    for given, size in {"": 2e10, "0": 0, "1.5": 1.5e9, "500 mb": 5e8, "2T": 2e12}.items():
        monkeypatch.setenv("LATTICE_CACHE_LIMIT", given)
        assert cache_limit() == size
    monkeypatch.setenv("LATTICE_CACHE_LIMIT", "-1")
    with pytest.raises(LatticeError, match="LATTICE_CACHE_LIMIT"):
        Lexicon.open(fixtures / "terms.txt")


def test_the_least_recently_used_go_first(cache, monkeypatch):
    used_again, oldest, newest = (entry(cache, number, 100 + number) for number in range(3))
    Hold(used_again).release()
    monkeypatch.setenv("LATTICE_CACHE_LIMIT", "2.5MB")
    trim()
    assert [folder.exists() for folder in (used_again, oldest, newest)] == [True, False, True]
    monkeypatch.setattr("lattice.io.cache.MAX_ENTRIES", 1)
    trim()
    assert {path.stem for path in used_again.parent.iterdir()} == {used_again.name}


def test_a_file_that_entries_share_counts_once(cache, monkeypatch):
    first, second = entry(cache, 1, 100), entry(cache, 2, 200)
    (first / "states.npy").unlink()
    (first / "states.npy").hardlink_to(second / "states.npy")
    monkeypatch.setenv("LATTICE_CACHE_LIMIT", "1.5MB")
    trim()
    assert first.exists()


@pytest.mark.parametrize("same_name", [False, True])
def test_temporary_word_lists_do_not_pile_up(cache, tmp_path, same_name):
    for number, word in enumerate(["重庆", "兰州", "西宁", "合肥"]):
        compile_list(path := tmp_path / f"words{0 if same_name else number}.txt", word)
        path.unlink()
    assert len({path.stem for path in (cache / "lexicons").iterdir()}) == 2


def test_evicting_harms_no_dataset_no_open_lexicon_and_no_other_file(
    cache, fixtures, tmp_path, monkeypatch
):
    dataset = lattice.build(
        fixtures / "corpus", gaz=fixtures / "vectors.vec", output=tmp_path / "d"
    )
    in_use = Lexicon.open(fixtures / "terms.txt")
    (mine := cache / "lexicons" / "mine").mkdir()
    monkeypatch.setenv("LATTICE_CACHE_LIMIT", "0")
    compile_list(tmp_path / "words.txt")
    assert not list(cache.rglob("vectors-0.bin"))
    dataset.verify()
    assert "人和药店" in pickle.loads(pickle.dumps(in_use))  # as a worker process opens it
    assert mine.exists()


def test_another_process_holds_its_entry_until_it_is_killed(cache, monkeypatch):
    folder = entry(cache, 1, 100)
    monkeypatch.setenv("LATTICE_CACHE_LIMIT", "0")
    program = "import sys, lattice.io.cache as c; held = c.Hold(c.Path(sys.argv[1])); input(1)"
    command = [sys.executable, "-c", program, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.read(1) == b"1"
        trim()
        assert folder.exists()
        holder.kill()
    trim()
    assert not folder.exists()
