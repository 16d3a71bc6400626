"""The command group, and the one place where failures become messages."""

import errno
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from lattice.errors import LatticeError

# Each is the module of that name, which defines `command`. In the order of the work.
COMMANDS = ("build", "inspect", "check", "train", "evaluate", "predict", "lexicon", "vectors")
EXTRAS = {
    "torch": "train",
    "huggingface_hub": "train",
    "dask": "cluster",
    "distributed": "cluster",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"lattice_cli.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from lattice_cli.display.terminal import flag, printable, reporting

        try:
            with reporting():
                return super().invoke(ctx)
        except (LatticeError, OSError, ModuleNotFoundError, MemoryError) as error:
            if (explained := _explain(error)) is None:
                raise
            raise click.ClickException(printable(explained.message(flag), keep="\n")) from None


def _explain(error: Exception) -> LatticeError | None:
    if isinstance(error, LatticeError):
        return error
    if isinstance(error, MemoryError):
        return LatticeError("out of memory", "Free some memory, or give less input at a time.")
    if isinstance(error, ModuleNotFoundError) and (extra := EXTRAS.get(error.name or "")):
        hint = f'In a checkout of flat-lattice, run: pip install ".[{extra}]"'
        return LatticeError(f"this needs {error.name}, which is not installed", hint)
    if isinstance(error, OSError) and error.errno != errno.EPIPE:  # click ends quietly on that
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        hint = "Free some space" if full else "Check the path and its permissions"
        cause = error.strerror or str(error)
        return LatticeError(cause, f"{hint}, then run the command again.", error.filename)
    return None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="flat-lattice")
def cli() -> None:
    """Chinese named entity recognition with a lexicon: build lattices, train FLAT, tag text."""


def main() -> None:
    # Output is UTF-8 whatever the locale says.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads only spin
    cli(prog_name="lattice")
