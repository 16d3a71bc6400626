"""`lattice vectors`: train vectors on the user's own text."""

from pathlib import Path
from typing import Any

import click

from lattice.lexicon.options import UNITS
from lattice_cli.display.terminal import printable
from lattice_cli.options import (
    PATH,
    count_option,
    lexicon_options,
    overwrite_option,
    raw_text_options,
)

_TAKEN_BY = {"word": "--gaz", "character": "--char-vectors", "bigram": "--bigram-vectors"}


@click.command("vectors", context_settings={"show_default": True})
@click.argument("corpus", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
@click.option(
    "-o",
    "--output",
    required=True,
    type=PATH,
    metavar="FILE",
    help="The word2vec text file to write.",
)
@click.option("--unit", type=click.Choice(UNITS), default="word", help="What gets a vector.")
@click.option(
    "--dim",
    type=click.IntRange(min=2),
    metavar="N",
    help="Their width.  [default: that of the --gaz vectors, else 100]",
)
@count_option("--window", "Context on each side.", 5)
@count_option("--min-count", "Drop rarer tokens.", 2)
@count_option("--epochs", "Passes over the text.", 5)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, metavar="N", help="Seed.")
@count_option("--jobs", "Threads. Only 1 repeats exactly.", 1)
@raw_text_options
@overwrite_option
@lexicon_options
def command(corpus: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Train word or character vectors on your own text.

    CORPUS is plain text, one document per line, or any corpus that `build` reads. Words are cut
    with the --gaz lexicon.
    """
    from lattice.lexicon.vector_training import train_vectors

    trained = train_vectors(corpus, output, **options)
    path = printable(str(trained.path))
    print(f"Wrote {path}: {trained.words:,} x {trained.dim}, from {trained.tokens:,} tokens.")
    print(f"Give it to `lattice build` as {_TAKEN_BY[options['unit']]} {path}")
