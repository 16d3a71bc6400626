"""A folder of raw, read-only, hashed arrays, and the JSON record that describes them."""

import hashlib
import json
import math
import mmap
import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.io.manifests import FolderFormat

Array = NDArray[Any]

_PIECES_AHEAD = 3
_WRONG_HASH = "its SHA-256 is not the recorded one"
_SINCE_VERSION_2 = {"fold_width", "fold_traditional", "labels", "projected"}


class Arrays(Mapping[str, Array]):
    """The arrays of a folder, memory-mapped unless they are compressed. They stay usable if the
    folder is then deleted."""

    def __init__(self, folder: Path, kind: FolderFormat) -> None:
        self.folder = folder.absolute()
        self.kind = kind
        record = kind.read(folder)
        self.fingerprint = digest([record.get("contents"), record.get("arrays")])
        if record.get("fingerprint") != self.fingerprint:
            raise kind.damaged(folder / kind.record, "it does not match its own fingerprint")
        self.fields: dict[str, Any] = record["contents"]
        self.descriptions: dict[str, dict[str, Any]] = record["arrays"]
        self._arrays: dict[str, Array] = {}
        self.files: dict[str, Array] = {}  # their bytes as stored, which is what is hashed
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
        self.files[name] = np.frombuffer(data, np.uint8)
        try:
            data = zlib.decompress(data, bufsize=whole) if "zlib" in description else data
            self._arrays[name] = np.frombuffer(data, dtype).reshape(shape)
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

    def verify(self, doubted: Callable[[os.stat_result], bool] = lambda _: True) -> None:
        """Hash the arrays whose files are `doubted`, and any that looks partly zeroed."""
        for name, array in self._arrays.items():
            expected = self.descriptions[name]["sha256"]
            suspect = doubted(self._stats[name]) or _has_hole(array)
            if suspect and hashlib.sha256(self.files[name].data).hexdigest() != expected:
                raise self.kind.damaged(self.path(name), _WRONG_HASH)

    def hard_link(self, name: str, target: Path) -> bool:
        """Link an array's file, if the file system can and it is still the file that was mapped."""
        with suppress(OSError):
            target.hardlink_to(self.path(name))
            if os.path.samestat(target.stat(), self._stats[name]):
                return True
            target.unlink()
        return False


class ArrayWriter:
    def __init__(self, folder: Path, kind: FolderFormat) -> None:
        self._folder = folder
        self._kind = kind
        self._descriptions: dict[str, dict[str, Any]] = {}

    def add(self, name: str, dtype: type[np.generic], pieces: Iterable[Array]) -> None:
        """Write pieces end to end, hashing each while the next is made. No piece may change."""
        path = self._folder / f"{name}.bin"
        stored = np.dtype(dtype).newbyteorder("<")
        sha256, shape = hashlib.sha256(), [0]
        with path.open("xb") as file, ThreadPoolExecutor(1) as hasher:
            hashing: deque[Future[None]] = deque()
            for piece in pieces:
                piece = np.ascontiguousarray(piece, stored)
                hashing.append(hasher.submit(sha256.update, piece.data))
                if len(hashing) > _PIECES_AHEAD:
                    hashing.popleft().result()
                file.write(piece.data)
                shape = [shape[0] + len(piece), *piece.shape[1:]]
        path.chmod(0o444)
        self._descriptions[name] = {
            "dtype": stored.str,
            "shape": shape,
            "sha256": sha256.hexdigest(),
        }

    def add_compressed(self, name: str, array: Array) -> None:
        """Such an array is read into memory whenever its folder is opened."""
        array = array.astype(array.dtype.newbyteorder("<"))
        data = zlib.compress(
            array.tobytes(), 3
        )  # higher levels take seconds longer, to save little
        ArrayWriter.add(self, name, np.uint8, [np.frombuffer(data, np.uint8)])
        held = {"dtype": array.dtype.str, "shape": list(array.shape), "zlib": len(data)}
        self._descriptions[name] |= held

    def share(self, name: str, source: Arrays, source_name: str | None = None) -> None:
        """Take another folder's array: a hard link where possible, else a copy."""
        source_name = source_name or name
        description = source.descriptions[source_name]
        if not source.hard_link(source_name, self._folder / f"{name}.bin"):
            self.add(name, np.uint8, [source.files[source_name]])
            if self._descriptions[name]["sha256"] != description["sha256"]:
                raise source.kind.damaged(source.path(source_name), _WRONG_HASH)
        self._descriptions[name] = description

    def finish(self, fields: Mapping[str, Any]) -> None:
        fingerprint = digest([fields, self._descriptions])
        record = {"fingerprint": fingerprint, "contents": fields, "arrays": self._descriptions}
        # A folder that uses nothing new stays readable by the releases that know only version 1.
        kind = self._kind if _SINCE_VERSION_2 & fields.keys() else replace(self._kind, version=1)
        kind.write(self._folder, record)


def _has_hole(array: Array) -> bool:
    """Whether one of 128 pages, evenly spread over some vectors, is zeros, as a cut copy leaves."""
    values = array.reshape(-1)
    starts = range(0, len(values), max(1024, len(values) // 128))
    is_vectors = array.dtype.kind == "f" or (array.dtype == np.uint8 and array.ndim == 2)
    return is_vectors and not all(values[at : at + 1024].any() for at in starts)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
