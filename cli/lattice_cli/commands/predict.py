"""`lattice predict`"""

import sys
from pathlib import Path
from typing import Any

import click

from lattice.corpus.options import SCHEMES, ReadOptions
from lattice_cli.display.terminal import print_json, printable
from lattice_cli.options.corpus import corpus_options
from lattice_cli.options.lexicon import reading_options
from lattice_cli.options.model import device_option, split_option


@click.command("predict")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("source", metavar="[FILE|DATA]", default="-")
@click.option(
    "--output-format",
    type=click.Choice(["json", "columns", "uer"]),
    default="json",
    show_default=True,
    help="JSON lines, a character and its tag on each row, or UER's pred_label file.",
)
@click.option(
    "--output-scheme",
    type=click.Choice(list(SCHEMES), case_sensitive=False),
    default="BIO",
    show_default=True,
    help="The tag scheme of columns and uer.",
)
@split_option
@device_option
@corpus_options
@reading_options
def command(
    model: Path,
    source: str,
    output_format: str,
    output_scheme: str,
    split: str | None,
    format: str | None,
    encoding: str | None,
    scheme: str | None,
    **loading: Any,
) -> None:
    """Find the entities in a file, a dataset, or lines on standard input.

    The words of --gaz files join the model's lexicon for this run, with no retraining.
    """
    from lattice.corpus import writers
    from lattice.corpus.documents import Document, Entity
    from lattice_train import Tagger
    from lattice_train.reading import parts_of

    tagger = Tagger.load(model, **loading)
    parts = parts_of(source, split, ReadOptions(format=format, encoding=encoding, scheme=scheme))
    if output_format == "uer":
        sys.stdout.write(writers.UER_HEADER)
    write = writers.uer if output_format == "uer" else writers.columns
    on_terminal = sys.stdout.isatty()
    for part in parts:
        for document, found in zip(part, tagger([each.text for each in part]), strict=True):
            if output_format == "json":
                print_json(({} if document.id is None else {"id": document.id}) | found.to_dict())
                continue
            entities = tuple(Entity(e.start, e.end, e.label) for e in found.entities)
            rows = write(Document(found.text, entities), output_scheme)
            sys.stdout.write(printable(rows, keep="\t\n") if on_terminal else rows)
        sys.stdout.flush()
