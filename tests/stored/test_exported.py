"""A stored exported model gives the same entities in every later release.

To store one of a new format version: python -m tests.stored.test_exported tests/stored/vN
"""

import json
import sys
from pathlib import Path

import pytest

import lattice
import lattice_train
from tests.stored.write import FIXTURES, TEXTS

STORED = Path(__file__).parent


def results(folder):
    texts = [*TEXTS, "王经理在上海滩的中国科学院担任研究员，曾任北京市副市长。"]
    taggers = (lattice.Tagger.load(folder, gaz=gaz) for gaz in ((), FIXTURES / "terms.txt"))
    return [[found.to_dict() for found in tagger(texts)] for tagger in taggers]


@pytest.mark.parametrize("folder", sorted(STORED.glob("v*/exported")), ids=lambda f: f.parent.name)
def test_the_same_entities(folder):
    def close(text):
        return pytest.approx(float(text), abs=2e-4)

    expected = json.loads(folder.with_suffix(".json").read_bytes(), parse_float=close)
    assert results(folder) == expected
    assert lattice.check(folder).status == "pass"


if __name__ == "__main__":
    target = Path(sys.argv[1]) / "exported"
    built_in = {"never": FIXTURES / "never.txt", "always": FIXTURES / "patterns.csv"}
    built_in |= {"link": FIXTURES / "dictionary.csv", "threshold": 0.3}
    lattice_train.export(max(STORED.glob("v*/flat")), target, **built_in)
    expected = json.dumps(results(target), ensure_ascii=False)
    target.with_suffix(".json").write_text(expected + "\n", "utf-8")
