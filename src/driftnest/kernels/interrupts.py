"""Numba runs Python code to return an array or a named tuple, and crashes if Ctrl-C is raised in that."""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

_signal = import_module("_signal")  # `signal` wraps it in conversions that cost several microseconds.


def uninterrupted(function: Callable[..., Any], *arguments: Any) -> Any:
    """Hold Ctrl-C back until the call has returned. Only the main thread ever gets it."""
    handler, held = _signal.getsignal(_signal.SIGINT), list[Any]()
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    _signal.signal(_signal.SIGINT, lambda *received: held.append(received))
    try:
        return function(*arguments)
    finally:
        _signal.signal(_signal.SIGINT, handler)
        if held:
            handler(*held[0])
