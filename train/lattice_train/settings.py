"""A run's settings: a recipe, then the user's changes, checked and resolved."""

import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, inspect

from lattice.errors import Hint, LatticeError

RECIPES = Path(__file__).with_name("recipes")
_DEFAULT_SIZE = "tiny"
_LEAST_THRESHOLD = 0.01

# A recipe's tables of these names apply, in this order, only if: train's entities nest; there is a
# teacher; every teacher is a dictionary; the backbone is in that state; it is tuned, and small.
_MODES = ("nested", "taught", "dictionary", "scratch", "frozen", "tuned", "small")

Whole = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, lt=1e308)]
Share = Annotated[float, Meta(ge=0, lt=1)]


@dataclass(frozen=True)
class InputSettings:
    lexicon: bool = True
    char_vectors: bool = True
    vector_length: Amount = 0.0
    tune_vectors: bool = False
    char_width: Positive = 50
    bigram_width: Whole = 0
    word_width: Whole = 0
    features: bool = False
    pool: bool = False
    recurrent: bool = False


@dataclass(frozen=True)
class NetworkSettings:
    model: str = "flat"
    width: Annotated[int, Meta(ge=2)] = 128
    layers: Whole = 1
    heads: Positive = 8
    feed_forward: Positive = 384
    distances: Literal[2, 4] = 4
    scaled: bool = True
    residual: bool = True
    ensemble: Positive = 1


@dataclass(frozen=True)
class DecoderSettings:
    decoder: Literal["crf", "softmax", "span", "joint"] = "crf"
    span_width: Whole = 0
    boundary_smoothing: Share = 0.0
    threshold: Share = 0.0


@dataclass(frozen=True)
class BackboneSettings:
    architecture: Literal["none", "transformer", "bert", "nezha"] = "none"
    backbone: str = ""
    size: Literal["", "tiny", "small", "base", "large"] = ""
    freeze: Whole = 0
    backbone_layers: Positive = 1
    backbone_scale: Amount = 1.0


@dataclass(frozen=True)
class RegularizationSettings:
    input_dropout: Share = 0.0
    dropout: Share = 0.0
    output_dropout: Share = 0.0
    char_dropout: Share = 0.0
    word_dropout: Share = 0.0
    table_dropout: Share = 0.0
    smoothing: Share = 0.0
    hide_terms: bool = False


@dataclass(frozen=True)
class OptimizerSettings:
    optimizer: Literal["sgd", "adamw", "bert-adamw", "lamb"] = "adamw"
    rate: Amount = 1e-3
    backbone_rate: Amount = 3e-5
    momentum: Share = 0.9
    weight_decay: Amount = 0.0
    warmup: Share = 0.1
    decay: bool = True
    clip: Amount = 0.0
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    cuda_graphs: bool = False


@dataclass(frozen=True)
class LoopSettings:
    epochs: Positive = 20
    enough_samples: Whole = 0
    batch_size: Positive = 16
    batch_cost: Positive = 1_000_000
    accumulate: Positive = 1
    average: bool = False
    patience: Whole = 0
    holdout: Share = 0.1
    shuffle_buffer: Positive = 8_000_000
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    init: str = ""
    keep_labels: bool = False


@dataclass(frozen=True)
class DistillationSettings:
    teacher: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    gold_share: Share = 0.0
    self_training: Share = 0.0


@dataclass(frozen=True)
class Settings(
    DistillationSettings,
    LoopSettings,
    OptimizerSettings,
    RegularizationSettings,
    BackboneSettings,
    DecoderSettings,
    NetworkSettings,
    InputSettings,
):
    """docs/training.md explains each. The defaults are neutral, and recipes choose the values.

    A stored model or run that lacks a newer setting takes its default, so defaults never change.
    """

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            cause = f"width {self.width} must be even, and divide into {self.heads} heads"
            raise LatticeError(cause, Hint("Change width or heads with {settings}.", settings=...))
        if 0 < self.threshold < _LEAST_THRESHOLD:
            hint = f"Give 0, or a number from {_LEAST_THRESHOLD} to below 1."
            raise LatticeError(f"threshold cannot be {self.threshold}", hint)
        if self.size and self.backbone:
            cause = "{size} trains from scratch, and {backbone} starts from pretrained weights"
            raise LatticeError(Hint(cause, size=..., backbone=...), "Give one of them.")
        if self.architecture == "none" and self.size:
            hint = Hint("Choose a recipe that has one, such as {recipe}.", recipe="transformer")
            raise LatticeError(Hint("this recipe has no backbone to take {size}", size=...), hint)
        hint = Hint("Choose a recipe that does, such as {recipe}.", recipe="bert-flat")
        if self.architecture in ("none", "transformer") and self.backbone:
            raise LatticeError("this recipe does not take a pretrained backbone", hint)
        if self.lexicon and self.model in ("backbone", "bilstm"):
            raise LatticeError("this recipe does not read words, so lexicon cannot be true", hint)
        if self.ensemble > 1 and self.model in ("backbone", "inline"):
            cause = "this recipe has no encoder besides its backbone, so ensemble must be 1"
            raise LatticeError(
                cause, Hint("Choose a recipe that has one, such as {recipe}.", recipe="best")
            )
        if self.freeze and not self.backbone:
            hint = Hint("Name one with {backbone}.", backbone=...)
            raise LatticeError("only a pretrained backbone can be frozen", hint)
        if self.unlabelled and not self.teacher:
            cause = Hint("{unlabelled} needs a {teacher}", teacher=..., unlabelled=...)
            raise LatticeError(cause, "Give a trained model or a dictionary to tag that text.")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def resolve(
    recipe: str,
    changes: Mapping[str, Any],
    *,
    samples: int = 1,
    on_cpu: bool = True,
    precision: str = "fp32",
    nested: bool = False,
    small: bool = False,
) -> Settings:
    """The settings of a recipe (a name or a TOML file) with `changes`, for this many training
    samples, whose entities may be `nested`, the device at hand, and a `small` backbone or not."""
    tables = _read_recipe(recipe, ())
    changes = checked(changes)
    if changes.get("size") or changes.get("backbone"):
        tables[""] |= {"size": "", "backbone": ""}
    chosen = {"precision": precision, **tables[""], **changes}
    chosen.setdefault("keep_labels", bool(chosen.get("init")))

    if nested:
        chosen |= tables["nested"] | changes
    if teachers := chosen.get("teacher"):
        chosen |= tables["taught"] | changes
        if all(map(os.path.isfile, teachers)):
            chosen |= tables["dictionary"] | changes
    freeze = chosen.get("freeze", False)
    if freeze == "auto":  # a CPU would take hours to fine-tune a full-size backbone
        freeze = bool(on_cpu and chosen.get("backbone") and not small)
    if chosen.get("backbone") and freeze is True:
        chosen |= tables["frozen"] | changes
    elif chosen.get("backbone"):
        chosen |= tables["tuned"] | (tables["small"] if small else {}) | changes
    elif chosen.get("architecture", "none") != "none":
        chosen |= tables["scratch"] | changes
        chosen["size"] = chosen.get("size") or _DEFAULT_SIZE
    if chosen.get("decoder") == "auto":
        chosen["decoder"] = "span" if nested else "crf"
    epochs = chosen.get("epochs", Settings.epochs)
    if (enough := chosen.get("enough_samples")) and "epochs" not in changes:
        fewest = math.ceil(epochs / 3)
        chosen["epochs"] = epochs = min(max(math.ceil(enough / samples), fewest), epochs)
    chosen["freeze"] = epochs if freeze is True else min(int(freeze), epochs)
    return Settings(**chosen)


def own_settings(recipe: str) -> set[str]:
    """The settings that a recipe's own files state, without those of the built-in recipes."""
    return {name for table in _read_recipe(recipe, (), built_in=False).values() for name in table}


def _read_recipe(
    recipe: str, trail: tuple[Path, ...], built_in: bool = True
) -> dict[str, dict[str, Any]]:
    """A recipe's own settings under "", and its table for each mode."""
    tables: dict[str, dict[str, Any]] = {name: {} for name in ("", *_MODES)}
    if recipe in recipe_names() and not built_in:
        return tables
    beside = trail[-1].parent if trail else Path()
    path = RECIPES / f"{recipe}.toml" if recipe in recipe_names() else beside / recipe
    if not path.is_file():
        hint = f"Choose one of {', '.join(recipe_names())}, or give a TOML file."
        raise LatticeError(f"there is no recipe {recipe!r}", hint, trail[-1] if trail else None)
    if path.resolve() in trail:
        raise LatticeError("this recipe extends itself", "Change its `extends`.", path)
    try:
        written = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise LatticeError(f"not TOML in UTF-8 ({error})", "Correct the recipe.", path) from None

    if parent := written.pop("extends", None):
        tables = _read_recipe(str(parent), (*trail, path.resolve()), built_in)
    modes = {name: written.pop(name) for name in _MODES if isinstance(written.get(name), dict)}
    own = checked(written, path)
    if "epochs" in own:  # then it is meant as written
        own.setdefault("enough_samples", 0)
    tables[""] |= own
    for name in _MODES:  # what a recipe states beats all that it inherits
        inherited = {key: value for key, value in tables[name].items() if key not in own}
        tables[name] = inherited | checked(modes.get(name, {}), path)
    return tables


def checked(values: Mapping[str, Any], file: Path | None = None) -> dict[str, Any]:
    """Settings as a user or a recipe gives them, with their own types."""
    types: dict[str, Any] = {each.name: each.type for each in fields(Settings)}
    types["freeze"] = Literal["auto"] | bool | Whole
    types["decoder"] = Literal["auto", types["decoder"]]
    typed = {}
    for key, value in values.items():
        if (name := key.replace("-", "_")) not in types:
            near = get_close_matches(name, types, 1)
            hint = f"Did you mean {near[0]}?" if near else f"The settings are {', '.join(types)}."
            raise LatticeError(f"there is no setting {key!r}", hint, file)
        if isinstance(value, str) and types[name] is not str:
            value = _parsed(value)
        try:
            typed[name] = msgspec.convert(value, types[name])
        except msgspec.ValidationError:
            hint = f"Give {_wanted(types[name])}."
            raise LatticeError(f"{name} cannot be {value!r}", hint, file) from None
    return typed


def _wanted(annotation: Any) -> str:
    match inspect.type_info(annotation):
        case inspect.LiteralType():
            return " or ".join(str(choice) for choice in annotation.__args__ if choice)
        case inspect.IntType(ge=low, lt=high) | inspect.FloatType(ge=low, lt=high):
            kind = "whole number" if annotation.__origin__ is int else "number"
            return f"a {kind} from {low}" + (f" to below {high}" if high and high < 1e308 else "")
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType():
            return "a name"
        case inspect.VarTupleType():
            return "a list of paths, or use the option of that name"
    return "auto, true, false or a number of epochs"


def _parsed(text: str) -> Any:
    """A value as typed after `--set KEY=`."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text
