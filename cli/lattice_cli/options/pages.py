"""The option of the commands that write an HTML page."""

import click

language_option = click.option(
    "--language",
    type=click.Choice(["en", "zh"]),
    default="en",
    show_default=True,
    help="The language of the --html page. zh is Chinese.",
)
