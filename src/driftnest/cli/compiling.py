"""Compile all that an algorithm may need at one time, in several processes that run `warm_up.py`."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from numba.core import event

from driftnest.api.algorithms import CLASS_NAMES, TEXT_ALGORITHM, estimator_class, module_of
from driftnest.errors import PassingError
from driftnest.kernels import cache

ALGORITHMS = [*CLASS_NAMES, TEXT_ALGORITHM]
# Each begins with another of the three largest kernels.
_JOBS = "tracker", "stream", "fleet"
# So many functions compile in about a second, which is not worth a notice.
_FEW_FUNCTIONS = 10


def compile_ahead(algorithms: Sequence[str]) -> None:
    for algorithm in algorithms:
        estimator_class(algorithm)  # It refuses a wrong name.
    if not _can_save():
        raise PassingError("No folder for compiled code can be written. Set NUMBA_CACHE_DIR to one.")
    with ExitStack() as stack:
        for helper in _start_helpers(algorithms, stack, errors=None):
            if helper.wait():
                raise PassingError(f"A process that was compiling ended with status {helper.returncode}.")


@contextmanager
def compiling_once(say: Callable[[str], None]) -> Iterator[None]:
    """If the command has to compile, say so, and do what later ones will need too. An error cuts it short."""
    with ExitStack() as stack:
        listener = _FirstRun(say, stack)
        with event.install_listener("numba:compile", listener):
            yield
        for helper in listener.helpers:
            helper.wait()


class _FirstRun(event.Listener):
    def __init__(self, say: Callable[[str], None], stack: ExitStack) -> None:
        self.say = say
        self.stack = stack
        self.n_functions = 0
        self.helpers: list[subprocess.Popen[bytes]] = []

    def on_start(self, compilation: Any) -> None:
        self.n_functions += 1
        if self.n_functions != _FEW_FUNCTIONS:
            return
        if not _can_save():
            self.say("Compiling for this processor. To keep the result, set NUMBA_CACHE_DIR to a folder.")
            return
        self.say("Compiling for this processor, which takes up to half a minute. Later runs skip this.")
        in_use = [name for name in ALGORITHMS if module_of(name) in sys.modules]
        self.helpers = _start_helpers(in_use, self.stack, errors=subprocess.DEVNULL)

    def on_end(self, compilation: Any) -> None:
        pass


def _can_save() -> bool:
    return cache.writable_folder(Path(cache.__file__).parent) is not None


def _start_helpers(
    algorithms: Sequence[str], stack: ExitStack, errors: int | None
) -> list[subprocess.Popen[bytes]]:
    """Those that still run are killed when the stack closes."""
    shares = _JOBS if (os.cpu_count() or 1) > 1 else [",".join(_JOBS)]
    helpers = []
    for jobs in shares:
        command = [sys.executable, "-P", "-m", "driftnest.cli.warm_up", jobs, *algorithms]
        helper = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors)
        helpers.append(stack.enter_context(helper))
        stack.callback(helper.kill)
    return helpers
