"""Names on the hub, against a private cache and a mock hub on 127.0.0.1. Nothing goes out."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch

from lattice import Lexicon
from lattice.errors import LatticeError
from lattice_train.backbones.pretrained import find_pretrained, load_backbone
from tests.backbones.tiny import write_pretrained

constants = pytest.importorskip("huggingface_hub.constants")

NAME, COMMIT = "example/bert", "c" * 40
IDS = torch.tensor([[0, 1, 2]])


def point_at(monkeypatch, port):
    endpoint = f"http://127.0.0.1:{port}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Serves the files of `hub.folder`, or answers with `hub.refusal`."""
    folder = write_pretrained(tmp_path / "published", "bert", "甲乙丙")
    hub = SimpleNamespace(folder=folder, asked=[], paths=[], refusal=None)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = folder / self.path.rpartition("/")[2]
            hub.asked.append(file.name)
            hub.paths.append(self.path)
            data = file.read_bytes() if file.is_file() and not hub.refusal else b""
            status, code = hub.refusal or ((200, "") if data else (404, "EntryNotFound"))
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", len(data))
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        point_at(monkeypatch, server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        server.shutdown()


@pytest.mark.parametrize("indexed", [False, True])
def test_a_model_is_fetched_once(hub, indexed):
    if indexed:
        (hub.folder / "model.safetensors").rename(hub.folder / "part.safetensors")
        index = {"weight_map": {"any": "part.safetensors"}}
        (hub.folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert torch.equal(load_backbone(NAME)(IDS), load_backbone(hub.folder)(IDS))
    hub.asked.clear()
    assert find_pretrained(NAME).vocabulary == tuple("甲乙丙")
    assert hub.asked == []


def test_character_vectors_share_the_download(hub, fixtures):
    lexicon = Lexicon.open(fixtures / "terms.txt", char_vectors=NAME)
    assert lexicon.report["tables"]["characters"]["words"] == 3
    hub.asked.clear()
    load_backbone(NAME)
    assert set(hub.asked) == {"config.json"}


def test_a_lexicon_file_is_fetched_once(hub):
    (hub.folder / "terms.csv").write_bytes("兰州,LOC\n".encode())
    assert Lexicon.open(f"hf://{NAME}/terms.csv").look_up(["兰州"])[0]["sources"] == ["terms.csv"]
    hub.asked.clear()
    assert Lexicon.open(f"hf://{NAME}@{COMMIT}/terms.csv").label_names == ("LOC",)
    for address in (NAME, f"{NAME}/../../x", "datasets/owner/x"):
        with pytest.raises(LatticeError, match="not the address"):
            Lexicon.open(f"hf://{address}")
    assert hub.asked == []
    with pytest.raises(LatticeError, match=f"hf://{NAME}/no.vec: no such file on the hub"):
        Lexicon.open(f"hf://{NAME}/no.vec")


def test_a_lexicon_file_in_a_dataset(hub):
    (hub.folder / "terms.csv").write_bytes("兰州,LOC\n".encode())
    assert Lexicon.open(f"hf://datasets/{NAME}/lists/terms.csv").label_names == ("LOC",)
    assert set(hub.paths) == {f"/datasets/{NAME}/resolve/main/lists/terms.csv"}
    hub.asked.clear()
    assert "兰州" in Lexicon.open(f"hf://datasets/{NAME}@{COMMIT}/lists/terms.csv")
    assert hub.asked == []


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub):
    (hub.folder / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(LatticeError, match="gpt2"):
        load_backbone(NAME)
    assert set(hub.asked) == {"config.json"}


def test_offline(tmp_path, monkeypatch, caplog):
    snapshot = find_pretrained(NAME).weights.parent
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_backbone(NAME)(IDS).shape == (1, 3, 32)
    (snapshot / "vocab.txt").unlink()
    assert find_pretrained(NAME).vocabulary is None
    assert "without vocab.txt" in caplog.text
    (snapshot / "model.safetensors").unlink()
    with pytest.raises(LatticeError, match=r"model\.safetensors is not cached.*HF_HUB_OFFLINE"):
        load_backbone(NAME)


def test_a_silent_hub_is_asked_only_once(monkeypatch, fixtures):
    monkeypatch.setattr("lattice.io.hub.ANSWER_SECONDS", 0.2)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", pytest.fail)
    with socket.create_server(("127.0.0.1", 0)) as silent:  # connects, and never answers
        point_at(monkeypatch, silent.getsockname()[1])
        with pytest.raises(LatticeError, match=r"HF_ENDPOINT.*HF_HUB_DISABLE_XET"):
            load_backbone(NAME)
        with pytest.raises(LatticeError, match=r"HF_ENDPOINT.*HF_HUB_DISABLE_XET"):
            Lexicon.open(fixtures / "terms.txt", char_vectors=NAME)


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((404, "RepoNotFound"), "neither a folder nor"),
        ((403, "GatedRepo"), "gated"),
        ((404, "EntryNotFound"), "has no config.json"),
        ((503, ""), "(?s)503.*HF_ENDPOINT"),
    ],
)
def test_failed_downloads_say_why(hub, refusal, message):
    hub.refusal = refusal
    with pytest.raises(LatticeError, match=message):
        load_backbone(NAME)
