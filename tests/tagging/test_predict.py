"""`lattice predict -o`"""

import json
import os
import signal
import subprocess
import sys

import pytest

from lattice import LatticeError
from lattice.tagging.bulk import predict
from tests.dataset.folders import names

COMMAND = [sys.executable, "-m", "lattice_cli"]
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
    refused = run("predict", model, "--output-scheme=BIO", "--output-format=csv", code=1)
    assert "Leave out --output-scheme" in refused.output


def test_what_cannot_be_written_is_refused_before_any_work(run, tmp_path):
    assert "Add -o" in run("predict", "nowhere", "--output-format=xlsx", code=1).output
    assert ".xls files are not" in run("predict", "nowhere", "-o", "a.xls", code=1).output
    assert "a folder" in run("predict", "nowhere", "-o", tmp_path, code=1).output


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_failure_leaves_the_earlier_file(name, model, run, tmp_path):
    (tmp_path / "in.jsonl").write_text(f'{{"text": "{SENTENCE}"}}\n{{"text": 1}}\n', "utf-8")
    (tmp_path / name).write_text("earlier")
    arguments = tmp_path / "in.jsonl", "-o", tmp_path / name, "--overwrite"
    assert "in.jsonl, line 2" in run("predict", model, *arguments, code=1).output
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
        assert "would replace" in run("predict", model, *arguments, "--overwrite", code=1).output
    with source.open() as redirected, pytest.raises(LatticeError, match="standard input"):
        monkeypatch.setattr(sys, "stdin", redirected)
        predict(model, "-", source, overwrite=True)
    assert source.read_text("utf-8") == SENTENCE


@pytest.mark.skipif(os.name == "nt", reason="needs links and permissions")
def test_a_link_stays_a_link_and_a_private_file_private(model, run, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    run("predict", model, "-o", tmp_path / "link", stdin=SENTENCE)
    assert json.loads((tmp_path / "real").read_bytes())["text"] == SENTENCE
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.fixture
def terms(tmp_path):
    (tmp_path / "terms.csv").write_text("李白,PER\n北京,LOC\n", "utf-8")
    return tmp_path / "terms.csv"


@pytest.mark.parametrize("name", ["to-correct.xlsx", "a.jsonl", "a.parquet"])
def test_running_again_replaces_no_corrections(name, terms, run, tmp_path):
    arguments = "predict", terms, "-o", tmp_path / name
    for _ in range(2):
        run(*arguments, stdin=SENTENCE)
    (tmp_path / name).write_bytes(corrected := (tmp_path / name).read_bytes() + b" ")
    assert "add --overwrite" in run(*arguments, stdin=SENTENCE, code=1).output
    assert (tmp_path / name).read_bytes() == corrected
    run(*arguments, "--overwrite", stdin=SENTENCE)
    assert (tmp_path / name).read_bytes() != corrected


def test_the_options_of_the_tagger_and_the_writer_arrive(terms, run):
    written = run("predict", terms, "--labels=PER=人", "--redact", stdin=SENTENCE).stdout
    assert json.loads(written)["text"] == "[人]在北京住了好几年。"


@pytest.mark.skipif(os.name == "nt", reason="needs /dev/stdout")
def test_appending_keeps_earlier_lines_and_never_reads_its_own(terms, tmp_path):
    def append(source, target, *flags):
        with target.open("ab") as file:
            command = [*COMMAND, "predict", terms, source, *flags]
            return subprocess.run(command, stdout=file, stderr=subprocess.PIPE, timeout=60)

    (source := tmp_path / "in.txt").write_text(SENTENCE, "utf-8")
    (every := tmp_path / "all.jsonl").write_text('{"text": "earlier"}\n')
    append(source, every, "-o", "/dev/stdout").check_returncode()
    lines = every.read_bytes().splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["earlier", SENTENCE]
    assert b"a file that is read from" in append(source, source).stderr
    assert source.read_text("utf-8") == SENTENCE


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_a_stopped_command_leaves_no_hidden_file(terms, tmp_path):
    command = [*COMMAND, "predict", terms, "-o", tmp_path / "out.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(f"{SENTENCE}\n".encode() * 30_000)  # more than a pipe holds
        process.stdin.flush()
        assert len(names(tmp_path)) == 2
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert names(tmp_path) == ["terms.csv"]


@pytest.mark.skipif(os.name == "nt", reason="Windows passes arguments as text")
def test_words_and_paths_are_as_typed_in_an_ascii_locale(terms, tmp_path):
    (source := tmp_path / "文本.txt").write_text(SENTENCE, "utf-8")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [*COMMAND, "predict", terms, source, "--labels", "LOC=地点"]
    done = subprocess.run(command, env=env, capture_output=True, timeout=60)
    assert [entity["label"] for entity in json.loads(done.stdout)["entities"]] == ["地点"]
