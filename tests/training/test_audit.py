"""`lattice audit` finds labels that were spoiled, and its file corrects them."""

import json
from itertools import product

import pytest

import lattice
import lattice_train
from lattice import LatticeError

NAMES, CITIES = ["李白", "王安", "张三", "赵云", "孙权"], ["北京", "上海", "重庆", "南京"]
SPOILED = {
    7: [[0, 2, "PER"]],  # dropped
    23: [[0, 2, "PER"], [4, 6, "PER"]],  # relabelled
    41: [[0, 2, "PER"], [3, 6, "LOC"]],  # an edge moved
    52: [[0, 2, "PER"], [2, 4, "LOC"], [4, 6, "LOC"]],  # invented
}
TEXTS = [f"{n}{verb}{c}。" for n, verb, c in product(NAMES, ["去了", "住在", "来自"], CITIES)]
RIGHT = [[0, 2, "PER"], [4, 6, "LOC"]]


def build(folder, fixtures, texts=TEXTS, *others):
    rows = ({"text": text, "label": SPOILED.get(i, RIGHT)} for i, text in enumerate(texts))
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    files = [folder / "train.jsonl", *others]
    return lattice.build(files, gaz=fixtures / "vectors.vec", output=folder / "data")


def spans(entities):
    return [[entity["start"], entity["end"], entity["label"]] for entity in entities]


def test_spoiled_labels_come_first_and_are_corrected(fixtures, run, tmp_path, monkeypatch):
    monkeypatch.setattr("lattice_train.training.audit._ENOUGH_SAMPLES", 0)  # the fewest epochs
    data, file = build(tmp_path, fixtures), tmp_path / "suspects.jsonl"
    found = json.loads(run("audit", data.path, "-o", file, "--limit=4", "--json").stdout)
    gold = {suspect["text"]: spans(suspect["entities"]) for suspect in found["suspects"]}
    assert gold == {TEXTS[i]: spoiled for i, spoiled in SPOILED.items()}
    assert all(spans(suspect["predicted"]) == RIGHT for suspect in found["suspects"])
    scores = [suspect["score"] for suspect in found["suspects"]]
    assert scores == sorted(scores, reverse=True) and 0 < scores[-1] <= scores[0] <= 1
    assert [point["documents"] for point in found["curve"]] == pytest.approx([6, 12, 24, 48], abs=1)
    assert found["curve"][-1]["f1"] > 0.9 and 0 <= found["gain"] < 0.05

    rows = list(map(json.loads, file.read_bytes().splitlines()))
    assert rows == found["suspects"]
    file.write_text("\n".join(json.dumps(row | {"entities": row["predicted"]}) for row in rows))
    assert "--overwrite" in run("audit", data.path, "-o", file, code=1).stderr
    corrected = list(build(tmp_path, fixtures, TEXTS, file).documents("train"))
    assert [[[e.start, e.end, e.label] for e in d.entities] for d in corrected] == [RIGHT] * 60


def test_the_command_shows_the_differences_and_the_curve(fixtures, run, tmp_path, monkeypatch):
    person, place = ({"start": 0, "end": 2, "text": "李\x1b", "label": x} for x in ("PER", "LOC"))
    suspect = {"text": "李\x1b来", "entities": [place], "predicted": [person], "score": 0.9}
    found = {"suspects": [suspect], "curve": [{"documents": 1200, "f1": 0.5}], "gain": 0.021}
    monkeypatch.setattr(lattice_train, "audit", lambda *_, **__: found)
    said = run("audit", "data").stdout
    assert "gold   李\\u001b LOC\n      model  李\\u001b PER" in said
    assert f"1,200   50.0  {'█' * 20}\n" in said and "about 2.1" in said


def test_what_cannot_be_audited_or_written_is_refused_at_once(fixtures, tmp_path):
    data = build(tmp_path, fixtures, TEXTS[:5] * 9)
    with pytest.raises(LatticeError, match="needs 20 train texts with entities, and this has 5"):
        lattice_train.audit(data)
    with pytest.raises(LatticeError, match="not written"):
        lattice_train.audit(data, tmp_path / "suspects.xls")
    with pytest.raises(LatticeError, match="limit=0"):
        lattice_train.audit(data, limit=0)
