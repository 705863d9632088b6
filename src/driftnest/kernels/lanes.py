"""Sixteen float32 values handled as one, for the distance scans.

LLVM's loop vectorizer gives up on the short loops that streams with few features or few clusters
produce. Explicit vectors always become SIMD code, at whatever width the processor has. They also
fix the order of additions, so the scans need no ``fastmath``.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, WIDTH), order))


def _broadcast(builder: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_VECTOR(None), value, _INDEX(0)), [0] * WIDTH)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, vectors)


def _lesser(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _fold(builder: Any, vector: Any, combine: Any) -> Any:
    for step in (8, 4, 2, 1):
        vector = combine(vector, _shuffle(builder, vector, [lane ^ step for lane in range(WIDTH)]))
    return builder.extract_element(vector, _INDEX(0))


def _is_singles(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Put one value in every lane."""
    return _LANES(types.float32), lambda context, builder, signature, args: _broadcast(builder, args[0])


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Read the lanes that start at a flat offset of a contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=_VECTOR)

    return (_LANES(array, types.intp), generate) if _is_singles(array) else None


@intrinsic
def spread(typing: Any, array: Any, offset: Any) -> Any:
    """Put the value at a flat offset in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return _broadcast(builder, builder.load(builder.gep(data, [args[1]])))

    return (_LANES(array, types.intp), generate) if _is_singles(array) else None


@intrinsic
def gather(typing: Any, array: Any, offset: Any, places: Any) -> Any:
    """Read each lane at a flat offset plus one of sixteen contiguous places."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        steps = context.make_array(places)(context, builder, args[2]).data
        vector = _VECTOR(None)
        for lane in range(WIDTH):
            value = builder.load(builder.gep(start, [builder.load(builder.gep(steps, [_INDEX(lane)]))]))
            vector = builder.insert_element(vector, value, _INDEX(lane))
        return vector

    return (
        (_LANES(array, types.intp, places), generate) if _is_singles(array) and places.layout == "C" else None
    )


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write the lanes at a flat offset of a contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, args[0], args[1]), align=4)
        return context.get_dummy_value()

    return (types.none(array, types.intp, _LANES), generate) if _is_singles(array) else None


@intrinsic
def add(typing: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def multiply(typing: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def divide(typing: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, signature, args: builder.fdiv(*args)


@intrinsic
def add_squared_gap(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """Return ``total + (left - right) ** 2``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        gap = builder.fsub(args[1], args[2])
        return _call(builder, "fmuladd", gap, gap, args[0])

    return _LANES(_LANES, _LANES, _LANES), generate


@intrinsic
def add_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """Return ``total + left * right``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fmuladd", args[1], args[2], args[0])

    return _LANES(_LANES, _LANES, _LANES), generate


@intrinsic
def sqrt(typing: Any, lanes: Any) -> Any:
    return _LANES(_LANES), lambda context, builder, signature, args: _call(builder, "sqrt", args[0])


@intrinsic
def where_less(typing: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """Take ``chosen`` in the lanes where ``left < right``, and ``otherwise`` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return _LANES(_LANES, _LANES, _LANES, _LANES), generate


@intrinsic
def mask_at_most(typing: Any, lanes: Any, limit: Any) -> Any:
    """Return an integer with one bit set for each lane that does not exceed the limit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        within = builder.fcmp_ordered("<=", args[0], _broadcast(builder, args[1]))
        return builder.zext(builder.bitcast(within, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(_LANES, types.float32), generate


@intrinsic
def first_lane(typing: Any, mask: Any) -> Any:
    """Return the position of the lowest bit that is set in a mask."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def counting(typing: Any) -> Any:
    """Return 0, 1, ..., 15."""
    return _LANES(), lambda context, builder, signature, args: _VECTOR([float(n) for n in range(WIDTH)])


@intrinsic
def smallest(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], lambda left, right: _lesser(builder, left, right))

    return types.float32(_LANES), generate


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], builder.fadd)

    return types.float32(_LANES), generate
