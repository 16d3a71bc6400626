"""The cells of an Excel or OpenDocument workbook, as text."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any, Self

from lattice.errors import LatticeError
from lattice.io.archives import Member
from lattice.io.text import NotTextError

# A sheet is read whole, as a rectangle, so these bound the memory.
MAX_BYTES = 256 << 20  # of the file, of what it unpacks to, and of its cells' text
MAX_CELLS = 10_000_000  # in all; a sheet's run from A1 to its last filled row and column

_SIGNATURE = re.compile(
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # .xls, and any workbook with a password
    rb"|(?=PK\x03\x04).*?PK\x03\x04.{26}xl/"
    rb"|PK\x03\x04.{26}mimetypeapplication/vnd\.oasis\.opendocument\.spreadsheet",
    re.DOTALL,
)
_PLACE = re.compile(rb""" r=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]*>(?!</)""")  # of a filled cell
_SHARED = re.compile(rb""" t=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,10})""")
# A cell with a formula or an error: its attributes, and its saved value if it has one.
_COMPUTED = re.compile(
    rb"<c ([^<>]*+)(?<!/)>\s*+(?=<f\b|<v>#)"
    rb"(?:<f\b[^<>]*+>(?:[^<]*+</f>)?)?\s*+(?:<v>([^<]*))?"
)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, SyntaxError)
_TIMES = (datetime.date, datetime.datetime)


class Value(str):
    """A number, a date or a truth value as text, which can be written back as what it was."""

    value: Any

    def __new__(cls, value: Any) -> Self:
        shown = str(value).upper() if isinstance(value, bool) else str(value)
        if isinstance(value, float):  # Excel shows 15 digits, then zeros; and 3.0 as 3
            shown = f"{value:.15g}"
            if value.is_integer() and abs(value) < 1e21:
                shown = str(value := int(Decimal(shown)))
        elif isinstance(value, datetime.datetime):
            shown = value.isoformat(" ", "seconds")
        text = super().__new__(cls, shown)
        text.value = value
        return text

    @classmethod
    def exactly(cls, value: Any) -> Self | None:
        """The value, if a cell can hold it with its type and its digits."""
        if type(value) in _TIMES:
            fits = value.year >= 1900 and not getattr(value, "tzinfo", None)
        else:
            fits = type(value) in (bool, int, float) and abs(value) < 1e15
        return cls(value) if fits else None

    def __getnewargs__(self) -> tuple[Any]:
        return (self.value,)


def is_workbook(member: Member) -> bool:
    return _SIGNATURE.match(member.stream.peek()) is not None


def sheets(member: Member) -> Iterator[tuple[str, Iterator[list[str]], str]]:
    """Each visible sheet's name, its rows from cell A1, and any warning about its cells."""
    from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum, load_workbook

    content = member.stream.read(MAX_BYTES + 1)
    try:
        if excess := _excess(content):
            hint = "Save the sheet as CSV, which has no such limit, or delete any stray cells."
            raise LatticeError(f"the workbook is over the limit of {excess}", hint, member.name)
        book = load_workbook(io.BytesIO(content))
        valueless = _valueless(content)
        for each in book.sheets_metadata:
            if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible:
                rows = book.get_sheet_by_name(each.name).to_python(skip_empty_area=False)
                warning = _empty(rows, valueless[each.name]) if each.name in valueless else ""
                texts = ([c if type(c) is str else Value(c) for c in row] for row in rows)
                yield each.name, texts, warning
    except (CalamineError, *_DAMAGE) as error:
        # Word's files and Thumbs.db begin as .xls does, and in a folder they are only passed over.
        named = member.name.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods"))
        raise (LatticeError if named else NotTextError)(
            f"cannot be read as a workbook ({error})",
            "Open it in Excel, and save it as .xlsx or CSV with no password.",
            member.name,
        ) from None


def _valueless(content: bytes) -> dict[str, dict[str, str]]:
    """By sheet, the cells of an .xlsx file with an error, or a formula that nothing calculated.

    calamine does not tell them from empty cells.
    """
    from xml.etree.ElementTree import fromstring

    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    index, links = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    if archive is None or not {index, links} <= (names := set(archive.namelist())):
        return {}
    targets = {link.get("Id"): link.get("Target", "") for link in fromstring(archive.read(links))}
    book, found = fromstring(archive.read(index)), dict[str, dict[str, str]]()
    # A program that leaves the calculation to Excel may save 0 for every formula.
    pending = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        target = next((targets.get(id, "") for k, id in sheet.items() if k.endswith("}id")), "")
        path = target[1:] if target.startswith("/") else f"xl/{target}"
        for attributes, value in _COMPUTED.findall(archive.read(path) if path in names else b""):
            given = dict(re.findall(r"""(\w+)=["']([^"']*)""", attributes.decode()))
            if given.get("t") == "e":
                what = value.decode()
            elif given.get("t") != "str" and (not value or (pending and value == b"0")):
                what = "a formula that was never calculated"
            else:
                continue
            found.setdefault(sheet.get("name", ""), {})[given.get("r", "a cell")] = what
    return found


def _empty(rows: list[list[Any]], cells: dict[str, str]) -> str:
    """Empty the cells that have no value, and give the warning that names them."""
    for place in filter(None, map(re.compile(r"([A-Z]+)(\d+)").fullmatch, cells)):
        with suppress(IndexError):
            rows[int(place[2]) - 1][_column_number(place[1].encode()) - 1] = ""
    shown = "; ".join(f"{place}: {what}" for place, what in islice(cells.items(), 5))
    cause = f"cells that have no value, read as empty: {len(cells):,} ({shown})"
    return f"{cause}. Open the workbook in Excel, mend them, and save it."


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * int(26**i) for i, letter in enumerate(letters[::-1]))


def _excess(content: bytes) -> str | None:
    """The limit that a workbook passes. calamine would end the process for lack of memory."""
    too_large = f"{MAX_BYTES >> 20} MiB"
    if len(content) > MAX_BYTES or not content.startswith(b"PK"):
        return too_large if len(content) > MAX_BYTES else None
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(info.file_size for info in archive.infolist()) > MAX_BYTES:
        return f"{too_large} when unpacked"
    names = archive.namelist()
    strings = b"".join(archive.read(n) for n in names if n.lower().endswith("sharedstrings.xml"))
    lengths = [len(string) for string in re.split(rb"</(?:\w+:)?si>", strings)]
    cells = text = 0
    for sheet in (archive.read(name) for name in names if name.endswith(".xml")):
        rows, letters = 0, {b"A"}
        for place in _PLACE.finditer(sheet):
            letters.add(place[1])
            rows = max(rows, int(place[2]))
        last = max(letters, key=lambda column: (len(column), column))
        cells += rows * _column_number(last)
        if cells > MAX_CELLS:
            return f"{MAX_CELLS:,} cells: the values of a sheet reach {last.decode()}{rows}"
        used = (int(cell[1]) for cell in _SHARED.finditer(sheet))
        text += sum(lengths[index] for index in used if index < len(lengths))
        if text > MAX_BYTES:
            return f"{too_large} of text"
    return None
