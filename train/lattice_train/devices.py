"""Where the model runs, and in what precision."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from lattice.errors import LatticeError

_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA where there is a card, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    hint = "Use auto, cpu, cuda or cuda:N."
    try:
        device = torch.device(name)
    except RuntimeError:
        raise LatticeError(f"there is no device called {name!r}", hint) from None
    if device.type not in ("cpu", "cuda"):
        raise LatticeError(f"the device {name!r} is not supported", hint)
    if device.type == "cuda" and (device.index or 0) >= (cards := torch.cuda.device_count()):
        hint = "Use --device cpu, or install a CUDA build of torch on a machine with that card."
        raise LatticeError(f"cannot use {name}: torch sees {cards} CUDA cards", hint)
    return device


def default_precision(device: torch.device) -> str:
    if device.type != "cuda":
        return "fp32"
    return "bf16" if has_bf16(device) else "fp16"


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware itself multiplies in bfloat16. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


def autocast(device: torch.device, precision: str) -> AbstractContextManager[object]:
    """Compute in this precision. "fp32" also suspends an enclosing `autocast`."""
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, _HALVES.get(precision), enabled=precision in _HALVES)


@contextmanager
def explaining_memory(hint: str) -> Iterator[None]:
    """Turn running out of memory, on a card or on the host, into advice."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise LatticeError("the device ran out of memory", hint) from None
        if "out of memory" in str(error) or "ALLOC_FAILED" in str(error):  # not torch's own pool
            hint = "If other work fills the card, use --device cuda:N or cpu. " + hint
            raise LatticeError("the card ran out of memory", hint) from None
        raise


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep freed tensors' pages. Faulting them in afresh slows every step on a CPU."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)
