"""Does `predict --gaz` find more of the terms that it is given?

The terms are the test split's entities that are neither in the lexicon nor entities of train. One
model learned from the vectors alone; the other also had a word list of half of train's entities.
"""

import argparse
import random
from pathlib import Path

import lattice
from benchmarks import accuracy
from lattice.tagging.scoring import Scorer
from lattice_train import Tagger


def mentions(dataset: lattice.Dataset, split: str) -> set[str]:
    texts = (d.text[e.start : e.end] for d in dataset.documents(split) for e in d.entities)
    return {text for text in texts if len(text) > 1}


def word_list(path: Path, words: list[str]) -> Path:
    path.write_text("".join(f"{word}\n" for word in words), "utf-8")
    return path


def measure(tagger: Tagger, documents: list[lattice.Document], terms: set[str]) -> str:
    listed, overall = Scorer(), Scorer()
    for document, found in zip(documents, tagger([d.text for d in documents]), strict=True):
        overall.add(document.entities, found.entities)
        wanted = [e for e in document.entities if document.text[e.start : e.end] in terms]
        listed.add(wanted, found.entities)
    found = f"{listed.correct.total()} of {listed.gold.total()}"
    return f"{found} | {100 * overall.scores()['f1']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=accuracy.WORK)
    parser.add_argument("--corpus", default="weibo", choices=accuracy.CORPORA)
    args = parser.parse_args()
    work, corpus = accuracy.current(args.work), args.corpus

    accuracy.result(work, accuracy.ROWS[0], corpus, 0)
    dataset = lattice.Dataset(accuracy.dataset(work, corpus))
    trained = sorted(mentions(dataset, "train"))
    terms = {t for t in mentions(dataset, "test") - set(trained) if t not in dataset.lexicon}
    new = word_list(work / f"{corpus}-new.txt", sorted(terms))
    half = word_list(
        work / f"{corpus}-half.txt", random.Random(0).sample(trained, len(trained) // 2)
    )
    with_list = work / f"{corpus}-flat-listed"
    listed = accuracy.dataset(work, corpus, ("--gaz", half))
    accuracy.lattice("train", listed, "-o", with_list, "--resume", "--set=hide_terms=false")

    print(
        "| Trained with | Terms found | F1 | With --gaz: terms found | F1 |\n|---|---|---|---|---|"
    )
    documents = list(dataset.documents("test"))
    plain = accuracy.model_folder(work, "flat", corpus, 0)
    for name, model in (("vectors", plain), ("vectors and a word list", with_list)):
        before, after = (
            measure(Tagger.load(model, gaz=gaz), documents, terms) for gaz in ((), new)
        )
        print(f"| {name} | {before} | {after} |")


if __name__ == "__main__":
    main()
