"""Check saved regimes. Kernels check no bounds, so this covers every index that they follow."""

from typing import Any

import numpy as np

from driftnest.algorithms.autostream.regimes.channels import READING
from driftnest.algorithms.autostream.regimes.filter import BLOCK_ROWS, RING_ROWS
from driftnest.storage.kinds import require


def check_regimes(regimes: Any, settings: Any) -> None:
    channels = regimes.channels
    moments = regimes.moments
    recent = regimes.recent
    sizes = {sum(channels.axes.shape), len(channels.mean), moments.shape[2], recent.readings.shape[1]}
    require(
        len(sizes) == 1 and recent.sums.shape[1] == -(-min(sizes) // 16) * 16, "the arrays differ in size"
    )
    require(not recent.sums[:, min(sizes) :].any(), "a channel is out of range")
    require((channels.lows <= channels.highs).all() and (moments[:, 1] >= 0).all(), "a width is negative")
    require((np.abs(moments[:, 0]) <= READING.high).all(), "a mean is out of range")
    n_rows, n_learned, first, current, _ = recent.progress[0].tolist()
    require(max(current, recent.path.max(initial=0)) < len(moments), "a regime is missing")
    require(0 <= n_rows - first <= len(recent.path), "the path is too short")
    ring_rows = len(recent.is_counted)
    require(ring_rows >= RING_ROWS, "the ring is too short")
    next_learning = n_rows - n_rows % BLOCK_ROWS + BLOCK_ROWS
    require(n_learned >= max(first, next_learning - ring_rows), "a row that waits is gone")
    require(n_rows - first >= settings["n_open"], "an open row has no regime")
    ids = regimes.entries["label"][regimes.entries["label"] >= 0].tolist()
    require(len(set(ids)) == len(ids), "an id is astray")
