"""manifest.json: what a dataset folder holds."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from lattice.corpus.options import SPLITS
from lattice.corpus.tags import tag_names
from lattice.io.manifests import Count, FileName, FolderFormat, Positive

EMBEDDINGS, WORDS, VOCAB, LEXICON = "embeddings.npy", "words.parquet", "vocab.txt", "lexicon"
DATASET = FolderFormat(
    name="dataset",
    record="manifest.json",
    version=2,
    entries=frozenset({*SPLITS, EMBEDDINGS, WORDS, VOCAB, LEXICON}),
    made_by="lattice build",
    unfinished=r"(train|dev|test)/part-\d+\.parquet|work-\w{16}/\w{32}\.[a-z]+",
)


# The schemas hold the keys that readers rely on. A manifest has others, for people to read.
class _Settings(Struct):
    max_chars: Positive
    max_tokens: Positive
    matched_only: bool


class _Shard(Struct):
    path: str
    samples: Positive
    characters: Count
    tokens: Count
    sha256: str


class FileLabels(Struct, frozen=True):
    """A train file, whose documents follow those of the file before, and the labels in it."""

    file: str
    documents: Positive
    labels: list[str]


class _Split(Struct):
    labelled: bool
    documents: Count
    samples: Positive
    characters: Count
    matches: Count
    most_characters: Positive
    most_tokens: Positive
    entity_types: dict[str, Count]
    shards: list[_Shard]


class _Lexicon(Struct):
    fingerprint: str


class _Manifest(Struct):
    settings: _Settings
    labels: Annotated[list[str], Meta(min_length=1)]
    offset: Positive
    lexicon: _Lexicon
    splits: Annotated[dict[str, Any], Meta(min_length=1)]
    sha256: dict[FileName, str]
    labels_per_file: list[FileLabels] = []


def shard_name(split: str, number: int) -> str:
    return f"{split}/part-{number:05d}.parquet"


def read_manifest(folder: Path) -> dict[str, Any]:
    record = DATASET.read(folder)
    manifest = DATASET.validate(folder, record, _Manifest)
    labels = [tag.removeprefix("B-") for tag in manifest.labels[1::4]]
    sound = {
        "sha256": set(manifest.sha256) == {EMBEDDINGS, WORDS, VOCAB},
        "labels": manifest.labels == list(tag_names(labels)),
    }
    limits = manifest.settings
    for name, value in manifest.splits.items():
        split = DATASET.validate(folder, value, _Split, f"splits.{name}")
        in_order = all(s.path == shard_name(name, i) for i, s in enumerate(split.shards))
        complete = sum(shard.samples for shard in split.shards) == split.samples
        tokens = sum(shard.tokens for shard in split.shards)
        parts = {
            "": name in SPLITS,
            ".shards": in_order and complete,
            ".entity_types": set(split.entity_types) <= set(labels),
            ".labelled": split.labelled or not split.entity_types,
            ".most_characters": split.most_characters <= min(limits.max_chars, split.most_tokens),
            ".most_tokens": split.most_tokens <= min(limits.max_tokens, tokens),
        }
        sound |= {f"splits.{name}{key}": value for key, value in parts.items()}
    if files := manifest.labels_per_file:
        train = manifest.splits.get("train", {"documents": 0, "entity_types": {}})
        found = sum(file.documents for file in files), {n for file in files for n in file.labels}
        sound["labels_per_file"] = found == (train["documents"], set(train["entity_types"]))
    for key in sound:
        if not sound[key]:
            raise DATASET.damaged(folder / DATASET.record, f"{key} is wrong")
    return record
