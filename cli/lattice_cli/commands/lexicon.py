"""`lattice lexicon`: a lexicon's size, its words, and their neighbours."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from lattice.errors import no_effect
from lattice_cli.display.terminal import console, print_json, printable
from lattice_cli.options import count_option, lexicon_options

log = logging.getLogger("lattice")

_ENTRY_COUNTS = ("ids", "aliases", "patterns")
ORIGINS = {
    "file": "from a file",
    "lowercase": "from the lower-case form",
    "parts": "from the parts",
    "random": "random",
}


@click.command("lexicon")
@click.argument("arguments", nargs=-1, metavar="[LEXICON] [WORD]...")
@click.option("--prefix", metavar="TEXT", help="List the words that begin with this.")
@click.option("--neighbours", "--neighbors", metavar="WORD", help="List the nearest words.")
@count_option("--limit", "How many words to list.", 20)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")
@lexicon_options
def command(
    arguments: tuple[str, ...],
    prefix: str | None,
    neighbours: str | None,
    limit: int,
    as_json: bool,
    gaz: tuple[Path, ...],
    **options: Any,
) -> None:
    """Show a lexicon's size, look words up, or browse it.

    LEXICON is a vector file, a word list, a dictionary, a dataset or a model. With --gaz it is
    left out, and every argument is a word to look up.
    """
    from lattice.lexicon.lexicon import Lexicon

    source, words = (gaz, arguments) if gaz else (arguments[:1], arguments[1:])
    if bool(words) + (prefix is not None) + (neighbours is not None) > 1:
        raise click.UsageError("Give words, --prefix or --neighbours: one of them at a time.")
    limited = (
        click.get_current_context().get_parameter_source("limit") is ParameterSource.COMMANDLINE
    )
    if limited and prefix is None and neighbours is None:
        log.warning(no_effect("limit", "without --prefix or --neighbours"))
    lexicon = Lexicon.open(source, patterns=True, **options)
    footer = ""
    if prefix is not None:
        rows = lexicon.starting_with(prefix)
        entries = lexicon.look_up(lexicon.words(rows[:limit]))
        footer = f"{len(entries):,} of the {len(rows):,} words that begin with {prefix}"
    elif neighbours is not None:
        near = dict(lexicon.neighbours(neighbours, count=limit))
        entries = [entry | {"cosine": near[entry["word"]]} for entry in lexicon.look_up([*near])]
    elif words:
        entries = lexicon.look_up(words)
    else:
        (print_json if as_json else _show_report)(lexicon.report)
        return
    if as_json:
        for entry in entries:
            print_json(entry)
    else:
        _show_entries(entries, footer)


def origins(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {ORIGINS[origin]}" for origin, count in counts.items() if count)


def read_as(source: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, (source[key] for key in ("format", "encoding", "compression"))))


def _show_report(report: dict[str, Any]) -> None:
    folds = [f"--{name.replace('_', '-')}" for name, value in report.items() if value is True]
    settings = " ".join([f"--normalize {report['normalize']}", *folds])
    print(f"{report['words']:,} words x {report['dim']} ({settings})")
    print(f"Vectors: {origins(report['origins']) or 'none'}")
    for name, table in report["tables"].items():
        source = printable(table["name"] or "the one-character words")
        print(f"{name.capitalize()}: {table['words']:,} x {table['dim']}, from {source}")
    print()
    rows = [
        [
            source["name"],
            read_as(source),
            f"{source['words']:,}",
            ", ".join(f"{source[key]:,} {key}" for key in _ENTRY_COUNTS if key in source),
            ", ".join(
                f"{count:,} {reason.replace('_', ' ')}"
                for reason, count in (source["skipped"] | source["repaired"]).items()
            ),
        ]
        for source in report["sources"]
    ]
    _show_table(["file", "read as", "words", "with", "skipped or repaired"], rows)
    rows = [
        [label, source["name"], f"{count:,}"]
        for source in report["sources"]
        for label, count in source.get("labels", {}).items()
    ]
    if rows:
        print()
        _show_table(["label", "file", "words"], rows)


def _show_entries(entries: Sequence[dict[str, Any]], footer: str) -> None:
    rows = [
        [entry["word"], "", "not in the lexicon"]
        if entry["row"] is None
        else [
            entry["word"],
            str(entry["row"]),
            ORIGINS[entry["origin"]],
            ", ".join(entry["sources"]),
            *(", ".join(entry[key]) for key in ("labels", "ids") if key in entry),
            *([f"{entry['cosine']:.3f}"] if "cosine" in entry else []),
        ]
        for entry in entries
    ]
    if rows:
        extra = [key for key in ("labels", "ids", "cosine") if key in entries[0]]
        _show_table(["word", "row", "vector", "files", *extra], rows)
    if footer:
        print(printable(footer))


def _show_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        is_number = heading in ("row", "words", "cosine")
        table.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table)
