"""A draft's file: integer arrays and a JSON record in safetensors, with a checksum of both."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lattice.io.files import write_bytes
from lattice.texts import Ints


def write_bundle(path: Path, record: Mapping[str, Any], arrays: Mapping[str, Ints]) -> None:
    """Arrays hold no negative number, and each is stored in its narrowest type."""
    narrow = {name: a.astype(np.min_scalar_type(a.max(initial=0))) for name, a in arrays.items()}
    text = json.dumps(record)
    write_bytes(path, save(narrow, {"record": text, "crc": _crc(text, narrow)}))


def read_bundle(path: Path) -> tuple[dict[str, Any], dict[str, Ints]] | None:
    """The record and the arrays; None unless the file is there, as it was written."""
    try:
        with safe_open(path, "np") as file:
            stored, names = file.metadata(), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        sound = stored["crc"] == _crc(stored["record"], arrays)
    except (OSError, SafetensorError, KeyError, TypeError):
        return None
    return (json.loads(stored["record"]), arrays) if sound else None


def _crc(record: str, arrays: Mapping[str, Ints]) -> str:
    sums = [(name, a.dtype.str, zlib.crc32(a.data)) for name, a in sorted(arrays.items())]
    return str(zlib.crc32(repr([record, sums]).encode()))
