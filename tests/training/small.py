"""Every recipe at a size that trains in a second or two."""

import json
import signal
from contextlib import nullcontext
from itertools import count, product

import torch

from lattice import progress
from lattice.features.vocabulary import FeatureVocab
from lattice_train.backbones.pretrained import find_pretrained
from lattice_train.batches import Batcher
from lattice_train.models import assemble
from lattice_train.settings import resolve
from lattice_train.spec import ModelSpec
from lattice_train.training.data.loader import TrainLoader
from lattice_train.training.distributed import Process
from lattice_train.training.objectives.tagging import Tagging
from lattice_train.training.step import Learner
from tests.backbones.tiny import write_pretrained

NARROW = {"width": 32, "heads": 2, "feed_forward": 32}
NO_DROPOUT = dict.fromkeys(
    [f"{name}dropout" for name in ("", "input_", "output_", "char_", "word_", "table_")], 0
)


def changes(recipe, dataset, folder):
    """A narrow model and, where the recipe takes a checkpoint, a tiny random one."""
    architecture = resolve(recipe, {}).architecture
    if architecture not in ("bert", "nezha"):
        return dict(NARROW)
    checkpoint = folder / architecture
    if not checkpoint.exists():
        write_pretrained(checkpoint, architecture, dataset.vocabulary.tokens)
    return NARROW | {"backbone": str(checkpoint)}


def untrained(dataset, recipe="flat", **changes):
    """A recipe's spec, its model with starting weights, and its feed."""
    settings = resolve(recipe, changes)
    feed = TrainLoader(dataset, settings)
    checkpoint = find_pretrained(settings.backbone) if settings.backbone else None
    spec = ModelSpec.for_dataset(dataset, settings, FeatureVocab.count(feed.shards()), checkpoint)
    torch.manual_seed(0)
    return spec, assemble(spec, checkpoint), feed


def learner_of(spec, model, loader, device):
    """A learner of the tagging objective, ready for its first step."""
    learner = Learner(Tagging(spec, model, loader, Process(torch.device(device))))
    learner.begin_epoch(0)
    return learner


def make_batch(spec, lattices, decoder=None, shape=None, device="cpu"):
    batcher = Batcher(spec.inputs, [lattices], torch.device(device))
    return batcher.unpack(batcher.pack(lattices, None, decoder, shape).to(torch.device(device)))


def after(number, action, task="Epoch"):
    """A context that calls `action` after this many steps of training, or of another task."""
    done = count(1)

    def advance(units):
        if units and next(done) == number:
            action()

    def watcher(title, _):
        return nullcontext(advance if title.startswith(task) else lambda _: None)

    return progress.watching(watcher)


def stopped_after(steps, task="Epoch"):
    return after(steps, lambda: signal.raise_signal(signal.SIGTERM), task)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def write_nested(folder):
    """A corpus in which each organisation holds a city, and a bank is also a brand."""
    cities, rows = ["北京", "上海", "重庆", "南京", "兰州"], []
    for before, city, kind in product(
        ["", "他在", "她去过", "我们到"], cities, ["大学", "博物馆", "银行"]
    ):
        start, end = len(before), len(before + city + kind)
        spans = [[start, end, "ORG"], [start, start + 2, "LOC"]]
        spans += [[start, end, "BRAND"]] * (kind == "银行")
        rows.append({"text": f"{before}{city}{kind}工作", "label": spans})
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "train.jsonl"
