"""`lattice pretrain`: its loss against transformers', its folder, and its runs."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import lattice
from lattice import LatticeError
from lattice.dataset.vocabulary import Vocabulary
from lattice.tagging.manifest import read_metrics
from lattice_train import load_backbone, pretrain, train
from lattice_train.backbones.config import SIZES, Size
from lattice_train.backbones.encoder import MaskedLM
from lattice_train.backbones.pretrained import find_pretrained
from lattice_train.backbones.scratch import backbone_to_pretrain
from lattice_train.settings import Settings, recipe_names
from lattice_train.training.distributed import Process
from lattice_train.training.objectives.masked_words import MaskedWords, TextLoader
from tests.backbones.tiny import write_pretrained
from tests.training.small import NARROW, stopped_after, weights

BERT = "google-bert/bert-base-chinese"
ALONE = Process(torch.device("cpu"))
FLAGS = ("--epochs=8", "--set=rate=0.01", "--set=dropout=0.05", "--device=cpu")


@pytest.fixture(scope="module")
def texts(prebuilt):
    """Pairs of eleven phrases, so that a character can be told from its context."""
    phrases = list(dict.fromkeys(each.text[:7] for each in prebuilt.documents("train")))[:11]
    pairs = [first + second for first in phrases for second in phrases]
    return np.random.default_rng(0).permutation(pairs).tolist()


@pytest.fixture(scope="module")
def raw(prebuilt, texts, tmp_path_factory):
    """Unlabelled text. Its vocabulary ends in word pieces, as BERT's does."""
    folder = tmp_path_factory.mktemp("raw")
    Vocabulary([*prebuilt.vocabulary.tokens, "[MASK]", "##a", "##b"]).save(folder / "vocab.txt")
    (folder / "raw.txt").write_text("\n".join(texts[:100]), "utf-8")
    (folder / "dev.txt").write_text("\n".join(texts[98:]), "utf-8")
    files = {"train": folder / "raw.txt", "dev": folder / "dev.txt", "vocab": folder / "vocab.txt"}
    return lattice.build(**files, gaz=prebuilt.lexicon, output=folder / "data")


@pytest.fixture(scope="module")
def made(raw, run, tmp_path_factory):
    """For each architecture, a backbone from scratch, and what the command said."""
    folder = tmp_path_factory.mktemp("backbones")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SIZES, "tiny", Size(32, 64, 2, 2))
        return {
            name: (folder / name, run("pretrain", raw.path, "-o", folder / name, *FLAGS, flag))
            for name, flag in (("nezha", "--size=tiny"), ("bert", "--architecture=bert"))
        }


def objective_of(folder, dataset, context=ALONE, **settings):
    pretrained = find_pretrained(folder)
    model, loader = (
        MaskedLM(*pretrained.load_with_head()),
        TextLoader(dataset, Settings(**settings)),
    )
    vocabulary = Vocabulary(pretrained.vocabulary)
    characters = loader.counts(vocabulary, len(vocabulary)).sum()
    return MaskedWords(model.eval(), vocabulary, loader, characters, context)


def batches(objective, epoch):
    return [objective.collate(step.batches[0].data) for step in objective.steps(epoch)]


@torch.no_grad()
def assert_same_loss_as_transformers(folder, dataset):
    transformers = pytest.importorskip("transformers")
    theirs, loading = transformers.BertForMaskedLM.from_pretrained(folder, output_loading_info=True)
    assert not loading["missing_keys"]
    objective = objective_of(folder, dataset, batch_size=3)
    batch = objective.collate(next(objective.steps(0)).batches[0].data)
    sent = batch.tensors()
    ids, places, targets = sent["input_ids"].long(), sent["places"], sent["targets"]
    mask = torch.arange(ids.shape[1]) < sent["lengths"][:, None]
    labels = torch.full_like(ids, -100).put(places, targets)
    expected = theirs.eval()(ids, attention_mask=mask, labels=labels)
    logits = objective.model(ids, mask, places)
    assert_close(logits, expected.logits.flatten(0, 1)[places], atol=2e-4, rtol=1e-4)
    mean = objective.loss(batch) * objective._chosen_per_sample / len(targets)
    assert_close(mean.float(), expected.loss, atol=1e-4, rtol=0)


def test_transformers_loads_a_bert_with_the_same_outputs(made, raw):
    assert_same_loss_as_transformers(made["bert"][0], raw)
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(made["bert"][0])
    tokens = ["[CLS]", "大", "[MASK]", "[SEP]"]
    assert tokenizer("大[MASK]").input_ids == list(map(raw.vocabulary.id, tokens))


def test_the_loss_of_bert_base_chinese_is_transformers(real_data, dataset):
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(file := try_to_load_from_cache(BERT, "model.safetensors"), str):
        pytest.skip(f"{BERT} has not been downloaded")
    assert_same_loss_as_transformers(Path(file).parent, dataset)


@pytest.mark.parametrize("name", ["nezha", "bert"])
def test_it_learns_and_the_folder_scores_as_the_run_did(name, made, raw):
    """The folder has rows for the word pieces, which the run left out of its softmax."""
    folder, said = made[name]
    first, *_, last = epochs = read_metrics(folder)
    assert last["dev_loss"] < first["dev_loss"] - 0.2
    assert first["loss"] == pytest.approx(first["dev_loss"], rel=0.2)  # both are per character
    best = min(epochs, key=lambda epoch: epoch["dev_loss"])
    scores = objective_of(folder, raw).score()
    assert scores == pytest.approx({key: best[key] for key in ("dev_loss", "dev_accuracy")})
    assert f"dev loss {best['dev_loss']:.3f}" in said.stdout
    config = find_pretrained(folder).config
    assert (config.architecture, config.vocab_size) == (name, len(raw.vocabulary))


@pytest.mark.parametrize("name", ["nezha", "bert"])
def test_states_at_some_places_are_those_of_the_whole_pass(name, made):
    backbone, ids = load_backbone(made[name][0]), torch.arange(24).view(2, 12)
    mask, places = ids < 20, torch.tensor([13, 0, 5, 19])
    assert_close(backbone.states_at(ids, mask, places), backbone(ids, mask).flatten(0, 1)[places])


def test_a_new_nezha_looks_at_its_neighbours(raw):
    torch.manual_seed(0)
    backbone = backbone_to_pretrain(raw, Settings(architecture="nezha", size="tiny"))
    ids, heard = torch.randint(4, 700, (1, 41)), []
    backbone.layers[0].attention.dropout.register_forward_hook(lambda *call: heard.append(call[2]))
    backbone.eval()(ids)
    assert heard[0][0, :, 20].argmax(1).tolist() == [19, 21]


def test_masks_are_fresh_in_every_epoch_and_the_same_for_the_same_one(made, raw):
    objective = objective_of(made["nezha"][0], raw, batch_size=200, batch_cost=10**9)

    def masked(epoch):
        """Each text, with where it is masked."""
        [step] = objective.steps(epoch)
        ids = objective.collate(samples := step.batches[0].data).tensors()["input_ids"]
        places = [
            tuple(row.nonzero().flatten().tolist()) for row in ids == raw.vocabulary.id("[MASK]")
        ]
        return set(zip(samples[0].texts.strings(), places, strict=True))

    assert masked(1) == masked(1)
    assert len(masked(0) & masked(1)) < 0.2 * len(masked(0))  # some have no mask


def test_padding_for_cuda_graphs_changes_nothing(made, raw):
    plain, padded = (objective_of(made["bert"][0], raw, cuda_graphs=on) for on in (False, True))
    for one, other in zip(batches(plain, 0), batches(padded, 0), strict=True):
        assert (
            len(other.tensors()["places"]) % 16
            == other.tensors()["input_ids"].shape[1] % 16 - 2
            == 0
        )
        assert_close(plain.loss(one), padded.loss(other))
    assert plain.score() == pytest.approx(padded.score())


def test_scored_text_is_never_trained_on(made, raw, prebuilt, texts, tmp_path):
    def seen(dataset):
        loader = TextLoader(dataset, Settings())
        steps = (step.batches[0].data.lattices for step in loader.steps(0))
        return [
            {text for lattices in part for text in lattices.texts.strings()}
            for part in (steps, loader.dev_batches())
        ]

    assert seen(raw) == [set(texts[:98]), set(texts[98:])]
    assert "are left out: 2." in made["nezha"][1].stderr
    trained, scored = seen(prebuilt)  # labelled
    dev, test = ({each.text for each in prebuilt.documents(split)} for split in ("dev", "test"))
    assert (
        scored == dev
        and trained == {each.text for each in prebuilt.documents("train")} - dev - test
    )

    (tmp_path / "twice.txt").write_text("\n".join(texts * 2), "utf-8")
    twice = lattice.build(tmp_path / "twice.txt", gaz=prebuilt.lexicon, output=tmp_path / "data")
    trained, scored = seen(twice)
    assert scored and trained == set(texts) - scored


def test_a_stopped_run_ends_with_the_same_bytes(made, raw, prebuilt, run, tmp_path):
    command = ("pretrain", raw.path, "-o", tmp_path / "b")
    with stopped_after(10):
        assert "stopped in epoch 2" in run(*command, *FLAGS, code=1).stderr
    assert "differs in seed" in run(*command, "--resume", "--seed=1", code=1).stderr
    assert "--overwrite" in run(*command, *FLAGS, "--seed=1", code=1).stderr
    with pytest.raises(LatticeError, match="cannot resume"):
        train(prebuilt, tmp_path / "b", resume=True)
    assert "Going on" in run(*command, "--resume").stderr
    assert weights(tmp_path / "b") == weights(made["nezha"][0])
    assert "is already finished" in run(*command, *FLAGS, "--resume").stderr


def test_going_on_uses_the_checkpoints_own_head(made, raw, run, tmp_path):
    folder, command = made["bert"][0], ("pretrain", raw.path, "--epochs=1", "--set=rate=0")
    said = run(*command, "-o", tmp_path / "same", "--backbone", folder).stderr
    assert weights(tmp_path / "same") == weights(folder)
    best = min(epoch["dev_loss"] for epoch in read_metrics(folder))
    assert f"Before the first epoch: dev loss {best:.3f}" in said

    headless = write_pretrained(tmp_path / "headless", "nezha", raw.vocabulary.tokens)
    assert (
        "no masked-word head" in run(*command, "-o", tmp_path / "b", "--backbone", headless).stderr
    )
    assert_close(load_backbone(tmp_path / "b").state_dict(), load_backbone(headless).state_dict())


def test_a_head_with_old_names_or_faults(made, tmp_path, caplog):
    folder = shutil.copytree(made["bert"][0], tmp_path / "b")
    tensors, expected = (
        load_file(folder / "model.safetensors"),
        find_pretrained(folder).load_with_head(),
    )
    old = {name.replace("Norm.weight", "Norm.gamma"): each for name, each in tensors.items()}
    old["cls.predictions.decoder.weight"] = torch.ones_like(expected[0].embedding.weight)
    save_file(old, tmp_path / "old")
    (tmp_path / "old").replace(folder / "model.safetensors")
    assert_close(find_pretrained(folder).load_with_head()[1].state_dict(), expected[1].state_dict())
    assert "output layer of its own" in caplog.text
    del old["cls.predictions.bias"]
    save_file(old, tmp_path / "old")
    (tmp_path / "old").replace(folder / "model.safetensors")
    with pytest.raises(LatticeError, match=r"head lacks a cls\.predictions\.bias"):
        find_pretrained(folder).load_with_head()


@pytest.fixture(scope="module")
def labelled(prebuilt, raw, fixtures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    sentences = (fixtures / "corpus" / "train.bmes").read_text("utf-8").split("\n\n")
    (folder / "train.bmes").write_text("\n\n".join(sentences[:12]) + "\n", "utf-8")
    options = {"gaz": prebuilt.lexicon, "vocab": raw.path / "vocab.txt"}
    return lattice.build(folder / "train.bmes", **options, output=folder / "data")


@pytest.mark.parametrize("recipe", [r for r in recipe_names() if r.startswith(("bert", "nezha"))])
def test_every_recipe_with_a_backbone_takes_it(recipe, made, labelled, tmp_path):
    folder = made[recipe.split("-")[0]][0]
    settings = NARROW | {"backbone_rate": 0}
    train(labelled, tmp_path / "m", recipe=recipe, backbone=folder, epochs=1, settings=settings)
    tuned = load_file(tmp_path / "m" / "model.safetensors")
    for name, tensor in load_backbone(folder).state_dict().items():
        assert torch.equal(tuned[f"backbone.{name}"], tensor)


def test_the_next_command_fine_tunes_a_small_backbone(made, labelled, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = shlex.split(made["nezha"][1].stderr.partition("Next: lattice ")[2])
    assert [word for word in words if word.startswith("--")] == ["--backbone"]
    run(*(labelled.path if word == "LABELLED_DATA" else word for word in words), "--device=cpu")
    settings = json.loads((tmp_path / "model" / "model.json").read_bytes())["settings"]
    assert (settings["architecture"], settings["freeze"]) == ("nezha", 0) and settings[
        "backbone_rate"
    ] > 1e-4


@pytest.mark.parametrize(
    "settings", [{"optimizer": "lamb", "rate": 0.03}, {"precision": "bf16"}, {"precision": "fp16"}]
)
def test_lamb_and_mixed_precision_learn(settings, raw, tmp_path):
    """From a random backbone, whose embeddings fit no head."""
    start = write_pretrained(tmp_path / "a", "nezha", raw.vocabulary.tokens, layers=1)
    pretrain(raw, tmp_path / "b", backbone=start, epochs=2, settings={"rate": 0.01} | settings)
    first, last = read_metrics(tmp_path / "b")
    assert last["loss"] < first["loss"] - 0.2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--set width=64", "width has no effect on pretraining"),
        ("--set freeze=true", "freeze has no effect on pretraining"),
        ("--set momentum=0.5", "unless the optimizer is sgd"),
        ("--set holdout=0.2", "has a dev split"),
        ("--set architecture=transformer", "cannot be pretrained"),
        ("--backbone BERT --set char_vectors=false", "already pretrained"),
        ("--backbone BERT --size tiny", "Give one of them"),
        ("--backbone BERT --architecture nezha", "Leave out --architecture"),
    ],
)
def test_what_cannot_apply_is_refused(flags, cause, made, raw, run, tmp_path):
    flags = [made["bert"][0] if flag == "BERT" else flag for flag in flags.split()]
    assert cause in run("pretrain", raw.path, "-o", tmp_path / "b", *flags, code=1).stderr
    assert not any(tmp_path.iterdir())


def test_another_checkpoint_is_never_replaced(raw, tmp_path):
    folder = write_pretrained(tmp_path / "theirs", "bert", raw.vocabulary.tokens)
    with pytest.raises(LatticeError, match="is not a backbone"):
        pretrain(raw, folder, backbone=folder)


@pytest.mark.parametrize("name", ["nezha", "bert"])
def test_ranks_share_the_steps_and_the_scoring(name, made, prebuilt, monkeypatch):
    monkeypatch.setattr("lattice_train.training.objectives.masked_words._SCORED_SIZE", 8)
    alone = objective_of(made[name][0], prebuilt)
    ranks = [objective_of(made[name][0], prebuilt, replace(ALONE, rank=r, ranks=2)) for r in (0, 1)]
    shared = [batch for pair in zip(*(batches(r, 0) for r in ranks), strict=True) for batch in pair]
    assert all(
        torch.equal(a.buffer, b.buffer) for a, b in zip(batches(alone, 0), shared, strict=True)
    )
    alone.loss(shared[0]).backward()
    assert all(p.grad is not None for p in alone.model.parameters())  # DDP waits for each

    expected, sent = alone.score(), []
    monkeypatch.setattr(Process, "gather", lambda _, own: sent.append(own) or sent)
    first, both = (rank.score() for rank in ranks)
    assert first != both == pytest.approx(expected)
