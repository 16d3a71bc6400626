"""manifest.json: what a dataset folder holds."""

from pathlib import Path
from typing import Any

from lattice.corpus.options import SPLITS
from lattice.io.manifests import Kind

EMBEDDINGS, WORDS, VOCAB, LEXICON = "embeddings.npy", "words.parquet", "vocab.txt", "lexicon"
DATASET = Kind(
    name="dataset",
    record="manifest.json",
    version=1,
    entries=frozenset({*SPLITS, EMBEDDINGS, WORDS, VOCAB, LEXICON}),
    made_by="lattice build",
)

# The keys that readers rely on, with their types. A list stands for any number of its one item.
_SHAPE = {
    "settings": {"max_chars": int, "max_tokens": int, "matched_only": bool},
    "labels": [str],
    "offset": int,
    "lexicon": {"fingerprint": str},
    "splits": dict,
    "sha256": dict.fromkeys((EMBEDDINGS, WORDS, VOCAB), str),
}
_SPLIT_SHAPE = {
    "labelled": bool,
    "documents": int,
    "samples": int,
    "characters": int,
    "matches": int,
    "most_characters": int,
    "most_tokens": int,
    "entity_types": dict,
    "shards": [{"path": str, "samples": int, "characters": int, "tokens": int, "sha256": str}],
}


def shard_name(split: str, number: int) -> str:
    return f"{split}/part-{number:05d}.parquet"


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = DATASET.read(folder)
    if fault := _fault(manifest, _SHAPE, "") or _fault_in_splits(manifest["splits"]):
        raise DATASET.damaged(folder / DATASET.record, f"{fault.lstrip('.')} is missing or wrong")
    return manifest


def _fault_in_splits(splits: dict[str, Any]) -> str | None:
    if not splits or not set(splits) <= set(SPLITS):
        return "splits"
    for name, split in splits.items():
        if fault := _fault(split, _SPLIT_SHAPE, f"splits.{name}"):
            return fault
        shards = split["shards"]
        in_order = all(shard["path"] == shard_name(name, i) for i, shard in enumerate(shards))
        if not in_order or sum(shard["samples"] for shard in shards) != split["samples"]:
            return f"splits.{name}.shards"
    return None


def _fault(value: Any, shape: Any, place: str) -> str | None:
    """The first place where `value` does not have `shape`."""
    if isinstance(shape, dict) and isinstance(value, dict):
        parts = [(value.get(key), inner, f"{place}.{key}") for key, inner in shape.items()]
    elif isinstance(shape, list) and isinstance(value, list):
        parts = [(item, shape[0], f"{place}[{i}]") for i, item in enumerate(value)]
    else:
        return None if type(value) is shape else place
    return next(filter(None, (_fault(*part) for part in parts)), None)
