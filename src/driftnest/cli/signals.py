"""Turn Ctrl-C and SIGTERM into a request to stop. A second signal ends the process at once."""

import signal
import threading
from typing import Any, Self

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


class Interruption:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.number = 0

    def __enter__(self) -> Self:
        self._handlers = [signal.signal(number, self._handle) for number in _SIGNALS]
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in zip(_SIGNALS, self._handlers, strict=True):
            signal.signal(number, handler)

    def _handle(self, number: int, frame: Any) -> None:
        self.number = number
        self.stop.set()
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)
