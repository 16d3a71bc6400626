import errno
import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import lattice
from lattice import Dataset, Document, Entity, LatticeError
from lattice.corpus.slices import Slice
from lattice.dataset import writing
from lattice.io.folders import staging_folder
from tests.dataset.folders import contents, names

# Builds in small slices, and is killed as it is about to rename a file or folder of this name.
KILLED = """
import fnmatch, os, signal, sys
import lattice, lattice.dataset.writing, lattice.dataset.splits
lattice.dataset.splits.SLICE_BYTES, lattice.dataset.writing.SHARD_CHARACTERS = 4000, 700
fixtures, output, pattern, spared = sys.argv[1:]
left = iter(range(int(spared)))
def hook(event, arguments):
    if event == "os.rename" and fnmatch.fnmatch(arguments[1], pattern) and next(left, -1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
gaz = [f"{fixtures}/vectors.vec", f"{fixtures}/terms.txt"]
lattice.build(f"{fixtures}/corpus", gaz=gaz, output=output, jobs=1)
"""


@pytest.fixture
def work(monkeypatch):
    """Lists the slices that are read and the shards that are encoded."""
    done = []
    for owner, name in ((Slice, "read"), (writing, "parquet_bytes")):

        def counted(argument, name=name, real=getattr(owner, name)):  # noqa: B008
            done.append(name)
            return real(argument)

        monkeypatch.setattr(owner, name, counted)
    return done


@pytest.mark.parametrize(
    ("pattern", "spared", "reused"),
    [
        ("*.matched", 5, lambda slices, shards: 5),
        ("*.parquet", 3, lambda slices, shards: slices + 3),
        ("*/embeddings.npy", 0, lambda slices, shards: slices + shards),
        ("*/manifest.json", 0, lambda slices, shards: 0),
    ],
)
def test_a_killed_build(
    build_fixtures, small_slices, fixtures, tmp_path, work, pattern, spared, reused
):
    expected = contents(build_fixtures("expected", jobs=1).path)
    slices, shards = work.count("read"), work.count("parquet_bytes")
    earlier = contents(build_fixtures(max_chars=9, jobs=1).path)
    command = [sys.executable, "-c", KILLED, fixtures, tmp_path / "data", pattern, str(spared)]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert contents(tmp_path / "data") == earlier
    with pytest.raises(LatticeError, match="not a dataset"):
        Dataset(staging_folder(tmp_path / "data"))

    work.clear()
    assert contents(build_fixtures(jobs=1).path) == expected
    assert len(work) == slices + shards - reused(slices, shards)
    assert names(tmp_path) == ["data", "expected"]


def failing_at(monkeypatch, step, error):
    """Raise `error` in place of the completion of the file that is `step` files in."""
    steps, real = count(), Path.replace

    def replace(path, target):
        if next(steps) >= step:
            raise error
        return real(path, target)

    monkeypatch.setattr(Path, "replace", replace)


def test_a_disk_that_fills_at_any_step(tmp_path, word_list, corpus_file):
    corpus = corpus_file("train.jsonl", Document("重庆人和药店", (Entity(0, 2, "LOC"),)))
    options = {"gaz": word_list("重庆"), "output": tmp_path / "data"}
    expected = contents(lattice.build(corpus, **options).path)
    for step in count():
        earlier = contents(lattice.build(corpus, max_chars=3, **options).path)
        with pytest.MonkeyPatch.context() as patch:
            failing_at(patch, step, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
            try:
                lattice.build(corpus, **options)
                break
            except OSError:
                assert contents(tmp_path / "data") == earlier
        assert contents(lattice.build(corpus, **options).path) == expected
    assert step > 6


def test_a_write_that_the_system_refuses_gets_a_message(build_fixtures, fixtures, tmp_path):
    resource = pytest.importorskip("resource")
    earlier = contents(build_fixtures(gaz=fixtures / "vectors.vec", max_chars=9).path)
    arguments = ["--gaz", fixtures / "vectors.vec", fixtures / "corpus", "-o", tmp_path / "data"]
    done = subprocess.run(
        [sys.executable, "-m", "lattice_cli", "build", *arguments],
        capture_output=True,
        encoding="utf-8",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )
    assert done.returncode == 1
    assert "Free some space" in done.stderr
    assert "Traceback" not in done.stderr
    assert contents(tmp_path / "data") == earlier


def interrupt(build, step):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        failing_at(patch, step, KeyboardInterrupt())
        build()


def test_damaged_work_is_done_again(build_fixtures, tmp_path):
    expected = contents(build_fixtures("expected").path)
    interrupt(build_fixtures, step=10)
    left = list(staging_folder(tmp_path / "data").glob("*/*"))
    assert {path.suffix for path in left} == {".matched", ".ids", ".parquet", ".json"}
    for path in left:
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
    assert contents(build_fixtures().path) == expected


@pytest.mark.parametrize("change", ["corpus", "lexicon", "vocabulary", "windows"])
def test_stale_work_is_not_reused(tmp_path, word_list, corpus_file, change):
    def build(name, change=None):
        text = "药店人和重庆" if change == "corpus" else "重庆人和药店"
        return lattice.build(
            corpus_file("train.jsonl", Document(text)),
            gaz=word_list("重庆", "人和" if change == "lexicon" else "药店"),
            vocab=word_list("[UNK]", "重" if change == "vocabulary" else "庆", name="vocab.txt"),
            max_chars=4 if change == "windows" else 5,
            output=tmp_path / name,
        )

    expected, stale = build("expected", change), build("stale")
    assert expected.shards("train")[0].sha256 != stale.shards("train")[0].sha256
    interrupt(lambda: build("data"), step=4)
    assert contents(build("data", change).path) == contents(expected.path)


def test_the_work_of_an_earlier_release_is_ours_to_clear(build_fixtures, tmp_path):
    (work := staging_folder(tmp_path / "data") / f"work-{'0' * 16}").mkdir(parents=True)
    for suffix in (".draft", ".ids", ".parquet", ".json"):
        (work / f"{'a' * 32}{suffix}").touch()
    build_fixtures().verify()
    assert names(tmp_path) == ["data"]


def test_two_builds_that_share_an_empty_cache(fixtures, tmp_path):
    command = [sys.executable, "-m", "lattice_cli", "build", "--gaz", fixtures / "vectors.vec"]
    env = os.environ | {"LATTICE_CACHE": str(tmp_path / "cache")}
    builds = [
        subprocess.Popen([*command, fixtures / "corpus", "-o", tmp_path / name], env=env)
        for name in "ab"
    ]
    assert [build.wait() for build in builds] == [0, 0]
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
