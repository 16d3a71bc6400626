"""`lattice pretrain`"""

import os
from pathlib import Path
from typing import Any

import click

from lattice_cli.display.shell import print_next
from lattice_cli.display.terminal import printable
from lattice_cli.options import PATH, SIZES, folder_option, run_options


@click.command("pretrain")
@click.argument("data", type=PATH)
@folder_option("BACKBONE")
@click.option(
    "--architecture",
    type=click.Choice(["nezha", "bert"]),
    help="[default: nezha, or that of --backbone]",
)
@click.option("--size", type=SIZES, help="Start from scratch, at this size.  [default: tiny]")
@click.option("--backbone", metavar="NAME|DIR", help="A pretrained BERT or NEZHA to go on from.")
@run_options(epochs="3")
def command(data: Path, output: Path, **options: Any) -> None:
    """Pretrain a NEZHA or BERT on a dataset's text, by masking whole words."""
    from lattice import Dataset
    from lattice_train import pretrain

    best = pretrain(dataset := Dataset(data), output, **options)
    if os.environ.get("RANK", "0") != "0":
        return
    saved = f"Saved {output}: epoch {best['epoch']}"
    if "dev_loss" in best:
        saved += f", dev loss {best['dev_loss']:.3f}, accuracy {best['dev_accuracy']:.1%}"
    click.echo(printable(saved))
    labelled = data if dataset.entity_types("train") else "LABELLED_DATA"
    print_next("train", labelled, "-o", "model", "--backbone", output)
