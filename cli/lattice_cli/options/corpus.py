"""The options that every command that reads a corpus shares."""

from collections.abc import Callable
from typing import TypeVar

import click

from lattice.corpus.options import FORMATS, OFFSETS, SCHEMES

Command = TypeVar("Command", bound=Callable[..., object])

text_column_option = click.option(
    "--text-column",
    metavar="NAME",
    help="The column or JSON key that holds the text, by name or number.  [default: detected]",
)


def corpus_options(command: Command) -> Command:
    """Add the options of `ReadOptions`, as the keyword arguments of the same names."""
    options = [
        click.option(
            "--format",
            type=click.Choice(list(FORMATS), case_sensitive=False),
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
        click.option(
            "--offsets",
            type=click.Choice(OFFSETS, case_sensitive=False),
            help="What the offsets of spans count. In utf-16, as in doccano's editor, an emoji is "
            "two.  [default: detected; needed where the file fits both]",
        ),
        text_column_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command
