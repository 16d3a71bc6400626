"""`lattice predict -o`"""

import json
import os
import sys

import pytest

from lattice import LatticeError
from lattice_cli.options.output import refuse_inputs

SENTENCE = "李白在北京住了好几年。"


@pytest.mark.parametrize(
    ("name", "flags", "start"),
    [
        ("a.jsonl", [], b'{"text"'),
        ("new/a.CSV", [], b"\xef\xbb\xbftext,"),
        ("a.tsv", [], b"\xef\xbb\xbftext\t"),
        ("a.xlsx", [], b"PK"),
        ("a.tsv", ["--output-format=uer"], b"pred_label\n"),
        ("a.json", ["--output-format=label-studio"], b'[\n{"data"'),
    ],
)
def test_the_extension_chooses_unless_the_flag_does(name, flags, start, model, run, tmp_path):
    assert run("predict", model, "-o", tmp_path / name, *flags, stdin=SENTENCE).stdout == ""
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_scheme_always_has_an_effect(model, run, tmp_path):
    run("predict", model, "-o", tmp_path / "a.bmes", stdin=SENTENCE)
    assert "京\tE-LOC\n" in (tmp_path / "a.bmes").read_text("utf-8")
    record = json.loads(run("predict", model, "--output-scheme=bilou", stdin=SENTENCE).stdout)
    assert record["tags"][3:5] == ["B-LOC", "L-LOC"]
    refused = run("predict", model, "--output-scheme=BIO", "--output-format=csv", code=2)
    assert "Leave out --output-scheme" in refused.output


def test_what_cannot_be_written_is_refused_before_any_work(run, tmp_path):
    assert "Add -o" in run("predict", "nowhere", "--output-format=xlsx", code=2).output
    assert ".xls files are not" in run("predict", "nowhere", "-o", "a.xls", code=1).output
    assert "a folder" in run("predict", "nowhere", "-o", tmp_path, code=1).output


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_failure_leaves_the_earlier_file(name, model, run, tmp_path):
    (tmp_path / "in.jsonl").write_text(f'{{"text": "{SENTENCE}"}}\n{{"text": 1}}\n', "utf-8")
    (tmp_path / name).write_text("earlier")
    run("predict", model, tmp_path / "in.jsonl", "-o", tmp_path / name, code=1)
    assert (tmp_path / name).read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_no_input_is_replaced(model, run, tmp_path, monkeypatch):
    source = tmp_path / "in.txt"
    source.write_text(SENTENCE, "utf-8")
    os.link(source, tmp_path / "same.txt")
    for arguments in [
        (source, "-o", tmp_path / "same.txt"),
        (tmp_path, "-o", source),
        ("--gaz", source, "-o", source),
        (source, "-o", model / "model.json"),
    ]:
        assert "would replace" in run("predict", model, *arguments, code=1).output
    with source.open() as redirected, pytest.raises(LatticeError, match="standard input"):
        monkeypatch.setattr(sys, "stdin", redirected)
        refuse_inputs(source, ["-"])
    assert source.read_text("utf-8") == SENTENCE


@pytest.mark.skipif(os.name == "nt", reason="needs links and permissions")
def test_a_link_stays_a_link_and_a_private_file_private(model, run, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    run("predict", model, "-o", tmp_path / "link", stdin=SENTENCE)
    assert json.loads((tmp_path / "real").read_bytes())["text"] == SENTENCE
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
