"""The options that the commands which run a model share."""

import click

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
