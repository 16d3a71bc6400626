"""`lattice audit`"""

from pathlib import Path
from typing import Any

import click

from lattice_cli.display.terminal import print_json, printable
from lattice_cli.options import (
    PATH,
    count_option,
    device_option,
    output_format_options,
    overwrite_option,
)

_SHOWN = 10  # suspects, if they go to a file as well
_BAR = 40  # characters, for an F1 of 100


@click.command("audit")
@click.argument("data", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="Write the suspects as a file to correct. Then give it to `build`, with the corpus.",
)
@count_option("--limit", "The most suspects.", 100)
@click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
@output_format_options
@device_option
@overwrite_option
def command(data: Path, output: Path | None, as_json: bool, **options: Any) -> None:
    """Find the labels that are most likely wrong, and say whether more labels would help."""
    from lattice_train import audit

    found = audit(data, output, **options)
    suspects = found["suspects"]
    if as_json:
        print_json(found)
    else:
        for suspect in suspects[: _SHOWN if output else None]:
            _print_suspect(suspect)
        click.echo("documents     F1")
        for point in found["curve"]:
            bar = "█" * round(_BAR * point["f1"])
            click.echo(f"{point['documents']:9,}  {100 * point['f1']:5.1f}  {bar}")
        click.echo(f"Twice as many labels are likely to add about {100 * found['gain']:.1f} to F1.")
    if output:
        click.echo(printable(f"Wrote {output}: {len(suspects):,} texts to check"), err=True)


def _print_suspect(suspect: dict[str, Any]) -> None:
    """Its text, and the entities that only one side has."""
    gold, model = (
        [(e["start"], e["text"], e["label"]) for e in suspect[key]]
        for key in ("entities", "predicted")
    )
    click.echo(printable(f"{suspect['score']:.2f}  {suspect['text']}"))
    for side, own, other in (("gold ", gold, model), ("model", model, gold)):
        only = "; ".join(f"{each[1]} {each[2]}" for each in own if each not in other)
        click.echo(printable(f"      {side}  {only or '-'}"))
    click.echo()
