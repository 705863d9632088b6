"""Hand a run of windows to the tracker, and turn what it finds into events and examples."""

from bisect import bisect_left, bisect_right
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.profiles import Scene, Sitter, others_than, portray
from driftnest.tracking.board import GROUP, MERGE
from driftnest.tracking.catalog import Examples
from driftnest.tracking.events import Portrait
from driftnest.tracking.run import ALONE, CENTER, PREVIOUS_CENTER, VARIANCE, Run, Sightings

if TYPE_CHECKING:
    from driftnest.model.stream import Stream

_FACTS = itemgetter(
    *map((GROUP.names or ()).index, ("window", "id", "weight", "birth_time", "time", "elapsed"))
)


def track(stream: "Stream", run: Run, values: Floats, start: int) -> int:
    """Go on from a window, and return the one at which the catalog must be pruned, or the run ends."""
    tracker, catalog, (early_ids, next_id) = stream.tracker, stream.catalog, stream.engine.early_ids()
    tracker.next_id, own = max(tracker.next_id, next_id), stream.engine.identities()
    changes, sightings, stop = tracker.update(catalog, run, start, early_ids, own)
    for gone, group in own.absorbed.items() if own else ():
        catalog.merge(gone, int(sightings.groups[group]["id"]) if group >= 0 else -1)
    portraits = _portraits(stream, run, values, sightings)
    if portraits or len(changes):
        stream.outcome.events += tracker.events_of(changes, portraits)
        if catalog.notes and MERGE in changes["kind"]:
            stream.set_notes(catalog.notes)
    return stop


def _portraits(stream: "Stream", run: Run, values: Floats, seen: Sightings) -> dict[int, dict[int, Portrait]]:
    """Keep what the profiles of new clusters need, by window. Few are ever asked for."""
    groups, clock, catalog = seen.groups, stream.clock, stream.catalog
    if not len(wanted := groups["is_wanted"].nonzero()[0]):
        return {}
    places, windows = seen.exemplars.take(wanted, 0), groups["window"].tolist()
    exemplars = (
        values.take(places, 0) if len(values) else np.zeros((len(places), 0, stream.window.n_features))
    )
    first_row, silence = run.first_row + len(run.times) - len(run.labels), clock.now - clock.last_row_time
    facts = map(_FACTS, groups.take(wanted).tolist())
    portraits: dict[int, dict[int, Portrait]] = {}
    for index, own, rows, fact in zip(wanted.tolist(), exemplars, places.tolist(), facts, strict=True):
        window, cluster, weight, birth_time, time, elapsed = fact
        if window not in portraits:
            first, last = bisect_left(windows, window), bisect_right(windows, window)
            weights, moments = groups["weight"][first:last].copy(), seen.moments[:, first:last].copy()
            scene = Scene(
                weights,
                moments[CENTER],
                moments[VARIANCE],
                moments[PREVIOUS_CENTER],
                stream.geometry,
                stream.names,
                clock.silence_factor,
            )
            portraits[window], most = {}, ALONE * sum(weights.tolist())
        rows = tuple([first_row + place for place in rows if place >= 0])
        others = others_than(cluster, stream.tracker) if weight > most else None
        sitter = Sitter(
            cluster, index - first, time + silence - birth_time, elapsed, own[: len(rows)], rows, others
        )
        sitter = stream.with_words(sitter)
        if sitter.exemplar_rows and cluster not in catalog.examples:
            catalog.examples[cluster] = Examples(sitter.exemplars.copy(), sitter.exemplar_rows)
        portraits[window][cluster] = partial(portray, scene, sitter, True)
    return portraits
