"""Each kind of stored folder is known for what it is, where another kind is wanted."""

import shutil
from pathlib import Path

import pytest

import lattice
import lattice_train
from lattice import LatticeError

HERE = Path(__file__).parent
FOLDERS = {
    "a dataset": HERE / "v2" / "dataset",
    "a model": HERE / "v2" / "flat",
    "an exported model": HERE / "v2" / "exported",
    "a backbone": HERE / "backbones" / "v1",
    "a lexicon": HERE / "v2" / "lexicon",
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_an_error_says_what_the_folder_is(kind, tmp_path):
    data, output = FOLDERS["a dataset"], tmp_path / "m"
    for wanted, opening in {
        "a dataset": lattice.Dataset,
        "a model": lambda folder: lattice_train.train(data, output, init=folder),
        "a backbone": lattice_train.load_backbone,
    }.items():
        if wanted != kind:
            with pytest.raises(LatticeError, match=f"not {wanted}, but {kind}"):
                opening(FOLDERS[kind])


@pytest.mark.parametrize("kind", FOLDERS)
def test_it_is_never_read_as_a_corpus(kind, run, fixtures, tmp_path):
    shutil.copytree(FOLDERS[kind], tmp_path / "ours")
    (tmp_path / "posts.txt").write_text("李白来了\n", "utf-8")
    assert len(run("predict", fixtures / "dictionary.csv", tmp_path).stdout.splitlines()) == 1
    with pytest.raises(LatticeError, match="that flat-lattice wrote"):
        lattice.build(tmp_path / "ours", gaz=fixtures / "terms.txt", output=tmp_path / "data")
