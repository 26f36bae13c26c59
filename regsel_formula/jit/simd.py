"""SIMD arithmetic for compiled code: packets of eight floats, built on numba's public extension API.

The kernel's rows are a few dozen numbers long. There a compiler's own vectorized loops spend longer on
their checks and remainders than on the arithmetic. So rows are padded to whole packets, and the loops step
a packet at a time. LLVM maps a packet onto whatever vector registers the processor has.

Packets and floats mix under + - * /. The comparison `a > b` gives an integer with a bit for each element.
"""

# mypy: disable-error-code="no-untyped-call, import-untyped"

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import create_struct_proxy

from regsel_formula.jit.compiling import inlined
from regsel_formula.linalg.arrays import Floats

PACKET = 8
_VECTOR = ir.VectorType(ir.DoubleType(), PACKET)
_INDEX = ir.IntType(32)
_intrinsic: Callable[[Any], Any] = extending.intrinsic


def padded(length: int) -> int:
    """The length rounded up to whole packets, at least one."""
    return max(-(-length // PACKET), 1) * PACKET


def aligned(*shape: int) -> Floats:
    """Zeros whose rows are padded to whole packets, none of which straddles two cache lines."""
    shape = (*shape[:-1], padded(shape[-1]))
    flat = np.zeros(np.prod(shape) + PACKET)
    start = -flat.ctypes.data // 8 % PACKET
    return flat[start : start - PACKET].reshape(shape)


class _PacketType(types.Type):
    """numba's type for a packet."""


_packet = _PacketType("packet")
extending.register_model(_PacketType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _as_packet(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, PACKET)(None))


def _address(context: Any, builder: Any, sig: Any, values: Any) -> Any:
    """Of array[row, column], given as the first three arguments."""
    assert sig.args[0] == types.float64[:, ::1]
    array = create_struct_proxy(sig.args[0])(context, builder, value=values[0])
    offset = builder.add(builder.mul(values[1], builder.extract_value(array.shape, 1)), values[2])
    return builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer())


def _define(operation: Any, instruction: str, returns: Any = _packet) -> None:
    """Define an operator between two packets, or a packet and a float."""
    operands = (_packet, _packet), (_packet, types.float64), (types.float64, _packet)
    extending.type_callable(operation)(lambda context: lambda a, b: returns if (a, b) in operands else None)

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        a, b = (_as_packet(builder, value) for value in values)
        if returns == _packet:
            return getattr(builder, instruction)(a, b, flags=["contract"])
        bits = builder.bitcast(builder.fcmp_ordered(instruction, a, b), ir.IntType(PACKET))
        return builder.zext(bits, ir.IntType(64))

    for pair in operands:
        extending.lower_builtin(operation, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.gt, ">", types.int64)


@_intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """The packet array[row, column : column + PACKET]."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, sig, values), align=8)

    return _packet(array, types.intp, types.intp), lower


@_intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """Set array[row, column : column + PACKET] to a packet or a float."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> None:
        builder.store(_as_packet(builder, values[3]), _address(context, builder, sig, values), align=8)

    return types.none(array, types.intp, types.intp, value), lower


@_intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """A packet with this float in every element."""
    return _packet(types.float64), lambda context, builder, sig, values: _as_packet(builder, values[0])


@_intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Any:
    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        a, b = (_as_packet(builder, value) for value in values)
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _packet(first, second), lower


@_intrinsic
def zero_if_below(typing: Any, packet: Any, least: Any) -> Any:
    """The packet with zero wherever the magnitude is below `least`."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        a, limit = (_as_packet(builder, value) for value in values)
        is_small = builder.fcmp_ordered("<", builder.fmul(a, a), builder.fmul(limit, limit))
        return builder.select(is_small, _VECTOR(None), a)

    return _packet(packet, least), lower


@_intrinsic
def total(typing: Any, packet: Any) -> Any:
    """The sum of a packet's elements."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        sums = values[0]
        for step in 4, 2, 1:
            swap = ir.VectorType(_INDEX, PACKET)([i ^ step for i in range(PACKET)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swap))
        return builder.extract_element(sums, _INDEX(0))

    return types.float64(packet), lower


@_intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, sig, values: builder.ctpop(values[0])


@_intrinsic
def fetch_and_increment(typing: Any, counter: Any) -> Any:
    """counter[0], which then goes up by one. This is atomic, so no two threads get the same number."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        array = create_struct_proxy(counter)(context, builder, value=values[0])
        return builder.atomic_rmw("add", array.data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), lower


@inlined
def dot(a: Floats, row_a: int, b: Floats, row_b: int, start: int, stop: int) -> float:
    """The inner product of two rows, over the packets from `start` to `stop`."""
    sums = broadcast(0.0)
    for t in range(start, stop, PACKET):
        sums = sums + load(a, row_a, t) * load(b, row_b, t)
    return float(total(sums))


@inlined
def fill_row(array: Floats, row: int, value: float) -> None:
    for t in range(0, array.shape[1], PACKET):
        store(array, row, t, value)
