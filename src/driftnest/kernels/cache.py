"""Machine code on disk, in one file for each kernel and set of argument types.

Unlike Numba's own cache, it reads a folder that cannot be written, lets processes share the compiling, and
loads without the compiler. Damage or a full disk costs only a compilation.
"""

import functools
import hashlib
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import config
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_LONGEST_WAIT = 120  # In seconds, for another process that may have been suspended.


def keep_on_disk(dispatcher: Any) -> None:
    """The function's qualified name must change with its source."""
    cache = _Cache(dispatcher.py_func)
    dispatcher._cache = cache
    dispatcher.compile = functools.partial(cache.compile_with, dispatcher.compile)


def writable_folder(source: Path) -> Path | None:
    """Return where to save the kernels of a source folder, or None if each process must compile them."""
    for folder in _folders(source):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _folders(source: Path) -> list[Path]:
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "driftnest").absolute()]
    return [source / "__pycache__", Path(user_cache_dir("driftnest"))]


class _Cache(NullCache):
    def __init__(self, function: Any) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.source = Path(function.__code__.co_filename).parent
        self.locks = ExitStack()

    def compile_with(self, compile: Callable[[Any], Any], signature: Any) -> Any:
        with global_compiler_lock, ExitStack() as self.locks:
            return compile(signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """If there is no file, keep other processes from compiling the same, or wait for one that is."""
        name = self._file_name(signature, context.codegen())
        found = self._load(name, signature, context)
        folder = None if found else writable_folder(self.source)
        if folder is None:
            return found
        from filelock import FileLock

        with suppress(OSError, NotImplementedError):  # Some file systems have no locks.
            self.locks.enter_context(FileLock(folder / f"{name}.lock", timeout=_LONGEST_WAIT))
        return self._load(name, signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = writable_folder(self.source)
        if folder is None or compiled.library.has_dynamic_globals:
            return
        payload = dumps((signature, compiled._reduce()))
        with suppress(OSError):
            (folder / self._file_name(signature, compiled.codegen)).write_bytes(_checksum(payload) + payload)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = signature, codegen.magic_tuple(), config.BOUNDSCHECK, numba.__version__, sys.version_info[:2]
        return f"{self.name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}.nbc"

    def _load(self, name: str, signature: Any, context: Any) -> Any:
        for folder in _folders(self.source):
            with suppress(OSError):
                content = (folder / name).read_bytes()
                payload = content[4:]
                if payload and content[:4] == _checksum(payload):  # Damaged code would load, and then crash.
                    saved_signature, reduced = pickle.loads(payload)
                    if saved_signature == signature:
                        return _rebuilt(context, *reduced)
        return None


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4)


def _rebuilt(context: Any, library: Any, descriptor: Any, *rest: Any) -> Any:
    """The bitcode is slow to parse, and only a caller that is being compiled needs it."""
    name, kind, (machine_code, bitcode) = library
    rtsys.initialize(context)
    context.codegen()._engine._defined_symbols.add(descriptor.llvm_cpython_wrapper_name)
    no_bitcode = llvm.parse_assembly("").as_bitcode()
    compiled = CompileResult._rebuild(context, (name, kind, (machine_code, no_bitcode)), descriptor, *rest)
    compiled.library._get_module_for_linking = functools.partial(llvm.parse_bitcode, bitcode)
    return compiled
