"""`lattice predict`"""

from typing import Any

import click

from lattice_cli.options import (
    PATH,
    corpus_options,
    count_option,
    device_option,
    lexicon_options,
    output_format_options,
    overwrite_option,
    split_option,
    tagger_options,
)


@click.command("predict")
@click.argument("model", type=PATH)
@click.argument("source", metavar="[FILE|FOLDER|DATA]", default="-")
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    metavar="FILE|FOLDER",
    help="The file to write, such as out.xlsx or out.parquet; or a folder, for one result for each "
    "file of a folder.  [default: standard output]",
)
@output_format_options
@click.option(
    "--redact", is_flag=True, help="Write each entity as [LABEL], wherever the record has it."
)
@count_option("--least-sure", "Write only the N texts most worth labelling, the least sure first.")
@overwrite_option
@count_option("--jobs", "Processes to tag with.  [default: 1]")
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
