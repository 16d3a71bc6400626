"""A dictionary's entries: ids, aliases and patterns."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lattice
from lattice import LatticeError, Lexicon
from lattice.lexicon.entries import compile_pattern
from lattice.texts import Texts

STORED = Path(__file__).parents[1] / "stored" / "v3"
CODES = "编码,名称,类型,别名\n007,兰州大学,ORG,兰大|LZU\n008,西宁,LOC|GPE,\n"


def listed(lexicon):
    """Each entry's name, id, labels, terms and pattern."""
    entries = lexicon.entries
    terms = list(zip(entries.term_entries.tolist(), entries.terms.strings(), strict=True))
    patterns = {entry: text for text, entry in entries.patterns}
    return [
        (*entry[:3], [term for owner, term in terms if owner == number], patterns.get(number))
        for number, entry in enumerate(entries.take(range(len(entries))))
    ]


@pytest.mark.parametrize(
    "content",
    [
        CODES,
        "Term\tID\tAlias 1\tAlias 2\tLabel\n"
        "兰州大学\t007\t兰大\tLZU\tORG\n西宁\t008\t\t\tLOC,GPE\n",
        "机构名称,ICD编码,简称,类别\n兰州大学,007 ,兰大； LZU;,ORG\n西宁,008,,LOC、GPE\n",
        "code;name;synonyms;type\n007;兰州大学;兰大|LZU;ORG\n008;;西宁;LOC|GPE\n",
        '{"id":"007","name":"兰州大学","aliases":["兰大","LZU"],"label":"ORG"}\n\n'
        '{"id":"008","name":"西宁","aliases":null,"label":["LOC","GPE"]}\n',
        '[\n {"id":"007","pattern":"兰州大学","alias":"兰大|LZU","label":"ORG"},\n'
        ' {"id":"008","pattern":[{"TEXT":"西"},{"ORTH":"宁"}],"label":"LOC|GPE"}\n]',
    ],
    ids=range(6),
)
def test_ids_and_aliases(write, caplog, content):
    lexicon = Lexicon.open(write(content))
    assert listed(lexicon) == [
        ("兰州大学", "007", ("ORG",), ["兰州大学", "兰大", "LZU"], None),
        ("西宁", "008", ("LOC", "GPE"), ["西宁"], None),
    ]
    [alias] = lexicon.look_up(["兰大"])
    assert (alias["labels"], alias["ids"], caplog.text) == (["ORG"], ["007"], "")


def test_ids_need_no_labels_and_have_no_limit(write):
    rows = "".join(f"{n:05},词{n}\n" for n in range(20_000))
    lexicon = Lexicon.open(write("id,word\n" + rows))
    assert lexicon.entries[-1] == ("词19999", "19999", (), "lexicon.txt", 20_001)
    assert (len(lexicon), lexicon.label_names) == (20_000, ())


def test_only_a_file_with_ids_or_aliases_names_its_entries(write):
    files = [write("北京,LOC\n", "a.csv"), write(CODES, "b.csv"), write("word,alias\n甲,乙\n丙,\n")]
    entries = Lexicon.open(files).entries
    assert entries.named.tolist() == [False, True, True, True, True]
    assert [entry.file for entry in entries.take([0, 2])] == ["a.csv", "b.csv"]


def test_entries_are_kept_saved_extended_and_cut_down(write, tmp_path):
    whole = Lexicon.open([write("重庆 1 0\n", "a.vec"), codes := write(CODES, "codes.csv")])
    whole.save(tmp_path / "whole")
    extended = Lexicon.open(tmp_path / "a.vec").extended(codes)
    for same in (Lexicon.open(tmp_path / "whole"), extended, pickle.loads(pickle.dumps(whole))):
        assert listed(same) == listed(whole)
    whole.save(tmp_path / "part", whole.rows(["兰大"]))
    without = Lexicon.open(codes, exclude=write("兰州大学\nLZU\n西宁\n"))
    for part in (Lexicon.open(tmp_path / "part"), without):
        assert listed(part) == [("兰州大学", "007", ("ORG",), ["兰大"], None)]


def test_entries_are_written_as_a_table_that_reads_the_same(write, tmp_path):
    files = [
        write(CODES, "a.csv"),
        write('name,pattern,alias\n手机,"1\\d{2,}|x",电话\n,\\d+元,\n', "b.csv"),
        write('" 山"\n"""桥"""\n甲,LOC\t1\n名称\n总计\n'),
    ]
    lexicon = Lexicon.open(files, patterns=True)
    lexicon.entries.write_csv(tmp_path / "out.csv")
    assert listed(Lexicon.open(tmp_path / "out.csv", patterns=True)) == listed(lexicon)
    assert len(lexicon.entries) == 9


SPELLINGS = st.text("12aA", min_size=1, max_size=2)


@settings(max_examples=25)
@given(st.lists(st.tuples(SPELLINGS, SPELLINGS), min_size=1), st.lists(SPELLINGS))
def test_a_term_as_written_wins_over_a_folded_one(tmp_path_factory, rows, asked):
    path = tmp_path_factory.mktemp("entries") / "terms.csv"
    path.write_text("word,alias\n" + "".join(f"{word},{alias}\n" for word, alias in rows))
    lexicon = Lexicon.open(path, lowercase=True, fold_digits=True)
    fold = lexicon.folding.string
    asked = [word for word in asked if word in lexicon]
    expected = [
        (index, entry)
        for index, word in enumerate(asked)
        for entry in [n for n, terms in enumerate(rows) if word in terms]
        or [n for n, terms in enumerate(rows) if fold(word) in map(fold, terms)]
    ]
    texts = Texts.of(asked)
    found = lexicon.entries_at(texts, texts.bounds[:-1], lexicon.rows(asked))
    assert list(map(tuple, np.transpose(found).tolist())) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("pattern,label\n1[3-9]\\d{9},TEL\n", [(None, None, ("TEL",), [], r"1[3-9]\d{9}")]),
        ("正则\n\\d+(元|块)\n", [(None, None, (), [], r"\d+(元|块)")]),
        ("regex\tid\n\\d{1,3}\t01\n", [(None, "01", (), [], r"\d{1,3}")]),
        (",pattern,label\n0,a+,A\n", [(None, None, ("A",), [], "a+")]),  # as pandas saves it
        ('{"regex":"a+","label":"A"}', [(None, None, ("A",), [], "a+")]),
        (
            "label,pattern\nA,[\\u4e00-\\u9fa5]省\n",
            [(None, None, ("A",), [], r"[\x{4e00}-\x{9fa5}]省")],
        ),
        (
            "word,pattern,label\n兰州,,LOC\n金额,\\d+元,MONEY\n",
            [("兰州", None, ("LOC",), ["兰州"], None), ("金额", None, ("MONEY",), [], r"\d+元")],
        ),
    ],
    ids=range(7),
)
def test_patterns(write, tmp_path, caplog, content, expected):
    Lexicon.open(write(content), patterns=True).save(tmp_path / "saved")
    lexicon = Lexicon.open(tmp_path / "saved")
    assert (listed(lexicon), caplog.text) == (expected, "")
    assert [
        match.word for match in lexicon.match("金额12元兰州")
    ] == lexicon.entries.terms.strings()


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(1[3-9]", r"is wrong \(missing \)"),
        (r"(?<!\d)1", "(?s)is wrong.*look-around"),
        *[(empty, "matches the empty string") for empty in (r"\d*", "a|", "^", r"\b", r"x?\b$")],
        (r"\d{1,3}", "(?s)more cells than the header.*quotation marks"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_line(write, capfd, pattern, message):
    path = write(f"label,pattern\nA,a+\n\nB,{pattern}\n")
    with pytest.raises(LatticeError, match=r"lexicon\.txt, line 4: ") as refusal:
        Lexicon.open(path, patterns=True)
    refusal.match(message)
    assert capfd.readouterr().err == ""
    assert Lexicon.open(path, skip_bad_rows=True).entries.patterns == [("a+", 0)]


@pytest.mark.parametrize("term", [r"1[3-9]\d{9}", "[0-9]+元", "第.*条"])
def test_a_term_that_looks_like_a_pattern_is_named(write, caplog, term):
    assert term in Lexicon.open(write(f"word,label\n咪唑并[1-a]吡啶,A\nC++,A\n{term},B\n"))
    assert (
        f"look like a pattern, but are matched as written: 1. The first is on line 4: `{term}`"
        in (caplog.text)
    )


def test_a_build_names_the_patterns_that_it_does_not_use(write, tmp_path, caplog):
    gaz = write("word,pattern\n兰州,\n,\\d+\n", "patterns.csv")
    lattice.build(
        write("兰州的电话是13800000000\n", "train.txt"), gaz=gaz, output=tmp_path / "data"
    )
    [named] = [record.message for record in caplog.records if "patterns.csv" in record.message]
    assert "patterns, which are not words and are not used here" in named


def test_the_command_shows_ids_and_patterns(run, write, fixtures):
    codes = write(CODES)
    assert "007" in run("lexicon", codes, "兰大").stdout
    [source] = json.loads(run("lexicon", codes, "--json").stdout)["sources"]
    assert (source["ids"], source["aliases"]) == (2, 2)
    shown = run("lexicon", fixtures / "patterns.csv")
    assert "6 patterns" in shown.stdout and shown.stderr == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("电话13812345678或+86 139-1234-5678", ["PHONE 13812345678", "PHONE +86 139-1234-5678"]),
        ("身份证62010219850716002X已核验", ["ID_NUMBER 62010219850716002X"]),
        (
            "2024年3月15日到2024-12-31，即12月1号",
            ["DATE 2024年3月15日", "DATE 2024-12-31", "DATE 12月1号"],
        ),
        ("付了1,200.50元和¥35，共3.5亿美元", ["MONEY 1,200.50元", "MONEY ¥35", "MONEY 3.5亿美元"]),
        ("订单2013812345678999，5号线", []),
    ],
)
def test_the_manuals_patterns(fixtures, text, expected):
    entries = Lexicon.open(fixtures / "patterns.csv", patterns=True).entries
    found = sorted(
        (match.start(), f"{entries[entry].labels[0]} {match[0]}")
        for pattern, entry in entries.patterns
        for match in compile_pattern(pattern).finditer(text)
    )
    assert [shown for _, shown in found] == expected


def test_the_stored_examples():
    lexicon, compact = (Lexicon.open(STORED / name) for name in ("lexicon", "compact-lexicon"))
    assert listed(lexicon) == [
        ("兰州大学", "007", ("ORG",), ["兰州大学", "兰大"], None),
        (None, None, ("MONEY",), [], r"\d+元"),
    ]
    for each in (lexicon, compact):
        matches = each.match("兰州大学的兰大")
        assert [match.word for match in matches] == ["兰州大学", "兰州", "大学", "兰大"]
        vectors = each.vectors([match.row for match in matches[:3]])
        np.testing.assert_allclose(vectors, [[0.6, 0.8]] * 3, atol=0.01)


def test_the_real_codes(real_data, caplog):
    lexicon = Lexicon.open(real_data / "procedures" / "codes.csv")
    [source] = lexicon.report["sources"]
    assert (len(lexicon.entries), source["ids"], source["aliases"]) == (9_867, 9_867, 3_625)
    assert (lexicon.entries[0][:3], caplog.text) == (("操作和介入NEC", "00", ("手术",)), "")


def test_the_manual_shows_the_file_as_it_is(fixtures):
    manual = (fixtures.parent / "docs" / "lexicons.md").read_text("utf-8")
    assert (fixtures / "patterns.csv").read_text("utf-8") in manual
