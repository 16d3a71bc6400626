"""`lattice evaluate`"""

from pathlib import Path
from typing import Any

import click

from lattice_cli.display.terminal import console, print_json, printable
from lattice_cli.options import (
    PATH,
    corpus_options,
    device_option,
    entity_options,
    language_option,
    lexicon_options,
    overwrite_option,
    split_option,
)

_FRACTIONS, _COUNTS = ("precision", "recall", "f1"), ("gold", "predicted", "correct")


@click.command("evaluate")
@click.argument("model", type=PATH)
@click.argument("data", metavar="DATA|FILE")
@split_option
@click.option("--json", "as_json", is_flag=True, help="Print the scores as one JSON object.")
@click.option(
    "--html",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Also write a page with the scores, their curves and every mistake.",
)
@language_option
@click.option(
    "--mistakes",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Also write the wrong documents, to be corrected: as .xlsx, .csv, .jsonl or .parquet.",
)
@overwrite_option
@entity_options
@device_option
@corpus_options
@lexicon_options
def command(model: Path, data: str, as_json: bool, **options: Any) -> None:
    """Score a model or a dictionary on a dataset or a labelled corpus file."""
    from lattice_train import evaluate

    scores = evaluate(model, data, **options)
    if as_json:
        print_json(scores)
    else:
        _print_table(scores)
    for output in filter(None, (options["html"], options["mistakes"])):
        click.echo(printable(f"Wrote {output}"), err=True)


def _print_table(scores: dict[str, Any]) -> None:
    from rich.box import SIMPLE
    from rich.table import Table

    def cells(row: dict[str, Any]) -> list[str]:
        return [f"{100 * row[name]:.2f}" for name in _FRACTIONS] + [f"{row[n]:,}" for n in _COUNTS]

    labels = scores["labels"]
    totals = scores | {name: sum(row[name] for row in labels.values()) for name in _COUNTS}
    table = Table(box=SIMPLE, show_edge=False, pad_edge=False)
    table.add_column("label", overflow="fold")
    for name in ("precision", "recall", "F1", *_COUNTS):
        table.add_column(name, justify="right")
    for label, row in labels.items():
        table.add_row(printable(label), *cells(row))
    table.add_section()
    table.add_row("all", *cells(totals), style="bold")
    for key, name in (("seen", "seen in train"), ("unseen", "not seen in train")):
        if key in scores:
            table.add_row(name, *cells(scores[key]))
    console().print(table)
    click.echo()
    for depth, meaning in (("inner", "inside a longer one"), ("outer", "all the others")):
        if row := scores.get(depth):
            share = f"{100 * row['recall']:.2f}% of {row['gold']:,}"
            click.echo(f"Recall of {depth} entities ({meaning}): {share}")
    click.echo(f"Documents with every entity right: {100 * scores['sentence_accuracy']:.2f}%")
