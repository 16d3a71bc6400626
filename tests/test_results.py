"""`make results` reuses only the records that today's code, data and options would give."""

import json
from dataclasses import replace

from benchmarks import accuracy


def test_other_code_data_or_options_are_run_again(tmp_path, monkeypatch):
    source, corpus = tmp_path / "source" / "flat.toml", tmp_path / "data" / "resume" / "train.txt"
    for path in (source, corpus):
        path.parent.mkdir(parents=True)
        path.write_text("1")
    monkeypatch.setattr(accuracy, "SOURCES", [source.parent])
    monkeypatch.setenv("LATTICE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("LATTICE_VECTORS", str(corpus))
    commands = []

    def lattice(command, *arguments):
        commands.append(command)
        if "-o" in arguments:
            (output := arguments[arguments.index("-o") + 1]).mkdir(exist_ok=True)
            (output / "metrics.jsonl").write_text(json.dumps({"dev_f1": 1}))
        return json.dumps({"f1": 1, "labels": {}}), 1

    def run(row):
        commands.clear()
        accuracy.result(accuracy.current(tmp_path / "work"), row, "resume", 0)
        return commands[:-1]

    monkeypatch.setattr(accuracy, "lattice", lattice)
    row = accuracy.Row("flat", "")
    assert [run(row), run(row)] == [["build", "train"], []]
    assert run(replace(row, options="--epochs 2")) == ["train"]
    assert run(replace(row, build=("--lowercase",))) == ["build", "train"]
    for path in (source, corpus):
        path.write_text("22")
        assert run(row) == ["build", "train"]
