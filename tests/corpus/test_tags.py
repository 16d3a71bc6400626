from hypothesis import given
from hypothesis import strategies as st

from lattice import Document, Entity
from lattice.corpus.documents import Block
from lattice.corpus.tags import flatten, spans_to_ids, tag_names
from tests.corpus.forms import CORPUS, LABELS, corpora, tags_of

TYPES = [*LABELS, "LOC"]
SPANS = st.builds(lambda at, n: Entity(at, at + n, "X"), st.integers(0, 12), st.integers(1, 6))


@given(corpora())
def test_spans_to_ids(corpus):
    block = Block.of(corpus)
    ids = spans_to_ids(block.spans, block.texts.bounds, TYPES)
    assert [tag_names(TYPES)[i] for i in ids] == [t for d in corpus for t in tags_of(d, "BMES")]


def test_other_types_are_left_outside():
    block = Block.of(CORPUS[:1])
    assert spans_to_ids(block.spans, block.texts.bounds, ["LOC"]).tolist() == [0] * 5 + [1, 3, 0]


@given(st.lists(st.lists(SPANS, max_size=8), min_size=1, max_size=4))
def test_the_longest_then_the_earliest_span_wins(groups):
    block = Block.of([Document("字" * 18, tuple(group)) for group in groups])
    expected = []
    for document in block:
        spans, kept = document.entities, []
        for i in sorted(range(len(spans)), key=lambda i: spans[i].start - spans[i].end):
            if all(spans[i].end <= spans[k].start or spans[k].end <= spans[i].start for k in kept):
                kept.append(i)
        expected += [i in kept for i in range(len(spans))]
    assert flatten(block.spans).tolist() == expected
