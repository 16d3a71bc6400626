"""A stored span model gives the same nested entities in every later release.

To store one of a new format version: python -m tests.stored.test_span tests/stored/vN
"""

import json
import sys
import tempfile
from pathlib import Path

import pytest

import lattice
import lattice_train
from tests.training.small import NO_DROPOUT, write_nested


def results(folder):
    texts = ["他在南京银行工作", "她去过兰州大学，后来在上海博物馆工作"]
    return [found.to_dict() for found in lattice_train.Tagger.load(folder, device="cpu")(texts)]


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("v*/span")), ids=lambda f: f.parent.name
)
def test_the_same_entities(folder):
    def close(text):
        return pytest.approx(float(text), abs=2e-4)

    expected = json.loads(folder.with_suffix(".json").read_bytes(), parse_float=close)
    assert results(folder) == expected
    assert len(expected[0]["entities"]) == 3


if __name__ == "__main__":
    target = Path(sys.argv[1]) / "span"
    with tempfile.TemporaryDirectory() as scratch:
        corpus, gaz = write_nested(Path(scratch)), target.with_name("lexicon")
        dataset = lattice.build(corpus, gaz=gaz, output=Path(scratch) / "data")
        tiny = {"width": 16, "heads": 2, "feed_forward": 16, "char_width": 8, "bigram_width": 4}
        quick = {"word_width": 4, "rate": 0.01, "holdout": 0, "average": False, "batch_size": 8}
        lattice_train.train(dataset, target, epochs=12, settings=tiny | quick | NO_DROPOUT)
    expected = json.dumps(results(target), ensure_ascii=False)
    target.with_suffix(".json").write_text(expected + "\n", "utf-8")
