"""Every score in the manual, in percent, beside the published figure or a baseline.

Each run is the plain command on one thread. Finished runs are kept in the work folder, so this can
be stopped and started again, or run twice at once on different rows.
"""

import argparse
import csv
import io
import json
import random
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.measure import Usage, row
from benchmarks.work import CORPORA, Splits, Work, add_model_option
from lattice import Document, Linker
from lattice.corpus.mentions import align
from lattice_train import Tagger

BERT = "google-bert/bert-base-chinese"
PUBLISHED = {
    "resume/bilstm": "93.48",
    "resume/flat": "95.45",
    "resume/flat-paper": "95.45",
    "resume/bert": "95.53, fine-tuned",
    "resume/bert-flat": "95.86, fine-tuned",
    "resume/best": "96.66, boundary smoothing",
    "weibo/bilstm": "52.77",
    "weibo/flat": "60.32",
    "weibo/bert": "68.20, fine-tuned",
    "weibo/bert-flat": "68.55, fine-tuned",
    "weibo/best": "72.66, boundary smoothing",
    "cluener/bert-flat": "80.76, BERT + CRF",
    "cluener/best": "81.12, a span model",
    "cmeee/bert-flat": "63.81, BERT + CRF",
    "cmeee/best": "64.84, GlobalPointer",
    "queries/dictionary-teacher": "61.45, with gold too",
}

Figures = dict[str, float | None]
PARTS: dict[str, Callable[[Work], None]] = {}


def add_options(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser, "a ready model, for the rows that teach with it or redact with it")
    peers.add_spacy_option(parser)
    parser.add_argument("--seeds", type=int, default=3, help="at most this many for each row")


def add(name: str, measure: Callable[..., Figures], *arguments: object, seeds: int = 1, **options):
    """A row: the mean of `measure(work, corpus, seed, ...)`, whose corpus begins its name."""

    def part(work: Work) -> None:
        count = 1 if work.quick else min(seeds, work.options.seeds)
        results = [
            measure(work, name.split("/")[0], n, *arguments, **options) for n in range(count)
        ]
        cells = {key: _summary([result[key] for result in results]) for key in results[0]}
        row({"Row": name, "Seeds": count, **cells, "Published": PUBLISHED.get(name, "")})

    PARTS[name] = part


def _summary(values: list[float | None]) -> str:
    if None in values:
        return ""
    spread = f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.2f}{spread}"


def _splits(work: Work, corpus: str) -> tuple[Splits, list[Document]]:
    """A corpus, or a sample such as cluener-2000; and the train documents that it leaves out."""
    name, _, size = corpus.partition("-")
    splits = work.corpus(name)
    if not size:
        return splits, []
    train, dev = (100, 50) if work.quick else (int(size), {"cluener": 500, "cmeee": 300}[name])
    random.Random(0).shuffle(documents := splits["train"])
    sample = {"train": documents[:train], "dev": documents[train : train + dev]}
    return sample | {"test": splits["test"]}, documents[train + dev :]


def _dictionary(work: Work, corpus: str) -> Path:
    """CLUENER's is made of the entities of the documents that its sample leaves out."""
    files = {"queries": "dictionaries/queries.tsv", "cmeee": "dictionaries/medical.csv"}
    if file := files.get(corpus.partition("-")[0]):
        return work.file(file)
    rest, table = _splits(work, corpus)[1], io.StringIO()
    terms = Counter((d.text[e.start : e.end], e.label) for d in rest for e in d.entities)
    csv.writer(table).writerows([("term", "label"), *(term for term, _ in terms.most_common())])
    return work.written("terms.csv", table.getvalue())


def _scored(work: Work, model: Path, dataset: Path, training: Usage | None = None) -> Figures:
    test = json.loads(work.once("evaluate", model, dataset, "--split=test")[1].output)
    lines = (model / "metrics.jsonl").read_text().splitlines() if training else []
    dev = [100 * epoch["dev_f1"] for epoch in map(json.loads, lines) if "dev_f1" in epoch]
    return {
        "Dev F1": max(dev, default=None),
        "Test F1": 100 * test["f1"],
        "Unseen in train": 100 * test["unseen"]["f1"] if "unseen" in test else None,
        "Inner recall": 100 * test["inner"]["recall"] if "inner" in test else None,
        "CPU minutes": training and training.cpu_seconds / 60,
    }


def trained(work, corpus, seed, options: str, build: str = "", dictionary=False) -> Figures:
    gaz = ["--gaz", _dictionary(work, corpus)] if dictionary else []
    dataset = work.dataset(_splits(work, corpus)[0], *build.split(), *gaz)
    model, usage = work.train(dataset, *options.split(), seed=seed)
    return _scored(work, model, dataset, usage)


def taught(work: Work, corpus: str, seed: int, recipe: str) -> Figures:
    """By `bert-flat`, on 6,000 raw texts. The first student's time includes the teacher's pass."""
    dataset, teacher = work.dataset(work.corpus(corpus)), work.model(f"{corpus}/bert-flat")
    raw = work.corpus_file(work.documents(f"raw/{corpus}.txt.gz")[:6000])
    options = f"--recipe={recipe}", "--teacher", teacher, "--unlabelled", raw
    model, usage = work.train(dataset, *options, seed=seed)
    return _scored(work, model, dataset, usage)


def pretrained(work: Work, corpus: str, seed: int) -> Figures:
    """A tiny NEZHA that has first read the raw text twice."""
    raw = work.dataset({"train": work.documents(f"raw/{corpus}.txt.gz")})
    backbone, _ = work.once("pretrain", raw, "--epochs=2")
    dataset, options = work.dataset(work.corpus(corpus)), ["--recipe=nezha", "--epochs=8"]
    model, usage = work.train(dataset, *options, "--backbone", backbone, seed=seed)
    return _scored(work, model, dataset, usage)


def matched(work: Work, corpus: str, _: int) -> Figures:
    return _scored(work, _dictionary(work, corpus), work.dataset(_splits(work, corpus)[0]))


def taught_by_dictionary(work: Work, corpus: str, seed: int, raw: str) -> Figures:
    """From the texts of train and the raw text, with no gold at all."""
    splits = _splits(work, corpus)[0]
    texts = [Document(document.text) for document in splits["train"]] + work.documents(raw)
    teacher = "--teacher", _dictionary(work, corpus)
    model, usage = work.train(work.dataset({"train": texts}), *teacher, seed=seed)
    return _scored(work, model, work.dataset(splits), usage)


def starter(work: Work, corpus: str, _: int) -> Figures:
    documents, spacy = work.documents(CORPORA[corpus]["test"]), work.options.spacy
    theirs = peers.spacy_pipeline(spacy).f1(documents) if spacy else None
    return {"Test F1": peers.ours("general").f1(documents), "spaCy's": theirs}


def spoil(document: Document, labels: list[str], chance: random.Random) -> Document:
    """With one entity dropped, relabelled, or with an edge moved by one character."""
    others = list(document.entities)
    entity = others.pop(chance.randrange(len(others)))
    relabelled = [replace(entity, label=label) for label in labels if label != entity.label]
    edges = [(entity.start + a, entity.end + b) for a, b in ((-1, 0), (1, 0), (0, -1), (0, 1))]
    moved = [
        replace(entity, start=start, end=end)
        for start, end in edges
        if 0 <= start < end <= len(document.text)
        and all(other.end <= start or end <= other.start for other in others)
    ]
    kind = chance.choice([[], relabelled, moved])
    return Document(document.text, (*others, *chance.sample(kind, min(len(kind), 1))))


def audit(work: Work, corpus: str, seed: int) -> Figures:
    """Spoil 5% of train's documents, and look for them among as many top suspects."""
    documents, chance = work.corpus(corpus)["train"], random.Random(seed)
    labels = sorted({entity.label for document in documents for entity in document.entities})
    places = chance.sample([i for i, d in enumerate(documents) if d.entities], len(documents) // 20)
    for place in places:
        documents[place] = spoil(documents[place], labels, chance)
    _, usage = work.once("audit", work.dataset({"train": documents}), f"--limit={len(places)}")
    spoiled = {documents[place].text for place in places}
    hits = sum(suspect["text"] in spoiled for suspect in json.loads(usage.output)["suspects"])
    shares = {"Spoiled suspects": 100 * hits / len(places), "By chance": 5}
    return shares | {"CPU minutes": usage.cpu_seconds / 60}


def linking(work: Work, corpus: str, _: int) -> Figures:
    lines = work.file(f"{corpus}/dev.tsv").read_text("utf-8").splitlines()[1:]
    mentions, names = zip(*(line.split("\t") for line in lines), strict=True)
    found = Linker.load(work.file(f"{corpus}/codes.csv"))(mentions, top=10)
    pairs = [
        (name, [link.name for link in links]) for name, links in zip(names, found, strict=True)
    ]
    within = {f"Top {k}": sum(name in near[:k] for name, near in pairs) for k in (1, 10)}
    exact = sum(mention == name for mention, name in zip(mentions, names, strict=True))
    counts = within | {"No id": found.count([]), "The name as written": exact}
    return {key: 100 * count / len(lines) for key, count in counts.items()}


def redaction(work: Work, corpus: str, _: int, model: str, label: str, threshold) -> Figures:
    """What `--redact --labels LABEL` removes, which is every occurrence of each found mention."""
    tagger = Tagger.load(work.model(f"{corpus}/{model}"), labels=[label], threshold=threshold)
    documents, whole, others = work.documents(CORPORA[corpus]["test"]), [], 0
    for document, found in zip(documents, tagger([d.text for d in documents]), strict=True):
        text, removed = document.text, set()
        for mention in {entity.text for entity in found.entities}:
            starts = (at for at in range(len(text)) if text.startswith(mention, at))
            removed.update(at + k for at in starts for k in range(len(mention)))
        names = [set(range(e.start, e.end)) for e in document.entities if e.label == label]
        whole += [name <= removed for name in names]
        others += len(removed.difference(*names))
    return {
        "Names removed whole": 100 * statistics.mean(whole),
        "Other characters removed": 100 * others / sum(len(d.text) for d in documents),
    }


def alignment(work: Work, corpus: str, _: int, split: str) -> Figures:
    """Gold's mentions in text order, without offsets, beside taking each one's first occurrence."""
    documents, aligned, first = work.corpus(corpus)[split], [], []
    for document in documents:
        text, gold = document.text, sorted(peers.spans_of(document))
        mentions = [(text[start:end], label) for start, end, label in gold]
        aligned.append(peers.spans_of(align(text, mentions)))
        first.append([(text.index(m), text.index(m) + len(m), label) for m, label in mentions])
    return {"F1": peers.f1(documents, aligned), "First occurrence": peers.f1(documents, first)}


three = partial(add, seeds=3)
for corpus in ("resume", "weibo", "cluener", "cmeee"):
    for recipe in ("fast", "flat", "bert-flat", "best"):
        three(f"{corpus}/{recipe}", trained, f"--recipe={recipe}")
for corpus in ("resume", "weibo"):
    for recipe in ("bilstm", "bert", "flat-paper"):
        add(f"{corpus}/{recipe}", trained, f"--recipe={recipe}")
for corpus in ("weibo", "cluener"):
    three(f"{corpus}/no-lexicon", trained, "--set=lexicon=false")
three("weibo/char-vectors", trained, "", build=f"--char-vectors={BERT}")
add("cmeee/crf", trained, "--set=decoder=crf")
for recipe in ("transformer", "bert", "nezha", "nezha-inline", "bert-flat", "nezha-flat"):
    add(f"resume/scratch-{recipe}", trained, f"--recipe={recipe} --size=tiny --epochs=3")
add("weibo/scratch-nezha", trained, "--recipe=nezha --size=tiny --epochs=8")
add("weibo/pretrained-nezha", pretrained)
for recipe in ("fast", "flat"):
    three(f"weibo/taught-{recipe}", taught, recipe)
for corpus in ("queries", "cmeee-1000", "cluener-2000"):
    for recipe in ("fast", "flat"):
        three(f"{corpus}/{recipe}", trained, f"--recipe={recipe}")
        three(f"{corpus}/{recipe}-dictionary", trained, f"--recipe={recipe}", dictionary=True)
    add(f"{corpus}/matching", matched)
three("queries/dictionary-teacher", taught_by_dictionary, "raw/queries.txt.gz")
add("cmeee-1000/dictionary-teacher", taught_by_dictionary, "raw/medical.txt.gz")
add("uner/general", starter)
add("msra/general", starter)
three("resume/audit", audit)
add("procedures/linking", linking)
for corpus, recipe, label in [("resume", "flat", "NAME"), ("weibo", "bert-flat", "PER.NAM")]:
    for threshold in (None, 0.1, 0.01, 0.001):
        add(f"{corpus}/redaction-{threshold or 'default'}", redaction, recipe, label, threshold)
for corpus, split in [("resume", "train"), ("cluener", "test"), ("cmeee", "test")]:
    add(f"{corpus}/alignment", alignment, split)
