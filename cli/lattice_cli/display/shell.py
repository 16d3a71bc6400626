"""Commands for the user to copy into their shell."""

import re
import shlex
import sys

from lattice_cli.display.terminal import printable


def command_line(*words: object) -> str:
    return " ".join(map(_quoted, map(str, words)))


def print_next(*arguments: object) -> None:
    """Suggest the `lattice` command for the user's next step."""
    print(printable(f"Next: {command_line('lattice', *arguments)}"), file=sys.stderr)


def _quoted(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    # cmd knows only double quotes, which a path on Windows cannot hold.
    return word if re.fullmatch(r"[\w:./\\-]+", word) else f'"{word}"'
