import bz2
import gzip
import io
import lzma
import random
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lattice import LatticeError, Lexicon
from lattice.lexicon.formats import detection, word2vec

ROWS = "重庆 0.5 -1.0\n药店 0.25 2.0\n人和 1e-0 3\n"
TEXT = "3 2\n" + ROWS
VECTORS = {"重庆": [0.5, -1], "药店": [0.25, 2], "人和": [1, 3]}


def binary(rows, count=None, end=b"\n", encoding="utf-8"):
    packed = [
        word.encode(encoding, "surrogateescape") + b" " + struct.pack("<2f", *values) + end
        for word, values in rows
    ]
    return b"%d 2\n" % (count or len(packed)) + b"".join(packed)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in {"README.txt": b"About these vectors", "v/zh.vec": data}.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture(params=["python", "kernel"])
def parser(request, monkeypatch, tmp_path):
    """Run a test through both parsers; the kernel in threads, on blocks of a row or so."""
    if request.param == "kernel":
        monkeypatch.setattr(word2vec, "KERNEL_FROM", 0)
        monkeypatch.setattr(detection, "_BLOCK", 16)
        monkeypatch.setattr(detection, "_SAMPLE_BYTES", 48)


SAVED_OTHERWISE = {
    "header": TEXT,
    "no header": ROWS,
    "tabs": TEXT.replace(" ", "\t"),
    "wide spaces": TEXT.replace(" ", "  "),
    "indented": TEXT.replace("\n", "\n "),
    "trailing spaces and CRLF": TEXT.replace("\n", " \r\n"),
    "blank lines": "\n" + TEXT.replace("\n", "\n\n"),
    "bare CR": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.strip(),
    "BOM": TEXT.encode("utf-8-sig"),
    "GBK": TEXT.encode("gbk"),
    "UTF-16": TEXT.encode("utf-16"),
    "binary": binary(VECTORS.items()),
    "binary with no line ends": binary(VECTORS.items(), end=b""),
    "binary in GBK": binary(VECTORS.items(), encoding="gbk"),
}


@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_a_file_saved_another_way_reads_the_same(read, parser, form):
    assert read(SAVED_OTHERWISE[form]) == VECTORS


@pytest.mark.parametrize("data", [TEXT.encode(), binary(VECTORS.items())], ids=["text", "binary"])
@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, tarred, lambda d: zipped({"a.vec": d})]
)
def test_compressed_files_whole_and_cut(read, pack, data):
    assert read(pack(data)) == VECTORS
    with pytest.raises(LatticeError, match="cut short"):
        read(pack(data)[:-25])


def test_an_archive_of_several_files(read):
    lists = zipped({"a.txt": "北京\n", "b.vec": TEXT, "LICENSE": "Free to use"})
    assert list(read(lists)) == ["北京", *VECTORS]
    assert read(lists)["药店"] == VECTORS["药店"]
    with pytest.raises(LatticeError, match=r"b\.vec: .*width 3.*width 2"):
        read(zipped({"a.vec": TEXT, "b.vec": "山 1 2 3\n"}))


def test_only_ascii_space_and_tab_separate_fields(read, parser):
    words = ["山\u3000谷", "花园", "花园\u3000", "a\x85b\u2028", "a\x0cb\rc", "1"]
    text = "".join(f"{word} {n} 0.5\n" for n, word in enumerate(words))
    assert read(text) == {word: [n, 0.5] for n, word in enumerate(words)}


def test_skipped_words_do_not_shift_later_rows(read, report, parser, caplog):
    cut = "药店铺".encode()[:-1].decode(errors="surrogateescape")
    words = ["重庆", "\u3000", "\x1c", "", "重庆", cut, "人和"]
    text = "7 2\n" + "".join(f"{word} {n} 0.5\n" for n, word in enumerate(words))
    rows = [(word, [n, 0.5]) for n, word in enumerate(words)]
    for data in (binary(rows), text.encode(errors="surrogateescape")):
        assert read(data) == {"重庆": [0, 0.5], "人和": [6, 0.5]}
        assert report(data)["skipped"] == {"whitespace": 3, "undecodable": 1, "repeated": 1}
    assert "The first is on line 7" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("灯塔0.1 0.2", "width 1, but .* width 2"),
        ("灯塔 0.1 0.2 0.3", "width 3, but .* width 2"),
        ("灯 塔 0.1 0.2", "width 3"),
        ("灯塔", "width 0"),
        *[
            (f"灯塔 0.1 {x}", "not a finite number")
            for x in ("nan", "-inf", "1e39", "1_0", "-", "1e")
        ],
        ("灯塔 0,1 0,2", "decimals with a point"),
        ("塔" * 1025 + " 0.1 0.2", "limit of 1,024"),
    ],
)
def test_a_bad_row_is_located_or_skipped(read, report, parser, row, message):
    text = "4 2\n" + ROWS.replace("人和", f"\n{row}\n人和")
    with pytest.raises(LatticeError, match=f"line 5: .*{message}.*\n.*skip_bad_rows=True"):
        read(text)
    assert read(text, skip_bad_rows=True) == VECTORS
    assert report(text, skip_bad_rows=True)["skipped"] == {"bad_rows": 1}
    assert list(read(text, max_words=2)) == ["重庆", "药店"]


def test_a_bad_first_row_does_not_set_the_width(read):
    with pytest.raises(LatticeError, match=r"line 1: .*width 1"):
        read("灯塔0.1 0.2\n" + ROWS)


def test_a_binary_value_that_is_not_finite(read):
    data = binary([("灯塔", [1, float("nan")]), *VECTORS.items()])
    with pytest.raises(LatticeError, match=r"灯塔.*not a finite number"):
        read(data)
    assert read(data, skip_bad_rows=True) == VECTORS


@pytest.mark.parametrize(
    "data",
    ["9 2\n" + ROWS, "9 2\n" + ROWS + "灯塔 0.", binary(VECTORS.items(), 9) + b"ab \0"],
    ids=["at a line end", "within a row", "binary"],
)
def test_a_short_file_says_how_to_use_it(read, parser, data):
    with pytest.raises(LatticeError, match=r"after 3 whole rows.*says 9\n.*max_words=3"):
        read(data)
    assert read(data, max_words=3) == VECTORS


def test_rows_added_after_the_header_was_written_are_kept(read, report):
    assert read("2 2\n" + ROWS) == VECTORS
    assert report("2 2\n" + ROWS)["repaired"] == {"rows_beyond_header": 1}
    with pytest.raises(LatticeError, match="does not fit the header"):
        read(binary(VECTORS.items(), 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("900000000 900000000\n稻田 3:0.5 17:1.25\n", "sparse"),
        ("稻田 3:0.5 17:1.25\n", "sparse"),
        ("9 900000000\n稻田 0.5 1.25\n", "limits are 1 and 16,384"),
        ("2 3\n稻田 0.5\n麦田 0.5\n", "width 1, but"),
        ("9 300\n", "cut short"),
        ("", "no usable words"),
        (" \n\u3000\n", "no usable words"),
        ("重 B-LOC\n庆 E-LOC\n的 O\n", "tagged corpus"),
        ('{"text": "重庆"}\n', "JSON"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("我们今天去了重庆，那里的药店很多。\n", "running text"),
        ("重,B-LOC\n庆,I-LOC\n的,O\n", "tagged corpus"),
        ("1,我们今天去了重庆，那里的药店很多。,好\n", "running text"),
        ("重庆" + ",0.5" * 50, "50 columns of numbers"),
        (bytes(range(256)) * 4, "binary data"),
        (b"\x80\x04\x95", "gaz_format='gensim'"),
        ("重庆市\n".encode() * 9000 + "药店\n".encode("gbk") * 900, "gaz_encoding="),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
def test_what_is_no_lexicon_is_named(read, content, message):
    with pytest.raises(LatticeError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "format", "words"),
    [
        ("重庆 \r\n\n New York\n\ufeff药店", "words", ["重庆", "New York", "药店"]),
        ("iPhone 12\nWindows 10\n重庆\n", "words", ["iPhone 12", "Windows 10", "重庆"]),
        ("重庆 \t 120\n小米 11\t7\n", "words", ["重庆", "小米 11"]),
        ("重庆 3 ns\n药店\nNew York 5\n人和 nz\n", "jieba", ["重庆", "药店", "New York", "人和"]),
        ("2008 3\n重庆 5\n药店 9\n", "jieba", ["2008", "重庆", "药店"]),
        ("重庆 0.5\n药店 -0.25\n", "jieba", ["重庆", "药店"]),
    ],
)
def test_word_lists(read, report, content, format, words):
    assert list(read(content)) == words
    assert (report(content)["format"], report(content)["warnings"]) == (format, [])


def test_a_doubtful_list_warns_and_can_be_forced(read, caplog):
    assert list(read("云计算 5\n重庆\n")) == ["云计算 5", "重庆"]
    assert "gaz_format='jieba'" in caplog.text
    assert list(read("云计算 5\n重庆\n", gaz_format="jieba")) == ["云计算", "重庆"]
    assert list(read("小米 11\n", gaz_format="words")) == ["小米 11"]


def test_options_are_given_once_or_for_each_file(write):
    files = [write(TEXT, "a.vec"), write("臺灣,高雄\n".encode("big5"))]
    lexicon = Lexicon.open(files, gaz_format=["auto", "words"], gaz_encoding=["auto", "big5"])
    assert lexicon.words([0, 3]) == ["重庆", "臺灣,高雄"]
    with pytest.raises(LatticeError, match="3 times, for 2"):
        Lexicon.open(files, gaz_format=["auto"] * 3)


NUMBERS = st.one_of(
    st.builds(
        lambda value, form: form % value,
        st.floats(-1e38, 1e38) | st.floats(-9, 9, width=32),
        st.sampled_from(["%r", "%.6f", "%.18e", "%G", "%+.3f", "%.25f"]),
    ),
    st.text("0123456789.-+eE", min_size=1, max_size=6),
)


@given(st.lists(NUMBERS, min_size=1, max_size=40))
@example(["16777217", "16777217.0000001", "1.00000005960464478", "1.0000000596046448", "-0.0"])
@example(["7.1e-46", "7e-46", "3.4028235e38", "3.4028236e38", "9" * 19, "0." + "1" * 60, "1e-099"])
def test_the_kernel_gives_exactly_what_python_does(numbers):
    def value_of(number):
        try:
            with np.errstate(over="ignore"):
                return np.float32(float(number))
        except ValueError:
            return np.float32("nan")

    expected = np.array(list(map(value_of, numbers)))
    data = "".join(f"词 {number}\n" for number in numbers).encode()
    for fast in (False, True):
        block = word2vec._parse(data, 1, fast)
        assert block.vectors.tobytes() == expected[np.isfinite(expected)].tobytes()
        assert list(block.others) == np.flatnonzero(~np.isfinite(expected)).tolist()


@pytest.mark.parametrize("form", ["header", "UTF-16", "binary"])
def test_a_mutated_file_is_read_or_refused(read, parser, form):
    original = SAVED_OTHERWISE[form]
    chance, outcomes = random.Random(form), set()
    for _ in range(25):
        data = bytearray(original.encode() if isinstance(original, str) else original)
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(4)] = chance.choice(
            [b"", b" ", b"\n", b"9", b"\xff", b"\0"]
        )
        try:
            outcomes.add(np.isfinite(list(read(bytes(data)).values())).all())
        except LatticeError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_gensim_and_fasttext_models(tmp_path, write, read):
    from gensim.models import FastText
    from gensim.models.fasttext import save_facebook_model

    model = FastText([list(VECTORS)] * 3, vector_size=4, min_count=1, bucket=20, epochs=1)
    expected = {word: model.wv[word].tolist() for word in model.wv.index_to_key}
    save_facebook_model(model, str(tmp_path / "model.bin"))
    data = (tmp_path / "model.bin").read_bytes()
    assert read(data) == read(gzip.compress(data)) == expected
    with pytest.raises(LatticeError, match="gensim cannot load it"):
        read(data[:200])

    for name, saved in {"whole.model": model, "vectors.kv": model.wv}.items():
        saved.save(str(tmp_path / name), sep_limit=0)  # arrays beside the pickle, as for big ones
        with pytest.raises(LatticeError, match="pickle"):
            Lexicon.open(tmp_path / name)
        files = [tmp_path / name, write("北京\n")]
        lexicon = Lexicon.open(files, gaz_format="gensim", normalize="none")
        assert lexicon.words(range(4)) == [*expected, "北京"]
        assert lexicon.vectors(range(3)).tolist() == list(expected.values())


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("euclidean_vectors.bin", (2747, 10), {"binary": True}),
        ("lee_fasttext.vec", (1762, 10), {}),
        ("test_glove.txt", (76, 50), {"no_header": True}),
        ("char.vec200.demo", (1000, 200), {"no_header": True}),
    ],
)
def test_real_files_read_as_gensim_reads_them(real_data, name, shape, options):
    from gensim.models import KeyedVectors

    path = real_data / "vectors" / "samples" / name
    lexicon = Lexicon.open(path, normalize="none")
    peer = KeyedVectors.load_word2vec_format(str(path), **options)
    assert (len(lexicon), lexicon.dim) == shape
    assert lexicon.words(range(len(lexicon))) == peer.index_to_key
    assert np.array_equal(lexicon.vectors(range(len(lexicon))), peer.vectors)


@pytest.mark.parametrize("row", ["     7 {}", "12. {}", "1）{}", "LOC {}"])
def test_what_stands_before_every_word_is_no_part_of_it(write, caplog, row):
    path = write("\n".join(map(row.format, ["重庆", "合肥", "芜湖"])))
    lexicon = Lexicon.open(path)
    assert lexicon.words(range(3)) == ["重庆", "合肥", "芜湖"]
    assert lexicon.label_names == (("LOC",) if "LOC" in row else ())
    assert "is read as '重庆'. If that is wrong, add gaz_format='words'" in caplog.text
    assert "重庆" not in Lexicon.open(path, gaz_format="words")


def test_a_list_with_more_than_words_warns(report):
    content = "重庆 重庆市\n合肥 合肥市\n"
    [warning] = report(content)["warnings"]
    assert "put each word first" in warning["text"]
    assert report(content, gaz_format="words")["warnings"] == []
