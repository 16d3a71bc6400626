"""`predict`, `evaluate` and `compare`, with dictionaries, rules and a stored model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import lattice
import lattice_train

STORED = Path(__file__).parent.parent / "stored" / "v1"
MODEL = STORED / "flat"


def test_dictionaries_need_no_torch(fixtures, tmp_path):
    code = """if True:
        import sys
        from lattice_cli.main import cli
        terms, corpus, never, page = sys.argv[1:]
        cli(["predict", terms, corpus, "--never", never], standalone_mode=False)
        cli(["evaluate", terms, corpus, "--html", page], standalone_mode=False)
        cli(["compare", corpus, terms, terms], standalone_mode=False)
        assert "torch" not in sys.modules
    """
    paths = [fixtures / name for name in ("dictionary.csv", "corpus", "never.txt")]
    command = [sys.executable, "-c", code, *paths, tmp_path / "page.html"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    assert b'"label": "LOC"' in printed and b"+0.00 (+0.00 to +0.00), may be noise" in printed


def test_what_is_no_dictionary_is_explained(fixtures, run):
    with pytest.raises(lattice.LatticeError, match=r"needs torch\n.*lattice_train.Tagger.load"):
        lattice.Tagger.load(MODEL)
    assert "Give the folder" in run("predict", MODEL / "model.safetensors", code=1).stderr
    terms = fixtures / "dictionary.csv"
    assert "equally sure" in run("predict", terms, "--least-sure", 1, code=1).stderr
    assert "list of terms" in run("predict", terms, "--never", fixtures, code=1).stderr


def test_rules_reach_a_models_predictions_and_scores(run, tmp_path):
    text, always, never = "曾任北方工业大学教授", tmp_path / "always.csv", tmp_path / "never.txt"
    found = {e.text for e in lattice_train.Tagger.load(MODEL)(text).entities}
    assert found and "曾任" not in found
    always.write_text("曾任,VERB\n", "utf-8")
    never.write_text("\n".join(found), "utf-8")
    rules = "--always", always, "--never", never
    line = run("predict", MODEL, *rules, stdin=text).stdout
    first, *others = json.loads(line)["entities"]
    assert first == {"start": 0, "end": 2, "label": "VERB", "text": "曾任", "score": 1}
    assert found.isdisjoint(entity["text"] for entity in others)
    assert json.loads(run("evaluate", MODEL, "-", "--json", *rules, stdin=line).stdout)["f1"] == 1
    for command in (("predict", MODEL, "-", "-o"), ("evaluate", MODEL, "-", "--html")):
        assert "would replace" in run(*command, never, *rules, stdin=line, code=1).stderr


def test_evaluate_takes_new_words(fixtures, run, tmp_path):
    (more := tmp_path / "more.csv").write_text("兰州,LOC\n", "utf-8")
    arguments = "evaluate", fixtures / "dictionary.csv", "-", "--json"
    gold = json.dumps({"text": "兰州", "label": [[0, 2, "LOC"]]})
    scores = [run(*arguments, *gaz, stdin=gold).stdout for gaz in ((), ("--gaz", more))]
    assert [json.loads(each)["f1"] for each in scores] == [0, 1]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (("evaluate", MODEL, STORED / "dataset"), "--encoding gbk --lowercase --max-words 3"),
        (("predict", MODEL, "text.txt"), "--offsets utf-16 --scheme BIO"),
        (("lexicon", MODEL), "--limit 3 --gaz-format words --gaz-encoding gbk --skip-bad-rows"),
        (("vectors", "text.txt", "-o", "out.vec", "--unit", "character"), "--lowercase"),
    ],
)
def test_options_that_can_do_nothing_say_so(command, options, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text("今天下雨\n" * 3, "utf-8")
    warnings = run(*command, *options.split()).stderr
    assert all(f"{flag} has no effect" in warnings for flag in options.split() if "--" in flag)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.xlsx", "a.bio", "doccano", "label-studio"])
def test_the_least_sure_rows_are_written_in_any_format(name, run, tmp_path):
    texts = ["李白", "曾任北方工业大学教授", "今天", "他在重庆人和药店工作", "李白"]
    source, output = tmp_path / "texts.csv", tmp_path / name
    source.write_text("id,text\n" + "".join(f"{i},{t}\n" for i, t in enumerate(texts)), "utf-8")
    form = () if "." in name else ("--output-format", name)
    run("predict", MODEL, source, "--least-sure", 2, "-o", output, *form)
    expected = lattice_train.Tagger.load(MODEL).least_sure(texts, 2)
    assert [document.text for document in lattice.read_corpus(output)] == expected
