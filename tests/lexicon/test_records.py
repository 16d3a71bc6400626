import json
from functools import reduce
from pathlib import Path

import pytest

from lattice import LatticeError, Lexicon
from lattice.lexicon.arrays import digest

VECTORS = "重庆 3 4\n药店 1 0\n重 8 8\n"
MISSING = object()
STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def saved(write, tmp_path):
    files = [write(VECTORS, "a.vec"), write("兰州\tLOC\n")]
    Lexicon.open(files, fold_traditional=True).save(tmp_path / "saved")
    return tmp_path / "saved"


def change(folder, key, value):
    """Change one value, and make the checksum agree, so that it cannot be what notices."""
    record = json.loads((folder / "lexicon.json").read_bytes())
    *parents, last = key
    parent = reduce(lambda value, step: value[step], parents, record)
    parent[last] = value
    if value is MISSING:
        del parent[last]
    record["checksum"] = digest([record.get("contents"), record.get("arrays")])
    (folder / "lexicon.json").write_text(json.dumps(record))


def keys(value, above=()):
    steps = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for step in steps:
        yield (*above, step)
        yield from keys(value[step], (*above, step))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("contents.dim", 0, "damaged.*contents.dim"),
        ("contents.dim", "2", "damaged.*contents.dim"),
        ("contents.dim", 3, "damaged.*dim"),
        ("contents.words", MISSING, "damaged.*contents.words is missing"),
        ("contents.normalize", None, "damaged.*contents.normalize"),
        ("contents.fold_kana", True, "contents.fold_kana.*\nUpgrade"),
        ("arrays.simplified", MISSING, "damaged.*arrays.simplified"),
        ("arrays.parts.dtype", "|O", "damaged.*arrays.parts.dtype"),
        ("arrays.parts.shape", [2**61], r"parts\.bin: damaged"),
    ],
)
def test_a_damaged_record_names_its_key(saved, key, value, message):
    change(saved, key.split("."), value)
    with pytest.raises(LatticeError, match=message):
        Lexicon.open(saved)


def test_an_array_outside_the_folder_is_not_read(saved):
    (saved.parent / "outside.bin").write_bytes(b"")
    empty = {"dtype": "<i4", "shape": [0], "sha256": ""}
    change(saved, ["arrays", "../outside"], empty)
    with pytest.raises(LatticeError, match=r"lexicon\.json: damaged \(arrays\.\.\./outside"):
        Lexicon.open(saved)


@pytest.mark.parametrize("value", [MISSING, None, 0, "256"], ids=["missing", "null", "0", "text"])
def test_any_changed_value_is_refused_or_harmless(saved, value):
    original = (saved / "lexicon.json").read_bytes()
    for key in keys(json.loads(original)):
        change(saved, key, value)
        try:
            lexicon = Lexicon.open(saved)
            assert lexicon.match("蘭州重慶")[0].word == "蘭州", key
            assert lexicon.vectors(range(4)).shape == (4, 2), key
            lexicon.look_up(["兰州"])
        except LatticeError as error:
            assert "lexicon" in error.file or error.file.endswith(".bin"), key
        (saved / "lexicon.json").write_bytes(original)


def test_the_fingerprint_depends_on_the_content_alone(write):
    def fingerprint(content, name="a.csv", **options):
        return Lexicon.open(write(content, name), **options).fingerprint

    plain = fingerprint("兰州,LOC\n西宁,LOC\n")
    assert fingerprint("词语,类型,地区\r\n兰州 ,LOC,甘肃\r\n西宁,LOC,青海".encode("gbk")) == plain
    assert fingerprint("# 地名\n“兰州”/LOC\n西宁/LOC\n", "b.txt") == plain
    assert fingerprint("兰州,LOC\n西宁,GPE\n") != plain
    assert fingerprint("兰州,LOC\n西宁,LOC\n", lowercase=True) != plain


@pytest.mark.parametrize("folder", sorted(STORED.glob("v*/lexicon")), ids=lambda f: f.parent.name)
def test_a_stored_lexicon_keeps_its_fingerprint_in_every_copy(folder, tmp_path, write):
    """A dataset, a model and an interrupted run are all tied to it."""
    stored = json.loads((folder / "lexicon.json").read_bytes())["fingerprint"]
    (lexicon := Lexicon.open(folder)).save(tmp_path / "copy")
    assert lexicon.fingerprint == Lexicon.open(tmp_path / "copy").fingerprint == stored
    assert lexicon.extended(write("id,word\n7,新词\n")).entries[-1][:2] == ("新词", "7")
