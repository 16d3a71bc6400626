import json
import re
from dataclasses import asdict
from pathlib import Path

import pytest

from lattice import LatticeError
from lattice_train.settings import Settings, recipe_names, resolve

DOCS = Path(__file__).parents[2] / "docs"


def test_typed_values_become_the_settings_own_types():
    changes = {"lexicon": "False", "rate": "1", "batch-size": "3", "distances": "2"}
    settings = resolve("flat", changes | {"decoder": "softmax"})
    assert (settings.lexicon, settings.batch_size, settings.distances) == (False, 3, 2)
    assert (repr(settings.rate), settings.decoder) == ("1.0", "softmax")


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        ("flat", {"epoch": 3}, "Did you mean epochs"),
        ("flat", {"epochs": "0"}, "whole number from 1"),
        ("flat", {"epochs": "true"}, "whole number"),
        ("flat", {"dropout": "1"}, "to below 1"),
        ("flat", {"rate": "nan"}, "a number"),
        ("flat", {"lexicon": "maybe"}, "true or false"),
        ("flat", {"optimizer": "adam"}, "sgd or adamw"),
        ("flat", {"heads": 3}, "divide into 3 heads"),
        ("flat", {"size": "tiny"}, "has no backbone"),
        ("bert", {"size": "tiny", "backbone": "x"}, "Give one of them"),
        ("bert", {"size": "tiny", "freeze": True}, "only a pretrained"),
        ("bert", {"freeze": "soon"}, "number of epochs"),
        ("transformer", {"backbone": "x"}, "recipe='bert-flat'"),
        ("bert", {"ensemble": 2}, "ensemble must be 1"),
        ("flatt", {}, "Choose one of bert, "),
    ],
)
def test_a_wrong_setting_is_explained(recipe, changes, message):
    with pytest.raises(LatticeError, match=message):
        resolve(recipe, changes)


def test_a_backbone_is_frozen_on_a_cpu_and_tuned_on_a_card():
    on_cpu, on_card = (resolve("bert-flat", {}, on_cpu=flag) for flag in (True, False))
    assert on_cpu.backbone == on_card.backbone == "google-bert/bert-base-chinese"
    assert (on_cpu.freeze, on_card.freeze) == (on_cpu.epochs, 0)
    assert resolve("bert-flat", {"freeze": "2"}).freeze == 2
    scratch = resolve("bert-flat", {"size": "small"})
    assert (scratch.backbone, scratch.freeze) == ("", 0)
    assert on_card.backbone_rate < scratch.backbone_rate
    assert resolve("nezha", {}).size == "tiny"


@pytest.mark.parametrize("recipe", ["bert", "bert-flat", "best", "nezha", "nezha-inline"])
@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_small_backbone_is_tuned_anywhere_at_a_higher_rate(recipe, on_cpu):
    small = resolve(recipe, {"backbone": "x"}, on_cpu=on_cpu, small=True)
    assert (small.freeze, small.backbone_rate) == (0, 3e-4)
    assert resolve(recipe, {"backbone": "x", "freeze": True}, small=True).freeze


def test_a_large_corpus_gets_fewer_epochs_unless_the_user_says():
    changes = {"enough_samples": 90_000}
    most = resolve("flat", {}).epochs
    epochs = [resolve("flat", changes, samples=n).epochs for n in (100, 9000, 10**6)]
    assert epochs == [most, 10, -(-most // 3)]
    assert resolve("flat", {"epochs": 17}, samples=10**6).epochs == 17


def test_users_own_recipes(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "bert-flat"\nepochs = 31\n')
    mine = tmp_path / "mine.toml"
    mine.write_text('extends = "base.toml"\n[tuned]\nrate = 0.5\n')
    tuned = resolve(str(mine), {}, samples=10**6, on_cpu=False)
    assert (tuned.epochs, tuned.rate, tuned.architecture) == (31, 0.5, "bert")
    assert resolve(str(mine), {}).rate != 0.5
    for text, message in [
        ('extends = "mine.toml"', "extends itself"),
        ("\nrate = ", "line 2|end of document"),
        ("rat = 1", "mine.toml: there is no setting"),
    ]:
        mine.write_text(text)
        with pytest.raises(LatticeError, match=message):
            resolve(str(mine), {})


def test_the_docs_give_every_setting_with_its_defaults():
    page = (DOCS / "training.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \| `(.+?)` \| `(.+?)` \| \S", page, re.MULTILINE)
    flat, neutral = (json.loads(json.dumps(asdict(s))) for s in (resolve("flat", {}), Settings()))
    flat["decoder"] = "auto"
    documented = {name: [json.loads(value) for value in values] for name, *values in rows}
    assert documented == {name: [flat[name], neutral[name]] for name in neutral}


def test_the_docs_and_the_help_name_every_recipe(run):
    page = (DOCS / "recipes.md").read_text("utf-8")
    usage = "".join(run("train", "--help").stdout.split()).partition("RECIPE")[2].split(",")
    assert [name for name in recipe_names() if f"`{name}`" not in page or name not in usage] == []
