"""A row of a table as its cells, whether a script or a spreadsheet wrote it."""

import re
from functools import cache


def cells(line: str, separator: str) -> list[str]:
    """Split at `separator`. Quotes count only around a whole cell, so `"` can be a token."""
    if '"' not in line:
        return line.split(separator)
    found = _cell(separator).findall(separator + line)
    return [inside.replace('""', '"') or plain for inside, plain in found]


@cache
def _cell(separator: str) -> re.Pattern[str]:
    mark = re.escape(separator)
    # A quote and a space begin the tokens of a quotation, as in `" 好 "`, not a quoted cell.
    return re.compile(
        rf'{mark}(?:"(?! (?!"(?:{mark}|\Z)))((?:[^"\t]|"")*+)" *+(?={mark}|\Z)|([^{mark}]*))'
    )
