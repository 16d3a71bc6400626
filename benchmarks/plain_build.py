"""The peer of `lattice build`: a column file to Parquet shards in plain Python, with pygtrie.

It does less than the product: it detects nothing, repairs nothing, hashes nothing, and takes only
`character tag` rows in BMES whose sentences need no windows.
"""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pygtrie

from lattice.dataset.shards import SCHEMA

SAMPLES_A_SHARD = 30_000


def sentences(corpus: Path) -> Iterator[tuple[str, list[str]]]:
    characters, tags = [], []
    with corpus.open(encoding="utf-8") as lines:
        for line in lines:
            if fields := line.split():
                characters.append(fields[0])
                tags.append(fields[-1])
            elif characters:
                yield "".join(characters), tags
                characters, tags = [], []
    if characters:
        yield "".join(characters), tags


def entities(tags: list[str]) -> list[dict[str, object]]:
    found, start = [], 0
    for place, tag in enumerate(tags):
        if tag[0] in "BS":
            start = place
        if tag[0] in "ES":
            found.append({"start": start, "end": place + 1, "label": tag[2:]})
    return found


def build(
    corpus: Path, trie: pygtrie.CharTrie, vocabulary: list[str], labels: list[str], output: Path
) -> None:
    character_ids = {token: line for line, token in enumerate(vocabulary)}
    label_ids = {label: number for number, label in enumerate(labels)}
    word_ids = {"</unk>": len(vocabulary)}
    unknown = character_ids["[UNK]"]
    rows: list[dict[str, object]] = []

    def write(last_doc: int) -> None:
        path = output / f"part-{last_doc // SAMPLES_A_SHARD:05d}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, SCHEMA), path)
        rows.clear()

    output.mkdir()
    for doc, (text, tags) in enumerate(sentences(corpus)):
        ids = [character_ids.get(c) or character_ids.get(c.lower(), unknown) for c in text]
        heads, tails = list(range(len(text))), list(range(len(text)))
        for head in range(len(text)):
            for word, _ in reversed(list(trie.prefixes(text[head:]))):
                if len(word) > 1:
                    ids.append(word_ids.setdefault(word, len(vocabulary) + len(word_ids)))
                    heads.append(head)
                    tails.append(head + len(word) - 1)
        rows.append(
            {
                "text": text,
                "token_ids": ids,
                "head": heads,
                "tail": tails,
                "n_chars": len(text),
                "label_ids": [label_ids[tag] for tag in tags],
                "entities": entities(tags),
                "doc": doc,
                "offset": 0,
            }
        )
        if len(rows) == SAMPLES_A_SHARD:
            write(doc)
    if rows:
        write(doc)
