"""Alerts that wait for one receiver. A thread sends them in order, so clustering never waits."""

import threading
import time
import warnings
from collections import deque
from typing import Any

from driftnest.errors import DriftnestWarning
from driftnest.io.delivery.receivers import RefusedError, Send
from driftnest.io.outputs.sink import Rows, Sink

MAX_ALERTS, MAX_CHARACTERS = 10_000, 50_000_000  # Past either, the oldest are lost.
PATIENCE_SECONDS = 15.0  # At the end of a run, give up when none has gone out for this long.
_HURRIED_SECONDS = 3.0  # The whole wait, once the run has been told to stop.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60.0
_TRIES_IF_REFUSED = 3  # Then the alert is lost, so that it does not hold up the rest.


class Outbox(Sink):
    can_rewind = True  # A resumed run may send an alert again, under the same id.

    def __init__(self, name: str, send: Send, stop: threading.Event) -> None:
        self.name, self._send, self._stop = name, send, stop
        self.waiting: deque[tuple[str, str | None]] = deque()
        self.n_lost, self.failure = 0, ""
        self._size, self._n_sent, self._pause, self._has_warned = 0, 0, _FIRST_PAUSE, False
        self._lock, self._has_work = threading.Lock(), threading.Event()
        self._try_now, self._is_released = threading.Event(), False
        threading.Thread(target=self._deliver, daemon=True).start()

    @property
    def n_undelivered(self) -> int:
        return len(self.waiting) + self.n_lost

    def write(self, rows: Rows) -> None:
        raise TypeError("An outbox takes only alerts.")

    def write_records(self, lines: list[str], keys: list[str | None]) -> None:
        with self._lock:
            self.waiting += zip(lines, keys, strict=True)
            self._size += sum(map(len, lines))
            while len(self.waiting) > MAX_ALERTS or self._size > MAX_CHARACTERS:
                self._drop_first(is_lost=True)
            if self.waiting:
                self._has_work.set()
        self._warn_once()

    def commit(self) -> Any:
        """Losses are carried over a crash, but not past the end of a run, which reports them."""
        with self._lock:
            return {
                "waiting": list(map(list, self.waiting)),
                "n_lost": 0 if self._is_released else self.n_lost,
            }

    def resume(self, state: Any) -> None:
        self.n_lost = state["n_lost"]
        self.write_records([line for line, _ in state["waiting"]], [key for _, key in state["waiting"]])

    def close(self) -> None:
        self._pause, n_sent, deadline = _FIRST_PAUSE, self._n_sent, time.monotonic() + PATIENCE_SECONDS
        self._try_now.set()
        while self.waiting and (now := time.monotonic()) < deadline:
            if self._stop.is_set():
                deadline = min(deadline, now + _HURRIED_SECONDS)
            elif n_sent != self._n_sent:
                n_sent, deadline = self._n_sent, now + PATIENCE_SECONDS
            time.sleep(0.005)
        self.release()

    def release(self) -> None:
        with self._lock:
            self._is_released = True
            self._has_work.set()
        self._try_now.set()

    def _warn_once(self) -> None:
        """Warn once in each outage. Warnings belong to the run's own thread."""
        if (failure := self.failure) and not self._has_warned:
            message = f"Alerts for {self.name} are waiting, since {failure}. They will be sent again."
            warnings.warn(message, DriftnestWarning, stacklevel=2)
        self._has_warned = bool(failure)

    def _drop_first(self, is_lost: bool) -> None:
        self._size -= len(self.waiting.popleft()[0])
        self.n_lost += is_lost

    def _deliver(self) -> None:
        n_refusals = 0
        while self._has_work.wait():
            with self._lock:
                if self._is_released:
                    return
                if not self.waiting:
                    self._has_work.clear()
                    continue
                first = self.waiting[0]
            try:
                self._send(*first)
                self.failure, self._n_sent = "", self._n_sent + 1
            except ConnectionError as error:
                self.failure, n_refusals = str(error), n_refusals + isinstance(error, RefusedError)
                if n_refusals < _TRIES_IF_REFUSED:
                    self._back_off()
                    continue
            with self._lock:
                if not self._is_released and self.waiting and self.waiting[0] is first:
                    self._drop_first(is_lost=bool(self.failure))
            n_refusals, self._pause = 0, _FIRST_PAUSE

    def _back_off(self) -> None:
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        self._try_now.wait(pause)
        self._try_now.clear()
