"""A backbone that a release has pretrained gives the same outputs in every later release.

To store one of a new format version: python -m tests.stored.test_backbones
"""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
import torch

import lattice
from lattice_train import load_backbone, pretrain
from lattice_train.backbones.config import SIZES, Size
from lattice_train.backbones.encoder import MaskedLM
from lattice_train.backbones.pretrained import BACKBONE, find_pretrained

STORED = Path(__file__).with_name("backbones")
TODAYS = STORED / f"v{BACKBONE.version}"


def logits(folder):
    model, ids = MaskedLM(*find_pretrained(folder).load_with_head()), torch.arange(2, 10)[None]
    return model.eval()(ids, ids > 0, torch.tensor([2])).flatten().tolist()


@pytest.mark.parametrize("expected", sorted(STORED.glob("v*.json")), ids=lambda path: path.stem)
def test_the_same_outputs_and_record(expected, prebuilt, tmp_path):
    folder = expected.with_suffix("")
    assert logits(folder) == pytest.approx(json.loads(expected.read_bytes()), abs=2e-4)
    with pytest.raises(lattice.LatticeError, match="differs in text\n"):  # and not in its rate
        pretrain(
            prebuilt, shutil.copytree(folder, tmp_path / "b"), resume=True, settings={"rate": 0.01}
        )


def test_todays_version_is_stored_and_a_newer_one_is_refused(tmp_path):
    record = shutil.copytree(TODAYS, tmp_path / "b") / BACKBONE.record
    record.unlink()
    record.write_text(json.dumps(BACKBONE.read(TODAYS) | {"format_version": 99}))
    with pytest.raises(lattice.LatticeError, match=r"(?s)backbone has format version 99.*Upgrade"):
        load_backbone(tmp_path / "b")


if __name__ == "__main__":
    SIZES["tiny"], text = Size(8, 16, 2, 1), "李白在北京的博物馆工作。"
    with tempfile.TemporaryDirectory() as scratch:
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *text, "##a"]
        (vocab := Path(scratch, "vocab.txt")).write_text("\n".join(tokens), "utf-8")
        (raw := Path(scratch, "raw.txt")).write_text(f"{text}\n" * 40, "utf-8")
        gaz = STORED.with_name("v1") / "lexicon"
        dataset = lattice.build(raw, gaz=gaz, vocab=vocab, output=Path(scratch, "data"))
        pretrain(dataset, TODAYS, device="cpu", settings={"rate": 0.01})
    TODAYS.with_suffix(".json").write_text(json.dumps(logits(TODAYS)) + "\n")
