"""Compile once: folders of arrays in the user's cache, named by what they were made from."""

import atexit
import hashlib
import logging
import os
import stat
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from lattice.errors import LatticeError
from lattice.io.cache import Hold, cache_folder, evict, trim
from lattice.io.folders import remove
from lattice.io.manifests import FolderFormat
from lattice.lexicon.arrays import Arrays, ArrayWriter, digest

log = logging.getLogger(__name__)

_REVISION = 1  # raise it when the same files come to compile differently
_SMALL = 1 << 20  # bytes that can be hashed without anyone noticing


def stamp(path: Path) -> str:
    """Something that changes when the file does, found without reading a big file."""
    found = path.stat()
    if not stat.S_ISREG(found.st_mode):
        return os.urandom(16).hex()  # a pipe is never the same twice
    with path.open("rb") as file:
        start = hashlib.sha256(file.read(_SMALL)).hexdigest()
    if found.st_size <= _SMALL:
        return start
    # The change time moves even when a copy puts the old modification time back.
    return f"{start} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def cached(
    kind: FolderFormat,
    request: object,
    stamps: object,
    files: Iterable[Path],
    compile_into: Callable[[ArrayWriter], Mapping[str, Any]],
) -> Arrays:
    """Open the entry for `request`, compiling it first if it is missing, stale or damaged.

    `request` is paths and options, and `stamps` the present state of its `files`; both are JSON.
    `compile_into` writes the arrays and returns the record's fields.
    """
    name = digest([_REVISION, kind.format, kind.version, request])[:24]
    entry = cache_folder() / "lexicons" / f"{name}-{digest(stamps)[:16]}"
    hold = Hold(entry, files)
    try:
        if (arrays := _sound(entry, kind)) is None:
            arrays = _compiled(_writable(entry.parent) / entry.name, kind, compile_into)
            trim()
    except BaseException:
        hold.release()
        evict(entry)
        raise
    weakref.finalize(arrays, lambda: hold.release())  # worker processes open it by its path
    return arrays


def _compiled(
    entry: Path, kind: FolderFormat, compile_into: Callable[[ArrayWriter], Mapping[str, Any]]
) -> Arrays:
    from filelock import FileLock

    with FileLock(entry.with_suffix(".lock")):
        if (found := _sound(entry, kind)) is not None:  # another process got there first
            return found
        remove(entry)
        remove(stage := entry.with_suffix(".staging"))
        stage.mkdir()
        writer = ArrayWriter(stage, kind)
        writer.finish(compile_into(writer))
        return Arrays(stage.rename(entry), kind)


def _sound(entry: Path, kind: FolderFormat) -> Arrays | None:
    try:
        arrays = Arrays(entry, kind)
        # The record was written last, so an array that is newer has been tampered with.
        written = (entry / kind.record).stat().st_mtime_ns
        arrays.verify(lambda file: file.st_size <= _SMALL or file.st_mtime_ns > written)
    except (LatticeError, OSError):
        return None
    return arrays


def _writable(root: Path) -> Path:
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        return _stand_in(root, error.strerror)
    return root


@cache
def _stand_in(root: Path, reason: str) -> Path:
    log.warning(
        "%s cannot be written (%s), so the lexicon is compiled for this run only. "
        "Set LATTICE_CACHE to a folder that can.",
        root,
        reason,
    )
    folder = Path(tempfile.mkdtemp(prefix="flat-lattice-"))
    atexit.register(remove, folder)
    return folder
