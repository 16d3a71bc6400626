"""Reading a pretrained model's files, with a plain reason for each that cannot be read."""

import json
import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from lattice.errors import LatticeError

_FETCH_AGAIN = "Download or copy the file again."


def read_text(file: Path) -> str:
    """The file's text, with its line ends as they are."""
    require_content(file)
    try:
        return file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LatticeError("the file is not UTF-8", "Restore the original.", file) from None


def read_json(file: Path) -> dict[str, Any]:
    try:
        value = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise LatticeError(f"not JSON: {error.msg}", _FETCH_AGAIN, file, error.lineno) from None
    if not isinstance(value, dict):
        raise LatticeError("the file is not a JSON object", _FETCH_AGAIN, file)
    return value


def weight_files(entry: Path) -> list[Path]:
    """The files that hold tensors: `entry` itself, or those that it lists if it is an index."""
    if entry.suffix != ".json":
        return [entry]
    listed = read_json(entry).get("weight_map")
    names = sorted(set(map(str, listed.values()))) if isinstance(listed, dict) else []
    if not names or any(Path(name).name != name for name in names):
        raise LatticeError("its weight_map does not list files beside it", _FETCH_AGAIN, entry)
    return [entry.parent / name for name in names]


def read_tensors(file: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors or PyTorch file. No code in a pickle is ever run."""
    require_content(file)
    try:
        if file.suffix == ".safetensors":
            return safetensors.torch.load_file(file, backend="pread")  # takes any path
        stored = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise LatticeError(
            "the file is damaged, or holds Python objects that are not safe to load",
            f"{_FETCH_AGAIN} If it is your own, save the model's state_dict() alone.",
            file,
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # torch raises a dozen kinds, depending on where the damage lies
        raise LatticeError("the file is cut short or damaged", _FETCH_AGAIN, file) from error
    named = stored.items() if isinstance(stored, dict) else ()
    if tensors := {str(name): value for name, value in named if isinstance(value, Tensor)}:
        return tensors
    raise LatticeError("the file holds no named tensors", "Save the state_dict() alone.", file)


def require_content(file: Path) -> None:
    """Refuse a file that is missing, unreadable, or only a stand-in."""
    try:
        with file.open("rb") as stream:
            start = stream.read(64)
    except OSError as error:
        raise LatticeError(f"cannot be read: {error.strerror}", _FETCH_AGAIN, file) from None
    if start.startswith(b"version https://git-lfs"):
        raise LatticeError(
            "this is a Git LFS pointer, not the file that it stands for",
            "Run `git lfs install` and `git lfs pull` in its folder.",
            file,
        )
