"""Forward and backward passes as CUDA graphs.

A pass is some hundreds of small kernels, and launching them takes far longer than running them. A
graph launches them all at once, but only for one shape. So batches are padded to a few shapes.
"""

import gc
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor

from lattice.dataset.lattices import Lattices
from lattice.features.batches import Shape
from lattice.features.inputs import InputSpec
from lattice_train.batches import Packed

_MOST_GRAPHS = 256
_MOST_MEMORY = 0.4  # of the GPU's. Graphs hold a second copy of a pass's intermediate results.


def common_shape(lattices: Lattices, inputs: InputSpec) -> Shape:
    """A shape for these samples that many batches share."""
    return Shape(
        characters=min(_rounded(int(lattices.texts.lengths.max()), 16), inputs.max_chars),
        words=_rounded(int(np.diff(lattices.word_bounds).max()), 16) * inputs.uses_words,
        reaches=_rounded(1 + len(np.unique(lattices.tail - lattices.head)), 8),
    )


def _rounded(size: int, least: int) -> int:
    """Up to a power of two, or one and a half times one."""
    step = 1 << max(size.bit_length() - 2, 0)
    return max(-(-size // step) * step, least)


class GraphedPasses:
    """Adds batches' gradients to the parameters'. A shape is captured when it comes a second time.

    All that outlives a pass (gradients, loss) is allocated outside the graphs, so they can share
    one memory pool and be replayed in any order.
    """

    def __init__(
        self,
        loss: Callable[[Packed], Tensor],
        scale: Callable[[Tensor], Tensor],
        parameters: Sequence[Tensor],
    ) -> None:
        self._loss, self._scale, self._parameters = loss, scale, parameters
        self._device = device = parameters[0].device
        self._gradients = [torch.zeros_like(parameter) for parameter in parameters]
        self._weight, self._result = torch.zeros((), device=device), torch.zeros((), device=device)
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._met: set[Hashable] = set()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Packed]] = {}

    def zero_grad(self) -> None:
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            if parameter.grad is not gradient:
                parameter.grad = gradient
        torch._foreach_zero_(self._gradients)

    def __call__(self, batch: Packed, weight: float) -> Tensor:
        """The batch's loss, which the next call overwrites."""
        self._weight.fill_(weight)
        if batch.fields not in self._graphs:
            # Capturing needs a stream of its own, on which the shape has already run.
            main = torch.cuda.current_stream(self._device)
            self._stream.wait_stream(main)
            with torch.cuda.stream(self._stream):
                if batch.fields in self._met and self._has_room():
                    self._capture(batch)
                else:
                    self._run(batch)
                    self._met.add(batch.fields)
            main.wait_stream(self._stream)
        if batch.fields in self._graphs:
            graph, fixed = self._graphs[batch.fields]
            fixed.buffer.copy_(batch.buffer)
            graph.replay()
        return self._result

    def _has_room(self) -> bool:
        memory = torch.cuda.get_device_properties(self._device).total_memory
        taken = torch.cuda.memory_reserved(self._device) / memory
        return len(self._graphs) < _MOST_GRAPHS and taken < _MOST_MEMORY

    def _capture(self, batch: Packed) -> None:
        graph, fixed = torch.cuda.CUDAGraph(), Packed(batch.buffer.clone(), batch.fields)
        with ExitStack() as stack:
            if gc.isenabled():  # collecting an earlier run's graph would spoil the capture
                gc.disable()
                stack.callback(gc.enable)
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            stack.callback(graph.capture_end)
            self._run(fixed)
        self._graphs[batch.fields] = graph, fixed

    def _run(self, batch: Packed) -> None:
        loss = self._loss(batch)
        scaled = self._scale(loss * self._weight)
        gradients = torch.autograd.grad(scaled, self._parameters, materialize_grads=True)
        torch._foreach_add_(self._gradients, [gradient.contiguous() for gradient in gradients])
        self._result.copy_(loss.detach())
