"""`lattice inspect`"""

import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from lattice.corpus.options import ReadOptions
from lattice.errors import LatticeError, no_effect
from lattice_cli.display.terminal import print_json
from lattice_cli.options import corpus_options, language_option, lexicon_options, overwrite_option

if TYPE_CHECKING:
    from lattice.corpus.documents import Document
    from lattice.report.inspection import Inspection

log = logging.getLogger("lattice")

ON_TERMINAL = 20  # samples drawn on a terminal when there is no --limit
_FILE_NAME = re.compile(r"\S{1,255}\.[a-z]{2,8}")


@click.command("inspect", short_help="Show samples with their matched words and gold entities.")
@click.argument("inputs", nargs=-1, metavar="DATA | --gaz FILE [TEXT|FILE]...")
@click.option("--split", metavar="NAME", help="Only train, dev or test.  [default: all]")
@click.option(
    "--index",
    type=click.IntRange(min=0),
    metavar="N",
    help="Only sample N, from 0, of --split or of the first split.",
)
@click.option("--grep", metavar="TEXT", help="Only samples whose text holds TEXT.")
@click.option("--limit", type=click.IntRange(min=0), metavar="N", help="At most N samples.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per sample.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write one self-contained page instead.",
)
@language_option
@overwrite_option
@lexicon_options
@corpus_options
def command(
    inputs: tuple[str, ...],
    split: str | None,
    index: int | None,
    grep: str | None,
    limit: int | None,
    as_json: bool,
    html: Path | None,
    language: str,
    overwrite: bool,
    **options: Any,
) -> None:
    """Show samples, with the lexicon words that match and the gold entities.

    DATA is a dataset. With --gaz, any text is matched instead: each argument is a corpus if a file
    or folder has that name, and otherwise a text. With none, lines are read from standard input.
    """
    from lattice.io.outputs import writing
    from lattice.report.inspection import inspect

    if as_json and html:
        raise click.UsageError("Give --json or --html, not both.")
    if language != "en" and not html:
        raise click.UsageError("--language is the language of a page, so it needs --html.")
    if overwrite and html in (None, Path("-")):
        raise click.UsageError("--overwrite replaces a page's file, so it needs --html FILE.")
    read = [each for each in inputs or ["-"] if each == "-" or _exists(each)]
    read += [*options["gaz"], *options["exclude"]]
    if options["gaz"]:
        from lattice.lexicon.lexicon import Lexicon

        reading = asdict(ReadOptions.take(options))
        lexicon = Lexicon.open(options.pop("gaz"), **options)
        documents = _documents(inputs or ["-"], reading)
        found = inspect(
            documents, lexicon=lexicon, split=split, index=index, grep=grep, limit=limit
        )
    else:
        found = inspect(_dataset(inputs, options), split=split, index=index, grep=grep, limit=limit)

    if html == Path("-"):
        sys.stdout.write(found.to_html(language, title=_title(inputs)))
    elif html:
        with writing(html, overwrite=overwrite, inputs=read) as page:
            page.write_text(found.to_html(language, title=_title(inputs)), "utf-8")
        log.info("Wrote %s; open it in a browser.", html)
    elif not (_print_json(found) if as_json else _draw(found)) and limit != 0:
        log.info("%s", f"No sample holds {grep}." if grep else "There is no text to show.")


def _dataset(inputs: Sequence[str], options: dict[str, Any]) -> str:
    from lattice.dataset.manifest import DATASET

    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if given and option.name in options:
            raise click.UsageError(f"{option.opts[0]} needs --gaz: a dataset is already matched.")
    if len(inputs) != 1:
        raise click.UsageError("Give one dataset folder, or --gaz FILE to match texts and corpora.")
    if not _exists(Path(inputs[0], DATASET.record)):
        hint = "Give a folder made by `lattice build`, or --gaz FILE to match texts and corpora."
        raise LatticeError(f"not a dataset: there is no {DATASET.record} in it", hint, inputs[0])
    return inputs[0]


def _documents(inputs: Sequence[str], reading: dict[str, Any]) -> Iterator["str | Document"]:
    from lattice.corpus.reading import read_corpus
    from lattice.dataset.dataset import Dataset
    from lattice.dataset.manifest import DATASET

    if not any(each == "-" or (_exists(each) and not DATASET.holds(Path(each))) for each in inputs):
        for option in filter(reading.get, reading):
            log.warning(no_effect(option, "here, since no argument is a corpus file"))
    for given in inputs:
        if given == "-" and sys.stdin.isatty():
            log.info("Type one text per line; Ctrl-D ends.")
        if given != "-" and not _exists(given):
            if _FILE_NAME.fullmatch(given):
                log.warning("There is no file %s, so that is matched as a text.", given)
            yield given
        elif DATASET.holds(Path(given)):
            dataset = Dataset(given)
            for split in dataset.splits:
                yield from dataset.documents(split)
        else:
            yield from read_corpus(given, **reading)


def _exists(path: str | Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  Path.exists raises on a text too long for a name


def _title(inputs: Sequence[str]) -> str:
    """The names of the files among the arguments."""
    return ", ".join(Path(each).resolve().name for each in inputs if _exists(each))


def _print_json(inspection: "Inspection") -> bool:
    """Whether there was a sample."""
    sample = None
    for sample in inspection:
        print_json(sample.to_dict())
        sys.stdout.flush()  # whoever feeds standard input may be waiting for this line
    return sample is not None


def _draw(inspection: "Inspection") -> bool:
    """Whether there was a sample."""
    from lattice_cli.display.stacks import Stacker

    shorten = sys.stdout.isatty() and inspection.limit is None and inspection.splits
    stacker = Stacker()
    located = None
    for count, located in enumerate(inspection.located()):
        if shorten and count == ON_TERMINAL:
            log.info("These are the first %d; --limit N shows more, and a pipe gets all.", count)
            break
        sys.stdout.writelines(f"{line}\n" for line in stacker.lines(located))
        sys.stdout.flush()
    return located is not None
