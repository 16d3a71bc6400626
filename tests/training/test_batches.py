"""From shards to batches: what is in them, and which samples share one."""

import math
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import lattice
from lattice.features.batches import cut_batches
from lattice.features.tokens import segment_likelihoods
from lattice_train import ShardDataset, collate
from lattice_train.batches import Batcher, Packed
from lattice_train.nn.inputs import WordPool
from lattice_train.settings import resolve
from lattice_train.training.data.loader import TrainLoader
from lattice_train.training.graphs import common_shape
from tests.training.small import changes, make_batch, untrained


@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(0, 90)), max_size=40),
    st.integers(1, 8),
    st.integers(1, 20_000),
)
def test_batches_hold_every_sample_once_and_keep_their_limits(samples, size, cost):
    characters, words = np.array(samples, np.int64).reshape(-1, 2).T
    batches = cut_batches(characters, characters + words, size, cost, np.random.default_rng(0))
    assert sorted(i for batch in batches for i in batch) == list(range(len(samples)))
    for batch in batches:
        pairs = len(batch) * characters[batch].max() * (characters + words)[batch].max()
        assert len(batch) == 1 or (len(batch) <= size and pairs <= cost)


def test_a_batch_holds_the_shards_own_words_vectors_and_tags(dataset):
    spec, model, feed = untrained(dataset)
    batch = make_batch(spec, next(feed.shards()).take([0, 1, 2]), model.decoder)
    head, tail, mask = batch.layout.words()
    items = ShardDataset(dataset)
    for i in range(3):
        item, n = items[i], batch.lengths[i]
        assert torch.equal(batch.targets["tags"][i, :n].long(), item["label_ids"])
        assert torch.equal(head[i][mask[i]], item["head"][n:])
        assert torch.equal(tail[i][mask[i]], item["tail"][n:])
        vectors = dataset.embeddings[item["token_ids"][n:].numpy() - dataset.offset]
        np.testing.assert_array_equal(batch.words.vectors[i][mask[i]], vectors)


@pytest.mark.parametrize("recipe", ["flat", "bilstm", "nezha-inline", "bert-flat"])
def test_padding_to_a_common_shape_changes_neither_loss_nor_gradients(recipe, prebuilt, tmp_path):
    spec, model, loader = untrained(prebuilt, recipe, **changes(recipe, prebuilt, tmp_path))
    for parameter in model.eval().parameters():  # opens the gates that start shut
        parameter.data += 0.05 * torch.randn_like(parameter)
    lattices = next(loader.shards()).take(range(8))
    plain, padded = (
        make_batch(spec, lattices, model.decoder, shape)
        for shape in (None, common_shape(lattices, spec.inputs))
    )
    assert padded.layout.n > plain.layout.n

    def outcome(batch):
        return (loss := model(batch)), torch.autograd.grad(loss, list(model.parameters()))

    torch.testing.assert_close(outcome(padded), outcome(plain), atol=1e-3, rtol=1e-4)


def test_resident_vectors_are_the_lexicons(prebuilt, monkeypatch):
    monkeypatch.setattr("lattice_train.batches._ROWS_AT_ONCE", 7)
    spec, _, loader = untrained(prebuilt)
    lattices = next(loader.shards())
    resident, direct = (Batcher(spec.inputs, p, torch.device("cpu")) for p in ([lattices], None))
    packed = direct.pack(lattices.take([5, 0, 9]))
    for name in ("characters", "bigrams", "words"):
        found, expected = (getattr(b.unpack(packed), name).vectors for b in (resident, direct))
        assert torch.equal(found, expected) and found.any() == (name != "bigrams")


def test_packing_keeps_every_array():
    arrays = {
        "a": np.arange(3, dtype="u1"),
        "b": np.zeros((2, 0), "i4"),
        "c": np.eye(3, dtype="f2"),
    }
    arrays |= {"d": np.arange(6).reshape(2, 3).T}
    expected = {name: torch.tensor(array) for name, array in arrays.items()}
    torch.testing.assert_close(Packed.of(arrays).tensors(), expected)


def test_a_characters_own_id_depends_on_its_count_in_train(dataset):
    spec, _, _ = untrained(dataset)
    counts = Counter("".join(document.text for document in dataset.documents("train")))
    assert [chr(c) for c in spec.inputs.feature_vocab.characters] == sorted(
        c for c in counts if counts[c] > 1
    )
    ids = make_batch(spec, spec.inputs.lattices(["“的😀”"])).characters.ids[0].tolist()
    assert ids[2] == 0 and len(set(ids)) == 4


def test_likelihoods_are_shares_of_every_segmentation(dataset):
    spec, _, _ = untrained(dataset)
    texts = ["曾任北方工业大学教授", "了", "重庆人和药店"]
    lattices, expected = spec.inputs.lattices(texts), []
    for text in texts:
        matches = dataset.lexicon.match(text)

        def segmentations(start, text=text, matches=matches):
            if start == len(text):
                return [[]]
            ways = [[None, *rest] for rest in segmentations(start + 1)]
            words = [match for match in matches if match.head == start]
            return ways + [[word, *rest] for word in words for rest in segmentations(word.tail + 1)]

        ways = segmentations(0)
        mass = [math.prod(1 / 12 / (10 + (w.row if w else 1000)) for w in way) for way in ways]
        for match in matches:
            expected.append(
                sum(m for m, w in zip(mass, ways, strict=True) if match in w) / sum(mass)
            )
    assert segment_likelihoods(lattices, lattices.row).tolist() == pytest.approx(expected, rel=1e-4)


def test_pooling_averages_the_words_that_a_character_begins_is_inside_and_ends(dataset):
    spec, _, _ = untrained(dataset)
    batch = make_batch(spec, spec.inputs.lattices(["曾任北方工业大学教授和博物馆馆长"]))
    head, tail, _ = (x[0].tolist() for x in batch.layout.words())
    words, pool = torch.randn(1, len(head), 4), WordPool(4)
    pooled = pool(words, batch.layout, batch.likelihood)[0]
    for i in range(batch.layout.n):
        roles = [[h == i, h < i < t, t == i] for h, t in zip(head, tail, strict=True)]
        weights = torch.tensor(roles).T * (batch.likelihood[0] + 0.15)
        means = [w @ words[0] / max(w.sum(), 1) for w in weights]
        torch.testing.assert_close(pooled[i], pool.linear(torch.cat(means)))


@pytest.fixture(scope="module")
def sharded(fixtures, tmp_path_factory):
    """Train alone, in several shards."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lattice.dataset.writing.SHARD_CHARACTERS", 1000)
        output = tmp_path_factory.mktemp("sharded") / "data"
        dataset = lattice.build(
            train=fixtures / "corpus" / "train.bmes", gaz=fixtures / "vectors.vec", output=output
        )
    assert len(dataset.shards("train")) > 4
    return dataset


def test_a_stream_holds_few_shards_and_gives_the_ranks_every_sample_once(sharded, monkeypatch):
    feed = TrainLoader(sharded, resolve("flat", {"shuffle_buffer": 2500, "batch_size": 7}))
    held = set(feed.held_out.tolist())
    assert len(held) == 40 == len(list(feed.dev_documents()))
    read, reader = [], sharded.lattices
    monkeypatch.setattr(sharded, "lattices", lambda shard: read.append(shard) or reader(shard))
    next(feed.steps(0))
    assert sum(shard.characters for shard in read) <= 2500

    def documents(steps):
        real = [batch for step in steps for batch in step.batches if batch.weight]
        return [doc for batch in real for doc in batch.data.lattices.doc.tolist()]

    ranks = [list(feed.steps(0, rank, 3)) for rank in range(3)]
    assert len({len(steps) for steps in ranks}) == 1
    assert all(step.batches for steps in ranks for step in steps)
    taken = [doc for steps in ranks for doc in documents(steps)]
    assert sorted(taken) == sorted(set(range(402)) - held)
    assert sum(step.samples for step in ranks[0]) == feed.samples == 362
    assert documents(feed.steps(0)) == documents(feed.steps(0)) != documents(feed.steps(1))


def test_users_own_data_loader(sharded):
    items = pickle.loads(pickle.dumps(ShardDataset(sharded.path, "train")))
    samples = list(sharded.samples("train"))
    assert len(items) == len(samples)
    assert torch.equal(items[-1]["head"], items[len(items) - 1]["head"])
    with pytest.raises(IndexError):
        items[len(items)]
    batches = list(DataLoader(items, batch_size=100, collate_fn=collate))
    tokens = torch.cat([batch["mask"].sum(1) for batch in batches])
    assert tokens.tolist() == [len(sample.text) + len(sample.words) for sample in samples]
    for batch in batches:
        assert torch.equal((batch["label_ids"] != -100).sum(1), batch["n_chars"])
        assert not batch["token_ids"][~batch["mask"]].any()
