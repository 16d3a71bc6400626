"""Every recipe, through the one loop, decoder and model folder."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import lattice
from lattice import LatticeError
from lattice.tagging.manifest import read_metrics
from lattice_train import Tagger, evaluate, load_backbone, train
from lattice_train.models.base import Model
from lattice_train.nn.decoders.span import IMPOSSIBLE
from lattice_train.serialization import load_model
from lattice_train.settings import recipe_names
from tests.backbones.tiny import write_pretrained
from tests.training.small import NARROW, NO_DROPOUT, after, changes, make_batch, untrained

QUICK = {"rate": 0.01, "backbone_rate": 0.01, "freeze": False, "batch_size": 16}


@pytest.mark.parametrize("recipe", recipe_names())
def test_each_recipe_learns_and_its_folder_alone_gives_the_same(recipe, dataset, tmp_path):
    settings = changes(recipe, dataset, tmp_path / "checkpoints") | QUICK
    if recipe == "flat-paper":  # with no residuals it starts slowly, and dropout slows it more
        settings |= NO_DROPOUT | {"rate": 0.004, "batch_size": 4, "width": 64, "clip": 5}
    best = train(dataset, tmp_path / "m", recipe=recipe, epochs=6, device="cpu", settings=settings)
    assert best["dev_f1"] > 0.3
    assert best["dev_f1"] == max(epoch["dev_f1"] for epoch in read_metrics(tmp_path / "m"))

    shutil.copytree(tmp_path / "m", tmp_path / "copy")
    for gone in ("m", "checkpoints"):
        shutil.rmtree(tmp_path / gone, ignore_errors=True)
    assert evaluate(tmp_path / "copy", dataset, split="dev", device="cpu")["f1"] == best["dev_f1"]
    suffixes = {path.suffix for path in (tmp_path / "copy").iterdir() if path.is_file()}
    assert suffixes <= {".json", ".jsonl", ".safetensors", ".txt"}


@pytest.mark.parametrize("recipe", recipe_names())
@torch.no_grad()
def test_padding_and_neighbours_change_nothing(recipe, dataset, tmp_path):
    spec, model, _ = untrained(dataset, recipe, **changes(recipe, dataset, tmp_path))
    for parameter in model.eval().parameters():  # opens the gates that start shut
        parameter += 0.05 * torch.randn_like(parameter)
    texts = ["曾任北方工业大学教授，后来在北京的博物馆工作", "😀", "重庆人和药店"]

    def logits(texts):  # a span past the end of its text need only be impossible
        return model.logits(make_batch(spec, spec.inputs.lattices(texts))).clamp(IMPOSSIBLE / 2)

    for text, emissions in zip(texts, logits(texts), strict=True):
        [alone] = logits([text])
        torch.testing.assert_close(emissions[: len(text)], alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("flat", {"lexicon": False}),
        ("flat", {"layers": 2, "decoder": "softmax", "optimizer": "lamb"}),
        ("flat", {"precision": "bf16", "optimizer": "bert-adamw", "accumulate": 2}),
        ("flat", {"precision": "fp16", "char_vectors": False, "batch_size": 8}),
        ("bert", {"size": "tiny"}),
        ("nezha-flat", {"size": "tiny"}),
        ("nezha-inline", {"size": "tiny"}),
    ],
    ids=str,
)
def test_other_settings_lower_the_loss(recipe, settings, prebuilt, tmp_path):
    settings = NARROW | QUICK | settings
    train(prebuilt, tmp_path / "m", recipe=recipe, epochs=3, device="cpu", settings=settings)
    first, _, last = (epoch["loss"] for epoch in read_metrics(tmp_path / "m"))
    assert last < 0.8 * first
    stored = json.loads((tmp_path / "m" / "model.json").read_text("utf-8"))["settings"]
    assert stored.items() >= settings.items()


@pytest.mark.parametrize("recipe", ["flat", "nezha-inline"])
@torch.no_grad()
def test_without_the_lexicon_words_have_no_effect(recipe, dataset):
    def emissions_with_and_without_words(lexicon):
        spec, model, _ = untrained(dataset, recipe, lexicon=lexicon)
        for parameter in model.eval().parameters():  # opens the gates that start shut
            parameter += 0.05 * torch.randn_like(parameter)
        matched = spec.inputs.lattices(["北京的博物馆"])
        none = dict.fromkeys(("head", "tail", "row"), matched.row[:0])
        bare = replace(matched, word_bounds=0 * matched.word_bounds, **none)
        return [model.logits(make_batch(spec, lattices)) for lattices in (matched, bare)]

    assert torch.equal(*emissions_with_and_without_words(False))
    assert not torch.allclose(*emissions_with_and_without_words(True), atol=1e-3)


def test_a_lexicon_of_word_lists_alone_trains(fixtures, tmp_path):
    data = lattice.build(fixtures / "corpus", gaz=fixtures / "terms.txt", output=tmp_path / "d")
    assert train(data, tmp_path / "m", epochs=4, settings=NARROW | QUICK)["dev_f1"] > 0.3


def test_character_and_bigram_vectors_reach_the_model(fixtures, tmp_path):
    vectors = fixtures / "vectors.vec"
    tables = {"char_vectors": vectors, "bigram_vectors": vectors, "matched_only": True}
    data = lattice.build(fixtures / "corpus", gaz=vectors, output=tmp_path / "d", **tables)
    for recipe in ("flat", "flat-paper"):
        spec, model, _ = untrained(data, recipe)
        batch = make_batch(spec, spec.inputs.lattices(["北京😀"]))
        assert batch.characters.has_vector.tolist() == [[True, True, False]]
        assert batch.bigrams.has_vector.tolist() == [[True, False, False]]
        before = model.eval().logits(batch)
        batch.bigrams.vectors.neg_()
        assert not torch.allclose(before, model.logits(batch))


@pytest.mark.parametrize("freeze", [True, 1])
def test_a_frozen_backbone_reads_the_text_once(freeze, prebuilt, tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICE_CACHE", str(tmp_path / "cache"))
    # With a threshold, so weak a model would find nothing, and its first epoch would be kept.
    settings = changes("bert-flat", prebuilt, tmp_path) | {"freeze": freeze, "threshold": 0}
    samples, read = [], Model.read
    monkeypatch.setattr(Model, "read", lambda m, ids, *a: samples.extend(ids) or read(m, ids, *a))
    once = sum(prebuilt.manifest["splits"][split]["samples"] for split in ("train", "dev"))
    tuned = 0 if freeze is True else 2 * once

    def run(name):
        samples.clear()
        train(prebuilt, tmp_path / name, recipe="bert-flat", epochs=3, settings=settings)
        return len(samples) - tuned, (tmp_path / name / "model.safetensors").read_bytes()

    computed, weights = run("first")
    assert computed == once
    assert run("second") == (0, weights)
    for path in (tmp_path / "cache" / "states").rglob("*.npy"):
        path.write_bytes(path.read_bytes()[:-9])
    assert run("after-damage") == (once, weights)

    original = load_backbone(settings["backbone"]).embedding.weight
    trained = load_model(tmp_path / "first")[1].backbone.embedding.weight
    assert torch.equal(original, trained) == (freeze is True)


def test_states_that_are_deleted_during_a_run_are_computed_again(prebuilt, tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICE_CACHE", str(tmp_path / "cache"))
    options = {"recipe": "bert", "epochs": 1, "settings": changes("bert", prebuilt, tmp_path)}
    options["settings"] |= {"freeze": True, "batch_size": 4}  # more steps than are made ahead
    monkeypatch.setattr("lattice_train.training.data.states._SAMPLES_PER_FILE", 64)
    expected = train(prebuilt, tmp_path / "m", **options)["loss"]

    monkeypatch.setattr("lattice_train.training.data.states._OPEN_FILES", 0)
    with after(1, lambda: shutil.rmtree(tmp_path / "cache" / "states")):
        assert train(prebuilt, tmp_path / "m", **options)["loss"] == expected


def test_kept_states_give_the_scores_of_the_backbone_itself(prebuilt, tmp_path):
    settings = changes("bert-flat", prebuilt, tmp_path) | {"rate": 0.01, "freeze": True}
    best = train(prebuilt, tmp_path / "m", recipe="bert-flat", epochs=8, settings=settings)
    assert 0 < best["dev_f1"] == evaluate(tmp_path / "m", prebuilt, split="dev")["f1"]


def test_a_backbone_that_does_not_fit_is_refused_before_training(prebuilt, tmp_path):
    tokens = list(prebuilt.vocabulary.tokens)
    swapped = [*tokens[:-2], tokens[-1], tokens[-2]]
    cut = write_pretrained(tmp_path / "cut", "bert", tokens)
    tensors = load_file(cut / "model.safetensors")
    del tensors["bert.embeddings.LayerNorm.bias"]
    torch.save(tensors, cut / "pytorch_model.bin")
    (cut / "model.safetensors").unlink()
    for folder, message in [
        (write_pretrained(tmp_path / "a", "nezha", tokens), "recipe='nezha-flat'"),
        (write_pretrained(tmp_path / "b", "bert", tokens[:-1]), "again with vocab="),
        (write_pretrained(tmp_path / "c", "bert", swapped), f"line {len(tokens) - 1} is"),
        (write_pretrained(tmp_path / "d", "bert", tokens, max_positions=10), "max_chars=8"),
        (cut, "LayerNorm.bias"),
    ]:
        with pytest.raises(LatticeError, match=message):
            train(prebuilt, tmp_path / "m", recipe="bert-flat", backbone=folder)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "c", "cut", "d"]


def test_prediction_cuts_text_to_what_a_short_backbone_reads(prebuilt, tmp_path):
    short = write_pretrained(tmp_path / "b", "bert", prebuilt.vocabulary.tokens, max_positions=40)
    train(prebuilt, tmp_path / "m", recipe="bert", backbone=short, epochs=1)
    assert Tagger.load(tmp_path / "m")("北京" * 100).text == "北京" * 100
