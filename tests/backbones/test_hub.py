"""Names on the hub, against a private cache and a stand-in for the download. Nothing goes out."""

import json
import shutil
from unittest.mock import Mock

import pytest
import torch

from lattice.errors import LatticeError
from lattice_train.backbones.checkpoints import find_checkpoint, load_backbone
from tests.backbones.tiny import write_checkpoint

huggingface_hub = pytest.importorskip("huggingface_hub")
constants = pytest.importorskip("huggingface_hub.constants")
errors = pytest.importorskip("huggingface_hub.errors")

NAME, COMMIT = "example/bert", "c" * 40
IDS = torch.tensor([[0, 1, 2]])


@pytest.fixture(autouse=True)
def snapshot(tmp_path, monkeypatch):
    """Where an empty cache, with the network off, would keep the model's files."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model = tmp_path / "cache" / "models--example--bert"
    (model / "refs").mkdir(parents=True)
    (model / "refs" / "main").write_text(COMMIT)
    (model / "snapshots" / COMMIT).mkdir(parents=True)
    return model / "snapshots" / COMMIT


@pytest.fixture
def published(tmp_path, snapshot, monkeypatch):
    """A folder whose files are served as the hub's."""
    folder = write_checkpoint(tmp_path / "published", "bert", "甲乙丙")

    def download(name, file, revision):
        assert (name, revision) == (NAME, None if "config" in file else COMMIT)
        if not (folder / file).exists():
            raise errors.EntryNotFoundError(file)
        return shutil.copy(folder / file, snapshot / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", Mock(side_effect=download))
    return folder


@pytest.mark.parametrize("indexed", [False, True])
def test_a_model_is_fetched_once(published, indexed):
    if indexed:
        (published / "model.safetensors").rename(published / "part.safetensors")
        index = {"weight_map": {"any": "part.safetensors"}}
        (published / "model.safetensors.index.json").write_text(json.dumps(index))
    assert torch.equal(load_backbone(NAME)(IDS), load_backbone(published)(IDS))
    huggingface_hub.hf_hub_download.reset_mock()
    assert find_checkpoint(NAME).vocabulary == tuple("甲乙丙")
    huggingface_hub.hf_hub_download.assert_not_called()


def test_another_architecture_is_refused_before_its_weights_are_fetched(published, snapshot):
    (published / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(LatticeError, match="gpt2"):
        load_backbone(NAME)
    assert [file.name for file in snapshot.iterdir()] == ["config.json"]


def test_no_network(snapshot, caplog):
    with pytest.raises(LatticeError, match=r"config\.json is not cached.*unreachable"):
        load_backbone(NAME)
    write_checkpoint(snapshot, "bert", "甲乙丙")
    assert load_backbone(NAME)(IDS).shape == (1, 3, 32)
    (snapshot / "vocab.txt").unlink()
    assert find_checkpoint(NAME).vocabulary is None
    assert "without vocab.txt" in caplog.text
    (snapshot / "model.safetensors").unlink()
    with pytest.raises(LatticeError, match=r"model\.safetensors is not cached"):
        load_backbone(NAME)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.RepositoryNotFoundError("404", response=Mock(headers={})), "neither a folder nor"),
        (errors.GatedRepoError("403", response=Mock(headers={})), "gated"),
        (errors.EntryNotFoundError("404"), "has no config.json"),
        (OSError("No space left on device"), "No space left"),
    ],
)
def test_failed_downloads_say_why(monkeypatch, error, message):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", Mock(side_effect=error))
    with pytest.raises(LatticeError, match=message):
        load_backbone(NAME)
