"""Does labelling the texts that a model is least sure of help more than labelling random ones?

python -m benchmarks.least_sure CORPUS --gaz VECTORS --work FOLDER

CORPUS holds train.bio, dev.bio and test.bio. For each seed, `flat` is trained on `--first` random
train texts. Each measure then picks `--add` of the others, and `flat` is trained afresh on both.
Finished runs are kept in FOLDER, and are not repeated.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import lattice
import lattice_train
from lattice.features.batches import cut_batches, sizes


def path_doubt(scores):
    tags, lengths = scores.best_tags(), scores.lengths
    steps = np.take_along_axis(scores.emissions, tags[..., None], 2)[..., 0].astype(float)
    steps[:, 1:] += scores.transitions[tags[:, :-1], tags[:, 1:]]
    best = steps.sum(1, where=np.arange(tags.shape[1]) < lengths[:, None])
    best += scores.start[tags[:, 0]] + scores.end[tags[np.arange(len(tags)), lengths - 1]]
    return scores.forward_backward()[0] - best


def weakest_entity(scores):
    found, doubts = scores.entities(), np.zeros(len(scores.lengths))
    np.maximum.at(doubts, found.sample, 1 - found.score)
    return doubts


MEASURES = {
    "path": path_doubt,  # -log P(best tags)
    "path-per-character": lambda scores: path_doubt(scores) / scores.lengths.clip(1),
    "entropy": lambda scores: scores.doubts(),  # what --least-sure uses
    "weakest-entity": weakest_entity,  # all that `predict`'s own scores can tell
}


def doubts(model, texts, measure):
    network = lattice_train.Tagger.load(model, device="cpu")._finder
    inputs, backend = network.inputs, network.backend
    samples, totals = inputs.lattices(texts), np.zeros(len(texts))
    batches = cut_batches(*sizes(samples), *backend.batch_limits)
    for chosen, scores in zip(batches, backend.scores(samples, batches), strict=True):
        np.add.at(totals, samples.doc[chosen], measure(scores)[: len(chosen)])
    return totals


def trained(folder, documents, seed, arguments):
    """The train set's size, and F1 on dev and test."""
    result = folder / "result.json"
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        spans = ([[e.start, e.end, e.label] for e in each.entities] for each in documents)
        records = ({"text": d.text, "label": s} for d, s in zip(documents, spans, strict=True))
        (folder / "train.jsonl").write_text("\n".join(map(json.dumps, records)))
        splits = {name: arguments.corpus / f"{name}.bio" for name in ("dev", "test")}
        data = lattice.build(
            train=folder / "train.jsonl", **splits, gaz=arguments.gaz, output=folder / "data"
        )
        lattice_train.train(data, folder / "model", epochs=10, seed=seed, device="cpu")
        row = {"characters": sum(len(document.text) for document in documents)}
        for split in splits:
            row[split] = 100 * lattice_train.evaluate(folder / "model", data, split=split)["f1"]
        result.write_text(json.dumps(row))
    return json.loads(result.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--gaz", required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--first", type=int, default=200)
    parser.add_argument("--add", type=int, default=200)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--measures", nargs="+", default=["random", *MEASURES])
    arguments = parser.parse_args()

    documents = list(lattice.read_corpus(arguments.corpus / "train.bio"))
    rows = {name: [] for name in ("none", *arguments.measures)}
    for seed in arguments.seeds:
        shuffled = [documents[i] for i in np.random.default_rng(seed).permutation(len(documents))]
        first, pool = shuffled[: arguments.first], shuffled[arguments.first :]
        work = arguments.work / f"{arguments.first}-{arguments.add}-{seed}"
        rows["none"].append(trained(work / "none", first, seed, arguments))
        for name in arguments.measures:
            order = range(len(pool))
            if name != "random":
                texts = [document.text for document in pool]
                order = np.argsort(-doubts(work / "none" / "model", texts, MEASURES[name]))
            added = [pool[i] for i in order[: arguments.add]]
            rows[name].append(trained(work / name, first + added, seed, arguments))
    for name, runs in rows.items():
        columns = {key: [run[key] for run in runs] for key in runs[0]}
        cells = (f"{key} {np.mean(v):.2f} {np.round(v, 2)}" for key, v in columns.items())
        print(f"{name:20}", *cells, sep="  ")


if __name__ == "__main__":
    main()
