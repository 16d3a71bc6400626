"""`predict`, `evaluate` and `compare`, with dictionaries, rules and a stored model."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lattice
import lattice_train
from lattice.tagging.scoring import difference_interval

STORED = Path(__file__).parent.parent / "stored" / "v1"
MODEL = STORED / "flat"


@pytest.mark.parametrize(("split", "f1"), [("train", 95.95), ("dev", 42.71), ("test", 44.58)])
def test_a_real_dictionarys_known_score(real_data, split, f1):
    terms, corpus = real_data / "dictionaries" / "queries.tsv", real_data / "queries"
    assert round(100 * lattice_train.evaluate(terms, corpus, split=split)["f1"], 2) == f1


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


def test_compare_gives_evaluates_scores(fixtures, run):
    paths, corpus = [fixtures / "dictionary.csv", MODEL], fixtures / "corpus"
    result = json.loads(run("compare", corpus, *paths, "--split", "dev", "--json").stdout)
    first, second = result["models"]
    for row, path in zip((first, second), paths, strict=True):
        assert lattice_train.evaluate(path, corpus, split="dev").items() <= row.items()
    assert (result["documents"], first["kind"], second["kind"]) == (80, "dictionary", "model")
    assert first["bytes"] == paths[0].stat().st_size and first["difference"] is None
    gain = second["difference"]
    assert gain["low"] < gain["f1"] == second["f1"] - first["f1"] < gain["high"]


def test_the_bootstrap_is_that_of_drawing_documents():
    chance = random.Random(0)
    rows = []
    for _ in range(60):
        gold = chance.randrange(5)
        right = chance.randint(0, gold)
        better = min(right + (chance.random() < 0.3), gold)
        rows.append((2 * gold, right, gold + better + chance.randrange(2), better))
    differences = []
    for _ in range(4000):
        a, a_right, b, b_right = map(sum, zip(*chance.choices(rows, k=len(rows)), strict=True))
        differences.append(2 * b_right / b - 2 * a_right / a)
    differences.sort()
    sides = np.hsplit(np.array(rows), 2)
    interval = difference_interval(*sides)
    assert interval == pytest.approx((differences[100], differences[-101]), abs=0.004)
    assert interval == difference_interval(*sides)
