from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice import Entity
from lattice.report.checks.mistakes import find_mistakes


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
    ],
)
def test_kinds(gold, predicted, kinds):
    assert [m.kind for m in find_mistakes(entities(*gold), entities(*predicted))] == kinds


labels = st.sampled_from("AB")
cuts = st.sets(st.integers(0, 12)).map(sorted)


@given(st.sets(st.tuples(st.integers(0, 10), st.integers(1, 3), labels)), cuts, st.data())
def test_mistakes_are_those_of_comparing_every_pair(triples, cuts, data):
    gold = {Entity(start, start + length, label) for start, length, label in triples}
    flat = [Entity(start, end, data.draw(labels)) for start, end in pairwise(cuts)]
    predicted = {entity for entity in flat if data.draw(st.booleans())}

    def overlap(a, b):
        return a.start < b.end and b.start < a.end

    expected = Counter()
    for truth in gold - predicted:
        expected[truth, tuple(sorted(e for e in predicted - gold if overlap(e, truth)))] += 1
    for guess in predicted - gold:
        if not any(overlap(guess, truth) for truth in gold - predicted):
            expected[None, (guess,)] += 1
    assert Counter((m.gold, m.predicted) for m in find_mistakes(gold, predicted)) == expected
