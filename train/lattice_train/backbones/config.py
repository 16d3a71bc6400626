"""The shape of a backbone: all that is needed to build it again offline."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

from lattice.errors import LatticeError

Architecture = Literal["transformer", "bert", "nezha"]
Activation = Literal["relu", "gelu", "gelu_tanh"]

MARKERS = 2  # [CLS] and [SEP], which take positions beside the characters


class Size(NamedTuple):
    width: int
    feed_forward: int
    heads: int
    layers: int


SIZES = {
    "tiny": Size(384, 1536, 6, 3),
    "small": Size(512, 2048, 8, 6),
    "base": Size(768, 3072, 12, 12),
    "large": Size(1024, 4096, 16, 24),
}


@dataclass(frozen=True)
class BackboneConfig:
    """A backbone's sizes, and its architecture:

    | architecture | positions                      | LayerNorm                             |
    |--------------|--------------------------------|---------------------------------------|
    | transformer  | sinusoids, added to the input  | before each sublayer, and at the end  |
    | bert         | learned, added to the input    | on the input, and after each sublayer |
    | nezha        | relative, inside the attention | as in bert                            |
    """

    architecture: Architecture
    vocab_size: int
    width: int
    feed_forward: int
    heads: int
    layers: int
    dropout: float = 0.1
    attention_dropout: float = 0.1
    max_positions: int | None = None  # the longest input; None is no limit, which bert cannot have
    max_distance: int = 64  # where nezha clips the distance between two tokens
    activation: Activation = "gelu"
    norm_eps: float = 1e-12

    def __post_init__(self) -> None:
        _require_one_of("architecture", self.architecture, get_args(Architecture))
        _require_one_of("activation", self.activation, get_args(Activation))
        counts = ["vocab_size", "width", "feed_forward", "heads", "layers", "max_distance"]
        if self.architecture == "bert" or self.max_positions is not None:
            counts.append("max_positions")
        for name in counts:
            value = getattr(self, name)
            if type(value) is not int or value < 1:
                raise LatticeError(f"a backbone's {name} must be a positive integer, not {value!r}")
        for name in ("dropout", "attention_dropout", "norm_eps"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 <= value < 1:
                raise LatticeError(f"a backbone's {name} must lie in [0, 1), not {value!r}")
        if self.width % self.heads:
            raise LatticeError(f"a width of {self.width} does not divide into {self.heads} heads")

    @classmethod
    def sized(cls, architecture: Architecture, size: str, vocab_size: int) -> Self:
        """A backbone to train from scratch, at one of the `SIZES`."""
        _require_one_of("size", size, tuple(SIZES))
        return cls(
            architecture,
            vocab_size,
            *SIZES[size],
            max_positions=512 if architecture == "bert" else None,
            activation="relu" if architecture == "transformer" else "gelu",
            norm_eps=1e-5 if architecture == "transformer" else 1e-12,
        )


def _require_one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise LatticeError(f"no backbone has the {name} {value!r}", f"Use {', '.join(choices)}.")
