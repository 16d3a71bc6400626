"""Named arrays in one buffer, so that a whole batch reaches a GPU in one copy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Packed:
    buffer: Tensor  # bytes
    fields: tuple[tuple[str, str, tuple[int, ...]], ...]  # each array's name, type and shape

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]]) -> "Packed":
        ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)  # keeps each aligned
        buffer = np.concatenate([array.reshape(-1).view(np.uint8) for _, array in ordered])
        fields = tuple((name, array.dtype.name, array.shape) for name, array in ordered)
        return cls(torch.from_numpy(buffer), fields)

    def to(self, device: torch.device) -> "Packed":
        # A copy from pinned memory does not hold up the host.
        buffer = self.buffer.pin_memory() if device.type == "cuda" else self.buffer
        return Packed(buffer.to(device, non_blocking=True), self.fields)

    def tensors(self) -> dict[str, Tensor]:
        """Views of the buffer."""
        types = [getattr(torch, dtype) for _, dtype, _ in self.fields]
        sizes = [math.prod(f[2]) * t.itemsize for f, t in zip(self.fields, types, strict=True)]
        parts = zip(self.fields, types, self.buffer.split_with_sizes(sizes), strict=True)
        return {name: part.view(dtype).view(shape) for (name, _, shape), dtype, part in parts}
