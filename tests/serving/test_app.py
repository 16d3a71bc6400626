"""The routes, through a real server."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import lattice
import lattice_train
from lattice.tagging.predictions import PredictedEntity
from tests.serving.servers import PATIENCE, begin_request, connected, serving, until

JSON = {"Content-Type": "application/json"}
SECRET = "坏消息 secret"


@pytest.fixture(scope="module")
def client(dictionary):
    with serving(dictionary, max_body=5000, max_texts=3, max_length=20) as client:
        yield client


def test_concurrent_answers_are_those_of_predict(run, fixtures):
    model = fixtures.parent / "tests/stored/v1/flat"
    texts = [document.text for document in lattice.read_corpus(fixtures / "corpus/dev.bmes")][:24]
    texts.append("。".join(texts))
    printed = run("predict", model, stdin="\n".join(texts)).stdout.splitlines()
    expected = [json.loads(line) for line in printed]
    assert any(each["entities"] for each in expected)
    for entity in (entity for each in expected for entity in each["entities"]):
        entity["score"] = pytest.approx(entity["score"], abs=1.5e-4)  # the last digit is rounded
    with serving(lattice_train.Tagger.load(model)) as client, ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda text: client.post("/predict", json={"texts": [text]}), texts)
        assert [answer.json() for answer in answers] == [{"predictions": [e]} for e in expected]


@pytest.mark.parametrize("texts", [[], ["", " \n"], ["😀\ud83d北京\x00"], ["京" * 20] * 3])
def test_unusual_texts_come_back_as_they_went(client, dictionary, texts):
    answer = client.post("/predict", content=json.dumps({"texts": texts}), headers=JSON)
    expected = [prediction.to_dict() for prediction in dictionary(texts)]
    assert json.loads(answer.content.decode("utf-8")) == {"predictions": expected}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_as_editors_save_it_and_in_chunks(client, encoding):
    body = '{"texts": ["李白"]}\r\n'.encode(encoding)
    chunks = (body[i : i + 1] for i in range(len(body)))
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    answer = client.post("/predict", content=chunks, headers=headers)
    assert answer.json()["predictions"][0]["entities"][0]["label"] == "PER"


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        (b"", 422, "not JSON"),
        (b'{"texts": [secret]}', 422, "line 1, column 12"),
        ('{"texts": ["北京"]}'.encode("gbk"), 422, "not UTF-8"),
        (b"[" * 4000, 422, "only key"),
        (b"1" * 4500, 422, "only key"),
        (["secret"], 422, "only key"),
        ({"text": "secret"}, 422, "only key"),
        ({"texts": [], "secret": 1}, 422, "only key"),
        ({"texts": "secret"}, 422, "must be a list"),
        ({"texts": ["secret", None]}, 422, "texts[1] is not a string"),
        ({"texts": [""] * 4}, 422, "4 texts, and the limit is 3"),
        ({"texts": ["secret" * 4]}, 422, "texts[0] has 24 characters, and the limit is 20"),
        (b" " * 5001, 413, "5,000 bytes"),
    ],
    ids=lambda value: repr(value)[:20],
)
@pytest.mark.parametrize("chunked", [False, True])
def test_a_refusal_gives_its_reason_and_quotes_nothing(client, body, status, reason, chunked):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    answer = client.post("/predict", content=iter([body]) if chunked else body, headers=JSON)
    assert answer.status_code == status
    assert reason in answer.json()["detail"]
    assert "secret" not in answer.text


@pytest.mark.parametrize("kind", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_only_json_is_taken(client, kind):
    answer = client.post(
        "/predict", content='{"texts":[]}', headers=kind and {"Content-Type": kind}
    )
    assert answer.status_code == 415
    assert "Content-Type: application/json" in answer.json()["detail"]


def test_a_body_that_is_too_large_or_too_slow_is_not_waited_for(client, monkeypatch):
    with begin_request(client.base_url.port, b"", 10**12) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    monkeypatch.setattr("lattice.serving.api.BODY_SECONDS", 0.01)
    with begin_request(client.base_url.port, b"{", 100) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_connections_that_stall_are_closed_but_one_that_waits_for_us_is_not(held, monkeypatch):
    monkeypatch.setattr("lattice.serving.server.IDLE", 0.5)
    with serving(held) as client, ThreadPoolExecutor(1) as pool:
        slow = pool.submit(client.post, "/predict", json={"texts": ["等"]})
        assert held.reached.wait(PATIENCE)
        half = b"POST /predict HTTP/1.1\r\nHost: loc"
        for sent in (b"", half, b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n" + half):
            with connected(client.base_url.port, sent) as connection:
                assert connection.makefile("rb").read().count(b"200 OK") == sent.count(b"GET")
        with connected(client.base_url.port, half) as trickling, pytest.raises(ConnectionError):
            until(lambda: trickling.sendall(b"a"))
        held.release.set()
        assert slow.result().status_code == 200


def test_info_and_metrics_tell_of_the_model_and_never_of_a_text(held):
    def metrics():
        text = client.get("/metrics").text
        assert "secret" not in text and "李白" not in text
        return dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")

    with serving(held) as client, ThreadPoolExecutor(1) as pool:
        info = {"labels": list(held.labels), "fingerprint": held.fingerprint}
        assert client.get("/info").json() == {"version": version("flat-lattice"), **info}
        waiting = pool.submit(
            client.post, "/predict?secret", json={"texts": ["等李白", "杜甫 secret"]}
        )
        assert held.reached.wait(PATIENCE)
        assert metrics()["lattice_queue_depth"] == "1.0"
        held.release.set()
        waiting.result()
        client.post("/predict", json={"secret": 1})
        client.get("/secret")
        expected = {
            'lattice_requests_total{status="200"}': "1.0",
            'lattice_requests_total{status="422"}': "1.0",
            "lattice_request_seconds_count": "2.0",
            "lattice_characters_total": "12.0",
            "lattice_queue_depth": "0.0",
            'lattice_entities_total{label="PER"}': "2.0",
            'lattice_entities_total{label="LOC"}': "0.0",
        }
        assert expected.items() <= metrics().items()


def test_a_full_queue_and_clients_that_hang_up(held, caplog):
    def ask(text):
        return client.post("/predict", json={"texts": [text]})

    def is_full():
        with begin_request(client.base_url.port, b'{"texts": ["1234"]}') as probe:
            probe.settimeout(0.05)
            try:
                return probe.recv(12) == b"HTTP/1.1 503"
            except TimeoutError:
                return False

    with serving(held, max_queue=6) as client, ThreadPoolExecutor(1) as pool:
        begin_request(client.base_url.port, b'{"te', 100).close()
        first = pool.submit(ask, "等")
        assert held.reached.wait(PATIENCE)
        refused = ask("六个字的句子")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert "queue is full" in refused.json()["detail"]
        assert client.get("/health").json() == {"status": "ok"}
        with begin_request(client.base_url.port, b'{"texts": ["gone"]}'):
            until(is_full)
        until(lambda: not is_full())
        held.release.set()
        assert first.result().status_code == ask("北京").status_code == 200
    assert not any("gone" in batch for batch in held.batches)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_failure_is_logged_without_the_text(held, caplog):
    client = TestClient(lattice.create_app(held))
    answer = client.post("/predict", json={"texts": [SECRET]})
    assert (answer.status_code, answer.json()) == (500, {"detail": "Tagging failed with KeyError."})
    assert "KeyError" in caplog.text
    assert "in __call__" in caplog.text
    assert "secret" not in caplog.text
    assert client.post("/predict", json={"texts": ["北京"]}).status_code == 200


def test_the_token_guards_all_tagging(dictionary, monkeypatch):
    monkeypatch.setenv("LATTICE_TOKEN", "s3cret\n")
    client, body = TestClient(lattice.create_app(dictionary)), {"texts": ["北京"]}
    for path in ("/predict", "/picture"):
        for given in (None, "Bearer", "Bearer s3cre", "Basic s3cret", "Bearer 口令".encode()):
            answer = client.post(path, json=body, headers=given and {"Authorization": given})
            assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert client.post(path, json=body, headers={"Authorization": "bearer s3cret"}).is_success
    for path in ("/info", "/metrics"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"Authorization": "Bearer s3cret"}).is_success
    for path in ("/health", "/", "/docs", "/openapi.json"):
        assert "s3cret" not in client.get(path).raise_for_status().text
    assert client.get("/openapi.json").json()["paths"]["/predict"]["post"]["security"]


def test_openapi_gives_the_limits_and_the_answer(client):
    api = client.get("/openapi.json").json()
    assert list(api["paths"]) == ["/predict", "/health", "/info", "/metrics"]
    body = api["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    texts = body["schema"]["properties"]["texts"]
    assert (texts["maxItems"], texts["items"]["maxLength"]) == (3, 20)
    (found,) = client.post("/predict", json=body["example"]).json()["predictions"]
    entity = api["components"]["schemas"]["PredictedEntity"]
    assert [*found["entities"][0]] == entity["required"]
    assert tuple(entity["properties"]) == PredictedEntity.__struct_fields__
    assert client.head("/health").status_code == 200


def test_it_can_be_mounted_in_another_application(dictionary):
    outer, inner = FastAPI(), lattice.create_app(dictionary)
    inner.get("/more")(lambda: None)
    outer.mount("/ner", inner)
    assert "curl http://testserver/ner/predict " in TestClient(outer).get("/ner/docs").text
    assert TestClient(outer).post("/ner/predict", json={"texts": ["北京"]}).status_code == 200


def test_a_limit_of_nothing_is_refused(dictionary):
    with pytest.raises(lattice.LatticeError, match="max_queue=0 would refuse"):
        lattice.create_app(dictionary, max_queue=0)
