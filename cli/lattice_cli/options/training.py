"""The options that `train` and `pretrain` share."""

from collections.abc import Callable

import click

from lattice_cli.options.model import F, device_option
from lattice_cli.options.output import overwrite_option

SIZES = click.Choice(["tiny", "small", "base", "large"])


def _pairs(_context: click.Context, _option: object, values: tuple[str, ...]) -> dict[str, str]:
    if wrong := next((value for value in values if "=" not in value), None):
        raise click.BadParameter(f"{wrong!r} is not KEY=VALUE, as in lexicon=false")
    return {key.strip(): value.strip() for key, _, value in (v.partition("=") for v in values)}


def run_options(epochs: str) -> Callable[[F], F]:
    """`epochs` is the default that the help shows."""
    options = [
        click.option("--epochs", type=int, metavar="N", help=f"[default: {epochs}]"),
        click.option("--seed", type=int, metavar="N", help="[default: 0]"),
        device_option,
        click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="KEY=VALUE",
            callback=_pairs,
            help="Change a setting. Repeatable.",
        ),
        click.option("--resume", is_flag=True, help="Go on with an interrupted run."),
        overwrite_option,
    ]

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
