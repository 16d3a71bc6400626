"""A stored model of each decoder, and its export, give the same entities in every later release.

To store those of a new format version: python -m tests.stored.test_decoders tests/stored/vN
"""

import json
import sys
import tempfile
from pathlib import Path

import pytest

import lattice
import lattice_train
from tests.training.small import NO_DROPOUT, write_nested

STORED = Path(__file__).parent
TINY = {"width": 16, "heads": 2, "feed_forward": 16, "char_width": 8, "bigram_width": 4}
QUICK = {"word_width": 4, "rate": 0.01, "holdout": 0, "average": False, "batch_size": 8}


def results(folder):
    texts = ["他在南京银行工作", "她去过兰州大学，后来在上海博物馆工作"]
    return [found.to_dict() for found in lattice_train.Tagger.load(folder, device="cpu")(texts)]


@pytest.mark.parametrize("name", ["span", "joint", "joint-exported"])
def test_the_same_entities(name):
    def close(text):
        return pytest.approx(float(text), abs=2e-4)

    folders = sorted(STORED.glob(f"v*/{name}"))
    assert folders
    for folder in folders:
        expected = json.loads(folder.with_suffix(".json").read_bytes(), parse_float=close)
        assert results(folder) == expected
        assert "南京银行" in [entity["text"] for entity in expected[0]["entities"]]


def store(version):
    with tempfile.TemporaryDirectory() as scratch:
        corpus, gaz = write_nested(Path(scratch)), version / "lexicon"
        dataset = lattice.build(corpus, gaz=gaz, output=Path(scratch) / "data")
        for decoder in ("span", "joint"):
            settings = TINY | QUICK | NO_DROPOUT | {"decoder": decoder}
            lattice_train.train(dataset, version / decoder, epochs=12, settings=settings)
    lattice_train.export(version / "joint", version / "joint-exported")
    for name in ("span", "joint", "joint-exported"):
        expected = json.dumps(results(version / name), ensure_ascii=False)
        (version / f"{name}.json").write_text(expected + "\n", "utf-8")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
