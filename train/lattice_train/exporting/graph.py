"""An ONNX graph that is written like array code, and how it stores weights."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import count, islice
from operator import mul
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper
from torch import Tensor, nn

from lattice.lexicon.vectors.projected import quantized

_OPSET, _IR_VERSION = 20, 9
_FEW_ROWS = 16_384  # a longer table of learned vectors is stored in bytes
_SMALL_TABLE = 1 << 22  # values
_INTEGER_FROM = 256  # a narrower matrix is multiplied sooner than its input is quantised
END = 2**62  # of a slice


@dataclass(frozen=True)
class Value:
    """A tensor in the graph. An operand may also be an array, a float, an int or a list of ints."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def __and__(self, other: Any) -> "Value":
        return self.op("And", other)

    def __lt__(self, other: Any) -> "Value":
        return self.op("Less", other)

    def __gt__(self, other: Any) -> "Value":
        return self.op("Greater", other)

    def cast(self, dtype: DTypeLike) -> "Value":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: int) -> "Value":
        """A size of 0 stays as it is."""
        return self.op("Reshape", shape)

    def transpose(self, *order: int) -> "Value":
        return self.op("Transpose", perm=order)

    def unsqueeze(self, *axes: int) -> "Value":
        return self.op("Unsqueeze", axes)

    def slice(self, axis: int, start: Any, end: Any) -> "Value":
        """Each bound is an int, or a value of shape [1]."""
        bounds = ([each] if isinstance(each, int) else each for each in (start, end))
        return self.op("Slice", *bounds, [axis])

    def size(self, axis: int) -> "Value":
        """[1]"""
        return self.op("Shape", start=axis, end=axis + 1)

    def places(self, axis: int) -> "Value":
        """0, 1, 2 and so on, along one of its axes."""
        return self.graph.op("Range", 0, self.size(axis).op("Squeeze"), 1)

    def take(self, index: Any, axis: int = 0) -> "Value":
        return self.op("Gather", index, axis=axis)

    def join(self, *others: Any, axis: int) -> "Value":
        return self.op("Concat", *others, axis=axis)

    def add_at(self, places: "Value", rows: "Value") -> "Value":
        """These values [B, n, d], with `rows` [P, d] added at `places` [P, 2], which may repeat."""
        if not self.graph.threaded:
            return self.op("ScatterND", places, rows, reduction="add")
        # ScatterND shares its rows out among threads, which lose sums where a place repeats.
        row = places.slice(1, 0, 1) * self.size(1) + places.slice(1, 1, 2)
        cells = row.op("Expand", rows.op("Shape"))
        added = self.op("Flatten", axis=2).op("ScatterElements", cells, rows, reduction="add")
        return added.op("Reshape", self.op("Shape"))

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> "Value":
        """With a `weight` [outputs, inputs], as torch has it."""
        product = self.graph.product(self, weight)
        return product if bias is None else product + bias

    def through(self, layer: nn.Module) -> "Value":
        if isinstance(layer, nn.LayerNorm):
            return self.op("LayerNormalization", layer.weight, layer.bias, epsilon=layer.eps)
        if isinstance(layer, nn.Linear):
            return self.linear(layer.weight, layer.bias)
        assert isinstance(layer, nn.Identity)
        return self


class Graph:
    def __init__(self, int8: bool, threaded: bool) -> None:
        """It is `threaded` if several threads will share each operator."""
        self._int8, self.threaded = int8, threaded
        self._names = (f"v{number}" for number in count())
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, NDArray[Any]] = {}

    def input(self, name: str, dtype: DTypeLike, *shape: str | int) -> Value:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return Value(self, name)

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Value:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, outputs: int, *operands: Any, **attributes: Any) -> list[Value]:
        inputs = [self.constant(each).name for each in operands]
        names = list(islice(self._names, outputs))
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return [Value(self, name) for name in names]

    def choose(self, test: Value, then: Callable[[], Value], other: Callable[[], Value]) -> Value:
        """Run only the nodes that one of the two functions adds."""
        outer, branches = self._nodes, {}
        for name, add_nodes in (("then_branch", then), ("else_branch", other)):
            self._nodes = []
            result = helper.make_tensor_value_info(add_nodes().name, onnx.TensorProto.FLOAT, None)
            branches[name] = helper.make_graph(self._nodes, name, [], [result])
        self._nodes = outer
        return test.op("If", **branches)

    def look_up(self, table: Tensor, rows: Value, weight: Tensor | None = None) -> Value:
        """`table[rows]`, through a linear map with this `weight` if there is one.

        The table is stored before the map or after it, whichever is narrower. If the result is
        small, the runtime makes it once, on loading, and a row then costs no arithmetic.
        """
        if weight is not None and len(weight) <= table.shape[1]:
            table, weight = table @ weight.T, None
        values = table.numpy(force=True)
        in_bytes = self._int8 or (weight is not None and len(table) > _FEW_ROWS)
        stored = quantized(values) if in_bytes else [values.astype(np.float16)]

        def mapped(parts: Iterable[Value]) -> Value:
            floats = reduce(mul, (part.cast(np.float32) for part in parts))
            return floats if weight is None else floats @ weight.T

        if len(table) * (table.shape[1] if weight is None else len(weight)) <= _SMALL_TABLE:
            return mapped(map(self.constant, stored)).take(rows)
        return mapped(self.op("Gather", part, rows) for part in stored)

    def product(self, x: Value, weight: Tensor) -> Value:
        if not self._int8:
            return x @ weight.T
        if min(weight.shape) < _INTEGER_FROM:  # the runtime makes floats of it once, on loading
            codes, scales = quantized(weight.numpy(force=True))
            return x @ (self.constant(codes.T).cast(np.float32) * scales.T)
        # Weights have seven bits, since a processor without VNNI adds two products in 16.
        codes, scales = quantized(weight.numpy(force=True), 63)
        # Each token has a scale of its own, so that its neighbours in a batch change nothing.
        step = x.op("Abs").op("ReduceMax", [-1]).op("Max", 1e-20) / 127.0
        zero = np.uint8(128)
        integers = (x / step).op("QuantizeLinear", 1.0, zero).op("MatMulInteger", codes.T, zero)
        return integers.cast(np.float32) * scales.T * step

    def serialized(self, logits: Value) -> bytes:
        """The model, without whatever the logits do not depend on."""
        nodes, needed = [helper.make_node("Identity", [logits.name], ["logits"])], {logits.name}
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input, *(n.input for a in node.attribute for n in a.g.node))
        inputs = [each for name, each in self._inputs.items() if name in needed]
        output = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, None)
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "flat-lattice", inputs, [output]),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="flat-lattice",
        )
        for name, array in self._constants.items():
            if name in needed:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
        return bytes(model.SerializeToString())

    def constant(self, operand: Any) -> Value:
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand.numpy(force=True) if torch.is_tensor(operand) else operand)
        name = next(self._names)
        self._constants[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return Value(self, name)
