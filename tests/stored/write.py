"""Write the stored examples of today's formats: python -m tests.stored.write tests/stored/vN

Run it once for a new format version. The folders of earlier versions are never written again.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import lattice
import lattice_train
from tests.backbones.tiny import write_pretrained

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
RECIPES = ("flat", "bert-flat", "nezha-inline")
TEXTS = ["曾任北方工业大学教授", "李白在北京的博物馆工作。", "重庆人和药店"]


def results(folder):
    """What every later release must still find in a stored folder."""
    lexicon, dataset = lattice.Lexicon.open(folder / "lexicon"), lattice.Dataset(folder / "dataset")
    rows = lexicon.match_batch(TEXTS).row
    taggers = {r: lattice_train.Tagger.load(folder / r, device="cpu") for r in RECIPES}
    texts = TEXTS + [document.text for document in dataset.documents("train")][:3]
    return {
        "words": lexicon.words(rows),
        "vectors": lexicon.vectors(rows).tolist(),
        "samples": [sample.to_dict() for sample in dataset.samples("test")][:3],
        "embeddings": dataset.embeddings[:3].tolist(),
        "predictions": {r: [found.to_dict() for found in tag(texts)] for r, tag in taggers.items()},
    }


def write_inputs():
    """The first sentences of the fixtures, and eight columns of their words' vectors."""
    text = "".join(TEXTS)
    for split, count in (("train", 120), ("dev", 30), ("test", 10)):
        sentences = (FIXTURES / "corpus" / f"{split}.bmes").read_text("utf-8").split("\n\n")[:count]
        Path(f"{split}.bmes").write_text("\n\n".join(sentences) + "\n", "utf-8")
        text += "".join(document.text for document in lattice.read_corpus(f"{split}.bmes"))
    rows = [
        line.split() for line in (FIXTURES / "vectors.vec").read_text("utf-8").split("\n")[1:-1]
    ]
    lines = [" ".join(row[:9]) + "\n" for row in rows if row[0] in text]
    Path("vectors.vec").write_text("".join(lines), "utf-8")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *sorted(set(text))]
    for architecture in ("bert", "nezha"):
        write_pretrained(Path(architecture), architecture, tokens, width=8, max_positions=64)


def write(folder):
    folder.mkdir()
    write_inputs()
    lexicon = lattice.Lexicon.open(["vectors.vec", FIXTURES / "terms.txt"], lowercase=True)
    lexicon.save(folder / "lexicon")
    dataset = lattice.build(gaz=lexicon, vocab="bert", output=folder / "dataset")
    small = {"width": 16, "heads": 2, "feed_forward": 16, "rate": 0.02, "backbone_rate": 0.02}
    small |= {"char_width": 8, "bigram_width": 4, "word_width": 4, "epochs": 12}
    for recipe in RECIPES:
        backbone = None if recipe == "flat" else recipe.split("-")[0]
        lattice_train.train(
            dataset, folder / recipe, recipe=recipe, backbone=backbone, settings=small
        )
    expected = json.dumps(results(folder), ensure_ascii=False)
    (folder / "expected.json").write_text(expected + "\n", "utf-8")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(target)
