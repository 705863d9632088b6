"""Make a cluster of a key's run of rows outside all others."""

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.fleet_engine import FleetEngine
from driftnest.model.stream import Stream
from driftnest.tracking.fleet.excursions import RUN_ROWS, follow_runs
from driftnest.tracking.fleet.members import Members
from driftnest.tracking.fleet.offsets import RUN

_BOUNDLESS = 1e250
_CODE_SPREAD = 0.1  # Of a category's code within a cluster, so that another category lies far outside.
_MOST_FEATURES = 1000


def has_levels(stream: Stream) -> bool:
    """Very wide rows are not followed feature by feature."""
    return stream.has_levels and stream.window.n_features <= _MOST_FEATURES


def level_features(stream: Stream) -> Flags:
    """A category's code has no level, and a heavy tail has none that a few rows could show."""
    is_level = np.full(stream.window.n_features, has_levels(stream))
    is_level[list(stream.settings["unscaled_features"])] = False
    return is_level & ~stream.scaler.is_compressed if is_level.any() else is_level


def rows_before_run(stream: Stream, members: Members, rows: Floats, numbers: Ints, is_out: Flags) -> int:
    """Mark the rows of runs, up to the first that completes one."""
    excursions = stream.engine.excursions if isinstance(stream.engine, FleetEngine) else None
    if not excursions:
        return len(rows)
    cores = excursions.cores.copy()
    cores[:, 1, stream.scaler.is_compressed] = _BOUNDLESS
    codes = list(stream.settings["unscaled_features"])
    cores[:, 1, codes] += _CODE_SPREAD**2
    outside, apart = excursions.limits
    positions = stream.positions(rows)
    return follow_runs(
        positions, numbers, members.keys, members.lines, cores, excursions.moments, outside, apart, is_out
    )


def take_run(stream: Stream, members: Members, open_rows: Ints, number: int, row: Floats) -> None:
    """``row`` completes the run, and is still to be learned. ``open_rows`` holds keys and labels."""
    engine = stream.engine
    assert isinstance(engine, FleetEngine)
    excursions = engine.excursions
    mean = members.lines[number, RUN].copy()
    assert excursions
    widened = excursions.widened(mean) if members.keys["was_apart"][number] else None
    if widened:
        engine.excursions = widened
        return
    # Outliers of other keys may have just created this cluster. If so, it keeps their id.
    cluster = int(stream.look_up_apart(row)[0][0])
    if cluster < 0 or cluster not in stream.outlier_buffer.owners or cluster in excursions.labels:
        cluster = stream.tracker.ids.issue()
    engine.excursions = excursions.with_run(mean, cluster)
    slots = np.flatnonzero(open_rows[0] == number)[1 - RUN_ROWS :]
    stream.admit(cluster, slots[open_rows[1, slots] < 0], *engine.excursions.moments[-1])
