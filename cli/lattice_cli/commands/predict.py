"""`lattice predict`"""

import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click
from click.core import ParameterSource

from lattice.corpus.options import SCHEMES, ReadOptions
from lattice_cli.display.terminal import printable
from lattice_cli.options.corpus import corpus_options
from lattice_cli.options.lexicon import lexicon_options
from lattice_cli.options.model import device_option, files_read, rule_options, split_option
from lattice_cli.options.output import FORMATS, format_of, refuse_inputs, whole

if TYPE_CHECKING:
    from lattice_train import Prediction, Tagger

_BEFORE_COMPILING = 60_000  # steps that Python takes sooner than numba loads
_JSON = ("json", "doccano", "label-studio")


@click.command("predict")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("source", metavar="[FILE|DATA]", default="-")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The file to write, such as out.xlsx or out.csv.  [default: standard output]",
)
@click.option(
    "--output-format",
    type=click.Choice(FORMATS),
    default="json",
    metavar="FORMAT",
    help=f"{', '.join(FORMATS)}.  [default: by the extension of -o, else json]",
)
@click.option(
    "--output-scheme",
    type=click.Choice(list(SCHEMES), case_sensitive=False),
    default="BIO",
    show_default=True,
    help="The tag scheme of columns and uer. With json, it adds each character's tag.",
)
@click.option(
    "--least-sure",
    type=click.IntRange(min=1),
    metavar="N",
    help="Write only the N texts that are most worth labelling, the least sure first.",
)
@rule_options
@split_option
@device_option
@corpus_options
@lexicon_options
def command(
    model: Path,
    source: str,
    output: Path | None,
    output_format: str,
    output_scheme: str,
    least_sure: int | None,
    split: str | None,
    **loading: Any,
) -> None:
    """Find the entities in a file, a table, a dataset, or lines on standard input.

    MODEL is a trained or exported model's folder, or a dictionary file with rows such as
    兰州大学,ORG. The words of --gaz files join its lexicon for this run, with no retraining.
    """
    reading = ReadOptions.take(loading)
    output = None if output == Path("-") else output
    form, tags = _chosen(output, output_format, output_scheme)
    if output:
        refuse_inputs(output, [source, model, *files_read(loading)])

    from lattice.corpus.writers import as_text, sheets
    from lattice.corpus.writers.results import Result
    from lattice.tagging.manifest import is_exported
    from lattice.tagging.reading import parts_of
    from lattice_train import Tagger

    tagger = Tagger.load(model, **loading)
    parts = parts_of(source, split, reading)
    if least_sure:
        parts = iter([tagger.least_sure(chain.from_iterable(parts), least_sure)])
    # An exported model's only kernels are small. Sorting by doubt has compiled them already.
    tag = _starting_soon(tagger) if is_exported(model) and not least_sure else tagger
    results = (
        [
            Result(document, found.to_dict()["entities"])
            for document, found in zip(part, tag([each.text for each in part]), strict=True)
        ]
        for part in parts
    )
    if output is None:
        _write(as_text(results, form, tagger.labels, tags), form, sys.stdout)
        return
    with whole(output) as path:
        if form == "xlsx":
            sheets.workbook(results, tagger.labels, path)
            return
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            _write(as_text(results, form, tagger.labels, tags), form, file)


def _starting_soon(tagger: "Tagger") -> Callable[[list[str]], list["Prediction"]]:
    """Tag the first few lines without waiting for numba."""
    from lattice.kernels import interpreted

    left = _BEFORE_COMPILING // (3 + len(tagger.labels)) ** 2  # in characters

    def tag(texts: list[str]) -> list["Prediction"]:
        nonlocal left
        left -= sum(map(len, texts))
        with interpreted() if left >= 0 else nullcontext():
            return tagger(texts)

    return tag


def _chosen(output: Path | None, form: str, scheme: str) -> tuple[str, str | None]:
    """The format and any tag scheme: each from its flag, or else from the file's extension."""
    source_of = click.get_current_context().get_parameter_source
    extension = output.suffix[1:].upper() if output else ""
    if source_of("output_format") is ParameterSource.DEFAULT:
        form = format_of(output)
    if form == "xlsx" and output is None:
        raise click.UsageError("A workbook needs a file. Add -o FILE.xlsx.")
    if source_of("output_scheme") is not ParameterSource.DEFAULT:
        if form not in ("json", "columns", "uer"):
            raise click.UsageError(f"{form} holds spans, not tags. Leave out --output-scheme.")
        return form, scheme
    form = "tsv" if (form, extension) == ("csv", "TSV") else form
    return form, extension if form == "columns" and extension in SCHEMES else None


def _write(parts: Iterable[str], form: str, file: TextIO) -> None:
    """Flush each part, so that a pipe's lines are answered as they arrive."""
    for text in parts:
        if form in _JSON:  # an escape is the same JSON, and no reader breaks a line at it
            text = printable(text, keep="\n")
        elif file.isatty():
            text = printable(text.replace("\r\n", "\n").removeprefix("\ufeff"), keep="\t\n")
        file.write(text)
        file.flush()
