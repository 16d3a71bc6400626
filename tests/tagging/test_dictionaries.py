"""What a dictionary or a rule file can say: terms, ids, aliases and patterns."""

import json
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lattice
from lattice import LatticeError
from tests.tagging.test_rules import loaded, spans

ENTRIES = "编码,名称,类型,别名\n007,兰州大学,ORG,兰大|LZU\n,甘肃,LOC,"
PHONE = "pattern,label\n1[3-9]\\d{9},PHONE"


def mentions(prediction):
    return [entity.text for entity in prediction.entities]


@pytest.mark.parametrize("role", ["path", "always"])
def test_a_term_has_no_edge_inside_a_run_of_letters_or_digits(role, tmp_path, run):
    lists, text = {role: "CT,LOC\nAI,LOC\n5号线,LOC"}, "EMAIL里写ACTION，坐15号线去做CT"
    assert spans(loaded(tmp_path, lists)(text)) == [(21, 23, "LOC")]
    assert mentions(loaded(tmp_path, lists)("CT2次，A5号线")) == ["CT", "5号线"]
    assert [mentions(each) for each in loaded(tmp_path, lists)(["A", "CT", "A"])] == [
        [],
        ["CT"],
        [],
    ]
    rule = ("--always", tmp_path / "always.csv") * (role == "always")
    line = run("predict", tmp_path / "path.csv", *rule, "--inside-words", stdin=text).stdout
    assert [e["text"] for e in json.loads(line)["entities"]] == ["AI", "CT", "5号线", "CT"]


@pytest.mark.parametrize("lists", [{}, {"path": "上海,LOC", "always": "北京,LOC"}])
@pytest.mark.parametrize(
    ("never", "starts"),
    [
        ("北京烤鸭", [1]),
        ("北京烤鸭,LOC", [1]),
        ("北京烤鸭,ORG", [1, 4]),
        ("pattern\n北京烤.", [1]),
        ("京烤鸭", [1, 4]),
    ],
)
def test_never_removes_the_terms_that_it_covers(lists, never, starts, tmp_path):
    found = loaded(tmp_path, lists | {"never": never})("在北京吃北京烤鸭")
    assert spans(found) == [(start, start + 2, "LOC") for start in starts]


@pytest.mark.parametrize("role", ["path", "always"])
def test_a_term_as_written_wins_over_a_folded_one(role, tmp_path, caplog):
    tagger = loaded(tmp_path, {role: "1型糖尿病,E10\n2型糖尿病,E11"}, fold_digits=True)
    assert [e.label for e in tagger("2型糖尿病，1型糖尿病，3型糖尿病").entities] == [
        "E11",
        "E10",
        "E10",
    ]
    assert "several labels" not in caplog.text


@pytest.mark.parametrize("role", ["path", "always"])
def test_an_entity_carries_its_entrys_id_and_name(role, tmp_path):
    found = loaded(tmp_path, {role: ENTRIES})(["", "兰大在甘肃", "LZU"])
    assert [(e.text, e.id, e.name) for each in found for e in each.entities] == [
        ("兰大", "007", "兰州大学"),
        ("甘肃", None, "甘肃"),
        ("LZU", "007", "兰州大学"),
    ]
    keys = [list(entity)[5:] for entity in found[1].to_dict()["entities"]]
    assert keys == [["id", "name"], ["name"]]


@pytest.mark.parametrize("role", ["path", "always", "link"])
def test_a_term_is_whole_across_wrapped_lines(role, tmp_path):
    lists = {"path": "北方工业大学,LOC", role: "id,name,label\n1,北方工业大学,LOC"}
    _, found = loaded(tmp_path, lists)(["甲", "曾任北方工业\n大学教授，现\n已退休。"])
    assert [(e.start, e.end, e.text, e.id) for e in found.entities] == [
        (2, 9, "北方工业\n大学", "1")
    ]


def test_each_list_gives_its_own_ids(tmp_path):
    lists = {"path": ENTRIES, "gaz": "北京,LOC", "always": "id,name,label\nS1,上海,LOC"}
    found = loaded(tmp_path, lists)("北京上海兰大").entities
    assert [(e.id, e.name) for e in found] == [(None, None), ("S1", "上海"), ("007", "兰州大学")]


def test_a_term_with_two_ids_takes_the_first_that_is_not_banned(tmp_path, caplog):
    lists = {"path": "id,name,label\n1,苹果,ORG\n2,苹果,FOOD"}
    assert loaded(tmp_path, lists)("苹果").entities[0].id == "1"
    assert "several ids, which take their first: 1. One is '苹果': 1, 2" in caplog.text
    assert loaded(tmp_path, lists | {"never": "苹果,ORG"})("苹果").entities[0].id == "2"


def test_ids_are_not_limited_as_labels_are(tmp_path):
    rows = "".join(f"{i:05},词{i}条,TERM\n" for i in range(5000))
    assert (
        loaded(tmp_path, {"path": "id,name,label\n" + rows})("词4999条").entities[0].id == "04999"
    )


@pytest.mark.parametrize("role", ["path", "always"])
@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"1[3-9]\d{9}", "😀打13800138000或tel13900139000", ["13800138000", "13900139000"]),
        (r"1[3-9]\d{9}", "\ud83d号620102198507162000", []),
        (r"1[3-9]\d{9}", "打１３８００１３８０００", ["１３８００１３８０００"]),
        (r"\d{15}|\d{17}[\dX]", "号620102198507162000", ["620102198507162000"]),
        (r"[^，]+公司", "他说，東嶺公司，蓝河公司", ["東嶺公司", "蓝河公司"]),
        (r"第\d+届", "第3屆", ["第3屆"]),
        (r"《.+?》", "《甲》和《乙》", ["《甲》", "《乙》"]),
        (r"^甲|乙$", "甲甲乙乙", ["甲", "乙"]),
        (r"(甲+)+乙", "甲" * 3000, []),
        (r"甲.*乙|甲丙", "甲丙" * 700, ["甲丙"] * 700),
    ],
    ids=range(10),
)
def test_patterns(role, pattern, text, expected, tmp_path):
    folding = dict.fromkeys(("fold_width", "fold_traditional"), role == "path")  # rules always fold
    tagger = loaded(tmp_path, {role: f'pattern,label\n"{pattern}",LOC'}, **folding)
    assert [mentions(each) for each in tagger([text, "", text])] == [expected, [], expected]


def test_a_match_is_found_wherever_it_lies_in_a_long_text(tmp_path):
    tagger = loaded(tmp_path, {"path": PHONE})
    places = [*range(485, 505), *range(985, 1005), 1495, 5000]
    found = tagger(["文" * place + "13800138000" + "文" * 600 for place in places])
    assert list(map(spans, found)) == [[(place, place + 11, "PHONE")] for place in places]


ROWS = [("甲a", "", "T"), ("11", "", "T"), ("", r"\d+乙?", "N"), ("", "[甲乙]{2,3}", "C")]
ROWS += [("", "a+1?", "L"), ("乙", "", "T")]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    table = "word,pattern,label\n" + "\n".join('"{}","{}",{}'.format(*row) for row in ROWS)
    return [loaded(tmp_path_factory.mktemp(role), {role: table}) for role in ("path", "always")]


@given(st.lists(st.text("甲乙a1 ", max_size=12), max_size=3))
def test_terms_and_patterns_compete_as_the_longest_from_the_left(mixed, texts):
    def expected(text):
        edges = {i for i in range(len(text) + 1) if text[max(i - 1, 0) : i + 1] not in ("aa", "11")}
        edges |= {0}
        start = 0
        while start < len(text):
            here = [
                (match.end(), bool(word), label)
                for word, pattern, label in ROWS
                if (match := re.compile(word or pattern).match(text, start))
                and {start, match.end()} <= edges
            ]
            end, _, label = max(here, default=(start + 1, False, None))
            yield from [(start, end, label)] * bool(label)
            start = end

    for tagger in mixed:
        assert list(map(spans, tagger(texts))) == [list(expected(text)) for text in texts]


def test_never_makes_an_exception_to_a_pattern(tmp_path):
    tagger = loaded(tmp_path, {"always": PHONE, "never": "13800138000"})
    for each in (tagger, pickle.loads(pickle.dumps(tagger))):
        assert mentions(each("北京13800138000，13900139000")) == ["北京", "13900139000"]


def test_lowercase_reaches_patterns_and_fold_digits_does_not(tmp_path):
    lists = {"path": "pattern,label\nno[1-3],ID"}
    assert mentions(loaded(tmp_path, lists)("NO1 no2")) == ["no2"]
    tagger = loaded(tmp_path, lists, lowercase=True, fold_digits=True)
    assert mentions(tagger("NO1 no2 no7")) == ["NO1", "no2"]


@pytest.mark.parametrize("role", ["path", "always", "never"])
@pytest.mark.parametrize("pattern", ["(甲", r"\d*", "(?<=甲)乙"])
def test_a_bad_pattern_is_refused_with_its_line(role, pattern, tmp_path):
    with pytest.raises(LatticeError, match=f"{role}.csv, line 3"):
        loaded(tmp_path, {role: f"{PHONE}\n{pattern},LOC"})


def test_rules_with_patterns_reach_a_model(prebuilt, tmp_path):
    from lattice_train import Tagger

    model, text = prebuilt.path.parent / "flat", "曾任北方工业大学教授，电话13800138000"
    first = Tagger.load(model)(text).entities[0]
    files = {name: tmp_path / f"{name}.csv" for name in ("always", "never", "cover")}
    files["always"].write_text(PHONE, "utf-8")
    files["never"].write_text(f"pattern\n^{first.text[0]}.*{first.text[-1]}$", "utf-8")
    found = Tagger.load(model, always=files["always"], never=files["never"])(text)
    assert first.text not in mentions(found) and spans(found)[-1] == (13, 24, "PHONE")
    # Where `never` covers a term of `always`, the model may not bring that term back.
    files["always"].write_text(f"{first.text},{first.label}", "utf-8")
    files["cover"].write_text(text[first.start - 1 : first.end], "utf-8")
    assert first.text in mentions(Tagger.load(model, never=files["cover"])(text))
    covered = Tagger.load(model, always=files["always"], never=files["cover"])(text)
    assert first.text not in mentions(covered)


def test_the_patterns_of_the_manual(fixtures):
    text = "张三62010219850716200X于2024年3月5日、2024-03-06付了1,200.50元和3万元，电话13800138000"
    assert [
        (e.label, e.text) for e in lattice.Tagger.load(fixtures / "patterns.csv")(text).entities
    ] == [
        ("ID_NUMBER", "62010219850716200X"),
        ("DATE", "2024年3月5日"),
        ("DATE", "2024-03-06"),
        ("MONEY", "1,200.50元"),
        ("MONEY", "3万元"),
        ("PHONE", "13800138000"),
    ]
