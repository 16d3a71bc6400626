"""The rule for every output file: nothing of the user's is lost."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from lattice import LatticeError
from lattice.io.outputs import writing
from tests.dataset.folders import contents, names

STORED = Path(__file__).parents[1] / "stored" / "v1"


def write(path, text, **options):
    with writing(path, **options) as partial:
        partial.write_text(text)


@pytest.fixture(params=["attributes", "no attributes"])
def out(request, tmp_path, monkeypatch):
    if request.param == "no attributes":
        monkeypatch.delattr(os, "setxattr", raising=False)
    return tmp_path / "new" / "out.csv"


def test_a_link_to_itself_is_explained(run, fixtures, tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    terms, corpus = fixtures / "dictionary.csv", fixtures / "corpus"
    for command in (["predict", terms, corpus / "dev.bmes"], ["build", "--gaz", terms, corpus]):
        assert "symbolic links" in run(*command, "-o", loop, code=1).output


def test_a_file_is_replaced_until_it_is_edited(out):
    write(out, "first")
    write(out, "again")
    out.write_text("AGAIN")
    with pytest.raises(LatticeError, match="add overwrite=True"), writing(out):
        pytest.fail("the work was begun")
    assert out.read_text() == "AGAIN"
    write(out, "third", overwrite=True)
    write(out, "fourth")
    assert contents(out.parent) == {"out.csv": b"fourth"}


def test_an_edit_during_the_work_is_kept(out):
    write(out, "first")
    with pytest.raises(LatticeError, match="was edited"), writing(out):
        out.write_text("corrected")
    assert contents(out.parent) == {"out.csv": b"corrected"}


def test_only_an_empty_file_of_anothers_is_replaced(tmp_path):
    (tmp_path / "empty").touch()
    write(tmp_path / "empty", "ours")
    (tmp_path / "sogou.vec").write_text("downloaded")
    with pytest.raises(LatticeError, match="not written by flat-lattice"):
        write(tmp_path / "sogou.vec", "ours")
    assert contents(tmp_path) == {"empty": b"ours", "sogou.vec": b"downloaded"}


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    write(source := tmp_path / "corpus" / "in.txt", "ours, and now an input")
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for output, read in [
        (source, source.parent),
        *((tmp_path / n, source) for n in ("soft", "hard")),
    ]:
        with pytest.raises(LatticeError, match="a file that is read from"):
            write(output, "", overwrite=True, inputs=[tmp_path / "missing", read])
    with pytest.raises(LatticeError, match="a folder, where a file is needed"):
        write(tmp_path, "")


@pytest.mark.parametrize("name", ["model.safetensors", "model.json", "lexicon/lexicon.json"])
def test_a_part_of_a_stored_folder_is_never_replaced(tmp_path, name):
    model = shutil.copytree(STORED / "flat", tmp_path / "model")
    with pytest.raises(LatticeError, match=r"would replace a file of a (model|lexicon)"):
        write(model / name, "", overwrite=True)
    assert contents(model) == contents(STORED / "flat")
    for _ in range(2):
        write(model / "report.html", "beside its parts", inputs=[model])


def test_a_links_target_is_written_and_keeps_its_mode(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    write(link, "first")
    (tmp_path / "target").chmod(0o660)
    write(link, "second")
    assert link.is_symlink()
    assert (link.read_text(), stat.S_IMODE(link.stat().st_mode)) == ("second", 0o660)


def test_an_open_file_is_appended_to_and_a_pipe_stays_one(tmp_path):
    (tmp_path / "all").write_text("earlier\n")
    with (tmp_path / "all").open("a") as file:
        (tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        write(tmp_path / "link", "later\n")
    assert (tmp_path / "all").read_text() == "earlier\nlater\n"
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe", "through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)
    assert names(tmp_path) == ["all", "link", "pipe"]


def test_a_name_may_be_as_long_as_the_system_allows(tmp_path):
    write(path := tmp_path / f"{'名' * 83}.csv", "a")
    assert path.read_text() == "a"
