"""Damaged files end in a message, and huge ones stay within a cap on memory and time."""

import gzip
import json
import subprocess
import sys
from contextlib import suppress
from random import Random

import pytest

from lattice import LatticeError, read_corpus
from tests.corpus.forms import CONTAINERS, CORPUS, SHAPES, as_columns, as_uer, built, json_lines
from tests.corpus.packing import parquet, tarred, zipped

COLUMNS = as_columns(CORPUS, "BMES").encode()
SOUND = {
    "columns": COLUMNS,
    "commas": as_columns(CORPUS, separator=",").encode(),
    "gbk": COLUMNS.decode().encode("gbk"),
    "utf-16": COLUMNS.decode().encode("utf-16"),
    "uer": as_uer(CORPUS).encode(),
    "chip": "从兰州出发|||1 2 loc|||3 4 x|||\n".encode() * 2,
    "inline": "从<ORG><LOC>兰州</LOC>站</ORG>出发\n".encode() * 2,
    "chunks": "从/p [兰州/ns 站/n]nt 出发/v\n".encode() * 2,
    "brat": tarred({"a.txt": "从兰州出发", "a.ann": "T1\tLOC 1 3\t兰州\n"})[:3072],
    "gzip": gzip.compress(COLUMNS, mtime=0),
    "zip": zipped({"a": COLUMNS}),
    "tar": tarred({"a": COLUMNS})[:2048],
    "parquet": parquet({"tokens": [["合", "肥"]], "ner_tags": [[1, 0]]}, ["O", "B-X"]),
    "array": CONTAINERS["pretty array"](list(map(SHAPES["label-studio"], CORPUS))).encode(),
    "lines": json_lines(shape(CORPUS[0]) for shape in SHAPES.values()).encode(),
}
ODD_BYTES = [b"", b"\n", b"\t", b" ", b"\r", b"\0", b"\xff", b'"', b"[", b"}", b",", b"-", b"9"]
ODD_VALUES = [None, True, -1, 10**30, 0.5, "", "O", "\ud800", [], {}, [[]], [None], {"a": 1}, ["O"]]


def is_read(path):
    """Whether the file loads, in which case every entity must lie within its text."""
    with suppress(LatticeError):
        for document in [*read_corpus(path), *built(path, 50)[0]]:
            assert all(0 <= e.start < e.end <= len(document.text) for e in document.entities or ())
        return True
    return False


@pytest.mark.parametrize("kind", SOUND)
def test_mutated_bytes(save, kind):
    random = Random(kind)
    assert is_read(save(SOUND[kind]))
    for _ in range(60):
        data = bytearray(SOUND[kind])
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(data) + 1)
            odd = random.choice([*ODD_BYTES, random.randbytes(1)])
            data[at : at + random.choice([0, 1, 1, 1, 3, 999])] = odd
        is_read(save(bytes(data)))


def mutations(value):
    """The value with each of its parts in turn replaced by each odd value."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ({**value, key: odd} for odd in mutations(inner))
    elif isinstance(value, list) and value:
        for i in {0, len(value) - 1}:
            yield from ([*value[:i], odd, *value[i + 1 :]] for odd in mutations(value[i]))


@pytest.mark.parametrize("shape", SHAPES)
def test_mutated_records(save, shape):
    records = mutations(SHAPES[shape](CORPUS[0]))
    assert {is_read(save(json.dumps([record]), "a.json")) for record in records} == {True, False}


CAPPED = """
import resource, sys
from lattice import LatticeError
from lattice.corpus.options import ReadOptions
from lattice.corpus.slices import slices

resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]) << 20,) * 2)
try:
    print(sum(piece.read()[1].characters for piece in slices(sys.argv[1], ReadOptions())))
except LatticeError as error:
    print(error.cause)
"""


def repeated(data, megabytes):
    """Megabytes of `data`, as a small gzip file."""
    return gzip.compress(data * ((1 << 20) // len(data))) * megabytes


def million(shape):
    spans = [[i, i + 3, "X"] for i in range(0, 999_990, 20)]
    if shape == "spans":
        return json.dumps([{"text": "哈" * 10**6, "label": [[0, 10**6, "X"], *spans]}])
    return json.dumps({"text": ["哈"] * 10**6, "label": ["B-X", "O"] * 500_000})


def crowded_array():
    record = json.dumps({"text": "a" * 10_000, "label": []})
    return "[" + ",".join([record] * 6000) + "]"


# The content, the megabytes that reading it may take, and the outcome.
CASES = {
    "endless line": (lambda: repeated(b"a", 100), 400, "longer than the limit of 64 MiB"),
    "endless sentence": (lambda: repeated(b"abcdefgh B-X\n", 100), 400, "limit of 64 MiB"),
    "endless string": (lambda: gzip.compress(b'[{"text":"') + repeated(b"a", 100), 600, "64 MiB"),
    "expansion": (lambda: repeated(b" " * 1023 + b"\n", 4000), 400, "200 times its size"),
    "line feeds": (lambda: repeated(b"\n", 400), 400, "200 times its size"),
    "short lines": (lambda: repeated(b"a\n", 400), 400, "200 times its size"),
    "nesting": (lambda: '{"text": "a", "id": ' + "[" * 10**6, 400, "limit of 100 levels"),
    "closed nesting": (lambda: '{"text":"a","id":' + "[" * 101 + "]" * 101 + "}", 400, "100 lev"),
    "long number": (lambda: '{"text": "a", "id": ' + "9" * 10**6 + "}", 400, "of digits"),
    "long label": (lambda: "合 O\n肥 B-" + "X" * 201, 400, "not a tag"),
    "hashes": (lambda: "#" * 10**6, 400, "1000000"),
    "a million rows": (lambda: "哈 B-X\n哈 I-X\n" * 500_000, 600, "1000000"),
    "a million characters": (lambda: million("spans"), 400, "1000000"),
    "a million tokens": (lambda: million("tokens"), 600, "1000000"),
    "a large array": (crowded_array, 200, "60000000"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize("case", CASES)
def test_under_a_cap(save, case):
    content, megabytes, outcome = CASES[case]
    path = save(content())
    command = [sys.executable, "-c", CAPPED, path, str(megabytes)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    path.unlink()
    assert outcome in result.stdout, result.stderr


@pytest.mark.parametrize("size", [1, 500])
@pytest.mark.parametrize(
    "form",
    ["好\n{}\n好\n", "好\n{}", '{{"text": "{}"}}\n', '[{{"text": "{}"}}]', "好 O\n\n{} O\n\n"],
)
def test_a_record_just_over_the_limit_is_refused(save, monkeypatch, form, size):
    for module in ("reader", "json_syntax"):
        monkeypatch.setattr(f"lattice.corpus.formats.{module}.MAX_RECORD", 3000)
    assert built(save(form.format("哈" * 990)), size)
    with pytest.raises(LatticeError, match="longer than the limit"):
        built(save(form.format("哈" * 1001)), size)
