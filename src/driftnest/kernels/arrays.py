"""The array types that kernels take, and how compiled code makes them."""

from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from driftnest.kernels import jit

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Records = Any  # A structured array. Compiled code reads its fields as attributes.
Flags = NDArray[np.bool_]

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])


def record_type(integers: str, reals: str = "") -> np.dtype:
    """Return the type of a table with these fields, whose names are parted by spaces."""
    return np.dtype(
        [(name, np.int64) for name in integers.split()] + [(name, float) for name in reals.split()]
    )


def with_room(array: np.ndarray, n_entries: int) -> np.ndarray:
    """Return a longer copy. Its new entries are zeros."""
    longer = np.zeros((n_entries, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def carried_forward(values: Floats) -> Floats:
    """Put the last number before it in place of each NaN."""
    return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]


def _allocation(dtype: Any, sizes: Any, is_cleared: bool) -> Any:
    """Numba's own `np.empty` and `np.zeros` would be compiled afresh for each type and each rank."""
    kind = types.Array(dtype.dtype, len(sizes), "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        from numba.np.arrayobj import _empty_nd_impl  # A run that compiles nothing is spared this import.

        given = zip(cgutils.unpack_tuple(builder, args[1]), sizes, strict=True)
        shape = [context.cast(builder, size, own, types.intp) for size, own in given]
        array = _empty_nd_impl(context, builder, kind, shape)
        if is_cleared:
            cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
        return array._getvalue()

    return kind(dtype, types.StarArgTuple.from_types(sizes)), generate


@intrinsic
def empty(typing: Any, dtype: Any, *sizes: Any) -> Any:
    return _allocation(dtype, sizes, is_cleared=False)


@intrinsic
def zeros(typing: Any, dtype: Any, *sizes: Any) -> Any:
    return _allocation(dtype, sizes, is_cleared=True)


@intrinsic
def copy_rows(typing: Any, source: Any, start: Any, target: Any, place: Any, n_rows: Any) -> Any:
    """Do ``target[place : place + n_rows] = source[start : start + n_rows]``, for rows of one shape."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old, new = (context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 2))
        row_bytes = new.itemsize
        for size in cgutils.unpack_tuple(builder, new.shape)[1:]:
            row_bytes = builder.mul(row_bytes, size)
        origin, destination = (
            builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [builder.mul(row, row_bytes)])
            for array, row in ((old, args[1]), (new, args[3]))
        )
        cgutils.raw_memmove(builder, destination, origin, args[4], row_bytes)
        return context.get_dummy_value()

    is_alike = (source.dtype, source.ndim, source.layout, "C") == (
        target.dtype,
        target.ndim,
        "C",
        target.layout,
    )
    return (types.none(source, types.intp, target, types.intp, types.intp), generate) if is_alike else None


@jit.builder
def copied(table: Records) -> Records:
    copy = empty(table.dtype, len(table))
    copy_rows(table, 0, copy, 0, len(table))
    return copy


def copied_into(larger: Arrays, arrays: Arrays) -> Arrays:
    """Copy each array into the leading corner of its larger counterpart."""
    for new, old in zip(larger, arrays, strict=True):
        new[tuple(map(slice, old.shape))] = old
    return larger
