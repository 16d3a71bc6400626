"""`lattice vectors`: train vectors on the user's own text."""

from pathlib import Path
from typing import Any

import click

from lattice.corpus.options import FORMATS
from lattice.lexicon.options import UNITS
from lattice_cli.display.terminal import printable
from lattice_cli.options.corpus import text_column_option
from lattice_cli.options.lexicon import lexicon_options
from lattice_cli.options.output import overwrite_option

_POSITIVE = click.IntRange(min=1)
_TAKEN_BY = {"word": "--gaz", "character": "--char-vectors", "bigram": "--bigram-vectors"}


@click.command("vectors", context_settings={"show_default": True})
@click.argument("corpus", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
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
@click.option("--window", type=_POSITIVE, default=5, metavar="N", help="Context on each side.")
@click.option("--min-count", type=_POSITIVE, default=2, metavar="N", help="Drop rarer tokens.")
@click.option("--epochs", type=_POSITIVE, default=5, metavar="N", help="Passes over the text.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, metavar="N", help="Seed.")
@click.option(
    "--jobs", type=_POSITIVE, default=1, metavar="N", help="Threads. Only 1 repeats exactly."
)
@click.option("--format", type=click.Choice(FORMATS), help="The corpus format, if not detected.")
@click.option("--encoding", metavar="NAME", help="The corpus encoding, if not detected.")
@text_column_option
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
