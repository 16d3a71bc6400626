"""What a release has stored, every later release opens with the same results."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open

import lattice
from lattice.dataset.dataset import DATASET
from lattice.lexicon.stored import LEXICON
from lattice.tagging.manifest import EXPORTED, MODEL
from lattice_train import Tagger, train
from tests.stored.write import results

STORED = Path(__file__).parent
KINDS = [
    (LEXICON, "lexicon", lattice.Lexicon.open),
    (DATASET, "dataset", lattice.Dataset),
    (MODEL, "flat", Tagger.load),
    (EXPORTED, "exported", lattice.Tagger.load),
]


@pytest.mark.parametrize(
    "folder",
    [path.parent for path in sorted(STORED.glob("v*/expected.json"))],
    ids=lambda folder: folder.name,
)
def test_the_same_results(folder):
    def close(text):
        return pytest.approx(float(text), abs=2e-4)

    expected = json.loads((folder / "expected.json").read_bytes(), parse_float=close)
    assert results(folder) == expected
    assert lattice.check(folder / "dataset").status != "fail"


@pytest.mark.parametrize(("kind", "name", "opener"), KINDS, ids=[name for _, name, _ in KINDS])
def test_todays_version_is_stored_and_a_newer_one_is_refused(kind, name, opener, tmp_path):
    [*_, folder] = (
        folder
        for folder in sorted(STORED.glob(f"v*/{name}"))
        if kind.read(folder)["format_version"] == kind.version
    )
    record = shutil.copytree(folder, tmp_path / name) / kind.record
    newer = kind.read(folder) | {"format_version": 99}
    record.unlink()
    record.write_text(json.dumps(newer))
    with pytest.raises(
        lattice.LatticeError, match=rf"(?s){kind.name} has format version 99.*Upgrade"
    ):
        opener(tmp_path / name)


@pytest.mark.parametrize("run", sorted(STORED.glob("v*/interrupted")), ids=lambda r: r.parent.name)
@pytest.mark.parametrize("retyped", [False, True], ids=["resume", "the same command"])
def test_an_interrupted_run_ends_as_it_did_in_its_own_release(run, retyped, tmp_path):
    """It was stopped within its third epoch, and `finished.jsonl` is how that release went on."""
    shutil.copytree(run / "staging", tmp_path / ".model.staging")
    with safe_open(run / "staging" / "checkpoint.safetensors", "pt") as file:
        changes = json.loads(file.metadata()["run"])["changes"]
    options = {"settings": changes} if retyped else {"resume": True}
    train(run.with_name("dataset"), tmp_path / "model", device="cpu", **options)

    found, expected = (
        [json.loads(line) for line in path.read_bytes().splitlines()]
        for path in (tmp_path / "model" / "metrics.jsonl", run / "finished.jsonl")
    )
    assert found[:2] == expected[:2]  # their seconds too, so they were not run again
    assert [e["loss"] for e in found] == pytest.approx([e["loss"] for e in expected], rel=1e-3)
