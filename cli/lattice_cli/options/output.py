"""Where `predict` writes, and in which format."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from lattice.errors import LatticeError
from lattice.io.files import StrPath, replacing

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace an output even if it holds work that would be lost."
)

FORMATS = ("json", "columns", "uer", "csv", "xlsx", "doccano", "label-studio")

_BY_EXTENSION = {
    **{".csv": "csv", ".tsv": "csv", ".xlsx": "xlsx"},
    **dict.fromkeys((".conll", ".bio", ".bmes", ".bioes", ".bilou"), "columns"),
}
# JSON lines under one of these names would be a file that nothing opens.
_NOT_WRITTEN = (".xls", ".xlsm", ".ods", ".parquet", ".html", ".zip", ".gz", ".bz2", ".xz")


def format_of(output: Path | None) -> str:
    extension = output.suffix.lower() if output else ""
    if extension in _NOT_WRITTEN:
        hint = "End the name in .jsonl, .csv or .xlsx, or give --output-format."
        raise LatticeError(f"{extension} files are not written", hint, output)
    return _BY_EXTENSION.get(extension, "json")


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


@contextmanager
def whole(output: Path) -> Iterator[Path]:
    """The path to write, so that `output` never holds half a result."""
    if output.exists() and not output.is_file():  # a pipe or a device, which must stay one
        yield output
        return
    target = output.resolve() if output.is_symlink() else output
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as partial:
        partial.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield partial
