"""Where the model runs, and in what precision."""

import logging
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from lattice.errors import Hint, LatticeError

log = logging.getLogger(__name__)

_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA where there is a GPU that torch can use, and otherwise the CPU."""
    if name == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if reason := _lacks_kernels(torch.device("cuda")):
            log.warning("Using the CPU, because %s. Install a build of torch that has.", reason)
        return torch.device("cpu" if reason else "cuda")
    hint = "Use auto, cpu, cuda or cuda:N."
    try:
        device = torch.device(name)
    except RuntimeError:
        raise LatticeError(f"there is no device called {name!r}", hint) from None
    if device.type not in ("cpu", "cuda"):
        raise LatticeError(f"the device {name!r} is not supported", hint)
    if device.type == "cuda":
        gpus = torch.cuda.device_count()
        missing = (device.index or 0) >= gpus
        if reason := f"torch sees {gpus} CUDA GPUs" if missing else _lacks_kernels(device):
            hint = Hint("Use {device}, or install a build of torch for your GPU.", device="cpu")
            raise LatticeError(f"cannot use {name}: {reason}", hint)
    return device


def _lacks_kernels(device: torch.device) -> str:
    """Why this build of torch cannot run on a GPU, if it cannot.

    Machine code (sm_80) runs on later GPUs of its major version, and PTX (compute_80) on all later.
    """
    major, minor = torch.cuda.get_device_capability(device)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for kind, first, second in built:
        if (int(first), int(second)) <= (major, minor) and (kind != "sm" or int(first) == major):
            return ""
    reason = f"this torch has no kernels for a GPU of compute capability {major}.{minor}"
    return reason if built else ""  # a build for ROCm names its GPUs in another way


def default_precision(device: torch.device) -> str:
    if device.type != "cuda":
        return "fp32"
    return "bf16" if has_bf16(device) else "fp16"


def quick_precision(device: torch.device) -> str:
    """For a pass whose results are only learned from."""
    return "bf16" if has_bf16(device) else "fp32"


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
    """Turn running out of memory, on a GPU or on the host, into advice."""
    try:
        yield
    except RuntimeError as error:
        on_host = re.search("can't allocate memory|not enough memory", str(error))  # or on Windows
        if isinstance(error, torch.OutOfMemoryError) or on_host:
            raise LatticeError("the device ran out of memory", hint) from None
        if re.search("out of memory|ALLOC_FAILED", str(error)):  # not torch's own pool
            cause = "the GPU ran out of memory; if other work fills it, change {device}"
            raise LatticeError(Hint(cause, device=...), hint) from None
        raise
