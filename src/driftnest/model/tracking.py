"""Hand a run of windows to the tracker, and turn what it finds into events and examples."""

from bisect import bisect_left, bisect_right
from functools import partial
from operator import itemgetter

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.engine import Grouping
from driftnest.model.profiles import ClusterSnapshot, ProfileContext, WindowSnapshot, others_than, profile_of
from driftnest.tracking.catalog import Catalog, Examples
from driftnest.tracking.events import Event, LazyProfile
from driftnest.tracking.run import ALONE, CENTER, PREVIOUS_CENTER, VARIANCE, Run, Sightings
from driftnest.tracking.track_table import GROUP
from driftnest.tracking.tracker import Tracker

_FACTS = itemgetter(
    *map((GROUP.names or ()).index, ("window", "id", "weight", "birth_time", "time", "elapsed"))
)


def track(
    grouping: Grouping | None,
    tracker: Tracker,
    catalog: Catalog,
    profile_context: ProfileContext,
    run: Run,
    values: Floats,
    start: int,
) -> tuple[list[Event], int]:
    """Go on from a window. Return the events, and the window at which the catalog must be pruned."""
    early_ids = (grouping and grouping.early_ids) or {}
    identities = grouping.identities if grouping else None
    changes, sightings, stop = tracker.update(catalog, run, start, early_ids, identities)
    if identities:
        for gone, group in identities.absorbed.items():
            catalog.merge(gone, int(sightings.groups[group]["id"]) if group >= 0 else -1)
    lazy_profiles = _lazy_profiles(tracker, catalog, profile_context, run, values, sightings)
    events = tracker.events_of(changes, lazy_profiles) if lazy_profiles or len(changes) else []
    return events, stop


def _lazy_profiles(
    tracker: Tracker,
    catalog: Catalog,
    profile_context: ProfileContext,
    run: Run,
    values: Floats,
    sightings: Sightings,
) -> dict[int, dict[int, LazyProfile]]:
    """Keep what the profiles of new clusters need, by window. Few are ever asked for."""
    groups = sightings.groups
    clock = profile_context.clock
    wanted = groups["is_wanted"].nonzero()[0]
    if not len(wanted):
        return {}
    exemplar_indices = sightings.exemplars.take(wanted, 0)
    windows = groups["window"].tolist()
    exemplars = (
        values.take(exemplar_indices, 0)
        if len(values)
        else np.zeros((len(exemplar_indices), 0, profile_context.n_features))
    )
    first_row = run.first_row + len(run.times) - len(run.labels)
    silence = clock.now - clock.last_row_time
    facts = map(_FACTS, groups.take(wanted).tolist())
    lazy_profiles: dict[int, dict[int, LazyProfile]] = {}
    for index, examples, rows, fact in zip(
        wanted.tolist(), exemplars, exemplar_indices.tolist(), facts, strict=True
    ):
        window, cluster, weight, birth_time, time, elapsed = fact
        if window not in lazy_profiles:
            first = bisect_left(windows, window)
            last = bisect_right(windows, window)
            weights = groups["weight"][first:last].copy()
            moments = sightings.moments[:, first:last].copy()
            window_snapshot = WindowSnapshot(
                weights,
                moments[CENTER],
                moments[VARIANCE],
                moments[PREVIOUS_CENTER],
                profile_context.geometry,
                profile_context.names,
                clock.silence_factor,
            )
            lazy_profiles[window] = {}
            most = ALONE * sum(weights.tolist())
        rows = tuple([first_row + row for row in rows if row >= 0])
        others = others_than(cluster, tracker) if weight > most else None
        snapshot = ClusterSnapshot(
            cluster, index - first, time + silence - birth_time, elapsed, examples[: len(rows)], rows, others
        )
        snapshot = profile_context.with_words(snapshot)
        if snapshot.exemplar_rows and cluster not in catalog.examples:
            catalog.examples[cluster] = Examples(snapshot.exemplars.copy(), snapshot.exemplar_rows)
        lazy_profiles[window][cluster] = partial(profile_of, window_snapshot, snapshot, True)
    return lazy_profiles
