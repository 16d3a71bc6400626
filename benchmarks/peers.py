"""The taggers that ours are measured beside. Each turns strings into entities, as ours do."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.work import CORPORA, Work, digest
from lattice import Document, Tagger

CRFSUITE = {"c1": 0.1, "c2": 0.1, "max_iterations": 100}  # for L-BFGS
SPACY_LABELS = {"PERSON": "PER", "GPE": "LOC", "LOC": "LOC", "FAC": "LOC", "ORG": "ORG"}

Span = tuple[int, int, str]


class Contender(NamedTuple):
    """Only `one` and `bulk` are timed. `spans` reads one of their results."""

    one: Callable[[str], object]
    bulk: Callable[[list[str]], list]
    spans: Callable[..., Iterable[Span]]
    path: Path

    def f1(self, documents: Sequence[Document]) -> float:
        return f1(documents, map(self.spans, self.bulk([each.text for each in documents])))

    def megabytes(self) -> float:
        files = [self.path, *self.path.rglob("*")]
        return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


def spans_of(result) -> list[Span]:
    return [(entity.start, entity.end, entity.label) for entity in result.entities]


def f1(documents: Sequence[Document], predicted: Iterable[Iterable[Span]]) -> float:
    """Strict, and in percent."""
    pairs = [(set(spans_of(d)), set(spans)) for d, spans in zip(documents, predicted, strict=True)]
    return 200 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def ours(folder: Path) -> Contender:
    tagger = Tagger.load(folder)
    return Contender(tagger, tagger, spans_of, folder)


def _features(text: str) -> list[list[str]]:
    """For each character: the five within two places of it, and their four adjacent pairs."""
    padded = f"^^{text}$$"
    fives = zip(*(padded[shift:] for shift in range(5)), strict=False)
    return [
        [
            f"a{a}",
            f"b{b}",
            f"c{c}",
            f"d{d}",
            f"e{e}",
            f"f{a}{b}",
            f"g{b}{c}",
            f"h{c}{d}",
            f"i{d}{e}",
        ]
        for a, b, c, d, e in fives
    ]


def crfsuite(work: Work, corpus: str, scores: bool = False) -> Contender:
    """python-crfsuite with BIO tags, trained once on the corpus's train file. With `scores`, an
    entity has the marginal of its first tag, which is the cheapest score that CRFsuite gives."""
    import pycrfsuite

    train = CORPORA[corpus]["train"]
    inputs = digest(work.file(train), work.quick, CRFSUITE, _features("abc"))
    path = work.folder / f"crfsuite-{corpus}-{inputs}.model"
    if not path.exists():
        trainer = pycrfsuite.Trainer(params=CRFSUITE, verbose=False)
        for document in work.documents(train):
            tags = ["O"] * len(document.text)
            for start, end, label in spans_of(document):
                tags[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
            trainer.append(_features(document.text), tags)
        trainer.train(f"{path}.part")
        Path(f"{path}.part").replace(path)
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))

    def one(text: str) -> list[list]:
        found: list[list] = []  # start, end, label and score
        for at, tag in enumerate(tagger.tag(_features(text))):
            if tag[0] == "I" and found and found[-1][1] == at and found[-1][2] == tag[2:]:
                found[-1][1] += 1
            elif tag != "O":
                found.append([at, at + 1, tag[2:], tagger.marginal(tag, at) if scores else None])
        return found

    return Contender(
        one, lambda texts: [*map(one, texts)], lambda r: (tuple(e[:3]) for e in r), path
    )


def add_spacy_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--spacy", metavar="PIPELINE", help="zh_core_web_md, or its folder")


def spacy_pipeline(name: str) -> Contender:
    """With only the entity recogniser loaded. It gives no scores."""
    import spacy

    nlp = spacy.load(name, exclude=["tok2vec", "tagger", "parser", "attribute_ruler"])

    def spans(doc) -> list[Span]:
        known = (entity for entity in doc.ents if entity.label_ in SPACY_LABELS)
        return [(e.start_char, e.end_char, SPACY_LABELS[e.label_]) for e in known]

    return Contender(nlp, lambda texts: list(nlp.pipe(texts)), spans, nlp.path)
