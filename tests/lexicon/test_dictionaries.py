import io
import json
import pickle
from collections import Counter

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import lattice
from lattice import LatticeError, Lexicon

PLACES = {"兰州": ["LOC"], "西宁": ["LOC"]}
MIXED = {"兰州": ["LOC", "GPE"], "张三": ["PER"], "牛肉面": []}


def labelled(lexicon):
    entries = lexicon.look_up(lexicon.words(range(len(lexicon))))
    return {entry["word"]: entry.get("labels", []) for entry in entries}


def workbook(*sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


@pytest.fixture
def entries(write, caplog):
    """Open one file that needs no warning, and give its words with their labels."""

    def entries(content, name="lexicon.txt", **options):
        found = labelled(Lexicon.open(write(content, name), **options))
        assert caplog.text == ""
        return found

    return entries


TABLES = {
    "no header": "兰州,LOC\n兰州,GPE\n张三,PER\n牛肉面,\n",
    "header": "word,label\n兰州,LOC\n兰州,GPE\n张三,PER\n牛肉面,\n",
    "short rows": "兰州,LOC,GPE\n张三,PER\n牛肉面\n",
    "labels in one cell": "术语,类型\n兰州,LOC|GPE\n张三,PER\n牛肉面,\n",
    "numbered headings": "Term,Label 1,Label 2\n兰州,LOC,GPE\n张三,PER,\n牛肉面,,\n",
    "other columns": "序号,类别,药品名称,备注\n1,LOC、GPE,兰州,省会\n2,PER,张三,\n3,,牛肉面,好吃\n",
    "frequencies": "兰州,LOC,9,0.5\n兰州,GPE,3,0.1\n张三,PER,1,0.2\n牛肉面,,2,0.1\n",
    "label first": "LOC,兰州\nGPE,兰州\nPER,张三\n,牛肉面\n",
    "title": "我的词典,\n,\n词语,标签\n兰州,LOC\n兰州,GPE\n\n张三,PER\n牛肉面,\n",
    "joined": "word,label\n兰州,LOC\n兰州,GPE\nword,label\n张三,PER\n牛肉面,\n",
    "empty column": ",word,,label\n,兰州,,LOC\n,兰州,,GPE\n,张三,,PER\n,牛肉面,,\n",
}


@pytest.mark.parametrize("delimiter", [",", "\t", ";", ", ", "sheet"])
@pytest.mark.parametrize("form", TABLES)
def test_a_dictionary_as_a_table(entries, form, delimiter):
    content = TABLES[form].replace(",", delimiter)
    if delimiter == "sheet":
        content = workbook([row.split(",") for row in TABLES[form].splitlines()])
    assert entries(content) == MIXED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("兰州,LOC\n西宁,LOC\n", PLACES),
        ("词语,类型\r\n兰州,LOC\r\n西宁,LOC\r\n".encode("gbk"), PLACES),
        ("兰州\tLOC\r\n西宁\tLOC\r\n".encode("utf-16"), PLACES),
        ('"兰州","LOC"\r"西宁","LOC"\r', PLACES),
        ("兰州，LOC\n西宁，LOC\n", PLACES),
        ("兰州|LOC\n西宁|LOC\n", PLACES),
        ("兰州:LOC\n西宁:LOC\n", PLACES),
        ("| 词 | 类型 |\n|---|:--:|\n| 兰州 | LOC |\n| 西宁 | LOC |\n", PLACES),
        ("兰州 LOC\n西宁\u3000LOC\n", PLACES),
        ("兰州,lan zhou,LOC\n西宁,xi ning,LOC\n", PLACES),
        ('"1,6-二磷酸",dru\n名称,dru\n', {"1,6-二磷酸": ["dru"], "名称": ["dru"]}),
        ("名称,LOC\n西宁,ORG\n", {"名称": ["LOC"], "西宁": ["ORG"]}),
        ("12306,ORG\n2008,TIME\n", {"12306": ["ORG"], "2008": ["TIME"]}),
        ("word,label\n兰州,1\n西宁,n\n", {"兰州": ["1"], "西宁": ["n"]}),
        (
            "王安,NAME\n兰州大学,ORG\n教授,TITLE\n",
            {"王安": ["NAME"], "兰州大学": ["ORG"], "教授": ["TITLE"]},
        ),
        (
            "王安,name\n兰州大学,org\n教授,title\n",
            {"王安": ["name"], "兰州大学": ["org"], "教授": ["title"]},
        ),
        ("NAME,TYPE\nIBM,ORG\n", {"IBM": ["ORG"]}),
        ("张三,PER\nA380,PRODUCT\n", {"张三": ["PER"], "A380": ["PRODUCT"]}),
        ("1型糖尿病,E10\n2型糖尿病,E11\n", {"1型糖尿病": ["E10"], "2型糖尿病": ["E11"]}),
        (
            "DRUG\taspirin\nSIGN\tfever\nDRUG\tATP\n",
            {"aspirin": ["DRUG"], "fever": ["SIGN"], "ATP": ["DRUG"]},
        ),
        ("名称,别名,类型\n兰州大学,兰大,ORG\n", {"兰州大学": ["ORG"], "兰大": ["ORG"]}),
        ("类型,简称,全称\nORG,兰大,兰州大学\n", {"兰州大学": ["ORG"], "兰大": ["ORG"]}),
        ("名称,别名,类型\n兰州,无,LOC\n西宁,N/A,LOC\n", PLACES),
        ("名称,别名,类型\n兰州,['西宁'],['LOC']\n兰州,[],LOC\n", PLACES),
        ("地名,类型\n兰州,LOC\n西宁,LOC\n", PLACES),
        ("类型名称,名称\nLOC,兰州\nLOC,西宁\n", PLACES),
        ('{"label":"LOC","pattern":"兰州"}\n{"label":"LOC","pattern":"西宁"}\n', PLACES),
        ('{"label":"LOC","pattern":[{"TEXT":"New"},{"TEXT":"York"}]}', {"New York": ["LOC"]}),
        ('```json\n// places\n[{"word":"兰州","type":"LOC"}]\n```', {"兰州": ["LOC"]}),
        ("兰州大学@@3@@nt\n", {"兰州大学": ["nt"]}),
        ("```csv\n# places\n兰州,LOC\n西宁,LOC\n```\n", PLACES),
        ("甲\tN/A\n乙\t7\n丙\t9\n", {word: [] for word in "甲乙丙"}),
        ("人名,地名\n张三,兰州\n,西宁\n", {"张三": ["人名"], "兰州": ["地名"], "西宁": ["地名"]}),
        ("重庆,12\n药店,7\n", {"重庆": [], "药店": []}),
        ("word\tid\tfreq\n重庆\t007\t12\n药店\t008\t7\n", {"重庆": [], "药店": []}),
        ("word\tfreq\n重庆\t12\n", {"重庆": []}),
        ("7\t重庆\n8\t药店\n", {"重庆": [], "药店": []}),
        # HanLP
        ("兰州车站 nt 3\n", {"兰州车站": ["nt"]}),
        (
            "兰州 ns 3 nt 1 n 9\nNew York ns 2\n面\n",
            {"兰州": ["ns", "nt"], "New York": ["ns"], "面": []},
        ),
        ("感冒 nhd 3 v 1\n", {"感冒": ["nhd"]}),
        ("兰州\tns\t3\tnt\t1\n面\tn\t2\n", {"兰州": ["ns", "nt"], "面": []}),
        # jieba
        (
            "兰州 3 ns\n跑 9 v\n可乐 2 brand\n张三 nr\n",
            {"兰州": ["ns"], "跑": [], "可乐": ["brand"], "张三": ["nr"]},
        ),
        ("词语,词性\n兰州,ns\n很,d\n", {"兰州": ["ns"], "很": []}),
        # LAC
        ("兰州车站/LOC\n牛肉面\n", {"兰州车站": ["LOC"], "牛肉面": []}),
        (
            "IBM/ORG\nkm/h\nTCP/IP\n毫克/L\n输入/输出\n春天/SEASON\nNew York/LOC\n",
            {"IBM": ["ORG"], "km/h": [], "TCP/IP": [], "毫克/L": [], "输入/输出": []}
            | {"春天": ["SEASON"], "New York": ["LOC"]},
        ),
        ("兰州/ns 开花/v\n", {"兰州": ["ns"], "开花": []}),
    ],
)
def test_words_and_their_labels(entries, content, expected):
    assert entries(content) == expected


@pytest.mark.parametrize(
    "terms", [["阿司匹林", "头痛", "布洛芬"], ["aspirin", "headache", "ibuprofen"]]
)
def test_labels_that_stand_first(write, terms):
    rows = list(zip(["药物", "症状", "药物"], terms, strict=True))
    lexicon = Lexicon.open(write("".join(f"{label}\t{term}\n" for label, term in rows)))
    assert labelled(lexicon) == {term: [label] for label, term in rows}


def test_under_a_header_only_a_column_of_labels_gives_labels(write, caplog):
    content = "code,name,area\n000001.SZ,东岭银行,深圳\n000002.SZ,蓝河科技,深圳\n"
    for _ in ("compiled", "cached"):
        caplog.clear()
        lexicon = Lexicon.open(write(content))
        assert labelled(lexicon) == {"东岭银行": [], "蓝河科技": []}
        assert (lexicon.entries[1].id, caplog.text.count("'area'")) == ("000002.SZ", 1)


FORMS = ["{} nt 3", "{} 3 nt", "{}\tnt\t3", "{},nt", "{}|nt", "{}/nt", "{}@@nt@@3"]


@pytest.mark.parametrize("place", [0, 249])
@pytest.mark.parametrize("usual", [*FORMS, "{}"])
def test_one_odd_row_never_changes_how_the_others_are_read(entries, usual, place):
    words = [f"兰州{n}站" for n in range(250)]
    if usual == "{}":
        words[5:9] = ["1,6-二磷酸", "小米 Pro", "输入/输出", "术语"]
    expected = {word: ["nt"] * (usual != "{}") for word in words} | {words[place]: ["nt"]}
    for odd in FORMS:
        rows = list(map(usual.format, words))
        rows[place] = odd.format(words[place])
        assert entries("\n".join(rows)) == expected, odd


@pytest.mark.parametrize("separator", "/\t, ")
def test_the_first_label_may_come_late(entries, separator):
    words = [f"词{n}号" for n in range(7000)]
    found = entries("\n".join([*words, f"兰州{separator}LOC"]))
    assert found == {word: [] for word in words} | {"兰州": ["LOC"]}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff兰州\t90\r西宁\t70\r",
        "兰州\r西宁\n",
        "兰州  lan2 zhou1\n西宁  xi1 ning2\n",
        "兰州 lánzhōu\n西宁 xī níng\n",
        "'lan'zhou 兰州\n'xi'ning 西宁\n",
        "lan'zhou 兰州 12\nxi'ning 西宁 7\n",
        "兰州(lan|zhou) 12\n西宁(xi|ning) 7\n",
        "兰州\t12\tlan zhou\n西宁\t7\txi ning\n",
        "# Rime\n---\nname: places\n...\n\n兰州\tlan zhou\t9\n# west\n西宁\n",
    ],
)
def test_lists_without_labels(entries, content):
    assert entries(content) == {"兰州": [], "西宁": []}


@pytest.mark.parametrize(
    "words",
    [
        ["km/h", "TCP/IP", "毫克/kg", "元/吨", "美元/吨", "兰州", "西宁", "北京"],
        ["1,6-二磷酸", "兰州", "术语"],
        ["公里/小时", "千米/小时", "时间:地点", "兰州"],
        ["百尺竿头，更进一步", "一不做，二不休"],
        ["小米 Pro", "华为 Pro", "苹果 Pro", *"甲乙丙丁"],
    ],
)
def test_words_that_only_look_labelled_stay_whole(entries, words):
    assert entries("\n".join(words)) == {word: [] for word in words}


def test_one_column_has_a_header_only_in_a_csv_file_or_a_sheet(entries):
    assert (
        list(entries("术语\n兰州\n", "a.csv"))
        == list(entries(workbook([["术语"], ["兰州"]])))
        == ["兰州"]
    )
    assert list(entries("术语\n兰州\n")) == ["术语", "兰州"]


@pytest.mark.parametrize(
    ("content", "first", "warning"),
    [
        ("洗衣机 cp\n冰箱 cp\n电视 cp\n", ("洗衣机", ["cp"]), "gaz_format='words'"),
        ("春天/SEASON\n", ("春天", ["SEASON"]), "gaz_format='words'"),
        ("西红柿,番茄\n土豆,马铃薯\n", ("西红柿", ["番茄"]), "'番茄' is read as a label"),
        ("E1,兰州,LOC\nE2,西宁,LOC\nE3,张三,PER\n", ("兰州", ["LOC"]), "'E1' is not read"),
        ("名称,科室\n感冒,内科\n骨折,外科\n胃炎,内科\n", ("感冒", []), "not read: '科室'"),
        ("名称,英文名称,类型\n兰州,Lanzhou,LOC\n", ("兰州", ["LOC"]), "not read: '英文名称'"),
        (
            "word,label\n兰州,LOC\n西宁,LOC,GPE\n",
            ("兰州", ["LOC"]),
            "'GPE' on line 3, are not read",
        ),
        ("word,label\n兰州,LOC\n,GPE\n", ("兰州", ["LOC"]), "no term: 1. The first is on line 3"),
        ('{"word":"兰州","area":"甘肃"}', ("兰州", []), "not read: 'area'"),
        ("".join(f"词{n}\t释义{n}\n" for n in range(30)), ("词0", []), "'释义0' is not read"),
        (workbook([["说明"]], [["兰州", "LOC"]]), ("兰州", ["LOC"]), "sheet Sheet1: not read"),
        ("药名,剂型\n甲,a1\n乙,a1\n丙,a1\n", ("甲", ["a1"]), "is read as the header"),
        ("我的词典\n" + "兰州,LOC\n" * 4, ("我的词典", []), "If it is a title"),
        ("兰州,LOC\n西宁,ｌｏｃ.\n", ("兰州", ["LOC"]), "'LOC' and 'ｌｏｃ.' are two labels"),
        ("公司,地区\n甲,深圳\n乙,深圳\n丙,深圳\n", ("公司", ["地区"]), "If it is the header"),
        ("名称,别名\n兰州大学,兰大、LZU\n", ("兰州大学", []), "is read as one alias"),
        ("药物：甲\n症状：乙\n", ("药物：甲", []), "is read as a word"),
        ("word,label\n(兰州|西宁)站,LOC\n", ("(兰州|西宁)站", ["LOC"]), "look like a pattern"),
    ],
    ids=range(18),
)
def test_a_guess_is_reported(write, caplog, content, first, warning):
    assert next(iter(labelled(Lexicon.open(write(content))).items())) == first
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("format", "content", "expected"),
    [
        ("words", "兰州/LOC\n西宁\tLOC\n", {"兰州/LOC": [], "西宁": []}),
        ("lac", "兰州/城市\n", {"兰州": ["城市"]}),
        ("hanlp", "兰州 城市\n", {"兰州": ["城市"]}),
        ("pinyin", "兰州 udyt\n", {"兰州": []}),
        ("table", "兰州,city\n甲\n乙\n", {"兰州": ["city"], "甲": [], "乙": []}),
    ],
)
def test_a_named_format_is_obeyed(entries, format, content, expected):
    assert entries(content, gaz_format=format) == expected


def test_a_list_is_trimmed_and_a_vector_file_is_not(write, caplog):
    lexicon = Lexicon.open(write('人和药店\u3000\n西南医院\xa0\n"长江大桥"\n\u200b兰州\n5"\n'))
    assert list(labelled(lexicon)) == ["人和药店", "西南医院", "长江大桥", "兰州", '5"']
    assert lexicon.report["sources"][0]["repaired"] == {"trimmed": 4}
    assert "from words: 4. The first is on line 1" in caplog.text
    assert labelled(Lexicon.open(write("兰州\u3000,LOC\xa0\n"))) == {"兰州": ["LOC"]}
    assert list(labelled(Lexicon.open(write('花园\u3000 1 2\n"桥" 3 4\n')))) == [
        "花园\u3000",
        '"桥"',
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("word,label\n" + "".join(f"词{n},类{n}\n" for n in range(4097)), "4,096 different labels"),
        ("word,label\n", "no usable words"),
        ('兰州,LOC\n"西宁,LOC\n', "line 2: a cell opens a quotation mark"),
        ("兰州,LOC\n".encode() * 9 + b"\xff,LOC\n", "(?s)line 10.*gaz_encoding="),
        ("label,\nLOC,\nORG,\n", "no heading says which column holds the words"),
        ("药名,剂型,类型\n甲,片剂,A\n", "holds the words: there are '药名', '剂型', '类型'"),
        ("word,name\n甲,乙\n", "more than one column could hold the words: 'word', 'name'"),
        ("id,code,name\n1,E1,甲\n", "more than one column could hold the ids"),
        (
            "检查\tCT\n药物\tATP\n检查\tMRI\n",
            "(?s)either '检查' or 'CT' could be the label.*header",
        ),
        ('{"word":"甲"}\n{"word":"乙"\n', "line 2: not a dictionary's JSON"),
        ('{"label":"A","pattern":[{"IS_DIGIT":true}]}', "line 1: .*only their TEXT"),
        ('word,label\n兰州,"LOC\nGPE"\n', "holds a line break"),
        ("股票代码,股票简称,地区\n000001,东岭银行,深圳\n", "which column holds the words"),
    ],
    ids=range(13),
)
def test_a_bad_dictionary_is_refused(write, content, message):
    with pytest.raises(LatticeError, match=message):
        Lexicon.open(write(content))


ROWS = st.lists(st.tuples(st.text("甲aA", min_size=1, max_size=2), st.sampled_from(["", *"XYZ"])))


@settings(max_examples=20)
@given(st.lists(ROWS, min_size=1, max_size=3), st.sets(st.integers(0, 5)))
def test_labels_follow_their_words(tmp_path_factory, monkeypatch, files, kept):
    """Through folding, exclusion, extension and saving, beside a dictionary of lists."""
    folder = tmp_path_factory.mktemp("labels")
    monkeypatch.setenv("LATTICE_CACHE", str(folder / "cache"))
    files = [[*rows, ("乙", "")] for rows in files]
    for number, rows in enumerate(files):
        text = "word,label\n" + "".join(f"{word},{label}\n" for word, label in rows)
        (folder / f"{number}.csv").write_bytes(text.encode())
    (exclude := folder / "no.txt").write_text("aa\n")
    expected = {}
    for number, rows in enumerate(files):
        for word, label in rows:
            cells = expected.setdefault(word.lower(), [])
            cells += [(number, label)] if label and (number, label) not in cells else []
    expected.pop("aa", None)

    def check(lexicon, words):
        found, cells = lexicon.labels(lexicon.rows(words)), [[] for _ in words]
        for index, source, label in zip(found.index, found.source, found.label, strict=True):
            cells[index].append((source, lexicon.label_names[label]))
        assert cells == [expected[word] for word in words]

    first, *others = sorted(folder.glob("*.csv"))
    whole = Lexicon.open([first, *others], lowercase=True, exclude=exclude)
    check(whole, [*expected, *expected][::-1])
    base = Lexicon.open(first, lowercase=True, exclude=exclude)
    check(pickle.loads(pickle.dumps(base.extended(others, exclude=exclude))), [*expected])
    whole.save(folder / "part", rows := [row for row in kept if row < len(whole)])
    check(Lexicon.open(folder / "part"), [word.lower() for word in whole.words(rows)])


def test_a_dataset_keeps_the_labels_of_matched_words(write, tmp_path):
    files = [write("兰州 1 0\n张三 0 1\n", "a.vec"), write(TABLES["header"])]
    corpus = write("兰州牛肉面\n", "train.txt")
    lattice.build(corpus, gaz=files, output=tmp_path / "data", matched_only=True)
    assert labelled(Lexicon.open(tmp_path / "data")) == {"兰州": ["LOC", "GPE"], "牛肉面": []}


def test_the_command_shows_labels(run, write):
    path = write(TABLES["header"] + "张三,PER\n")
    [source] = json.loads(run("lexicon", path, "--json").stdout)["sources"]
    assert (source["labels"], source["skipped"]) == (
        {"LOC": 1, "GPE": 1, "PER": 1},
        {"repeated": 1},
    )
    assert "GPE" in run("lexicon", path).stdout
    assert "LOC, GPE" in run("lexicon", path, "兰州", "北京").stdout


@pytest.mark.parametrize(
    ("name", "format", "counts"),  # how many words have no label, one, and two
    [
        ("queries.tsv", "table", {1: 924}),
        ("medical.csv", "table", {1: 16_036, 2: 3}),
        ("thuocl-medical.txt", "words", {0: 18_749}),
        ("thuocl-places.txt", "words", {0: 44_804}),
        ("hanlp-organisations.txt", "hanlp", {1: 2_000}),
    ],
)
def test_real_dictionaries(real_data, name, format, counts):
    lexicon = Lexicon.open(real_data / "dictionaries" / name)
    per_word = Counter(lexicon.labels(range(len(lexicon))).index.tolist())
    assert Counter(per_word[row] for row in range(len(lexicon))) == counts
    [source] = lexicon.report["sources"]
    assert (source["format"], source["warnings"]) == (format, [])


@pytest.mark.parametrize(
    ("content", "expected", "warning"),
    [
        ("# 地名\n```\n兰州\n#话题#\n```\n", {"兰州": [], "#话题#": []}, "comments and totals: 3"),
        ("词,类型,词频\n兰州,LOC,3\n西宁,LOC,4\n合计,,7\n", PLACES, "comments and totals: 1"),
        ('“兰州”\n"西宁",\n《围城》\n', {"兰州": [], "西宁": [], "《围城》": []}, "from words: 2"),
        (
            "头孢/药品\n面\n青霉素/药品\n",
            {"头孢": ["药品"], "面": [], "青霉素": ["药品"]},
            "read as labels",
        ),
        ("1、兰州\n2、西宁\n", {"兰州": [], "西宁": []}, "is read as '兰州'"),
    ],
)
def test_what_stands_around_the_words_is_reported(write, caplog, content, expected, warning):
    assert labelled(Lexicon.open(write(content))) == expected
    assert warning in caplog.text


def test_a_sheet_named_for_a_label_lists_its_words(entries):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        book.add_worksheet("LOC").write_column(0, 0, list(PLACES))
    assert entries(buffer.getvalue()) == PLACES
