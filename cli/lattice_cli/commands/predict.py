"""`lattice predict`"""

from pathlib import Path
from typing import Any

import click

from lattice.corpus.options import SCHEMES
from lattice.corpus.writers import FORMATS
from lattice_cli.options.corpus import corpus_options
from lattice_cli.options.lexicon import lexicon_options
from lattice_cli.options.model import device_option, split_option, tagger_options
from lattice_cli.options.output import overwrite_option

_COUNT = click.IntRange(min=1)


@click.command("predict")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("source", metavar="[FILE|FOLDER|DATA]", default="-")
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    metavar="FILE|FOLDER",
    help="The file to write, such as out.xlsx or out.parquet; or a folder, for one result for each "
    "file of a folder.  [default: standard output]",
)
@click.option(
    "--output-format",
    type=click.Choice(FORMATS),
    metavar="FORMAT",
    help=f"{', '.join(FORMATS)}.  [default: by the extension of -o, else json]",
)
@click.option(
    "--output-scheme",
    type=click.Choice(list(SCHEMES), case_sensitive=False),
    help="The tag scheme of columns and uer. With json, it adds each character's tag.  "
    "[default: BIO]",
)
@click.option(
    "--redact", is_flag=True, help="Write each entity as [LABEL], wherever the record has it."
)
@click.option(
    "--least-sure",
    type=_COUNT,
    metavar="N",
    help="Write only the N texts that are most worth labelling, the least sure first.",
)
@overwrite_option
@click.option("--jobs", type=_COUNT, metavar="N", help="Processes to tag with.  [default: 1]")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Tag on this Dask cluster, over a shared file system."
)
@tagger_options
@split_option
@device_option
@corpus_options
@lexicon_options
def command(**options: Any) -> None:
    """Find the entities in a file, a table, a folder, a dataset, or lines on standard input.

    MODEL is a trained or exported model's folder, a dictionary file with rows such as
    兰州大学,ORG, or `general`, the starter model. The words of --gaz files join its lexicon for
    this run, with no retraining.

    \b
    lattice predict model texts.txt -o to-correct.xlsx
    lattice predict model crawl/ -o results/ --jobs 8
    """
    from lattice.tagging.bulk import predict
    from lattice_train import Tagger

    predict(load=Tagger.load, **options)
