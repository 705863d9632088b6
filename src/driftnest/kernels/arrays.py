"""The array types that kernels take. Each kernel is compiled for these types alone."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Records = Any  # A structured array. Compiled code reads its fields as attributes.
Flags = NDArray[np.bool_]

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])


def copied_into(larger: Arrays, arrays: Arrays) -> Arrays:
    """Copy each array into the leading corner of its larger counterpart."""
    for new, old in zip(larger, arrays, strict=True):
        new[tuple(map(slice, old.shape))] = old
    return larger
