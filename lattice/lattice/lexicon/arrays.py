"""A folder of raw, read-only, hashed arrays, and the JSON record that describes them."""

import hashlib
import json
import math
import mmap
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.io.manifests import FolderFormat

Array = NDArray[Any]

_WRONG_HASH = "its SHA-256 is not the recorded one"
# These say where the content came from and how it was read, so the fingerprint leaves them out.
_PROVENANCE = ("sources", "tables", "entry-lines")


class Arrays(Mapping[str, Array]):
    """The arrays of a folder, memory-mapped unless they are compressed. They stay usable if the
    folder is then deleted."""

    def __init__(self, folder: Path, kind: FolderFormat) -> None:
        self.folder = folder.absolute()
        self.kind = kind
        self._record = record = kind.read(folder)
        self.checksum = digest([record.get("contents"), record.get("arrays")])
        # Before format 3, the fingerprint was the checksum.
        if record.get("checksum", record.get("fingerprint")) != self.checksum:
            raise kind.damaged(folder / kind.record, "it does not match its own checksum")
        self.fingerprint: str = record.get("fingerprint", "")
        self.fields: dict[str, Any] = record["contents"]
        self.descriptions: dict[str, dict[str, Any]] = record["arrays"]
        self._arrays: dict[str, Array] = {}
        self._files: dict[str, Array] = {}  # their bytes as stored, which is what is hashed
        self._stats: dict[str, os.stat_result] = {}
        for name, description in self.descriptions.items():
            self._map(name, description)

    def _map(self, name: str, description: Mapping[str, Any]) -> None:
        path, dtype, shape = self.path(name), np.dtype(description["dtype"]), description["shape"]
        if not (re.fullmatch(r"[a-z0-9-]+", name) and path.is_file()):
            raise self.kind.damaged(path, "it is missing")
        whole = math.prod(shape) * dtype.itemsize
        with path.open("rb") as file:
            stat = self._stats[name] = os.fstat(file.fileno())
            if stat.st_size != (size := description.get("zlib", whole)):
                raise self.kind.damaged(path, f"it has {stat.st_size:,} bytes, not {size:,}")
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
        self._files[name] = np.frombuffer(data, np.uint8)
        try:
            data = zlib.decompress(data, bufsize=whole) if "zlib" in description else data
            array = _unfiltered(data, dtype, description.get("filter"))
            self._arrays[name] = array.reshape(shape)
        except (zlib.error, ValueError):
            raise self.kind.damaged(path, "it cannot be decompressed") from None

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.bin"

    def verify(self, is_suspect: Callable[[os.stat_result], bool] = lambda _: True) -> None:
        """Hash the arrays whose files are suspect, and any that looks partly zeroed."""
        for name, array in self._arrays.items():
            if is_suspect(self._stats[name]) or _has_hole(array):
                self._check_hash(name)

    def copy_to(self, folder: Path) -> None:
        """A copy with the same record, and so with the same fingerprint and format version."""
        for name in self:
            self.copy_array(name, folder / f"{name}.bin")
        self.kind.write(folder, self._record)

    def copy_array(self, name: str, target: Path) -> None:
        """A hard link, if the file system can and it is still the file that was mapped."""
        with suppress(OSError):
            target.hardlink_to(self.path(name))
            if os.path.samestat(target.stat(), self._stats[name]):
                return
            target.unlink()
        self._check_hash(name)
        target.write_bytes(self._files[name].data)
        target.chmod(0o444)

    def _check_hash(self, name: str) -> None:
        if hashlib.sha256(self._files[name].data).hexdigest() != self.descriptions[name]["sha256"]:
            raise self.kind.damaged(self.path(name), _WRONG_HASH)


class ArrayWriter:
    """With `compress`, arrays take less room, but are read into memory when they are opened."""

    def __init__(self, folder: Path, kind: FolderFormat, *, compress: bool = False) -> None:
        self._folder = folder
        self._kind = kind
        self._compress = compress
        self._descriptions: dict[str, dict[str, Any]] = {}

    def add(self, name: str, dtype: type[np.generic], pieces: Iterable[Array]) -> None:
        """Write pieces end to end."""
        if not self._compress:
            self.add_mapped(name, dtype, pieces)
            return
        array = np.concatenate(list(pieces)).astype(np.dtype(dtype).newbyteorder("<"))
        filter, filtered = _filtered(array)
        data = zlib.compress(filtered)
        self.add_mapped(name, np.uint8, [np.frombuffer(data, np.uint8)])
        stored = {"dtype": array.dtype.str, "shape": list(array.shape)}
        self._descriptions[name] |= stored | {"zlib": len(data), "filter": filter}

    def add_mapped(self, name: str, dtype: type[np.generic], pieces: Iterable[Array]) -> None:
        """Never compressed. Each piece is hashed while the next is made, so none may change."""
        path = self._folder / f"{name}.bin"
        stored = np.dtype(dtype).newbyteorder("<")
        sha256, shape, hashing = hashlib.sha256(), [0], None
        with path.open("xb") as file, ThreadPoolExecutor(1) as hasher:
            for piece in pieces:
                piece = np.ascontiguousarray(piece, stored)
                if hashing:
                    hashing.result()
                hashing = hasher.submit(sha256.update, piece.data)
                file.write(piece.data)
                shape = [shape[0] + len(piece), *piece.shape[1:]]
        path.chmod(0o444)
        self._descriptions[name] = {
            "dtype": stored.str,
            "shape": shape,
            "sha256": sha256.hexdigest(),
        }

    def share(self, name: str, source: Arrays, source_name: str | None = None) -> None:
        """Take another folder's array as it is."""
        source.copy_array(source_name or name, self._folder / f"{name}.bin")
        self._descriptions[name] = source.descriptions[source_name or name]

    def finish(self, fields: Mapping[str, Any]) -> None:
        parts = [fields, self._descriptions]
        content = [{k: v for k, v in part.items() if k not in _PROVENANCE} for part in parts]
        hashes = {"fingerprint": digest(content), "checksum": digest(parts)}
        self._kind.write(self._folder, hashes | {"contents": fields, "arrays": self._descriptions})


def _filtered(array: Array) -> tuple[str, bytes]:
    """Bytes that compress well: every value's first byte, then every second byte, and so on.
    Of ascending integers, the steps are taken first."""
    values = array.ravel()
    ascends = values.dtype.kind == "i" and bool((values[1:] >= values[:-1]).all())
    if ascends:
        values = np.diff(values, prepend=0).astype(array.dtype)
    planes = values.view(np.uint8).reshape(-1, array.itemsize).T
    return "steps" if ascends else "planes", planes.tobytes()


def _unfiltered(data: bytes | mmap.mmap, dtype: np.dtype[Any], filter: str | None) -> Array:
    if filter is None:
        return np.frombuffer(data, dtype)
    planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)
    values: Array = np.stack(list(planes), axis=1).view(dtype).ravel()
    if filter == "steps":
        values.cumsum(out=values)
    values.flags.writeable = False  # as a mapped array is: numba compiles again for the other kind
    return values


def _has_hole(array: Array) -> bool:
    """Whether one of 128 pages, evenly spread over some vectors, is zeros, as a cut copy leaves."""
    values = array.reshape(-1)
    starts = range(0, len(values), max(1024, len(values) // 128))
    is_vectors = array.dtype.kind == "f" or (array.dtype == np.uint8 and array.ndim == 2)
    return is_vectors and not all(values[at : at + 1024].any() for at in starts)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
