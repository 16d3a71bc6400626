"""A dataset's samples as tensors, for users' own `DataLoader`."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lattice.dataset.dataset import Dataset
from lattice.io.files import StrPath
from lattice.texts import bounds_of

_IGNORED = -100  # by cross_entropy
_PADDING = {"token_ids": 0, "head": 0, "tail": 0, "label_ids": _IGNORED, "entities": _IGNORED}
_SHARDS_KEPT = 8


class ShardDataset(torch.utils.data.Dataset[dict[str, Tensor]]):
    """One split of a dataset, by sample number.

    An item holds `token_ids`, `head` and `tail` [L], and `n_chars`. A labelled split adds
    `label_ids` [n], and `entities` [E, 3]: the start, end and place in `entity_labels` of every
    gold entity, nested ones too. Built with `labels_per_file`, train also has `known_labels`
    [train's labels]: where it is false, the tag O may hide an entity of that label. Shards are
    read when needed, and the last few are kept.
    """

    def __init__(self, path: StrPath | Dataset, split: str = "train") -> None:
        self.dataset = path if isinstance(path, Dataset) else Dataset(path)
        self.split = split
        self.entity_labels = tuple(tag.removeprefix("B-") for tag in self.dataset.labels[1::4])
        self._shards = self.dataset.shards(split)
        self._bounds = bounds_of(np.array([shard.samples for shard in self._shards]))
        self._table = lru_cache(_SHARDS_KEPT)(self.dataset.table)

    def __reduce__(self) -> tuple[type["ShardDataset"], tuple[Dataset, str]]:
        return type(self), (self.dataset, self.split)

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        index = range(len(self))[index]
        shard = int(np.searchsorted(self._bounds, index, side="right")) - 1
        table: pa.Table = self._table(self._shards[shard])
        row = index - int(self._bounds[shard])
        values = {name: table[name][row].as_py() for name in (*_PADDING, "n_chars")}
        values["known_labels"] = self.dataset.known_labels(self.split, table["doc"][row].as_py())
        gold = values.pop("entities")
        item = {name: torch.tensor(value) for name, value in values.items() if value is not None}
        if gold is not None:
            rows = [(e["start"], e["end"], self.entity_labels.index(e["label"])) for e in gold]
            item["entities"] = torch.tensor(rows, dtype=torch.int64).view(-1, 3)
        return item


def collate(samples: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Pad items into a batch, and add `mask` [B, L], true for real tokens.

    A sample's words follow its own characters directly. `label_ids` and `entities` are padded with
    -100, and the rest with 0.
    """
    batch = {
        name: pad_sequence([sample[name] for sample in samples], True, padding)
        for name, padding in _PADDING.items()
        if name in samples[0]
    }
    for name in samples[0].keys() & {"n_chars", "known_labels"}:
        batch[name] = torch.stack([sample[name] for sample in samples])
    tokens = torch.tensor([len(sample["token_ids"]) for sample in samples])
    batch["mask"] = torch.arange(batch["token_ids"].shape[1]) < tokens[:, None]
    return batch
