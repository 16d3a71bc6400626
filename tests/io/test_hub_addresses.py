"""hf:// addresses, against a private cache and a mock hub on 127.0.0.1. Nothing goes out."""

from pathlib import Path

import pytest

from lattice import LatticeError
from lattice.io.hub import local_path
from tests.backbones import test_hub

NAME, hub = test_hub.NAME, test_hub.hub


@pytest.mark.parametrize(
    ("address", "asked"),
    [
        (f"hf://{NAME}@refs/pr/3/w.txt", f"/{NAME}/resolve/refs%2Fpr%2F3/w.txt"),
        (f"hf://models/{NAME}/w.txt", f"/{NAME}/resolve/main/w.txt"),
    ],
)
def test_an_address_means_what_it_does_to_the_hub(hub, address, asked):
    (hub.folder / "w.txt").write_text("words")
    assert local_path(Path(address)).read_text() == "words"
    assert set(hub.paths) == {asked}


def test_a_file_that_was_missing_is_fetched_once_it_is_there(hub):
    with pytest.raises(LatticeError, match="no such file on the hub"):
        local_path(Path(f"hf://{NAME}/w.txt"))
    (hub.folder / "w.txt").write_text("uploaded")
    assert local_path(Path(f"hf://{NAME}/w.txt")).read_text() == "uploaded"


def test_a_wrong_revision_is_named(hub):
    hub.refusal = 404, "RevisionNotFound"
    with pytest.raises(LatticeError, match=f"{NAME} has no revision v9"):
        local_path(Path(f"hf://{NAME}@v9/w.txt"))
