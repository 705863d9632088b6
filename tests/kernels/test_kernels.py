import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import pairwise_distances as exact_distances
from sklearn.metrics import silhouette_score

import driftnest
from driftnest.kernels import blocks, scan
from driftnest.kernels.compiler import KernelCompiler
from driftnest.kernels.lookup import build_lookup, look_up
from driftnest.kernels.moments import group_moments
from driftnest.kernels.silhouette import mean_silhouette
from driftnest.kernels.sorting import sorted_order


@given(n_centers=st.integers(1, 70), n_features=st.integers(1, 40), seed=st.integers(0, 99))
def test_the_scan_finds_the_nearest(n_centers, n_features, seed):
    random = np.random.default_rng(seed)
    centers, rows, gain = (
        random.random((n_centers, n_features)),
        random.random((20, n_features)),
        random.random(n_features),
    )
    lookup = build_lookup(centers + 1e9, np.full(n_centers, 9.0), np.arange(n_centers), rows[0] + 1e9, gain)
    labels = np.empty(20, np.int64)
    look_up(lookup, rows + 1e9, labels, np.empty(20))
    distances = exact_distances(rows * gain, centers * gain)
    np.testing.assert_allclose(distances[np.arange(20), labels], distances.min(axis=1), atol=1e-5)


def test_the_scan_compiles_to_vector_arithmetic():
    nearest = numba.njit(lambda tiles, point: scan.nearest(tiles, 16, point), pipeline_class=KernelCompiler)
    nearest(scan.new_tiles(16, 3), np.zeros(3, np.float32))
    assembly = nearest.inspect_asm(nearest.signatures[0])
    assert re.search(r"subps|fsub\S*\s+v\d+\.4s|fsub\.4s", assembly)
    assert not re.search(r"subss", assembly)


def test_moments_do_not_cancel():
    _, means, variances = group_moments(
        np.array([[1e8 - 1], [1e8 + 1]]), np.ones(2), np.zeros(2, np.int64), 1
    )
    assert (means[0, 0], variances[0, 0]) == (1e8, 1)


def test_the_silhouette_is_scikit_learns():
    points = np.random.default_rng(0).random((50, 3), np.float32)
    groups = (points[:, 0] * 3).astype(np.int64)
    assert mean_silhouette(blocks.pairwise_distances(points), groups, np.ones(50)) == pytest.approx(
        silhouette_score(points, groups), abs=1e-5
    )


def test_an_edit_to_a_called_file_is_not_hidden_by_the_cache(tmp_path):
    copy = tmp_path / "driftnest"
    shutil.copytree(Path(driftnest.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    program = (
        "import numpy as np; from driftnest.kernels import lookup as k; ones = np.ones(1);"
        "print(k.build_lookup(np.full((1, 1), 99.0), ones, np.zeros(1, int), 0 * ones, ones).tiles[0, 0, 0],"
        "len(k._pack.stats.cache_hits))"
    )
    run = lambda: subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split()  # noqa: E731
    assert [run(), run()] == [["99.0", "0"], ["99.0", "1"]]
    source = copy / "kernels" / "scan.py"
    source.write_text(source.read_text().replace("LIMIT = 1e15", "LIMIT = 5.0"))
    assert run() == ["5.0", "0"]


@numba.njit(pipeline_class=KernelCompiler)
def order_of(keys):
    return sorted_order(keys)


@given(n_rows=st.integers(0, 70), n_keys=st.integers(1, 3), seed=st.integers(0, 99))
def test_the_sort_is_stable(n_rows, n_keys, seed):
    keys = np.random.default_rng(seed).integers(4, size=(n_rows, n_keys)).astype(float)
    assert order_of(keys).tolist() == np.lexsort(keys.T[::-1]).tolist()


@numba.njit(pipeline_class=KernelCompiler)
def nearest_of(tiles, centers, points, features, slots, squares):
    for slot in range(len(centers)):
        scan.append_slot(tiles, slot, centers[slot])
    bars = np.zeros(16 * len(tiles), np.float32)
    blocks.nearest_to_each(tiles, len(centers), bars, points, len(points), features, slots, squares)


@given(n_centers=st.integers(1, 40), n_points=st.integers(1, 9), seed=st.integers(0, 99))
def test_features_that_the_centers_share_still_count(n_centers, n_points, seed):
    random = np.random.default_rng(seed)
    centers, points = random.random((n_centers, 20), np.float32), random.random((n_points, 20), np.float32)
    centers[:, random.random(20) < 0.5] = 0.5
    centers[-1, 7] = 0.9
    slots, squares = np.empty(n_points, np.int64), np.empty(n_points)
    nearest_of(scan.raw_tiles(n_centers, 20), centers, points, np.empty(20, np.int64), slots, squares)
    exact = exact_distances(points.astype(float), centers.astype(float))
    assert slots.tolist() == exact.argmin(axis=1).tolist()
    np.testing.assert_allclose(squares, exact.min(axis=1) ** 2, rtol=1e-5)
