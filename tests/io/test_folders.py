"""Replacing a folder: only what we wrote is ever deleted, on any system and under any name."""

import errno
import logging
import os
import shutil
from pathlib import Path

import pytest

import lattice
from lattice import LatticeError
from lattice.io.folders import check_replaceable, staged
from lattice.tagging.manifest import EXPORTED, MODEL
from tests.dataset.folders import contents, names
from tests.io.windows import imitate_windows

STORED = Path(__file__).parents[1] / "stored" / "v1"
TINY = {"width": 16, "heads": 2, "feed_forward": 16}


@pytest.fixture
def build(fixtures, tmp_path):
    def build(output=tmp_path / "out", gaz=fixtures / "terms.txt", **options):
        corpus = options.pop("train", fixtures / "corpus" / "dev.bmes")
        return lattice.build(train=corpus, gaz=gaz, output=output, jobs=1, **options)

    return build


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")


def write_model(target):
    with staged(target, MODEL) as stage:
        shutil.copytree(STORED / "flat", stage, dirs_exist_ok=True)


ANYWHERE = [
    "out/notes.txt",
    "out/lexicon/notes.txt",
    "out/lexicon/sogou.bin",
    "out/lexicon/deep/er/lexicon.json",
    ".out.old",
    ".out.old/notes.txt",
    ".out.old/vocab.txt",
    ".out.old/0123456789abcdef/notes.txt",
    ".out.staging",
    ".out.staging/notes.txt",
    ".out.staging/lexicon/notes.txt",
]


@pytest.mark.parametrize(
    "mine", [*ANYWHERE, "out/train/notes.txt", "out/train/part-00001.parquet", "out/test"]
)
def test_a_users_file_stops_a_build(build, tmp_path, mine):
    shutil.copytree(STORED / "dataset", tmp_path / "out")
    if (tmp_path / mine).is_dir():
        shutil.rmtree(tmp_path / mine)
    put(tmp_path / mine)
    before = contents(tmp_path)
    with pytest.raises(LatticeError, match="Move or delete it yourself"):
        build()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("mine", [*ANYWHERE, "out/vocab.txt"])
def test_a_users_file_stops_a_model(tmp_path, mine):
    write_model(tmp_path / "out")
    put(tmp_path / mine)
    before = contents(tmp_path)
    with pytest.raises(LatticeError, match="Move or delete it yourself"):
        write_model(tmp_path / "out")
    assert contents(tmp_path) == before


def test_a_backup_a_link_and_another_folder_are_the_users(build, tmp_path):
    shutil.copytree(build().path, tmp_path / ".out.old")
    with pytest.raises(LatticeError, match=r"\.out\.old: holds"):
        build()
    (tmp_path / ".out.old").rename(tmp_path / "backup")
    (tmp_path / "out/vocab.txt").unlink()
    (tmp_path / "out/vocab.txt").symlink_to(tmp_path / "backup/vocab.txt")
    with pytest.raises(LatticeError, match=r"holds vocab\.txt \(a link\)"):
        build()
    put(tmp_path / "other/vocab.txt")
    with pytest.raises(LatticeError, match="is not a dataset"):
        build(tmp_path / "other")


@pytest.mark.parametrize("name", ["vocab.txt", "train/part-00000.parquet"])
def test_an_edited_file_protects_its_dataset(build, tmp_path, name):
    (build().path / name).write_text("edited")
    before = contents(tmp_path)
    with pytest.raises(LatticeError, match=rf"(?s)its {name} has changed.*add overwrite=True"):
        build()
    assert contents(tmp_path) == before
    build(overwrite=True).verify()


def test_an_edited_list_protects_its_export(tmp_path):
    export = shutil.copytree(STORED.with_name("v2") / "exported", tmp_path / "out")
    check_replaceable(export, EXPORTED)
    put(export / "never.csv")
    with pytest.raises(LatticeError, match=r"its never\.csv has changed"):
        check_replaceable(export, EXPORTED)
    check_replaceable(export, EXPORTED, overwrite=True)
    put(export / "notes.txt")
    with pytest.raises(LatticeError, match="Move or delete it yourself"):
        check_replaceable(export, EXPORTED, overwrite=True)


def test_a_file_that_arrives_during_the_work_is_kept(tmp_path):
    write_model(tmp_path / "out")
    with pytest.raises(LatticeError, match="notes"), staged(tmp_path / "out", MODEL):
        for folder in ("out/lexicon", ".out.old", ".out.staging"):
            put(tmp_path / folder / "notes.txt")
    assert len(list(tmp_path.rglob("notes.txt"))) == 3


def test_our_own_are_replaced_and_leave_nothing(build, tmp_path):
    shutil.copytree(STORED / "dataset", tmp_path / "out")
    put(tmp_path / "out/lexicon/.DS_Store")
    assert build().splits == ("train",)
    shutil.copytree(STORED / "bert-flat", tmp_path / "model")
    shutil.copytree(STORED / "interrupted/staging", tmp_path / ".model.staging")
    write_model(tmp_path / "model")
    assert contents(tmp_path / "model") == contents(STORED / "flat")
    assert names(tmp_path) == ["model", "out"]


def test_the_current_folder_is_not_replaced(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LatticeError, match="folder that this command runs in"):
        build(".")


@pytest.mark.parametrize("volume", ["read-only parent", "mount", "bind mount"])
def test_a_folder_that_cannot_be_renamed_is_filled(build, tmp_path, monkeypatch, volume):
    expected = contents(build(tmp_path / "expected").path)
    (target := tmp_path / "parent" / "out").mkdir(parents=True)

    def refusing(real, refused):
        def call(path, *rest, **options):
            if refused(Path(path)):
                raise OSError(errno.EBUSY if "mount" in volume else errno.EROFS, "refused")
            return real(path, *rest, **options)

        return call

    monkeypatch.setattr("lattice.io.folders._exchange", lambda *_: False)
    monkeypatch.setattr(os, "rename", refusing(os.rename, target.__eq__))
    if volume == "mount":
        (target / "lost+found").mkdir()
        monkeypatch.setattr(os.path, "ismount", target.__eq__)
    if volume == "read-only parent":  # imitated, because root may write anywhere
        monkeypatch.setattr(os, "access", lambda path, mode: path != target.parent)
        monkeypatch.setattr(os, "mkdir", refusing(os.mkdir, lambda p: p.parent == target.parent))
    for max_chars in (5, 256):
        build(target, max_chars=max_chars)
    assert contents(target) == expected
    assert names(target.parent) == ["out"]
    assert set(names(target)) - {"lost+found"} == set(names(tmp_path / "expected"))


def test_windows_builds_again_and_again(build, tmp_path, monkeypatch):
    imitate_windows(monkeypatch)
    for options in ({}, {}, {}, {"matched_only": True}, {"gaz": tmp_path / "out"}):
        build(**options)
        assert names(tmp_path) == ["out"]
    open_dataset = lattice.Dataset(tmp_path / "out")
    open_dataset.verify()
    with pytest.raises(LatticeError, match="close whatever has its files open"):
        build()
    lattice.Dataset(tmp_path / "out").verify()


def train(data, output, **options):
    lattice_train = pytest.importorskip("lattice_train")
    return lattice_train.train(data, output, device="cpu", settings=TINY, **options)


def test_windows_saves_again_after_resuming(build, tmp_path, monkeypatch):
    def interrupt(metrics):
        if metrics["epoch"] == 2:
            raise KeyboardInterrupt

    imitate_windows(monkeypatch)
    data = build()
    with pytest.raises((KeyboardInterrupt, LatticeError)):
        train(data, tmp_path / "model", epochs=4, on_epoch=interrupt)
    train(data, tmp_path / "model", epochs=4, resume=True)
    train(data, tmp_path / "model", epochs=1)
    assert names(tmp_path) == ["model", "out"]


def test_paths_whose_bytes_are_gbk(run, fixtures, tmp_path, monkeypatch):
    name = os.fsdecode("语料".encode("gbk"))
    try:
        (folder := tmp_path / name).mkdir()
    except OSError:
        pytest.skip("this file system takes only Unicode names")
    monkeypatch.setenv("LATTICE_CACHE", str(folder / "cache"))
    for package in ("lattice", "lattice_train"):  # xdist cannot report a log that holds such a name
        monkeypatch.setattr(logging.getLogger(package), "propagate", False)
    corpus = shutil.copy(fixtures / "corpus" / "dev.bmes", folder / f"{name}.bmes")
    gaz = shutil.copy(fixtures / "terms.txt", folder / f"{name}.txt")
    run("build", "--train", corpus, "--gaz", gaz, "-o", data := folder / name)
    assert lattice.Dataset(data).manifest["splits"]["train"]["documents"] == 80
    run("check", data, "--json")
    for _ in range(2):
        run("inspect", data, "--html", folder / f"{name}.html")
    train(data, model := folder / f"{name}-model", epochs=1)
    assert "重庆" in run("predict", model, "--device", "cpu", stdin="重庆").stdout
