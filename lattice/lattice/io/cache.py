"""The user's cache: its place, its limit, and which of its entries are in use.

An entry is a folder. The file ENTRY.used beside it names the files that it was made from, has the
time of its last use, and is held open by every process that is using it.
"""

import os
import re
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path

from lattice.errors import LatticeError
from lattice.io.folders import remove

LIMIT = "20GB"
MAX_ENTRIES = 256  # so that measuring the cache stays quick
# Entries whose first groups are equal were made from different states of the same files.
_NAMES = {
    "lexicons": r"([0-9a-f]{24})-[0-9a-f]{16}",
    "states": r"([0-9a-f]{32}-\d+)",
    "teachers": r"([0-9a-f]{32})",
}
_UNITS = {"MB": 1e6, "GB": 1e9, "TB": 1e12}


def cache_folder() -> Path:
    """The user's cache folder for this product; LATTICE_CACHE overrides it."""
    if chosen := os.environ.get("LATTICE_CACHE"):
        return Path(chosen).expanduser()
    return user_cache_path("flat-lattice", appauthor=False, opinion=False)


def cache_limit() -> float:
    """In bytes."""
    given = os.environ.get("LATTICE_CACHE_LIMIT") or LIMIT
    if not (size := re.fullmatch(r"(\d+\.?\d*) ?(?:([MGT])B?)?", given.strip().upper())):
        hint = "Give a size such as 500MB or 50GB."
        raise LatticeError(f"LATTICE_CACHE_LIMIT is {given!r}, which is not a size", hint)
    return float(size[1]) * _UNITS[f"{size[2] or 'G'}B"]


class Hold:
    """Keeps an entry from eviction until `release`, its own end, or the end of the process."""

    def __init__(self, entry: Path, sources: Iterable[Path] = ()) -> None:
        cache_limit()  # a wrong setting is refused before any work is done
        opened: list[IO[bytes]] = []
        self.release = weakref.finalize(self, lambda: [file.close() for file in opened])
        with suppress(OSError):  # nor can anything be evicted from a cache that is read-only
            entry.parent.mkdir(parents=True, exist_ok=True)
            while not opened or not os.fstat(opened[-1].fileno()).st_nlink:  # evicted meanwhile
                opened.append(entry.with_suffix(".used").open("a+b", buffering=0))
                _lock(opened[-1], shared=True)
            if not opened[-1].tell():
                opened[-1].write(b"".join(bytes(path.absolute()) + b"\0" for path in sources))
            os.utime(entry.with_suffix(".used"))


def trim() -> None:
    """Evict what can serve no more, then the least recently used entries beyond the limit."""
    room = cache_limit()
    requests: set[str] = set()
    kept: set[tuple[int, int]] = set()  # entries share files through hard links
    with suppress(OSError):
        for _, entry, request in sorted(_entries(), reverse=True):
            files = _files(entry)
            size = sum(files[file] for file in files.keys() - kept)
            useful = request not in requests and entry.is_dir() and _has_its_sources(entry)
            if (useful and size <= room and len(requests) < MAX_ENTRIES) or not evict(entry):
                room -= size
                kept.update(files)
                requests.add(request)


def evict(entry: Path) -> bool:
    """Delete an entry unless it is held. Datasets and models have their own links to its files."""
    marker = entry.with_suffix(".used")
    with suppress(OSError), marker.open("a+b") as file:
        _lock(file, shared=False)
        if sys.platform == "win32":
            file.close()
            marker.unlink()  # fails while any process has it open
        remove(entry)
        remove(entry.with_suffix(".staging"))
        entry.with_suffix(".lock").unlink(missing_ok=True)
        marker.unlink(missing_ok=True)
        return True
    return False


def _lock(file: IO[bytes], *, shared: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX | fcntl.LOCK_NB)


def _entries() -> Iterator[tuple[int, Path, str]]:
    """Each entry's last use, folder and request. Only names that we give count as entries."""
    for kind, pattern in _NAMES.items():
        root = cache_folder() / kind
        for name in {path.stem for path in root.glob("*")}:
            if found := re.fullmatch(pattern, name):
                marker = root / f"{name}.used"
                with suppress(OSError):  # another process has just evicted it
                    yield marker.stat().st_mtime_ns if marker.exists() else 0, root / name, found[1]


def _files(entry: Path) -> dict[tuple[int, int], int]:
    """The size of each file, by its identity."""
    paths = (f"{folder}/{name}" for folder, _, names in os.walk(entry) for name in names)
    with suppress(OSError):
        return {(s.st_dev, s.st_ino): s.st_size for s in map(os.lstat, paths)}
    return {}


def _has_its_sources(entry: Path) -> bool:
    with suppress(OSError):
        return all(map(os.path.exists, entry.with_suffix(".used").read_bytes().split(b"\0")[:-1]))
    return True
