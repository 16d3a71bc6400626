"""The JSON record that names a stored folder's format and version."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from lattice.errors import LatticeError
from lattice.io.files import write_text

T = TypeVar("T")

# Field types for a record's schema.
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
Positive = Annotated[int, msgspec.Meta(ge=1, lt=1 << 62)]
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*\Z")]  # never outside its folder

_RECORDS = ("manifest.json", "model.json", "export.json", "backbone.json", "lexicon.json")


def kind_of(folder: Path) -> str:
    """What a folder that we wrote is, such as "a dataset"; and "" for any other."""
    for record in (folder / name for name in _RECORDS):
        if os.path.isfile(record):  # noqa: PTH113 (unlike Path's, it is silent on a closed folder)
            with record.open("rb") as file:
                if found := re.search(b'"format": "flat-lattice ([a-z ]+)"', file.read(200)):
                    return _one(found[1].decode())
    return ""


def _one(name: str) -> str:
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


@dataclass(frozen=True)
class FolderFormat:
    """A kind of stored folder, known by a JSON record that names its format and version."""

    name: str
    record: str  # the record's file name
    version: int  # the newest format version that this release reads, and the one it writes
    entries: frozenset[str]  # every other top-level name that such a folder may hold
    made_by: str  # the command that makes one
    unlisted: frozenset[str] = frozenset()  # the files that its record does not list
    unfinished: str = ""  # a regular expression for its other paths while it is being written

    @property
    def format(self) -> str:
        return f"flat-lattice {self.name}"

    @property
    def one(self) -> str:
        return _one(self.name)

    def write(self, folder: Path, fields: Mapping[str, Any]) -> None:
        record = {"format": self.format, "format_version": self.version, **fields}
        write_text(folder / self.record, json.dumps(record, ensure_ascii=False, indent=2) + "\n")

    def load(self, folder: Path, schema: type[T]) -> T:
        """The record as `schema`: a msgspec Struct, a dataclass or a TypedDict."""
        return self.validate(folder, self.read(folder), schema)

    def validate(self, folder: Path, value: object, schema: type[T], key: str = "") -> T:
        """`value`, which is the record or its part under `key`, as `schema`.

        A wrong type, a number out of range, a missing key or a ValueError from `__post_init__` is
        damage. A key unknown to a Struct with `forbid_unknown_fields` is a newer release's.
        """
        try:
            return msgspec.convert(value, schema)
        except msgspec.ValidationError as error:
            found, _, place = str(error).replace("`", "").partition(" - at ")
        except UnicodeEncodeError:  # msgspec's answer to a lone surrogate where no text belongs
            found, place = "A value is not of its type", ""
        place = (key + place.removeprefix("key in ").removeprefix("$")).strip(".")
        if field := re.fullmatch(r"Object (missing required|contains unknown) field (.*)", found):
            place = f"{place}.{field[2]}".strip(".")
            if field[1] == "contains unknown":
                cause = f"this {self.name} has {place}, which this release does not know"
                raise LatticeError(cause, "Upgrade flat-lattice.", folder / self.record)
            raise self.damaged(folder / self.record, f"{place} is missing")
        found = re.sub(r"Expected str matching regex .*", "it holds a name not allowed", found)
        detail = f"{place} is wrong: {found[0].lower()}{found[1:]}" if place else found
        raise self.damaged(folder / self.record, detail)

    def read(self, folder: Path) -> dict[str, Any]:
        """The record as it is stored, with only its format and version checked."""
        path = folder / self.record
        hint = f"Give a folder made by `{self.made_by}`."
        if not path.is_file():
            other = kind_of(folder)
            cause = f"not {self.one}" + (
                f", but {other}" if other else f": it has no {self.record}"
            )
            raise LatticeError(cause if folder.exists() else "no such folder", hint, folder)
        try:
            record = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise self.damaged(path, str(error)) from None
        if not isinstance(record, dict) or record.get("format") != self.format:
            raise LatticeError(f"not the record of a flat-lattice {self.name}", hint, path)
        version = record.get("format_version")
        if type(version) is not int or version < 1:
            raise self.damaged(path, "format_version is missing or wrong")
        if version > self.version:
            raise LatticeError(
                f"this {self.name} has format version {version}, "
                f"and this release reads up to version {self.version}",
                "Upgrade flat-lattice.",
                path,
            )
        return record

    def damaged(self, path: Path, detail: str) -> LatticeError:
        hint = f"Copy the {self.name} again, or make it again with `{self.made_by}`."
        return LatticeError(f"damaged ({detail})", hint, path)

    def holds(self, folder: Path) -> bool:
        """Whether `folder` is one of this kind, of any version."""
        try:
            path = folder / self.record
            return path.is_file() and json.loads(path.read_bytes())["format"] == self.format
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return False
