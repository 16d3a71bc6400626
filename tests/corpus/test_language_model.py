"""examples/label_with_llm.py, against a mock of the chat API on this machine."""

import json
import runpy
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lattice import Entity, build
from tests.corpus.forms import json_lines

pytest.importorskip("openai")


def listing(*mentions):
    entities = [dict(zip(("text", "label"), each.split("/"), strict=True)) for each in mentions]
    return "stop", json.dumps({"entities": entities})


ANSWERS = {
    "兰州大学在兰州": listing("兰州大学/ORG", "兰州/LOC", "西宁/LOC", "大学/SCHOOL"),
    "今天下雨": listing(),
    "林岚去合肥": ("length", '{"entities": []}'),
    "去芜湖": ("stop", "好的，实体如下"),
}


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        answer = self.server.answers.get(request["messages"][-1]["content"])
        reason, content = answer or (None, None)
        choice = {"finish_reason": reason, "message": {"role": "assistant", "content": content}}
        self.send_response(200 if answer else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def run(tmp_path, fixtures, monkeypatch):
    """Run the script on the texts of ANSWERS, and return the requests that it made."""
    (tmp_path / "texts.txt").write_text("\n".join(ANSWERS), encoding="utf-8")
    example = {"text": "去北京", "label": [[1, 3, "LOC"]]}
    (tmp_path / "few.jsonl").write_text(json_lines([example]), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def run(answers, output="train.jsonl"):
            server.answers, server.requests = answers, []
            options = [
                "--model=mock",
                "--label=LOC=城市",
                "--label=ORG=机构",
                "--examples=few.jsonl",
            ]
            url = f"http://127.0.0.1:{server.server_port}/v1"
            monkeypatch.setattr(sys, "argv", ["", "texts.txt", output, "--base-url", url, *options])
            runpy.run_path(str(fixtures.parent / "examples/label_with_llm.py"), run_name="__main__")
            return server.requests

        yield run
        server.shutdown()


def asked(requests):
    return [request["messages"][-1]["content"] for request in requests]


def test_it_asks_for_mentions_and_counts_what_is_of_no_use(run, capsys):
    first, *_ = run(ANSWERS)
    task, example, answer, _ = (message["content"] for message in first["messages"])
    assert (first["response_format"], "LOC: 城市" in task) == ({"type": "json_object"}, True)
    assert (example, answer) == ("去北京", '{"entities": [{"text": "北京", "label": "LOC"}]}')
    assert capsys.readouterr().err.splitlines() == [
        "texts labelled: 2",
        "mentions kept: 2",
        "mentions with an unknown label, dropped: 1",
        "mentions that are not in their text, dropped: 1",
        "answers that ended with length, left for the next run: 1",
        "answers in another shape, left for the next run: 1",
    ]


@pytest.mark.parametrize(("cut", "again"), [(0, []), (1, []), (9, ["今天下雨"])])
def test_it_goes_on_where_it_stopped_and_a_build_reads_the_result(run, tmp_path, cut, again):
    with pytest.raises(SystemExit, match="401"):
        run(dict(list(ANSWERS.items())[:2]))
    output = tmp_path / "train.jsonl"
    output.write_bytes(output.read_bytes()[: -cut or None])
    mended = ANSWERS | {"林岚去合肥": listing("合肥/LOC"), "去芜湖": listing("芜湖/LOC")}
    assert asked(run(mended)) == [*again, "林岚去合肥", "去芜湖"]
    assert run(mended) == []

    (tmp_path / "words.txt").write_text("兰州\n", encoding="utf-8")
    dataset = build(output, gaz="words.txt", output="data", jobs=1)
    assert [document.entities for document in dataset.documents("train")] == [
        (Entity(0, 4, "ORG"), Entity(5, 7, "LOC")),
        (),
        (Entity(3, 5, "LOC"),),
        (Entity(1, 3, "LOC"),),
    ]


def test_another_file_is_left_as_it_is(run, tmp_path):
    with pytest.raises(SystemExit, match="not a result of this script"):
        run(ANSWERS, output="texts.txt")
    assert (tmp_path / "texts.txt").read_text(encoding="utf-8") == "\n".join(ANSWERS)
