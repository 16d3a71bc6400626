"""The options that the commands which run a model share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

device_option = click.option(
    "--device",
    default="auto",
    show_default=True,
    metavar="D",
    help="cpu, cuda or cuda:N. auto takes a GPU if torch can use one.",
)
split_option = click.option(
    "--split",
    type=click.Choice(["train", "dev", "test"]),
    help="Which split of a dataset or corpus folder.  [default: test, else dev, else train]",
)


def folder_option(metavar: str) -> Callable[[F], F]:
    kind, text = click.Path(path_type=Path), "The folder to write."
    return click.option("-o", "--output", required=True, type=kind, metavar=metavar, help=text)


_TAGGER = (
    click.option(
        "--threshold",
        multiple=True,
        metavar="[LABEL=]P",
        help="Keep entities of at least this probability, overall or for one label. A value below "
        "the model's own finds more. Repeatable.",
    ),
    click.option(
        "--labels",
        multiple=True,
        metavar="A,B=NEW",
        help="Keep only these labels, and rename those with =.",
    ),
    click.option(
        "--always",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A dictionary whose terms and patterns are always entities. Repeatable.",
    ),
    click.option(
        "--never",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Terms and patterns that are never entities, or never have the label beside them. "
        "Repeatable.",
    ),
    click.option(
        "--inside-words",
        is_flag=True,
        help="Let a term or pattern begin or end inside a run of Latin letters or of digits.",
    ),
)
_LINK = click.option(
    "--link",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DICTIONARY",
    help="Give each entity the id and name of the nearest entry of this dictionary.",
)


def entity_options(command: F) -> F:
    """The keywords of `Tagger.load` that decide which entities are found."""
    for option in reversed(_TAGGER):
        command = option(command)
    return command


def tagger_options(command: F) -> F:
    """Those, and --link."""
    return entity_options(_LINK(command))
