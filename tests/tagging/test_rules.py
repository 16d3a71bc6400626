"""Dictionaries and rules, against twins that try every place and every path."""

import itertools
import logging
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lattice
from lattice import LatticeError
from lattice.dataset.lattices import make_lattices
from lattice.decoding.tags import TagScores, allowed_transitions
from lattice.features.inputs import InputSpec
from lattice.features.profile import TextProfile
from lattice.features.vocabulary import FeatureVocab
from lattice.tagging.network import Network
from lattice.tagging.options import TaggerOptions
from lattice.texts import Texts

LABELS = ("LOC", "ORG")
ALWAYS = {"兰州": "ORG", "州大学": "LOC", "大": "LOC", "学学": "NEW", "兰。兰": "LOC"}
NEVER = [
    ("学", None),
    ("州", "ORG"),
    ("州州", None),
    ("兰", "LOC"),
    ("学兰", "LOC"),
    ("学兰", None),
]
DICTIONARY = [("州学", "LOC"), ("兰", "LOC"), ("兰", "ORG"), ("州", "ORG"), ("州州", "LOC")]
DICTIONARY += [("学兰州", "ORG"), ("学", "LOC"), ("学兰", "ORG"), ("兰兰学", "LOC")]
SIMPLIFIED = str.maketrans("蘭學", "兰学")


def written(path, rows):
    path.write_text("".join(f"{term}\t{label or ''}\n" for term, label in rows), "utf-8")
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    lists = {"always": ALWAYS.items(), "never": NEVER, "dictionary": DICTIONARY}
    return {name: written(folder / f"{name}.tsv", rows) for name, rows in lists.items()}


def spans(prediction):
    return [(e.start, e.end, e.label) for e in prediction.entities]


def from_left(text, rows, usable=lambda start, end, label: True):
    found, start = [], 0
    while start < len(text):
        here = [(start, start + len(t), label) for t, label in rows if text.startswith(t, start)]
        best = max((span for span in here if usable(*span)), key=lambda s: s[1], default=None)
        found += [best] if best else []
        start = best[1] if best else start + 1
    return found


def ruled(text, decode):
    """`decode(forced, barred)` gives the best entities, given the barred (place, label) pairs."""
    text = text.translate(SIMPLIFIED)
    forced, barred = from_left(text, ALWAYS.items()), set()
    while True:
        found = decode(forced, barred)
        more = {
            (place, each)
            for start, end, label in found
            for term, banned in NEVER
            if text[start:end] == term and banned in (None, label)
            for place in range(start, end)
            for each in ([banned] if banned else LABELS)
        }
        if not more:
            return sorted({*found, *forced})
        barred |= more


@pytest.fixture(scope="module")
def dictionaries(files):
    rules = {"always": files["always"], "never": files["never"]}
    return [lattice.Tagger.load(files["dictionary"], **each) for each in ({}, rules)]


@given(st.lists(st.text("兰州大学學。", max_size=14), max_size=4))
def test_a_dictionary_is_the_longest_match_from_the_left(dictionaries, texts):
    for text, free, bound in zip(texts, *(tagger(texts) for tagger in dictionaries), strict=True):
        assert spans(free) == from_left(text, DICTIONARY)

        plain = text.translate(SIMPLIFIED)
        forced = from_left(plain, ALWAYS.items())

        def usable(start, end, label, plain=plain, forced=forced):
            around = [plain[s:e] for s in range(start + 1) for e in range(end, len(plain) + 1)]
            covered = any(term in around and banned in (None, label) for term, banned in NEVER)
            free = all(end <= s or e <= start for s, e, _ in forced)
            return free and (not covered or (plain[start:end], None) in NEVER)

        found = from_left(text, DICTIONARY, usable)
        found = [span for span in found if (plain[span[0] : span[1]], None) not in NEVER]
        assert spans(bound) == sorted(found + forced)


class Noise:
    """A back end whose scores are random, and the same whenever it sees the same text."""

    batch_limits = 3, 10**6
    chain = tuple(
        np.where(allowed, np.random.default_rng(0).normal(size=allowed.shape), -np.inf)
        for allowed in allowed_transitions(9)
    )

    @staticmethod
    def emissions(text):
        random = np.random.default_rng(zlib.crc32(text.encode()))
        return random.normal(0, 2, (len(text), 9)).astype(np.float32)

    def scores(self, lattices, batches):
        for chosen in batches:
            texts = lattices.texts.take(chosen)
            emissions = np.zeros((len(texts) + 1, texts.lengths.max() + 1, 9), np.float32)
            for sample, text in zip(emissions, texts.strings(), strict=False):
                sample[: len(text)] = self.emissions(text)
            yield TagScores(emissions, np.append(texts.lengths, 0), *self.chain)


def readings(text, start=0):
    """Every set of entities that lie apart."""
    if start >= len(text):
        yield []
        return
    yield from readings(text, start + 1)
    for end, label in itertools.product(range(start + 1, len(text) + 1), LABELS):
        yield from ([(start, end, label), *rest] for rest in readings(text, end))


def tags_of(text, reading):
    tags = [0] * len(text)
    for start, end, label in reading:
        roles = [1, *[2] * (end - start - 2), 3] if end - start > 1 else [4]
        tags[start:end] = [4 * LABELS.index(label) + role for role in roles]
    return tags


def score_of(text, reading):
    tags, (transitions, first, last) = tags_of(text, reading), Noise.chain
    emitted = Noise.emissions(text)[range(len(text)), tags].sum(dtype=float)
    return emitted + transitions[tags[:-1], tags[1:]].sum() + first[tags[0]] + last[tags[-1]]


@pytest.fixture(scope="module")
def noisy(files):
    lexicon = lattice.Lexicon.open(files["dictionary"])
    lattices = make_lattices(Texts.of(["兰州大学。"]), lexicon, max_chars=9, max_tokens=99)
    vocab, profile = FeatureVocab.count([lattices]), TextProfile("\n。", False, False, True, True)
    rules = [TaggerOptions.of(always=files["always"], never=files["never"])]

    def noisy(max_chars=99, with_rules=True):
        inputs = InputSpec(lexicon, lexicon.sources, vocab, max_chars, 999, None, 1, 0, profile)
        return lattice.Tagger(Network(LABELS, inputs, Noise()), *rules * with_rules)

    return noisy


@settings(max_examples=20)
@given(st.lists(st.text("兰州大学蘭", min_size=1, max_size=5), min_size=1, max_size=4))
def test_rules_give_the_best_path_that_obeys_them(noisy, texts):
    for text, prediction in zip(texts, noisy()(texts), strict=True):
        plain = text.translate(SIMPLIFIED)

        def decode(forced, barred, plain=plain):
            known = {span for span in forced if span[2] in LABELS}
            new = {(p, x) for s, e, _ in set(forced) - known for p in range(s, e) for x in LABELS}
            fitting = (
                reading
                for reading in readings(plain)
                if known <= set(reading)
                and (barred | new).isdisjoint((p, x) for s, e, x in reading for p in range(s, e))
            )
            return max(fitting, key=lambda reading: score_of(plain, reading))

        assert spans(prediction) == ruled(text, decode)


@given(st.lists(st.text("兰州大学蘭學。 \n", max_size=40), max_size=3), st.integers(2, 9))
def test_rules_hold_across_cuts_and_sentences(noisy, texts, max_chars):
    for text, prediction in zip(texts, noisy(max_chars)(texts), strict=True):
        plain, found = text.translate(SIMPLIFIED), spans(prediction)
        assert set(from_left(plain, ALWAYS.items())) <= set(found)
        assert not any({(plain[s:e], None), (plain[s:e], x)} & set(NEVER) for s, e, x in found)
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(found))
        assert all(
            e.text == text[e.start : e.end] and 0 <= e.score <= 1 for e in prediction.entities
        )


def test_the_least_sure_texts_have_the_most_entropy(noisy, monkeypatch):
    def entropy(line):
        weights = np.zeros((len(line), 9))
        for reading in readings(line):
            weights[range(len(line)), tags_of(line, reading)] += np.exp(score_of(line, reading))
        return -sum(p * np.log(p) for p in (weights / weights[0].sum()).flat if p)

    def doubt(text):
        return sum(map(entropy, text.split()))

    texts = ["".join(each) for n in (1, 2, 3) for each in itertools.product("兰州学", repeat=n)]
    texts += ["州\n学兰\n\n大", "大\n大州"]
    monkeypatch.setattr("lattice.corpus.documents.CHUNK", 20)
    tagger, expected = noisy(with_rules=False), sorted(texts, key=doubt, reverse=True)
    assert tagger.least_sure(iter(["", *texts, " ", *texts]), 7) == expected[:7]
    assert tagger.least_sure(texts, 99) == expected
    assert noisy().least_sure(["兰州", "州大学", "州"], 1) == ["州"]  # rules leave no doubt


@pytest.mark.parametrize(
    ("term", "text"),
    [("B超", "做Ｂ超"), ("Ｂ超", "做B超"), ("台湾", "到臺灣"), ("臺灣", "到台湾")],
)
def test_rules_hold_in_any_form(term, text, tmp_path):
    rule = written(tmp_path / "rule.tsv", [(term, "ORG")])
    own = written(tmp_path / "own.tsv", [(text[1:], "ORG")])
    other = written(tmp_path / "other.tsv", [(text, "LOC")])
    assert spans(lattice.Tagger.load(other, always=rule)(text)) == [(1, 3, "ORG")]
    assert spans(lattice.Tagger.load(own, never=rule)(text)) == []
    assert spans(lattice.Tagger.load(rule)(text)) == []
    folded = lattice.Tagger.load(rule, fold_width=True, fold_traditional=True)
    assert spans(folded(text)) == [(1, 3, "ORG")]


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"path": "北京\n上海"}, "path.csv: none of its terms has a label"),
        ({"gaz": "北京\n上海"}, "gaz.csv: none of its terms has a label"),
        ({"always": "北京\n上海"}, "always.csv: none of its terms has a label"),
        ({"always": "北京,LOC\n南京,LOC\n上海,"}, "terms with no label: 1. One is '上海'"),
        ({"always": "广州,LOC", "never": "廣州"}, "both always= and never=: 1. One is '广州'"),
        ({"always": "广州,LOC", "never": "广州,LOC"}, "both always= and never="),
        ({"never": ""}, "never.csv"),
    ],
)
def test_bad_lists_are_refused(lists, message, tmp_path):
    with pytest.raises(LatticeError) as error:
        loaded(tmp_path, lists)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("lists", "warning", "found"),
    [
        ({"path": "北京,LOC\n北京,ORG"}, "first: 1. One is '北京': LOC, ORG", [(0, 2, "LOC")]),
        ({"path": "北京,LOC\n南京,LOC\n北京大,"}, "not tagged: 1", [(0, 2, "LOC")]),
        ({"always": "北京,ORG\n北京,LOC"}, "several labels", [(0, 2, "ORG")]),
        ({"always": "北京,CITY"}, "will get: CITY. The tagger's own are LOC", [(0, 2, "CITY")]),
        ({"always": "京大学,LOC\n北京,LOC"}, "'北京' and '京大学' of always=", [(0, 2, "LOC")]),
        ({"never": "北京,CITY"}, "rows do nothing: CITY", [(0, 2, "LOC")]),
        ({"always": "北京,ORG", "never": "北京,LOC"}, "will get: ORG", [(0, 2, "ORG")]),
    ],
)
def test_doubtful_lists_follow_a_stated_rule(lists, warning, found, tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        assert spans(loaded(tmp_path, lists)("北京大学")) == found
    assert warning in caplog.text


def loaded(folder, lists, **options):
    paths = {}
    for name, content in ({"path": "北京,LOC"} | lists).items():
        paths[name] = folder / f"{name}.csv"
        paths[name].write_text(content + "\n", "utf-8")
    return lattice.Tagger.load(**paths, **options)


def test_a_term_of_one_rare_character(tmp_path):
    tagger = lattice.Tagger.load(written(tmp_path / "rare.tsv", [("𠮷", "LOC"), ("😀𠮷", "ORG")]))
    assert spans(tagger("😀😀𠮷𠮷")) == [(1, 3, "ORG"), (3, 4, "LOC")]


def test_each_option_reaches_its_files(tmp_path, caplog):
    own = written(tmp_path / "own.tsv", [("ct", "ORG"), ("北京", "LOC"), ("上海", "LOC")])
    rule = tmp_path / "rule.tsv"
    rule.write_bytes("臺灣\tLOC\n臺北\tLOC\nmri\tORG\n".encode("big5"))
    options = {"gaz_encoding": ["auto", "big5"], "max_words": 2, "lowercase": True}
    tagger = lattice.Tagger.load(own, always=rule, device="cuda", **options)
    assert [e.text for e in tagger("CT北京上海台北MRI").entities] == ["CT", "北京", "台北", "MRI"]
    assert "device= has no effect" in caplog.text
    without = lattice.Tagger.load(own, exclude=written(tmp_path / "not.tsv", [("北京", None)]))
    assert [e.text for e in without("北京上海").entities] == ["上海"]
    with pytest.raises(TypeError, match="normalize"):
        lattice.Tagger.load(own, normalize="none")
