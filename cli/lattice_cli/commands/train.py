"""`lattice train`"""

import os
from pathlib import Path
from typing import Any

import click

from lattice_cli.display.shell import print_next
from lattice_cli.display.terminal import printable
from lattice_cli.options import PATH, SIZES, folder_option, raw_text_options, run_options


@click.command("train")
@click.argument("data", type=PATH)
@folder_option("MODEL")
@click.option(
    "--recipe",
    metavar="RECIPE",
    help="flat, fast, bert-flat, best, flat-paper, bilstm, transformer, bert, nezha, "
    "nezha-flat, nezha-inline, or a TOML file.  [default: flat; with --backbone, bert-flat or "
    "nezha-flat; with --init, that model's]",
)
@click.option("--backbone", metavar="NAME|DIR", help="A pretrained BERT or NEZHA to start from.")
@click.option("--size", type=SIZES, help="Train the recipe's backbone from scratch, at this size.")
@click.option(
    "--init",
    metavar="MODEL",
    help="Start from this trained model. Labels and the lexicon may differ from its own.",
)
@click.option(
    "--teacher",
    multiple=True,
    metavar="MODEL|DICTIONARY",
    help="A model or a labelled dictionary that tags raw text for this model to learn from: the "
    "--unlabelled files, and DATA if it has no labels. Repeatable.",
)
@click.option(
    "--unlabelled",
    multiple=True,
    metavar="FILE",
    help="Raw text for --teacher: one text per line, or any corpus that `build` reads. The next "
    "three options are for it. Repeatable.",
)
@raw_text_options
@run_options(epochs="the recipe's")
def command(data: Path, output: Path, **options: Any) -> None:
    """Train a model on a dataset, and keep its best epoch."""
    from lattice_train import train

    best = train(data, output, **options)
    if os.environ.get("RANK", "0") == "0":
        score = f", dev F1 {100 * best['dev_f1']:.2f}" if "dev_f1" in best else ""
        click.echo(printable(f"Saved {output}: epoch {best['epoch']}{score}"))
        step = ("evaluate", output, data) if "dev_f1" in best else ("predict", output, "FILE")
        print_next(*step)
