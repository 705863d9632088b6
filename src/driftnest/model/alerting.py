"""Show a stream's labels to its watch, and word what it finds in the user's names and units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model import detecting
from driftnest.model.engine import Birth
from driftnest.tracking.alerts.alert import Alert, Cause, alert_id, severity, worded
from driftnest.tracking.alerts.detectors import bank, incidents
from driftnest.tracking.alerts.episodes import NOBODY, Limits
from driftnest.tracking.alerts.watch import RING_ROWS, Watch
from driftnest.tracking.catalog import Note
from driftnest.tracking.events import Contrast

if TYPE_CHECKING:
    from driftnest.model.stream import Stream

_N_SHOWN = 3
_COMMON = 0.01  # A cluster with this usual share does not come back, but surges.
_CLEAR_SWING = 2.5  # As a ratio to the change from row to row before the episode.
_FAR_OUT = 2.0  # As a multiple of the least spike, so about 12 standard deviations.
_AS_FAR = 0.8  # An episode is a worse form of another if it has moved this far in the same way.


def raise_alerts(
    stream: "Stream",
    values: Floats,
    times: Floats,
    labels: Ints,
    births: Sequence[Birth] = (),
    is_late: bool = False,
) -> list[Alert]:
    """Watch the next rows. If they come late, their alerts are raised at the last of them."""
    watch, alerts, start = stream.watch, list[Alert | None](), 0
    assert watch
    first_row, joined = watch.n_rows, stream.catalog.joined(labels)  # Detectors keep joined clusters apart.
    limits = stream.engine.episode_limits
    limits = limits._replace(
        warm_up=float(min(limits.warm_up, max(stream.window.size, 100)) * (not watch.is_fixed))
    )
    limits = limits._replace(needed=limits.needed / stream.settings["sensitivity"] ** 0.5)
    watch.is_dated |= not len(watch.times) and detecting.is_date(times[0])

    def raised(n_taken: int) -> tuple[int, float]:
        n_taken = len(labels) if is_late else n_taken
        return first_row + n_taken - 1, float(times[n_taken - 1])

    for birth in *births, None:
        stop, offset, happened = birth.place + 1 if birth else len(labels), start, incidents.BEGINS
        if stop > start:
            findings = detecting.find(
                stream, watch, values[start:stop], times[start:stop], labels[start:stop]
            )
        while stop > offset and happened != incidents.NOTHING:
            n_taken, happened, detector = incidents.advance(
                findings,
                start - offset,
                first_row + offset,
                times[offset:stop],
                watch.incidents,
                detecting.rules_of(stream, watch.detectors),
            )
            part = slice(start, offset + n_taken)
            for turn in watch.take(values[part], times[part], joined[part], limits):
                if not turn.opens:
                    alerts.append(_closing(stream, watch, turn.tally, *raised(start + turn.n_taken)))
                elif findings[bank.SCHEDULE, start - offset + turn.n_taken - 1]["is_regular"] and limits.rest:
                    turn.tally["is_regular"] = True
                else:
                    alerts.append(_opening(stream, watch, turn.tally, *raised(start + turn.n_taken)))
            start = part.stop
            if happened == incidents.BEGINS:
                alerts.append(detecting.opening(stream, watch, detector, *raised(start)))
            elif happened == incidents.ENDS:
                alerts += detecting.closings(stream, watch, detector, *raised(start))
        if birth:
            tally = watch.admit(birth.cluster, birth.ages, limits.leak)
            if birth.urgency > (watch.n_rows <= limits.warm_up) or _takes_a_spikes_place(
                watch, birth, limits
            ):
                tally["end"], tally["end_time"] = raised(start)
                watch.turn(tally, True, limits)
                alerts.append(_opening(stream, watch, tally, *raised(start)))
    return list(filter(None, alerts))


def _takes_a_spikes_place(watch: Watch, birth: Birth, limits: Limits) -> bool:
    """Rows far out that found a cluster are no spike any more, and may stop before they make an episode."""
    spike = watch.incidents[bank.SPIKE]
    is_unbroken = not limits.is_mixed or np.ptp(birth.ages) < len(birth.ages)
    return bool(is_unbroken and spike["phase"] == incidents.PENDING and spike["size"] > _FAR_OUT)


def ended_by_expiry(stream: "Stream") -> list[Alert]:
    """Return an `over` for each open alert of a key that will have no more rows."""
    watch, last = stream.watch, (stream.clock.n_rows - 1, float(stream.clock.last_row_time))
    opened = [*watch.opened.values(), *(each for own in watch.told.values() for each in own)] if watch else []
    return [detecting.over(stream, alert, alert.cluster, *last, *last) for alert in opened]


def with_key(alert: Alert, key: str) -> Alert:
    ends = alert.ends and alert_id(key, alert.ends)
    return worded(replace(alert, key=key, id=alert_id(key, alert.id), ends=ends))


def with_ids(alert: Alert, new_ids: dict[int, int]) -> Alert:
    return worded(replace(alert, cluster=new_ids.get(alert.cluster, -1)))


def _opening(stream: "Stream", watch: Watch, tally: Any, raised_row: int, raised_time: float) -> Alert | None:
    cluster, start, lives = int(tally["cluster"]), int(tally["start"]), stream.catalog.lives
    first_held = watch.n_rows - len(watch.labels)
    n_before = max(start - first_held, 0)
    own = n_before + np.flatnonzero(watch.labels[n_before:] == cluster)
    levels, strengths = _against_usual(stream, watch, watch.values[own])
    if stream.catalog.notes.get(cluster, Note()).muted:
        return None
    if _goes_on_with_an_incident(stream, watch, cluster, levels[0], raised_row):
        return None
    earlier = lives[(lives["id"] == cluster) & (lives["n_rows"] > 0)]["first_row"]
    has_come = len(earlier) and (watch.is_fixed or earlier[0] < start - RING_ROWS)
    is_new = cluster < 0 or (
        not has_come and tally["habit"] == 1 and tally["weight"] < tally["n_rows"] + RING_ROWS
    )
    shown = np.unique(own[np.linspace(0, len(own) - 1, _N_SHOWN).astype(int)])
    about, share = stream.words_about(cluster), tally["n_rows"] / (watch.n_rows - start)
    size = stream.size_of(cluster, share, strengths)
    is_mixed = stream.engine.is_prompt and stream.engine.episode_limits.is_mixed  # The others cannot tell.
    is_surge = tally["onset_share"] > _COMMON and is_mixed and not is_new
    cause: Cause = "rate" if is_surge else "schedule" if tally["is_regular"] else "state"
    alert = worded(
        Alert(
            id=alert_id(watch.n_rows, float(watch.times[-1]), watch.values[-1].tolist(), about),
            kind="new" if is_new else "back",
            cluster=cluster,
            name=stream.catalog.names().get(cluster),
            key=None,
            row=start,
            time=float(tally["start_time"]),
            raised_row=raised_row,
            raised_time=raised_time,
            severity=severity("new" if is_new else "back", size),
            summary="",
            contrasts=contrasts_of(levels, strengths, stream.names),
            swings=_swings(watch.values[:n_before], watch.values[own], own, stream.names),
            examples=watch.values[shown],
            example_rows=tuple((first_held + shown).tolist()),
            about=about,
            cause=cause,
            ratio=float(share / tally["onset_share"]) if is_surge else None,
        )
    )
    if stream.catalog.silences(alert):
        return None
    watch.last_told, watch.opened[cluster] = watch.n_rows, alert
    return alert


def _closing(stream: "Stream", watch: Watch, tally: Any, raised_row: int, raised_time: float) -> Alert | None:
    if not (opened := watch.opened.pop(int(tally["cluster"]), None)):
        return None
    lives = stream.catalog.lives  # An id that settled no row is known by that of its rows.
    heirs = lives[(lives["id"] == opened.cluster) & (lives["n_rows"] == 0) & (lives["merged_into"] >= 0)]
    cluster = int(heirs["merged_into"][0]) if len(heirs) else opened.cluster
    cluster = int(tally["cluster"]) if cluster < 0 else cluster
    return detecting.over(
        stream, opened, cluster, int(tally["end"]), float(tally["end_time"]), raised_row, raised_time
    )


def _against_usual(stream: "Stream", watch: Watch, values: Floats) -> tuple[Floats, Floats]:
    ids = watch.tallies["cluster"]
    is_known = np.isin(ids, stream.catalog.lives["id"])
    shares = (watch.shares() + 1e-6 * (ids == watch.home) + 1e-12)[is_known]
    if not len(shares):
        return values[[0, 0]], np.zeros(values.shape[1])
    return distances_from(stream, ids[is_known], shares / shares.sum(), values)


def distances_from(stream: "Stream", ids: Ints, shares: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return the level of these rows and of a mix of clusters, and their distance on each feature."""
    catalog, geometry, places = stream.catalog, stream.geometry, stream.catalog.lives["id"].searchsorted(ids)
    usual, positions = shares @ catalog.means[places], geometry.positions(values)
    variance = shares @ (np.maximum(catalog.variances[places], 0) + (catalog.means[places] - usual) ** 2)
    means = np.array([positions.mean(axis=0), usual])
    # The median keeps one odd value from leading the summary.
    gaps = np.minimum(np.abs(means[0] - usual), np.abs(np.median(positions, axis=0) - usual))
    strengths = gaps * (gaps > 1e-9 * np.abs(usual)) / np.sqrt(variance + (gaps / 100) ** 2 + 1e-300)
    strengths *= strengths >= min(strengths.max(), 2)
    if len(strengths) != values.shape[1]:  # A place on the globe moves as a whole.
        strengths = np.full(values.shape[1], strengths.max())
    return geometry.centers(means), strengths


def _goes_on_with_an_incident(
    stream: "Stream", watch: Watch, cluster: int, levels: Floats, raised_row: int
) -> bool:
    """Keep open the episodes that this one continues. Tell whether one is so recent that no alert is due.

    A fault often passes through a state or two as it begins. One that gets worse is not over either.
    """
    is_told = any(
        each.cluster == cluster
        for detector in (bank.SCHEDULE, bank.STUCK)
        for each in watch.told.get(detector, ())
    )
    for other, alert in watch.opened.items():
        is_recent, is_worse = raised_row - alert.raised_row < stream.engine.episode_limits.rest, False
        for feature, value, usual, _ in alert.contrasts[:1]:
            level = levels[feature if isinstance(feature, int) else (stream.names or ()).index(feature)]
            is_worse = (level - usual) * np.sign(value - usual) >= _AS_FAR * abs(value - usual)
        if (is_recent or is_worse) and (tally := watch.tally_of(other))["held_by"] == NOBODY:
            tally["held_by"], tally["lack"] = cluster, 0.0
        is_told |= is_recent
    return is_told and cluster not in stream.catalog.names()


def _swings(
    before: Floats, during: Floats, places: Ints, names: tuple[str, ...] | None
) -> tuple[Contrast, ...]:
    """Compare the changes from row to row. Rows that come among others swing by that alone."""
    is_unbroken = np.diff(places) == 1
    if len(before) < len(during) or 2 * is_unbroken.sum() <= len(places):
        return ()
    steps = np.abs(np.diff(during, axis=0))[is_unbroken], np.abs(np.diff(before, axis=0))
    pair, medians = (np.array([average(each, axis=0) for each in steps]) for average in (np.mean, np.median))
    ratios = medians[0] / (pair[1] + medians[0] / 100 + 1e-300)
    return contrasts_of(pair, ratios * (ratios > _CLEAR_SWING), names)


def contrasts_of(pair: Floats, strengths: Floats, names: tuple[str, ...] | None) -> tuple[Contrast, ...]:
    return tuple(
        Contrast._make(
            [names[feature] if names else feature, *pair[:, feature].tolist(), float(strengths[feature])]
        )
        for feature in np.argsort(-strengths, kind="stable")[:_N_SHOWN].tolist()
        if strengths[feature] > 0
    )
