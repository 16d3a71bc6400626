"""Results on standard output; progress, notes and warnings on standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from lattice import progress
from lattice.errors import spelled

if TYPE_CHECKING:
    from rich.console import Console

# Characters that a terminal would obey or break a line at, rather than show.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """`text` with its control characters, other than those in `keep`, spelled out as escapes."""
    return _CONTROLS.sub(lambda c: c[0] if c[0] in keep else json.dumps(c[0]).strip('"'), text)


def flag(name: str, value: Any) -> str:
    """An option that a `Hint` names, as it is typed in a shell."""
    if name == "settings" and value is not ...:
        values = {key: str(v).lower() if isinstance(v, bool) else v for key, v in value.items()}
        return " ".join(f"--set {key}={v}" for key, v in values.items())
    spelling = {"output": "-o", "settings": "--set"}.get(name, "--" + name.replace("_", "-"))
    return spelling if value is ... or value is True else f"{spelling} {value}"


def print_json(value: object) -> None:
    """One object on one line, with Chinese unescaped."""
    sys.stdout.write(printable(json.dumps(value, ensure_ascii=False)) + "\n")


def console(*, stderr: bool = False) -> "Console":
    """A rich console that takes users' text as text, never as markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A `Hint` is logged as the whole message, with no arguments.
        text = record.getMessage() if record.args else spelled(record.msg, flag)
        message = printable(text, keep="\n")
        if record.levelno >= logging.WARNING:
            prefix = "Warning: "
            message = (
                click.style(prefix, fg="yellow") if sys.stderr.isatty() else prefix
            ) + message
        print(message, file=sys.stderr, flush=True)


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's log messages and, on a terminal, its progress bars."""
    handler = _Messages()
    loggers = [logging.getLogger(name) for name in ("lattice", "lattice_train")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        if sys.stderr.isatty():
            with progress.watching(_bars()):
                yield
        else:
            yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


def _bars() -> progress.Watcher:
    from rich.progress import Progress

    bars = Progress(console=console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def bar(description: str, total: int | None) -> Iterator[progress.Advance]:
        from rich.markup import escape

        task = bars.add_task(escape(printable(description)), total=total)
        bars.start()
        try:
            yield lambda units: bars.advance(task, units)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    return bar
