"""The command group, and the one place where failures become messages."""

import errno
import io
import sys
from importlib import import_module
from typing import Any

import click

from lattice.errors import LatticeError
from lattice_cli.process import cleaning_up_when_stopped, restart_in_utf8, tune_process

# The user's steps, in order. Each command is the module of that name, which defines `command`.
STEPS = {
    "Prepare a lexicon": ("lexicon", "vectors"),
    "Build a dataset, and look at it": ("build", "inspect", "check"),
    "Train a model, and score it": ("pretrain", "train", "evaluate", "compare", "audit"),
    "Tag new text": ("predict",),
    "Deploy a model": ("export", "serve"),
}
COMMANDS = tuple(name for names in STEPS.values() for name in names)
RUN_A_MODEL = {"pretrain", "train", "evaluate", "compare", "audit", "export", "predict", "serve"}
EXTRAS = {
    "torch": "train",
    "huggingface_hub": "train",
    "onnx": "export",
    "prometheus_client": "serve",
    "fastapi": "serve",
    "uvicorn": "serve",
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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for step, names in STEPS.items():
            with formatter.section(step):
                formatter.write_dl(
                    [
                        (name.ljust(width), command.get_short_help_str(limit=200))
                        for name in names
                        if (command := self.get_command(ctx, name))
                    ]
                )

    def invoke(self, ctx: click.Context) -> Any:
        from lattice_cli.display.terminal import flag, printable, reporting

        try:
            with reporting():
                return super().invoke(ctx)
        except (LatticeError, OSError, ModuleNotFoundError, MemoryError) as error:
            if _is_broken_pipe(error):
                raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None  # click ends quietly
            if (explained := _explain(error, ctx.invoked_subcommand)) is None:
                raise
            raise click.ClickException(printable(explained.message(flag), keep="\n")) from None


def _is_broken_pipe(error: Exception) -> bool:
    """Windows calls a write to a closed pipe an invalid argument."""
    codes = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)
    if not isinstance(error, OSError) or error.errno not in codes:
        return False
    return error.errno == errno.EPIPE or error.filename is None


def _explain(error: Exception, command: str | None) -> LatticeError | None:
    if isinstance(error, LatticeError):
        return error
    if isinstance(error, MemoryError):
        return LatticeError("out of memory", "Free some memory, or give less input at a time.")
    if isinstance(error, ModuleNotFoundError) and (extra := EXTRAS.get(error.name or "")):
        extra = "export" if command == "export" else extra  # which holds all that it needs
        hint = f'In a checkout of flat-lattice, run: pip install ".[{extra}]"'
        return LatticeError(f"this needs {error.name}, which is not installed", hint)
    if isinstance(error, OSError):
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
    restart_in_utf8()
    # Output is UTF-8 whatever the locale says.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    tune_process(runs_a_model=not RUN_A_MODEL.isdisjoint(sys.argv[1:2]))
    with cleaning_up_when_stopped():
        cli(prog_name="lattice")
