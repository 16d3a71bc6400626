"""A long step, the CRF and prediction on Resume, beside the dense formula and pytorch-crf."""

import argparse
import compileall
import time
from pathlib import Path

import numpy as np
import torch
import torchcrf

import lattice
import lattice_cli
import lattice_train
from benchmarks import steps
from benchmarks.measure import (
    HEADER,
    LATTICE,
    best_seconds,
    input_path,
    row,
    scratch,
    whole_process,
)
from lattice_train.nn.decoders.tags import Transitions
from lattice_train.nn.kernels.crf import best_tags, negative_log_likelihood
from lattice_train.serialization import load_model
from tests.training.dense import DenseEncoder
from tests.training.small import make_batch

CPU = torch.device("cpu")


def epoch(dataset: lattice.Dataset, count: int) -> None:
    """The peer takes `count` of an epoch's random batches, evenly spread from the smallest to the
    largest, and its time is scaled up by the pairs of tokens that they hold."""
    learner, feed = steps.learner_of(dataset, CPU, dense=False)
    steps.learn(learner, [next(feed.steps(0))])
    ours = best_seconds(lambda: steps.learn(learner, feed.steps(0)), 1)

    learner, feed = steps.learner_of(dataset, CPU, dense=True)
    [samples] = feed.shards()
    order = np.random.default_rng(0).permutation(len(samples))
    batches = [samples.take(batch) for batch in np.array_split(order, len(order) // 10)]
    tokens = [b.texts.lengths.max() + np.diff(b.word_bounds).max() for b in batches]
    pairs = np.array([len(b) * length**2 for b, length in zip(batches, tokens, strict=True)])
    chosen = pairs.argsort()[(2 * np.arange(count) + 1) * len(batches) // (2 * count)]
    theirs = best_seconds(
        lambda: steps.learn(learner, [steps.step_of(batches[i]) for i in chosen]), 1
    )
    peer = f"{steps.PEER}, random batches of ten"
    row("A Resume epoch of `flat-paper`", ours, peer, theirs * pairs.sum() / pairs[chosen].sum())


def crf(dataset: lattice.Dataset) -> None:
    """Both take the batches of an epoch of flat-paper, with random emissions."""
    _, feed = steps.learner_of(dataset, CPU, dense=False)
    ours = Transitions(len(dataset.labels), learned=True)
    theirs = torchcrf.CRF(len(dataset.labels), batch_first=True)
    transitions, start, end = (scores.detach().clamp(min=-1e4) for scores in ours())
    theirs.load_state_dict(
        {"transitions": transitions, "start_transitions": start, "end_transitions": end}
    )
    batches = []
    for step in feed.steps(0):
        samples = step.batches[0].data.lattices
        lengths = torch.from_numpy(samples.texts.lengths)
        mask = torch.arange(int(lengths.max())) < lengths[:, None]
        tags = torch.zeros(mask.shape, dtype=torch.int64)
        tags[mask] = torch.from_numpy(samples.label_ids.astype(np.int64))
        emissions = torch.randn(*mask.shape, len(dataset.labels), requires_grad=True)
        batches.append((emissions, tags, lengths, mask))

    emissions, tags, lengths, mask = batches[0]
    torch.testing.assert_close(
        negative_log_likelihood(emissions, tags, lengths, *ours()), -theirs(emissions, tags, mask)
    )
    assert (
        best_tags(emissions, lengths, *ours())[0, : lengths[0]].tolist()
        == theirs.decode(emissions, mask)[0]
    )
    row(
        "CRF loss with gradient, an epoch",
        best_seconds(
            lambda: [negative_log_likelihood(e, t, n, *ours()).backward() for e, t, n, _ in batches]
        ),
        "pytorch-crf",
        best_seconds(lambda: [theirs(e, t, m).backward() for e, t, _, m in batches], 2),
    )
    with torch.no_grad():
        row(
            "CRF decoding, an epoch",
            best_seconds(lambda: [best_tags(e, n, *ours()) for e, _, n, _ in batches]),
            "pytorch-crf",
            best_seconds(lambda: [theirs.decode(e, m) for e, _, _, m in batches], 2),
        )


@torch.inference_mode()
def dense_tagging(model: Path, texts: list[str]) -> tuple[float, list[int]]:
    """Seconds to tag in batches of five, with the model loaded; and each text's entity count."""
    spec, network = load_model(model)
    network.lattice = DenseEncoder(network.lattice)
    counts, start = [], time.perf_counter()
    for first in range(0, len(texts), 5):
        batch = make_batch(spec, spec.inputs.lattices(texts[first : first + 5]))
        found = network.decoder.scores(network.logits(batch), batch.lengths).entities()
        counts += np.bincount(found.sample, minlength=len(batch.lengths)).tolist()
    return time.perf_counter() - start, counts


def predict(dataset: lattice.Dataset, folder: Path, copies: int, share: float) -> None:
    """Ours is the whole process. The peer tags `share` of one copy, and its time is scaled up."""
    model = folder / "model"
    lattice_train.train(dataset, model, epochs=1, device="cpu")
    texts = [document.text for document in dataset.documents("train")]
    texts = [texts[i] for i in np.random.default_rng(0).permutation(len(texts))]
    (folder / "large.txt").write_text("\n".join(texts * copies) + "\n", "utf-8")
    (folder / "one.txt").write_text(texts[0], "utf-8")
    tagger, sample = (
        lattice_train.Tagger.load(model, device="cpu"),
        texts[: int(share * len(texts))],
    )
    expected = [len(found.entities) for found in tagger(sample)]
    theirs, counts = dense_tagging(model, sample)
    assert counts == expected

    command = [*LATTICE, "predict", "--device=cpu", model]
    ours, peak = whole_process([*command, folder / "large.txt"])
    job = f"Predict {copies * sum(map(len, texts)):,} characters"
    row(job, ours, f"{steps.PEER}, batches of five", theirs * copies * len(texts) / len(sample))
    row(f"{job}: peak memory", peak / 1e6, unit="MB")
    row(
        "Predict one sentence, warm",
        best_seconds(lambda: list(map(tagger, sample))) / len(sample) * 1e3,
        unit="ms",
    )
    cold = min(whole_process([*command, folder / "one.txt"])[0] for _ in range(2))
    row("Predict one sentence, from a cold start", cold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["step", "crf", "predict"])
    args = parser.parse_args()
    for package in (lattice, lattice_train, lattice_cli):  # as an installed copy would be
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    with scratch() as name:
        folder, corpus = Path(name), input_path("LATTICE_DATA") / "resume"
        dataset = lattice.build(corpus, gaz=input_path("LATTICE_VECTORS"), output=folder / "data")
        share = 0.02 if args.quick else 0.25
        jobs = {
            "step": lambda: steps.compare(dataset.path, CPU, [50 if args.quick else 300], True),
            "crf": lambda: crf(dataset),
            "predict": lambda: predict(dataset, folder, 1 if args.quick else 16, share),
        }
        print(HEADER)
        for name, job in jobs.items():
            if args.only in (None, name):
                job()


if __name__ == "__main__":
    main()
