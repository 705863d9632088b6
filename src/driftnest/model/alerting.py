"""Show a stream's rows to its watch, and word what it finds in the user's names and units."""

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.tracking.alerts.alert import Alert, sentence
from driftnest.tracking.alerts.watch import Finding, Watch
from driftnest.tracking.events import Contrast

if TYPE_CHECKING:
    from driftnest.model.stream import Stream

_N_SHOWN = 3
_EARLY = 50  # An episode's own cluster may begin this many rows before it.
_HALF_SEVERE = 6.0  # Standard deviations.


def start_watch(stream: "Stream") -> Watch:
    """Learn what is usual from the rows of the latest window, and raise nothing for them."""
    watch, recent = Watch.start(stream.window.n_features, len(stream.space.gain)), stream.window.recent()
    if len(recent.times):
        list(watch.take(stream.positions(recent.values), np.full(len(recent.times), -1.0), stream.catalog))
        watch.remember(recent.values, recent.times)
    return watch


def raise_alerts(
    stream: "Stream", rows: Floats, positions: Floats, times: Floats, labels: Ints, scores: Floats
) -> list[Alert]:
    """Watch the rows that the clock has just counted. The first window's labels are still too unsure."""
    watch, alerts, n_seen = stream.watch, [], 0
    assert watch
    oddness = np.full(len(rows), -1.0)
    if stream.n_windows:  # An id that the tracker has not seen is as strange as noise.
        known = np.array([*sorted(stream.tracker.tracks), -2])
        oddness = np.where(
            known[np.searchsorted(known[:-1], labels)] == labels, np.minimum(2 * scores, 1), 1.0
        )
    for finding in watch.take(positions, oddness, stream.catalog):
        watch.remember(rows[n_seen : finding.n_taken], times[n_seen : finding.n_taken])
        n_seen = finding.n_taken
        latest = stream.clock.n_rows - len(rows) + n_seen - 1
        if finding.is_start:
            note = stream.catalog.notes.get(finding.cluster)
            watch.opened = None if note and note.muted else _opening(stream, watch, finding, latest)
            alerts += [watch.opened] if watch.opened else []
        elif watch.opened:
            alerts.append(_closing(stream, watch, watch.opened, finding, latest))
            watch.opened = None
    watch.remember(rows[n_seen:], times[n_seen:])
    return alerts


def with_key(alert: Alert, key: str) -> Alert:
    ends = alert.ends and alert_id(key, alert.ends)
    return worded(replace(alert, key=key, id=alert_id(key, alert.id), ends=ends))


def with_ids(alert: Alert, new_ids: dict[int, int]) -> Alert:
    return worded(replace(alert, cluster=new_ids.get(alert.cluster, -1)))


def _opening(stream: "Stream", watch: Watch, finding: Finding, latest: int) -> Alert:
    geometry, n_features, n_dimensions = stream.geometry, stream.window.n_features, len(stream.space.gain)
    levels = np.array([finding.means[:n_dimensions], finding.usual[:n_dimensions]])
    swings = geometry.spreads(levels, np.array([finding.means, finding.usual])[:, n_dimensions:-1] ** 2)
    strengths = finding.strengths[:-1].reshape(2, -1)
    if n_dimensions != n_features:  # A place on the globe moves as a whole.
        strengths = strengths.max(axis=1, keepdims=True).repeat(n_features, axis=1)
    telling = finding.telling if len(finding.telling) else np.zeros(1, np.int64)
    shown = np.unique(telling[np.linspace(0, len(telling) - 1, _N_SHOWN).astype(int)])[::-1]
    kind, strength = "new" if finding.cluster < 0 else "back", float(finding.strengths.max())
    return worded(
        Alert(
            id=alert_id(kind, latest, float(watch.times[-1]), watch.values[-1].tolist()),
            kind="new" if finding.cluster < 0 else "back",
            cluster=finding.cluster,
            name=stream.catalog.names().get(finding.cluster),
            key=None,
            row=latest - finding.n_back,
            time=float(watch.times[-1 - finding.n_back]),
            raised_row=latest,
            raised_time=float(watch.times[-1]),
            severity=round((0.4 if kind == "new" else 0.2) + 0.6 * strength / (strength + _HALF_SEVERE), 3),
            summary="",
            contrasts=_contrasts(geometry.centers(levels), strengths[0], stream.names),
            swings=_contrasts(swings, strengths[1], stream.names),
            examples=watch.values[-1 - shown],
            example_rows=tuple((latest - shown).tolist()),
        )
    )


def _closing(stream: "Stream", watch: Watch, opened: Alert, finding: Finding, latest: int) -> Alert:
    n_back = min(finding.n_back, latest - opened.row - 1)
    lives = stream.catalog.lives
    is_its_own = (
        opened.cluster < 0 and finding.cluster in lives["id"][lives["first_row"] >= opened.row - _EARLY]
    )
    cluster = finding.cluster if is_its_own else opened.cluster
    return worded(
        replace(
            opened,
            id=alert_id("over", opened.id),
            kind="over",
            cluster=cluster,
            name=stream.catalog.names().get(cluster),
            raised_row=latest,
            raised_time=float(watch.times[-1]),
            ends=opened.id,
            duration=float(watch.times[-1 - n_back]) - opened.time,
            n_rows=latest - n_back - opened.row,
        )
    )


def _contrasts(pair: Floats, strengths: Floats, names: tuple[str, ...] | None) -> tuple[Contrast, ...]:
    return tuple(
        Contrast._make(
            [names[feature] if names else feature, *pair[:, feature].tolist(), float(strengths[feature])]
        )
        for feature in np.argsort(-strengths, kind="stable")[:_N_SHOWN].tolist()
        if strengths[feature] > 0
    )


def worded(alert: Alert) -> Alert:
    contrasts, swings = ([each._asdict() for each in part] for part in (alert.contrasts, alert.swings))
    return replace(alert, summary=sentence(alert, contrasts, swings))


def alert_id(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=10).hexdigest()
