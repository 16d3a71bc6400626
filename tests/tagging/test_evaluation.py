"""`evaluate` and `compare`."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import lattice
import lattice_train
from lattice import Entity
from lattice.tagging.evaluation import Scorer, difference_interval, precision_recall

MODEL = Path(__file__).parent.parent / "stored" / "v1" / "flat"


def corpus(path, *records):
    lines = (json.dumps({"text": text, "label": labels}) + "\n" for text, labels in records)
    path.write_text("".join(lines))
    return path


@pytest.fixture
def terms(tmp_path):
    (path := tmp_path / "terms.csv").write_text("兰州,LOC\n甘肃,LOC\n兰大,ORG\n", "utf-8")
    return path


def test_scores_are_strict():
    scorer, other = Scorer(), Scorer()
    scorer.add([Entity(0, 2, "A"), Entity(0, 4, "B")], [Entity(0, 2, "A"), Entity(0, 3, "B")])
    other.add([Entity(1, 2, "A")], [Entity(1, 2, "C"), Entity(5, 6, "A")])
    other.add([], [])
    scores = (scorer + other).scores()
    assert [scores[name] for name in ("precision", "recall", "f1")] == [1 / 4, 1 / 3, 2 / 7]
    assert scores["sentence_accuracy"] == 1 / 3
    assert {label: row["f1"] for label, row in scores["labels"].items()} == {
        "A": 0.5,
        "B": 0,
        "C": 0,
    }


@pytest.mark.parametrize(("split", "f1"), [("train", 95.95), ("dev", 42.71), ("test", 44.58)])
def test_a_real_dictionarys_known_score(real_data, split, f1):
    terms, corpus = real_data / "dictionaries" / "queries.tsv", real_data / "queries"
    scores = lattice_train.evaluate(terms, corpus, split=split, inside_words=True)
    assert round(100 * scores["f1"], 2) == f1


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


def test_inner_entities_lie_inside_a_longer_gold_one():
    outer = [Entity(0, 6, "A"), Entity(0, 6, "B"), Entity(5, 8, "A")]  # alike, or only crossing
    inner = [Entity(0, 2, "A"), Entity(0, 2, "B"), Entity(1, 2, "A"), Entity(6, 8, "A")]
    nested, flat = Scorer(), Scorer()
    nested.add(outer + inner, [outer[0], *inner[1:], Entity(3, 4, "A")])
    flat.add(outer, outer)
    assert "inner" not in flat.scores()
    scores = (nested + flat).scores()
    assert scores["inner"] == {"recall": 3 / 4, "gold": 4, "correct": 3}
    assert scores["outer"] == {"recall": 4 / 6, "gold": 6, "correct": 4}


def test_the_tables_and_the_page_show_both_recalls(run, tmp_path):
    gold, terms, page = (tmp_path / name for name in ("gold.jsonl", "terms.csv", "page.html"))
    labels = [[0, 4, "ORG"], [0, 2, "LOC"], [5, 7, "LOC"]]
    gold.write_text(json.dumps({"text": "兰州大学在甘肃", "label": labels}))
    terms.write_text("兰州,LOC\n甘肃,LOC\n", "utf-8")
    table = run("evaluate", terms, gold, "--html", page).stdout
    assert "(inside a longer one): 100.00% of 1" in table and "others): 50.00% of 2" in table
    assert "Inner recall</dt><dd>100.00" in page.read_text("utf-8")
    assert "inner recall (1) 100.00 outer recall (2) 50.00" in " ".join(
        run("compare", gold, terms).stdout.split()
    )


@pytest.mark.parametrize("gold_name", ["LOC", "地点"])
def test_only_the_chosen_labels_are_scored_by_their_new_names(gold_name, terms, run, tmp_path):
    labels = [[0, 2, gold_name], [2, 4, gold_name], [4, 6, "NAME"]]
    gold = corpus(tmp_path / "gold.jsonl", ("兰州西宁王安兰大", labels))
    result = run("evaluate", terms, gold, "--labels", "LOC=地点", "--json")
    scores = json.loads(result.stdout)
    assert (list(scores["labels"]), scores["precision"], scores["recall"]) == (["地点"], 1, 0.5)
    assert "never gives" not in result.stderr


def test_entities_that_train_never_showed_are_scored_apart(terms, fixtures, run, tmp_path):
    (folder := tmp_path / "corpus").mkdir()
    corpus(folder / "train.jsonl", ("去兰州", [[1, 3, "LOC"]]))
    labels = [[0, 2, "LOC"], [2, 4, "LOC"], [4, 6, "LOC"]]
    test = corpus(folder / "test.jsonl", ("兰州甘肃西宁", labels), ("兰大", []), ("兰州", []))
    dataset = lattice.build(folder, gaz=fixtures / "terms.txt", output=tmp_path / "data")
    for data in (folder, dataset):
        scores = lattice_train.evaluate(terms, data)
        counts = [
            [scores[k][n] for n in ("gold", "predicted", "correct")] for k in ("seen", "unseen")
        ]
        assert counts == [[1, 2, 1], [2, 2, 1]]
        assert "unseen" not in lattice_train.evaluate(terms, data, split="train")
    assert "unseen" not in lattice_train.evaluate(terms, test)
    table = " ".join(
        run("evaluate", terms, folder, "--html", page := tmp_path / "p").stdout.split()
    )
    assert f"{folder}, test" in page.read_text("utf-8")
    assert "not seen in train 50.00 50.00 50.00 2 2 1" in table


@pytest.mark.parametrize("name", ["wrong.jsonl", "wrong.csv", "wrong.xlsx"])
def test_the_wrong_documents_read_back_with_all_their_gold(name, terms, run, tmp_path):
    missed, added = ("西宁王安", [[0, 2, "LOC"], [2, 4, "NAME"]]), ("兰州拉面", [[0, 4, "FOOD"]])
    gold = corpus(tmp_path / "gold.jsonl", ("去甘肃", [[1, 3, "LOC"]]), missed, added)
    run("evaluate", terms, gold, "--labels", "LOC", "--mistakes", output := tmp_path / name)
    documents = lattice.read_corpus(output)
    read = [(d.text, [[e.start, e.end, e.label] for e in d.entities]) for d in documents]
    assert read == [added, missed]
    if name.endswith("jsonl"):
        first = json.loads(output.read_text("utf-8").splitlines()[0])
        assert ([e["text"] for e in first["predicted"]], first["score"]) == (["兰州"], 1)


@pytest.mark.parametrize(("option", "name"), [("--html", "page.html"), ("--mistakes", "m.jsonl")])
def test_an_output_that_was_edited_is_kept(option, name, terms, run, tmp_path):
    gold, output = corpus(tmp_path / "gold.jsonl", ("兰州", [[0, 1, "LOC"]])), tmp_path / "real"
    (link := tmp_path / name).symlink_to(output)
    for _ in range(2):
        run("evaluate", terms, gold, option, link)
    output.write_text("corrections")
    assert "--overwrite" in run("evaluate", terms, gold, option, link, code=1).stderr
    assert output.read_text() == "corrections"
    run("evaluate", terms, gold, option, link, "--overwrite")
    assert link.is_symlink() and "LOC" in output.read_text("utf-8")
    assert (
        "would replace" in run("evaluate", terms, gold, option, gold, "--overwrite", code=1).stderr
    )


def test_each_point_of_a_curve_is_what_that_threshold_gives(fixtures):
    file = fixtures / "corpus" / "dev.bmes"
    curves = precision_recall(lattice_train.Tagger.load(MODEL), list(lattice.read_corpus(file)))
    for threshold in (0.05, 0.3, 0.8):
        rows = lattice_train.evaluate(MODEL, file, threshold=threshold)["labels"]
        points = {x: p for x, curve in curves.items() for p in curve if p["threshold"] == threshold}
        assert set(points) == {x for x, row in rows.items() if row["gold"] and row["predicted"]}
        assert all(
            rows[x][key] == p[key] for x, p in points.items() for key in ("precision", "recall")
        )


def test_one_long_document_is_resampled_by_sentence(terms, run, tmp_path):
    (fewer := tmp_path / "fewer.csv").write_text("兰州,LOC\n", "utf-8")
    sentences = ["去兰州。", "去甘肃。", "去西宁\n"] * 20
    labels = [[4 * i + 1, 4 * i + 3, "LOC"] for i in range(len(sentences))]
    whole = corpus(tmp_path / "whole.jsonl", ("".join(sentences), labels))
    apart = corpus(tmp_path / "apart.jsonl", *((text, labels[:1]) for text in sentences))
    one, many = (lattice_train.compare(d, [fewer, terms])["models"][1] for d in (whole, apart))
    gain = one["difference"]
    assert gain == many["difference"] and 0 < gain["low"] < gain["f1"] < gain["high"]
    short = corpus(tmp_path / "short.jsonl", ("".join(sentences[:3]), labels[:3]))
    assert "+30.00, from too few sentences" in run("compare", short, fewer, terms).stdout
