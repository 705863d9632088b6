"""Alerts that wait for one receiver. A thread sends them in order, so clustering never waits."""

import json
import threading
import time
from collections import deque
from typing import Any

from driftnest.errors import warn_now
from driftnest.io.delivery.protocol import MAX_ALERTS, DeliveryError, Receiver, episode_of
from driftnest.io.outputs.sink import Rows, Sink

MAX_CHARACTERS = 50_000_000  # Past this or MAX_ALERTS, the oldest are lost.
PATIENCE_SECONDS = 15.0  # At the end of a run, give up when none has gone out for this long.
RENEWAL_SECONDS = 60.0  # For a receiver that forgets alerts.
_HURRIED_SECONDS = 3.0  # The whole wait, once the run has been told to stop.
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 60.0
# Then the alert is lost, so that it does not hold up the rest.
_TRIES_IF_REFUSED = 3
_TRIES_IF_PASSED = 12
Waiting = tuple[str, str | None]  # An alert as JSON, and its key.


class Outbox(Sink):
    can_rewind = True  # A resumed run may send an alert again, under the same id.

    def __init__(self, name: str, receiver: Receiver, stop: threading.Event, tag: str = "") -> None:
        self.name = name
        self._receiver = receiver
        self._stop = stop
        self.tag = tag
        self.waiting: deque[Waiting] = deque()
        self._reminders = {} if receiver.reminders is None else receiver.reminders
        self._notices: deque[str] = deque()  # Warnings belong to the run's own thread.
        self.n_lost = 0
        self.failure = ""
        self._size = 0
        self._n_sent = 0
        self._pause = _FIRST_PAUSE
        self._renewal = 0.0
        self._lock = threading.Lock()
        self._has_work = threading.Event()
        self._try_now = threading.Event()
        self._is_released = False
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
            n_before = self.n_lost
            while len(self.waiting) > MAX_ALERTS or self._size > MAX_CHARACTERS:
                self._size, self.n_lost = self._size - len(self.waiting.popleft()[0]), self.n_lost + 1
            if self.n_lost.bit_length() > n_before.bit_length():
                self._notices.append(
                    f"{self.n_lost:,} alert(s) for {self.name} are lost, since too many wait."
                )
            if self.waiting:
                self._has_work.set()
        self._warn()

    def commit(self) -> Any:
        """Losses are carried over a crash, but not past the end of a run, which reports them."""
        with self._lock:
            return {
                "waiting": list(map(list, self.waiting)),
                "n_lost": 0 if self._is_released else self.n_lost,
                "open": list(map(list, self._reminders.copy().items())),
                "tag": self.tag,
            }

    def resume(self, state: Any) -> None:
        self.n_lost = state["n_lost"]
        if self._receiver.reminders is not None:
            self._reminders.update(state["open"])
        self.write_records([line for line, _ in state["waiting"]], [key for _, key in state["waiting"]])

    def close(self) -> None:
        self._pause, n_sent, deadline = _FIRST_PAUSE, self._n_sent, time.monotonic() + PATIENCE_SECONDS
        self._try_now.set()
        while self.waiting and (now := time.monotonic()) < deadline:
            if self._stop.is_set():
                deadline = min(deadline, now + _HURRIED_SECONDS)
            elif n_sent != self._n_sent:
                n_sent = self._n_sent
                deadline = now + PATIENCE_SECONDS
            time.sleep(0.005)
            self._warn()
        self.release()

    def release(self) -> None:
        with self._lock:
            self._is_released = True
            self._has_work.set()
        self._try_now.set()

    def _warn(self) -> None:
        while self._notices:
            warn_now(self._notices.popleft())

    def _deliver(self) -> None:
        n_failures = 0
        is_passed = False
        is_brief = False
        while not self._is_released:
            with self._lock:
                first = self.waiting[0] if self.waiting else None
                if not first:
                    self._has_work.clear()
            if not first:
                self._renew()
                self._has_work.wait(min(RENEWAL_SECONDS, 1))
                continue
            error = self._try(first, is_brief)
            n_failures = n_failures + 1 if error and error.is_refusal is not False else 0
            is_refused = n_failures >= _TRIES_IF_REFUSED
            # An alert may be refused for its size, so its last try goes without its rows.
            is_brief = bool(error and error.is_refusal) and n_failures == _TRIES_IF_REFUSED - 1
            # Where the service does not say, an alert is refused if others get through but it never does.
            if error and is_refused and error.is_refusal is None:
                other = self._another(n_failures)
                if other and not self._try(other):
                    n_failures = n_failures if is_passed else _TRIES_IF_REFUSED
                    is_passed = True
                    self._pause = _FIRST_PAUSE
                is_refused = is_passed and n_failures >= _TRIES_IF_PASSED
                self._pause = min(self._pause, 1.0) if is_passed else self._pause
            if error and is_refused:
                self._notices.append(
                    f"An alert for {self.name} is lost, since {error}: {json.loads(first[0])['summary']}"
                )
                self._remove(first, is_lost=True)
            elif error:
                self._back_off(error.wait)
                continue
            n_failures = 0
            is_passed = False
            self._pause = _FIRST_PAUSE

    def _another(self, turn: int) -> Waiting | None:
        """An `over` must not pass the alert that it ends."""
        with self._lock:
            firsts = {episode_of(json.loads(each[0])): each for each in reversed(list(self.waiting)[:100])}
            others = [each for each in firsts.values() if each is not self.waiting[0]]
        return others[turn % len(others)] if others else None

    def _try(self, waiting: Waiting, is_brief: bool = False) -> DeliveryError | None:
        line, key = waiting
        if is_brief:
            line = json.dumps(json.loads(line) | {"examples": []})
        try:
            self._receiver.send(line, key)
        except Exception as raised:  # Whatever a library raises, the thread must live.
            error = (
                raised
                if isinstance(raised, DeliveryError)
                else DeliveryError(f"it failed ({type(raised).__name__})", None)
            )
            if not self.failure:
                self._notices.append(
                    f"Alerts for {self.name} are waiting, since {error}. They will be sent again."
                )
            self.failure = str(error)
            return error
        self._n_sent = self._n_sent + 1
        self.failure = ""
        self._remove(waiting, is_lost=False)
        return None

    def _remove(self, waiting: Waiting, is_lost: bool) -> None:
        with self._lock:
            if self._is_released or waiting not in self.waiting:
                return
            self.waiting.remove(waiting)
            self._size, self.n_lost = self._size - len(waiting[0]), self.n_lost + is_lost
            if is_lost:  # An alert whose `over` is lost must not be kept open for ever.
                self._reminders.pop(episode_of(json.loads(waiting[0])), None)

    def _renew(self) -> None:
        if self._reminders and time.monotonic() >= self._renewal:
            self._renewal = time.monotonic() + RENEWAL_SECONDS
            any(self._try((line, None)) or self.waiting for line in list(self._reminders.values()))

    def _back_off(self, least: float) -> None:
        """The end of a run cuts our own pause short, but not one that the receiver has asked for."""
        pause = self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        time.sleep(least)
        self._try_now.wait(max(pause - least, 0))
        self._try_now.clear()
