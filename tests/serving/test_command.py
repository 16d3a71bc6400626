"""The options of `lattice serve`. Every socket here is on 127.0.0.1, whatever is asked for."""

import json
import re
import socket

import pytest
from fastapi.testclient import TestClient

import lattice
import lattice_train


@pytest.fixture
def started(monkeypatch):
    """Keeps the command on loopback, and gives a client of its application in place of workers."""
    clients, create = [], socket.create_server

    def serve(load, limits, *_):
        clients.append(TestClient(lattice.create_app(load(), **vars(limits))))

    monkeypatch.setattr(socket, "create_server", lambda *_, **__: create(("127.0.0.1", 0)))
    monkeypatch.setattr("lattice.serving.server.serve", serve)
    return clients


@pytest.mark.parametrize(
    ("options", "token", "starts"),
    [
        (["--host", "0.0.0.0"], "", False),
        (["--host", "0.0.0.0"], " \n", False),
        (["--host", "::"], "", False),
        (["--host", "0.0.0.0"], "s3cret", True),
        (["--host", "0.0.0.0", "--no-token"], "", True),
        (["--host", "localhost"], "", True),
    ],
)
def test_beyond_loopback_it_needs_a_token(
    run, fixtures, started, monkeypatch, options, token, starts
):
    monkeypatch.setenv("LATTICE_TOKEN", token)
    said = run("serve", fixtures / "dictionary.csv", *options, code=not starts).stderr
    assert len(started) == starts
    assert ("LATTICE_TOKEN" in said and "--no-token" in said) == (not starts)


def test_so_does_the_docker_image(run, fixtures, started):
    entry = re.search("^ENTRYPOINT (.*)", (fixtures.parent / "Dockerfile").read_text(), re.M)
    command = [*json.loads(entry[1])[1:], fixtures / "dictionary.csv"]
    assert "there is no token" in run(*command, code=1).stderr
    run(*command, "--no-token")
    assert len(started) == 1


def test_no_token_never_drops_a_token_that_is_set(run, fixtures, started, monkeypatch):
    monkeypatch.setenv("LATTICE_TOKEN", "s3cret")
    assert "no effect" in run("serve", fixtures / "dictionary.csv", "--no-token").stderr
    assert started[0].post("/predict", json={"texts": []}).status_code == 401


def entities(client, text):
    return client.post("/predict", json={"texts": [text]}).json()["predictions"][0]["entities"]


def test_the_lists_and_limits_have_their_effect(run, fixtures, started, tmp_path):
    options = ["--max-texts", 1]
    for name, row in {"gaz": "兰州,LOC", "always": "白日,WORK", "never": "北京"}.items():
        (tmp_path / f"{name}.csv").write_text(row, "utf-8")
        options += [f"--{name}", tmp_path / f"{name}.csv"]
    run("serve", fixtures / "dictionary.csv", *options)
    assert [e["text"] for e in entities(*started, "李白日到北京和兰州")] == ["白日", "兰州"]
    assert started[0].post("/predict", json={"texts": ["", ""]}).status_code == 422


def test_threshold_labels_and_link_give_what_the_tagger_gives(run, fixtures, started, tmp_path):
    model, text = fixtures.parent / "tests/stored/v1/flat", "李白曾任北方工业大学教授"
    (link := tmp_path / "schools.csv").write_text("name,id\n北方工业大学校区,007\n", "utf-8")
    options = ["--threshold", 0.05, "--labels", "ORG=机构", "--link", link]
    run("serve", model)
    run("serve", model, *options)
    tagger = lattice_train.Tagger.load(model, threshold=0.05, labels="ORG=机构", link=link)
    served = entities(started[1], text)
    assert served == tagger(text).to_dict()["entities"]
    assert (served[0]["label"], served[0]["id"]) == ("机构", "007")
    assert 0 < served[0]["link_score"] < 1
    plain, chosen = (client.get("/info").json() for client in started)
    assert chosen["labels"] == ["机构"]
    assert chosen["fingerprint"] != plain["fingerprint"]


def test_a_port_in_use_is_refused_before_the_model_loads(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = run("serve", "no-model", "--port", taken.getsockname()[1], code=1).stderr
    assert "the port is in use\nChoose another --port" in said
