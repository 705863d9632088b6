"""Distance scans over 400 micro-clusters, as a share of the processor's arithmetic limit.

The limit is measured: a loop of the same subtraction and multiply-add, with no load and no dependency.
"""

import numba
import numpy as np

from benchmarks.data import print_table
from benchmarks.speed import best_seconds
from driftnest.kernels import lanes
from driftnest.kernels.blocks import fill_four_rows, nearest_to_each
from driftnest.kernels.scan import distance_sum, fill_squares, nearest_allowed

N_SLOTS, N_POINTS, N_TERMS = 400, 400, 2e9
compiled = numba.njit(error_model="numpy", _nrt=False)


@compiled
def bare_arithmetic(n_steps, values):
    a = b = c = d = e = f = g = h = lanes.splat(0.0)
    moving, other, step = lanes.load(values, 0), lanes.load(values, 16), lanes.load(values, 32)
    p, q, r, s = (
        lanes.load(values, 48),
        lanes.load(values, 64),
        lanes.load(values, 80),
        lanes.load(values, 96),
    )
    for _ in range(n_steps):
        a, b = lanes.add_squared_gap(a, moving, p), lanes.add_squared_gap(b, moving, q)
        c, d = lanes.add_squared_gap(c, moving, r), lanes.add_squared_gap(d, moving, s)
        e, f = lanes.add_squared_gap(e, other, p), lanes.add_squared_gap(f, other, q)
        g, h = lanes.add_squared_gap(g, other, r), lanes.add_squared_gap(h, other, s)
        moving, other = lanes.add(moving, step), lanes.add(other, step)
    first, second = lanes.add(lanes.add(a, b), lanes.add(c, d)), lanes.add(lanes.add(e, f), lanes.add(g, h))
    lanes.store(values, 112, lanes.add(first, second))


@compiled
def run_scan(kind, repeats, tiles, points, bars, squares, slots, least):
    for _ in range(repeats):
        if kind == 0:
            nearest_to_each(tiles, N_SLOTS, bars, points, N_POINTS, slots, least)
        for row in range(N_POINTS if kind else 0):
            if kind == 1 and row % 4 == 0:
                fill_four_rows(tiles, points, row, squares)
            elif kind == 2:
                slots[row], least[row] = nearest_allowed(tiles, N_SLOTS, points[row], bars)
            elif kind == 3:
                fill_squares(tiles, N_SLOTS, points[row], squares[0])
            elif kind == 4:
                least[row] = distance_sum(tiles, 0, N_SLOTS, points[row])


SCANS = "nearest, 4 rows at once", "all pairs", "nearest, 1 row", "all, 1 row", "mean distance to a sample"


def measure(n_features):
    random, repeats = np.random.default_rng(0), int(N_TERMS / N_SLOTS / N_POINTS / n_features)
    tiles = random.random((N_SLOTS // 16, n_features, 16), np.float32)
    arrays = tiles, random.random((N_POINTS, n_features), np.float32), np.zeros(N_SLOTS, np.float32)
    arrays += np.empty((N_POINTS, N_SLOTS), np.float32), np.empty(N_POINTS, np.int64), np.empty(N_POINTS)
    n_terms = repeats * N_SLOTS * N_POINTS * n_features
    jobs = [lambda kind=kind: run_scan(kind, repeats, *arrays) for kind in range(len(SCANS))]
    values = random.random(128, np.float32)
    limit, *seconds = best_seconds([lambda: bare_arithmetic(n_terms // 128, values), *jobs], 7)
    return n_features, f"{3 * n_terms / limit / 1e9:.0f}", *(f"{limit / each:.0%}" for each in seconds)


def main(folder):
    print_table(("features", "limit, GFLOP/s", *SCANS), map(measure, (2, 10, 54, 384)))
