"""One tensor out of a safetensors or PyTorch file, without torch."""

import json
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from lattice.errors import LatticeError
from lattice.texts import Floats

_ITEM_BYTES = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2, "I64": 8}
_STORAGES = {
    "DoubleStorage": "F64",
    "FloatStorage": "F32",
    "HalfStorage": "F16",
    "BFloat16Storage": "BF16",
    "LongStorage": "I64",
}
_MAX_HEADER = 100 << 20


class _Tensor(NamedTuple):
    """Where a pickled tensor's values lie."""

    storage: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def read_tensor(path: Path, suffix: str) -> Floats:
    """The first tensor whose name ends in `suffix`."""
    try:
        with path.open("rb") as file:
            read = _from_safetensors if path.suffix == ".safetensors" else _from_pytorch
            return read(file, suffix)
    except StopIteration:
        cause = f"holds no tensor named {suffix}"
    except OSError:
        raise
    except Exception as error:  # damaged pickles, JSON and zips fail in too many ways to list
        cause = f"cannot be read as pretrained weights ({type(error).__name__}: {error})"
    raise LatticeError(cause, "Give a whole pretrained BERT, as transformers saves it.", path)


def _from_safetensors(file: IO[bytes], suffix: str) -> Floats:
    size = int.from_bytes(file.read(8), "little")
    header = json.loads(file.read(min(size, _MAX_HEADER)))
    tensor = next(tensor for name, tensor in header.items() if name.endswith(suffix))
    start, end = tensor["data_offsets"]
    file.seek(8 + size + start)
    return _floats(file.read(end - start), tensor["dtype"]).reshape(tensor["shape"])


def _from_pytorch(file: IO[bytes], suffix: str) -> Floats:
    zipped = file.read(2) == b"PK"
    file.seek(0)
    if zipped:
        archive = zipfile.ZipFile(file)
        index = next(name for name in archive.namelist() if name.endswith("data.pkl"))
        tensor = _named(_Unpickler(archive.open(index)).load(), suffix)
        data = archive.read(f"{index.removesuffix('.pkl')}/{tensor.storage}")
    else:
        # Before torch 1.6: three pickles of preamble, the tensors, their storages' order, and
        # then each storage after its number of items.
        for _ in range(3):
            _Unpickler(file).load()
        tensors = _Unpickler(file)
        tensor = _named(tensors.load(), suffix)
        for storage in _Unpickler(file).load():
            size = int.from_bytes(file.read(8), "little") * _ITEM_BYTES[tensors.dtypes[storage]]
            if storage == tensor.storage:
                break
            file.seek(size, 1)
        data = file.read(size)
    rows, columns = tensor.shape
    values = _floats(data, tensor.dtype)[tensor.offset :][: rows * columns]
    return values.reshape(rows, columns, order="C" if tensor.strides[1] == 1 else "F")


def _named(tensors: dict[str, _Tensor], suffix: str) -> _Tensor:
    return next(tensor for name, tensor in tensors.items() if name.endswith(suffix))


def _floats(data: bytes, dtype: str) -> Floats:
    if dtype == "BF16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, f"<f{_ITEM_BYTES[dtype]}").astype(np.float32)


class _Unpickler(pickle.Unpickler):
    """Builds dictionaries and `_Tensor`s, and refuses to load or call anything else."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, str] = {}  # by storage

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda key, *layout: _Tensor(key, self.dtypes[key], *layout[:3])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        raise pickle.UnpicklingError(f"it holds {module}.{name}, and not only tensors")

    def persistent_load(self, pid: Any) -> str:
        dtype, storage = pid[1], str(pid[2])
        self.dtypes[storage] = dtype
        return storage
