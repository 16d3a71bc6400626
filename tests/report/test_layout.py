from itertools import accumulate, combinations, pairwise, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice.corpus.nesting import crossing
from lattice.drawing.layout import (
    break_costs,
    legible,
    nested_rows,
    packed_rows,
    shortened,
    spread,
    visible,
    wrap,
)

LENGTH = 30
spans = st.lists(
    st.lists(st.integers(0, LENGTH), min_size=2, max_size=2, unique=True).map(sorted).map(tuple),
    max_size=20,
)


@given(spans)
def test_rows_never_overlap_and_are_as_few_as_can_be(spans):
    placed = packed_rows(spans)
    for (a, row_a), (b, row_b) in combinations(zip(spans, placed, strict=True), 2):
        assert row_a != row_b or a[1] <= b[0] or b[1] <= a[0]
    deepest = max(sum(start <= i < end for start, end in spans) for i in range(LENGTH))
    assert set(placed) == set(range(deepest))


@given(spans)
def test_an_outer_span_is_drawn_beyond_those_inside_it(spans):
    placed = list(zip(spans, nested_rows(spans), strict=True))
    nest = not crossing(spans)
    for (a, row_a), (b, row_b) in permutations(placed, 2):
        assert row_a != row_b or a[1] <= b[0] or b[1] <= a[0]
        if nest and a != b and a[0] <= b[0] and b[1] <= a[1]:
            assert row_a > row_b


@given(spans)
def test_a_break_costs_the_spans_that_it_tears(spans):
    expected = [sum(start < i < end for start, end in spans) for i in range(LENGTH + 1)]
    assert break_costs("字" * LENGTH, spans) == expected


def test_punctuation_and_latin_words_keep_to_their_neighbours():
    assert break_costs("用“GPU”吧。", []) == [0, 0, 1, 1, 1, 1, 0, 1, 0]


@given(spans, st.lists(st.integers(0, 6), min_size=LENGTH, max_size=LENGTH), st.integers(1, 40))
def test_lines_cover_the_text_and_fit(spans, widths, room):
    columns = list(accumulate(widths, initial=0))
    lines = wrap(break_costs("字" * LENGTH, spans), columns, room, (0, LENGTH))
    assert (lines[0][0], lines[-1][1]) == (0, LENGTH)
    assert all(before[1] == after[0] for before, after in pairwise(lines))
    assert all(sum(widths[start:end]) <= room or end == start + 1 for start, end in lines)
    assert spread(spans, lines) == [
        [i for i, (start, end) in enumerate(spans) if start < stop and end > first]
        for first, stop in lines
    ]


def test_a_line_ends_early_to_keep_a_word_whole():
    assert wrap(break_costs("字" * 9, [(4, 8)]), range(10), 6, (0, 9)) == [(0, 4), (4, 9)]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("重庆\u3000A 😀", "重庆\u3000A 😀"),
        ("\x1b[31m\n\t", "\\x1b[31m\\n\\t"),
        ("\u202e\u200b\u2028\ufe0f\udc80", "\\u202e\\u200b\\u2028\\ufe0f\\udc80"),
    ],
)
def test_what_would_be_obeyed_or_unseen_is_spelled_out(text, shown):
    assert visible(text) == shown


@pytest.mark.parametrize("emoji", ["👨‍👩‍👧", "👍🏽", "🇨🇳", "❤️", "1️⃣", "🏳️‍🌈", "e\u0301"])
def test_on_a_page_an_emoji_stays_whole_and_a_line_break_is_a_symbol(emoji):
    assert legible(f"重\ufe0f{emoji}\r\n\u200d\t") == f"重\\ufe0f{emoji}↵\\u200d⇥"
    for most in range(2, 12):
        assert shortened(emoji * 12, most) == emoji * ((most - 1) // len(emoji)) + "…"
