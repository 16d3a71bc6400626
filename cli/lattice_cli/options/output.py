"""The option of every command that writes."""

import click

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace an output even if it holds work that would be lost."
)
