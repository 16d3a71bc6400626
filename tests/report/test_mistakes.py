from collections import Counter
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice import Entity
from lattice.report.mistakes import find_mistakes


def entities(*triples):
    return [Entity(*triple) for triple in triples]


@pytest.mark.parametrize(
    ("gold", "predicted", "kinds"),
    [
        ([(0, 2, "A")], [(0, 2, "A")], []),
        ([(0, 2, "A")], [], ["missed"]),
        ([], [(0, 2, "A")], ["spurious"]),
        ([(0, 2, "A")], [(0, 2, "B")], ["wrong label"]),
        ([(0, 2, "A")], [(0, 3, "A")], ["boundary error"]),
        ([(0, 2, "A")], [(1, 3, "B")], ["boundary error"]),
        ([(2, 4, "A")], [(0, 2, "A")], ["spurious", "missed"]),
        ([(0, 4, "A")], [(0, 2, "A"), (2, 4, "A")], ["boundary error"]),
        ([(0, 2, "A"), (2, 4, "A")], [(0, 4, "A")], ["boundary error", "boundary error"]),
        ([(0, 4, "A"), (0, 2, "B")], [(0, 4, "A")], ["missed"]),
        ([(0, 4, "A"), (0, 2, "B")], [(0, 4, "B")], ["wrong label", "missed"]),
        ([(0, 4, "A"), (0, 2, "B")], [(0, 5, "A")], ["boundary error", "missed"]),
        ([(0, 6, "A"), (1, 3, "B")], [(1, 3, "A")], ["missed", "wrong label"]),
        ([(0, 6, "A"), (1, 3, "B")], [(0, 7, "A"), (1, 3, "A")], ["boundary error", "wrong label"]),
        ([(0, 6, "A")], [(0, 7, "A"), (1, 3, "B")], ["boundary error", "spurious"]),
        ([(7, 9, "A")], [(0, 9, "A"), (1, 3, "B")], ["spurious", "boundary error"]),
        ([(0, 2, "A"), (0, 2, "B")], [(0, 3, "B")], ["missed", "boundary error"]),
        ([(0, 2, "A"), (0, 2, "B")], [(0, 2, "C")], ["wrong label", "missed"]),
        ([(0, 2, "A")], [(0, 2, "A"), (0, 2, "B")], ["spurious"]),
    ],
)
def test_kinds(gold, predicted, kinds):
    assert [m.kind for m in find_mistakes(entities(*gold), entities(*predicted))] == kinds


labels = st.sampled_from("AB")
nested = st.sets(st.tuples(st.integers(0, 10), st.integers(1, 5), labels)).map(
    lambda triples: {Entity(start, start + length, label) for start, length, label in triples}
)


@st.composite
def flat(draw):
    places = pairwise(sorted(draw(st.sets(st.integers(0, 12)))))
    return {Entity(*place, draw(labels)) for place in places if draw(st.booleans())}


def overlap(a, b):
    return a.start < b.end and b.start < a.end


@given(flat(), flat())
def test_flat_mistakes_are_those_of_comparing_every_pair(gold, predicted):
    expected = Counter()
    for truth in gold - predicted:
        expected[truth, tuple(sorted(e for e in predicted - gold if overlap(e, truth)))] += 1
    for guess in predicted - gold:
        if not any(overlap(guess, truth) for truth in gold - predicted):
            expected[None, (guess,)] += 1
    assert Counter((m.gold, m.predicted) for m in find_mistakes(gold, predicted)) == expected


@given(nested, nested)
def test_every_nested_mistake_is_told_and_none_twice(gold, predicted):
    mistakes = find_mistakes(gold, predicted)
    assert sorted(m.gold for m in mistakes if m.gold) == sorted(gold - predicted)
    assert {e for m in mistakes for e in m.predicted} == predicted - gold
    assert all(overlap(m.gold, e) for m in mistakes if m.gold for e in m.predicted)
    assert not any(overlap(*two) for m in mistakes for two in combinations(m.predicted, 2))
    for one, other in combinations(mistakes, 2):
        if set(one.predicted) & set(other.predicted):
            assert not overlap(one.gold, other.gold)
