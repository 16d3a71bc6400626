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


def rule_options(command: F) -> F:
    rules = {
        "--never": "A list of terms that are never entities, or never have the label beside them.",
        "--always": "A dictionary whose terms are always entities, with its labels.",
    }
    for flag, meaning in rules.items():
        kind, text = click.Path(path_type=Path), f"{meaning} Repeatable."
        command = click.option(flag, multiple=True, type=kind, metavar="FILE", help=text)(command)
    return command


def files_read(options: dict[str, Any]) -> list[Path]:
    """The files that the rule options and the reading options name."""
    return [path for name in ("gaz", "exclude", "always", "never") for path in options[name]]
