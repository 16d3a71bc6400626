"""The linker, against the formula worked out for every term."""

import csv
import json
import math
import pickle
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice import LatticeError, Linker, Tagger

CODES = """编码,名称,类型,别名
06.2,单侧甲状腺叶切除术,手术,左甲状腺叶切除术|右甲状腺叶切除术
55.5,肾切除术,手术,左肾切除术|右侧肾切除术
87.4,胸部CT,检查,
01,上海,地点,
02,海上,地点,
03,上海,品牌,
"""


@pytest.fixture(scope="module")
def codes(tmp_path_factory):
    path = tmp_path_factory.mktemp("linking") / "codes.csv"
    path.write_text(CODES, "utf-8")
    return path


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    chance, path = random.Random(0), tmp_path_factory.mktemp("generated") / "entries.csv"
    words = ["".join(chance.choices("甲乙丙丁戊己庚辛", k=chance.randint(2, 6))) for _ in range(99)]
    words = iter(dict.fromkeys(words))
    entries = [[next(words) for _ in range(chance.choice([1, 1, 2, 4]))] for _ in range(30)]
    rows = (f"{i},{name},{'|'.join(aliases)}\n" for i, (name, *aliases) in enumerate(entries))
    path.write_text("id,name,aliases\n" + "".join(rows), "utf-8")
    return entries, Linker.load(path, min_score=0)


def cosines(entries, mention):
    terms = [term for entry in entries for term in entry]
    in_terms = Counter(c for term in terms for c in {*term})
    aliases = [(c, c in name) for name, *others in entries for alias in others for c in {*alias}]

    def vector(text):
        weights = {}
        for c in {*text}:
            idf = 1 + math.log((1 + len(terms)) / (1 + in_terms[c]))
            kept = aliases.count((c, True))
            weights[c] = math.sqrt(idf * (kept + 1) / (kept + aliases.count((c, False)) + 1))
        return {c: weight / math.hypot(*weights.values()) for c, weight in weights.items()}

    query = vector(mention)
    return [
        max(sum(w * query.get(c, 0) for c, w in vector(term).items()) for term in entry)
        for entry in entries
    ]


@pytest.mark.parametrize("postings", [10**5, 0])
@given(st.lists(st.text("甲乙丙丁戊己庚辛壬癸", max_size=6), max_size=3), st.integers(1, 5))
def test_entries_come_by_their_nearest_terms_cosine(generated, postings, mentions, top):
    entries, linker = generated
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lattice.tagging.linking._POSTINGS", postings)
        found = linker(mentions, top)
    for mention, links in zip(mentions, found, strict=True):
        every, scores = cosines(entries, mention), [link.score for link in links]
        assert scores == pytest.approx([every[int(link.id)] for link in links], abs=1e-4)
        best = sorted(filter(None, every), reverse=True)[:top]
        assert len({link.id for link in links}) == len(links) == len(best)
        if postings:  # else only the terms with the mention's rarest character are candidates
            assert scores == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    ("mention", "expected"),
    [
        ("右肾切除", "55.5"),
        ("左側甲狀腺切除術", "06.2"),
        ("胸部ｃｔ", "87.4"),
        ("海上", "02"),
        ("上海", "01"),
        ("上海市", "01"),  # the first of three that are as near
        ("北京大学", None),
        ("国际武术锦标赛", None),
        ("", None),
        ("\ud83d", None),
    ],
)
def test_a_mention_gets_its_nearest_entry_or_none(codes, mention, expected):
    [links] = pickle.loads(pickle.dumps(Linker.load(codes)))([mention])
    assert [link.id for link in links] == [expected] * bool(expected)


def test_bad_arguments_are_explained(codes, fixtures):
    for call, message in [
        (lambda: Linker.load(codes)("上海"), "not a list of strings"),
        (lambda: Linker.load(codes)([None]), "not a list of strings"),
        (lambda: Linker.load(codes)(["上海"], top=0), "top=0"),
        (lambda: Linker.load(codes, min_score=50), "min_score=50"),
        (lambda: Linker.load(fixtures / "vectors.vec"), "no names"),
    ]:
        with pytest.raises(LatticeError, match=message):
            call()


def test_link_gives_ids_to_the_entities_that_have_none(codes, run, tmp_path):
    terms, own = tmp_path / "terms.csv", tmp_path / "own.csv"
    terms.write_text("右肾切除,手术\n上海,品牌\n北京,地点\n", "utf-8")
    own.write_text("id,name,label\nX1,海上,地点\n", "utf-8")
    text = "右肾切除，上海，北京，海上"
    line = run("predict", terms, "--always", own, "--link", codes, stdin=text).stdout
    near, exact, far, listed = (dict([*e.items()][5:]) for e in json.loads(line)["entities"])
    assert (near["id"], near["name"]) == ("55.5", "肾切除术") and 0.6 < near["link_score"] < 1
    assert exact == {"id": "03", "name": "上海", "link_score": 1}  # the one with its label
    assert (far, listed) == ({}, {"id": "X1", "name": "海上"})
    assert Tagger.load(terms, link=codes)("没有").entities == ()


def test_real_procedures(real_data):
    with (real_data / "procedures" / "dev.tsv").open(encoding="utf-8") as file:
        mentions, names = zip(*list(csv.reader(file, delimiter="\t"))[1:], strict=True)
    found = Linker.load(real_data / "procedures" / "codes.csv")(mentions, top=10)
    ranked = [
        (name, [link.name for link in links]) for name, links in zip(names, found, strict=True)
    ]
    assert sum(nearest[:1] == [name] for name, nearest in ranked) >= 0.83 * len(names)
    assert sum(name in nearest for name, nearest in ranked) >= 0.97 * len(names)
