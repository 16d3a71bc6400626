"""examples/label_with_llm.py goes on after a text that its endpoint will never take."""

from tests.corpus.test_language_model import ANSWERS, Endpoint, asked, run  # noqa: F401


def test_a_refused_text_does_not_hold_up_the_rest(run, monkeypatch, capsys):  # noqa: F811
    send = Endpoint.send_response
    monkeypatch.setattr(Endpoint, "send_response", lambda self, n: send(self, min(n, 400)))
    assert asked(run({"今天下雨": ANSWERS["今天下雨"]})) == list(ANSWERS)
    said = capsys.readouterr().err
    assert "Refused: Error code: 400" in said and "texts labelled: 1" in said
    assert "texts that the server refused, left for the next run: 3" in said
