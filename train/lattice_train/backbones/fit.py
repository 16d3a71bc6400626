"""Whether a pretrained backbone can read a dataset."""

from lattice.dataset.dataset import Dataset
from lattice.errors import Hint, LatticeError
from lattice_train.backbones.config import BackboneConfig
from lattice_train.backbones.pretrained import Pretrained

MARKERS = 2  # [CLS] and [SEP]


def check_fit(dataset: Dataset, pretrained: Pretrained, architecture: str, name: str) -> None:
    """`name` is the backbone as the user gave it."""
    config, ours = pretrained.config, dataset.vocabulary.tokens
    if config.architecture != architecture:
        cause = f"this is a {config.architecture} model, not a {architecture} one"
        hint: str = Hint("Use {recipe}.", recipe=f"{config.architecture}-flat")
        raise LatticeError(cause, hint, name)

    theirs = pretrained.vocabulary
    hint = Hint(
        "Build the dataset again with {vocab}", vocab=str(pretrained.weights.with_name("vocab.txt"))
    )
    if theirs is None:
        hint = "Put the vocab.txt that it was trained with in its folder."
        raise LatticeError("this backbone has no vocab.txt to check the dataset's by", hint, name)
    if len(theirs) != len(ours) or config.vocab_size < len(ours):
        size = min(len(theirs), config.vocab_size)
        cause = f"its vocabulary has {size:,} entries, and the dataset's has {len(ours):,}"
        raise LatticeError(cause, hint, name)
    for line, (their, our) in enumerate(zip(theirs, ours, strict=True), 1):
        # Other entries are never fed to it, and releases of one vocabulary differ in them.
        if their != our and (len(our) == 1 or our in ("[UNK]", "[CLS]", "[SEP]")):
            cause = f"its vocabulary is not the dataset's: line {line} is {their!r}, not {our!r}"
            raise LatticeError(cause, hint, name)

    check_length(dataset, config, name)


def check_length(dataset: Dataset, config: BackboneConfig, name: str) -> None:
    longest = dataset.longest("train")[0]
    if config.max_positions and longest > (limit := config.max_positions - MARKERS):
        cause = f"this backbone reads up to {limit} characters, and a sample has {longest}"
        hint = Hint("Build the dataset again with {max_chars}.", max_chars=limit)
        raise LatticeError(cause, hint, name)
