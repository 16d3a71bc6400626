"""Commands for the user to copy into their shell."""

import re
import shlex
import sys


def command_line(*words: object) -> str:
    return " ".join(map(_quoted, map(str, words)))


def _quoted(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    # cmd knows only double quotes, which a path on Windows cannot hold.
    return word if re.fullmatch(r"[\w:./\\-]+", word) else f'"{word}"'
