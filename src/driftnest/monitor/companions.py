"""Find the other keys of a fleet that have what one key is about to page for."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.monitor.constants import BLOCK_ROWS, VISIT_ROWS, WORSE, YOUNG_ROWS
from driftnest.monitor.state import CENTER, DISTANCE, GAIN, NONE, PEAK, POOLED, SIZE, SPAN, State
from driftnest.monitor.view import KeyView


def on_a_line(view: KeyView, line: int, onset: float, has_worsened: bool) -> tuple[Ints, Floats]:
    """Return the keys whose line is newly out on the same side, and how far out each is.

    They are those with a waiting page for this line that began at about this time. If half of the keys are
    half-way to a page, they all count, since a slow move reaches each key's limit at another time. If this
    key is in an outage and ``has_worsened``, so do the keys that are half-way to a second page.
    """
    state = view.state
    keys = state.keys.table
    span = int(view.evidence[SPAN, line])
    side = np.sign(view.evidence[DISTANCE, line])
    is_free = _are_sending(view)
    with_case = np.flatnonzero(is_free & (keys["case"] != NONE))
    cases = keys["case"][with_case]
    claims = state.cases.claims[cases, line]
    is_held = claims["is_held"] > 0
    is_free[with_case] = ~is_held

    sizes = np.zeros(len(keys))
    if has_worsened:
        distances, _ = distances_of(state, with_case, span, line)
        has_grown = is_held & (side * distances > WORSE / 2 * claims["size"])
        sizes[with_case[has_grown]] = np.abs(distances[has_grown])

    numbers = np.flatnonzero(is_free)
    distances, gains = distances_of(state, numbers, span, line)
    is_half_out = side * distances * gains > view.case["back"]
    if 2 * np.count_nonzero(is_half_out) >= len(numbers) > 1:
        sizes[numbers[is_half_out]] = np.abs(distances[is_half_out])

    evidence = state.cases.evidence[cases, :, line]
    is_waiting = is_free[with_case] & (state.cases.table["due"][cases] != NONE)
    is_waiting &= np.abs(keys["onset_time"][with_case] - onset) <= VISIT_ROWS * view.pace
    is_out = is_waiting & (evidence[:, PEAK] > view.case["back"]) & (side * evidence[:, DISTANCE] > 0)
    sizes[with_case[is_out]] = evidence[is_out, SIZE]
    found = np.flatnonzero(sizes)
    return found, sizes[found]


def in_a_cluster(view: KeyView, cluster: int) -> Ints:
    """Return the keys that have lately entered a cluster."""
    counts = np.count_nonzero(view.state.keys.labels == cluster, axis=1)
    keys = view.state.keys.table
    latest = view.state.keys.labels[np.arange(len(keys)), (keys["n_rows"] - 1) % BLOCK_ROWS]
    is_recent = counts <= 2 * counts[view.number]
    return np.flatnonzero(_are_sending(view) & (latest == cluster) & is_recent)


def distances_of(state: State, numbers: Ints, span: int, line: int) -> tuple[Floats, Floats]:
    """Return how far one statistic of these keys is from its center, and what turns that into a share."""
    keys = state.keys.table[numbers]
    profiles = np.where((keys["profile"] == NONE) | (keys["n_rows"] < YOUNG_ROWS), POOLED, keys["profile"])
    bars = state.profiles.bars[:, :, span, line]
    return state.keys.means[numbers, span, line] - bars[profiles, CENTER], bars[profiles, GAIN]


def _are_sending(view: KeyView) -> np.ndarray:
    """Tell which other keys have sent a row during this key's latest ones."""
    keys = view.state.keys.table
    is_sending = (
        (keys["n_rows"] > 0) & (keys["time"] >= view.latest.moments[0].time) & (keys["is_silent"] == 0)
    )
    is_sending[view.number] = False
    return is_sending
