"""Show a stream's rows to its detectors, and decide which of their incidents someone must hear of."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.ranges import last_digit
from driftnest.tracking.alerts.alert import Alert, AlertKind, Cause, alert_id, severity, worded
from driftnest.tracking.alerts.detectors import bank
from driftnest.tracking.alerts.detectors.incidents import LONGEST_WAIT
from driftnest.tracking.alerts.detectors.rarity import Rules
from driftnest.tracking.alerts.episodes import LONGEST_VISIT
from driftnest.tracking.alerts.watch import Watch
from driftnest.tracking.events import Contrast

if TYPE_CHECKING:
    from driftnest.model.stream import Stream

RULES = Rules()
_scaled = functools.lru_cache(64)(Rules.at)
_CAUSES: tuple[Cause, ...] = "spike", "shift", "stuck", "schedule", "rate", "missing", "missing"
_DATES = 1e8, 1e10  # Seconds from 1970. Times between these are dates.
_REST = 30  # What is found so few rows after an alert is part of the same incident.
_USUAL = 0.1  # Only a state with this share, or one that lasts, has a health to lose.
_LARGEST_LOG = 15.0
_MOST_OPEN = 20  # For one detector. It tells again of wear as that grows, and of each cluster that stops.


def watched_features(stream: "Stream") -> Ints:
    """Codes of categories have no level, and nor have the parts of an embedding or of a place."""
    settings, n_features = stream.settings, stream.window.n_features
    has_levels = settings["metric"] == "euclidean" and "encoder" not in settings
    is_watched = np.full(n_features, has_levels and n_features <= bank.MOST_FEATURES)
    is_watched[list(settings["unscaled_features"])] = False
    return np.flatnonzero(is_watched)


def learn_steps(stream: "Stream", detectors: bank.Detectors) -> None:
    """A change of one rounding step is never rare."""
    features, values = watched_features(stream), stream.window.recent().values
    if len(features) and len(values):
        steps, sample = stream.scaler.steps[features], values[:: len(values) // 50 + 1, features]
        for constant in (sample == sample[0]).all(axis=0).nonzero()[0].tolist():
            steps[constant] = max(steps[constant], last_digit(sample[0, constant]))
        # Whole numbers have a step of 1, unless they have only ever been a flag.
        if len(whole := (sample == np.rint(sample)).all(axis=0).nonzero()[0]):
            own = values.take(features[whole], 1)
            is_count = (own.min(axis=0) < 0) | (own.max(axis=0) > 1) | (detectors.steps[whole] >= 1)
            steps[whole] = np.maximum(steps[whole], is_count)
        # The logarithm of a small count has large steps.
        counts = np.expm1(sample.clip(0, _LARGEST_LOG))
        if len(logged := (np.abs(counts - np.rint(counts)) < 1e-6).all(axis=0).nonzero()[0]):
            usual = np.median(counts[:, logged], axis=0)
            steps[logged] = np.maximum(steps[logged], np.log1p(1 / usual.clip(1)) * (usual >= 1))
        detectors.steps = 1.01 * steps + 1e-9 * np.abs(sample).min(axis=0) + 1e-100


def find(stream: "Stream", watch: Watch, values: Floats, times: Floats, labels: Ints) -> Records:
    features, clock = watched_features(stream), times[:0]
    is_timed = watch.is_timed
    if is_timed and watch.is_dated:
        clock = times.clip(*_DATES)
        if zone := stream.settings["timezone"]:
            moments = pa.array(clock.astype(np.int64)).cast(pa.timestamp("s", zone))
            clock = pc.local_timestamp(moments).cast(pa.int64()).to_numpy().astype(float)
    rules = rules_of(stream, watch.detectors)
    return watch.detectors.scan(
        values.take(features, 1),
        times,
        clock,
        labels,
        watch.n_rows,
        is_timed,
        stream.engine.episode_limits.is_mixed,
        rules,
    )


def rules_of(stream: "Stream", detectors: bank.Detectors) -> Rules:
    return _scaled(RULES, stream.settings["sensitivity"], len(detectors.steps))


def is_date(time: float) -> bool:
    return _DATES[0] < time < _DATES[1]


def opening(
    stream: "Stream", watch: Watch, detector: int, raised_row: int, raised_time: float
) -> Alert | None:
    incident, cause = watch.incidents[detector], _CAUSES[detector]
    place = max(int(incident["found"]) - watch.n_rows + len(watch.labels), 0)
    cluster = _latest(watch.labels[: place + (detector != bank.SPIKE)], watch.home)
    if detector == bank.SPIKE and 0 <= incident["cluster"] < len(watch.detectors.states):
        cluster = max(int(watch.detectors.states["cluster"][incident["cluster"]]), -1)
    elif detector == bank.SPIKE and watch.labels[place] >= 0 and stream.engine.episode_limits.is_mixed:
        cluster = int(watch.labels[place])
    if detector == bank.SPIKE and incident["end"] - incident["found"] >= LONGEST_WAIT:
        cause = "shift"  # It has lasted, but made no cluster.
    elif detector == bank.ABSENCE or (detector == bank.SCHEDULE and incident["cluster"] not in (-1, cluster)):
        cause, cluster = "missing", int(incident["cluster"])
    elif detector in (bank.SURGE, bank.GAP):
        cluster = -1
    cluster = stream.catalog.joins().get(cluster, cluster)
    if _is_told_otherwise(stream, watch, detector, cluster):
        return None
    kind: AlertKind = (
        "silence"
        if cause == "missing"
        else "back"
        if cause == "schedule" and cluster != watch.home
        else "new"
    )
    value, usual, ratio = float(incident["value"]), float(incident["usual"]), None
    contrasts: tuple[Contrast, ...] = ()
    if detector >= bank.SURGE:
        longer, shorter = (usual, value) if detector == bank.SURGE else (value, usual)
        ratio = longer / max(shorter, 1e-9)
    else:
        feature = int(watched_features(stream)[incident["feature"]])
        contrasts = (
            Contrast(
                stream.names[feature] if stream.names else feature, value, usual, float(incident["size"])
            ),
        )
    start, shown = int(incident["start"]), np.array([] if cause == "missing" else [place], np.int64)
    alert = Alert(
        id=alert_id(cause, watch.n_rows, float(watch.times[-1]), watch.values[-1].tolist(), detector),
        kind=kind,
        cluster=cluster,
        name=stream.catalog.names().get(cluster),
        key=None,
        row=start,
        time=float(incident["since"]),
        raised_row=raised_row,
        raised_time=raised_time,
        severity=severity(kind, RULES.least * float(incident["size"])),
        summary="",
        contrasts=contrasts,
        swings=(),
        examples=watch.values[shown],
        example_rows=tuple((watch.n_rows - len(watch.labels) + shown).tolist()),
        cause=cause,
        ratio=ratio,
    )
    if stream.catalog.silences(alert):
        return None
    watch.told[detector] = [*watch.told.get(detector, ()), alert := worded(alert)]
    watch.last_told = watch.last_told if kind == "silence" else watch.n_rows
    return alert


def closings(
    stream: "Stream", watch: Watch, detector: int, raised_row: int, raised_time: float
) -> list[Alert]:
    incident = watch.incidents[detector]
    ends = int(incident["end"]), float(incident["end_time"]), raised_row, raised_time
    return [over(stream, alert, alert.cluster, *ends) for alert in watch.told.pop(detector, ())]


def over(
    stream: "Stream",
    opened: Alert,
    cluster: int,
    end: int,
    end_time: float,
    raised_row: int,
    raised_time: float,
) -> Alert:
    return worded(
        replace(
            opened,
            id=alert_id("over", opened.id),
            kind="over",
            cluster=cluster,
            name=stream.catalog.names().get(cluster),
            raised_row=raised_row,
            raised_time=raised_time,
            ends=opened.id,
            duration=max(end_time - opened.time, 0.0),
            n_rows=max(end + 1 - opened.row, 1),
        )
    )


def _is_told_otherwise(stream: "Stream", watch: Watch, detector: int, cluster: int) -> bool:
    """One incident is one episode, however many detectors see it. An episode of a cluster says the most."""
    incident, now, latest = watch.incidents[detector], watch.n_rows, _latest(watch.labels, watch.home)
    if len(watch.told.get(detector, ())) >= _MOST_OPEN:
        return True
    if detector == bank.GAP:
        return False
    tally: Any = watch.tally_of(latest) if latest >= 0 else None
    is_brewing = (
        tally is not None and tally["evidence"] > 1 and tally["start"] <= incident["found"] + LONGEST_WAIT
    )
    if detector == bank.ABSENCE:  # Rows are few in a flood, and the papers' algorithms change ids too often.
        is_episode = watch.tallies["is_open"].any() or (tally is not None and tally["evidence"] > _REST / 2)
        return bool(is_episode or not (stream.engine.is_prompt and stream.engine.episode_limits.is_mixed))
    if now - watch.last_told < _REST or watch.last_birth >= incident["found"] - _REST:
        return True
    if watch.is_fixed and np.count_nonzero(watch.labels < 0) > _REST / 2:
        return True  # A fixed model founds no cluster, but tells of these rows as an episode.
    if detector == bank.SPIKE:
        return bool(latest != cluster and not stream.engine.episode_limits.is_mixed)
    if detector == bank.SURGE:
        return False
    if detector == bank.SCHEDULE:  # A level at an odd time is ordinary, and its cluster is too.
        is_unusual = watch.incidents["phase"][bank.SPIKE] or (is_brewing and not tally["is_regular"])
        return bool(is_unusual or cluster in watch.opened)
    if stream.engine.episode_limits.is_mixed and watch.opened and cluster not in watch.opened:
        return True  # Some of the episode's rows have this cluster's label.
    own = watch.tally_of(cluster)
    is_lasting = own["is_open"] and now - own["start"] > LONGEST_VISIT
    is_usual = watch.shares()[watch.tallies["cluster"] == cluster][0] > _USUAL and not own["is_open"]
    return not (cluster == watch.home or own["is_regular"] or is_lasting or is_usual)


def _latest(labels: Ints, otherwise: int) -> int:
    known = labels[labels >= 0]
    return int(known[-1]) if len(known) else max(otherwise, -1)
