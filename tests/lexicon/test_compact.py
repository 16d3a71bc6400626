"""The lexicon of an exported model."""

import pickle

import numpy as np
import pytest

from lattice import LatticeError, Lexicon

WORDS = ["重庆", "重庆人", "药店", "人和药店", "GPU", "𠮷野家", "店", "蘭州"]
TEXT = "重庆人和药店的gpu，𠮷野家在兰州"


@pytest.fixture
def whole(write):
    """Its eight words share three vectors."""
    vectors = np.random.default_rng(0).normal(size=(3, 6))
    rows = (f"{word} {' '.join(map(str, vectors[n % 3]))}\n" for n, word in enumerate(WORDS))
    return Lexicon.open(write("".join(rows), "a.vec"), lowercase=True, fold_traditional=True)


@pytest.fixture
def basis():
    return np.linalg.qr(np.random.default_rng(1).normal(size=(6, 4)))[0].T.astype(np.float32)


@pytest.mark.parametrize("kept", [None, [1, 2, 4, 5]])
def test_it_matches_as_the_whole_does_and_keeps_what_is_read(whole, basis, tmp_path, kept):
    whole.save(tmp_path / "compact", kept, basis=basis)
    compact = pickle.loads(pickle.dumps(Lexicon.open(tmp_path / "compact")))
    kept, rows = kept or list(range(len(whole))), np.arange(len(compact))
    assert (compact.words(rows), compact.ranks(rows).tolist()) == (whole.words(kept), kept)
    assert [(*match[:3], kept[match.row]) for match in compact.match(TEXT)] == [
        match for match in whole.match(TEXT) if match.row in kept
    ]
    np.testing.assert_allclose(compact.coordinates(rows), whole.vectors(kept) @ basis.T, atol=0.005)
    distinct = len({row % 3 for row in kept})
    assert (tmp_path / "compact" / "vectors-0.bin").stat().st_size == distinct * (4 + 12)


def test_words_that_are_added_leave_the_others_as_they_were(whole, basis, tmp_path, write):
    whole.save(tmp_path / "compact", basis=basis)
    compact = Lexicon.open(tmp_path / "compact")
    added = [write("重庆蘭州\n上海\n"), write("北京 1 2 3 4 5 6\n", "b.vec")]
    more, rows = compact.extended(added), np.arange(len(whole) + 3)
    found = more.coordinates(rows)
    assert np.array_equal(found[:-3], compact.coordinates(rows[:-3]))
    expected = whole.extended(added).vectors(rows) @ basis.T
    np.testing.assert_allclose(found[-2:], expected[-2:], atol=1e-5)
    # The length of a mean of parts is only estimated.
    directions = [each[-3] / np.linalg.norm(each[-3]) for each in (found, expected)]
    np.testing.assert_allclose(*directions, atol=0.02)
    with pytest.raises(LatticeError, match="only the part of each vector"):
        more.save(tmp_path / "again")
