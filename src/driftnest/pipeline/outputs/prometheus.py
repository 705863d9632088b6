"""A run's figures, served for Prometheus."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

import numpy as np
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from driftnest.errors import InputError
from driftnest.io.cells.times import NUMBER
from driftnest.io.delivery.outbox import Outbox
from driftnest.pipeline.batch import Delivery, Labeled
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.totals import Totals
from driftnest.tracking.alerts.alert import AlertKind
from driftnest.tracking.events import EventKind

_RECENT_ROWS = 1000


class Metrics(Observer):
    def __init__(self, n_input_rows: int | None, outboxes: list[Outbox]) -> None:
        self.totals, self.n_input_rows, self.outboxes = Totals(), n_input_rows, outboxes
        self.gauges: dict[str, tuple[str, float]] = {}
        self._recent_noise, self._last_date = np.zeros(0, bool), 0.0

    def begin(self, totals: Totals, state: Any) -> None:
        self.totals = totals

    def observe(self, labeled: Labeled, labeler: Labeler) -> None:
        self._recent_noise = np.append(self._recent_noise, labeled.labels[-_RECENT_ROWS:] < 0)[-_RECENT_ROWS:]
        times = labeled.batch.times
        if times is not None and len(times) and labeler.encoding.time_spelling != NUMBER:
            self._last_date = max(self._last_date, float(times.max()))

    def tick(self, delivery: Delivery, labeler: Labeler) -> None:
        learner, noise = labeler.learner, self._recent_noise
        unread = (
            max((self.n_input_rows or 0) - delivery.position.n_rows, 0)
            if delivery.lag is None
            else delivery.lag
        )
        self.gauges = {
            "input_up": ("0 while the input's broker is out of reach.", not np.isnan(unread)),
            "lag_rows": ("Rows that are known to wait for a label.", unread + len(labeler.waiting or ())),
            "clusters": ("Current clusters.", learner.n_clusters()),
            "models": ("Current keys, or 1 without keys.", len(learner.keys())),
            "noise_share": (
                f"The share of noise in the last {_RECENT_ROWS} rows.",
                noise.sum() / max(len(noise), 1),
            ),
        }

    def collect(self) -> Iterator[Any]:
        yield CounterMetricFamily("driftnest_rows", "Rows labeled.", self.totals.n_rows)
        yield CounterMetricFamily("driftnest_skipped_rows", "Bad rows skipped.", self.totals.n_skipped)
        for name, kinds in ("events", EventKind), ("alerts", AlertKind):
            counter = CounterMetricFamily(
                f"driftnest_{name}", f"{name.capitalize()} raised.", labels=["kind"]
            )
            for kind in get_args(kinds):
                counter.add_metric([kind], getattr(self.totals, name).get(kind, 0))
            yield counter
        n_waiting, n_lost = (
            sum(len(box.waiting) for box in self.outboxes),
            sum(box.n_lost for box in self.outboxes),
        )
        yield GaugeMetricFamily("driftnest_waiting_alerts", "Alerts that wait for a receiver.", n_waiting)
        yield CounterMetricFamily("driftnest_lost_alerts", "Alerts that were given up.", n_lost)
        for name, (meaning, value) in self.gauges.items():
            yield GaugeMetricFamily(f"driftnest_{name}", meaning, value)
        if self._last_date:
            yield GaugeMetricFamily(
                "driftnest_lag_seconds", "The age of the newest row.", time.time() - self._last_date
            )

    @contextmanager
    def served(self, address: str) -> Iterator["Metrics"]:
        host, _, port = address.rpartition(":")
        if not port.isdecimal() or not 0 < int(port) < 65_536:
            raise InputError(f"--prometheus takes PORT or HOST:PORT; got {address!r}.")
        registry = CollectorRegistry()
        registry.register(self)
        try:
            server, _ = start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)
        except OSError as error:
            raise InputError(f"Metrics cannot be served at {address}: {error.strerror}.") from None
        try:
            yield self
        finally:
            server.shutdown()
            server.server_close()
