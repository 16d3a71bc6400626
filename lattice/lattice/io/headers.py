"""Which row of a table is its header, and what each column or key is for.

Corpora, dictionaries and text to tag all choose by names, and by two rules. Where two readings
fit, the file is refused. What is not read is named once.
"""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from lattice.errors import Hint, LatticeError
from lattice.io.tables import MAX_TITLE, Row, Table, column_key

log = logging.getLogger(__name__)

# For each role, such as "text" or "label", a regular expression over `column_key(name)`.
Headings = Mapping[str, str]

NUMBER = re.compile(r"\s*[A-Za-z]{0,3}[-+]?\d[\d\s.,:/%-]*")  # or a code, a date or a time
# As in 名称（必填）, *名称 and 名称：
_REMARK = re.compile(r"(?<=.)[(（][^()（）]{,30}[)）]\Z|\A\*|[*:：]\Z")
CAPITALS = re.compile(r"[A-Z][A-Z_.-]+")


class ColumnError(LatticeError):
    """A file does not settle which column or key to read."""


@dataclass(frozen=True)
class Header:
    """The names of a table's columns. In a table that has no header, they are all empty."""

    names: tuple[str, ...]
    roles: tuple[str | None, ...]  # of each column, by its name
    start: int = 0  # `table.rows(start)` gives the rows below the header
    titles: tuple[Row, ...] = ()  # the rows above it

    @classmethod
    def none(cls, table: Table) -> "Header":
        width = max(table.widths, default=0)
        return cls(("",) * width, (None,) * width)

    def __bool__(self) -> bool:
        return self.start > 0

    def columns(self, role: str) -> list[int]:
        return [column for column, each in enumerate(self.roles) if each == role]


def role_of(name: str, headings: Headings) -> str | None:
    """The first role that has this heading, whatever its case, its spaces and a remark after it."""
    key = _REMARK.sub("", column_key(name))
    return next((role for role, pattern in headings.items() if re.fullmatch(pattern, key)), None)


def heading(name: str) -> str:
    """The pattern for a name that the user gave."""
    return re.escape(_REMARK.sub("", column_key(name)))


def find_header(table: Table, headings: Headings) -> Header:
    """The first row that holds a heading, or that has a name over a column of numbers.

    Rows that are narrower than it may stand above it, as titles. The first role of `headings` is
    the column that is looked for: a row that names it comes before any row that does not.
    """
    rows = [[cell.strip() for cell in row.cells] for row in table.head]
    main, first_full = next(iter(headings)), table.title_rows()
    candidates, widest = [], 0
    for place, cells in enumerate(rows[: MAX_TITLE + 1]):
        width, below = sum(map(bool, cells)), [row for row in rows[place + 1 :] if row != cells]
        columns = [(cell, [row[i] for row in below if row[i]]) for i, cell in enumerate(cells)]
        roles = [r for c, under in columns if (r := role_of(c, headings)) and _heads(c, under)]
        numbered = place == first_full and width > 1 and any(_over_numbers(*c) for c in columns)
        # One heading alone may be a word of a title, or a value further down.
        is_top = width > widest and (place >= first_full or (main in roles and not place))
        if len(roles) > 1 or (is_top and place <= max(first_full, 1) and (roles or numbered)):
            candidates.append((main not in roles, place))
        elif is_top and main in roles:
            candidates.append((False, place))
        widest = max(widest, width)
    return header_at(table, min(candidates)[1], headings) if candidates else Header.none(table)


def header_at(table: Table, place: int, headings: Headings) -> Header:
    """The header that is known to be `table.head[place]`."""
    names = tuple(cell.strip() for cell in table.head[place].cells[: table.widths[place]])
    roles = tuple(role_of(name, headings) for name in names)
    return Header(names, roles, place + 1, tuple(table.head[:place]))


def choose_column(
    names: Sequence[str],
    pattern: str,
    wanted: str | None = None,
    *,
    holds: str = "the text",
    option: str | None = "text_column",
    file: str | None = None,
) -> int | None:
    """The one column or key to read, or None if no name fits `pattern`.

    `wanted` is the user's choice by `option`: a name, or a number from 1. It must exist.
    """
    if wanted is None:
        found = [i for i, name in enumerate(names) if role_of(name, {holds: pattern})]
    else:
        found = (
            [i for i, name in enumerate(names) if name == wanted]
            or [i for i in range(len(names)) if str(i + 1) == wanted]
            or [i for i, name in enumerate(names) if role_of(name, {holds: heading(wanted)})]
        )
        if not found:
            raise unclear(f"no column is named {wanted!r}: there are", names, option, file)
    if len(found) > 1:
        cause = f"more than one column could hold {holds}:"
        raise unclear(cause, [names[i] for i in found], option, file)
    return found[0] if found else None


def unclear(cause: str, names: Iterable[str], option: str | None, file: str | None) -> ColumnError:
    """The refusal that shows the columns after `cause`, and says how to choose one."""
    hint: str = "Keep that heading on one column, and rename the others."
    if option:
        hint = Hint(f"Choose one with {{{option}}}, by name or by number from 1.", **{option: ...})
    return ColumnError(f"{cause} {listed(names)}", hint, file)


def name_unread(file: str, names: Sequence[str], what: str, hint: str = "") -> None:
    """Warn of the columns or keys that are not read as `what`, if there are any."""
    if names:
        log.warning("%s", f"{file}: not read as {what}: {listed(names)}. {hint}".rstrip())


def listed(names: Iterable[str]) -> str:
    shown = [repr(name if len(name) <= 40 else f"{name[:40]}…") for name in names if name.strip()]
    return ", ".join(shown[:20]) + (f" and {len(shown) - 20:,} more" if len(shown) > 20 else "")


def _heads(cell: str, below: Sequence[str]) -> bool:
    """Whether a heading is unlike the values below it: NAME over ORG and TITLE is a label."""
    capitals = bool(below) and all(map(CAPITALS.fullmatch, [cell, *below]))
    return cell not in below and not capitals


def _over_numbers(cell: str, below: Sequence[str]) -> bool:
    is_name = any(map(str.isalpha, cell)) and not NUMBER.fullmatch(cell) and "/" not in cell
    return is_name and bool(below) and all(map(NUMBER.fullmatch, below))
