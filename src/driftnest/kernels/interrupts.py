"""Numba runs Python code to return an array or a named tuple, and crashes if a handler raises there."""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

_signal = import_module("_signal")  # `signal` wraps it in conversions that cost several microseconds.
_SIGNALS = tuple(_signal.valid_signals())


def uninterrupted(function: Callable[..., Any], *arguments: Any) -> Any:
    """Hold every signal's handler back until the call has returned. Only the main thread ever runs one."""
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    installed = zip(_SIGNALS, map(_signal.getsignal, _SIGNALS), strict=True)
    handlers = {number: handler for number, handler in installed if callable(handler)}
    held: dict[int, Any] = {}
    try:
        for number in handlers:
            _signal.signal(number, held.__setitem__)
        return function(*arguments)
    finally:
        for number, handler in handlers.items():
            _signal.signal(number, handler)
        for number, frame in held.items():
            handlers[number](number, frame)
