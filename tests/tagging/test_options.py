"""What is chosen at prediction: thresholds, labels and lists; and an export that builds them in."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

import lattice
from lattice import LatticeError
from lattice_train import Tagger, export
from tests.tagging.test_rules import loaded, spans

STORED = Path(__file__).parent.parent / "stored"
BEST_PATH = STORED / "v1" / "flat"


@pytest.fixture(scope="module")
def texts(fixtures):
    return [document.text for document in lattice.read_corpus(fixtures / "corpus" / "test.bmes")]


def entities(tagger, texts):
    return {(i, e) for i, prediction in enumerate(tagger(texts)) for e in prediction.entities}


@pytest.mark.parametrize("path", [BEST_PATH, STORED / "v2" / "joint", None])
def test_a_threshold_removes_entities_or_finds_more(path, model, texts):
    tagger = Tagger.load(path or model)
    own, low = entities(tagger, texts), entities(tagger.with_threshold(0.01), texts)
    assert len(low) > len(own) and entities(tagger, texts) == own
    scores = sorted({e.score for _, e in own})
    middle = scores[len(scores) // 2] - 5e-5  # scores are rounded
    high = entities(Tagger.load(path or model, threshold=middle), texts)
    assert high == {(i, e) for i, e in low if e.score >= middle} != own
    label = min(e.label for _, e in own if e.score < middle)
    one = entities(tagger.with_threshold({label: middle}), texts)
    assert {x for x in one if x[1].label == label} == {x for x in high if x[1].label == label}
    assert {x for x in one if x[1].label != label} == {x for x in own if x[1].label != label}


def test_every_way_to_write_the_options_is_the_same(texts, run):
    tagger = Tagger.load(
        BEST_PATH, threshold={"*": 0.6, "ORG": 0.1}, labels={"ORG": "机构", "LOC": "LOC"}
    )
    assert set(tagger.labels) == {"机构", "LOC"}
    for threshold, labels in [
        (["ORG=0.1", 0.6], ["ORG=机构", "LOC"]),
        ("0.6，机构＝0.1", "LOC， ORG = 机构"),
    ]:
        same = Tagger.load(BEST_PATH, threshold=threshold, labels=labels)
        assert same.fingerprint == tagger.fingerprint
    flags = ["--threshold", "0.6", "--threshold", "ORG=0.1", "--labels", "LOC,ORG=机构"]
    lines = run("predict", BEST_PATH, *flags, stdin="\n".join(texts)).stdout.splitlines()
    assert list(map(json.loads, lines)) == [each.to_dict() for each in tagger(texts)]


def test_labels_only_filter_and_rename(texts):
    names = {"ORG": "X", "LOC": "X"}
    every, chosen = (Tagger.load(BEST_PATH, labels=each) for each in (None, names))
    assert chosen.labels == ("X",)
    expected = [[(s, e, "X") for s, e, x in spans(each) if x in names] for each in every(texts)]
    assert list(map(spans, chosen(texts))) == expected and any(expected)


def test_a_rule_may_use_a_labels_new_name(tmp_path, caplog):
    lists = {"path": "北京,LOC\n南京,LOC\n兰大,ORG", "always": "上海,地点", "never": "南京,地点"}
    tagger = loaded(tmp_path, lists, labels="LOC=地点")
    assert spans(tagger("北京南京上海兰大")) == [(0, 2, "地点"), (4, 6, "地点")] and not caplog.text


def test_a_rule_that_labels_leaves_out_is_named(tmp_path, caplog):
    assert spans(loaded(tmp_path, {"always": "王安,PER"}, labels="LOC")("王安")) == []
    assert "labels= leaves out these labels of always=: PER" in caplog.text


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--threshold", "70", "'70', which is no probability"),
        ("--threshold", "LOC=high", "'high', which is no probability"),
        ("--threshold", "nan", "no probability"),
        ("--threshold", "PER=0.2", "names 'PER', which the tagger never gives"),
        ("--labels", "LOC,per", "names 'per', which the tagger never gives"),
        ("--labels", "LOC=", "an empty name"),
        ("--labels", "", "an empty name"),
        ("--labels", "LOC=A,LOC=B", "gives LOC two names"),
    ],
)
def test_wrong_options_are_explained(option, value, message, run, tmp_path):
    (terms := tmp_path / "terms.csv").write_text("北京,LOC\n", "utf-8")
    error = run("predict", terms, option, value, stdin="北京", code=1).stderr
    assert option in error and message in error


def test_a_threshold_does_nothing_to_a_dictionary(tmp_path, caplog):
    assert spans(loaded(tmp_path, {}, threshold=1)("北京")) == [(0, 2, "LOC")]
    assert "threshold= has no effect" in caplog.text


def test_the_fingerprint_follows_the_content(fixtures, tmp_path):
    terms, words = fixtures / "dictionary.csv", fixtures / "never.txt"
    changes = [{}, {"threshold": 0.5}, {"labels": "LOC"}, {"always": terms}, {"link": terms}]
    changes += [{"always": terms, "inside_words": True}, {"always": terms, "lowercase": True}]
    changes += [{name: words} for name in ("never", "gaz", "exclude")]
    taggers = [Tagger.load(BEST_PATH, **options) for options in changes]
    assert len({tagger.fingerprint for tagger in taggers}) == len(changes)
    copies = shutil.copytree(BEST_PATH, tmp_path / "copy"), shutil.copy(terms, tmp_path)
    moved = pickle.loads(pickle.dumps(Tagger.load(copies[0], always=copies[1])))
    assert moved.fingerprint == taggers[3].fingerprint
    ids = (loaded(tmp_path, {"path": f"id,name,label\n{i},北京,LOC"}).fingerprint for i in (1, 22))
    assert len(set(ids)) == 2


def test_an_export_builds_in_every_option(texts, tmp_path):
    lists = {
        "always": "id,name,aliases,pattern,label\nP,电话,,1[3-9]\\d{9},PHONE\n7,澄溪,cx,,ORG\n",
        "never": "word,pattern\n北京,\n,1380\\d+\n",
        "link": "id,name\n01,北方工业大学\n02,重庆市\n",
    }
    options = {name: tmp_path / f"{name}.csv" for name in lists}
    for name, content in lists.items():
        options[name].write_text(content, "utf-8")
    options |= {"threshold": "机构=0.05", "labels": "ORG=机构,LOC,PHONE", "lowercase": True}
    export(BEST_PATH, tmp_path / "small", inside_words=True, **options)
    texts = [*texts, "ACX的13900139000和13800138000"]

    def described(tagger):
        return {(i, e.start, e.end, e.label, e.id, e.name) for i, e in entities(tagger, texts)}

    expected = described(Tagger.load(BEST_PATH, inside_words=True, **options))
    assert described(lattice.Tagger.load(tmp_path / "small")) == expected
    assert {"P", "7"} < {each[4] for each in expected}
    again = lattice.Tagger.load(tmp_path / "small", labels="机构=O2", threshold={"O2": 0.05})
    assert described(again) == {(*e[:3], "O2", *e[4:]) for e in expected if e[3] == "机构"}
    with pytest.raises(LatticeError, match="names 'TITLE'"):
        lattice.Tagger.load(tmp_path / "small", labels="TITLE")


def test_built_in_lists_keep_their_own_names_and_warn_only_once(tmp_path, caplog):
    lists = {
        "plain": "澄溪,PLACE\n澄溪,PLACE\n澄溪,LOC\n",
        "ids": "id,name,label\n7,兰大,ORG\n,北大,ORG\n",
        "last": "澄溪,PLACE\n青禾,LOC\n",
        "later": "云岫,LOC\n",
        "never": "经理,JOB\n",
    }
    for name, content in lists.items():
        (tmp_path / f"{name}.csv").write_text(content, "utf-8")
    *always, later, never = (tmp_path / f"{name}.csv" for name in lists)
    export(BEST_PATH, small := tmp_path / "small", always=always, never=never)
    assert all(x in caplog.text for x in ("several labels", "will get: PLACE", "do nothing: JOB"))
    caplog.clear()
    lattice.Tagger.load(small, labels="ORG")
    assert not caplog.text
    for more in ([], [later], [later, always[1]]):
        tagged = lattice.Tagger.load(small, always=more)(["澄溪", "兰大", "北大", "青禾"])
        assert [each.entities[0].name for each in tagged] == [None, "兰大", "北大", None]


def test_a_pattern_brings_its_label_without_a_warning(fixtures, caplog):
    assert "PHONE" in Tagger.load(BEST_PATH, always=fixtures / "patterns.csv").labels
    assert not caplog.text


def test_options_that_do_nothing_are_named(fixtures, run):
    flags = "--inside-words", "--redact", "--link", fixtures / "dictionary.csv"
    said = run("predict", BEST_PATH, *flags, stdin="北京").stderr
    assert "--inside-words has no effect" in said and "--link has no effect" in said


def test_general_is_the_starter_model_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.setattr("lattice.tagging.options.GENERAL", BEST_PATH)
    monkeypatch.chdir(tmp_path)
    assert Tagger.load("general").fingerprint == Tagger.load(BEST_PATH).fingerprint
    Path("general").write_text("北京,CITY\n上海,CITY\n", "utf-8")
    assert Tagger.load("general").labels == ("CITY",)
