"""Sixteen floats as one value in a numba kernel, so that its loops use vector instructions.

Our loops are too short for the compiler to vectorise by itself. LLVM turns `Lanes` into whatever
registers the CPU has. Nothing here checks bounds. numba's cache does not notice a change to this
file: after one, touch the modules that import it.
"""

# mypy: allow-untyped-decorators, allow-subclassing-any

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model
from numba.extending import type_callable as typed

from lattice.texts import Floats

LANES = 16
_FLOATS, _INTEGERS = (ir.VectorType(each, LANES) for each in (ir.FloatType(), ir.IntType(32)))


class Lanes(types.Type):
    """It has + - * / with itself and with numbers."""


_LANES = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """The arguments as vectors: a number is repeated in every lane."""
    for kind, value in zip(signature.args, values, strict=True):
        if kind != _LANES:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, _INTEGERS(None))
        yield value


def _arithmetic(instruction: str, *operations: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, *call: Any) -> Any:
        return getattr(builder, instruction)(*_vectors(context, builder, *call), flags=["contract"])

    for operation in operations:
        typed(operation)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for pair in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
            lower_builtin(operation, *pair)(lower)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul)
_arithmetic("fdiv", operator.truediv)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, array = signature.args[0], context.make_array(signature.args[0])
    places = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    index = [context.cast(builder, *each, types.intp) for each in places]
    item = cgutils.get_item_pointer(
        context, builder, kind, array(context, builder, values[0]), index
    )
    return builder.bitcast(item, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index] and the 15 floats that follow it in memory. `index` is a tuple."""
    return _LANES(array, index), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, index, value), lower


@intrinsic
def spread(_: Any, number: Any) -> Any:
    return _LANES(number), lambda *call: next(_vectors(*call))


def _bound(comparison: str) -> Any:
    def lower(context: Any, builder: Any, *call: Any) -> Any:
        x, limit = _vectors(context, builder, *call)
        return builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)  # keeps a NaN

    return intrinsic(lambda _, x, limit: (_LANES(x, limit), lower))


at_least, at_most = _bound("<"), _bound(">")


@intrinsic
def _as_exponent(_: Any, x: Any) -> Any:
    """The floats whose exponent fields are the lowest bits of `x`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shifted = builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS([23] * LANES))
        return builder.bitcast(shifted, _FLOATS)

    return _LANES(x), lower


# Adding this rounds a float32 to a whole number, and leaves that, plus 127, in its lowest bits.
_ROUNDER = 1.5 * 2**23 + 127
_LOG_2 = math.log(2)
_LOG_2_HIGH = 355 / 512  # so few bits that its multiples are exact


@register_jitable(forceinline=True)
def exp(x: Any) -> Any:
    """e^x = 2^k e^r, with x held within ±50: tinier results would make later products slow."""
    x = at_most(at_least(x, -50), 50)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LOG_2_HIGH - k * (_LOG_2 - _LOG_2_HIGH)
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))
    return (1 + r * (1 + r * series)) * _as_exponent(rounded)


@register_jitable
def zeros(rows: int, columns: int) -> Floats:
    """[rows, at least `columns`], in whole lanes that each lie in one cache line."""
    width = -(-columns // LANES) * LANES
    room = np.zeros(rows * width + LANES, np.float32)
    first = -np.intp(room.ctypes.data) // 4 % LANES
    return room[first : first + rows * width].reshape(rows, width)


@register_jitable
def following(first: int, count: int) -> tuple[int, int, int]:
    """The three places after `first`, so that four sums run at once. The last place repeats."""
    last = count - 1
    return min(first + 1, last), min(first + 2, last), min(first + 3, last)


@register_jitable
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    """out[:R] = left [R, K] @ right[:K]. `right` and `out` are as wide, in whole lanes."""
    rows, inner = left.shape
    for column in range(0, right.shape[1], LANES):
        for a in range(0, rows, 4):
            b, c, d = following(a, rows)
            at_a = at_b = at_c = at_d = spread(0)
            for k in range(np.uint64(inner)):  # an unsigned index needs no check for wrapping
                factor = load(right, (k, column))
                at_a += factor * left[np.uint64(a), k]
                at_b += factor * left[np.uint64(b), k]
                at_c += factor * left[np.uint64(c), k]
                at_d += factor * left[np.uint64(d), k]
            for row, total in (a, at_a), (b, at_b), (c, at_c), (d, at_d):
                store(out, (row, column), total)
