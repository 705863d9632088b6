"""Spare Numba the work that it would throw away.

It optimizes each helper and makes machine code of it, and then does both again in every kernel that calls it.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite.binding import Linkage
from numba.core import config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.typed_passes import NativeLowering

_OUR_SYMBOLS = "_ZN9driftnest"
# They serve closures, `with` blocks, array expressions and literal arguments, which kernels do without.
_NEEDLESS_PASSES = {
    "with_lifting",
    "inline_closure_likes",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "rewrite_semantic_constants",
    "dead_branch_prune",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "nopython_rewrites",
}


@contextmanager
def jit_enabled() -> Iterator[None]:
    """Kernels use vector instructions, which Python cannot run. So NUMBA_DISABLE_JIT is not for them."""
    was_disabled = config.DISABLE_JIT
    config.DISABLE_JIT = False
    try:
        yield
    finally:
        config.DISABLE_JIT = was_disabled


class _KernelLibrary(JITCodeLibrary):
    def add_linking_library(self, library: Any) -> None:
        for each in library, *getattr(library, "callees", ()):
            super().add_linking_library(each)

    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module do all of this again."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Numba's first round serves only to prune reference counts, and loops have none."""
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith(_OUR_SYMBOLS):
                # So a helper gets only the arrays of a tuple that it reads.
                function.linkage = Linkage.internal
        passes, builder = self._codegen._module_pass_manager(opt=2)
        passes.run(self._final_module, builder)


class _WithoutSymbols:
    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        """It would write to a symbol that was never made. Only code that handles Python objects reads it."""


class _HelperLibrary(_KernelLibrary):
    """Its code is only ever linked into a kernel."""

    callees: tuple[Any, ...] = ()

    def add_linking_library(self, library: Any) -> None:
        """The kernel links each callee once. Here, each would be copied into every caller above it."""
        self.callees = tuple(dict.fromkeys([*self.callees, library, *getattr(library, "callees", ())]))

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            is_ours = function.name.startswith(_OUR_SYMBOLS) and not function.is_declaration
            if is_ours and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    @property
    def codegen(self) -> Any:
        return _WithoutSymbols(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _SharedFlags(Flags):
    """Numba compiles a callee for each caller's flags, and is slow to compare them. Ours set their own."""

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return type(other) is _SharedFlags


class KernelCompiler(Compiler):
    library_class: Any = _KernelLibrary

    def define_pipelines(self) -> Any:
        from driftnest.kernels.lowering import KernelLowering  # A run that compiles nothing is spared this.

        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            steps = [
                (KernelLowering if step is NativeLowering else step, about) for step, about in pipeline.passes
            ]
            pipeline.passes = [(step, about) for step, about in steps if step.name() not in _NEEDLESS_PASSES]
            pipeline.finalize()
        return pipelines

    def compile_extra(self, function: Any) -> Any:
        self.state.flags = _SharedFlags(self.state.flags)
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # Compiling makes millions of objects, and nearly all of them last.
        try:
            with jit_enabled():
                return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary


class ElementwiseCompiler(HelperCompiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.flags.noalias = True
        return super().compile_extra(function)
