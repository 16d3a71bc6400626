"""A nested corpus, from the build to the check and to users' own tensors."""

import json

import pytest

import lattice
from lattice.features.profile import TextProfile

RECORDS = [
    ("兰州大学在甘肃", [[0, 4, "ORG"], [0, 2, "LOC"], [0, 2, "GPE"], [5, 7, "LOC"]]),
    ("没有", []),
    ("甘肃", [[0, 2, "LOC"], [0, 2, "GPE"]]),
]


@pytest.fixture(scope="module")
def nested(fixtures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    lines = (json.dumps({"text": text, "label": spans}) for text, spans in RECORDS)
    (folder / "train.jsonl").write_text("\n".join(lines))
    return lattice.build(folder / "train.jsonl", gaz=fixtures / "terms.txt", output=folder / "data")


def test_check_counts_nesting_and_does_not_warn_of_it(nested):
    checks = {finding.name: finding for finding in lattice.check(nested).checks}
    assert "longer one: 2 (33.3%). Further labels on the same span: 2." in checks["nesting"].message
    assert [example.text for example in checks["nesting"].examples] == ["兰州 ×2"]
    assert checks["nesting"].status == checks["repairs"].status == "pass"


def test_a_users_batch_has_every_entity(nested):
    from lattice_train import ShardDataset, collate

    items = ShardDataset(nested)
    batch = collate(list(items))["entities"].tolist()
    for rows, (_, spans) in zip(batch, RECORDS, strict=True):
        numbered = [[start, end, items.entity_labels.index(label)] for start, end, label in spans]
        assert rows == numbered + [[-100] * 3] * (4 - len(spans))
    assert collate([items[1]])["entities"].shape == (1, 0, 3)


def test_inner_entities_count_in_what_training_measures(tmp_path):
    """A list may give only the inner entities away, and only they may end among letters."""
    terms = [chr(0x5000 + number) + "T" for number in range(40)]
    spans = [[0, 5, "OUTER"], [0, 2, "INNER"]]
    lines = (json.dumps({"text": f"{term}X细胞", "label": spans}) for term in terms)
    (tmp_path / "train.jsonl").write_text("\n".join(lines))
    (gaz := tmp_path / "terms.txt").write_text("\n".join(terms), "utf-8")
    data = lattice.build(tmp_path / "train.jsonl", gaz=gaz, output=tmp_path / "data")
    assert {each.name: each.status for each in lattice.check(data).checks}[
        "leaking_lists"
    ] == "warn"
    assert TextProfile.measure(map(data.lattices, data.shards("train"))).edges_in_letters
