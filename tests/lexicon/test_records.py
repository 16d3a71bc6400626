import json
from functools import reduce

import pytest

from lattice import LatticeError, Lexicon
from lattice.lexicon.arrays import digest

VECTORS = "重庆 3 4\n药店 1 0\n重 8 8\n"
MISSING = object()


@pytest.fixture
def saved(write, tmp_path):
    files = [write(VECTORS, "a.vec"), write("兰州\tLOC\n")]
    Lexicon.open(files, fold_traditional=True).save(tmp_path / "saved")
    return tmp_path / "saved"


def change(folder, key, value):
    """Change one value, and make the fingerprint agree, so that it cannot be what notices."""
    record = json.loads((folder / "lexicon.json").read_bytes())
    *parents, last = key
    parent = reduce(lambda value, step: value[step], parents, record)
    parent[last] = value
    if value is MISSING:
        del parent[last]
    record["fingerprint"] = digest([record.get("contents"), record.get("arrays")])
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


@pytest.mark.parametrize(
    ("content", "options", "fingerprint"),
    [
        (VECTORS, {}, "f57ec36b01e9"),
        (VECTORS, {"lowercase": True, "normalize": "none"}, "22d543099547"),
        (VECTORS, {"saved_as": "gbk"}, "e46d71d3d535"),
        (VECTORS, {"saved_as": "utf-16"}, "cb43fc10da1b"),
        ("重庆 3 4\n药店 1 0\n重 8 8\n坏 1\n", {"skip_bad_rows": True}, "0d29cdd9d43b"),
        ("重庆 \r\n\n New York\n\u3000\n重庆\nkm/h\n", {"saved_as": "utf-8-sig"}, "d65a64e92ed9"),
        ("重庆\t120\n小米 11\t7\n", {}, "ecc6d848bd46"),
        ("兰州\tlan zhou\t9\n西宁\txi ning\t7\n", {}, "7c05e6972fcb"),
        ("云计算 5 n\n奔跑 v\n药店\n", {}, "7339b6f5f5ca"),
        ("云计算 5\n重庆\n", {}, "2326e512d8f1"),
        ("苹果 Pro\n华为 Mate\n荣耀 Play\n", {}, "b5008249549f"),
        ("1,6-二磷酸\n毫克/kg\n输入/输出\n兰州\n", {}, "d62dbf25c555"),
    ],
)
def test_unlabelled_files_keep_the_first_releases_fingerprints(
    write, content, options, fingerprint
):
    """A dataset's fingerprint holds its lexicon's, and an interrupted run is tied to that."""
    content = content.encode(options.get("saved_as", "utf-8"))
    options = {name: value for name, value in options.items() if name != "saved_as"}
    assert Lexicon.open(write(content), **options).fingerprint[:12] == fingerprint
