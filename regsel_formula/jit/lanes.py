"""Eight floats at a time, for compiled code.

The kernel's rows are a few dozen numbers long. There a compiler's own vectorized loops spend longer on
their checks and remainders than on the arithmetic, so rows are padded to whole lanes and the loops say
what they mean. LLVM maps a lane onto whatever vector registers the processor has.
"""

# mypy: disable-error-code="no-untyped-call, import-untyped"

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from regsel_formula.jit.compiling import primitive
from regsel_formula.linalg.arrays import Floats

LANE = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANE)
_INDEX = ir.IntType(32)


def padded(length: int) -> int:
    return max(-(-length // LANE), 1) * LANE


def aligned(*shape: int) -> Floats:
    """Zeros whose rows are whole lanes, none of which straddles two cache lines."""
    shape = (*shape[:-1], padded(shape[-1]))
    flat = np.zeros(np.prod(shape) + LANE)
    start = -flat.ctypes.data // 8 % LANE
    return flat[start : start - LANE].reshape(shape)


class Lane(types.Type):
    def __init__(self) -> None:
        super().__init__("Lane")


_lane = Lane()
register_model(Lane)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _as_lane(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lane:
        return value
    first = builder.insert_element(
        _VECTOR(None), context.cast(builder, value, kind, types.float64), _INDEX(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANE)(None))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = [context.cast(builder, values[i], kinds[i], types.intp) for i in (1, 2)]
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, kinds[0], array, index), _VECTOR.as_pointer()
    )


def _define(operation: Any, instruction: str, returns: Any = _lane) -> None:
    """An operator between two lanes, or a lane and a number."""

    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            return returns(*args) if _lane in args else None

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        a, b = (_as_lane(context, builder, *pair) for pair in zip(values, sig.args, strict=True))
        if returns == _lane:
            return getattr(builder, instruction)(a, b, flags=["contract"])
        bits = builder.bitcast(builder.fcmp_ordered(instruction, a, b), ir.IntType(LANE))
        return builder.zext(bits, ir.IntType(64))

    for pair in (Lane, Lane), (Lane, types.Number), (types.Number, Lane):
        lower_builtin(operation, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.gt, ">", types.int64)  # one bit for each of the eight


@primitive
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANE]"""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, sig.args, values), align=8)

    return _lane(array, row, column), lower


@primitive
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """array[row, column : column + LANE] = value"""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> None:
        lane = _as_lane(context, builder, values[3], value)
        builder.store(lane, _address(context, builder, sig.args, values), align=8)

    return types.none(array, row, column, value), lower


@primitive
def filled(typing: Any, value: Any) -> Any:
    return _lane(value), lambda context, builder, sig, values: _as_lane(context, builder, values[0], value)


@primitive
def larger(typing: Any, first: Any, second: Any) -> Any:
    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        a, b = (_as_lane(context, builder, *pair) for pair in zip(values, sig.args, strict=True))
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _lane(first, second), lower


@primitive
def unless_below(typing: Any, lane: Any, least: Any) -> Any:
    """Zero wherever the magnitude is below `least`."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        limit = _as_lane(context, builder, values[1], least)
        is_small = builder.fcmp_ordered("<", builder.fmul(values[0], values[0]), builder.fmul(limit, limit))
        return builder.select(is_small, _VECTOR(None), values[0])

    return _lane(lane, least), lower


@primitive
def total(typing: Any, lane: Any) -> Any:
    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        sums = values[0]
        for step in 4, 2, 1:
            swap = ir.VectorType(_INDEX, LANE)([i ^ step for i in range(LANE)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swap))
        return builder.extract_element(sums, _INDEX(0))

    return types.float64(lane), lower


@primitive
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, sig, values: builder.ctpop(values[0])


@primitive
def take_ticket(typing: Any, counter: Any) -> Any:
    """counter[0], which then goes up by one. No two threads get the same number."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        array = context.make_array(counter)(context, builder, values[0])
        return builder.atomic_rmw("add", array.data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), lower
