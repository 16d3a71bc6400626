"""A nested corpus, from the build to the check and to users' own tensors."""

import json

import pytest

import lattice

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
