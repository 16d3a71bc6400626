"""A run's settings: a recipe, then the user's changes, checked and resolved."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from lattice.errors import LatticeError

RECIPES = Path(__file__).with_name("recipes")
_DEFAULT_SIZE = "tiny"

# A recipe's tables of these names apply only when its backbone is in that state.
_MODES = ("scratch", "frozen", "tuned")


def _within(default: Any, low: float, high: float = math.inf) -> Any:
    """A number in [low, high)."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Settings:
    """docs/training.md explains each. The defaults are neutral, and recipes choose the values.

    A stored model that lacks a newer setting takes its default, so defaults never change.
    """

    model: str = "flat"
    decoder: Literal["crf", "softmax"] = "crf"

    lexicon: bool = True
    char_vectors: bool = True
    vector_length: float = _within(0.0, 0)
    tune_vectors: bool = False
    char_width: int = _within(50, 1)
    bigram_width: int = _within(0, 0)
    word_width: int = _within(0, 0)
    features: bool = False
    pool: bool = False
    recurrent: bool = False

    width: int = _within(128, 2)
    layers: int = _within(1, 1)
    heads: int = _within(8, 1)
    feed_forward: int = _within(384, 1)
    distances: Literal[2, 4] = 4
    scaled: bool = True
    residual: bool = True

    architecture: Literal["none", "transformer", "bert", "nezha"] = "none"
    backbone: str = ""
    size: Literal["", "tiny", "small", "base", "large"] = ""
    freeze: int = _within(0, 0)
    backbone_layers: int = _within(1, 1)
    backbone_scale: float = _within(1.0, 0)

    input_dropout: float = _within(0.0, 0, 1)
    dropout: float = _within(0.0, 0, 1)
    output_dropout: float = _within(0.0, 0, 1)
    char_dropout: float = _within(0.0, 0, 1)
    word_dropout: float = _within(0.0, 0, 1)
    table_dropout: float = _within(0.0, 0, 1)
    smoothing: float = _within(0.0, 0, 1)

    epochs: int = _within(20, 1)
    enough_samples: int = _within(0, 0)
    batch_size: int = _within(16, 1)
    batch_cost: int = _within(1_000_000, 1)
    accumulate: int = _within(1, 1)
    optimizer: Literal["sgd", "adamw", "bert-adamw", "lamb"] = "adamw"
    rate: float = _within(1e-3, 0)
    backbone_rate: float = _within(3e-5, 0)
    momentum: float = _within(0.9, 0, 1)
    weight_decay: float = _within(0.0, 0)
    warmup: float = _within(0.1, 0, 1)
    decay: bool = True
    clip: float = _within(0.0, 0)
    average: bool = False
    patience: int = _within(0, 0)
    holdout: float = _within(0.1, 0, 1)
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    shuffle_buffer: int = _within(8_000_000, 1)
    seed: int = _within(0, 0, 2**32)

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            cause = f"width {self.width} must be even, and divide into {self.heads} heads"
            raise LatticeError(cause, "Change width or heads with --set.")
        if self.size and self.backbone:
            cause = "--size trains from scratch, and --backbone starts from a checkpoint"
            raise LatticeError(cause, "Give one of them.")
        if self.architecture == "none" and self.size:
            hint = "Choose a recipe that has one, such as --recipe transformer."
            raise LatticeError("this recipe has no backbone for --size to shape", hint)
        if self.architecture in ("none", "transformer") and self.backbone:
            hint = "Choose a recipe that does, such as --recipe bert-flat."
            raise LatticeError("this recipe takes no pretrained --backbone", hint)
        if self.lexicon and self.model in ("backbone", "bilstm"):
            hint = "Choose a recipe that does, such as --recipe flat or bert-flat."
            raise LatticeError("this recipe reads no words, so lexicon cannot be true", hint)
        if self.freeze and not self.backbone:
            raise LatticeError("only a pretrained backbone can be frozen", "Give --backbone.")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def resolve(
    recipe: str,
    changes: Mapping[str, Any],
    *,
    samples: int = 1,
    on_cpu: bool = True,
    precision: str = "fp32",
) -> Settings:
    """The settings of a recipe (a name or a TOML file) with `changes`, for this many training
    samples and the device at hand."""
    tables = _read_recipe(recipe, ())
    changes = _checked(changes)
    if changes.get("size") or changes.get("backbone"):
        tables[""] |= {"size": "", "backbone": ""}
    chosen = {"precision": precision, **tables[""], **changes}

    freeze = chosen.get("freeze", False)
    if freeze == "auto":  # a CPU would take hours to fine-tune
        freeze = bool(on_cpu and chosen.get("backbone"))
    if chosen.get("backbone"):
        chosen |= tables["frozen" if freeze is True else "tuned"] | changes
    elif chosen.get("architecture", "none") != "none":
        chosen |= tables["scratch"] | changes
        chosen["size"] = chosen.get("size") or _DEFAULT_SIZE
    epochs = chosen.get("epochs", Settings.epochs)
    if (enough := chosen.get("enough_samples")) and "epochs" not in changes:
        fewest = math.ceil(epochs / 3)
        chosen["epochs"] = epochs = min(max(math.ceil(enough / samples), fewest), epochs)
    chosen["freeze"] = epochs if freeze is True else min(int(freeze), epochs)
    return Settings(**chosen)


def _read_recipe(recipe: str, trail: tuple[Path, ...]) -> dict[str, dict[str, Any]]:
    """A recipe's own settings under "", and its table for each mode."""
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

    tables: dict[str, dict[str, Any]] = {name: {} for name in ("", *_MODES)}
    if parent := written.pop("extends", None):
        tables = _read_recipe(str(parent), (*trail, path.resolve()))
    modes = {name: written.pop(name) for name in _MODES if isinstance(written.get(name), dict)}
    own = _checked(written, path)
    if "epochs" in own:  # then it is meant as written
        own.setdefault("enough_samples", 0)
    tables[""] |= own
    for name in _MODES:  # what a recipe states beats all that it inherits
        inherited = {key: value for key, value in tables[name].items() if key not in own}
        tables[name] = inherited | _checked(modes.get(name, {}), path)
    return tables


def _checked(values: Mapping[str, Any], file: Path | None = None) -> dict[str, Any]:
    known = {each.name: each for each in fields(Settings)}
    checked = {}
    for key, value in values.items():
        if (name := key.replace("-", "_")) not in known:
            near = get_close_matches(name, known, 1)
            hint = f"Did you mean {near[0]}?" if near else f"The settings are {', '.join(known)}."
            raise LatticeError(f"there is no setting {key!r}", hint, file)
        kind, (low, high) = known[name].type, known[name].metadata.get("range", (0, 0))
        if isinstance(value, str) and kind is not str:
            value = _parsed(value)
        if name == "freeze":
            wanted = "auto, true, false or a number of epochs"
            valid = value == "auto" or (isinstance(value, int) and value >= 0)
        elif get_origin(kind) is Literal:
            wanted = " or ".join(str(choice) for choice in get_args(kind) if choice)
            valid = value in get_args(kind) and not isinstance(value, float)
        elif kind is int or kind is float:
            wanted = f"a {'whole ' if kind is int else ''}number from {low}"
            wanted += f" to below {high}" if high < math.inf else ""
            valid = type(value) in (int, kind) and low <= value < high
        else:
            wanted, valid = "true or false" if kind is bool else "a name", type(value) is kind
        if not valid:
            raise LatticeError(f"{name} cannot be {value!r}", f"Give {wanted}.", file)
        checked[name] = float(value) if kind is float else value
    return checked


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
