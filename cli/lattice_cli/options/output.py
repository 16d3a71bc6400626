"""Where `predict` writes, and in which format."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from lattice.errors import LatticeError
from lattice.io.files import StrPath

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace an output even if it holds work that would be lost."
)


def refuse_inputs(output: Path, inputs: Iterable[StrPath], flag: str = "-o") -> None:
    """Refuse to replace a file that the command reads, by whatever name it is reached."""
    if output.is_dir():
        raise LatticeError("a folder, where a file is needed", "Name a file in it.", output)
    if not output.is_file():
        return
    places = [place.stat() for place in (output, *output.resolve().parents)]
    for each in inputs:
        with suppress(OSError):  # an input that cannot be opened is reported when it is read
            status = os.fstat(sys.stdin.fileno()) if each == "-" else Path(each).stat()
            if any(os.path.samestat(status, place) for place in places):
                name = "standard input" if each == "-" else each
                cause = f"the output would replace a file that is read from {name}"
                raise LatticeError(cause, f"Give {flag} another name.", output)
