"""The ways in which this package compiles a function.

Loops run in code that never allocates, which spares them all reference counting. Python, or a compiled
`driver` or `builder`, makes the arrays and passes them in.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from driftnest.kernels.cache import keep_on_disk
from driftnest.kernels.compiler import ElementwiseCompiler, HelperCompiler, KernelCompiler, jit_enabled
from driftnest.kernels.interrupts import uninterrupted

Function = TypeVar("Function", bound=Callable[..., Any])

# Start a counter with count(0). With a bare 0, Numba compiles each callee twice: once for the literal.
count: Callable[[int], int] = np.int64  # type: ignore[assignment]

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": False}
_ALLOCATING = _OPTIONS | {"_nrt": True}


def kernel(function: Function) -> Function:
    """Compile an entry point. It releases the GIL, and its machine code is cached on disk."""
    return _entry_point(function, _OPTIONS)


def driver(function: Function) -> Function:
    """Compile an entry point that makes arrays with `kernels.arrays`, and may return them."""
    return _entry_point(function, _ALLOCATING)


def _entry_point(function: Function, options: dict[str, Any]) -> Function:
    # Cache files are named after the function. A name that changes with every file that the kernel can call
    # rules out stale code.
    folders = Path(__file__).parent, Path(function.__code__.co_filename).parent
    function.__qualname__ += "_" + source_fingerprint(*folders)
    with jit_enabled():
        compiled = numba.njit(nogil=True, pipeline_class=KernelCompiler, **options)(function)
    keep_on_disk(compiled)
    return compiled


def unchecked(compiled: Function) -> Function:
    """Return a kernel that skips Numba's check of argument types, which costs more than one row's work.

    Use it only where every argument has been brought to the kernel's one set of types.
    """
    entry_points: list[Any] = []

    def call(*arguments: Any) -> Any:
        if not entry_points:
            dispatcher: Any = compiled
            entry_point = dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments)))
            is_driver = dispatcher.targetoptions["_nrt"]
            entry_points.append(functools.partial(uninterrupted, entry_point) if is_driver else entry_point)
        return entry_points[0](*arguments)

    call.__wrapped__ = compiled  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]


def routine(function: Function) -> Function:
    """Compile a larger step that only kernels call."""
    return register_jitable(pipeline_class=HelperCompiler, **_OPTIONS)(function)


def builder(function: Function) -> Function:
    """Compile a step that makes arrays. Only drivers and builders may call it, and only it may return one.

    A record does not keep its table alive, so take one only from a table that is an argument.
    """
    return register_jitable(pipeline_class=HelperCompiler, **_ALLOCATING)(function)


def inline(function: Function) -> Function:
    """Compile a small helper into the kernels that call it."""
    return register_jitable(pipeline_class=HelperCompiler, **_OPTIONS | {"forceinline": True})(function)


def elementwise(function: Function) -> Function:
    """Compile a loop over arrays of which none that it writes overlaps another.

    Without that promise, LLVM uses no vector instructions in a loop over more than a few arrays.
    """
    return register_jitable(pipeline_class=ElementwiseCompiler, **_OPTIONS | {"forceinline": True})(function)


def reduction(function: Function) -> Function:
    """Compile a loop that may sum, or seek a maximum, in any order, and so can use vector instructions."""
    options = _OPTIONS | {"fastmath": {"reassoc", "nsz", "nnan"}}
    return register_jitable(pipeline_class=HelperCompiler, **options)(function)


@functools.cache
def source_fingerprint(*folders: Path) -> str:
    """Return a short hash of the Python files in these folders."""
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:10]
