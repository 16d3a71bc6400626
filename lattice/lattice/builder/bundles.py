"""A scratch file of named integer arrays and a JSON record, which can be read in part.

It is a line of JSON, the arrays, and a CRC of both. An .npz would have to be read whole.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lattice.io.files import replacing
from lattice.texts import Ints

_ALIGNMENT = 8


def write_bundle(path: Path, record: Mapping[str, Any], arrays: Mapping[str, Ints]) -> None:
    """Arrays hold no negative number, and each is stored in its narrowest type."""
    narrow = {name: a.astype(np.min_scalar_type(a.max(initial=0))) for name, a in arrays.items()}
    shapes = {name: (array.dtype.str, len(array)) for name, array in narrow.items()}
    header = json.dumps([record, shapes]).encode() + b"\n"
    crc = 0
    with replacing(path) as partial, partial.open("wb") as file:
        for part in (memoryview(header), *(array.data for array in narrow.values())):
            for data in (part, memoryview(bytes(-part.nbytes % _ALIGNMENT))):
                file.write(data)
                crc = zlib.crc32(data, crc)
        file.write(crc.to_bytes(4))


def is_sound(path: Path) -> bool:
    """Whether the bundle is there, as it was written."""
    data = memoryview(path.read_bytes() if path.exists() else b"")
    return len(data) > 4 and zlib.crc32(data[:-4]) == int.from_bytes(data[-4:])


def read_bundle(path: Path) -> tuple[dict[str, Any], dict[str, Ints]]:
    """The record, and the arrays memory-mapped."""
    with path.open("rb") as file:
        header = file.readline()
        data = np.memmap(file, mode="r")
    record, shapes = json.loads(header)
    arrays, end = {}, len(header)
    for name, (dtype, length) in shapes.items():
        start = end + -end % _ALIGNMENT
        arrays[name] = np.frombuffer(data, dtype, length, start)
        end = start + arrays[name].nbytes
    return record, arrays
