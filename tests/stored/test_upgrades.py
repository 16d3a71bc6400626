"""Stored runs, models and recipes outlive new settings and renamed tensors."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import lattice
from lattice import LatticeError
from lattice.io.files import sha256
from lattice.tagging.manifest import read_metrics
from lattice_train import Tagger, renames, settings, train
from lattice_train.backbones.config import SIZES, Size
from lattice_train.training.migration import named_tensors
from tests.training.small import changes, untrained

STORED = Path(__file__).parent
DATASET, TEXT = STORED / "v1" / "dataset", "李白在北京的博物馆工作。"
# One run, stopped within its third epoch, in each format.
CHECKPOINTS = {
    1: STORED / "v1" / "interrupted" / "staging" / "checkpoint.safetensors",
    2: STORED / "checkpoints" / "v2.safetensors",
}
# For each recipe: the parameters as 0.1.0 numbered them, and the order that its optimiser had.
ORDERS = json.loads((STORED / "checkpoints" / "v1-order.json").read_bytes())


def as_if_older(text):
    """As if the module `pool` had once been `pond`."""
    return text.replace("pool.", "pond.")


@pytest.fixture
def renamed(monkeypatch):
    monkeypatch.setattr(renames, "TENSORS", {"pond": "pool"} | renames.TENSORS)


def interrupted(output, version=2, edit=lambda text: text):
    """Put a stored run in `output`'s staging folder, and return its changes to the recipe."""
    with safe_open(CHECKPOINTS[version], "pt") as file:
        metadata = file.metadata()
    (staging := output.with_name(f".{output.name}.staging")).mkdir()
    tensors = {edit(name): tensor for name, tensor in load_file(CHECKPOINTS[version]).items()}
    save_file(
        tensors, staging / "checkpoint.safetensors", {k: edit(v) for k, v in metadata.items()}
    )
    return json.loads(metadata["run"])["changes"]


def assert_went_on(output):
    lines = (STORED / "v1" / "interrupted" / "finished.jsonl").read_bytes().splitlines()
    found, expected = read_metrics(output), list(map(json.loads, lines))
    assert found[:2] == expected[:2]  # their seconds too, so they were not run again
    assert [e["loss"] for e in found] == pytest.approx([e["loss"] for e in expected], rel=1e-3)


@pytest.mark.parametrize("version", CHECKPOINTS)
def test_a_run_survives_renames_and_a_new_setting(version, renamed, tmp_path):
    def edit(text):
        return as_if_older(text).replace('"patience": 0, ', "")

    interrupted(tmp_path / "m", version, edit)
    train(DATASET, tmp_path / "m", device="cpu", resume=True)
    assert_went_on(tmp_path / "m")


@pytest.mark.parametrize("resume", [False, True])
def test_a_run_keeps_its_settings_when_its_recipe_changes(resume, tmp_path, monkeypatch):
    recipes = shutil.copytree(settings.RECIPES, tmp_path / "recipes")
    with (recipes / "flat.toml").open("a") as file:
        file.write("warmup = 0.9\n")
    monkeypatch.setattr(settings, "RECIPES", recipes)
    options = {"recipe": "flat", "settings": interrupted(tmp_path / "m"), "device": "cpu"}
    best = train(DATASET, tmp_path / "m", resume=resume, **options)
    assert_went_on(tmp_path / "m")
    assert train(DATASET, tmp_path / "m", resume=True, seed=0, **options) == best


def test_an_edit_of_ones_own_recipe_makes_another_run(tmp_path):
    recipe, output = tmp_path / "mine.toml", tmp_path / "m"
    recipe.write_text('extends = "flat"\nwidth = 8\nheads = 2\nepochs = 1\n')
    best = train(DATASET, output, recipe=recipe, device="cpu")
    recipe.write_text(recipe.read_text().replace("heads = 2", "heads = 1"))
    with pytest.raises(LatticeError, match="differs in heads\n"):
        train(DATASET, output, recipe=recipe, device="cpu", resume=True)
    recipe.unlink()
    assert train(DATASET, output, device="cpu", resume=True) == best


@pytest.mark.parametrize("old", ORDERS, ids=lambda old: f"{old['recipe']} {old['changes']}")
def test_numbered_tensors_find_their_names_in_any_order(old, tmp_path):
    dataset, recipe = lattice.Dataset(DATASET), old["recipe"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SIZES, "tiny", Size(32, 64, 2, 2))
        spec, model, _ = untrained(
            dataset, recipe, **changes(recipe, dataset, tmp_path) | old["changes"]
        )
    parameters = dict(reversed([*model.named_parameters()]))
    pretrained = {n for n, p in parameters.items() if p in set(model.backbone_parameters())}
    learned = [n for n in parameters if not (spec.settings.freeze > 1 and n in pretrained)]

    names = [renames.tensor_name(name) for name in old["learned"].split()]
    numbered = {f"learned.{i}": parameters[name] for i, name in enumerate(names)}
    for i, number in enumerate(old["optimizer"].split()):
        numbered[f"optimizer.{i}.exp_avg"] = parameters[names[int(number)]]
    named = named_tensors(numbered, learned, pretrained)
    assert len(named) == 2 * len(learned)
    assert all(tensor is parameters[key.split("/")[1]] for key, tensor in named.items())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"seed"', '"novelty"', "(?s)settings.novelty.*Upgrade"),
        ('"best_epoch"', '"best_epoch": null, "x"', "(?s)damaged.*run.best_epoch.*overwrite"),
        ("pool.", "pond.", "damaged.*pool.linear"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_says_why(old, new, message, tmp_path):
    interrupted(tmp_path / "m", edit=lambda text: text.replace(old, new))
    with pytest.raises(LatticeError, match=message):
        train(DATASET, tmp_path / "m", resume=True)


def test_a_newer_checkpoint_says_to_upgrade(tmp_path):
    interrupted(tmp_path / "m", edit=lambda text: "99" if text == "2" else text)
    with pytest.raises(LatticeError, match=r"(?s)format version 99.*Upgrade"):
        train(DATASET, tmp_path / "m", resume=True)


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(STORED / "v1" / "flat", tmp_path / "flat", copy_function=shutil.copyfile)


def test_a_model_survives_renames(model, renamed):
    expected, weights = Tagger.load(model)(TEXT), model / "model.safetensors"
    record = as_if_older((model / "model.json").read_text("utf-8")).replace(sha256(weights), "HASH")
    tensors = {as_if_older(name): tensor.clone() for name, tensor in load_file(weights).items()}
    save_file(tensors, weights)
    (model / "model.json").write_text(record.replace("HASH", sha256(weights)), "utf-8")
    assert "pond.linear.bias" in tensors
    assert Tagger.load(model)(TEXT) == expected


def test_a_model_that_reads_dictionary_labels_scores_as_it_did():
    found = Tagger.load(STORED / "v2" / "flat")("曾任北京化工大学教授，现已退休。").entities
    assert [(e.text, e.label) for e in found] == [("北京化工大学", "ORG"), ("教授", "TITLE")]
    assert [e.score for e in found] == pytest.approx([0.9631, 0.9398], abs=2e-4)


def test_a_row_renames_whole_names_from_their_start(monkeypatch):
    monkeypatch.setattr(renames, "TENSORS", {"a.*.b": "a.*.c", "b": "d", "d.x": "e"})
    old = ["a.12.b.weight", "a.1.bb", "b", "b.x", "c.b"]
    assert list(map(renames.tensor_name, old)) == ["a.12.c.weight", "a.1.bb", "d", "e", "c.b"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        *(("max_chars", value, "damaged .max_chars") for value in (0, "256", None, ...)),
        ("sha256/../outside", "0", "damaged .sha256"),
        ("sha256/model.safetensors", ..., "damaged .sha256"),
        ("training/recipe", "../outside", "damaged .training.recipe"),
        ("settings/heads", ..., "damaged .settings.heads"),
        ("settings/heads", 3, "damaged .settings.*3 heads"),
        ("settings/width", None, "damaged .settings.width"),
        ("settings/novelty", 1, "(?s)settings.novelty.*Upgrade"),
    ],
)
def test_a_damaged_record_names_its_key(key, value, message, model):
    record = json.loads((model / "model.json").read_bytes())
    *parent, name = key.split("/", 1)
    part = record[parent[0]] if parent else record
    part[name] = value
    if value is ...:
        del part[name]
    (model / "model.json").write_text(json.dumps(record))
    with pytest.raises(LatticeError, match=message):
        Tagger.load(model)
