"""The options that every command that reads a corpus shares."""

from collections.abc import Callable
from typing import TypeVar

import click

from lattice.corpus.options import FORMATS, SCHEMES

Command = TypeVar("Command", bound=Callable[..., object])


def corpus_options(command: Command) -> Command:
    """Add --format, --encoding and --scheme, as the keyword arguments of the same names."""
    options = [
        click.option(
            "--format",
            type=click.Choice(FORMATS, case_sensitive=False),
            help="The corpus's format.  [default: detected]",
        ),
        click.option(
            "--encoding",
            metavar="NAME",
            help="The corpus's encoding, such as gb18030 or big5.  [default: detected]",
        ),
        click.option(
            "--scheme",
            type=click.Choice(list(SCHEMES), case_sensitive=False),
            help="The corpus's tag scheme; other tags are then refused.  [default: detected]",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command
