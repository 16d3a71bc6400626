"""`lattice export`"""

from pathlib import Path
from typing import Any

import click

from lattice_cli.display.shell import print_next
from lattice_cli.display.terminal import printable
from lattice_cli.options import (
    PATH,
    count_option,
    folder_option,
    overwrite_option,
    tagger_options,
    whole_lexicon_options,
)


@click.command("export")
@click.argument("model", type=PATH)
@folder_option("FOLDER")
@count_option(
    "--max-words",
    "Keep N of the vector files' words: those that training met, then the commonest. "
    "Word lists and --gaz files stay whole.  [default: all]",
)
@click.option("--int8", is_flag=True, help="Store the network's weights in 8 bits.")
@overwrite_option
@tagger_options
@whole_lexicon_options
def command(model: Path, output: Path, **options: Any) -> None:
    """Make a small, quick copy of a trained model, which needs no torch.

    The files of --gaz, --always, --never and --link are built in, and so are --threshold and
    --labels. More can be given when it is loaded.
    """
    from rich.filesize import decimal

    from lattice_train import export

    made = export(model, output, **options)
    click.echo(printable(f"Wrote {output}: {decimal(made['bytes'])}, {made['words']:,} words"))
    click.echo(f"On sample text, its logits are within {made['difference']:.2%} of torch's.")
    print_next("predict", output, "FILE")
