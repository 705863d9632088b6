"""A run's figures, served for Prometheus."""

import hashlib
import heapq
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import numpy as np
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from driftnest.errors import InputError
from driftnest.io.delivery.outbox import Outbox
from driftnest.kernels.arrays import Floats
from driftnest.monitor.alert import AlertKind, Cause
from driftnest.pipeline.batch import Delivery, LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.alert_log import Episode
from driftnest.pipeline.outputs.journal import Journal
from driftnest.pipeline.totals import Totals
from driftnest.table.cells.times import NUMBER
from driftnest.tracking.events import EventKind

_RECENT_ROWS = 1000
_MOST_SERIES = 100
_LONGEST_LABEL = 100


class Metrics(Observer):
    def __init__(self, n_input_rows: int | None, outboxes: list[Outbox]) -> None:
        self.totals = Totals()
        self.n_input_rows = n_input_rows
        self.outboxes = outboxes
        self.gauges: dict[str, tuple[str, float]] = {}
        self.journal: Journal | None = None
        self._sizes: list[tuple[int, str, int, str]] = []  # Rows, key, cluster and name.
        self._open: list[Episode] = []
        self._next_count = 0.0
        self._alert_scores: dict[str, float] = {}  # Of each key's latest row.
        self._recent_noise = np.zeros(0, bool)
        self._last_date = 0.0

    def begin(self, totals: Totals, state: Any) -> None:
        self.totals = totals

    def observe(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        self._recent_noise = np.append(self._recent_noise, labeled.labels[-_RECENT_ROWS:] < 0)[-_RECENT_ROWS:]
        if labeled.watched and labeled.watched_scores is not None:
            self._note_scores(
                labeled.watched.keys, labeled.watched_scores, labeler.learner.models.current_keys
            )
        times = labeled.batch.times
        if times is not None and len(times) and labeler.encoding.time_spelling != NUMBER:
            self._last_date = max(self._last_date, float(times.max()))

    def tick(self, delivery: Delivery, labeler: Labeler) -> None:
        learner = labeler.learner
        noise = self._recent_noise
        unread = (
            max((self.n_input_rows or 0) - delivery.position.n_rows, 0)
            if delivery.lag is None
            else delivery.lag
        )
        self._open = list(self.journal.alerts.open_episodes().values()) if self.journal else []
        began = time.monotonic()
        if began >= self._next_count:
            self._sizes = heapq.nlargest(_MOST_SERIES, self._cluster_sizes(labeler))
            self._next_count = began + 20 * (time.monotonic() - began)
        n_clusters = sum(len(model.stream_.tracker.living) for model in learner.models.grown.values())
        self.gauges = {
            "input_up": ("0 while the input's broker is out of reach.", not np.isnan(unread)),
            "lag_rows": ("Rows that are known to wait for a label.", unread + len(labeler.waiting or ())),
            "clusters": ("Current clusters.", n_clusters),
            "models": ("Current keys, or 1 without keys.", len(learner.models.current_keys)),
            "noise_share": (
                f"The share of noise in the last {_RECENT_ROWS} rows.",
                noise.sum() / max(len(noise), 1),
            ),
        }

    def _note_scores(self, keys: Any, scores: Floats, current_keys: Container[str]) -> None:
        """Keep the highest of the keys' latest scores."""
        if keys is None:
            self._alert_scores = {"": float(scores[-1])}
            return
        latest = self._alert_scores | dict(zip(keys.to_pylist(), scores.tolist(), strict=True))
        current = [(key, score) for key, score in latest.items() if key in current_keys]
        self._alert_scores = dict(heapq.nlargest(_MOST_SERIES, current, key=lambda each: each[1]))

    def _cluster_sizes(self, labeler: Labeler) -> Iterator[tuple[int, str, int, str]]:
        """With a model for each key, only the catalogs count rows, and so only those of closed windows."""
        for key in labeler.learner.models.grown:
            catalog = labeler.learner.models[key].stream_.catalog
            if key is None:
                sizes = [
                    (cluster, self.totals.size_of(cluster)) for cluster in self.totals.counts if cluster >= 0
                ]
            else:
                sizes = catalog.lives[["id", "n_rows"]].tolist()
            names = catalog.names()
            for cluster, size in sizes:
                yield size, key or "", cluster, names.get(cluster, "")

    def _of_clusters(self) -> Iterator[Any]:
        rows = CounterMetricFamily(
            "driftnest_cluster_rows", "Rows of the largest clusters.", labels=["key", "cluster", "name"]
        )
        for size, *labels in self._sizes:
            rows.add_metric([_label(str(each)) for each in labels], size)
        counts = GaugeMetricFamily("driftnest_open_alerts", "Alerts that are not over.", labels=["cause"])
        for cause in get_args(Cause):
            counts.add_metric([cause], sum(each.cause == cause for each in self._open))
        worst = GaugeMetricFamily(
            "driftnest_open_alert_severity",
            "The most severe open alerts.",
            labels=["key", "cluster", "cause"],
        )
        found = {
            (_label(each.key or ""), str(each.cluster), each.cause): each
            for each in self._open[:_MOST_SERIES][::-1]
        }
        for subject, each in found.items():
            worst.add_metric(subject, each.severity)
        scores = GaugeMetricFamily(
            "driftnest_alert_score", "The latest alert score. A page opens above 1.", labels=["key"]
        )
        for key, score in self._alert_scores.items():
            scores.add_metric([_label(key)], score)
        yield from (rows, counts, worst, scores)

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
        yield from self._of_clusters()
        n_waiting = sum(len(box.waiting) for box in self.outboxes)
        n_lost = sum(box.n_lost for box in self.outboxes)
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


def _label(text: str) -> str:
    """A long text ends in a digest of the whole, so that two which begin alike stay two series."""
    if len(text) <= _LONGEST_LABEL:
        return text
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).hexdigest()
    return f"{text[: _LONGEST_LABEL - len(digest) - 1]}~{digest}"
