"""Distance scans over 400 micro-clusters, as a share of the processor's arithmetic limit.

A distance needs one multiply-add for each feature. The limit is a measured loop of nothing else.
"""

import numba
import numpy as np

from benchmarks.data import print_table
from benchmarks.speed import best_seconds
from driftnest.kernels import lanes
from driftnest.kernels.blocks import fill_four_rows, nearest_to_each
from driftnest.kernels.compiler import KernelCompiler
from driftnest.kernels.jit import inline
from driftnest.kernels.scan import distance_sum, fill_squares, nearest_allowed

N_SLOTS, N_POINTS, N_TERMS = 400, 400, 2e9
compiled = numba.njit(error_model="numpy", _nrt=False, pipeline_class=KernelCompiler)


@inline
def six_steps(chains, target):
    (a, b, c, d, e, f), zero = chains, lanes.splat(0.0)  # The compiler drops the subtraction of zero.
    a, b = lanes.add_squared_gap(target, a, zero), lanes.add_squared_gap(target, b, zero)
    c, d = lanes.add_squared_gap(target, c, zero), lanes.add_squared_gap(target, d, zero)
    return a, b, c, d, lanes.add_squared_gap(target, e, zero), lanes.add_squared_gap(target, f, zero)


@inline
def six_loads(values, start):
    a, b, c = lanes.load(values, start), lanes.load(values, start + 1), lanes.load(values, start + 2)
    return (
        a,
        b,
        c,
        lanes.load(values, start + 3),
        lanes.load(values, start + 4),
        lanes.load(values, start + 5),
    )


@compiled
def bare_arithmetic(n_terms, values, is_wide):
    """Too few chains wait on each other, and too many overflow the registers, so both ways are tried."""
    first, second, third = six_loads(values, 0), six_loads(values, 6), six_loads(values, 12)
    target = lanes.load(values, 18)
    for _ in range(n_terms // (18 * 16) if is_wide else 0):
        first, second, third = six_steps(first, target), six_steps(second, target), six_steps(third, target)
    for _ in range(0 if is_wide else n_terms // (6 * 16)):
        first = six_steps(first, target)
    for chain in (*first, *second, *third):
        lanes.store(values, 48, lanes.add(chain, lanes.load(values, 48)))


@compiled
def run_scan(kind, repeats, tiles, points, bars, squares, slots, least, features):
    for _ in range(repeats):
        if kind == 0:
            nearest_to_each(tiles, N_SLOTS, bars, points, N_POINTS, features, slots, least)
        for row in range(N_POINTS if kind else 0):
            if kind == 1 and row % 4 == 0:
                fill_four_rows(tiles, points, row, features, squares)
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
    arrays += (np.arange(n_features),)
    n_terms = repeats * N_SLOTS * N_POINTS * n_features
    jobs = [lambda kind=kind: run_scan(kind, repeats, *arrays) for kind in range(len(SCANS))]
    values = random.random(128, np.float32)
    bare = [lambda is_wide=is_wide: bare_arithmetic(n_terms, values, is_wide) for is_wide in (False, True)]
    narrow, wide, *seconds = best_seconds([*bare, *jobs], 7)
    limit = min(narrow, wide)
    return n_features, f"{2 * n_terms / limit / 1e9:.0f}", *(f"{limit / each:.0%}" for each in seconds)


def main(folder):
    print_table(("features", "limit, GFLOP/s", *SCANS), map(measure, (2, 10, 54, 384)))
