"""Words are masked whole, in the stated shares, in segmentations drawn by their probability."""

from collections import Counter

import numpy as np
import pytest

import lattice
from lattice.dataset.lattices import make_lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.texts import Texts
from lattice_train.training.data.masking import WordMasking

VOCABULARY = Vocabulary.default()
MASK = VOCABULARY.id("[MASK]")


@pytest.fixture(scope="module")
def lattices(dataset):
    return dataset.lattices(dataset.shards("train")[0])


def test_words_of_the_lattice_are_masked_whole(dataset, lattices):
    masking = WordMasking(VOCABULARY, dataset.lexicon)
    masked = masking(lattices, 7)
    lengths = masking.segment(lattices, np.random.default_rng(7))
    starts = np.cumsum(lengths) - lengths
    assert lengths.sum() == len(masked.ids) and set(lattices.texts.bounds[:-1]) <= set(starts)

    offsets = np.repeat(lattices.texts.bounds[:-1], np.diff(lattices.word_bounds))
    matched = set(zip(offsets + lattices.head, lattices.tail - lattices.head + 1, strict=True))
    words = [(start, length) for start, length in zip(starts, lengths, strict=True) if length > 1]
    assert set(words) <= matched
    assert sum(masked.chosen[start] for start, _ in words) > 100
    for start, length in words:
        assert len(set(masked.chosen[start : start + length])) == 1
        assert len(set(masked.shown[start : start + length] == MASK)) == 1


@pytest.mark.parametrize("with_words", [True, False])
def test_the_shares_hold_over_small_batches(with_words, dataset, lattices):
    masking = WordMasking(VOCABULARY, dataset.lexicon if with_words else None)
    random = np.random.default_rng(0)
    batches = [masking(lattices.take(random.choice(len(lattices), 4)), s) for s in range(600)]
    ids, shown, chosen = (
        np.concatenate([getattr(each, name) for each in batches])
        for name in ("ids", "shown", "chosen")
    )
    assert chosen.mean() == pytest.approx(0.15, abs=0.003)
    assert (shown == ids)[~chosen].all()
    hidden, kept = (shown == MASK)[chosen].mean(), (shown == ids)[chosen].mean()
    assert (hidden, 1 - hidden - kept, kept) == pytest.approx((0.8, 0.1, 0.1), abs=0.015)


def test_a_batch_of_one_character_has_something_to_predict(dataset):
    lattices = make_lattices(Texts.of(["京"]), dataset.lexicon, max_chars=9, max_tokens=9)
    assert WordMasking(VOCABULARY, None)(lattices, 0).chosen.tolist() == [True]


def test_segmentations_are_drawn_by_their_probability(tmp_path):
    """Against a list of every segmentation."""
    text, words = "南京市长江大桥", ["南京", "南京市", "市长", "长江", "长江大桥", "江大", "大桥"]
    (tmp_path / "words.txt").write_text("\n".join(words), "utf-8")
    lexicon = lattice.Lexicon.open(tmp_path / "words.txt")
    found = lexicon.match_batch([text]).row
    ranks = dict(zip(lexicon.words(found), np.minimum(lexicon.ranks(found), 5000), strict=True))

    def every(rest):
        if not rest:
            yield (), 1.0
        for word, rank in {**ranks, rest[:1]: 1000}.items():
            if word and rest.startswith(word):
                for lengths, weight in every(rest[len(word) :]):
                    yield (len(word), *lengths), weight / (12 * (rank + 10))

    weights, draws = dict(every(text)), 20_000
    lattices = make_lattices(Texts.of([text] * draws), lexicon, max_chars=99, max_tokens=99)
    lengths = WordMasking(VOCABULARY, lexicon).segment(lattices, np.random.default_rng(0))
    ends = np.flatnonzero(np.cumsum(lengths) % len(text) == 0) + 1
    drawn = Counter(tuple(each.tolist()) for each in np.split(lengths, ends[:-1]))
    assert len(drawn) > 2 and drawn.keys() <= weights.keys()
    for segmentation, weight in weights.items():
        share = weight / sum(weights.values())
        assert drawn[segmentation] == pytest.approx(
            draws * share, abs=4 * (draws * share) ** 0.5 + 1
        )
