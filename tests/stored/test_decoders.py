"""Stored span models and ensembles, and an export, give the same entities in every later release.

To store some: python -m tests.stored.test_decoders tests/stored/vN NAME...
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
MODELS = {
    "span": {"decoder": "span"},
    "joint": {"decoder": "joint"},
    "ensemble": {"decoder": "crf", "ensemble": 2, "layers": 0, "width": 8},
}


def results(folder):
    texts = ["他在南京银行工作", "她去过兰州大学，后来在上海博物馆工作"]
    return [found.to_dict() for found in lattice_train.Tagger.load(folder, device="cpu")(texts)]


@pytest.mark.parametrize("name", [*MODELS, "joint-exported"])
def test_the_same_entities(name):
    def close(text):
        return pytest.approx(float(text), abs=2e-4)

    folders = sorted(STORED.glob(f"v*/{name}"))
    assert folders
    for folder in folders:
        expected = json.loads(folder.with_suffix(".json").read_bytes(), parse_float=close)
        assert results(folder) == expected
        assert "南京银行" in [entity["text"] for entity in expected[0]["entities"]]


def store(version, names):
    with tempfile.TemporaryDirectory() as scratch:
        corpus, gaz = write_nested(Path(scratch)), version / "lexicon"
        dataset = lattice.build(corpus, gaz=gaz, output=Path(scratch) / "data")
        for name in names:
            if name == "joint-exported":
                lattice_train.export(version / "joint", version / name)
            else:
                settings = TINY | QUICK | NO_DROPOUT | MODELS[name]
                lattice_train.train(dataset, version / name, epochs=12, settings=settings)
            expected = json.dumps(results(version / name), ensure_ascii=False)
            (version / f"{name}.json").write_text(expected + "\n", "utf-8")


if __name__ == "__main__":
    store(Path(sys.argv[1]), sys.argv[2:])
