"""Which files of a folder this product wrote. No others are ever deleted.

Paths are relative to the folder, with `/`. The path `.` says that it is not a folder at all.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lattice.io.files import sha256
from lattice.io.manifests import FolderFormat

INSIDE = ".flat-lattice"  # begins the names of a staging folder and its like, inside their target

_LEFT_BY_SYSTEMS = r"(.*/)?(\.DS_Store|Thumbs\.db|\.nfs[0-9a-f]{16,})"
_HALF_WRITTEN = r"(.*/)?(\.[^/]+\.[0-9a-f]{8}\.partial|\.tmp\w{6})"  # the second is safetensors'
_LEXICON = r"(.*/)?lexicon/(lexicon\.json|[a-z0-9-]+\.bin)"


def foreign_in_finished(folder: Path, kind: FolderFormat) -> Iterator[str]:
    """What the folder's own records do not account for."""
    ours: set[str] = set()
    if kind.holds(folder):
        ours = {*kind.unlisted, *_listed(folder / kind.record)}
        ours |= {f"lexicon/{name}" for name in _listed(folder / "lexicon" / "lexicon.json")}
        ours |= {f"{name.partition('/')[0]}/" for name in ours if "/" in name}
    stays = {f"{INSIDE}.{name}" for name in ("staging", "staging.lock", "old")}
    if os.path.ismount(folder.resolve()):
        stays.add("lost+found")
    for name in _walk(folder.resolve(), skipped=stays):
        if name not in ours and not re.fullmatch(_LEFT_BY_SYSTEMS, name):
            yield name


def edited_files(folder: Path, kind: FolderFormat) -> Iterator[str]:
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
