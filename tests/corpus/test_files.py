"""Compression, archives and encodings."""

import bz2
import gzip
import lzma

import pytest

from lattice import Document, LatticeError, read_corpus
from lattice.io.archives import members
from lattice.io.text import Text
from tests.corpus.forms import CORPUS, SHAPES, agreed, as_columns, as_uer, built, json_lines
from tests.corpus.packing import tarred, zipped

CLEAN = as_columns(CORPUS).encode()
PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda data: zipped({"a": data, "__MACOSX/._a": b"\0", "README.md": "说明"}),
    "zip+gzip": lambda data: zipped({"a.gz": gzip.compress(data)}),
    "tar": lambda data: tarred({"./a": data}),
    "tar+gzip": lambda data: gzip.compress(tarred({"a": data})),
}


@pytest.mark.parametrize("compression", PACKERS)
def test_compression_is_known_by_content(save, pipe, compression):
    data = PACKERS[compression](CLEAN)
    assert agreed(save(data)) == CORPUS
    assert built(save(data))[1].compression == compression
    assert list(read_corpus(pipe(data))) == CORPUS


@pytest.mark.parametrize("compression", sorted(PACKERS.keys() - {"tar"}))
def test_a_cut_archive_is_refused(refusal, compression):
    assert "cut short" in refusal(PACKERS[compression](CLEAN)[:-6]).cause


@pytest.mark.parametrize("length", [600, 1024, 1100])
def test_a_tar_cut_within_or_between_files_is_refused(refusal, length):
    assert "cut short" in refusal(tarred({"a": CLEAN, "b": CLEAN})[:length]).cause


def test_names_in_a_zip_from_chinese_windows(save):
    data = zipped({"XXXX": CLEAN}).replace(b"XXXX", "语料".encode("gbk"))
    assert [member.entry for member in members(save(data))] == ["语料"]


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "gbk", "gb18030", "utf-16", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize(
    "text", [CLEAN.decode(), as_uer(CORPUS), json_lines(map(SHAPES["cluener"], CORPUS))]
)
def test_encodings(save, text, encoding):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    assert agreed(save((mark + text).encode(encoding))) == CORPUS


@pytest.mark.parametrize("text", ["联通", "臺灣的圖書館開門了", "合肥😀𠮷", "合"])
def test_short_and_traditional_gb18030(save, text):
    assert agreed(save(text.encode("gb18030"))) == [Document(text)]


@pytest.mark.parametrize(
    "text", ["café", "Привет", "αβγ", "\ufffd\ufffd", "Taë Bälâ-Guçbônä\n今天下雨\n林岚去皖"]
)
def test_utf8_that_is_also_valid_gbk(save, text):
    assert agreed(save(text)) == list(map(Document, text.split("\n")))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("今天我在台北的一家公司上班。", "big5"),
        ("Müller au café", "latin-1"),
        ("合肥\n芜湖", "utf-16-le"),
        ("合肥\n芜湖", "utf-16-be"),
    ],
)
def test_an_unsure_encoding_asks_for_the_option(save, refusal, text, encoding):
    assert "encoding" in refusal(text.encode(encoding)).options
    documents = agreed(save(text.encode(encoding)), encoding=encoding)
    assert documents == list(map(Document, text.split("\n")))


def test_gbk_after_megabytes_of_ascii(save):
    path = save(b"a\tO\n" * 300_000 + b"\n" + b"b\tO\n" * 300_000 + CLEAN.decode().encode("gbk"))
    documents, reading = built(path, 1 << 17)
    assert (documents[-2:], reading.encoding) == (CORPUS[1:], "gb18030")


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_a_bad_byte_is_located(refusal, encoding):
    text = CLEAN.decode().encode(encoding) * 5
    error = refusal(text + b"\xff\tO\n" + text, encoding=encoding)
    assert (error.line, error.cause) == (96, f"the bytes ff are not {encoding}")


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_blocks_are_whole_lines(save, size):
    for member in members(save((CLEAN.decode() + "末").encode("utf-16"))):
        *blocks, last = Text(member).blocks(size)
        assert all(block.endswith(b"\n") for block in blocks)
        assert b"".join([*blocks, last]) == CLEAN + "末".encode()


def test_what_is_no_corpus(refusal, tmp_path):
    assert "binary" in refusal(bytes(range(256)) * 4).cause
    assert "7z" in refusal(b"7z\xbc\xaf\x27\x1c\0\4").cause
    assert "no corpus file" in refusal(zipped({"a.py": "pass"})).cause
    with pytest.raises(LatticeError, match="no such file"):
        list(read_corpus(tmp_path / "absent"))


@pytest.mark.parametrize("option", ["format", "encoding", "scheme"])
def test_an_unknown_option_value(save, option):
    with pytest.raises(LatticeError, match=r"unknown .*'base64'"):
        list(read_corpus(save(CLEAN), **{option: "base64"}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030", "utf-16", "utf-32"])
def test_lines_keep_their_ends(save, encoding):
    lines = ["兰州车站\r\n", "西宁\u2028站\n", "合肥下雨"]
    found = members(save("".join(lines).encode(encoding)))
    assert b"".join(Text(next(found)).blocks()).decode() == "".join(lines)


def test_a_mark_outranks_the_option(save):
    for encoding in ("utf-8-sig", "utf-16"):
        assert agreed(save(CLEAN.decode().encode(encoding)), encoding="big5") == CORPUS


def test_utf8_with_a_cut_character_is_located(refusal):
    error = refusal("兰州\n西宁\n好".encode()[:-1])
    assert (error.line, error.cause) == (3, "the bytes e5 a5 are not utf-8")
