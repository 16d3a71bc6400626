"""Rules, cuts and order with a span model, against a plain loop over all spans."""

import itertools
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lattice
from lattice.dataset.lattices import make_lattices
from lattice.decoding.spans import SpanScores
from lattice.features.inputs import InputSpec
from lattice.features.profile import TextProfile
from lattice.features.vocabulary import FeatureVocab
from lattice.tagging.network import Network
from lattice.tagging.options import TaggerOptions
from lattice.texts import Texts
from tests.tagging.test_rules import ALWAYS, NEVER, from_left, spans, written

LABELS, WIDTH = ("ORG", "LOC"), 6  # not in the order of their names
NESTS, SHARES = {("ORG", "LOC"), ("ORG", "ORG")}, {("ORG", "LOC"), ("LOC", "ORG")}


def noise(mention, label):
    return zlib.crc32(f"{mention} {label}".encode()) / 2**32 * 6 - 4


class Spans:
    """A back end that scores each span by its own text."""

    batch_limits = 3, 10**6

    def __init__(self, logit, nests):
        self.logit = logit
        pairs = (NESTS, SHARES) if nests else ((), ())
        self.pairs = [np.array([[(a, b) in p for b in LABELS] for a in LABELS]) for p in pairs]

    def scores(self, lattices, batches):
        for chosen in batches:
            texts = lattices.texts.take(chosen)
            strings = texts.strings()
            logits = np.zeros((len(texts), texts.lengths.max(), WIDTH, 2), np.float32)
            for sample, start, reach, label in np.ndindex(logits.shape):
                mention = strings[sample][start : start + reach + 1]
                logits[sample, start, reach, label] = self.logit(mention, LABELS[label])
            yield SpanScores(logits, texts.lengths, *self.pairs, 0.5)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    terms = written(folder / "always.tsv", ALWAYS.items())
    lexicon = lattice.Lexicon.open(terms)
    rules = [TaggerOptions.of(always=terms, never=written(folder / "never.tsv", NEVER))]
    lattices = make_lattices(Texts.of(["兰州大学。"]), lexicon, max_chars=9, max_tokens=99)
    vocab, profile = FeatureVocab.count([lattices]), TextProfile("\n。", False, False, True, True)

    def tagger(max_chars=99, logit=noise, nests=True, with_rules=True):
        inputs = InputSpec(lexicon, lexicon.sources, vocab, max_chars, 999, None, 1, 0, profile)
        return lattice.Tagger(Network(LABELS, inputs, Spans(logit, nests)), *rules * with_rules)

    return tagger


def coexist(one, other):
    outer, inner = sorted([one, other], key=lambda span: span[0] - span[1])
    labels = outer[2], inner[2]
    if outer[:2] == inner[:2]:
        return labels in SHARES
    if outer[0] <= inner[0] and inner[1] <= outer[1]:
        return labels in NESTS or "NEW" in labels
    return outer[1] <= inner[0] or inner[1] <= outer[0]


def in_order(found):
    return sorted(found, key=lambda span: (span[0], -span[1], span[2]))


def greedy(offered):
    taken = []
    for span in offered:
        taken += [span] * all(coexist(span, other) for other in taken)
    return taken


def terms_in(text):
    places = itertools.product(range(len(text)), ALWAYS.items())
    return greedy(in_order((i, i + len(t), x) for i, (t, x) in places if text.startswith(t, i)))


def is_banned(mention, label):
    return bool({(mention, None), (mention, label)} & set(NEVER))


@given(st.lists(st.text("兰州大学", max_size=9), max_size=4))
def test_terms_come_first_and_then_the_spans_by_score(tagger, texts):
    for text, prediction in zip(texts, tagger()(texts), strict=True):
        every = itertools.product(itertools.combinations(range(len(text) + 1), 2), LABELS)
        logits = {
            (start, end, label): noise(text[start:end], label)
            for (start, end), label in every
            if end - start <= WIDTH and not is_banned(text[start:end], label)
        }
        offered = sorted((span for span in logits if logits[span] >= 0), key=lambda s: -logits[s])
        assert spans(prediction) == in_order(greedy(terms_in(text) + offered))


@settings(max_examples=50)
@given(
    st.lists(st.text("兰州大学。 \n", max_size=30), max_size=3), st.integers(2, 9), st.booleans()
)
def test_rules_and_nesting_hold_across_cuts(tagger, texts, max_chars, nests):
    for text, prediction in zip(texts, tagger(max_chars, nests=nests)(texts), strict=True):
        found = spans(prediction)
        assert set(terms_in(text) if nests else from_left(text, ALWAYS.items())) <= set(found)
        assert not any(is_banned(text[start:end], label) for start, end, label in found)
        for one, other in itertools.combinations(found, 2):
            assert coexist(one, other) if nests else one[1] <= other[0]


def known(mention, label):
    """Sure of an outer entity with a banned one and another inside it."""
    sure = {("兰大兰学学州", "ORG"), ("兰", "LOC"), ("州", "LOC")}
    return 9 if (mention, label) in sure else -9


@pytest.mark.parametrize("before", range(8, 18))
def test_a_cut_loses_neither_an_entity_nor_those_inside_it(tagger, before):
    text = "他" * before + "兰大兰学学州" + "他" * 9
    expected = [(0, 6, "ORG"), (0, 1, "LOC"), (2, 3, "LOC"), (5, 6, "LOC")]
    found = spans(tagger(16, known, with_rules=False)(text))
    assert [(start - before, end - before, label) for start, end, label in found] == expected


def test_a_banned_entity_takes_no_other_with_it(tagger):
    found = spans(tagger(logit=known)("兰大兰学学州"))
    assert found == [(0, 6, "ORG"), (1, 2, "LOC"), (3, 5, "NEW"), (5, 6, "LOC")]


def test_a_forced_term_leaves_no_doubt(tagger):
    def logit(mention, label):
        return {("州大学", "LOC"): 0, ("他", "LOC"): 2}.get((mention, label), -9)

    assert tagger(logit=logit, with_rules=False).least_sure(["他", "州大学"], 1) == ["州大学"]
    assert tagger(logit=logit).least_sure(["州大学", "他"], 1) == ["他"]
