"""Output folders: filled beside their place, and renamed when whole.

Only files that this product wrote are ever deleted. The others are called foreign, and are named
by their paths in the folder, with `/`. The path `.` says that it is not a folder at all.
"""

import ctypes
import errno
import gc
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lattice.errors import Hint, LatticeError
from lattice.io.files import sha256
from lattice.io.manifests import FolderFormat

_INSIDE = ".flat-lattice"  # begins the names of a staging folder and its like, inside their target

_LEFT_BY_SYSTEMS = r"(.*/)?(\.DS_Store|Thumbs\.db|\.nfs[0-9a-f]{16,})"
_HALF_WRITTEN = r"(.*/)?(\.[^/]+\.[0-9a-f]{8}\.partial|\.tmp\w{6})"  # the second is safetensors'
_LEXICON = r"(.*/)?lexicon/(lexicon\.json|[a-z0-9-]+\.bin)"
_SET_ASIDE = re.compile("[0-9a-f]{16}")


def staging_folder(target: Path) -> Path:
    """Beside `target`; or inside it, if it cannot be renamed, as a mounted volume cannot."""
    target = target.resolve()
    inside = target / f"{_INSIDE}.staging"
    fixed = target.is_dir() and (os.path.ismount(target) or not os.access(target.parent, os.W_OK))
    return inside if fixed or inside.is_dir() else target.with_name(f".{target.name}.staging")


def check_replaceable(target: Path, kind: FolderFormat, *, overwrite: bool = False) -> None:
    """Refuse a target where writing a `kind` would lose anything that we did not write.

    `overwrite` lets our own files go though they were edited. Other files are never deleted.
    """
    with suppress(FileNotFoundError, NotADirectoryError):
        target.stat()  # raises for a link that leads back to itself
    with suppress(OSError):  # there is no current folder
        if Path.cwd().is_relative_to(target.resolve()):
            cause = f"the {kind.name} would replace the folder that this command runs in"
            raise LatticeError(cause, Hint("Name a folder in it: {output}.", output="out"), target)
    stage = staging_folder(target)
    old = stage.with_suffix(".old")
    found = {
        target: _foreign_in_finished(target, kind),
        stage: foreign_in_staging(stage, kind),
        old: _foreign_in_old(old, kind),
    }
    for folder, names in found.items():
        if (name := next(names, None)) is None:
            continue
        cause = f"holds {name}, which writing the {kind.name} would delete"
        if name == "." or (folder == target and not kind.holds(target)):
            cause = f"exists and is not {kind.one}, so it will not be replaced"
        hint = Hint("Move or delete it yourself, or choose another {output}.", output=...)
        raise LatticeError(cause, hint, folder)
    if not overwrite and (name := next(_edited_files(target, kind), None)):
        cause = f"its {name} has changed since the {kind.name} was written"
        hint = Hint("Choose another {output}, or add {overwrite}.", output=..., overwrite=True)
        raise LatticeError(cause, hint, target)


@contextmanager
def staged(
    target: Path, kind: FolderFormat, *, resumable: bool = False, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a folder to fill; it takes `target`'s place when the block ends without an error.

    A `resumable` staging folder outlives a failure, and is handed back as it was on the next try.
    """
    check_replaceable(target, kind, overwrite=overwrite)
    stage = staging_folder(target)
    with locked(Path(f"{stage}.lock"), kind, target):
        try:
            if not resumable:
                remove(stage)
            stage.mkdir(exist_ok=True)
            yield stage
            check_replaceable(target, kind, overwrite=overwrite)
            _put_in_place(stage, target.resolve(), kind)
        finally:
            if not any(_foreign_in_old(old := stage.with_suffix(".old"), kind)):
                remove(old)
            if not resumable and not any(foreign_in_staging(stage, kind)):
                remove(stage)
            with suppress(OSError):
                stage.rmdir()  # only if empty


@contextmanager
def locked(path: Path, kind: FolderFormat, target: Path) -> Iterator[None]:
    """Hold the lock file `path`, so that no other process writes `target` meanwhile."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        hint = Hint("Wait for it to end, or choose another {output}.", output=...)
        raise LatticeError(f"another process is writing this {kind.name}", hint, target) from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def aside(stage: Path) -> Path:
    """A new folder for what is to be deleted when `staged` ends.

    Windows and NFS keep a file that is in use, so deleting may have to wait for a later run.
    """
    folder = stage.with_suffix(".old") / os.urandom(8).hex()
    folder.mkdir(parents=True)
    return folder


def remove(folder: Path) -> None:
    """Delete as much of a folder of ours as can be deleted."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # Windows deletes no read-only file
        for path in folder.rglob("*"):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(path.stat().st_mode | 0o200)
        shutil.rmtree(folder, ignore_errors=True)


def _foreign_in_old(old: Path, kind: FolderFormat) -> Iterator[str]:
    if old.is_symlink() or old.is_file():
        yield "."
    for entry in old.iterdir() if old.is_dir() else ():
        if not _SET_ASIDE.fullmatch(entry.name) or any(foreign_in_staging(entry, kind)):
            yield entry.name


def _put_in_place(stage: Path, target: Path, kind: FolderFormat) -> None:
    if stage.parent == target:
        return _move_entries(stage, target, kind)
    if not target.exists():
        return _rename(stage, target)
    (old := aside(stage)).rmdir()
    if _exchange(stage, target):
        return _rename(stage, old)
    try:
        _rename(target, old)
    except OSError as error:
        if error.errno != errno.EBUSY:  # a folder that is mounted from its own file system
            raise
        return _move_entries(stage, target, kind)
    try:
        return _rename(stage, target)
    except BaseException:
        old.rename(target)
        raise


def _move_entries(stage: Path, target: Path, kind: FolderFormat) -> None:
    """In an order that at any moment leaves only files that the record there accounts for."""
    old = aside(stage)
    for name in kind.entries:
        if (target / name).exists():
            shutil.move(target / name, old / name)
    for entry in sorted(stage.iterdir(), key=lambda entry: entry.name != kind.record):
        shutil.move(entry, target / entry.name)


def _rename(folder: Path, name: Path) -> None:
    """Windows renames no folder while a file in it is open or mapped."""
    with suppress(PermissionError):
        folder.rename(name)
        return
    gc.collect()  # unmaps the arrays that only a cycle of references keeps
    try:
        folder.rename(name)
    except PermissionError as error:
        hint = (
            "Check its permissions, close whatever has its files open, and run the command again."
        )
        raise LatticeError(f"cannot be renamed ({error.strerror})", hint, folder) from None


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can, so that neither name is ever missing."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_cwd, rename_exchange = -100, 2
    return bool(swap and swap(at_cwd, bytes(first), at_cwd, bytes(second), rename_exchange) == 0)


def _foreign_in_finished(folder: Path, kind: FolderFormat) -> Iterator[str]:
    """What the folder's own records do not account for."""
    ours: set[str] = set()
    if kind.holds(folder):
        ours = {*kind.unlisted, *_listed(folder / kind.record)}
        ours |= {f"lexicon/{name}" for name in _listed(folder / "lexicon" / "lexicon.json")}
        ours |= {f"{name.partition('/')[0]}/" for name in ours if "/" in name}
    stays = {f"{_INSIDE}.{name}" for name in ("staging", "staging.lock", "old")}
    if os.path.ismount(folder.resolve()):
        stays.add("lost+found")
    for name in _walk(folder.resolve(), skipped=stays):
        if name not in ours and not re.fullmatch(_LEFT_BY_SYSTEMS, name):
            yield name


def _edited_files(folder: Path, kind: FolderFormat) -> Iterator[str]:
    """The files that no longer have the hash that the folder's record gives."""
    for name, digest in _listed(folder / kind.record).items():
        if digest and (folder / name).is_file() and sha256(folder / name) != digest:
            yield name


def foreign_in_staging(folder: Path, kind: FolderFormat) -> Iterator[str]:
    """Unfinished work has no record yet, so its files are known by their names."""
    named = map(re.escape, [kind.record, *kind.entries])
    ours = "|".join([*named, kind.unfinished, _LEXICON, _HALF_WRITTEN, _LEFT_BY_SYSTEMS, ".*/"])
    return (name for name in _walk(folder, skipped=set()) if not re.fullmatch(ours, name))


def _listed(path: Path) -> dict[str, str | None]:
    """A record's own name and the files that it lists, each with its hash if that is given."""
    files: dict[str, str | None] = {path.name: None}
    with suppress(OSError, ValueError, RecursionError, AttributeError, KeyError, TypeError):
        record = json.loads(path.read_bytes()) if path.is_file() else {}
        files |= {f"{name}.bin": None for name in record.get("arrays", ())}
        files |= {str(name): digest for name, digest in record.get("sha256", {}).items()}
        for split in record.get("splits", {}).values():
            files |= {str(shard["path"]): shard.get("sha256") for shard in split["shards"]}
    return files


def _walk(path: Path, skipped: set[str], name: str = "") -> Iterator[str]:
    """Files and folders, lazily and at any depth. A folder's path ends in `/`."""
    if path.is_symlink():  # we write none
        yield f"{name} (a link)" if name else "."
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            if entry.name not in skipped:
                yield from _walk(entry, set(), f"{name}/{entry.name}".lstrip("/"))
        if name:
            yield f"{name}/"
    elif path.exists():
        yield name or "."
