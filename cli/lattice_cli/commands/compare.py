"""`lattice compare`"""

from typing import Any

import click

from lattice_cli.display.terminal import console, print_json, printable
from lattice_cli.options import corpus_options, device_option, split_option


@click.command("compare")
@click.argument("data", metavar="DATA|FILE")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...", type=click.Path())
@split_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@device_option
@corpus_options
def command(data: str, models: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Put models and dictionaries side by side, and tell a gain from noise.

    Each MODEL is a trained or exported model's folder, `general`, or a dictionary file. The others
    are compared with the first.
    """
    from lattice_train import compare

    result = compare(data, models, **options)
    (print_json if as_json else _print_tables)(result)


def _print_tables(result: dict[str, Any]) -> None:
    from rich.box import SIMPLE
    from rich.filesize import decimal
    from rich.table import Table

    models = result["models"]
    table = Table(box=SIMPLE, show_edge=False, pad_edge=False)
    table.add_column("", overflow="fold")
    for model in models:
        table.add_column(printable(model["name"]), justify="right", overflow="fold")
    for heading, key in (("F1", "f1"), ("precision", "precision"), ("recall", "recall")):
        table.add_row(heading, *(f"{100 * model[key]:.2f}" for model in models))
    for depth in ("inner", "outer") if all("inner" in model for model in models) else ():
        recalls = (f"{100 * model[depth]['recall']:.2f}" for model in models)
        table.add_row(f"{depth} recall ({models[0][depth]['gold']:,})", *recalls)
    if all("unseen" in model for model in models):
        f1s = (f"{100 * model['unseen']['f1']:.2f}" for model in models)
        table.add_row(f"F1, not seen in train ({models[0]['unseen']['gold']:,})", *f1s)
    table.add_section()
    gold = {name: row["gold"] for model in models for name, row in model["labels"].items()}
    for label in sorted(gold):
        rows = (model["labels"].get(label) for model in models)
        cells = (f"{100 * row['f1']:.2f}" if row else "-" for row in rows)
        table.add_row(f"F1 of {printable(label)} ({gold[label]:,})", *cells)
    table.add_section()
    table.add_row("size", *(decimal(model["bytes"]) for model in models))
    table.add_row("characters/s", *(f"{model['characters_per_second']:,.0f}" for model in models))
    console().print(table)

    click.echo(f"\nDocuments: {result['documents']:,}. Gold entities are in brackets.")
    if models[1:]:
        click.echo(printable(f"F1 against {models[0]['name']}, with its 95% interval:"))
    for model in models[1:]:
        click.echo(printable(f"  {model['name']}: {_verdict(**model['difference'])}"))


def _verdict(f1: float, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"{100 * f1:+.2f}, from too few sentences to give an interval"
    verdict = "better" if low > 0 else "worse" if high < 0 else "may be noise"
    return f"{100 * f1:+.2f} ({100 * low:+.2f} to {100 * high:+.2f}), {verdict}"
