import gzip
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lattice
from lattice import Document, Entity, LatticeError
from lattice.dataset.vocabulary import Vocabulary
from tests.dataset import plain
from tests.dataset.folders import contents, names
from tests.dataset.generated import WORDS, documents

PHARMACY = Document("重庆人和药店", (Entity(0, 2, "LOC"), Entity(2, 6, "ORG")))


def rows(dataset, split):
    """A split's rows, with tags by name."""
    found = [row for shard in dataset.shards(split) for row in dataset.table(shard).to_pylist()]
    for row in found:
        row["label_ids"] = row["label_ids"] and [dataset.labels[i] for i in row["label_ids"]]
    return found


@pytest.mark.parametrize("matcher", ["compiled", "pygtrie"])
def test_the_worked_example(tmp_path, word_list, corpus_file, matcher):
    gaz = word_list("重庆", "重庆人", "人和药店", "药店", "人")
    corpus = corpus_file("train.jsonl", PHARMACY)
    dataset = lattice.build(corpus, gaz=gaz, output=tmp_path / "data", matcher=matcher)
    [row] = rows(dataset, "train")
    assert row["head"] == [0, 1, 2, 3, 4, 5, 0, 0, 2, 4]
    assert row["tail"] == [0, 1, 2, 3, 4, 5, 2, 1, 5, 5]
    assert row["token_ids"] == [7028, 2412, 782, 1469, 5790, 2421, 21129, 21130, 21131, 21132]
    assert row["label_ids"] == ["B-LOC", "E-LOC", "B-ORG", "M-ORG", "M-ORG", "E-ORG"]
    assert dataset.words.to_pydict() == {
        "id": [21128, 21129, 21130, 21131, 21132],
        "word": ["</unk>", "重庆人", "重庆", "人和药店", "药店"],
        "count": [0, 1, 1, 1, 1],
        "row": [-1, 1, 0, 2, 3],
        "sources": [[], *[["words.txt"]] * 4],
    }
    assert not dataset.embeddings[0].any()
    assert np.array_equal(dataset.embeddings[1:], dataset.lexicon.vectors([1, 0, 2, 3]))


@settings(max_examples=30)
@given(
    st.lists(documents(("PER", "LOC")), max_size=8),
    st.lists(documents(), max_size=4),
    st.integers(1, 14),
    st.integers(1, 24),
    st.integers(1, 400),
    st.integers(1, 60),
)
def test_a_dataset_equals_the_plain_way(
    tmp_path, word_list, corpus_file, monkeypatch, train, dev, max_chars, max_tokens, size, shard
):
    monkeypatch.setattr("lattice.dataset.splits.SLICE_BYTES", size)
    monkeypatch.setattr("lattice.dataset.writing.SHARD_CHARACTERS", shard)
    train, dev = ([PHARMACY, *(d for d in docs if d.text.strip())] for docs in (train, dev))
    splits = {"train": train, "dev": dev, "test": [Document(d.text) for d in dev]}
    files = [corpus_file(f"{name}.jsonl", *docs) for name, docs in splits.items()]
    limits = {"max_chars": max_chars, "max_tokens": max_tokens}
    options = {"gaz": word_list(*WORDS), "offsets": "code-points", "jobs": 1, **limits}
    dataset = lattice.build(files, output=tmp_path / "d", **options)

    expected, words = plain.rows(splits, WORDS, Vocabulary.default().tokens, **limits)
    assert {split: rows(dataset, split) for split in splits} == expected
    assert {split: list(dataset.documents(split)) for split in splits} == splits
    assert dataset.words["word"].to_pylist() == words
    ids = [i for split in expected.values() for row in split for i in row["token_ids"]]
    assert dataset.words["count"].to_pylist() == [ids.count(21128 + i) for i in range(len(words))]
    for split, own in expected.items():
        longest = max(row["n_chars"] for row in own), max(len(row["head"]) for row in own)
        assert dataset.longest(split) == longest
        docs = [set(dataset.lattices(shard).doc.tolist()) for shard in dataset.shards(split)]
        assert sum(map(len, docs)) == dataset.manifest["splits"][split]["documents"]


def test_the_known_answers_of_resume(real_data, tmp_path):
    if not os.environ.get("LATTICE_VECTORS"):
        pytest.skip("LATTICE_VECTORS does not name the whole vector file")
    gaz = os.environ["LATTICE_VECTORS"]
    dataset = lattice.build(real_data / "resume", gaz=gaz, output=tmp_path / "d", matched_only=True)
    ids = [[w.id for s in dataset.samples(split) for w in s.words] for split in dataset.splits]
    assert list(map(len, ids)) == [98_429, 11_081, 11_854]
    assert [max(own) - dataset.offset for own in ids] == [9_566, 10_208, 10_807]
    assert max(ids[-1]) == 31_935
    assert dataset.embeddings.shape == (10_808, 300)


def test_the_matchers_give_the_same_bytes(build_fixtures):
    assert contents(build_fixtures("a").path) == contents(
        build_fixtures("b", matcher="pygtrie").path
    )


def test_how_a_file_was_saved_changes_no_shard(fixtures, tmp_path, small_slices):
    source = fixtures / "corpus" / "train.bmes"
    other = source.read_text("utf-8").replace("\n", "\r\n").encode("gb18030")
    (tmp_path / "train.gz").write_bytes(gzip.compress(other))
    first, second = (
        lattice.build(path, gaz=fixtures / "vectors.vec", output=tmp_path / path.suffix[1:], jobs=1)
        for path in (source, tmp_path / "train.gz")
    )
    assert len(first.shards("train")) > 5
    assert first.fingerprint == second.fingerprint


def test_matched_only_keeps_the_samples_and_their_vectors(build_fixtures):
    whole, small = build_fixtures("whole"), build_fixtures("small", matched_only=True)
    assert len(small.lexicon) == len(small.embeddings) - 1 < len(whole.lexicon)
    assert rows(small, "dev") == rows(whole, "dev")
    ours, theirs = (d.lattices(d.shards("dev")[0]).row for d in (small, whole))
    assert small.lexicon.words(ours) == whole.lexicon.words(theirs)
    assert np.array_equal(small.lexicon.vectors(ours), whole.lexicon.vectors(theirs))


def test_nothing_matched_and_nothing_kept(tmp_path, word_list, corpus_file, caplog):
    corpus = corpus_file("train.jsonl", Document(PHARMACY.text, ()))
    dataset = lattice.build(corpus, gaz=word_list("山水"), output=tmp_path / "d", matched_only=True)
    assert "ALMOST NO LEXICON WORD MATCHES: 0 in the 6 characters of train" in caplog.text
    assert dataset.embeddings.shape == (1, 50)
    assert dataset.lattices(dataset.shards("train")[0]).label_ids.tolist() == [0] * 6
    dataset.verify()


def test_another_vocabulary_moves_the_offset(tmp_path, word_list, corpus_file):
    vocab = word_list("[PAD]", "[UNK]", "重", "店", name="vocab.txt")
    corpus = corpus_file("train.jsonl", PHARMACY)
    dataset = lattice.build(corpus, gaz=word_list("药店"), output=tmp_path / "d", vocab=vocab)
    assert rows(dataset, "train")[0]["token_ids"] == [2, 1, 1, 1, 1, 3, 5]
    assert (dataset.offset, dataset.vocabulary) == (4, Vocabulary.open(vocab))


def test_folding_leaves_the_text_alone(tmp_path, word_list, corpus_file):
    corpus = corpus_file("train.jsonl", Document("用GPU在第37中学"))
    options = {"gaz": word_list("gpu", "第00中学"), "lowercase": True, "fold_digits": True}
    [sample] = lattice.build(corpus, output=tmp_path / "d", **options).samples("train")
    assert [word.word for word in sample.words] == ["GPU", "第37中学"]


def test_labels_that_train_lacks_come_last(tmp_path, word_list, corpus_file, caplog):
    dev = corpus_file("dev.jsonl", Document("重庆", (Entity(0, 2, "GPE"),)))
    files = [dev, corpus_file("train.jsonl", PHARMACY)]
    dataset = lattice.build(files, gaz=word_list("重庆"), output=tmp_path / "d")
    assert dataset.labels[1::4] == ("B-LOC", "B-ORG", "B-GPE")
    assert (dataset.entity_types("train"), dataset.entity_types("dev")) == (
        ("LOC", "ORG"),
        ("GPE",),
    )
    [warning] = caplog.messages
    assert warning.startswith("dev has labels that train lacks: GPE (1)")


def test_an_entity_longer_than_a_window(tmp_path, word_list, corpus_file, caplog):
    corpus = corpus_file("train.jsonl", PHARMACY)
    dataset = lattice.build(corpus, gaz=word_list("重庆"), output=tmp_path / "d", max_chars=3)
    tags = [row["label_ids"] for row in rows(dataset, "train")]
    assert tags == [["B-LOC", "E-LOC"], ["B-ORG", "M-ORG", "E-ORG"], ["S-ORG"]]
    assert list(dataset.documents("train")) == [PHARMACY]
    assert "no window can hold: 1." in caplog.text


def test_an_open_lexicon_or_an_earlier_dataset_serves_as_gaz(build_fixtures):
    first = build_fixtures()
    expected = contents(first.path)
    assert contents(build_fixtures("second", gaz=first.lexicon).path) == expected
    assert contents(build_fixtures(gaz=first.path).path) == expected


def test_a_dataset_works_when_copied_alone(build_fixtures, tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICE_CACHE", str(tmp_path / "cache"))
    shutil.copytree(build_fixtures().path, tmp_path / "copy")
    for folder in ("cache", "data"):
        shutil.rmtree(tmp_path / folder)
    copy = lattice.Dataset(tmp_path / "copy")
    copy.verify()
    assert "人和药店" in copy.lexicon


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"train": [Document("山水")]}, r"more.jsonl: has no labels, while .*train.jsonl"),
        ({"dev": [Document("", ())]}, "more.jsonl: holds no document"),
        ({"dev": [Document("山水", (Entity(0, 9, "LOC"),))]}, "more.jsonl, line 1"),
    ],
)
def test_bad_input_leaves_nothing(tmp_path, word_list, corpus_file, second, message):
    corpus, gaz = corpus_file("train.jsonl", PHARMACY), word_list("重庆")
    more = {split: corpus_file("more.jsonl", *docs) for split, docs in second.items()}
    before = names(tmp_path)
    with pytest.raises(LatticeError, match=message):
        lattice.build(corpus, gaz=gaz, output=tmp_path / "d", **more)
    assert names(tmp_path) == before


@pytest.mark.parametrize(
    "options",
    [
        {"max_chars": 0},
        {"max_tokens": -1},
        {"jobs": 0},
        {"matcher": "x"},
        {"jobs": 2, "scheduler": "x"},
    ],
)
def test_bad_options(build_fixtures, options):
    with pytest.raises(LatticeError, match=next(iter(options))):
        build_fixtures(**options)


def test_a_file_that_matches_nothing_shows_how_it_was_read(
    fixtures, build_fixtures, word_list, caplog
):
    idle = word_list("兰州车站#12", "西宁车站#7", name="stations.txt")
    build_fixtures(gaz=[fixtures / "vectors.vec", idle, fixtures / "terms.txt"])
    [warning] = caplog.messages
    assert warning.startswith("stations.txt: none of its words matches")
    assert "read as '兰州车站#12', '西宁车站#7'." in warning
