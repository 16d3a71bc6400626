"""The options that name a lexicon. Their keyword arguments are those of `Lexicon.open`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from lattice.lexicon.options import FORMATS, NORMALIZATIONS

F = TypeVar("F", bound=Callable[..., Any])

_MAX_WORDS = click.option(
    "--max-words",
    type=click.IntRange(min=1),
    metavar="N",
    help="Read only the first N rows of each --gaz file.",
)
_READING = (
    click.option(
        "--gaz",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Word vectors, a word list, a dictionary, a spaCy pipeline or hf://owner/repo/file. "
        "Repeatable; earlier files come first.",
    ),
    click.option(
        "--gaz-format",
        multiple=True,
        type=click.Choice(FORMATS),
        metavar="FORMAT",
        help=f"{', '.join(FORMATS)}. Give it once for all --gaz files, or once for each.",
    ),
    click.option(
        "--gaz-encoding",
        multiple=True,
        metavar="NAME",
        help="The encoding of the --gaz files, if it cannot be detected: once, or once for each.",
    ),
    _MAX_WORDS,
    click.option(
        "--exclude",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Leave out the words of this list. Repeatable.",
    ),
    click.option(
        "--skip-bad-rows", is_flag=True, help="Count faulty rows of a lexicon file and go on."
    ),
)
_FOLDING = (
    click.option("--lowercase", is_flag=True, help="Match words whatever their letter case."),
    click.option("--fold-digits", is_flag=True, help="Match any digit with any other."),
    click.option("--fold-width", is_flag=True, help="Match full-width forms with ASCII ones."),
    click.option(
        "--fold-traditional", is_flag=True, help="Match traditional characters with simplified."
    ),
)
_VECTORS = (
    click.option(
        "--normalize",
        type=click.Choice(NORMALIZATIONS),
        default="l2",
        show_default=True,
        help="How vectors are scaled. minmax imitates older code, and is harmful.",
    ),
    click.option(
        "--char-vectors",
        metavar="FILE|BERT",
        help="Character vectors: a vector file, or a BERT's folder or hub name.",
    ),
    click.option(
        "--bigram-vectors",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A vector file of character pairs.",
    ),
)


def _adding(options: Sequence[Callable[[F], F]], command: F) -> F:
    for option in reversed(options):
        command = option(command)
    return command


def lexicon_options(command: F) -> F:
    """--gaz, how its files are read, and how words are folded."""
    return _adding(_READING + _FOLDING, command)


def whole_lexicon_options(command: F) -> F:
    """The same without --max-words, for a command that has its own."""
    return _adding([each for each in _READING + _FOLDING if each is not _MAX_WORDS], command)


def vector_options(command: F) -> F:
    """The options that matter only where vectors are stored."""
    return _adding(_VECTORS, command)
