"""Folders that this product writes: versioned, staged beside their place, renamed when whole."""

import ctypes
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lattice.errors import LatticeError

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Kind:
    """A kind of stored folder, known by a JSON record that names its format and version."""

    name: str
    record: str  # the record's file name
    version: int  # the newest format version that this release reads, and the one it writes
    entries: frozenset[str]  # every other top-level name that such a folder may hold
    made_by: str  # the command that makes one

    @property
    def format(self) -> str:
        return f"flat-lattice {self.name}"

    def write(self, folder: Path, fields: Mapping[str, Any]) -> None:
        record = {"format": self.format, "format_version": self.version, **fields}
        write_text(folder / self.record, json.dumps(record, ensure_ascii=False, indent=2) + "\n")

    def read(self, folder: Path) -> dict[str, Any]:
        path = folder / self.record
        cure = f"Give a folder made by `{self.made_by}`."
        if not path.is_file():
            cause = f"not a {self.name}: it has no {self.record}"
            raise LatticeError(cause if folder.exists() else "no such folder", cure, folder)
        try:
            record = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise self.damaged(path, str(error)) from None
        if not isinstance(record, dict) or record.get("format") != self.format:
            raise LatticeError(f"not the record of a flat-lattice {self.name}", cure, path)
        version = record.get("format_version")
        if not isinstance(version, int) or version < 1:
            raise self.damaged(path, "it names no format version")
        if version > self.version:
            raise LatticeError(
                f"this {self.name} has format version {version}, "
                f"and this release reads up to version {self.version}",
                "Upgrade flat-lattice.",
                path,
            )
        return record

    def damaged(self, path: Path, detail: str) -> LatticeError:
        cure = f"Copy the {self.name} again, or make it again with `{self.made_by}`."
        return LatticeError(f"damaged ({detail})", cure, path)

    def holds(self, folder: Path) -> bool:
        """Whether `folder` is one of this kind, of any version."""
        try:
            return bool(json.loads((folder / self.record).read_bytes())["format"] == self.format)
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return False

    def check_replaceable(self, target: Path) -> None:
        """Refuse a target that holds anything this product did not write."""
        with suppress(OSError):  # there is no current folder
            if Path.cwd().is_relative_to(target.resolve()):
                cause = f"the {self.name} would replace the folder that this command runs in"
                raise LatticeError(cause, "Name a folder within it, as with -o out.", target)
        if not target.exists() or (target.is_dir() and not any(target.iterdir())):
            return
        if not self.holds(target):
            raise LatticeError(
                f"exists and is not a {self.name}, so it will not be replaced",
                "Choose another place with -o, or remove it yourself.",
                target,
            )
        ours = {*self.entries, self.record, ".DS_Store"}
        if foreign := sorted({entry.name for entry in target.iterdir()} - ours):
            raise LatticeError(
                f"holds {', '.join(foreign[:3])}, which replacing the {self.name} would delete",
                "Move that elsewhere, or choose another place with -o.",
                target,
            )


def staging_folder(target: Path) -> Path:
    target = target.resolve()
    return target.with_name(f".{target.name}.staging")


@contextmanager
def staged(target: Path, kind: Kind, *, resumable: bool = False) -> Iterator[Path]:
    """Yield a folder to fill; it takes `target`'s place when the block ends without an error.

    A `resumable` staging folder outlives a failure, and is handed back as it was on the next try.
    """
    from filelock import FileLock, Timeout

    kind.check_replaceable(target)
    stage = staging_folder(target)
    stage.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{stage}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        cure = "Wait for it to end, or choose another place with -o."
        raise LatticeError(f"another process is writing this {kind.name}", cure, target) from None
    try:
        if not resumable:
            remove(stage)
        stage.mkdir(exist_ok=True)
        yield stage
        kind.check_replaceable(target)
        _put_in_place(stage, target.resolve())
    finally:
        if not resumable:
            remove(stage)
        with suppress(OSError):
            stage.rmdir()  # only if empty
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def _put_in_place(stage: Path, target: Path) -> None:
    old = target.with_name(f".{target.name}.old")
    remove(old)
    if not target.exists():
        stage.rename(target)
    elif _exchange(stage, target):
        stage.rename(old)
    else:
        target.rename(old)
        stage.rename(target)
    remove(old)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can, so that neither name is ever missing."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_cwd, rename_exchange = -100, 2
    return bool(swap and swap(at_cwd, bytes(first), at_cwd, bytes(second), rename_exchange) == 0)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write; it is renamed to `path` when the block ends without an error."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(text.encode())


def link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy(source, target)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    """The user's cache folder for this product; LATTICE_CACHE overrides it."""
    if chosen := os.environ.get("LATTICE_CACHE"):
        return Path(chosen).expanduser()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "flat-lattice"
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or Path.home() / ".cache") / "flat-lattice"
