"""The cells of an Excel or OpenDocument workbook, as text."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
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
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Value(str):
    """A number, a date or a truth value as text, which can be written back as what it was."""

    value: Any

    def __new__(cls, value: Any) -> Self:
        shown = str(value).upper() if isinstance(value, bool) else str(value)
        if isinstance(value, float):  # Excel shows 15 digits, and 3.0 as 3
            shown = f"{value:.0f}" if value.is_integer() and value < 1e21 else f"{value:.15g}"
        elif isinstance(value, datetime.datetime):
            shown = value.isoformat(" ", "seconds")
        text = super().__new__(cls, shown)
        text.value = value
        return text

    def __getnewargs__(self) -> tuple[Any]:
        return (self.value,)


def is_workbook(member: Member) -> bool:
    return _SIGNATURE.match(member.stream.peek()) is not None


def sheets(member: Member) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Each visible sheet's name and rows, from cell A1."""
    from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum, load_workbook

    content = member.stream.read(MAX_BYTES + 1)
    try:
        if excess := _excess(content):
            hint = "Save the sheet as CSV, which has no such limit, or delete any stray cells."
            raise LatticeError(f"the workbook is over the limit of {excess}", hint, member.name)
        book = load_workbook(io.BytesIO(content))
        for each in book.sheets_metadata:
            if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible:
                rows = book.get_sheet_by_name(each.name).to_python(skip_empty_area=False)
                yield each.name, ([c if type(c) is str else Value(c) for c in r] for r in rows)
    except (CalamineError, *_DAMAGE) as error:
        # Word's files and Thumbs.db begin as .xls does, and in a folder they are only passed over.
        named = member.name.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods"))
        raise (LatticeError if named else NotTextError)(
            f"cannot be read as a workbook ({error})",
            "Open it in Excel, and save it as .xlsx or CSV with no password.",
            member.name,
        ) from None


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
        cells += rows * sum((c - 64) * 26**i for i, c in enumerate(last[::-1]))
        if cells > MAX_CELLS:
            return f"{MAX_CELLS:,} cells: the values of a sheet reach {last.decode()}{rows}"
        used = (int(cell[1]) for cell in _SHARED.finditer(sheet))
        text += sum(lengths[index] for index in used if index < len(lengths))
        if text > MAX_BYTES:
            return f"{too_large} of text"
    return None
